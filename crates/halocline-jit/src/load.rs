//! Loading shared objects.

use std::ffi::c_void;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, env, float_mode};

/// A stencil over one box: `(arrays, strides, scalars, extents and global index)`.
/// Stored libraries of format 1 are called this way, so it must not change.
pub(crate) type Function =
    unsafe extern "C" fn(*const *mut c_void, *const i64, *const u64, *const i64);

/// A loaded shared object. Its functions are valid until it is dropped.
#[derive(Debug)]
pub(crate) struct Module(libloading::Library);

impl Module {
    /// Loads a private copy of `bytes`, which were read from `origin` if there is one.
    ///
    /// What was checked is then what runs, and the original may be removed, overwritten or on a
    /// file system that forbids execution. With `HALOCLINE_PROFILE=1`, `origin` itself is
    /// loaded, because profilers and debuggers cannot read a deleted copy.
    ///
    /// # Safety
    ///
    /// `bytes` must be a shared object whose initialisers and finalisers are sound to run.
    pub unsafe fn load(bytes: &[u8], origin: Option<&Path>) -> Result<Self, Error> {
        static COPIES: AtomicU64 = AtomicU64::new(0);

        let open = |path: &Path| {
            // An object linked with -ffast-math turns on flush-to-zero as it loads.
            // SAFETY: passed on to the caller.
            float_mode::preserving(|| unsafe { libloading::Library::new(path) })
                .map(Self)
                .map_err(|error| error.to_string())
        };
        let open_copy = |folder: &Path| {
            // The loader takes a name that it has seen before for the same object.
            let prefix = format!("halocline-{}-", COPIES.fetch_add(1, Ordering::Relaxed));
            let copy = tempfile::Builder::new()
                .prefix(&prefix)
                .suffix(".so")
                .tempfile_in(folder);
            let copy =
                copy.and_then(|mut copy| copy.write_all(bytes).map(|()| copy.into_temp_path()));
            open(&copy.map_err(|error| format!("{}: {error}", folder.display()))?)
        };

        let profiling = env::parsed("HALOCLINE_PROFILE", "0 or 1", |text| match text {
            "0" | "1" => Some(text == "1"),
            _ => None,
        })?;
        if let Some(Ok(module)) = origin.filter(|_| profiling == Some(true)).map(open) {
            return Ok(module);
        }
        let beside = origin.and_then(Path::parent).map(Path::to_owned);
        let mut reasons = Vec::new();
        for folder in [std::env::temp_dir(), PathBuf::from("/dev/shm")]
            .into_iter()
            .chain(beside)
        {
            match open_copy(&folder) {
                Ok(module) => return Ok(module),
                Err(reason) => reasons.push(reason),
            }
        }
        Err(Error::Load {
            reason: reasons.join("; "),
        })
    }

    /// # Safety
    ///
    /// If the symbol exists it must be a [`Function`], which must not be called once the module
    /// is dropped.
    pub unsafe fn function(&self, symbol: &str) -> Result<Function, Error> {
        // SAFETY: passed on to the caller.
        let function = unsafe { self.0.get::<Function>(symbol.as_bytes()) };
        function
            .map(|function| *function)
            .map_err(|error| Error::Load {
                reason: error.to_string(),
            })
    }
}
