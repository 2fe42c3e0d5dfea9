//! A call that has passed the check, and running parts of it.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use halocline_codegen::Value;

use super::check::check;
use super::overlap::Block;
use super::{Array, Region, Scratch};
use crate::load::Function;
use crate::{CpuKernel, Error};

/// Up to this many arrays, a run allocates nothing.
const ON_STACK: usize = 256;
const NOTHING: Region = [0..0, 0..0, 0..0];

/// Where the check found one array to be.
#[derive(Clone, Debug)]
pub(super) struct Slot {
    /// The address that index [0, 0, 0] would have.
    pub zero: *mut u8,
    pub strides: [i64; 3],
    pub element_bytes: usize,
    pub touched: Option<Block>,
    pub scratch: bool,
}

/// A kernel with arguments that fit it over a whole box. Made by [`CpuKernel::check`].
#[derive(Clone, Debug)]
pub struct Call {
    /// Keeps `function` loaded.
    kernel: CpuKernel,
    function: Function,
    slots: Vec<Slot>,
    strides: Vec<[i64; 3]>,
    scalars: Vec<u64>,
    scratch_count: usize,
    region: Region,
    global_offset: [i64; 3],
}

// SAFETY: the pointers are followed only by the unsafe `run` methods, whose callers rule out races.
unsafe impl Send for Call {}
// SAFETY: as above.
unsafe impl Sync for Call {}

impl Call {
    /// A call over no cells, with room for the kernel's arguments.
    pub(crate) fn empty(kernel: &CpuKernel) -> Self {
        let signature = kernel.signature();
        Self {
            kernel: kernel.clone(),
            function: kernel.function(),
            slots: Vec::with_capacity(signature.arrays.len()),
            strides: Vec::with_capacity(signature.arrays.len()),
            scalars: Vec::with_capacity(signature.scalars.len() + kernel.constants().len()),
            scratch_count: 0,
            region: NOTHING,
            global_offset: [0; 3],
        }
    }

    /// Checks new arguments for the same kernel, as [`CpuKernel::check`] does, but allocates
    /// nothing. After an error the call covers no cells.
    ///
    /// # Errors
    /// As for [`CpuKernel::check`].
    pub fn recheck(
        &mut self,
        arrays: &[Array],
        scalars: &[Value],
        region: Region,
        global_offset: [i64; 3],
    ) -> Result<(), Error> {
        self.region = NOTHING;
        check(
            self.kernel.signature(),
            arrays,
            scalars,
            &region,
            global_offset,
            &mut self.slots,
        )?;
        self.strides.clear();
        self.strides
            .extend(self.slots.iter().map(|slot| slot.strides));
        self.scalars.clear();
        self.scalars
            .extend(scalars.iter().map(|value| value.bits()));
        self.scalars.extend(self.kernel.constants());
        self.scratch_count = self.slots.iter().filter(|slot| slot.scratch).count();
        (self.region, self.global_offset) = (region, global_offset);
        Ok(())
    }

    /// The box that was checked.
    pub fn region(&self) -> &Region {
        &self.region
    }

    /// Runs the kernel over `part` on this thread. An empty `part` does nothing.
    ///
    /// # Safety
    ///
    /// Each [`Array`] must still describe live, initialised memory, writable if the kernel writes
    /// it. During the call nothing else may write the cells that it reads, or touch those that
    /// it writes. Running disjoint parts of one `Call` on several threads keeps to that.
    ///
    /// # Panics
    ///
    /// If `part` is not inside the checked box, or if the call has scratch arrays.
    #[inline]
    pub unsafe fn run(&self, part: &Region) {
        // SAFETY: passed on to the caller.
        unsafe { self.run_with_scratch(part, &mut []) }
    }

    /// Like [`run`](Self::run), with memory for each scratch array, in the order of the arrays.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    ///
    /// # Panics
    ///
    /// If `part` is not inside the checked box, or if `scratch` has the wrong length or holds
    /// memory that is misaligned or that `part` does not fit into.
    pub unsafe fn run_with_scratch(&self, part: &Region, scratch: &mut [Scratch<'_>]) {
        let mut place = [0; 6];
        for axis in 0..3 {
            let (cells, checked) = (&part[axis], &self.region[axis]);
            if !(checked.start <= cells.start
                && cells.start < cells.end
                && cells.end <= checked.end)
            {
                return self.skip_or_refuse(part);
            }
            place[axis] = cells.end - cells.start;
            place[3 + axis] = cells.start + self.global_offset[axis];
        }
        assert_eq!(
            scratch.len(),
            self.scratch_count,
            "the number of scratch arrays"
        );

        let mut on_stack = [MaybeUninit::<*mut c_void>::uninit(); ON_STACK];
        let mut on_heap;
        let pointers = if self.slots.len() <= ON_STACK {
            &mut on_stack[..]
        } else {
            on_heap = vec![MaybeUninit::uninit(); self.slots.len()];
            &mut on_heap[..]
        };
        let mut scratch = scratch.iter();
        for (pointer, slot) in pointers.iter_mut().zip(&self.slots) {
            let first = if slot.scratch {
                let memory = scratch.next().expect("counted above");
                assert!(
                    slot.fits(memory, [place[0], place[1], place[2]]),
                    "the box {part:?} with strides {:?} does not fit into {memory:?}",
                    slot.strides,
                );
                memory.start
            } else {
                let along = |axis: usize| part[axis].start.wrapping_mul(slot.strides[axis]);
                let cells = along(0).wrapping_add(along(1)).wrapping_add(along(2));
                slot.zero
                    .wrapping_add((cells as usize).wrapping_mul(slot.element_bytes))
            };
            pointer.write(first.cast());
        }
        // SAFETY: the check passed for a box that holds `part`, each scratch array fits and is
        // borrowed exclusively, and the caller answers for the rest of the memory.
        unsafe {
            (self.function)(
                pointers.as_ptr().cast(),
                self.strides.as_ptr().cast(),
                self.scalars.as_ptr(),
                place.as_ptr(),
            )
        }
    }

    #[cold]
    fn skip_or_refuse(&self, part: &Region) {
        assert!(
            part.iter().any(|cells| cells.is_empty()),
            "kernel `{}`: the box {part:?} is not inside the checked box {:?}",
            self.kernel.name(),
            self.region,
        );
    }
}

impl Slot {
    /// Whether a box of `extents`, last axis fastest, gives each cell its own place in `memory`.
    #[inline]
    fn fits(&self, memory: &Scratch<'_>, extents: [i64; 3]) -> bool {
        let mut length = 1;
        for axis in (0..3).rev().filter(|&axis| extents[axis] > 1) {
            let stride = self.strides[axis] as u128;
            if stride < length {
                return false;
            }
            length += stride * (extents[axis] - 1) as u128;
        }
        // Element sizes are powers of two.
        length * self.element_bytes as u128 <= memory.bytes as u128
            && memory.start.addr() & (self.element_bytes - 1) == 0
    }
}
