//! The crate on MPI ranks. `cargo xtask test` starts this under each launcher.
//!
//! The first argument names a job of `forms`, `endurance`, `tags` or [`failures`].

#[path = "../common/mod.rs"]
mod common;
mod failures;
mod forms;

use halocline_domain::{
    Decomposition, ExchangePlan, Halo, Launcher, Layout, Reduce, Result, World, launch,
};
use ndarray::array;

fn assert_size(size: usize) {
    assert_eq!(
        Ok(size.to_string()),
        std::env::var("EXPECTED_RANKS"),
        "the size of the world"
    );
}

/// MPICH has about 2,000 communicators, and each group takes three.
fn endurance(world: &World) -> Result<()> {
    assert_size(world.size());
    common::collectives::nothing_runs_out(world)?;
    for _ in 0..750 {
        assert_eq!(
            world.split(0)?.all_reduce_one(1, Reduce::Sum)?,
            world.size()
        );
    }
    Ok(())
}

/// Plans take 16,384 tags in turn. One that is still alive when its turn comes again keeps its tag.
fn tags(world: &World) -> Result<()> {
    assert_size(world.size());
    let grid = Decomposition::new(&[2], 2)?.with_periodic(&[true])?;
    let halos = [Halo::new::<u8>(&Layout::cells("u", &grid, 1))];
    let mut old = ExchangePlan::new(world, &grid, &halos)?;
    for _ in 1..16_384 {
        ExchangePlan::new(world, &grid, &[])?;
    }
    let mut new = ExchangePlan::new(world, &grid, &halos)?;
    let (mut u, mut v) = (array![0_u8, 1, 0], array![0_u8, 2, 0]);
    let mut starts = [(&mut old, &mut u), (&mut new, &mut v)];
    starts.rotate_left(world.rank());
    for pending in starts.map(|(plan, array)| plan.start(array)) {
        pending?.finish()?;
    }
    assert_eq!((u, v), (array![1, 1, 1], array![2, 2, 2]));
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first() {
        Some((job, names)) if job == "forms" => forms::run(names),
        Some((job, _)) if job == "endurance" => launch(endurance),
        Some((job, _)) if job == "tags" => Launcher::new().shared_memory(false).launch(tags),
        Some((job, _)) => launch(|world| failures::run(world, job)),
        None => panic!("name a job"),
    }
}
