//! Shapes, and the many ways to spell one.

use std::fmt;

use crate::{Error, Result};

/// The sizes of a tensor's axes. The last axis is contiguous in memory.
///
/// ```
/// use halocline_tensor::Shape;
///
/// let shape = Shape::new((2, 3, 4))?;
/// assert_eq!((shape.ndim(), shape.size()), (3, 24));
/// assert_eq!(shape.strides(), [12, 4, 1]);
/// assert_eq!(Shape::new(())?.size(), 1);
/// assert!(Shape::new([4, -1]).is_err());
/// # Ok::<(), halocline_tensor::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    dims: Box<[usize]>,
    size: usize,
}

impl Shape {
    /// Makes a shape from `()`, an integer, or a tuple, array, slice or vector of integers.
    ///
    /// # Errors
    /// A size is negative, or the product of the sizes overflows.
    pub fn new(dims: impl IntoShape) -> Result<Self> {
        dims.into_shape()
    }

    fn from_signed(sizes: impl IntoIterator<Item = i128>) -> Result<Self> {
        let dims = (sizes.into_iter().enumerate())
            .map(|(axis, size)| u128::try_from(size).or(Err(Error::NegativeSize { axis, size })))
            .collect::<Result<Vec<_>>>()?;
        // An empty axis does not excuse the others: strides are products of them.
        let span = (dims.iter()).try_fold(1, |product: u128, &n| product.checked_mul(n.max(1)));
        if span.is_none_or(|span| span > isize::MAX as u128) {
            return Err(Error::Overflow { dims });
        }
        let dims: Box<[usize]> = dims.into_iter().map(|n| n as usize).collect();
        let size = dims.iter().product();
        Ok(Self { dims, size })
    }

    /// The number of axes; 0 for a scalar.
    #[doc(alias = "rank")]
    pub fn ndim(&self) -> usize {
        self.dims.len()
    }

    /// The number of elements; 1 for a scalar.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The size of each axis.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// The distance in elements between neighbours along each axis, in row-major order.
    pub fn strides(&self) -> Vec<usize> {
        let mut strides = vec![1; self.ndim()];
        for axis in (1..self.ndim()).rev() {
            strides[axis - 1] = strides[axis] * self.dims[axis];
        }
        strides
    }

    /// The bytes that this many elements of type `T` take.
    ///
    /// # Errors
    /// The count exceeds `isize::MAX`.
    pub fn byte_size<T>(&self) -> Result<usize> {
        (self.size.checked_mul(size_of::<T>()))
            .filter(|&bytes| bytes <= isize::MAX as usize)
            .ok_or_else(|| Error::Overflow {
                dims: self.dims.iter().map(|&n| n as u128).collect(),
            })
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dims.fmt(f)
    }
}

/// A value that spells a [`Shape`].
pub trait IntoShape {
    /// Checks the sizes and makes the shape.
    ///
    /// # Errors
    /// A size is negative, or the product of the sizes overflows.
    fn into_shape(self) -> Result<Shape>;
}

/// An integer type that can give the size of an axis.
pub trait Extent: sealed::Widen {}

mod sealed {
    pub trait Widen: Copy {
        fn widen(self) -> i128;
    }
}

macro_rules! integers {
    ($($int:ty)*) => {$(
        impl sealed::Widen for $int {
            fn widen(self) -> i128 {
                self as i128
            }
        }

        impl Extent for $int {}

        impl IntoShape for $int {
            fn into_shape(self) -> Result<Shape> {
                [self].into_shape()
            }
        }
    )*};
}
integers!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

macro_rules! tuples {
    ($(($($int:ident $axis:tt),*))*) => {$(
        impl<$($int: Extent),*> IntoShape for ($($int,)*) {
            fn into_shape(self) -> Result<Shape> {
                Shape::from_signed([$(self.$axis.widen()),*])
            }
        }
    )*};
}
tuples! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

impl<I: Extent> IntoShape for &[I] {
    fn into_shape(self) -> Result<Shape> {
        Shape::from_signed(self.iter().map(|n| n.widen()))
    }
}

impl<I: Extent, const N: usize> IntoShape for [I; N] {
    fn into_shape(self) -> Result<Shape> {
        self.as_slice().into_shape()
    }
}

impl<I: Extent, const N: usize> IntoShape for &[I; N] {
    fn into_shape(self) -> Result<Shape> {
        self.as_slice().into_shape()
    }
}

impl<I: Extent> IntoShape for Vec<I> {
    fn into_shape(self) -> Result<Shape> {
        self.as_slice().into_shape()
    }
}

impl<I: Extent> IntoShape for &Vec<I> {
    fn into_shape(self) -> Result<Shape> {
        self.as_slice().into_shape()
    }
}

impl IntoShape for Shape {
    fn into_shape(self) -> Result<Shape> {
        Ok(self)
    }
}

impl IntoShape for &Shape {
    fn into_shape(self) -> Result<Shape> {
        Ok(self.clone())
    }
}
