//! The crate on MPI ranks. `cargo xtask test` starts this under each launcher.
//!
//! The first argument names a job of `forms`, `endurance` or [`failures`].

#[path = "../common/mod.rs"]
mod common;
mod failures;
mod forms;

use halocline_domain::{Reduce, Result, World, launch};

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

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first() {
        Some((job, names)) if job == "forms" => forms::run(names),
        Some((job, _)) if job == "endurance" => launch(endurance),
        Some((job, _)) => launch(|world| failures::run(world, job)),
        None => panic!("name a job"),
    }
}
