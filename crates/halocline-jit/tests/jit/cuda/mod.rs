//! The CUDA side, with real NVRTC and whichever driver is loaded: a GPU's or the emulator.
//!
//! A kernel with cooperative groups takes seconds to compile, so each one tests many things.

mod barriers;
mod groups;
mod launches;
mod nvrtc;
mod statements;
pub mod stencils;

use std::path::Path;
use std::sync::LazyLock;

use halocline_jit::Cache;
use halocline_jit::codegen::kernel::Builder;
use halocline_jit::codegen::{CudaOptions, Kernel};
use halocline_jit::cuda::tensor::cuda::Cuda;
use halocline_jit::cuda::tensor::{Element, Host, SharedTensor};
use halocline_jit::cuda::{CudaJit, CudaKernel, Nvrtc};

pub fn nvrtc() -> &'static Nvrtc {
    static NVRTC: LazyLock<Nvrtc> =
        LazyLock::new(|| Nvrtc::find().unwrap_or_else(|error| panic!("{error}")));
    &NVRTC
}

/// Kept between runs, where there is a build folder to keep it in.
pub fn cache() -> Cache {
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR"));
    if kept.is_dir() {
        Cache::new(kept)
    } else {
        Cache::default()
    }
}

pub fn jit() -> CudaJit {
    let gpu = Cuda::new(0).expect("a CUDA driver; `cargo xtask test` provides one");
    CudaJit::new(&gpu, nvrtc().clone(), cache()).unwrap()
}

fn is_emulated(jit: &CudaJit) -> bool {
    jit.device()
        .cust_device()
        .name()
        .unwrap()
        .contains("emulator")
}

/// Compiles a kernel for this card and for sm_90, and its unchecked form for sm_80.
fn compile(name: &str, body: impl for<'k> FnOnce(Builder<'k>)) -> CudaKernel {
    let kernel = Kernel::build(name, body).unwrap_or_else(|error| panic!("{error}"));
    for (sm, checked) in [(80, false), (90, true)] {
        let options = CudaOptions::new()
            .function(name)
            .target(nvrtc().target(sm))
            .checked(checked);
        let cubin = nvrtc().compile(&kernel.to_cuda(&options).unwrap(), &options, &cache());
        let cubin = cubin.unwrap_or_else(|error| panic!("{error}"));
        assert!(cubin.ptx().contains(&format!(".target sm_{sm}")));
        assert!(!cubin.log().contains("warning"), "{}", cubin.log());
    }
    jit().compile(&kernel).unwrap()
}

pub fn tensor<T: Element>(values: impl IntoIterator<Item = T>) -> SharedTensor<T> {
    let values: Vec<T> = values.into_iter().collect();
    SharedTensor::from_slice(values.len(), &values).unwrap()
}

pub fn values<T: Element>(tensor: &SharedTensor<T>) -> Vec<T> {
    tensor.read(&Host).unwrap().to_vec()
}

/// Arbitrary but repeatable bits.
pub fn noise(n: usize) -> u64 {
    let x = (n as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (x ^ x >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

type Outcome = Result<(), Box<dyn std::error::Error>>;
