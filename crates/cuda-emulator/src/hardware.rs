//! The emulated card: the limits of compute capability 9.0, on a very small chip.

pub const DEVICES: usize = 2;
pub const NAME: &str = "CUDA emulator";
pub const DRIVER_VERSION: i32 = 13_000;
pub const MEMORY: usize = 4 << 30;

/// Few, so that resident grids are quick, and odd, so that they seldom divide the work evenly.
pub const MULTIPROCESSORS: usize = 3;
pub const WARP: usize = 32;
pub const MAX_THREADS: usize = 1024;
pub const MAX_BLOCK: [usize; 3] = [1024, 1024, 64];
pub const MAX_GRID: [usize; 3] = [i32::MAX as usize, 65_535, 65_535];
pub const MAX_PITCH: usize = i32::MAX as usize;
pub const SHARED_BY_DEFAULT: usize = 48 << 10;
pub const SHARED_ON_REQUEST: usize = 227 << 10;
/// Every kernel is said to use this many, so registers never limit occupancy.
pub const REGISTERS_PER_THREAD: usize = 32;

const THREADS_PER_MULTIPROCESSOR: usize = 2048;
const BLOCKS_PER_MULTIPROCESSOR: usize = 32;
const SHARED_PER_MULTIPROCESSOR: usize = 228 << 10;
const SHARED_RESERVED_PER_BLOCK: usize = 1 << 10;

/// How many blocks one multiprocessor holds at once.
pub fn resident_blocks(threads: usize, shared_bytes: usize) -> usize {
    let by_threads = THREADS_PER_MULTIPROCESSOR / threads.next_multiple_of(WARP);
    let by_shared = SHARED_PER_MULTIPROCESSOR / (shared_bytes + SHARED_RESERVED_PER_BLOCK);
    by_threads.min(by_shared).min(BLOCKS_PER_MULTIPROCESSOR)
}

/// The value of a `CUdevice_attribute`.
pub fn attribute(number: i32) -> Option<usize> {
    Some(match number {
        1 => MAX_THREADS,
        2..=4 => MAX_BLOCK[number as usize - 2],
        5..=7 => MAX_GRID[number as usize - 5],
        8 => SHARED_BY_DEFAULT,
        9 => 64 << 10, // constant memory
        10 => WARP,
        11 => MAX_PITCH,
        12 | 82 => THREADS_PER_MULTIPROCESSOR * REGISTERS_PER_THREAD,
        16 => MULTIPROCESSORS,
        17 | 18 => 0,   // has a watchdog; is integrated
        19 | 31 => 1,   // maps host memory; runs kernels concurrently
        38 => 50 << 20, // L2 cache
        39 => THREADS_PER_MULTIPROCESSOR,
        40 => 2, // copy engines
        41 => 1, // unified addressing
        75 => 9, // compute capability, major
        76 => 0, // and minor
        81 => SHARED_PER_MULTIPROCESSOR,
        95 => 1, // cooperative launch
        97 => SHARED_ON_REQUEST,
        106 => BLOCKS_PER_MULTIPROCESSOR,
        111 => SHARED_RESERVED_PER_BLOCK,
        _ => return None,
    })
}
