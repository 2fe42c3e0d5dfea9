//! Fills the ghost entries beyond walls, which an exchange leaves alone.

use std::ops::Neg;

use ndarray::{ArrayRef, Axis, Dimension};

use crate::block::Line;
use crate::limits::MAX_WALL_HALO;
use crate::{Block, Error, Result};

#[derive(Clone, Copy, Debug)]
enum Rule<T> {
    Keep,
    Value(T),
    /// With the negation, if it is odd.
    Mirror(Option<fn(T) -> T>),
}

/// What the ghost entries beyond one wall hold. A wall is an end of an axis that is not
/// [periodic](crate::Decomposition::with_periodic).
#[derive(Clone, Copy, Debug)]
pub struct Wall<T>(Rule<T>);

impl<T> Wall<T> {
    /// Whatever the caller has put there.
    pub fn keep() -> Self {
        Self(Rule::Keep)
    }

    /// One value.
    pub fn value(value: T) -> Self {
        Self(Rule::Value(value))
    }

    /// The mirror image, for zero gradient: on cells ghost −k holds cell k − 1. On faces the wall
    /// is face 0, so ghost −k holds face k. An image beyond the far wall follows that wall's rule.
    pub fn mirror() -> Self {
        Self(Rule::Mirror(None))
    }

    /// The mirror image negated, for zero at the wall. A face on the wall is owned, and not changed.
    pub fn odd_mirror() -> Self
    where
        T: Neg<Output = T>,
    {
        Self(Rule::Mirror(Some(T::neg)))
    }
}

#[derive(Clone, Copy, Debug)]
enum Source<T> {
    Value(T),
    /// A global index, and the negation if there is one to make.
    Entry(isize, Option<fn(T) -> T>),
}

/// The walls of one rank's array. Applying them needs no communication.
///
/// ```
/// use halocline_domain::{Decomposition, Layout, Wall, Walls};
/// use ndarray::array;
///
/// let grid = Decomposition::new(&[3], 1)?;
/// let block = Layout::cells("u", &grid, 2).block(&grid, 0)?;
/// let mut u = array![0, 0, 1, 2, 3, 0, 0];
/// Walls::new(&block, &[[Wall::odd_mirror(), Wall::value(9)]])?.apply(&mut u)?;
/// assert_eq!(u, array![-2, -1, 1, 2, 3, 9, 9]);
/// # Ok::<_, halocline_domain::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Walls<T> {
    block: Block,
    /// The axis and the global index of each layer of ghosts, in the order of filling.
    layers: Vec<(usize, isize, Source<T>)>,
}

impl<T: Copy> Walls<T> {
    /// Takes the low and the high wall of each axis of the array. Periodic axes ignore theirs.
    ///
    /// # Errors
    ///
    /// The same on all ranks: if the number of axes is wrong, if a halo at a wall is wider than
    /// 4096, or if a mirror image lies outside what some rank holds, as it can where a block is thin
    /// and one side of the halo is narrower.
    pub fn new(block: &Block, walls: &[[Wall<T>; 2]]) -> Result<Self> {
        let fail = |problem| Err(Error::array(block.name(), problem));
        if walls.len() != block.lines().len() {
            return fail(format!(
                "it has {} axes, but walls were given for {}",
                block.lines().len(),
                walls.len()
            ));
        }
        let mut layers = Vec::new();
        for (axis, (line, walls)) in block
            .lines()
            .iter()
            .zip(walls)
            .enumerate()
            .filter(|(_, (line, _))| !line.periodic)
        {
            let width = line.halo[0].max(line.halo[1]);
            if width > MAX_WALL_HALO {
                return fail(format!(
                    "its axis {axis} has a halo of {width}, but walls fill at most {MAX_WALL_HALO}"
                ));
            }
            let len = line.len() as isize;
            let held = |coord| {
                line.range(coord).start as isize - line.halo[0] as isize
                    ..(line.range(coord).end + line.halo[1]) as isize
            };
            let near_low = (0..line.cuts.parts).take_while(|&coord| held(coord).start < 0);
            let near_high = (0..line.cuts.parts)
                .rev()
                .take_while(|&coord| held(coord).end > len);
            let ghosts = near_low
                .flat_map(|coord| (held(coord).start..0).map(move |ghost| (coord, ghost)))
                .chain(
                    near_high
                        .flat_map(|coord| (len..held(coord).end).map(move |ghost| (coord, ghost))),
                );
            for (coord, ghost) in ghosts {
                let Some(source) = resolve(line, walls, ghost) else {
                    continue;
                };
                match source {
                    Source::Entry(image, _) if !held(coord).contains(&image) => {
                        // An empty block has nothing to compute from its ghosts.
                        if line.range(coord).is_empty() {
                            continue;
                        }
                        return fail(format!(
                            "on its axis {axis}, ghost {ghost} mirrors entry {image}, which block {coord} \
                             does not hold: widen the halo on the other side"
                        ));
                    }
                    _ if coord == line.coord => layers.push((axis, ghost, source)),
                    _ => {}
                }
            }
        }
        Ok(Self {
            block: block.clone(),
            layers,
        })
    }

