//! Arrays that stay coherent between the host and CUDA devices.
