//! What NVRTC makes of one source.

use std::fmt;
use std::path::{Path, PathBuf};

use halocline_tensor::cuda::Cuda;
use halocline_tensor::cuda::cust::module::Module;

use crate::{Error, files};

pub(super) const SOURCE: &str = "kernel.cu";
pub(super) const CUBIN: &str = "kernel.cubin";
pub(super) const PTX: &str = "kernel.ptx";
pub(super) const LOG: &str = "kernel.log";

/// Machine code for one generation of cards, with its source and the compiler's report.
#[derive(Clone)]
pub struct Cubin {
    source: String,
    ptx: String,
    log: String,
    bytes: Vec<u8>,
    path: Option<PathBuf>,
}

impl Cubin {
    /// `read` gives each of its files by name, and `folder` is where they are kept.
    pub(super) fn new(
        read: impl Fn(&str) -> Result<Vec<u8>, Error>,
        folder: Option<&Path>,
    ) -> Result<Self, Error> {
        let text = |name| Ok::<_, Error>(String::from_utf8_lossy(&read(name)?).into_owned());
        Ok(Self {
            source: text(SOURCE)?,
            ptx: text(PTX)?,
            log: text(LOG)?,
            bytes: read(CUBIN)?,
            path: folder.map(|folder| folder.join(CUBIN)),
        })
    }

    /// The CUDA source.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The PTX.
    pub fn ptx(&self) -> &str {
        &self.ptx
    }

    /// The compiler's warnings, and the report of `ptxas`.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// The machine code, as an ELF file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The file in the cache, for `nvdisasm` and the like. The source, the PTX and the log lie
    /// beside it. `None` if nothing could be stored.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The registers of each thread; the most, if the source has several kernels.
    pub fn registers(&self) -> u32 {
        self.reported(" registers").max().unwrap_or(0)
    }

    /// The bytes of registers that the code stores to memory and loads back, because it ran out.
    pub fn spilled_bytes(&self) -> u32 {
        self.reported(" bytes spill ").sum()
    }

    /// The bytes of static shared memory in each block.
    pub fn shared_bytes(&self) -> u32 {
        self.reported(" bytes smem").max().unwrap_or(0)
    }

    /// Each number that stands before `unit` in the log.
    fn reported(&self, unit: &'static str) -> impl Iterator<Item = u32> {
        let number = |(end, _)| {
            self.log[..end]
                .rsplit(char::is_whitespace)
                .next()?
                .parse()
                .ok()
        };
        self.log.match_indices(unit).filter_map(number)
    }

    /// Loads it into the context of `gpu`, to launch kernels written by hand through `cust`.
    ///
    /// # Errors
    /// It is for another generation of cards, or the driver fails.
    pub fn load(&self, gpu: &Cuda) -> Result<Module, Error> {
        // From a file with the source beside it, which is what a driver with no GPU behind it runs.
        let load = |path: &Path| gpu.stream().submit(|_| Ok(Module::from_file(path)?));
        if let Some(path) = &self.path {
            match load(path) {
                Err(_) if !path.exists() => {}
                loaded => return Ok(loaded?),
            }
        }
        let folder = tempfile::tempdir()
            .map_err(|error| Error::io("make a folder in", std::env::temp_dir(), error))?;
        files::write(&folder.path().join(SOURCE), self.source.as_bytes())?;
        files::write(&folder.path().join(CUBIN), &self.bytes)?;
        Ok(load(&folder.path().join(CUBIN))?)
    }
}

impl fmt::Debug for Cubin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Cubin").field("path", &self.path))
            .field("registers", &self.registers())
            .field("spilled_bytes", &self.spilled_bytes())
            .finish_non_exhaustive()
    }
}
