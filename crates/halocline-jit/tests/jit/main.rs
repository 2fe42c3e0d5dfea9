//! Tests of the public API, with real compilers: gcc, clang and `aarch64-linux-gnu-gcc`.

mod binding;
mod cache;
mod compiling;
#[cfg(feature = "cuda")]
mod cuda;
mod format;
mod library;
mod oracle;
mod pool;
mod process;
mod raw;
mod support;
