//! Cubins in folders of prepared kernels, by which a program runs where there is no NVRTC.
//!
//! Each is in `cuda/KEY/`, with the files that the cache has for it. The key covers the source, the
//! card's generation and the flags, but not the version of NVRTC.

use std::path::{Path, PathBuf};
use std::{fs, io};

use halocline_codegen::CudaOptions;

use super::Cubin;
use super::cubin::{CUBIN, LOG, PTX, SOURCE};
use crate::Error;
use crate::cache::Key;
use crate::files::{self, CODE_BYTES, replace};

/// The version of the layout. It is part of each key, so versions never meet.
const FORMAT: &str = "prepared cubin 1";
/// Written last, so a folder without it is not finished.
const CHECKSUM: &str = "checksum";

fn place(folder: &Path, source: &str, options: &CudaOptions) -> PathBuf {
    let key = Key::new(FORMAT)
        .with(source)
        .with_all(options.compiler_flags());
    folder.join("cuda").join(key.to_string())
}

fn checksum(cubin: &Cubin) -> String {
    Key::new(FORMAT)
        .with(cubin.source())
        .with(cubin.bytes())
        .to_string()
}

pub(super) fn record(folder: &Path, cubin: &Cubin, options: &CudaOptions) -> Result<(), Error> {
    let place = place(folder, cubin.source(), options);
    fs::create_dir_all(&place).map_err(|error| Error::io("make", &place, error))?;
    let checksum = checksum(cubin);
    let files = [
        (SOURCE, cubin.source().as_bytes()),
        (PTX, cubin.ptx().as_bytes()),
        (LOG, cubin.log().as_bytes()),
        (CUBIN, cubin.bytes()),
        (CHECKSUM, checksum.as_bytes()),
    ];
    files
        .into_iter()
        .try_for_each(|(name, bytes)| replace(&place, name, bytes))
}

/// A damaged cubin is an error: passing over it would hide it until NVRTC is missing.
pub(super) fn find(
    folder: &Path,
    source: &str,
    options: &CudaOptions,
) -> Result<Option<Cubin>, Error> {
    let place = place(folder, source, options);
    let recorded = match files::read(&place.join(CHECKSUM), CODE_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|error| Error::io("read", place.join(CHECKSUM), error))?,
    };
    let read = |name: &str| {
        files::read(&place.join(name), CODE_BYTES)
            .map_err(|error| Error::io("read", place.join(name), error))
    };
    let cubin = Cubin::new(read, Some(&place))?;
    if cubin.source() != source || checksum(&cubin).as_bytes() != recorded {
        let problem = "its cubin is damaged; prepare it again".to_owned();
        return Err(Error::Library {
            folder: place,
            problem,
        });
    }
    Ok(Some(cubin))
}
