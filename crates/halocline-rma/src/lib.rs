//! Safe MPI windows, and locks, counters and conditions across ranks, for users of
//! [rsmpi](https://docs.rs/mpi).
//!
//! ```
//! use halocline_rma::{Counter, Mutex};
//! use mpi::traits::*;
//!
//! let universe = mpi::initialize().unwrap();
//! let world = universe.world();
//! halocline_rma::scope(&world, |scope| {
//!     let (jobs, total) = (Counter::<u64>::new(scope)?, Mutex::new(scope, 0)?);
//!     for job in jobs.below(100) {
//!         let square = job?.pow(2); // each job is done once, by whichever rank is free
//!         *total.lock()? += square;
//!     }
//!     world.barrier();
//!     assert_eq!(*total.lock()?, 328_350);
//!     Ok(())
//! })?;
//! # Ok::<(), halocline_rma::Error>(())
//! ```
//!
//! | Type | Use |
//! |---|---|
//! | [`Scope`] | Owns the others, so that no `Drop` is collective, and ends the job if a rank fails |
//! | [`Window`] | Put, get and atomic updates on other ranks' memory; memory shared within a node |
//! | [`Counter`] | Hands out numbers |
//! | [`Mutex`], [`RecursiveMutex`], [`RwLock`] | Fair locks, with time limits |
//! | [`Condvar`], [`Semaphore`] | Waiting for other ranks |
//! | [`Sequential`] | A section run in rank order |
//!
//! # Progress
//!
//! When all ranks share a node, locks and counters use CPU atomics, which work while the other
//! ranks compute. Otherwise they use MPI's one-sided atomics ([`Backend`]). Without hardware
//! support, such an operation waits until its target next calls MPI, and time limits wait with it.
//! Every wait in this crate keeps MPI progressing. In a long computation on a rank that holds a
//! counter or a lock's words (rank 0, by default), call [`Scope::progress`] now and then, or turn
//! on MPI's progress thread: `MPIR_CVAR_ASYNC_PROGRESS=1` in MPICH.

mod algorithm;
mod backoff;
mod error;
mod number;
mod scope;
mod sync;
mod sys;
mod window;

pub use backoff::Backoff;
pub use bytemuck;
pub use error::{Error, Result};
/// The version of rsmpi that this crate's signatures use.
pub use mpi;
pub use number::{Integer, Number, Op};
pub use scope::{Backend, Scope, ScopeBuilder, scope};
pub use sync::{
    Condvar, Counter, CounterBuilder, Draws, Guard, Mutex, MutexGuard, Permit, RecursiveMutex,
    RecursiveMutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard, Semaphore, Sequential, Turn,
};
pub use sys::abort;
pub use window::{Batch, Epoch, Segment, Window, WindowBuilder};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
