//! Kernel libraries: many kernels in one shared object, built ahead of time.

mod build;
mod config;
mod manifest;
pub(crate) mod prepared;
mod stored;

use std::path::Path;
use std::sync::Arc;

pub use build::LibraryBuilder;
pub use config::Config;
pub use manifest::Manifest;

use crate::cpu::Host;
use crate::load::Module;
use crate::{CpuKernel, Error};

/// Kernels that a [`LibraryBuilder`] built, loaded with no compiler and no cache.
///
/// # Trust
///
/// A library is machine code, which runs with all the rights of the process. Its manifest says
/// what memory each kernel touches, and the checks on every call rest on that. The checksums
/// catch damage, and files from different builds. They are not signatures: whoever can write the
/// folder can make them match. Open only libraries that you would trust as the program itself.
#[derive(Clone, Debug)]
pub struct Library {
    manifest: Manifest,
    kernels: Vec<CpuKernel>,
}

fn problem(folder: &Path, problem: String) -> Error {
    Error::Library {
        folder: folder.to_owned(),
        problem,
    }
}

impl Library {
    /// Loads the library in `folder`.
    ///
    /// # Errors
    ///
    /// Before any of its code runs, a library is refused if it is damaged, is of a newer format,
    /// or needs what this CPU lacks.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load(Manifest::read(folder)?)
    }

    fn load(manifest: Manifest) -> Result<Self, Error> {
        let Manifest { folder, contents } = &manifest;
        if let Some(reason) = manifest.refusal(Host::get()) {
            let what = format!(
                "kernel library {} (CPU `{}`)",
                folder.display(),
                manifest.cpu()
            );
            return Err(Error::WrongCpu { what, reason });
        }
        let sources = contents.kernels.iter().map(|item| item.source.read(folder));
        let sources = sources.collect::<Result<Vec<_>, _>>()?;
        let bytes = contents.library.read(folder)?;
        // SAFETY: the bytes are those that were built with this manifest, for a CPU like this
        // one. That the folder holds what a `LibraryBuilder` wrote is the documented trust.
        let module =
            Arc::new(unsafe { Module::load(&bytes, Some(&folder.join(&contents.library.file))) }?);
        let kernels = contents.kernels.iter().zip(sources).map(|(item, source)| {
            let source = String::from_utf8_lossy(&source).into_owned();
            // SAFETY: the builder wrote the symbol and the signature from one validated stencil.
            unsafe {
                CpuKernel::new(
                    Arc::clone(&module),
                    &item.symbol,
                    item.signature.clone(),
                    source,
                )
            }
        });
        let kernels = kernels.collect::<Result<_, _>>()?;
        Ok(Self { manifest, kernels })
    }

    /// The kernel for `config`. It stays usable after the library is dropped.
    ///
    /// # Errors
    /// [`Error::UnknownConfig`], which lists the configurations that the library has.
    pub fn get(&self, config: impl Into<Config>) -> Result<CpuKernel, Error> {
        let wanted = config.into();
        match self.iter().find(|(config, _)| **config == wanted) {
            Some((_, kernel)) => Ok(kernel.clone()),
            None => Err(Error::UnknownConfig {
                folder: self.manifest.folder.clone(),
                wanted: wanted.to_string(),
                present: self.iter().map(|(config, _)| config.to_string()).collect(),
            }),
        }
    }

    /// Every kernel with its configuration, in the order in which they were added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Config, &CpuKernel)> {
        self.manifest
            .kernels()
            .map(|(config, _)| config)
            .zip(&self.kernels)
    }

    /// What the library was built for, and by what.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }
}
