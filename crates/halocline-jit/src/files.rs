//! Reading and writing whole files.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::Error;

/// The size of the largest source, shared object or cubin.
pub(crate) const CODE_BYTES: u64 = 1 << 30;

/// A file's contents. One that is over `limit` is refused unread, and so is a pipe or a device,
/// which might never end.
pub(crate) fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    let problem = match metadata.len() {
        _ if !metadata.is_file() => "it is not a plain file".to_owned(),
        bytes if bytes > limit => format!("it has {bytes} bytes, but the limit is {limit}"),
        _ => return fs::read(path),
    };
    Err(io::Error::new(io::ErrorKind::InvalidData, problem))
}

pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    fs::write(path, bytes).map_err(|error| Error::io("write", path, error))
}

/// Gives the file these contents in one step, unless it has them.
pub(crate) fn replace(folder: &Path, name: &str, bytes: &[u8]) -> Result<(), Error> {
    let path = folder.join(name);
    if read(&path, bytes.len() as u64).is_ok_and(|present| present == bytes) {
        return Ok(());
    }
    let write = || {
        // The umask decides who may read a library, as it does for any other build product.
        let mut file = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_data()?;
        file.persist(&path)?;
        Ok(())
    };
    write().map_err(|error| Error::io("write", &path, error))
}
