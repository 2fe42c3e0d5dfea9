//! The crate's error type.

use std::fmt;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a kernel could not be compiled, loaded or called.
///
/// `Debug` prints the message, so a `main` that returns this error reads well.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An environment variable holds a value that makes no sense.
    #[error("{variable} is `{value}`, but it must be {expected}")]
    #[non_exhaustive]
    Variable {
        /// The variable.
        variable: &'static str,
        /// What it holds.
        value: String,
        /// What it may hold.
        expected: &'static str,
    },

    /// The C compiler could not be started.
    #[error(
        "cannot start the C compiler: {reason}. Install one, name one in HALOCLINE_CC, or name \
         kernels prepared elsewhere in HALOCLINE_KERNELS\ncommand: {command}"
    )]
    #[non_exhaustive]
    CompilerMissing {
        /// The command line.
        command: String,
        /// What the system said.
        reason: String,
    },

    /// The C compiler ran and failed.
    #[error(
        "the C compiler{} failed ({status})\ncommand: {command}\n{output}",
        variable.map_or(String::new(), |variable| format!(" named in {variable}"))
    )]
    #[non_exhaustive]
    CompilerFailed {
        /// The command line.
        command: String,
        /// The environment variable that named the compiler, if one did.
        variable: Option<&'static str>,
        /// How it ended.
        status: String,
        /// Its standard output, then its standard error.
        output: String,
    },

    /// The C compiler ran past its [time limit](crate::Compiler::time_limit), and was killed.
    #[error(
        "the C compiler did not finish within {limit:?}. Split a huge stencil into stages, or \
         allow more time in HALOCLINE_CC_SECONDS\ncommand: {command}\n{output}"
    )]
    #[non_exhaustive]
    CompilerTimedOut {
        /// The command line.
        command: String,
        /// The time that it had.
        limit: Duration,
        /// What it had printed.
        output: String,
    },

    /// Code was built for a CPU that this one cannot stand in for.
    #[error("{what} cannot run here: {reason}")]
    #[non_exhaustive]
    WrongCpu {
        /// The kernel or library.
        what: String,
        /// The architecture or features that are missing.
        reason: String,
    },

    /// The system's loader refused a shared object.
    #[error("cannot load compiled code: {reason}")]
    #[non_exhaustive]
    Load {
        /// What the loader said.
        reason: String,
    },

    /// An array or scalar is missing, unknown or unfit for the kernel.
    #[error("kernel `{kernel}`, argument `{name}`: {problem}")]
    #[non_exhaustive]
    Argument {
        /// The kernel's name.
        kernel: String,
        /// The argument's name.
        name: String,
        /// What is wrong with it.
        problem: String,
    },

    /// A call is wrong in a way that no one argument is to blame for.
    #[error("kernel `{kernel}`: {problem}")]
    #[non_exhaustive]
    Call {
        /// The kernel's name.
        kernel: String,
        /// What is wrong.
        problem: String,
    },

    /// A kernel library is damaged, of a newer format, or cannot be built as asked.
    #[error("kernel library {}: {problem}", folder.display())]
    #[non_exhaustive]
    Library {
        /// The library's folder.
        folder: PathBuf,
        /// What is wrong.
        problem: String,
    },

    /// A library has no kernel for a configuration.
    #[error("kernel library {} has no kernel for {wanted}; it has {}", folder.display(), present.join(", "))]
    #[non_exhaustive]
    UnknownConfig {
        /// The library's folder.
        folder: PathBuf,
        /// The configuration asked for.
        wanted: String,
        /// The configurations that the library has.
        present: Vec<String>,
    },

    /// A folder of prepared kernels cannot serve a stencil, and compiling it failed too.
    #[error("kernel `{kernel}` cannot be taken from {}: {reason}\nnor compiled: {compiling}", folder.display())]
    #[non_exhaustive]
    NotPrepared {
        /// The kernel's name.
        kernel: String,
        /// The folder of prepared kernels.
        folder: PathBuf,
        /// Why the folder did not serve.
        reason: String,
        /// Why compiling failed.
        compiling: Box<Error>,
    },

    /// A pool's threads could not be started.
    #[error("cannot start {threads} threads: {reason}")]
    #[non_exhaustive]
    Threads {
        /// How many were asked for.
        threads: usize,
        /// Why not.
        reason: String,
    },

    /// There is no NVRTC that can be used, or it lacks its headers.
    #[cfg(feature = "cuda")]
    #[error(
        "cannot find {what}. Install a CUDA 12 or 13 toolkit, or run `pip install \
         nvidia-cuda-nvrtc nvidia-cuda-runtime nvidia-cuda-cccl`, and name the folder in \
         HALOCLINE_NVRTC if it is none of these:\n  {}",
        searched.join("\n  ")
    )]
    #[non_exhaustive]
    NvrtcMissing {
        /// What is missing.
        what: &'static str,
        /// Each place that was searched, with the reason if what it holds did not serve.
        searched: Vec<String>,
    },

    /// NVRTC ran and failed.
    #[cfg(feature = "cuda")]
    #[error("NVRTC failed ({status})\noptions: {options}\n{log}")]
    #[non_exhaustive]
    NvrtcFailed {
        /// NVRTC's name for the failure.
        status: String,
        /// The options that it was given.
        options: String,
        /// What it printed.
        log: String,
    },

    /// A kernel cannot be built, or cannot be printed for this version of CUDA or this card.
    #[error(transparent)]
    Codegen(#[from] halocline_codegen::Error),

    /// The CUDA driver or a tensor failed.
    #[cfg(feature = "cuda")]
    #[error(transparent)]
    Tensor(#[from] halocline_tensor::Error),

    /// A cooperative grid has more blocks than the card can hold at once. Nothing was launched.
    #[cfg(feature = "cuda")]
    #[error(
        "kernel `{kernel}` syncs its grid, so all blocks must be resident at once: the grid has \
         {blocks} blocks, but the card holds {limit} of them. Leave the grid to the default, and \
         loop with `strided`"
    )]
    #[non_exhaustive]
    GridTooLarge {
        /// The kernel's name.
        kernel: String,
        /// The blocks asked for.
        blocks: u64,
        /// The most that fit.
        limit: u32,
    },

    /// A checked kernel skipped an access. The rest of it ran, and the device can still be used.
    #[cfg(feature = "cuda")]
    #[error("kernel `{kernel}`, {fault}")]
    #[non_exhaustive]
    Fault {
        /// The kernel's name.
        kernel: String,
        /// The first such access.
        fault: halocline_codegen::kernel::Fault,
    },

    /// A file or folder could not be read or written.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was tried.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>, cause: io::Error) -> Self {
        Self::Io {
            action,
            path: path.into(),
            cause,
        }
    }
}