    /// One rule for every wall.
    ///
    /// # Errors
    ///
    /// As for [`Self::new`].
    pub fn all(block: &Block, wall: Wall<T>) -> Result<Self> {
        Self::new(block, &vec![[wall; 2]; block.lines().len()])
    }

    /// Fills the ghosts beyond the walls. Call it after the exchange, since mirrors read the halo.
    ///
    /// It goes axis by axis, each time across the whole array, so corners are filled too, and
    /// where two walls meet the later axis has the last word.
    ///
    /// # Errors
    ///
    /// If the array's shape is not the block's.
    pub fn apply<D: Dimension>(&self, array: &mut ArrayRef<T, D>) -> Result<()> {
        self.block.check_shape(array.shape())?;
        for &(axis, ghost, source) in &self.layers {
            let local = |global| (global - self.block.lines()[axis].origin()) as usize;
            let (axis, ghost) = (Axis(axis), local(ghost));
            match source {
                Source::Value(value) => array
                    .slice_axis_mut(axis, (ghost..=ghost).into())
                    .fill(value),
                Source::Entry(image, negate) => {
                    let (image, cut) = (local(image), local(image).max(ghost));
                    let (mut low, mut high) = array.view_mut().split_at(axis, cut);
                    low.collapse_axis(axis, image.min(ghost));
                    high.collapse_axis(axis, 0);
                    let (mut to, from) = if ghost < image {
                        (low, high)
                    } else {
                        (high, low)
                    };
                    match negate {
                        None => to.assign(&from),
                        Some(negate) => to.zip_mut_with(&from, |to, &from| *to = negate(from)),
                    }
                }
            }
        }
        Ok(())
    }
}

/// Follows `ghost` through the mirrors. `None` if it is to be left alone.
fn resolve<T: Copy>(line: &Line, walls: &[Wall<T>; 2], mut ghost: isize) -> Option<Source<T>> {
    // The walls are at entries 0 and `cells` on faces, and half a cell lower on cells.
    let (cells, shift) = (line.cuts.len as isize, isize::from(!line.faces));
    let mut negate: Option<fn(T) -> T> = None;
    while !(0..line.len() as isize).contains(&ghost) {
        let (wall, at) = if ghost < 0 {
            (walls[0], 0)
        } else {
            (walls[1], cells)
        };
        match wall.0 {
            Rule::Value(value) => {
                return Some(Source::Value(negate.map_or(value, |negate| negate(value))));
            }
            Rule::Mirror(odd) if cells > 0 => {
                (ghost, negate) = (2 * at - shift - ghost, negate.xor(odd))
            }
            Rule::Mirror(_) | Rule::Keep => return None,
        }
    }
    Some(Source::Entry(ghost, negate))
}
