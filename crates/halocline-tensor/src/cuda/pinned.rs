//! Page-locked host memory with its fences.

use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, slice};

use cust::memory::{cuda_free_locked, cuda_malloc_locked};

use super::card::{Card, allocation_error};
use super::fence::{Access, Fences};
use crate::{Element, Result, Shape};

/// Page-locked host memory, which a device can copy to and from while the host does other things.
///
/// Made by [`Cuda::allocate_pinned`](super::Cuda::allocate_pinned), and copied by
/// [`Stream::upload`](super::Stream::upload) and [`Stream::download`](super::Stream::download).
/// Looking at the values, and dropping the buffer, wait for those copies.
pub struct PinnedBuffer<T> {
    allocation: *mut u8,
    pub(super) start: NonNull<T>,
    pub(super) fences: Fences,
    len: usize,
    card: Arc<Card>,
}

// SAFETY: the buffer owns its values, and the driver lets any thread free it.
unsafe impl<T: Send> Send for PinnedBuffer<T> {}
// SAFETY: nothing is written, nor a write queued, through a shared reference.
unsafe impl<T: Sync> Sync for PinnedBuffer<T> {}

impl<T: Element> PinnedBuffer<T> {
    pub(super) fn zeroed(card: &Arc<Card>, len: usize) -> Result<Self> {
        // The spare bytes let us align any type, and keep the allocation from being empty.
        let bytes = Shape::new(len)?.byte_size::<T>()? + align_of::<T>();
        let _entered = card.enter()?;
        // SAFETY: the memory is zeroed below, before anything can read it.
        let allocation = unsafe { cuda_malloc_locked::<u8>(bytes) }.map_err(|error| {
            allocation_error("cuMemAllocHost", "page-locked memory", bytes, error)
        })?;
        // SAFETY: the allocation holds `bytes` bytes, which is more than we skip.
        let start = unsafe {
            allocation.write_bytes(0, bytes);
            allocation.add(allocation.addr().wrapping_neg() % align_of::<T>())
        };
        Ok(Self {
            allocation,
            start: NonNull::new(start.cast()).expect("the allocation succeeded"),
            fences: Fences::default(),
            len,
            card: Arc::clone(card),
        })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The values, once any download into them has ended.
    ///
    /// # Errors
    /// The download, or work before it, failed.
    pub fn read(&self) -> Result<&[T]> {
        self.fences.block_host(Access::Read)?;
        // SAFETY: the values are initialised, and a new download needs an exclusive borrow.
        Ok(unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) })
    }

    /// The values to be changed, once all copies to and from them have ended.
    ///
    /// # Errors
    /// A copy, or work before it, failed.
    pub fn read_write(&mut self) -> Result<&mut [T]> {
        self.fences.block_host(Access::Write)?;
        // SAFETY: the values are initialised, and nothing else uses them.
        Ok(unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) })
    }
}

impl<T> Drop for PinnedBuffer<T> {
    fn drop(&mut self) {
        // If we cannot tell that the copies have ended, leaking is the safe choice.
        if self.fences.block_host(Access::Write).is_ok()
            && let Ok(_entered) = self.card.enter()
        {
            // SAFETY: the allocation is ours, and no copy uses it any more.
            let _ = unsafe { cuda_free_locked(self.allocation) };
        }
    }
}

impl<T> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("PinnedBuffer").field("len", &self.len)).finish_non_exhaustive()
    }
}
