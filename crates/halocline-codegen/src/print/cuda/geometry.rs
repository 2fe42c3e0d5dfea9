//! How the threads of a stencil kernel are laid over a box.

use super::stencil::marching_axis;
use crate::Stencil;

/// Threads in a block, at most.
pub(super) const THREADS: u64 = 256;
/// The width of a block on a large 3-D box. Its rows then share their neighbours in the L1 cache.
const WIDTH: u64 = 64;
/// CUDA's limits on `blockDim.z` and `gridDim.x`.
const DEEPEST_BLOCK: u64 = 64;
const MOST_BLOCKS: u64 = i32::MAX as u64;
/// Blocks for each multiprocessor at which the last, partly filled wave stops mattering.
const ENOUGH_BLOCKS: u64 = 32;

/// The launch of a kernel from [`Stencil::to_cuda`] over one box.
///
/// The grid has one dimension, so CUDA's limit of 65535 on the other two does not apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CudaGeometry {
    extents: [u64; 3],
    threads: [u64; 3],
    tiles: [u64; 3],
    run: u64,
}

impl Stencil {
    /// The launch over a box of `extents`, padded to three axes at the front, on a card with this
    /// many `multiprocessors`. `None` if the box is empty, or larger than any card's memory.
    pub fn cuda_geometry(&self, extents: [u64; 3], multiprocessors: u32) -> Option<CudaGeometry> {
        if extents
            .iter()
            .any(|&extent| extent == 0 || extent > 1 << 60)
        {
            return None;
        }
        let Some(axis) = marching_axis(self) else {
            return Some(CudaGeometry::new(extents, None)).filter(CudaGeometry::fits);
        };
        // Each run starts by filling its registers, so a long reach wants long runs. A small box
        // gets short ones all the same, to keep the card busy.
        let reach = |array: &crate::ArrayInfo| {
            array.footprint().low()[axis] + array.footprint().high()[axis]
        };
        let span = self.arrays().iter().map(reach).max().unwrap_or(0) as u64;
        let longest = (16 * span).min(128).min(extents[axis]);
        let mut geometry = CudaGeometry::new(extents, Some((axis, longest)));
        let is_starved = |geometry: &CudaGeometry| {
            let wanted = if geometry.run > 4 * span {
                ENOUGH_BLOCKS
            } else {
                2
            };
            geometry.count() < wanted * u64::from(multiprocessors)
        };
        while geometry.run > 1 && is_starved(&geometry) {
            geometry = CudaGeometry::new(extents, Some((axis, geometry.run / 2)));
        }
        Some(geometry).filter(CudaGeometry::fits)
    }
}

impl CudaGeometry {
    fn new(extents: [u64; 3], march: Option<(usize, u64)>) -> Self {
        let mut needed = extents;
        if let Some((axis, run)) = march {
            needed[axis] = extents[axis].div_ceil(run);
        }
        let room = needed.map(u64::next_power_of_two);
        // A thin box gives the threads that its rows cannot use to the slower axes.
        let marches_rows = matches!(march, Some((1, _)));
        let rows = if marches_rows {
            1
        } else {
            room[1].min(THREADS / WIDTH)
        };
        let k = room[2].min(THREADS / rows);
        let j = room[1].min(THREADS / k);
        let i = room[0].min(THREADS / (j * k)).min(DEEPEST_BLOCK);
        let threads = [i, j, k];
        Self {
            extents,
            threads,
            tiles: [0, 1, 2].map(|axis| needed[axis].div_ceil(threads[axis])),
            run: march.map_or(1, |(_, run)| run),
        }
    }

    fn count(&self) -> u64 {
        self.tiles.into_iter().fold(1, u64::saturating_mul)
    }

    fn fits(&self) -> bool {
        self.count() <= MOST_BLOCKS
    }

    /// `gridDim.x`.
    pub fn blocks(&self) -> u32 {
        self.count() as u32
    }

    /// `blockDim`, as x, y and z.
    pub fn block(&self) -> [u32; 3] {
        [2, 1, 0].map(|axis| self.threads[axis] as u32)
    }

    /// The most cells that one thread updates.
    pub fn cells_per_thread(&self) -> u64 {
        self.run
    }

    /// The kernel's last parameters, for a box whose first cell has the global index `first`.
    /// Their number and meaning may change, so pass them only to a kernel that this release printed.
    pub fn parameters(&self, first: [i64; 3]) -> impl ExactSizeIterator<Item = u64> + use<> {
        let ([ni, nj, nk], [i, j, k]) = (self.extents, first.map(|index| index as u64));
        [ni, nj, nk, i, j, k, self.tiles[1], self.tiles[2], self.run].into_iter()
    }
}
