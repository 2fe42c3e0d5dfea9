//! Cutting one call into a slab for each thread, and each slab into tiles.

use std::sync::OnceLock;

use crate::raw::{Call, Region};
use crate::{Error, Pool};

/// Below this many cells, waking threads costs more than they save.
const CELLS_WORTH_THREADS: i64 = 1 << 15;
/// The cells of a plane in one tile, so that the planes that a stencil spans stay in cache.
const PLANE_CELLS: i64 = 1 << 13;
/// The tile for transposed arrays, small enough that every cache line is used before it goes.
const TRANSPOSED_TILE: [i64; 3] = [32, 16, 16];

/// The pool for calls that name none.
fn process_pool() -> Result<&'static Pool, Error> {
    static POOL: OnceLock<Pool> = OnceLock::new();
    if let Some(pool) = POOL.get() {
        return Ok(pool);
    }
    let pool = Pool::from_env(std::thread::available_parallelism().map_or(1, usize::from))?;
    Ok(POOL.get_or_init(|| pool))
}

/// Runs all of `call`. `rows_are_dense` says that the last axis is the fastest in every array.
///
/// # Safety
///
/// As for [`Call::run`].
pub(super) unsafe fn launch(
    call: &Call,
    rows_are_dense: bool,
    pool: Option<&Pool>,
) -> Result<(), Error> {
    let region = call.region();
    let extents = region.each_ref().map(|cells| cells.end - cells.start);
    if extents.into_iter().fold(1, i64::saturating_mul) < CELLS_WORTH_THREADS {
        // SAFETY: passed on to the caller.
        unsafe { call.run(region) };
        return Ok(());
    }
    let tile = match (rows_are_dense, extents[0]) {
        (false, _) => TRANSPOSED_TILE,
        (true, 1) => extents,
        (true, _) => [extents[0], (PLANE_CELLS / extents[2]).max(16), extents[2]],
    };
    let pool = match pool {
        Some(pool) => pool,
        None => process_pool()?,
    };
    let run = |slab: &Region| {
        // SAFETY: passed on to the caller; slabs are disjoint.
        for_each_tile(slab, tile, |tile| unsafe { call.run(tile) });
    };
    if !pool.try_run(&|thread| run(&slab(region, thread, pool.threads()))) {
        run(region);
    }
    Ok(())
}

/// One thread's share, cut across the slowest axis that is long enough to share evenly.
fn slab(region: &Region, thread: usize, threads: usize) -> Region {
    let cells = |axis: &usize| i128::from(region[*axis].end - region[*axis].start);
    let (thread, threads) = (thread as i128, threads as i128);
    let even = (0..3).find(|axis| cells(axis) % threads == 0 || cells(axis) >= 8 * threads);
    let axis = even.or_else(|| (0..3).max_by_key(cells)).unwrap_or(0);
    let cut = |thread: i128| region[axis].start + (cells(&axis) * thread / threads) as i64;
    let mut slab = region.clone();
    slab[axis] = cut(thread)..cut(thread + 1);
    slab
}

fn for_each_tile(region: &Region, tile: [i64; 3], visit: impl Fn(&Region)) {
    let pieces = |axis: usize| {
        let (cells, length) = (&region[axis], tile[axis]);
        cells
            .clone()
            .step_by(length as usize)
            .map(move |start| start..cells.end.min(start + length))
    };
    for planes in pieces(0) {
        for rows in pieces(1) {
            for columns in pieces(2) {
                visit(&[planes.clone(), rows.clone(), columns]);
            }
        }
    }
}
