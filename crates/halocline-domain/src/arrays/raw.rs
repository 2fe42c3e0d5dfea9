//! An array with its element type erased. Every box is checked against it before the loops run.

use std::marker::PhantomData;
use std::ops::{AddAssign, Range};

use bytemuck::Pod;
use ndarray::{ArrayRef, Dimension};

use super::loops::{Add, Corners, Nest, Step};

type Region = [Range<usize>];

/// A unique borrow of an array of `Pod` elements. `K` is what it knows of their arithmetic.
#[derive(Debug)]
pub(crate) struct Raw<'a, K> {
    start: *mut u8,
    shape: &'a [usize],
    strides: &'a [isize],
    size: usize,
    arithmetic: K,
    borrow: PhantomData<&'a mut u8>,
}

/// What can be done with elements of type `T`.
pub(crate) trait Arithmetic<T>: Copy {
    const OF: Self;
}

/// They can only be copied.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Copying;

impl<T> Arithmetic<T> for Copying {
    const OF: Self = Self;
}

/// They can be added as well.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Adding(Add);

impl<T: Pod + AddAssign> Arithmetic<T> for Adding {
    const OF: Self = Self(Nest::add::<T>);
}

impl<'a, K> Raw<'a, K> {
    pub(super) fn new<T: Pod, D: Dimension>(array: &'a mut ArrayRef<T, D>) -> Self
    where
        K: Arithmetic<T>,
    {
        let start = array.as_mut_ptr().cast();
        Self {
            start,
            shape: array.shape(),
            strides: array.strides(),
            size: size_of::<T>(),
            arithmetic: K::OF,
            borrow: PhantomData,
        }
    }

    pub(crate) fn shape(&self) -> &[usize] {
        self.shape
    }

    pub(crate) fn element_size(&self) -> usize {
        self.size
    }

    /// The first element of `region`. Panics unless the region is in the array and not empty.
    fn corner(&self, region: &Region) -> *mut u8 {
        assert_eq!(region.len(), self.shape.len());
        let axes = region.iter().zip(self.shape).zip(self.strides);
        let offset = axes.fold(0, |offset, ((range, &len), stride)| {
            assert!(range.start < range.end && range.end <= len);
            offset + range.start as isize * stride
        });
        self.start.wrapping_offset(offset * self.size as isize)
    }

    /// For each axis of `region`: its length, and its byte stride in the array and in a message,
    /// which is row-major whatever the array is. Panics unless the message has `bytes`.
    fn axes<'s>(
        &'s self,
        region: &'s Region,
        bytes: usize,
    ) -> impl Iterator<Item = (usize, isize, isize)> + 's {
        assert_eq!(
            region.iter().map(Range::len).product::<usize>() * self.size,
            bytes
        );
        region
            .iter()
            .zip(self.strides)
            .rev()
            .scan(self.size, |packed, (range, stride)| {
                let step = std::mem::replace(packed, *packed * range.len());
                Some((
                    range.len(),
                    stride.wrapping_mul(self.size as isize),
                    step as isize,
                ))
            })
    }

    pub(crate) fn pack(&self, region: &Region, message: &mut [u8]) {
        let corners = Corners {
            to: message.as_mut_ptr(),
            from: self.corner(region),
        };
        let steps = self
            .axes(region, message.len())
            .map(|(count, from, to)| Step { count, to, from });
        // SAFETY: the region is in the array, and exactly fills the message.
        unsafe { Nest::new(steps, |step| step.from).copy([corners], self.size) }
    }

    fn unpacking(&self, region: &Region, message: &[u8]) -> (Nest, Corners) {
        let corners = Corners {
            to: self.corner(region),
            from: message.as_ptr(),
        };
        let steps = self
            .axes(region, message.len())
            .map(|(count, to, from)| Step { count, to, from });
        (Nest::new(steps, |step| step.to), corners)
    }

    pub(crate) fn unpack(&mut self, region: &Region, message: &[u8]) {
        let (nest, corners) = self.unpacking(region, message);
        // SAFETY: the region is in the array, and exactly fills the message. Any bytes are elements.
        unsafe { nest.copy([corners], self.size) }
    }

    /// The loops from each source to its destination. Panics unless all the boxes have one shape,
    /// and no source overlaps its destination.
    fn within<const N: usize>(&self, boxes: [[&Region; 2]; N]) -> (Nest, [Corners; N]) {
        let lens = |region: &'_ Region, axis: usize| region[axis].len();
        let first = boxes[0][0];
        let corners = boxes.map(|[from, to]| {
            let corners = Corners {
                to: self.corner(to),
                from: self.corner(from),
            };
            assert!(
                (0..first.len())
                    .all(|axis| [lens(from, axis), lens(to, axis)] == [lens(first, axis); 2])
            );
            assert!(
                from.iter()
                    .zip(to)
                    .any(|(from, to)| from.end <= to.start || to.end <= from.start)
            );
            corners
        });
        let steps = first.iter().zip(self.strides).map(|(range, stride)| {
            let stride = stride.wrapping_mul(self.size as isize);
            Step {
                count: range.len(),
                to: stride,
                from: stride,
            }
        });
        (Nest::new(steps, |step| step.to), corners)
    }

    /// Copies each source box to its destination box, all in one pass.
    pub(crate) fn copy_within<const N: usize>(&mut self, boxes: [[&Region; 2]; N]) {
        let (nest, corners) = self.within(boxes);
        // SAFETY: the boxes are in the array, and distinct indices of a unique borrow never alias.
        unsafe { nest.copy(corners, self.size) }
    }
}

impl Raw<'_, Adding> {
    pub(crate) fn unpack_adding(&mut self, region: &Region, message: &[u8]) {
        let (nest, corners) = self.unpacking(region, message);
        // SAFETY: as in `unpack`, and the function is the one for this array's elements.
        unsafe { (self.arithmetic.0)(&nest, corners) }
    }

    pub(crate) fn add_within(&mut self, from: &Region, to: &Region) {
        let (nest, [corners]) = self.within([[from, to]]);
        // SAFETY: as in `copy_within`, and the function is the one for this array's elements.
        unsafe { (self.arithmetic.0)(&nest, corners) }
    }
}
