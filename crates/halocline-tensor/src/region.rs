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
pub(crate) struct Axis {
    pub(crate) count: usize,
    pub(crate) stride: usize,
}

/// A part of a region that one three-dimensional copy can move.
#[cfg(feature = "cuda")]
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub(crate) start: usize,
    /// Planes, rows and contiguous elements. Each stride divides the one before it.
    pub(crate) axes: [Axis; 3],
}

#[cfg(feature = "cuda")]
impl Block {
    pub(crate) fn size(&self) -> usize {
        self.axes.iter().map(|axis| axis.count).product()
    }
}

impl Region {
    /// The box that `ranges` cut from an array of this `shape`.
    ///
    /// # Errors
    /// There is not exactly one range inside each axis.
    pub fn new(shape: &Shape, ranges: &[Range<usize>]) -> Result<Self> {
        let inside = |(range, &n): (&Range<usize>, _)| range.start <= range.end && range.end <= n;
        if ranges.len() != shape.ndim() || !ranges.iter().zip(shape.dims()).all(inside) {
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

    /// Cuts a region that is not empty into blocks, in packed order. Each has at most `max_size`
    /// elements, and rows at most `max_pitch` elements apart.
    #[cfg(feature = "cuda")]
    pub(crate) fn blocks(&self, max_size: usize, max_pitch: usize) -> impl Iterator<Item = Block> {
        // Blocks span the axes after `cut` whole, and `step` positions along `cut`.
        let (mut cut, mut inner_size) = (self.axes.len() - 1, 1);
        let pitch_fits = cut > 0 && self.axes[cut - 1].stride <= max_pitch;
        let outermost = if pitch_fits {
            cut.saturating_sub(2)
        } else {
            cut
        };
        while cut > outermost && inner_size * self.axes[cut].count <= max_size {
            inner_size *= self.axes[cut].count;
            cut -= 1;
        }
        let (outer, inner) = self.axes.split_at(cut);
        let (along, step) = (inner[0], (max_size / inner_size).max(1));
        self.starts(outer).flat_map(move |start| {
            (0..along.count).step_by(step).map(move |first| {
                let count = step.min(along.count - first);
                let stride = count * along.stride;
                let mut axes = [Axis { count: 1, stride }; 3];
                axes[3 - inner.len()..].copy_from_slice(inner);
                axes[3 - inner.len()].count = count;
                let start = start + first * along.stride;
                Block { start, axes }
            })
        })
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
