//! A box of elements inside a row-major array.

use std::ops::Range;

use crate::error::expect_size;
use crate::{Error, Result, Shape};

/// A box inside an array of a known [`Shape`]: one range on each axis.
///
/// Outside its array, a region's values are *packed*: row-major, with no gaps.
///
/// ```
/// use halocline_tensor::{Region, Shape};
///
/// let columns = Region::new(&Shape::new((3, 4))?, &[0..3, 1..3])?;
/// assert_eq!(columns.runs().collect::<Vec<_>>(), [1..3, 5..7, 9..11]);
/// # Ok::<(), halocline_tensor::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    array_size: usize,
    start: usize,
    /// Slowest first, with axes merged where they are contiguous. The last has stride 1.
    axes: Vec<Axis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Axis {
    count: usize,
    stride: usize,
}

impl Region {
    /// The box that `ranges` cut from an array of this `shape`.
    ///
    /// # Errors
    /// There is not exactly one range inside each axis.
    pub fn new(shape: &Shape, ranges: &[Range<usize>]) -> Result<Self> {
        let inside = |(range, &n): (&Range<usize>, _)| range.start <= range.end && range.end <= n;
        if ranges.len() != shape.rank() || !ranges.iter().zip(shape.dims()).all(inside) {
            return Err(Error::BadRegion {
                ranges: ranges.to_vec(),
                dims: shape.dims().to_vec(),
            });
        }
        if ranges.iter().any(Range::is_empty) {
            return Ok(Self::prefix(shape.size(), 0));
        }
        let mut region = Self::prefix(shape.size(), 1);
        for (range, stride) in ranges.iter().zip(shape.strides()).rev() {
            let count = range.len();
            region.start += range.start * stride;
            let inner = &mut region.axes[0];
            if inner.count * inner.stride == stride {
                inner.count *= count;
            } else if count > 1 {
                region.axes.insert(0, Axis { count, stride });
            }
        }
        Ok(region)
    }

    /// All of an array of `size` elements.
    pub fn whole(size: usize) -> Self {
        Self::prefix(size, size)
    }

    fn prefix(array_size: usize, count: usize) -> Self {
        Self {
            array_size,
            start: 0,
            axes: vec![Axis { count, stride: 1 }],
        }
    }

    /// The number of elements in the box.
    pub fn size(&self) -> usize {
        self.axes.iter().map(|axis| axis.count).product()
    }

    /// The longest contiguous runs of the box, in order, as ranges of the array's flat indices.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        let (run, outer) = self.axes.split_last().expect("a region has an axis");
        self.starts(outer).map(|start| start..start + run.count)
    }

    /// Checks the region against the array that it is cut from and against its packed values.
    ///
    /// # Errors
    /// Either holds the wrong number of elements.
    pub fn check(&self, array_size: usize, packed_size: usize) -> Result<()> {
        expect_size("the buffer", self.array_size, array_size)?;
        expect_size("the list of a region's values", self.size(), packed_size)
    }

    /// The flat index of the box's first element at each position along the `outer` axes.
    fn starts<'a>(&'a self, outer: &'a [Axis]) -> impl Iterator<Item = usize> + 'a {
        let positions = outer.iter().map(|axis| axis.count).product();
        (0..positions).map(|mut position: usize| {
            outer.iter().rev().fold(self.start, |start, axis| {
                let index = position % axis.count;
                position /= axis.count;
                start + index * axis.stride
            })
        })
    }
}
