//! Zeroed memory that starts on a cache line and never moves.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

/// The size of a cache line.
pub(super) const LINE: usize = 64;

/// Lent only as a raw pointer, because MPI or another thread may be using it.
pub(super) struct Buffer {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the buffer owns its memory and never touches it; users of the pointer synchronise.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub(super) fn new(bytes: usize) -> Self {
        let layout =
            Layout::from_size_align(bytes.max(1), LINE).expect("schedules bound their sizes");
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) });
        Self {
            start: start.unwrap_or_else(|| alloc::handle_alloc_error(layout)),
            layout,
        }
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `new` allocated this pointer with this layout.
        unsafe { alloc::dealloc(self.start(), self.layout) }
    }
}
