//! Checks that run on thread ranks and on MPI ranks alike.

pub mod collectives;
pub mod oracle;
pub mod properties;
pub mod random;
