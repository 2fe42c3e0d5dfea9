//! The part of an array that one rank holds.

use std::ops::Range;

use bytemuck::Zeroable;
use ndarray::{Array, ArrayRef, ArrayView, ArrayViewMut, Dimension, IxDyn, Slice};

use crate::decomposition::Cuts;
use crate::error::by;
use crate::{Error, Result};

/// One axis of an array, placed on a grid and seen from one rank.
#[derive(Clone, Debug)]
pub(crate) struct Line {
    pub axis: Option<usize>,
    pub cuts: Cuts,
    pub faces: bool,
    pub periodic: bool,
    pub halo: [usize; 2],
    /// This rank's block along the axis.
    pub coord: usize,
    pub rank_stride: usize,
}

impl Line {
    /// 1 if there is a face beyond the last cell.
    fn extra(&self) -> usize {
        usize::from(self.faces && !self.periodic)
    }

    /// The number of entries on all ranks.
    pub(crate) fn len(&self) -> usize {
        self.cuts.len + self.extra()
    }

    /// The entries of block `coord`.
    pub(crate) fn range(&self, coord: usize) -> Range<usize> {
        let cells = self.cuts.range(coord);
        cells.start
            ..cells.end
                + if coord + 1 == self.cuts.parts {
                    self.extra()
                } else {
                    0
                }
    }

    pub(crate) fn owned(&self) -> Range<usize> {
        self.range(self.coord)
    }

    /// The block that owns `entry`.
    pub(crate) fn owner(&self, entry: usize) -> usize {
        if entry < self.cuts.len {
            self.cuts.owner(entry)
        } else {
            self.cuts.parts - 1
        }
    }

    /// The owned entries in local indices.
    pub(crate) fn local_owned(&self) -> Range<usize> {
        self.halo[0]..self.halo[0] + self.owned().len()
    }

    /// The owned entries and, on the first and the last block, the outer ghosts, in global indices.
    pub(crate) fn owned_and_outer_ghosts(&self) -> Range<isize> {
        let low = if self.coord == 0 { self.halo[0] } else { 0 };
        let high = if self.coord + 1 == self.cuts.parts {
            self.halo[1]
        } else {
            0
        };
        self.owned().start as isize - low as isize..(self.owned().end + high) as isize
    }

    /// The global index of local index 0.
    pub(crate) fn origin(&self) -> isize {
        self.owned().start as isize - self.halo[0] as isize
    }
}

/// The part of an array that one rank holds. Every list has one item for each axis of the array.
#[derive(Clone, Debug)]
pub struct Block {
    name: String,
    rank: usize,
    shape: Vec<usize>,
    lines: Vec<Line>,
}

impl Block {
    pub(crate) fn new(name: &str, rank: usize, shape: Vec<usize>, lines: Vec<Line>) -> Self {
        Self {
            name: name.to_owned(),
            rank,
            shape,
            lines,
        }
    }

    /// The shape of this rank's array, halo included.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The shape of the whole array, with no ghosts.
    pub fn global_shape(&self) -> Vec<usize> {
        self.lines.iter().map(Line::len).collect()
    }

    /// The owned entries, in global indices.
    pub fn owned(&self) -> Vec<Range<usize>> {
        self.lines.iter().map(Line::owned).collect()
    }

    /// The owned entries and the halo, in global indices, which are not wrapped.
    pub fn owned_and_halo(&self) -> Vec<Range<isize>> {
        self.lines
            .iter()
            .zip(&self.shape)
            .map(|(line, &len)| line.origin()..line.origin() + len as isize)
            .collect()
    }

    /// The owned entries and the *outer ghosts*, those beyond the ends of the whole array, which
    /// belong to the first and the last block along each axis. In global indices.
    pub fn owned_and_outer_ghosts(&self) -> Vec<Range<isize>> {
        self.lines
            .iter()
            .map(Line::owned_and_outer_ghosts)
            .collect()
    }

    /// The owned entries, in local indices.
    pub fn local_owned(&self) -> Vec<Range<usize>> {
        self.lines.iter().map(Line::local_owned).collect()
    }

    /// The rank that holds the block.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// An array of this block's [`shape`](Self::shape), all zero. A large one asks for huge pages.
    ///
    /// # Errors
    ///
    /// If `D` has another number of axes, or the memory cannot be had.
    pub fn zeros<T: Zeroable, D: Dimension>(&self) -> Result<Array<T, D>> {
        zeros(&self.name, &self.shape)
    }

    /// The owned entries of this rank's `array`.
    ///
    /// # Errors
    ///
    /// If the array's shape is not the block's.
    pub fn view<'a, T, D: Dimension>(
        &self,
        array: &'a ArrayRef<T, D>,
    ) -> Result<ArrayView<'a, T, D>> {
        self.check_shape(array.shape())?;
        Ok(array.slice_each_axis(|axis| Slice::from(self.lines[axis.axis.0].local_owned())))
    }

    /// As [`Self::view`], for writing.
    ///
    /// # Errors
    ///
    /// If the array's shape is not the block's.
    pub fn view_mut<'a, T, D: Dimension>(
        &self,
        array: &'a mut ArrayRef<T, D>,
    ) -> Result<ArrayViewMut<'a, T, D>> {
        self.check_shape(array.shape())?;
        Ok(array.slice_each_axis_mut(|axis| Slice::from(self.lines[axis.axis.0].local_owned())))
    }

    pub(crate) fn check_shape(&self, shape: &[usize]) -> Result<()> {
        if shape == self.shape {
            return Ok(());
        }
        let (has, needs) = (by(shape), by(&self.shape));
        Err(Error::array(
            &self.name,
            format!("its shape is {has}, but this rank's block with its halo is {needs}"),
        ))
    }

    /// Whether this is the first of the copies that ranks hold along unused grid axes.
    pub(crate) fn is_first_copy(&self) -> bool {
        self.rank
            == self
                .lines
                .iter()
                .map(|line| line.coord * line.rank_stride)
                .sum()
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn lines(&self) -> &[Line] {
        &self.lines
    }
}

/// A zeroed array, or an error that names it.
pub(crate) fn zeros<T: Zeroable, D: Dimension>(name: &str, shape: &[usize]) -> Result<Array<T, D>> {
    let dim = D::from_dimension(&IxDyn(shape)).ok_or_else(|| {
        Error::array(
            name,
            format!(
                "it has {} axes, but its type has {}",
                shape.len(),
                D::NDIM.unwrap_or(0)
            ),
        )
    })?;
    let values = dim
        .size_checked()
        .and_then(|len| bytemuck::try_zeroed_vec(len).ok());
    values
        .inspect(|values| ask_for_huge_pages(values))
        .and_then(|values| Array::from_shape_vec(dim, values).ok())
        .ok_or_else(|| Error::OutOfMemory {
            what: format!("the {} entries of array `{name}`", by(shape)),
        })
}

/// With small pages, a halo across the last axis misses the TLB every few rows.
fn ask_for_huge_pages<T>(_values: &[T]) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = _values.as_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE);
        let bytes = size_of_val(_values).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if bytes > 0 {
            // SAFETY: the range is inside `values`, and the advice changes no byte. It may be refused.
            unsafe {
                libc::madvise(
                    start.add(skipped).cast_mut().cast(),
                    bytes,
                    libc::MADV_HUGEPAGE,
                )
            };
        }
    }
}
