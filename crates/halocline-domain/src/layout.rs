//! How an array lies on the grid, and which part of it a rank holds.

use std::fmt;
use std::ops::Range;

use crate::decomposition::{Cuts, MAX_LEN};
use crate::error::by;
use crate::{Decomposition, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Along {
    Cells(usize),
    Faces(usize),
    Whole(usize),
}

/// One axis of an array: where it lies on the grid, and the halo allocated on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Dim {
    along: Along,
    halo: [usize; 2],
    periodic: Option<bool>,
}

impl Dim {
    const fn new(along: Along) -> Self {
        Self {
            along,
            halo: [0; 2],
            periodic: None,
        }
    }

    /// One entry for each cell of grid axis `axis`.
    pub const fn cells(axis: usize) -> Self {
        Self::new(Along::Cells(axis))
    }

    /// One entry for the low face of each cell of grid axis `axis`. Unless the axis is periodic
    /// there is one more, at the high wall, which belongs to the last block along the axis.
    pub const fn faces(axis: usize) -> Self {
        Self::new(Along::Faces(axis))
    }

    /// `len` entries on no grid axis, such as components, all of which every rank holds.
    pub const fn whole(len: usize) -> Self {
        Self::new(Along::Whole(len))
    }

    /// Allocates `width` ghost entries on each side. The default is none.
    pub const fn halo(self, width: usize) -> Self {
        self.halo_sides(width, width)
    }

    /// Allocates `low` ghost entries before the owned ones and `high` after them.
    pub const fn halo_sides(mut self, low: usize, high: usize) -> Self {
        self.halo = [low, high];
        self
    }

    /// Whether this array wraps round along this axis. The default is what the grid does.
    pub const fn periodic(mut self, periodic: bool) -> Self {
        self.periodic = Some(periodic);
        self
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.along {
            Along::Cells(axis) => write!(f, "cells of axis {axis}")?,
            Along::Faces(axis) => write!(f, "faces of axis {axis}")?,
            Along::Whole(len) => write!(f, "{len} entries")?,
        }
        write!(f, " with halo {}+{}", self.halo[0], self.halo[1])?;
        self.periodic.map_or(Ok(()), |periodic| {
            f.write_str(if periodic {
                " periodic"
            } else {
                " not periodic"
            })
        })
    }
}

/// A named kind of array: what each of its axes is.
///
/// Its axes may lie on any of the grid's, in any order. Along a grid axis that it does not use, all
/// ranks hold copies of the same entries. A rank's array is its owned entries with the halo around
/// them; *local* indices count from the first ghost entry.
///
/// ```
/// use halocline_domain::{Decomposition, Dim, Layout};
///
/// let grid = Decomposition::with_process_grid(&[8, 6], &[2, 1], 2)?;
/// let flux = Layout::new("flux", [Dim::faces(0).halo(1), Dim::cells(1), Dim::whole(3)]);
/// let block = flux.block(&grid, 1)?;
/// assert_eq!(block.global_shape(), [9, 6, 3]);
/// assert_eq!(block.owned(), [4..9, 0..6, 0..3]);
/// assert_eq!(block.shape(), [7, 6, 3]);
/// # Ok::<_, halocline_domain::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    name: String,
    dims: Vec<Dim>,
}

impl Layout {
    /// An array with these axes. The name appears in errors.
    pub fn new(name: impl Into<String>, dims: impl IntoIterator<Item = Dim>) -> Self {
        Self {
            name: name.into(),
            dims: dims.into_iter().collect(),
        }
    }

    /// The usual array: on the cells of all axes of `grid`, in order, with one halo width.
    pub fn cells(name: impl Into<String>, grid: &Decomposition, halo: usize) -> Self {
        Self::new(
            name,
            (0..grid.ndim()).map(|axis| Dim::cells(axis).halo(halo)),
        )
    }

    /// The array's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The array's axes.
    pub fn dims(&self) -> &[Dim] {
        &self.dims
    }

    /// The part of the array that `rank` holds.
    ///
    /// # Errors
    ///
    /// If the grid lacks the rank or an axis, two axes of the array lie on one of the grid, or the
    /// block has more entries than memory has addresses.
    pub fn block(&self, grid: &Decomposition, rank: usize) -> Result<Block> {
        if rank >= grid.ranks() {
            return Err(Error::Decomposition(format!(
                "rank {rank} is not in a decomposition of {} ranks",
                grid.ranks()
            )));
        }
        let coords = grid.coords(rank);
        let mut lines: Vec<Line> = Vec::new();
        for (index, dim) in self.dims.iter().enumerate() {
            let fail = |problem: String| {
                Err(Error::array(
                    &self.name,
                    format!("its axis {index} {problem}"),
                ))
            };
            let (axis, cuts) = match dim.along {
                Along::Whole(len) => (None, Cuts::even(len, 1)),
                Along::Cells(axis) | Along::Faces(axis) if axis < grid.ndim() => {
                    (Some(axis), grid.cuts(axis).clone())
                }
                Along::Cells(axis) | Along::Faces(axis) => {
                    return fail(format!(
                        "lies on grid axis {axis}, but the grid has {} axes",
                        grid.ndim()
                    ));
                }
            };
            if let Some(other) = lines
                .iter()
                .position(|line| axis.is_some() && line.axis == axis)
            {
                return fail(format!("lies on the same grid axis as its axis {other}"));
            }
            if cuts.len.max(dim.halo[0]).max(dim.halo[1]) > MAX_LEN {
                return fail(format!("has a length or a halo above {MAX_LEN}"));
            }
            lines.push(Line {
                axis,
                cuts,
                faces: matches!(dim.along, Along::Faces(_)),
                periodic: dim
                    .periodic
                    .unwrap_or(axis.is_some_and(|axis| grid.periodic()[axis])),
                halo: dim.halo,
                coord: axis.map_or(0, |axis| coords[axis]),
                rank_stride: axis.map_or(0, |axis| grid.rank_stride(axis)),
            });
        }
        let shape: Vec<usize> = lines
            .iter()
            .map(|line| line.halo[0] + line.owned().len() + line.halo[1])
            .collect();
        if shape
            .iter()
            .fold(1_usize, |entries, &len| entries.saturating_mul(len.max(1)))
            > MAX_LEN
        {
            return Err(Error::array(
                &self.name,
                format!("a block of {} entries is too large", by(&shape)),
            ));
        }
        Ok(Block {
            name: self.name.clone(),
            rank,
            shape,
            lines,
        })
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dims: Vec<String> = self.dims.iter().map(Dim::to_string).collect();
        write!(f, "`{}` ({})", self.name, dims.join(", "))
    }
}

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
    pub fn with_halo(&self) -> Vec<Range<isize>> {
        self.lines
            .iter()
            .zip(&self.shape)
            .map(|(line, &len)| line.origin()..line.origin() + len as isize)
            .collect()
    }

    /// The owned entries, in local indices.
    pub fn local_owned(&self) -> Vec<Range<usize>> {
        self.lines
            .iter()
            .map(|line| line.halo[0]..line.halo[0] + line.owned().len())
            .collect()
    }

    /// The rank that holds the block.
    pub fn rank(&self) -> usize {
        self.rank
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn lines(&self) -> &[Line] {
        &self.lines
    }
}
