//! The settings of a simulation.

use crate::{Error, Result};

/// Settings for [`Sim::with_options`](crate::Sim::with_options). None is needed for speed.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(super) split: Option<Vec<usize>>,
    pub(super) threads: Option<usize>,
    pub(super) flush_subnormals: bool,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of ranks along each axis, with 0 for those left to choose. By default all are
    /// chosen, for the least halo traffic.
    #[must_use]
    pub fn split(mut self, parts: &[usize]) -> Self {
        self.split = Some(parts.to_vec());
        self
    }

    /// The threads of this rank. The default is `HALOCLINE_THREADS`, or else the rank's fair share
    /// of the cores that it may use.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Has kernels treat subnormal numbers as zero. Many CPUs are slow on them, and a wave from a
    /// point source fills the grid with them. It changes the last bits of such results, alike on any
    /// number of ranks and threads. The program's own floating-point mode is left alone.
    #[must_use]
    pub fn flush_subnormals(mut self, flush: bool) -> Self {
        self.flush_subnormals = flush;
        self
    }

    /// The settings on which ranks must agree.
    pub(super) fn shared(&self) -> String {
        format!("split {:?}, flushing {}", self.split, self.flush_subnormals)
    }
}

pub(super) fn check_device() -> Result<()> {
    match std::env::var_os("HALOCLINE_DEVICE") {
        Some(name) if name != "cpu" && !name.is_empty() => Err(Error::Setup(format!(
            "HALOCLINE_DEVICE is {name:?}, but this build has only `cpu`"
        ))),
        _ => Ok(()),
    }
}
