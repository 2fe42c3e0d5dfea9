//! What can be wrong with a kernel.

use std::fmt;
use std::panic::Location;

use crate::{MAX_NODES, MAX_OPERATIONS, MAX_REACH, Type};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a kernel could not be built.
///
/// `Debug` prints the message, so a `main` that returns this error reads well.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The number of axes is not 1, 2 or 3.
    #[error("a stencil has 1 to 3 axes, not {0}")]
    Dimensions(usize),
    /// An axis does not exist.
    #[error("there is no axis {axis} on a grid of {ndim} axes (they count from 0)")]
    #[non_exhaustive]
    Axis {
        /// The axis asked for.
        axis: usize,
        /// How many there are.
        ndim: usize,
    },
    /// A read lies beyond [`MAX_REACH`].
    #[error("a shift reaches {0} cells; the limit is {MAX_REACH}")]
    Reach(i64),
    /// The body built more than [`MAX_NODES`] expressions or statements.
    #[error(
        "the kernel builds more than {MAX_NODES} expressions or statements; split it into stages"
    )]
    TooLarge,
    /// The stencil does more than [`MAX_OPERATIONS`] operations for each cell, or shifts an
    /// expression that does.
    #[error(
        "the stencil has at least {0} operations, but the limit is {MAX_OPERATIONS}; split it into stages"
    )]
    Operations(usize),
    /// A difference order is odd, zero or too high.
    #[error("a difference order must be even and from 2 to {max}, not {0}", max = 2 * MAX_REACH)]
    Order(usize),
    /// One name is used with two element types.
    #[error("`{name}` is used as {first} and as {second}")]
    #[non_exhaustive]
    TypeConflict {
        /// The array or scalar.
        name: String,
        /// Its type at first use.
        first: Type,
        /// The other type.
        second: Type,
    },
    /// One name stands for two different things.
    #[error("`{0}` is used for two different arguments: check its kind and its axes")]
    NameConflict(String),
    /// An array is stored to twice.
    #[error("`{0}` is stored twice")]
    StoredTwice(String),
    /// An array is written while neighbouring cells still read it.
    #[error("`{0}` is written and also read at an offset; store to a second array")]
    InPlaceOffset(String),
    /// The kernel has no effect.
    #[error("the stencil stores nothing")]
    NoStores,
    /// An operation that a whole group must reach stands where only some of its threads may.
    #[error(
        "{at}: every thread of the {group} must reach this {operation}, but they may differ \
         on the branch or loop at {control}; move it out, or make the condition uniform with \
         `broadcast` or `reduce`"
    )]
    #[non_exhaustive]
    Divergent {
        /// The barrier, shuffle, vote, reduction or copy.
        operation: &'static str,
        /// The group that it is an operation of.
        group: String,
        /// Where it was written.
        at: &'static Location<'static>,
        /// Where the branch or loop was written.
        control: &'static Location<'static>,
    },
    /// A value is used after the end of the branch or loop that computed it.
    #[error(
        "{at}: this uses a value that exists only inside the branch or loop at {scope}; \
         return it from `branch` or `fold`"
    )]
    #[non_exhaustive]
    OutOfScope {
        /// Where it is used.
        at: &'static Location<'static>,
        /// Where the branch or loop was written.
        scope: &'static Location<'static>,
    },
    /// A statement of an explicit kernel has arguments that cannot work.
    #[error("{at}: {problem}")]
    #[non_exhaustive]
    Statement {
        /// What is wrong.
        problem: String,
        /// Where it was written.
        at: &'static Location<'static>,
    },
    /// The target's CUDA version or card lacks something that the kernel uses.
    #[error("{feature} needs {needs}, but the target is {target}")]
    #[non_exhaustive]
    Unsupported {
        /// What the kernel uses.
        feature: String,
        /// The least target that has it.
        needs: crate::CudaTarget,
        /// The target that was given.
        target: crate::CudaTarget,
    },
    /// The kernel's arguments do not fit into a CUDA launch.
    #[error("the arguments take {bytes} bytes, but CUDA allows {limit}; split the kernel")]
    #[non_exhaustive]
    Parameters {
        /// What they take.
        bytes: usize,
        /// What the target allows.
        limit: usize,
    },
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
