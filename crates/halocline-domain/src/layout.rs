//! How an array lies on the grid.

use std::fmt;

use crate::block::{Block, Line};
use crate::decomposition::Cuts;
use crate::error::by;
use crate::limits::{MAX_AXES, MAX_BOXES, MAX_LEN};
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
pub struct ArrayAxis {
    along: Along,
    halo: [usize; 2],
    periodic: Option<bool>,
}

impl ArrayAxis {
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

impl fmt::Display for ArrayAxis {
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
/// use halocline_domain::{Decomposition, ArrayAxis, Layout};
///
/// let grid = Decomposition::with_process_grid(&[8, 6], &[2, 1], 2)?;
/// let flux = Layout::new("flux", [ArrayAxis::faces(0).halo(1), ArrayAxis::cells(1), ArrayAxis::whole(3)]);
/// let block = flux.block(&grid, 1)?;
/// assert_eq!(block.global_shape(), [9, 6, 3]);
/// assert_eq!(block.owned(), [4..9, 0..6, 0..3]);
/// assert_eq!(block.shape(), [7, 6, 3]);
/// # Ok::<_, halocline_domain::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    name: String,
    axes: Vec<ArrayAxis>,
}

impl Layout {
    /// An array with these axes. The name appears in errors.
    pub fn new(name: impl Into<String>, axes: impl IntoIterator<Item = ArrayAxis>) -> Self {
        Self {
            name: name.into(),
            axes: axes.into_iter().collect(),
        }
    }

    /// The usual array: on the cells of all axes of `grid`, in order, with one halo width.
    pub fn cells(name: impl Into<String>, grid: &Decomposition, halo: usize) -> Self {
        Self::new(
            name,
            (0..grid.ndim()).map(|axis| ArrayAxis::cells(axis).halo(halo)),
        )
    }

    /// The array's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The array's axes.
    pub fn axes(&self) -> &[ArrayAxis] {
        &self.axes
    }

    /// The part of the array that `rank` holds.
    ///
    /// # Errors
    ///
    /// If the grid lacks the rank or an axis, two axes of the array lie on one of the grid, or the
    /// array is past the [limits](crate#limits).
    pub fn block(&self, grid: &Decomposition, rank: usize) -> Result<Block> {
        if rank >= grid.ranks() {
            return Err(Error::Decomposition(format!(
                "rank {rank} is not in a decomposition of {} ranks",
                grid.ranks()
            )));
        }
        if self.axes.len() > MAX_AXES {
            let problem = format!("it can have {MAX_AXES} axes, not {}", self.axes.len());
            return Err(Error::array(&self.name, problem));
        }
        let coords = grid.coords(rank);
        let mut periods = 1_usize;
        let mut lines: Vec<Line> = Vec::new();
        for (index, described) in self.axes.iter().enumerate() {
            let fail = |problem: String| {
                Err(Error::array(
                    &self.name,
                    format!("its axis {index} {problem}"),
                ))
            };
            let (axis, cuts) = match described.along {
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
            if cuts.len.max(described.halo[0]).max(described.halo[1]) > MAX_LEN {
                return fail(format!("has a length or a halo above {MAX_LEN}"));
            }
            let periodic = described
                .periodic
                .unwrap_or(axis.is_some_and(|axis| grid.periodic()[axis]));
            if periodic {
                let [low, high] = described.halo.map(|width| width / cuts.len.max(1));
                periods = periods.saturating_mul(low + 1 + high);
            }
            lines.push(Line {
                axis,
                cuts,
                faces: matches!(described.along, Along::Faces(_)),
                periodic,
                halo: described.halo,
                coord: axis.map_or(0, |axis| coords[axis]),
                rank_stride: axis.map_or(0, |axis| grid.rank_stride(axis)),
            });
        }
        if periods > MAX_BOXES {
            let problem = format!("its halo wraps round the grid more than {MAX_BOXES} times");
            return Err(Error::array(&self.name, problem));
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
        Ok(Block::new(&self.name, rank, shape, lines))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes: Vec<String> = self.axes.iter().map(ArrayAxis::to_string).collect();
        write!(f, "`{}` ({})", self.name, axes.join(", "))
    }
}
