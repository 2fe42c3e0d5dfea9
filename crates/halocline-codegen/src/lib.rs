//! Kernels built from Rust expressions and printed as C or CUDA.
