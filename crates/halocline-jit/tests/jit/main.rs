//! Tests of the public API, with real compilers: gcc, clang and `aarch64-linux-gnu-gcc`.

mod binding;
mod cache;
mod compiling;
mod library;
mod oracle;
mod pool;
mod process;
mod raw;
mod support;
