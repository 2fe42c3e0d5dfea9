//! The host as a device, and its typed buffer.

mod memory;

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

use crate::{Buffer, Device, Element, Error, Region, Result, Shape};
use memory::Memory;

/// The CPU's own memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Host;

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the host")
    }
}

impl Device for Host {
    type Buffer<T: Element> = HostBuffer<T>;

    fn allocate<T: Element>(&self, len: usize) -> Result<HostBuffer<T>> {
        let bytes = Shape::new(len)?.byte_size::<T>()?;
        let memory = Memory::zeroed(bytes, align_of::<T>())
            .ok_or_else(|| Error::out_of_memory(self, bytes))?;
        Ok(HostBuffer {
            memory,
            len,
            element: PhantomData,
        })
    }
}

/// A tensor's values on the host. It dereferences to a slice.
///
/// Every buffer is aligned to 64 bytes or more. From 64 KiB it is mapped straight from the system
/// and left untouched, so each page lands on the NUMA node of the thread that first writes it.
/// From 2 MiB it is aligned to 2 MiB and, on Linux, asks for transparent huge pages.
pub struct HostBuffer<T> {
    memory: Memory,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> HostBuffer<T> {
    /// The address of the first element. It stays valid for as long as the buffer lives.
    #[inline]
    pub fn as_ptr(&self) -> *const T {
        self.memory.start().cast()
    }

    /// The address of the first element, for writing. Like [`Vec::as_mut_ptr`] it makes no slice,
    /// so pointers that it returned earlier stay usable.
    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.memory.start().cast()
    }

    /// Zeroes a range of elements and, on Linux, hands the whole pages in it back to the system.
    ///
    /// # Panics
    /// The range is out of bounds, as when indexing a slice.
    pub fn zero_range(&mut self, range: Range<usize>) {
        let bytes = size_of_val(&self[range.clone()]);
        let start = range.start * size_of::<T>();
        self.memory.zero(start..start + bytes);
    }
}

impl<T: Element> Deref for HostBuffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the memory is ours, initialised, and sized and aligned for `len` plain values.
        unsafe { std::slice::from_raw_parts(self.as_ptr(), self.len) }
    }
}

impl<T: Element> DerefMut for HostBuffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.as_mut_ptr(), self.len) }
    }
}

impl<T> fmt::Debug for HostBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("HostBuffer").field("len", &self.len)).finish_non_exhaustive()
    }
}

impl<T: Element> Buffer<T> for HostBuffer<T> {
    fn upload(&mut self, region: &Region, mut from: &[T]) -> Result<()> {
        region.check(self.len, from.len())?;
        for run in region.runs() {
            let (values, rest) = from.split_at(run.len());
            self[run].copy_from_slice(values);
            from = rest;
        }
        Ok(())
    }

    fn download(&self, region: &Region, mut to: &mut [T]) -> Result<()> {
        region.check(self.len, to.len())?;
        for run in region.runs() {
            let (values, rest) = to.split_at_mut(run.len());
            values.copy_from_slice(&self[run]);
            to = rest;
        }
        Ok(())
    }

    fn fill(&mut self, value: T) -> Result<()> {
        self[..].fill(value);
        Ok(())
    }
}
