//! What can go wrong in a simulation.

use std::fmt;
use std::path::PathBuf;

/// A result whose error is this crate's by default.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A collective call fails on all ranks, with one message.
///
/// `Debug` prints that message too, so a `main` that returns this error reads well.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something was declared or used wrongly.
    #[error("{kind} `{name}`: {problem}")]
    #[non_exhaustive]
    Invalid {
        /// What it is, such as `field` or `step`.
        kind: &'static str,
        /// Its name.
        name: String,
        /// What is wrong.
        problem: String,
    },
    /// A handle came from another [`Sim`](crate::Sim).
    #[error("this {kind} handle belongs to another `Sim`")]
    #[non_exhaustive]
    ForeignHandle {
        /// What it stands for.
        kind: &'static str,
    },
    /// The grid or an option cannot be used.
    #[error("{0}")]
    Setup(String),
    /// A file cannot be read or written.
    #[error("`{}`: {problem}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        problem: String,
    },
    /// The ranks could not be started or split, they disagree, or another rank failed.
    #[error(transparent)]
    Domain(#[from] halocline_domain::Error),
    /// A kernel could not be compiled or loaded.
    #[error(transparent)]
    Jit(#[from] halocline_jit::Error),
    /// Memory could not be had or copied.
    #[error(transparent)]
    Tensor(#[from] halocline_tensor::Error),
    /// The program's own error. See [`Error::other`].
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Wraps a message or an error of the program's own, so that it can return one type.
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(error.into())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
