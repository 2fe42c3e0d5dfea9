//! halocline's side of each row: the public API with default settings.

use std::process::Command;

use anyhow::Result;

use super::works::Work;
use crate::bench::measure::{Contender, build_ours};
use crate::cargo::{Cargo, Program};
use crate::mpi::{Mpi, Setup};

/// What the table calls us.
pub const NAME: &str = "halocline";

/// The `stencil` benchmark on `threads` threads of one process.
pub fn on_threads(name: &str, work: &Work, threads: usize) -> Result<Contender> {
    let mut command = Command::new(build_ours("stencil", None)?);
    command.args(stencil_arguments(work, threads));
    Ok(Contender::new(name, command))
}

/// The `stencil` benchmark on `ranks` MPI ranks of one thread.
pub fn on_ranks(work: &Work, ranks: usize) -> Result<Contender> {
    let program = build_ours("stencil", Some(Mpi::OpenMpi))?;
    let mut command = Setup::OpenMpiDefault.mpirun(ranks)?;
    command.arg(program).args(stencil_arguments(work, 1));
    Ok(Contender::new(NAME, command))
}

fn stencil_arguments(work: &Work, threads: usize) -> Vec<String> {
    let mut arguments = vec![work.kernel.name().to_owned()];
    arguments.extend([work.size, work.steps, threads].map(|number| number.to_string()));
    arguments.extend(work.periodic.then(|| "--periodic".to_owned()));
    arguments
}

/// The `acoustic` example with `flags`.
pub fn acoustic(flags: &[String], threads: usize) -> Result<Contender> {
    let example = Program::example("halocline", "acoustic");
    let built = Cargo::new(None)?.build(std::slice::from_ref(&example), &["--release"])?;
    let mut command = Command::new(built.path(&example)?);
    command
        .args(flags)
        .env("HALOCLINE_THREADS", threads.to_string());
    Ok(Contender::new(NAME, command))
}

/// The `exact_sum` benchmark.
pub fn exact_sum(work: &Work, threads: usize) -> Result<Contender> {
    let mut command = Command::new(build_ours("exact_sum", None)?);
    command.args([work.size.pow(3), threads].map(|number| number.to_string()));
    Ok(Contender::new(NAME, command))
}
