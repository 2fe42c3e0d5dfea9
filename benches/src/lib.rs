//! Benchmarks of halocline.
