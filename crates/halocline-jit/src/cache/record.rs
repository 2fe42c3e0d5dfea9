//! The record of an entry: where its files are, and their checksum.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Entry, Key};
use crate::files;

/// The size of the largest record. Each file of an entry takes about 16 bytes of it.
const RECORD_BYTES: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub folder: String,
    files: Vec<String>,
    checksum: String,
}

pub(super) fn user() -> u32 {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() }
}

/// Whether nobody but this user can have written the file or folder.
pub(super) fn is_ours(metadata: &fs::Metadata) -> bool {
    metadata.uid() == user() && metadata.mode() & 0o022 == 0
}

fn checksum(key: Key, files: &BTreeMap<String, Vec<u8>>) -> String {
    let add = |sum: Key, (name, bytes)| sum.with(name).with(bytes);
    files.iter().fold(key, add).to_string()
}

impl Record {
    pub fn new(key: Key, folder: String, entry: &Entry) -> Self {
        Self {
            folder,
            files: entry.files.keys().cloned().collect(),
            checksum: checksum(key, &entry.files),
        }
    }

    /// The record in `file`, if it is whole. Its checksum vouches for code that we will run,
    /// so a file that someone else could have written holds no record.
    pub fn read(mut file: &File) -> Option<Self> {
        file.metadata().ok().filter(is_ours)?;
        let mut text = Vec::new();
        file.rewind().ok()?;
        file.take(RECORD_BYTES).read_to_end(&mut text).ok()?;
        serde_json::from_slice(&text).ok()
    }

    /// Reads the files and checks them. The error is `InvalidData` if they are damaged.
    pub fn load(&self, key: Key, store: &Path) -> io::Result<Entry> {
        let folder = store.join(&self.folder);
        let read = |name: &String| {
            Ok((
                name.clone(),
                files::read(&folder.join(name), files::CODE_BYTES)?,
            ))
        };
        let files = self.files.iter().map(read).collect::<io::Result<_>>()?;
        if checksum(key, &files) != self.checksum {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Entry {
            files,
            folder: Some(folder),
        })
    }
}
