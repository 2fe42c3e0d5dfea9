//! Kernels: CUDA C++ compiled for this CPU, and run in a worker process.

mod compile;
mod source;
mod worker;

use std::fs;
use std::path::{Path, PathBuf};

pub use worker::Worker;

use crate::driver::{Driver, Id};
use crate::error::{Error, Fault, Result, require};
use crate::hardware;

pub struct Module {
    pub context: Id,
    library: PathBuf,
    worker_program: PathBuf,
    /// Each kernel's name and its bytes of static shared memory.
    kernels: Vec<(String, usize)>,
}

pub struct Function {
    pub context: Id,
    pub module: Id,
    name: String,
    /// The worker's number for it.
    handle: usize,
    /// The size of each parameter.
    pub parameters: Vec<usize>,
    pub max_threads: usize,
    pub static_shared: usize,
    pub max_dynamic_shared: usize,
}

#[derive(Clone, Copy)]
pub struct Geometry {
    pub grid: [usize; 3],
    pub block: [usize; 3],
    pub dynamic_shared: usize,
    pub cooperative: bool,
}

pub struct Launch {
    name: String,
    handle: usize,
    geometry: Geometry,
    /// The values of the parameters, back to back.
    arguments: Vec<u8>,
}

impl Module {
    pub fn load(context: Id, image: &Path) -> Result<Self> {
        require(image.is_file(), Error::FILE_NOT_FOUND)?;
        let path = image.with_extension("cu");
        let text = fs::read_to_string(&path).map_err(|error| {
            Error::INVALID_IMAGE.because(format!("cannot read {}: {error}", path.display()))
        })?;
        let translated = source::translate(&text);
        let library = compile::kernels(&translated.text, &path)?;
        let shared = compile::shared_variables(&library)?;
        let sized = |name: &String| {
            let bytes = source::static_shared(name, &translated.kernels, &shared);
            (name.clone(), bytes)
        };
        Ok(Self {
            context,
            kernels: translated.kernels.iter().map(sized).collect(),
            library,
            worker_program: compile::worker()?,
        })
    }
}

impl Function {
    /// How many such blocks one multiprocessor holds; none if they cannot be launched.
    pub fn resident_blocks(&self, threads: usize, dynamic_shared: usize) -> usize {
        if threads > self.max_threads || dynamic_shared > self.max_dynamic_shared {
            return 0;
        }
        hardware::resident_blocks(threads, self.static_shared + dynamic_shared)
    }
}

impl Geometry {
    pub fn new(grid: [u32; 3], block: [u32; 3], dynamic_shared: u32, cooperative: bool) -> Self {
        Self {
            grid: grid.map(|n| n as usize),
            block: block.map(|n| n as usize),
            dynamic_shared: dynamic_shared as usize,
            cooperative,
        }
    }
}

impl Launch {
    pub fn new(function: &Function, geometry: Geometry, arguments: Vec<u8>) -> Self {
        Self {
            name: function.name.clone(),
            handle: function.handle,
            geometry,
            arguments,
        }
    }
}

impl Driver {
    pub fn function(&mut self, id: Id) -> Result<&mut Function> {
        self.functions.get_mut(&id).ok_or(Error::INVALID_HANDLE)
    }

    /// Looks a kernel up, starting its context's worker if this is the first.
    pub fn find_function(&mut self, module_id: Id, name: &str) -> Result<Id> {
        let context = (self.modules.get(&module_id)).map(|module| module.context);
        let context = context.ok_or(Error::INVALID_HANDLE)?;
        self.check_health(context)?;
        let is_it = |it: &Function| it.module == module_id && it.name == name;
        if let Some((&id, _)) = self.functions.iter().find(|(_, it)| is_it(it)) {
            return Ok(id);
        }

        let id = self.new_id();
        let module = &self.modules[&module_id];
        let kernel = module.kernels.iter().find(|kernel| kernel.0 == name);
        let &(_, static_shared) = kernel.ok_or(Error::NOT_FOUND)?;
        let worker = match &mut (self.contexts.get_mut(&context).expect("checked")).worker {
            Some(worker) => worker,
            none => none.insert(Worker::start(&module.worker_program, &self.memory.arena)?),
        };
        let found = (worker.find(&module.library, name))
            .map_err(|fault| fault.error.because(fault.message))?;
        let function = Function {
            context,
            module: module_id,
            name: name.to_owned(),
            handle: found.handle,
            parameters: found.parameters,
            max_threads: found.launch_bound.min(hardware::MAX_THREADS),
            static_shared,
            max_dynamic_shared: hardware::SHARED_BY_DEFAULT.saturating_sub(static_shared),
        };
        self.functions.insert(id, function);
        Ok(id)
    }

    pub fn run_kernel(&mut self, context: Id, launch: &Launch) -> std::result::Result<(), Fault> {
        let reachable = self.reachable(context);
        let worker = (self.contexts.get_mut(&context)).and_then(|it| it.worker.as_mut());
        let worker = worker.expect("finding the kernel started the worker");
        worker.run(launch, reachable).map_err(|fault| Fault {
            message: format!("kernel `{}`: {}", launch.name, fault.message),
            ..fault
        })
    }
}
