//! The boxes of a pass, in an order that threads can follow.
//!
//! Each axis is cut into segments. A *block* segment shrinks by the phase's lag at each cut, so it
//! needs nothing from its neighbours; a *seam* grows out of each cut and fills the gap. A task is one
//! segment from each axis. Tasks with equally many seams form a wave: they are independent, and need
//! only earlier waves. Within a task, tiles lean back by the lag, so each runs every phase while its
//! cells are in cache.

use std::array::from_fn;

use super::{Pass, Phase, Tiling};
use crate::cells::{Cells, FAR, Index};

#[derive(Debug)]
pub(crate) struct Schedule {
    pub(crate) waves: Vec<Vec<Task>>,
    tile: Index,
    column: i64,
    /// Tile edges are counted from here, which keeps rows aligned.
    origin: Index,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Task([Segment; 3]);

/// At a given lag it runs from `lo.0 + lo.1 * lag` to `hi.0 + hi.1 * lag`.
#[derive(Clone, Copy, Debug)]
struct Segment {
    lo: (i64, i64),
    hi: (i64, i64),
}

impl Task {
    #[inline]
    fn cells(&self, phase: &Phase) -> Cells {
        let edge = |(at, slope): (i64, i64), axis: usize| at + slope * phase.lag[axis];
        let cells = Cells {
            lo: from_fn(|axis| edge(self.0[axis].lo, axis)),
            hi: from_fn(|axis| edge(self.0[axis].hi, axis)),
        };
        cells.intersect(&phase.cells)
    }
}

impl Schedule {
    /// A schedule that shares `own`, and whatever the phases add to it, among threads.
    pub(crate) fn new(pass: &Pass, own: &Cells, tiling: &Tiling) -> Self {
        let lag = pass.lag();
        let [first, second, third] = from_fn(|axis| {
            let unit = if axis == 2 { tiling.alignment } else { 1 };
            // A block must be at least as wide as the two seams beside it.
            let units = own.len(axis) / unit;
            let parts = tiling.parts[axis]
                .min(units / (2 * lag[axis] / unit).max(1))
                .max(1);
            let cuts = (1..parts).map(|part| own.lo[axis] + units * part / parts * unit);
            segments(cuts.collect(), lag[axis] > 0)
        });
        let mut waves = vec![Vec::new(); 4];
        for (a, seams_a) in &first {
            for (b, seams_b) in &second {
                for (c, seams_c) in &third {
                    waves[seams_a + seams_b + seams_c].push(Task([*a, *b, *c]));
                }
            }
        }
        waves.retain(|wave| !wave.is_empty());
        Self {
            waves,
            tile: tiling.tile,
            column: tiling.column,
            origin: own.lo,
        }
    }

    /// Calls `visit` with each phase's number and box, for the part of `task` that is in `only`.
    pub(crate) fn walk(
        &self,
        pass: &Pass,
        task: &Task,
        only: &Cells,
        mut visit: impl FnMut(usize, &Cells),
    ) {
        // In skewed coordinates, an index plus its phase's lag, the tiles are plain boxes.
        let skewed: Vec<(usize, Cells)> = (pass.phases.iter().enumerate())
            .map(|(number, phase)| (number, task.cells(phase).intersect(only), phase.lag))
            .filter(|(_, cells, _)| !cells.is_empty())
            .map(|(number, cells, lag)| (number, cells.grown(lag.map(|lag| -lag), lag)))
            .collect();
        let hull = Cells {
            lo: from_fn(|axis| {
                skewed
                    .iter()
                    .fold(FAR, |lo, (_, cells)| lo.min(cells.lo[axis]))
            }),
            hi: from_fn(|axis| {
                skewed
                    .iter()
                    .fold(-FAR, |hi, (_, cells)| hi.max(cells.hi[axis]))
            }),
        };
        let aligned = hull.lo[2] - (hull.lo[2] - self.origin[2]).rem_euclid(self.tile[2]);
        let hull = if self.tile[2] < FAR {
            hull.with_range(2, aligned..hull.hi[2])
        } else {
            hull
        };

        // Columns of equal width, so that none is too thin to reuse anything.
        let columns = (hull.len(1) + self.column - 1) / self.column;
        let column = (hull.len(1) + columns - 1) / columns.max(1);
        let tiles = (hull.slices(2, self.tile[2]))
            .flat_map(|cells| cells.slices(1, column))
            .flat_map(|cells| cells.slices(0, self.tile[0]))
            .flat_map(|cells| cells.slices(1, self.tile[1]));
        tiles.for_each(|tile| {
            for (number, cells) in &skewed {
                let (part, lag) = (cells.intersect(&tile), pass.phases[*number].lag);
                if !part.is_empty() {
                    visit(*number, &part.grown(lag, lag.map(|lag| -lag)));
                }
            }
        });
    }
}

/// The segments between and, if the axis leans, at `cuts`; each with 1 if it is a seam.
fn segments(cuts: Vec<i64>, leans: bool) -> Vec<(Segment, usize)> {
    let starts = [(-FAR, 0)]
        .into_iter()
        .chain(cuts.iter().map(|&cut| (cut, 1)));
    let ends = cuts.iter().map(|&cut| (cut, -1)).chain([(FAR, 0)]);
    let blocks = starts.zip(ends).map(|(lo, hi)| (Segment { lo, hi }, 0));
    let seams = cuts.iter().filter(|_| leans).map(|&cut| {
        (
            Segment {
                lo: (cut, -1),
                hi: (cut, 1),
            },
            1,
        )
    });
    blocks.chain(seams).collect()
}
