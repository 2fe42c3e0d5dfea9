//! Tests that run on every rank of an MPI job. `cargo xtask test` starts them.
//!
//! The arguments name the groups of tests to run; none means all but `load`. `fail CASE BACKEND`
//! runs a job that has to end in failure.

mod condvar;
mod counter;
mod failures;
mod load;
mod mutex;
mod rwlock;
mod scope;
mod semaphore;
mod sequential;
mod spy;
mod support;
mod window;

use std::time::Instant;

use halocline_rma::{Backend, Scope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

use support::{Test, World};

/// The back end means nothing to windows, so their tests run once.
const ONCE: &[Backend] = &[Backend::Auto];
const BOTH: &[Backend] = &[Backend::SharedMemory, Backend::Rma];

const GROUPS: &[(&str, &[Test], &[Backend])] = &[
    ("scope", scope::TESTS, ONCE),
    ("window", window::TESTS, ONCE),
    ("counter", counter::TESTS, BOTH),
    ("sequential", sequential::TESTS, BOTH),
    ("mutex", mutex::TESTS, BOTH),
    ("condvar", condvar::TESTS, BOTH),
    ("semaphore", semaphore::TESTS, BOTH),
    ("rwlock", rwlock::TESTS, BOTH),
    ("load", load::TESTS, BOTH),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    if arguments == ["threads"] {
        return scope::on_several_threads();
    }
    scope::assert_not_running();
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    support::assert_expected_size(&world);
    if let ["fail", case, backend] = arguments[..] {
        return failures::run(case, backend, &world);
    }

    for name in &arguments {
        assert!(
            GROUPS.iter().any(|group| group.0 == *name),
            "no group of tests is named {name}"
        );
    }
    for &(group, tests, backends) in GROUPS {
        if arguments.contains(&group) || arguments.is_empty() && group != "load" {
            for &backend in backends {
                run(group, tests, backend, &world);
                run(group, tests, backend, &SimpleCommunicator::self_comm());
            }
        }
    }
    support::avoid_a_hang_in_finalize(&world);
    drop(universe);
    scope::assert_not_running();
}

fn run(group: &str, tests: &[Test], backend: Backend, comm: &SimpleCommunicator) {
    // `scope::picks_the_back_end` checks that shared memory is refused in just these cases.
    if backend == Backend::SharedMemory && !support::can_share(comm) {
        return;
    }
    let ran = Scope::builder().backend(backend).run(comm, |scope| {
        for (name, test) in tests {
            let start = Instant::now();
            test(&World { comm, scope }).map_err(|error| format!("{group}::{name}: {error}"))?;
            if SimpleCommunicator::world().rank() == 0 {
                let (ranks, time) = (comm.size(), start.elapsed());
                println!("ok {group}::{name}, {backend:?}, {ranks} ranks ({time:.0?})");
            }
        }
        Ok(())
    });
    ran.unwrap();
}
