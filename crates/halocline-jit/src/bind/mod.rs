//! The safe way to call a kernel: arguments by name, on `ndarray` arrays.

pub(crate) mod argument;
pub(crate) mod interior;
mod launch;

use std::marker::PhantomData;
use std::ops::Range;

pub use argument::Argument;
use argument::{Erased, View};
use halocline_codegen::Value;

use crate::raw::{Array, Call, Region};
use crate::signature::Signature;
use crate::{CpuKernel, Error, Pool};

/// A kernel with some or all of its arguments. Made by [`CpuKernel::bind`].
///
/// Give the arguments that stay the same by [`with`](Self::with), and the rest at each
/// [`call`](Self::call). Arrays may have any strides. All have one shape, and the kernel runs on
/// every cell at which it stays inside them, unless a [`region`](Self::region) is given.
#[derive(Debug)]
pub struct Binding<'a> {
    /// The borrows behind `state.bound`, which may be exclusive.
    borrows: PhantomData<&'a mut ()>,
    pool: Option<&'a Pool>,
    state: State,
}

/// One call of a [`Binding`], gathering the arguments that last for this call only.
#[derive(Debug)]
#[must_use = "nothing happens until `run`"]
pub struct Invocation<'a> {
    pool: Option<&'a Pool>,
    state: &'a mut State,
}

#[derive(Debug)]
struct State {
    kernel: CpuKernel,
    bound: Arguments,
    /// `bound`, and over it those of the current call. Stale once that call is over.
    current: Arguments,
    region: Option<Region>,
    global_offset: [i64; 3],
    // Kept between calls so that they allocate nothing.
    arrays: Vec<Array>,
    scalars: Vec<Value>,
    call: Call,
}

// SAFETY: the pointers stand for `&` and `&mut` borrows of plain numbers, which are `Send`.
unsafe impl Send for State {}

#[derive(Clone, Debug)]
struct Arguments {
    arrays: Vec<Option<View>>,
    scalars: Vec<Option<Value>>,
}

impl Arguments {
    fn set(&mut self, signature: &Signature, name: &str, value: Erased) -> Result<(), Error> {
        match value {
            Erased::Array(view) => {
                let index = signature.find(name, true)?;
                let spec = &signature.arrays[index];
                signature.expect_type(name, spec.element, view.element)?;
                if view.ndim != spec.ndim() {
                    return Err(signature.argument_error(name, spec.wrong_ndim(view.ndim)));
                }
                self.arrays[index] = Some(view);
            }
            Erased::Scalar(value) => {
                let index = signature.find(name, false)?;
                signature.expect_type(name, signature.scalars[index].element, value.ty())?;
                self.scalars[index] = Some(value);
            }
        }
        Ok(())
    }
}

impl<'a> Binding<'a> {
    pub(crate) fn new(kernel: &CpuKernel) -> Self {
        let signature = kernel.signature();
        let bound = Arguments {
            arrays: vec![None; signature.arrays.len()],
            scalars: signature
                .scalars
                .iter()
                .map(|spec| spec.default_value())
                .collect(),
        };
        let state = State {
            kernel: kernel.clone(),
            current: bound.clone(),
            bound,
            region: None,
            global_offset: [0; 3],
            arrays: Vec::with_capacity(signature.arrays.len()),
            scalars: Vec::with_capacity(signature.scalars.len()),
            call: Call::empty(kernel),
        };
        Self {
            borrows: PhantomData,
            pool: None,
            state,
        }
    }

    /// Gives an argument for every call, in place of any that `name` had.
    ///
    /// # Errors
    /// The kernel has no argument of that name, or takes one of another kind, type or number of
    /// axes.
    pub fn with(mut self, name: &str, value: impl Argument<'a>) -> Result<Self, Error> {
        self.state
            .bound
            .set(self.state.kernel.signature(), name, value.erase())?;
        Ok(self)
    }

