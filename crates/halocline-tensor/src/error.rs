//! Everything that can go wrong with a tensor.

use std::fmt;
use std::ops::Range;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on a shape, a tensor or a device failed.
///
/// `Debug` prints the message, so a `main` that returns this error reads well.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A shape was given a size below zero.
    #[error("axis {axis} has the negative size {size}")]
    #[non_exhaustive]
    NegativeSize {
        /// The axis, from 0.
        axis: usize,
        /// The size given.
        size: i128,
    },

    /// A shape's count of elements or of bytes exceeds `isize::MAX`.
    #[error("the shape {dims:?} is too large: its size overflows the address space")]
    #[non_exhaustive]
    Overflow {
        /// The sizes given.
        dims: Vec<u128>,
    },

    /// Two things that must hold equally many elements do not.
    #[error("{what} holds {found} elements but must hold {expected}")]
    #[non_exhaustive]
    SizeMismatch {
        /// What has the wrong size.
        what: &'static str,
        /// The count needed.
        expected: usize,
        /// The count given.
        found: usize,
    },

    /// A region does not lie inside its tensor.
    #[error(
        "the region {ranges:?} does not fit the shape {dims:?}: give one range inside each axis"
    )]
    #[non_exhaustive]
    BadRegion {
        /// The ranges given.
        ranges: Vec<Range<usize>>,
        /// The tensor's sizes.
        dims: Vec<usize>,
    },

    /// The tensor has no current copy anywhere.
    #[error("the tensor holds no values: write it with `write_only` or `fill` before reading it")]
    Unwritten,

    /// Releasing this copy would lose the tensor's values.
    #[error(
        "{device} holds the only current copy: move the tensor elsewhere first, or use `discard`"
    )]
    #[non_exhaustive]
    OnlyCopy {
        /// The device's name.
        device: String,
    },

    /// A device could not allocate.
    #[error("{device} is out of memory: could not allocate {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// The device's name.
        device: String,
        /// The size asked for.
        bytes: usize,
    },

    /// A write failed after it had changed part of a buffer, so that copy is no longer current.
    /// If it was the only one, the tensor has no values until it is written again.
    #[error("a write was left half done, and that copy's values are lost: {0}")]
    Interrupted(Box<Error>),

    /// The CUDA device asked for does not exist.
    #[error(
        "there is no CUDA device {ordinal}: the driver sees {count}; \
         check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
    )]
    #[non_exhaustive]
    NoDevice {
        /// The device asked for.
        ordinal: usize,
        /// How many there are.
        count: usize,
    },

    /// A CUDA stream was given a buffer of another device.
    #[error("a stream of CUDA device {stream} cannot use a buffer on CUDA device {buffer}")]
    #[non_exhaustive]
    WrongDevice {
        /// The stream's device.
        stream: usize,
        /// The buffer's device.
        buffer: usize,
    },

    /// A call to the CUDA driver failed. A kernel's fault shows in the next call that waits for it.
    #[error("{call} failed with CUDA error {code}: {description}")]
    #[non_exhaustive]
    Driver {
        /// The driver function.
        call: &'static str,
        /// Its `CUresult`.
        code: i32,
        /// The driver's words for that code.
        description: String,
    },

    /// A device reported a failure of its own.
    #[error("{device}: {cause}")]
    #[non_exhaustive]
    Device {
        /// The device's name.
        device: String,
        /// What the device reported.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    /// Wraps a failure of `device`. For implementations of [`Device`](crate::Device).
    pub fn device(
        device: impl fmt::Display,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Self::Device {
            device: device.to_string(),
            cause: cause.into(),
        }
    }

    /// Says that `device` has no room for `bytes`. For implementations of [`Device`](crate::Device).
    pub fn out_of_memory(device: impl fmt::Display, bytes: usize) -> Self {
        Self::OutOfMemory {
            device: device.to_string(),
            bytes,
        }
    }

    /// Drops the claim that values were lost, for a write whose target held none.
    pub(crate) fn harmless(self) -> Self {
        match self {
            Self::Interrupted(cause) => *cause,
            other => other,
        }
    }
}

pub(crate) fn expect_size(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    Err(Error::SizeMismatch {
        what,
        expected,
        found,
    })
}
