//! One launch of an explicit kernel: its arguments, its shape, and the checks of both.

use halocline_codegen::Value;
use halocline_codegen::kernel::{DYNAMIC_SHARED_ALIGNMENT, Kind, Parameter};
use halocline_tensor::Device;
use halocline_tensor::cuda::Stream;

use super::argument::Erased;
use super::function::{Function, Shape};
use super::kernel::{Compiled, Memory};
use super::{Argument, View};
use crate::{Error, lock};

const DEFAULT_THREADS: u32 = 256;
/// CUDA's limits, which are the same on every card since sm_30.
const LARGEST_BLOCK: [u32; 3] = [1024, 1024, 64];
const LARGEST_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

/// One launch of a [`CudaKernel`](super::CudaKernel), gathering its arguments.
///
/// By default a block has 256 threads, or the shape that the kernel has fixed, and the grid has as
/// many blocks as the card holds at once. A kernel that syncs its grid is launched cooperatively.
#[derive(Debug)]
#[must_use = "nothing happens until `queue` or `run`"]
pub struct Launch<'a> {
    compiled: &'a Compiled,
    stream: &'a Stream,
    /// One for each parameter.
    given: Vec<Option<Given<'a>>>,
    grid: Option<[u32; 3]>,
    most_blocks: u64,
    block: Option<[u32; 3]>,
}

#[derive(Debug)]
enum Given<'a> {
    Array(View<'a>),
    Scalar(Value),
    SharedLen(usize),
}

impl<'a> Launch<'a> {
    pub(super) fn new(compiled: &'a Compiled) -> Self {
        Self {
            compiled,
            stream: compiled.jit.device().stream(),
            given: compiled.kernel.parameters().iter().map(|_| None).collect(),
            grid: None,
            most_blocks: u64::MAX,
            block: None,
        }
    }

    /// Gives an array or a scalar, in place of any that `name` had. The kernel sees a tensor of any
    /// shape as flat.
    ///
    /// # Errors
    /// The kernel has no argument of that name, takes one of another kind or type, or writes an
    /// array that was given read-only.
    pub fn with(mut self, name: &str, value: impl Argument<'a>) -> Result<Self, Error> {
        let (index, parameter) = self.find(name)?;
        let fail = |problem: String| self.compiled.argument_error(name, problem);
        self.given[index] = Some(match (value.erase(), parameter.kind()) {
            (Erased::Array(view), _) if view.layout.is_some() => {
                return Err(fail(
                    "it has a layout, but an explicit kernel takes flat arrays".to_owned(),
                ));
            }
            (Erased::Array(mut view), kind @ (Kind::Input | Kind::Output)) => {
                view.fit(parameter.ty(), kind == Kind::Output)
                    .map_err(fail)?;
                Given::Array(view)
            }
            (Erased::Scalar(value), Kind::Scalar) if value.ty() == parameter.ty() => {
                Given::Scalar(value)
            }
            (Erased::Scalar(value), Kind::Scalar) => {
                return Err(fail(format!(
                    "its type is {}, but the kernel takes {}",
                    value.ty(),
                    parameter.ty()
                )));
            }
            _ => {
                return Err(fail(format!(
                    "the kernel takes it as {}",
                    describe(parameter)
                )));
            }
        });
        Ok(self)
    }

    /// Gives the dynamic shared array `name` a length of `len` elements.
    ///
    /// # Errors
    /// The kernel has no dynamic shared array of that name.
    pub fn shared(mut self, name: &str, len: usize) -> Result<Self, Error> {
        let (index, parameter) = self.find(name)?;
        if parameter.kind() != Kind::DynamicShared {
            let problem = format!("the kernel takes it as {}", describe(parameter));
            return Err(self.compiled.argument_error(name, problem));
        }
        self.given[index] = Some(Given::SharedLen(len));
        Ok(self)
    }

    /// Sets the blocks of the grid in x, y and z.
    pub fn grid(mut self, blocks: [u32; 3]) -> Self {
        self.grid = Some(blocks);
        self
    }

    /// Keeps the default grid to this many blocks, for work that would leave the rest idle.
    pub fn at_most_blocks(mut self, blocks: u64) -> Self {
        self.most_blocks = blocks.max(1);
        self
    }

    /// Sets the threads of a block in x, y and z.
    pub fn block(mut self, threads: [u32; 3]) -> Self {
        self.block = Some(threads);
        self
    }

    /// Queues on `stream` instead of on the device's own.
    pub fn on(mut self, stream: &'a Stream) -> Self {
        self.stream = stream;
        self
    }

