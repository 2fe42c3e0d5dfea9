//! Tests that run on every rank of an MPI job. `cargo xtask test` starts them.
//!
//! With no arguments all tests run. Otherwise the arguments name groups of tests to run, or are
//! `fail CASE`, for a job that has to end in failure.

mod scope;
mod support;
mod window;

use std::time::Instant;

use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

use support::{Test, World};

fn main() {
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let expected = std::env::var("EXPECTED_RANKS").expect("`cargo xtask test` sets EXPECTED_RANKS");
    assert_eq!(
        world.size().to_string(),
        expected,
        "the launcher belongs to another MPI"
    );

    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let groups: [(&str, &[Test]); 2] = [("scope", scope::TESTS), ("window", window::TESTS)];
    for name in &arguments {
        assert!(
            groups.iter().any(|(group, _)| group == name),
            "no group of tests is named {name}"
        );
    }
    for (group, tests) in groups {
        if arguments.is_empty() || arguments.iter().any(|name| name == group) {
            run(group, tests, &world);
        }
    }
}

fn run(group: &str, tests: &[Test], world: &SimpleCommunicator) {
    for (place, comm) in [("world", world), ("self", &SimpleCommunicator::self_comm())] {
        for (name, test) in tests {
            let start = Instant::now();
            halocline_rma::scope(comm, |scope| test(&World { comm, scope })).unwrap();
            if world.rank() == 0 {
                println!("ok {group}::{name} on {place} ({:.0?})", start.elapsed());
            }
        }
    }
}
