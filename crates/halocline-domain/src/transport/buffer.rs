//! Zeroed memory that starts on a cache line and never moves.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use crate::{Error, Result};

/// The size of a cache line.
pub(super) const LINE: usize = 64;

/// Lent only as a raw pointer, because MPI or another thread may be using it.
pub(super) struct Buffer {
    allocation: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the buffer owns its memory and never touches it; users of the pointer synchronise.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub(super) fn new(bytes: usize) -> Result<Self> {
        // Aligned by hand: asked for a cache line, the allocator would touch every page to zero it.
        let layout = Layout::array::<u8>(bytes + LINE).expect("schedules bound their sizes");
        // SAFETY: the layout's size is not zero.
        let allocation = NonNull::new(unsafe { alloc::alloc_zeroed(layout) });
        let allocation = allocation.ok_or_else(|| out_of_memory(bytes))?;
        Ok(Self { allocation, layout })
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.allocation
            .as_ptr()
            .map_addr(|address| address.next_multiple_of(LINE))
    }
}

pub(super) fn out_of_memory(bytes: usize) -> Error {
    Error::OutOfMemory {
        what: format!("{bytes} bytes of halo buffers"),
    }
}

/// No memory at all.
impl Default for Buffer {
    fn default() -> Self {
        Self {
            allocation: NonNull::dangling(),
            layout: Layout::new::<()>(),
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: `new` allocated this pointer with this layout.
            unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) }
        }
    }
}
