//! The limits on sizes. Each lies far above real use, and keeps an absurd input from overflowing,
//! filling memory or running for hours.

/// The longest axis, the widest halo and the largest block. Index arithmetic cannot overflow.
pub(crate) const MAX_LEN: usize = isize::MAX as usize / 8;
/// MPI numbers its ranks in 32 bits.
pub(crate) const MAX_RANKS: usize = i32::MAX as usize;
/// The axes of a grid or of an array, over which loops recurse.
pub(crate) const MAX_AXES: usize = 64;
/// The process grids among which one is chosen.
pub(crate) const MAX_GRIDS: usize = 1 << 22;
/// The boxes of one array's halo. Each block and each period that it covers is one.
pub(crate) const MAX_BOXES: usize = 1 << 20;
/// The layers of ghosts beyond a wall, each of which is worked out by itself.
pub(crate) const MAX_WALL_HALO: usize = 4096;
