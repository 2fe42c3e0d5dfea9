//! Compile, cache, bind and launch halocline kernels.
