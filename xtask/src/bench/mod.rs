//! `cargo xtask bench`: one file for each benchmark, and the measuring that they share.

pub mod measure;
mod resident;
pub mod stencil;

use anyhow::Result;

/// The benchmarks.
#[derive(Debug, clap::Subcommand)]
pub enum Benchmark {
    /// Stencils against Devito, pystencils, lbmpy and plain C.
    Stencil(stencil::Args),
}

impl Benchmark {
    /// Runs the benchmark and prints its table.
    pub fn run(self) -> Result<()> {
        match self {
            Self::Stencil(args) => stencil::run(&args),
        }
    }
}
