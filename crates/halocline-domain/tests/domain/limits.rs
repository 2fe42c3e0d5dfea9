//! Absurd sizes are refused. Without its limit, each case would fill memory or run for hours.

use halocline_domain::{ArrayAxis, Decomposition, Halo, Layout, Result, Schedule, Wall, Walls};

#[track_caller]
fn refused<T>(result: Result<T>, words: &str) {
    let error = result.map(drop).unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}

fn periodic(shape: &[usize], ranks: usize) -> Result<Decomposition> {
    Decomposition::new(shape, ranks)?.with_periodic(&vec![true; shape.len()])
}

fn schedule(grid: &Decomposition, width: usize, corners: bool) -> Result<Schedule> {
    let halo = Halo::new::<u8>(&Layout::cells("u", grid, width));
    Schedule::new(grid, grid.ranks() / 2, &[halo.corners(corners)])
}

#[test]
fn axes_are_limited() -> Result<()> {
    refused(Decomposition::new(&[1; 65], 1), "64 axes, not 65");
    refused(Decomposition::from_lengths(&[[1]; 65]), "64 axes, not 65");
    let grid = Decomposition::new(&[1; 64], 2)?;
    assert_eq!(grid.neighbours(0).len(), 1);
    let deep = Layout::new("u", vec![ArrayAxis::whole(1); 1 << 20]);
    refused(deep.block(&grid, 0), "`u`: it can have 64 axes");
    Ok(())
}

#[test]
fn the_choice_of_a_process_grid_is_limited() -> Result<()> {
    refused(
        Decomposition::new(&[8; 10], 1 << 30),
        "on 10 axes: give more",
    );
    let parts = [0, 0, 8, 8, 8, 8, 8, 8, 8, 8];
    let grid = Decomposition::with_process_grid(&[8; 10], &parts, 1 << 30)?;
    assert_eq!(grid.process_grid(), [8; 10]);
    Ok(())
}

#[test]
fn the_boxes_of_a_halo_are_limited() -> Result<()> {
    refused(schedule(&periodic(&[1; 3], 1)?, 1000, true), "wraps round");
    let many_axes = periodic(&[2; 25], 1)?;
    refused(
        schedule(&many_axes, 1, true),
        "`u`: its halo covers too many",
    );
    assert_eq!(schedule(&many_axes, 1, false)?.copies().len(), 50);
    let line = Decomposition::new(&[1 << 30], 1 << 30)?;
    refused(schedule(&line, 1 << 29, true), "too many blocks");
    refused(schedule(&line, 1 << 17, true), "too many blocks");
    Ok(())
}

#[test]
fn the_bytes_of_an_exchange_are_limited() -> Result<()> {
    // Each message is within the limit, and their sum would overflow.
    let grid = Decomposition::with_process_grid(&[3; 3], &[3; 3], 27)?;
    let halo = Halo::with_element_size(&Layout::cells("u", &grid, 1), usize::MAX / 17);
    refused(Schedule::new(&grid, 13, &[halo]), "take more than");
    Ok(())
}

#[test]
fn the_halo_of_a_wall_is_limited() -> Result<()> {
    let grid = Decomposition::new(&[1], 1)?;
    let block = Layout::cells("u", &grid, 1 << 40).block(&grid, 0)?;
    refused(Walls::<u8>::all(&block, Wall::mirror()), "at most 4096");
    Ok(())
}
