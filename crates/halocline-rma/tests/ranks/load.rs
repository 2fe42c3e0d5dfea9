//! Long runs, which only some jobs have time for.

use halocline_rma::{Backend, Counter, Scope};

use crate::support::*;

tests![
    a_thousand_locked_increments_each,
    dropped_objects_are_reclaimed
];

fn a_thousand_locked_increments_each(world: &World) -> Outcome {
    crate::mutex::increment(world, 1000)
}

/// MPICH has room for 2048 communicators, and each window takes one. One rank is enough to show it.
fn dropped_objects_are_reclaimed(world: &World) -> Outcome {
    if world.size() > 1 || world.scope.backend() != Backend::Rma {
        return Ok(());
    }
    for _ in 0..2100 {
        assert_eq!(Counter::<u8>::new(world.scope)?.draw()?, 0);
        Scope::open(world.comm)?.close()?;
    }
    Ok(())
}
