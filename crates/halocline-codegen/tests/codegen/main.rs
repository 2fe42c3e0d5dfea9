//! Tests of the builder, the interpreter and the differences. `halocline-jit` runs the printed code.

mod differences;
mod kernels;
mod limits;
mod stencils;
