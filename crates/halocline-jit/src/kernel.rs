//! Compiled kernels, and kernels that compile on first use.

use std::fmt;
use std::sync::{Arc, OnceLock};

use halocline_codegen::{Stencil, Value};

use crate::load::{Function, Module};
use crate::raw::{Array, Call, Region};
use crate::signature::Signature;
use crate::{Binding, Error, Jit};

/// A stencil as machine code for the CPU, loaded in this process. Clones share it.
#[derive(Clone)]
pub struct CpuKernel(Arc<Loaded>);

#[derive(Clone)]
struct Loaded {
    signature: Signature,
    source: String,
    /// The bits of scalars that the function takes after those of the signature.
    constants: Vec<u64>,
    function: Function,
    _module: Arc<Module>,
}

impl CpuKernel {
    /// # Safety
    ///
    /// `symbol` must be a [`Function`] that touches memory only as `signature` says.
    pub(crate) unsafe fn new(
        module: Arc<Module>,
        symbol: &str,
        signature: Signature,
        source: String,
    ) -> Result<Self, Error> {
        // SAFETY: passed on to the caller. The module is kept for as long as the function.
        let function = unsafe { module.function(symbol) }?;
        Ok(Self(Arc::new(Loaded {
            signature,
            source,
            constants: Vec::new(),
            function,
            _module: module,
        })))
    }

    /// The stencil's name.
    pub fn name(&self) -> &str {
        &self.0.signature.name
    }

    /// The C source that was compiled.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// The arrays and scalars that the kernel takes.
    pub fn signature(&self) -> &Signature {
        &self.0.signature
    }

    /// Starts giving arguments by name.
    pub fn bind<'a>(&self) -> Binding<'a> {
        Binding::new(self)
    }

    /// Checks a call on raw memory over `region`, for [`Call::run`] to run in parts.
    ///
    /// `arrays` and `scalars` are in the stencil's order. The stencil sees a cell's global index
    /// as its index in `region` plus `global_offset`.
    ///
    /// # Errors
    ///
    /// An error names the argument that has the wrong type, has other strides than the kernel
    /// was compiled for, does not hold `region` widened by its footprint, or is written and
    /// shares a touched cell with itself or another array.
    pub fn check(
        &self,
        arrays: &[Array],
        scalars: &[Value],
        region: Region,
        global_offset: [i64; 3],
    ) -> Result<Call, Error> {
        let mut call = Call::empty(self);
        call.recheck(arrays, scalars, region, global_offset)?;
        Ok(call)
    }

    /// This kernel with its last scalars set for good, and gone from its signature.
    pub(crate) fn with_constants(self, values: &[Value]) -> Self {
        let mut loaded = Arc::unwrap_or_clone(self.0);
        for value in values.iter().rev() {
            let scalar = loaded.signature.scalars.pop();
            assert_eq!(scalar.map(|scalar| scalar.element), Some(value.ty()));
        }
        loaded
            .constants
            .splice(..0, values.iter().map(|value| value.bits()));
        Self(Arc::new(loaded))
    }

    pub(crate) fn constants(&self) -> &[u64] {
        &self.0.constants
    }

    pub(crate) fn function(&self) -> Function {
        self.0.function
    }
}

impl fmt::Debug for CpuKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CpuKernel({})", self.signature())
    }
}

/// A kernel that is compiled when it is first used. Made by [`Jit::lazy`].
#[derive(Clone, Debug)]
pub struct LazyKernel {
    jit: Jit,
    stencil: Stencil,
    kernel: OnceLock<CpuKernel>,
}

impl LazyKernel {
    pub(crate) fn new(jit: Jit, stencil: Stencil) -> Self {
        Self {
            jit,
            stencil,
            kernel: OnceLock::new(),
        }
    }

    /// The kernel, compiled now if need be. After an error the next use tries again.
    ///
    /// # Errors
    /// As for [`Jit::compile`].
    pub fn get(&self) -> Result<&CpuKernel, Error> {
        if let Some(kernel) = self.kernel.get() {
            return Ok(kernel);
        }
        let kernel = self.jit.compile(&self.stencil)?;
        Ok(self.kernel.get_or_init(|| kernel))
    }

    /// Short for `get()?.bind()`.
    ///
    /// # Errors
    /// As for [`Jit::compile`].
    pub fn bind<'a>(&self) -> Result<Binding<'a>, Error> {
        Ok(self.get()?.bind())
    }

    /// Whether it has been compiled.
    pub fn is_compiled(&self) -> bool {
        self.kernel.get().is_some()
    }
}
