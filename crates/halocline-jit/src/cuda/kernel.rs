//! An explicit kernel on the GPU, with the memory that its launches share.

use std::sync::{Arc, Mutex, OnceLock};

use halocline_codegen::Kernel;
use halocline_codegen::kernel::Fault;
use halocline_tensor::cuda::CudaBuffer;
use halocline_tensor::{Host, SharedTensor};

use super::function::Function;
use super::{Cubin, CudaJit, Launch};
use crate::{Error, lock};

/// An explicit kernel, compiled for one card. Clones share the code.
///
/// Its launches share its scratch arrays and its record of faults. Those that use either run one
/// after another, even on different streams.
#[derive(Clone, Debug)]
pub struct CudaKernel(pub(super) Arc<Compiled>);

#[derive(Debug)]
pub(super) struct Compiled {
    pub kernel: Kernel,
    pub jit: CudaJit,
    checked: OnceLock<Function>,
    unchecked: OnceLock<Function>,
    pub memory: Mutex<Memory>,
}

#[derive(Debug)]
pub(super) struct Memory {
    pub faults: SharedTensor<u64>,
    /// For each parameter that is scratch, the largest buffer that a launch has needed.
    pub scratch: Vec<Option<CudaBuffer<u8>>>,
}

impl CudaKernel {
    pub(super) fn new(jit: &CudaJit, kernel: &Kernel) -> Result<Self, Error> {
        let memory = Memory {
            faults: SharedTensor::zeros(Fault::WORDS)?,
            scratch: kernel.parameters().iter().map(|_| None).collect(),
        };
        let compiled = Compiled {
            kernel: kernel.clone(),
            jit: jit.clone(),
            checked: OnceLock::new(),
            unchecked: OnceLock::new(),
            memory: Mutex::new(memory),
        };
        if kernel.is_cooperative() && !jit.card.is_cooperative {
            let problem = format!(
                "a grid sync needs cooperative launches, but {} does not allow them",
                jit.device()
            );
            return Err(compiled.call_error(problem));
        }
        Ok(Self(Arc::new(compiled)))
    }

    /// What was compiled.
    pub fn kernel(&self) -> &Kernel {
        &self.0.kernel
    }

    /// The source, PTX, registers and spills of the checked form.
    ///
    /// # Errors
    /// That form is compiled now if it has not been, which may fail as [`CudaJit::compile`] does.
    pub fn cubin(&self) -> Result<&Cubin, Error> {
        Ok(&self.0.function(true)?.cubin)
    }

    /// Those of the form that [`Launch::queue_unchecked`] runs.
    ///
    /// # Errors
    /// That form is compiled now if it has not been, which may fail as [`CudaJit::compile`] does.
    pub fn unchecked_cubin(&self) -> Result<&Cubin, Error> {
        Ok(&self.0.function(false)?.cubin)
    }

    /// Starts giving arguments by name.
    pub fn launch(&self) -> Launch<'_> {
        Launch::new(&self.0)
    }

    /// Waits for all launches that were queued.
    ///
    /// # Errors
    /// [`Error::Fault`] for the first access that any of them skipped. It is reported once.
    pub fn finish(&self) -> Result<(), Error> {
        self.0.finish(&mut lock(&self.0.memory))
    }
}

impl Compiled {
    pub fn function(&self, checked: bool) -> Result<&Function, Error> {
        let cell = if checked {
            &self.checked
        } else {
            &self.unchecked
        };
        if let Some(function) = cell.get() {
            return Ok(function);
        }
        let options = self.jit.options(self.kernel.name()).checked(checked);
        let function = self.jit.load(
            self.kernel.name(),
            &self.kernel.to_cuda(&options)?,
            &options,
        )?;
        Ok(cell.get_or_init(|| function))
    }

    pub fn finish(&self, memory: &mut Memory) -> Result<(), Error> {
        for function in [&self.checked, &self.unchecked]
            .into_iter()
            .filter_map(OnceLock::get)
        {
            function.synchronize()?;
        }
        let Some(fault) = self.kernel.fault(memory.faults.read(&Host)?) else {
            return Ok(());
        };
        memory.faults.fill(self.jit.device(), 0)?;
        Err(Error::Fault {
            kernel: self.kernel.name().to_owned(),
            fault,
        })
    }

    pub fn call_error(&self, problem: String) -> Error {
        Error::Call {
            kernel: self.kernel.name().to_owned(),
            problem,
        }
    }

    pub fn argument_error(&self, name: &str, problem: impl Into<String>) -> Error {
        Error::Argument {
            kernel: self.kernel.name().to_owned(),
            name: name.to_owned(),
            problem: problem.into(),
        }
    }
}