    /// How many blocks of the checked form the card holds at once, with the block and the shared
    /// memory given so far. This is the default grid, and the largest for a cooperative kernel.
    ///
    /// # Errors
    /// The block or the shared memory does not fit the kernel or the card, or the driver fails.
    pub fn resident_blocks(&self) -> Result<u32, Error> {
        let function = self.compiled.function(true)?;
        let (block, (_, shared_bytes)) = (
            self.checked_block(function)?,
            self.shared_offsets(function)?,
        );
        function.resident_blocks(block.iter().product(), shared_bytes)
    }

    /// Launches the kernel and waits for it.
    ///
    /// # Errors
    /// [`Error::Fault`] if it skipped an access that was out of range, or as for
    /// [`queue`](Self::queue).
    pub fn run(self) -> Result<(), Error> {
        let compiled = self.compiled;
        let memory = &mut lock(&compiled.memory);
        // SAFETY: the checked form stays within its arrays.
        unsafe { self.submit(true, memory) }?;
        compiled.finish(memory)
    }

    /// Queues the kernel and returns. [`CudaKernel::finish`](super::CudaKernel::finish), or the
    /// next `run`, reports any fault.
    ///
    /// # Errors
    /// An argument is missing or was never written; the block, the grid or the shared memory does
    /// not fit; or memory or the driver fails. Nothing was launched then.
    pub fn queue(self) -> Result<(), Error> {
        let memory = &mut lock(&self.compiled.memory);
        // SAFETY: the checked form stays within its arrays.
        unsafe { self.submit(true, memory) }
    }

    /// Like [`queue`](Self::queue), for a form of the kernel that checks nothing as it runs.
    ///
    /// # Safety
    /// Every index and every copy must be in range, and every copy aligned as it says.
    ///
    /// # Errors
    /// As for [`queue`](Self::queue) and [`CudaJit::compile`](super::CudaJit::compile).
    pub unsafe fn queue_unchecked(self) -> Result<(), Error> {
        let memory = &mut lock(&self.compiled.memory);
        // SAFETY: passed on to the caller.
        unsafe { self.submit(false, memory) }
    }