    /// Runs on these cells only, one range for each axis of the stencil. The arrays may then
    /// differ in shape, as on a staggered grid, so long as each holds what the kernel touches.
    ///
    /// # Errors
    /// There is not one range for each axis. The ranges are checked when it runs.
    pub fn region(mut self, cells: &[Range<usize>]) -> Result<Self, Error> {
        self.state.region = Some(self.state.kernel.signature().region(cells)?);
        Ok(self)
    }

    /// Sets the global index that the stencil sees at the arrays' first cell. It starts as zero.
    ///
    /// # Errors
    /// There is not one number for each axis.
    pub fn global_offset(mut self, offset: &[i64]) -> Result<Self, Error> {
        self.state.global_offset = self.state.kernel.signature().global_offset(offset)?;
        Ok(self)
    }

    /// Runs on `pool`, instead of on the process's own pool of `HALOCLINE_THREADS` threads
    /// (by default, one for each core).
    #[must_use]
    pub fn on(mut self, pool: &'a Pool) -> Self {
        self.pool = Some(pool);
        self
    }

    /// Starts a call that takes further arguments.
    pub fn call(&mut self) -> Invocation<'_> {
        let state = &mut self.state;
        state.current.arrays.copy_from_slice(&state.bound.arrays);
        state.current.scalars.copy_from_slice(&state.bound.scalars);
        Invocation {
            pool: self.pool,
            state,
        }
    }

    /// Short for `call().run()`.
    ///
    /// # Errors
    /// As for [`Invocation::run`].
    pub fn run(&mut self) -> Result<(), Error> {
        self.call().run()
    }
}

impl<'a> Invocation<'a> {
    /// Gives an argument for this call only, in place of any that is bound to `name`.
    ///
    /// # Errors
    /// As for [`Binding::with`].
    pub fn with(self, name: &str, value: impl Argument<'a>) -> Result<Self, Error> {
        self.state
            .current
            .set(self.state.kernel.signature(), name, value.erase())?;
        Ok(self)
    }

    /// Checks the arguments and runs the kernel.
    ///
    /// It allocates nothing, except that the first large call starts the process's pool. Small
    /// arrays run on this thread alone, and so do large ones while the pool is busy.
    ///
    /// # Errors
    /// An argument is missing, differs in shape from the others, is too small, has other strides
    /// than the kernel was compiled for, or is written but was given read-only; or the process's
    /// pool cannot start. Nothing has been written then.
    pub fn run(self) -> Result<(), Error> {
        let state = self.state;
        let signature = state.kernel.signature();

        state.arrays.clear();
        for (spec, view) in signature.arrays.iter().zip(&state.current.arrays) {
            let view = view.ok_or_else(|| signature.missing(&spec.name))?;
            let allocated = spec.spread(view.shape, 1).map(|cells| 0..cells);
            let array = Array::new(
                view.first,
                view.element,
                allocated,
                spec.spread(view.strides, 0),
            );
            state.arrays.push(if view.writable {
                array.exclusive()
            } else {
                array.read_only()
            });
        }
        state.scalars.clear();
        for (spec, value) in signature.scalars.iter().zip(&state.current.scalars) {
            state
                .scalars
                .push(value.ok_or_else(|| signature.missing(&spec.name))?);
        }
        let views = || {
            signature
                .arrays
                .iter()
                .zip(state.current.arrays.iter().flatten())
        };
        let region = match &state.region {
            Some(region) => region.clone(),
            None => interior::interior(signature, views)?,
        };
        state
            .call
            .recheck(&state.arrays, &state.scalars, region, state.global_offset)?;
        let rows_are_dense = views().all(|(spec, view)| {
            let strides = spec.spread(view.strides, 0).map(i64::unsigned_abs);
            strides
                .iter()
                .all(|&stride| stride == 0 || stride >= strides[2])
        });
        // SAFETY: each array is borrowed for as long as `self` is, and exclusively if written.
        unsafe { launch::launch(&state.call, rows_are_dense, self.pool) }
    }
}
