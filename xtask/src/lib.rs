//! Set-up, tests, linters and benchmarks of the workspace.
//!
//! [`commands`] has a file for each command, [`suites`] one for each crate's multi-rank jobs and
//! [`bench`](mod@bench) one for each benchmark. The other modules are what they share.

pub mod bench;
pub mod cargo;
pub mod commands;
pub mod cuda;
pub mod harness;
pub mod layers;
pub mod links;
pub mod markdown;
pub mod mpi;
pub mod process;
pub mod python;
pub mod suites;
pub mod summary;
pub mod system;
pub mod workspace;
