//! Chooses how many steps a pass takes and how large its tiles are, from the cache sizes.
//!
//! The choice uses only what all ranks agree on, never a timing, so they all make the same one.

use std::array::from_fn;

use super::Block;
use crate::cells::{FAR, Index};

/// What the planner knows of the slowest rank's processor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    pub(crate) threads: usize,
    /// Bytes of cache that a core has to itself.
    pub(crate) private_cache: i64,
    /// Bytes of the last-level cache that one thread can count on.
    pub(crate) shared_cache: i64,
    /// Whether a GPU computes instead.
    pub(crate) on_gpu: bool,
}

/// What the planner knows of a step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    /// Bytes a cell, over all buffers that the step uses.
    pub(crate) bytes: i64,
    /// Arithmetic operations a cell.
    pub(crate) operations: i64,
    /// Cells in a cache line of the narrowest float or integer.
    pub(crate) alignment: i64,
    /// How much further each step lags.
    pub(crate) lag: Index,
    /// The axes along which a deeper pass recomputes more cells.
    pub(crate) open: [bool; 3],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    /// The most steps in one pass.
    pub(crate) depth: u64,
    /// A tile, which stays in the private cache from one phase to the next.
    pub(crate) tile: Index,
    /// The width on axis 1 of a column of tiles, whose front stays in the shared cache.
    pub(crate) column: i64,
    /// How many parts each axis is cut into for the threads, where the lag allows.
    pub(crate) parts: Index,
    /// Cuts of the last axis are multiples of this.
    pub(crate) alignment: i64,
}

/// Below this many operations a thread, waking the threads costs more than it gains.
const LEAST_WORK: i64 = 40_000;

fn knob(name: &str, default: i64) -> i64 {
    std::env::var(name)
        .ok()
        .and_then(|v| v.parse().ok())
        .unwrap_or(default)
}

impl Tiling {
    /// Whether tiles can span whole rows, which is best for prefetching and for wraps.
    pub(crate) fn whole_rows(machine: &Machine, block: &Block, bytes: i64) -> bool {
        let rows = block.widest[0] * block.widest[1];
        let wanted = if block.widest[0] > 1 { 4 } else { 32 };
        rows >= 8 * machine.threads as i64
            && block.widest[2] * bytes * wanted <= machine.private_cache
    }

    /// The tiling for one stage at a time.
    pub(crate) fn plain(machine: &Machine, block: &Block, load: &Load) -> Self {
        let whole_rows = Self::whole_rows(machine, block, load.bytes);
        let mut tiling = Self::sized(machine, block, load, whole_rows, 1);
        // Planes that a stencil reads again must still be in the private cache.
        let row = block.widest[2].min(tiling.tile[2]) * load.bytes;
        tiling.column = (machine.private_cache / row / (2 * load.lag[0] + 2)).max(8);
        tiling.tile = [FAR, FAR, tiling.tile[2]];
        tiling
    }

    /// The tiling for several steps at a time, or why there is none.
    pub(crate) fn skewed(machine: &Machine, block: &Block, load: &Load) -> Result<Self, String> {
        let cells = block.widest.iter().product::<i64>();
        if cells.saturating_mul(load.bytes) <= machine.private_cache * machine.threads as i64 {
            return Err("the block fits in the cores' private caches".to_owned());
        }
        let whole_rows = Self::whole_rows(machine, block, load.bytes);
        let mut depth = if block.widest[0] > 1 { 12 } else { 32 };
        for axis in (0..3).filter(|&axis| load.lag[axis] > 0) {
            if load.open[axis] {
                depth = depth.min(block.thinnest[axis] / (16 * load.lag[axis]));
            }
            if axis < 2 {
                depth = depth.min((24 / load.lag[axis]).max(2));
            }
        }
        let depth = knob("DEPTH", depth);
        if depth < 1 {
            return Err(
                "the thinnest block is too thin to recompute its neighbours' cells".to_owned(),
            );
        }
        Ok(Self::sized(machine, block, load, whole_rows, depth))
    }

    fn sized(machine: &Machine, block: &Block, load: &Load, whole_rows: bool, depth: i64) -> Self {
        let lag: Index = from_fn(|axis| load.lag[axis] * (depth - 1));
        let budget = machine.private_cache / 2 / load.bytes;
        let row = match (whole_rows, block.widest) {
            (true, [.., row]) => row,
            (false, [1, 1, _]) => budget / 2,
            (false, [1, ..]) => budget / (lag[1] + 16),
            (false, _) => budget / 64,
        };
        let row = (row as u64).max(1).next_multiple_of(load.alignment as u64) as i64;
        let rows = (budget / row).max(4);
        let planes = if block.widest[0] > 1 {
            (rows.isqrt() & !1).max(2)
        } else {
            1
        };
        let tile = [
            knob("TI", planes),
            knob("TJ", rows / planes),
            knob("TK", if whole_rows { FAR } else { row }),
        ];
        let front = (lag[0] + tile[0] + 2 * load.lag[0]) * row * load.bytes;
        let column = match block.widest[0] {
            1 => FAR,
            _ => knob(
                "COL",
                (machine.shared_cache / 2 / front)
                    .max(tile[1])
                    .max(2 * lag[1]),
            ),
        };
        let parts = parts(machine, block, load, whole_rows, depth);
        Self {
            depth: depth as u64,
            tile,
            column,
            parts,
            alignment: load.alignment,
        }
    }
}

/// Cuts early axes first, until each thread has a part.
fn parts(machine: &Machine, block: &Block, load: &Load, whole_rows: bool, depth: i64) -> Index {
    let cells = block.widest.iter().product::<i64>();
    let work = cells.saturating_mul(depth * (load.operations + 4));
    let threads = (machine.threads as i64).min(work / LEAST_WORK).max(1);
    let (mut parts, mut wanted) = ([1; 3], threads);
    for axis in 0..if whole_rows { 2 } else { 3 } {
        let unit = if axis == 2 { load.alignment } else { 1 };
        let most = (block.widest[axis] / (4 * unit * (load.lag[axis] * (depth - 1)).max(1))).max(1);
        // A divisor leaves a whole number of parts for the next axis.
        let divisor = (1..=most.min(wanted))
            .rev()
            .find(|parts| wanted % parts == 0);
        let is_last = axis == if whole_rows { 1 } else { 2 };
        parts[axis] = if is_last {
            most.min(wanted)
        } else {
            divisor.unwrap_or(1)
        };
        wanted = (wanted + parts[axis] - 1) / parts[axis];
    }
    [
        knob("PI", parts[0]),
        knob("PJ", parts[1]),
        knob("PK", parts[2]),
    ]
}
