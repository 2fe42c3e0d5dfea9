//! Direct access to the segments of a shared window.

use std::marker::PhantomData;
use std::ptr::NonNull;

use crate::Integer;

/// One rank's part of a shared window, mapped into this process. From
/// [`Window::segment`](crate::Window::segment).
///
/// Other processes can write here at any time, so the memory is never lent as a plain slice.
#[derive(Clone, Copy, Debug)]
pub struct Segment<'w, T> {
    start: NonNull<T>,
    len: usize,
    window: PhantomData<&'w T>,
}

impl<'w, T> Segment<'w, T> {
    /// # Safety
    ///
    /// `start` is a multiple of 64, and `len` initialized elements from it stay mapped for `'w`.
    pub(super) unsafe fn new(start: NonNull<T>, len: usize) -> Self {
        Self {
            start,
            len,
            window: PhantomData,
        }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the first element, a multiple of 64.
    ///
    /// The pointer is valid for reads and writes of [`len`](Self::len) elements until this rank
    /// drops or frees its [`Window`](crate::Window). Moving the window, closing its scope, and
    /// whatever other ranks do with their handles leave it valid. The address means nothing to
    /// another process.
    ///
    /// Whoever uses it must treat the other ranks as threads: a plain access, or a reference made
    /// from the pointer, must not overlap in time with another rank's write to the same bytes, nor
    /// a plain write with their read. Order accesses with a `Release` store and an `Acquire` load
    /// on [`atomics`](Self::atomics) of any shared window, or with
    /// [`Epoch::sync`](crate::Epoch::sync) on both sides of a message or barrier.
    pub fn as_ptr(&self) -> NonNull<T> {
        self.start
    }
}

impl<'w, T: Integer> Segment<'w, T> {
    /// The elements as CPU atomics, which work across the ranks of a node as across threads.
    ///
    /// They are not atomic with respect to the operations of an [`Epoch`](crate::Epoch).
    pub fn atomics(&self) -> &'w [T::Atomic] {
        // SAFETY: the atomic has the size of `T`, and 64 is a multiple of it. The memory is
        // initialized and mapped for `'w`, and atomics allow writes by others.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr().cast(), self.len) }
    }
}
