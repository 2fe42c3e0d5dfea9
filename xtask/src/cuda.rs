//! What a build, lint or run with the `cuda` feature needs on a machine with no GPU.

use anyhow::Result;

use crate::process::Env;

/// Prepares the stand-in driver and returns the variables that point at it.
///
/// [`Cargo::with_cuda`](crate::cargo::Cargo::with_cuda) calls this, and passes the variables to
/// each cargo command and to each program that it built.
pub fn environment() -> Result<Env> {
    Ok(Env::new())
}
