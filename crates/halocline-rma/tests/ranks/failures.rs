//! Jobs in which rank 1 fails while the others wait for it. Each has to end, naming the cause.

use halocline_rma::{Backend, Condvar, Mutex, Scope, Sequential, Window};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

use crate::support::{Outcome, World};

pub fn run(case: &str, backend: &str, comm: &SimpleCommunicator) {
    let backend = if backend == "rma" {
        Backend::Rma
    } else {
        Backend::Auto
    };
    let settings = Scope::builder().backend(backend);
    match case {
        // The scope is kept by hand, and rank 1 does not get as far as closing it.
        "early-return" | "panic-in-open-scope" => {
            let scope = settings.open(comm).unwrap();
            if comm.rank() == 1 {
                assert!(case == "early-return", "the disk is on fire");
                return;
            }
            comm.barrier();
            scope.close().unwrap();
        }
        // Its memory would vanish with MPI.
        "window-outlives-mpi" => {
            let scope = settings.open(comm).unwrap();
            std::mem::forget(Window::<u8>::shared(&scope, 1).unwrap());
            scope.detach();
        }
        _ => settings
            .run(comm, |scope| in_scope(case, &World { comm, scope }))
            .unwrap(),
    }
}

fn in_scope(case: &str, world: &World) -> Outcome {
    let (mutex, section) = (Mutex::new(world.scope, 0)?, Sequential::new(world.scope)?);
    let (never, window) = (
        Condvar::new(world.scope)?,
        Window::<u8>::allocate(world.scope, 1)?,
    );
    if world.rank() != 1 {
        world.barrier();
        section.run(|| ())?;
        drop(window.lock(0)?);
        return Ok(never.wait(&mut mutex.lock()?)?);
    }

    let guard = case.ends_with("mutex").then(|| mutex.lock()).transpose()?;
    let epoch = case
        .ends_with("epoch")
        .then(|| window.lock(0))
        .transpose()?;
    world.barrier();
    let _turn = case
        .ends_with("turn")
        .then(|| section.enter())
        .transpose()?;
    match case {
        "panic" | "panic-with-mutex" | "panic-with-epoch" | "panic-in-turn" => {
            panic!("the disk is on fire")
        }
        "error" | "error-with-mutex" => Err("the disk is on fire".into()),
        "panic-in-exchange" => Ok(window.lock_all()?.batch(|batch| {
            batch.put(0, 0, &[1])?;
            panic!("the disk is on fire")
        })?),
        "leak-guard-of-mutex" | "leak-epoch" => {
            std::mem::forget((guard, epoch));
            Ok(())
        }
        "leak-guard-and-lock" => {
            drop(guard);
            std::mem::forget(mutex.lock()?);
            std::mem::forget(mutex);
            Ok(())
        }
        _ => unreachable!("no failure is named {case}"),
    }
}
