//! One file for each crate whose tests need more than `cargo test`.

mod compiling;
mod domain;
mod gpu;
mod halocline;
mod jit;
mod rma;

use crate::harness::Suite;

/// Every suite, lowest layer first.
pub fn all() -> Vec<Suite> {
    vec![
        rma::suite(),
        domain::suite(),
        jit::suite(),
        compiling::suite(),
        gpu::suite(),
        halocline::suite(),
    ]
}
