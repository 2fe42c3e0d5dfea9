//! One file for each command.

pub mod lint;
pub mod run;
pub mod test;
