//! Tests of the public API, with real compilers.

mod pool;
mod raw;
mod support;
