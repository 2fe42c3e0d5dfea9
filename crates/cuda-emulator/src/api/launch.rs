//! Launches, their limits, and occupancy.

use std::ffi::c_void;
use std::slice;

use super::{Out, Status, call, put};
use crate::driver::{Driver, Id};
use crate::error::{Error, Result, require};
use crate::hardware::{MAX_BLOCK, MAX_GRID, MULTIPROCESSORS, WARP};
use crate::kernel::{Geometry, Launch};
use crate::stream::Operation;

/// Checks a launch and queues it with a copy of its arguments.
///
/// # Safety
/// `arguments` is null, or holds a pointer to a value for each of the kernel's parameters.
unsafe fn launch(
    driver: &mut Driver,
    function: Id,
    geometry: Geometry,
    stream: Id,
    arguments: *const *const u8,
) -> Result {
    let (context, stream) = (driver.current()?, driver.stream(stream)?);
    let is_own_stream = driver.streams[&stream].context == context;
    let function = driver.function(function)?;
    require(
        is_own_stream && function.context == context,
        Error::INVALID_HANDLE,
    )?;

    let Geometry { grid, block, .. } = geometry;
    let within = |sizes: [usize; 3], limits: [usize; 3]| {
        (0..3).all(|axis| (1..=limits[axis]).contains(&sizes[axis]))
    };
    require(
        within(grid, MAX_GRID) && within(block, MAX_BLOCK),
        Error::INVALID_VALUE,
    )?;
    let resident = function.resident_blocks(block.iter().product(), geometry.dynamic_shared);
    require(resident > 0, Error::INVALID_VALUE)?;
    let fits = grid.iter().product::<usize>() <= resident * MULTIPROCESSORS;
    require(
        fits || !geometry.cooperative,
        Error::COOPERATIVE_LAUNCH_TOO_LARGE,
    )?;

    require(
        !arguments.is_null() || function.parameters.is_empty(),
        Error::INVALID_VALUE,
    )?;
    let mut bytes = Vec::new();
    for (index, &size) in function.parameters.iter().enumerate() {
        // SAFETY: the caller passes a value of this size for each parameter.
        bytes.extend_from_slice(unsafe { slice::from_raw_parts(*arguments.add(index), size) });
    }
    let launch = Launch::new(function, geometry, bytes);
    driver.enqueue(stream, Operation::Launch(launch));
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    function: Id,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: Id,
    arguments: *const *const u8,
    extra: *const c_void,
) -> Status {
    call("cuLaunchKernel", |driver| {
        require(extra.is_null(), Error::NOT_SUPPORTED)?;
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let geometry = Geometry::new(grid, block, shared_bytes, false);
        // SAFETY: the caller passes the kernel's arguments.
        unsafe { launch(driver, function, geometry, stream, arguments) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchCooperativeKernel(
    function: Id,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: Id,
    arguments: *const *const u8,
) -> Status {
    call("cuLaunchCooperativeKernel", |driver| {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let geometry = Geometry::new(grid, block, shared_bytes, true);
        // SAFETY: the caller passes the kernel's arguments.
        unsafe { launch(driver, function, geometry, stream, arguments) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    blocks: Out<i32>,
    function: Id,
    threads: i32,
    shared_bytes: usize,
) -> Status {
    call("cuOccupancyMaxActiveBlocksPerMultiprocessor", |driver| {
        require(threads > 0, Error::INVALID_VALUE)?;
        let resident = (driver.function(function)?).resident_blocks(threads as usize, shared_bytes);
        put(blocks, resident as i32)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxPotentialBlockSize(
    grid: Out<i32>,
    block: Out<i32>,
    function: Id,
    shared_bytes_for: Option<extern "C" fn(threads: i32) -> usize>,
    shared_bytes: usize,
    thread_limit: i32,
) -> Status {
    call("cuOccupancyMaxPotentialBlockSize", |driver| {
        let function = driver.function(function)?;
        let limit = match usize::try_from(thread_limit).or(Err(Error::INVALID_VALUE))? {
            0 => function.max_threads,
            limit => limit.min(function.max_threads),
        };
        let resident = |threads: usize| {
            let bytes = shared_bytes_for.map_or(shared_bytes, |ask| ask(threads as i32));
            function.resident_blocks(threads, bytes)
        };
        let sizes = (WARP..limit).step_by(WARP).chain([limit]);
        let best = (sizes.max_by_key(|&threads| threads * resident(threads))).unwrap_or(limit);
        put(grid, (resident(best) * MULTIPROCESSORS) as i32)?;
        put(block, best as i32)
    })
}
