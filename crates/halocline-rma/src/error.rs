//! The crate's error type.

use std::fmt;

use mpi::Rank;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. `Debug` prints the message, so a `main` that returns this error reads well.
///
/// # Common errors
///
/// Any call that reaches other ranks can return [`Mpi`](Self::Mpi), or [`Freed`](Self::Freed) once
/// its scope has closed. A collective call returns the same error on every rank:
/// [`Disagreement`](Self::Disagreement) if they make different calls, and [`OnRank`](Self::OnRank)
/// if one rank's part fails, as it does when memory cannot be had.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An MPI call failed.
    #[error("{call} failed: {message}")]
    #[non_exhaustive]
    Mpi {
        /// The name of the MPI function.
        call: &'static str,
        /// MPI's error code.
        code: i32,
        /// MPI's description of the code.
        message: String,
    },

    /// MPI has not been started, or has been finalized.
    #[error("MPI is not running: call `mpi::initialize` first, and keep its `Universe` alive")]
    NotRunning,

    /// The thread level of MPI does not allow calls from this thread.
    #[error(
        "a scope must be opened on the thread that started MPI, unless MPI was started with \
         `Threading::Multiple`"
    )]
    WrongThread,

    /// Windows cannot span an intercommunicator.
    #[error("a scope needs an intracommunicator: merge the intercommunicator first")]
    Intercommunicator,

    /// The ranks made different collective calls, or passed different arguments.
    #[error(
        "the ranks disagree on a collective call: all must make the same calls on a scope in the \
         same order, but rank 0 came to {first} and rank {rank} to {other}"
    )]
    #[non_exhaustive]
    Disagreement {
        /// The call of rank 0.
        first: String,
        /// The lowest rank whose call differs.
        rank: Rank,
        /// The call of that rank.
        other: String,
    },

    /// A collective call failed on at least one rank.
    #[error("on rank {rank}: {message}")]
    #[non_exhaustive]
    OnRank {
        /// The lowest rank that failed.
        rank: Rank,
        /// Why it failed.
        message: String,
    },

    /// An argument is outside what the call accepts.
    #[error("{0}")]
    Usage(String),

    /// Memory could not be had.
    #[error("there is no memory for {what}")]
    #[non_exhaustive]
    OutOfMemory {
        /// What it was for, with its size.
        what: String,
    },

    /// Shared memory was asked for and cannot be had.
    #[error("no shared memory: {0}")]
    NoSharedMemory(String),

    /// A rank is not in the scope.
    #[error("there is no rank {rank} among {size} ranks")]
    #[non_exhaustive]
    NoSuchRank {
        /// The rank that was asked for.
        rank: Rank,
        /// The number of ranks in the scope.
        size: Rank,
    },

    /// A shared window was asked for a rank of another node.
    #[error("rank {0} is on another node, and a shared window reaches only the ranks of this one")]
    OtherNode(Rank),

    /// An access does not lie inside its target's segment.
    #[error("{count} elements at offset {offset} do not fit in the {len} that rank {rank} holds")]
    #[non_exhaustive]
    OutOfBounds {
        /// The target.
        rank: Rank,
        /// The first element of the access.
        offset: usize,
        /// The number of elements in the access.
        count: usize,
        /// The number of elements in the target's segment.
        len: usize,
    },

    /// An epoch on one rank was used to reach another.
    #[error("the epoch does not cover rank {0}: lock that rank, or use `lock_all`")]
    OutsideEpoch(Rank),

    /// This rank asked for something that it already holds, and would wait for itself.
    #[error("this rank already holds {0}: drop its guard first")]
    AlreadyHeld(&'static str),

    /// The object was freed when its scope closed.
    #[error("the {0} was freed when its scope closed")]
    Freed(&'static str),

    /// A scope closed while some rank could still borrow from one of its objects.
    #[error(
        "the scope closed while a rank still had a {0}, which stays allocated until MPI is \
         finalized: drop or free it first"
    )]
    StillInUse(&'static str),

    /// A counter has no new value left to give.
    #[error("the counter has run out of distinct `{0}` values")]
    CounterOverflow(&'static str),

    /// A release would take a semaphore past its bound.
    #[error(
        "releasing {released} with {available} available would pass the semaphore's bound of {bound}"
    )]
    #[non_exhaustive]
    PastBound {
        /// The number of permits to release.
        released: u32,
        /// The number of permits that were available.
        available: u32,
        /// The most permits that the semaphore may hold.
        bound: u32,
    },
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
