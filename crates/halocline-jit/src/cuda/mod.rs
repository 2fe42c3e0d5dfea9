//! Stencils and explicit kernels on NVIDIA GPUs: compiled by NVRTC, launched on tensors.
//!
//! ```
//! use halocline_jit::codegen::kernel::{Group, Kernel};
//! use halocline_jit::cuda::CudaJit;
//! use halocline_jit::cuda::tensor::{SharedTensor, cuda::Cuda};
//!
//! let scale = Kernel::build("scale", |k| {
//!     let (x, factor) = (k.output::<f32>("x"), k.scalar::<f32>("factor"));
//!     k.grid().strided(x.len()).for_each(|i| x.store(i, factor * x.at(i)));
//! })?;
//! let scale = CudaJit::from_env(&Cuda::new(0)?)?.compile(&scale)?;
//!
//! let mut x = SharedTensor::from_slice(3, &[1.0f32, 2.0, 3.0])?;
//! scale.launch().with("x", &mut x)?.with("factor", 2.0f32)?.run()?;
//! assert_eq!(x.view()?.sum(), 12.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A launch borrows its tensors only until it is queued. Whatever uses them next, on the host or on
//! another stream, waits for it.

mod argument;
mod cubin;
mod function;
mod kernel;
mod launch;
mod nvrtc;
mod search;
mod stencil;

pub use argument::{Argument, View};
pub use cubin::Cubin;
pub use halocline_tensor as tensor;
pub use kernel::CudaKernel;
pub use launch::Launch;
pub use nvrtc::Nvrtc;
pub use stencil::{CudaStencil, StencilLaunch};

use halocline_codegen::{CudaOptions, CudaTarget, Kernel, Stencil};
use halocline_tensor::cuda::Cuda;

use crate::recipe::Recipe;
use crate::{Cache, Error};
use function::{Card, Function};

/// NVRTC and a cache, for one card. Any number of threads may use it at once.
#[derive(Clone, Debug)]
pub struct CudaJit {
    card: Card,
    nvrtc: Nvrtc,
    cache: Cache,
    flush: bool,
}

impl CudaJit {
    /// Compiles for `gpu` with this `nvrtc`.
    pub fn new(gpu: &Cuda, nvrtc: Nvrtc, cache: Cache) -> Result<Self, Error> {
        Ok(Self {
            card: Card::new(gpu)?,
            nvrtc,
            cache,
            flush: false,
        })
    }

    /// Uses [`Cache::from_env`], and the first NVRTC that [`Nvrtc::find`] comes to which suits both
    /// the card and its driver.
    pub fn from_env(gpu: &Cuda) -> Result<Self, Error> {
        let card = Card::new(gpu)?;
        let nvrtc = search::find(search::places(), |nvrtc| card.accepts(nvrtc))?;
        Ok(Self {
            card,
            nvrtc,
            cache: Cache::from_env()?,
            flush: false,
        })
    }

    /// Has the kernels compiled from now on
    /// [treat subnormals as zero](CudaOptions::flush_subnormals).
    #[must_use]
    pub fn flush_subnormals(mut self, flush: bool) -> Self {
        self.flush = flush;
        self
    }

    /// The card that it compiles for.
    pub fn device(&self) -> &Cuda {
        &self.card.gpu
    }

    /// The version of its NVRTC and the generation of its card.
    pub fn target(&self) -> CudaTarget {
        self.nvrtc.target(self.card.sm)
    }

    /// An explicit kernel. Its unchecked form is compiled when it is first needed.
    pub fn compile(&self, kernel: &Kernel) -> Result<CudaKernel, Error> {
        let kernel = CudaKernel::new(self, kernel)?;
        kernel.cubin()?;
        Ok(kernel)
    }

    /// Like [`compile`](Self::compile), but compiles only the unchecked form now.
    pub fn compile_unchecked(&self, kernel: &Kernel) -> Result<CudaKernel, Error> {
        let kernel = CudaKernel::new(self, kernel)?;
        kernel.unchecked_cubin()?;
        Ok(kernel)
    }

    /// A stencil for arrays of any strides.
    pub fn compile_stencil(&self, stencil: &Stencil) -> Result<CudaStencil, Error> {
        CudaStencil::new(self, Recipe::general(stencil))
    }

    /// A stencil for arrays of the given strides, which needs fewer registers and instructions.
    /// `strides` is as for [`Jit::compile_with_strides`](crate::Jit::compile_with_strides).
    pub fn compile_stencil_with_strides(
        &self,
        stencil: &Stencil,
        strides: &[[i64; 3]],
    ) -> Result<CudaStencil, Error> {
        CudaStencil::new(self, Recipe::with_strides(stencil, strides)?)
    }

    /// The function is named after the kernel, which is what a profiler shows.
    fn options(&self, name: &str) -> CudaOptions {
        CudaOptions::new()
            .function(name)
            .target(self.target())
            .flush_subnormals(self.flush)
    }

    fn load(&self, source: &str, options: &CudaOptions) -> Result<Function, Error> {
        let cubin = self.nvrtc.compile(source, options, &self.cache)?;
        Function::load(&self.card, cubin, &options.symbol())
    }
}