    fn parameters(&self) -> &'a [Parameter] {
        self.compiled.kernel.parameters()
    }

    fn find(&self, name: &str) -> Result<(usize, &'a Parameter), Error> {
        let named = || {
            self.parameters()
                .iter()
                .enumerate()
                .filter(|(_, parameter)| is_given(parameter))
        };
        named()
            .find(|(_, parameter)| parameter.name() == name)
            .ok_or_else(|| {
                let names: Vec<_> = named().map(|(_, parameter)| parameter.name()).collect();
                self.compiled
                    .argument_error(name, format!("there is no such argument among {names:?}"))
            })
    }

    fn checked_block(&self, function: &Function) -> Result<[u32; 3], Error> {
        let (kernel, most) = (&self.compiled.kernel, function.most_threads);
        let block = self
            .block
            .or(kernel.block())
            .unwrap_or([DEFAULT_THREADS.min(most), 1, 1]);
        let threads: u128 = block.iter().map(|&n| u128::from(n)).product();
        let problem = if let Some(fixed) = kernel.block().filter(|&fixed| fixed != block) {
            format!("its block is fixed as {fixed:?}, but the launch asks for {block:?}")
        } else if !is_within(block, LARGEST_BLOCK) {
            format!("the block is {block:?}, but must be from [1, 1, 1] to {LARGEST_BLOCK:?}")
        } else if threads > most.into() {
            format!("the block has {threads} threads, but this card allows this kernel {most}")
        } else if !threads.is_multiple_of(kernel.tile_size().into()) {
            format!(
                "a block of {threads} threads cannot be split into tiles of {}",
                kernel.tile_size()
            )
        } else {
            return Ok(block);
        };
        Err(self.compiled.call_error(problem))
    }

    /// Where each parameter would start in dynamic shared memory, and the bytes of them all.
    fn shared_offsets(&self, function: &Function) -> Result<(Vec<u64>, u32), Error> {
        let (mut offsets, mut end) = (Vec::new(), 0u128);
        for (parameter, given) in self.parameters().iter().zip(&self.given) {
            let start = end.next_multiple_of(DYNAMIC_SHARED_ALIGNMENT as u128);
            offsets.push(start as u64);
            if let Some(Given::SharedLen(len)) = given {
                end = start + *len as u128 * parameter.ty().size() as u128;
            }
        }
        let most = function.most_dynamic_shared;
        if end > most.into() {
            let problem = format!(
                "its dynamic shared arrays take {end} bytes, but this card leaves it {most}"
            );
            return Err(self.compiled.call_error(problem));
        }
        Ok((offsets, end as u32))
    }

    fn shape(&self, function: &Function, shared_bytes: u32) -> Result<Shape, Error> {
        let (block, cooperative) = (
            self.checked_block(function)?,
            self.compiled.kernel.is_cooperative(),
        );
        let resident = || function.resident_blocks(block.iter().product(), shared_bytes);
        let grid = match self.grid {
            None => [
                u64::from(resident()?.max(1)).min(self.most_blocks) as u32,
                1,
                1,
            ],
            Some(grid) if !is_within(grid, LARGEST_GRID) => {
                let problem =
                    format!("the grid is {grid:?}, but must be from [1, 1, 1] to {LARGEST_GRID:?}");
                return Err(self.compiled.call_error(problem));
            }
            Some(grid) if cooperative && blocks(grid) > resident()?.into() => {
                let kernel = self.compiled.kernel.name().to_owned();
                return Err(Error::GridTooLarge {
                    kernel,
                    blocks: blocks(grid),
                    limit: resident()?,
                });
            }
            Some(grid) => grid,
        };
        Ok(Shape {
            grid,
            block,
            shared_bytes,
            cooperative,
        })
    }

    /// # Safety
    /// Unless `checked`, the kernel must stay within its arrays.
    unsafe fn submit(mut self, checked: bool, memory: &mut Memory) -> Result<(), Error> {
        let (parameters, gpu) = (self.parameters(), self.compiled.jit.device());
        let mut all = parameters.iter().zip(&self.given);
        if let Some((missing, _)) =
            all.find(|(parameter, given)| is_given(parameter) && given.is_none())
        {
            let problem = format!(
                "it is missing; the kernel takes it as {}",
                describe(missing)
            );
            return Err(self.compiled.argument_error(missing.name(), problem));
        }
        let function = self.compiled.function(checked)?;
        let (offsets, shared_bytes) = self.shared_offsets(function)?;
        let shape = self.shape(function, shared_bytes)?;
        let scratch_len = |parameter: &Parameter| match parameter.kind() {
            Kind::Scratch(len) => Some(len),
            Kind::ScratchPerBlock => Some(blocks(shape.grid) as usize),
            _ => None,
        };
        for (parameter, buffer) in parameters.iter().zip(&mut memory.scratch) {
            if let Some(bytes) =
                scratch_len(parameter).map(|len| len.saturating_mul(parameter.ty().size()))
                && buffer.as_ref().is_none_or(|buffer| buffer.len() < bytes)
            {
                *buffer = Some(gpu.allocate(bytes)?);
            }
        }

        Ok(self.stream.submit(|work| {
            let mut words = Vec::new();
            let items = self.given.iter_mut().zip(&mut memory.scratch).zip(offsets);
            for (parameter, ((given, scratch), offset)) in parameters.iter().zip(items) {
                match (given, scratch.as_mut().zip(scratch_len(parameter))) {
                    (Some(Given::Scalar(value)), _) => words.push(value.bits()),
                    (Some(Given::SharedLen(len)), _) => words.extend([offset, *len as u64]),
                    (Some(Given::Array(view)), _) => {
                        let len = view.len() as u64;
                        words
                            .extend([view.lend(gpu, work, parameter.kind() == Kind::Output)?, len]);
                    }
                    (None, Some((buffer, len))) => {
                        words.extend([work.write_address(buffer)?, len as u64])
                    }
                    (None, None) => {}
                }
            }
            if checked {
                words.push(work.write_address(memory.faults.read_write(gpu)?)?);
            }
            // SAFETY: these are the parameters that `Kind` describes, with true lengths, and no
            // output overlaps another array, since it is borrowed by `&mut`.
            unsafe { function.launch(work, shape, &mut words) }
        })?)
    }
}

/// Whether the caller has to give it.
fn is_given(parameter: &Parameter) -> bool {
    matches!(
        parameter.kind(),
        Kind::Scalar | Kind::Input | Kind::Output | Kind::DynamicShared
    )
}

fn describe(parameter: &Parameter) -> String {
    let ty = parameter.ty();
    match parameter.kind() {
        Kind::Scalar => format!("a scalar {ty}"),
        Kind::DynamicShared => format!("a shared array of {ty}, whose length is set by `shared`"),
        _ => format!("an array of {ty}"),
    }
}

fn is_within(sizes: [u32; 3], limits: [u32; 3]) -> bool {
    sizes
        .into_iter()
        .zip(limits)
        .all(|(size, limit)| (1..=limit).contains(&size))
}

fn blocks(grid: [u32; 3]) -> u64 {
    grid.into_iter().map(u64::from).product()
}
