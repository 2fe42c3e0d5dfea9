//! Effective bandwidth on a GPU. The program prints its own table, so that a bundle can run it.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::cargo::{Cargo, Program};
use crate::cuda::Driver;
use crate::process;

/// The arguments of `cargo xtask bench gpu`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Divide every side and number of steps by this. The emulator needs 16 or more.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    shrink: u16,
}

/// Builds the benchmark, and the `stencil` program that it starts.
pub fn build(cargo: &Cargo) -> Result<[PathBuf; 2]> {
    let [gpu, stencil] = ["gpu", "stencil"].map(|name| Program::bin("halocline-benches", name));
    let flags = ["--release", "--features=halocline-benches/cuda"];
    let built = cargo.build(&[gpu.clone(), stencil.clone()], &flags)?;
    Ok([built.path(&gpu)?.into(), built.path(&stencil)?.into()])
}

/// Runs the benchmark.
pub fn run(args: &Args) -> Result<()> {
    let cargo = Cargo::new(None)?.with_cuda(Driver::Best)?;
    let [gpu, _] = build(&cargo)?;
    let mut command = Command::new(gpu);
    process::run(command.arg(args.shrink.to_string()).envs(cargo.env()))
}
