//! The process as a whole: its thread level, its end, and ending the job.

use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;
use std::time::Duration;

use mpi::environment::{Threading, is_finalized, is_initialized, threading_support};
use mpi::ffi;
use mpi::topology::{Communicator, SimpleCommunicator};

use super::call;
use crate::{Error, Result};

fn is_running() -> bool {
    is_initialized() && !is_finalized()
}

/// Checks that this thread may call MPI whenever it likes.
pub(crate) fn check_thread() -> Result<()> {
    if !is_running() {
        return Err(Error::NotRunning);
    }
    let mut is_main = 0;
    // SAFETY: MPI is running, and any thread may ask this at any thread level.
    unsafe { call!(MPI_Is_thread_main(&mut is_main))? };
    // `Serialized` is not enough: nothing here could keep the main thread out of MPI meanwhile.
    if is_main != 0 || threading_support() == Threading::Multiple {
        Ok(())
    } else {
        Err(Error::WrongThread)
    }
}

/// Prints this process's world rank and `cause` on standard error, then ends every rank of the job
/// with exit status 1.
pub fn abort(cause: impl Display) -> ! {
    let world = check_thread().is_ok().then(SimpleCommunicator::world);
    let line = match &world {
        Some(world) => format!("error on rank {}: {cause}\n", world.rank()),
        None => format!("error: {cause}\n"),
    };
    // One write, so that lines of different ranks do not mix. A closed stream must not stop us.
    let _ = std::io::stderr().write_all(line.as_bytes());
    // A launcher that hears of the abort first may discard output it has not yet forwarded.
    std::thread::sleep(Duration::from_millis(100));
    match world {
        Some(world) => world.abort(1),
        // Launchers end a job one of whose ranks exits without finalizing.
        None => std::process::exit(1),
    }
}

/// Has `MPI_Finalize` run `hook` first, while MPI still works (MPI 3.1 §8.7.1). Only the first
/// call's hook counts. The caller has passed [`check_thread`].
pub(crate) fn at_finalize(hook: fn()) -> Result<()> {
    static HOOK: OnceLock<fn()> = OnceLock::new();

    unsafe extern "C" fn never_copy(
        _: ffi::MPI_Comm,
        _: c_int,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_void,
        copied: *mut c_int,
    ) -> c_int {
        // SAFETY: MPI passes a valid place for the flag.
        unsafe { copied.write(0) };
        0
    }

    extern "C" fn run_hook(_: ffi::MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
        if let Some(hook) = HOOK.get() {
            hook();
        }
        0
    }

    if HOOK.set(hook).is_err() {
        return Ok(());
    }
    let (mut key, nothing) = (0, std::ptr::null_mut());
    // SAFETY: both callbacks have the standard's signatures and read neither null pointer. A freed
    // key lives on until its last attribute is deleted.
    unsafe {
        call!(MPI_Comm_create_keyval(
            Some(never_copy),
            Some(run_hook),
            &mut key,
            nothing
        ))?;
        call!(MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, nothing))?;
        call!(MPI_Comm_free_keyval(&mut key))
    }
}
