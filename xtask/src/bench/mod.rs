//! `cargo xtask bench`: one file for each benchmark, and the measuring that they share.

pub mod measure;

use anyhow::Result;

/// The benchmarks.
#[derive(Debug, clap::Subcommand)]
pub enum Benchmark {}

impl Benchmark {
    /// Runs the benchmark and prints its table.
    pub fn run(self) -> Result<()> {
        match self {}
    }
}
