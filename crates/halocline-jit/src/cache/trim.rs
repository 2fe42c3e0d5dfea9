//! The size limit. Folder names hold their sizes, so one listing gives the total.
//!
//! Nothing here takes a lock. A reader that loses its files midway makes the entry again.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use super::{Entry, Key};

/// What a file or folder is taken to cost, at least.
const BLOCK: u64 = 4096;

/// `KEY-BYTES-`, to be completed by random letters.
pub(super) fn folder_prefix(key: Key, entry: &Entry) -> String {
    let blocks = |bytes: &Vec<u8>| (bytes.len() as u64).next_multiple_of(BLOCK);
    format!(
        "{key}-{}-",
        BLOCK + entry.files.values().map(blocks).sum::<u64>()
    )
}

/// A record, lock or folder in a store.
struct Item {
    key: String,
    path: PathBuf,
    is_folder: bool,
    bytes: u64,
}

impl Item {
    fn parse(path: PathBuf) -> Option<Self> {
        let (key, rest) = path.file_name()?.to_str()?.split_at_checked(32)?;
        let (is_folder, bytes) = match rest {
            ".json" | ".lock" => (false, BLOCK),
            _ => (
                true,
                rest.strip_prefix('-')?.split_once('-')?.0.parse().ok()?,
            ),
        };
        let key = key
            .bytes()
            .all(|digit| digit.is_ascii_hexdigit())
            .then(|| key.to_owned())?;
        Some(Self {
            key,
            path,
            is_folder,
            bytes,
        })
    }

    fn remove(&self) -> io::Result<()> {
        let result = if self.is_folder {
            fs::remove_dir_all(&self.path)
        } else {
            fs::remove_file(&self.path)
        };
        match result {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }
}

fn items(store: &Path) -> Vec<Item> {
    let listing = fs::read_dir(store).into_iter().flatten().flatten();
    listing
        .filter_map(|item| Item::parse(item.path()))
        .collect()
}

fn total(items: &[Item]) -> u64 {
    items
        .iter()
        .fold(0, |sum, item| sum.saturating_add(item.bytes))
}

pub(super) fn size(store: &Path) -> u64 {
    total(&items(store))
}

pub(super) fn clear(store: &Path) -> io::Result<()> {
    items(store).iter().try_for_each(Item::remove)
}

/// Removes the folders of `key` that are older than `current`: damaged or half-written ones.
/// Without working locks two nodes may finish together, and must not remove each other's.
pub(super) fn remove_replaced(store: &Path, key: Key, current: &Path) {
    let (key, now) = (key.to_string(), modified(current));
    for item in items(store) {
        if item.is_folder && item.key == key && item.path != current && modified(&item.path) < now {
            let _ = item.remove();
        }
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path)
        .and_then(|metadata| metadata.modified())
        .ok()
}

/// Removes the entries least recently used, other than `keep`, if the store is over `limit`.
pub(super) fn to_limit(store: &Path, limit: u64, keep: Key) {
    let items = items(store);
    let mut size = total(&items);
    if size <= limit {
        return;
    }
    let mut entries: HashMap<String, Vec<Item>> = HashMap::new();
    for item in items {
        entries.entry(item.key.clone()).or_default().push(item);
    }
    entries.remove(&keep.to_string());
    let mut entries: Vec<_> = entries.into_values().collect();
    entries.sort_by_cached_key(|items| items.iter().map(|item| modified(&item.path)).max());
    for mut items in entries {
        // Going well below the limit keeps the next builds from having to sort again.
        if size <= limit - limit / 8 {
            break;
        }
        // The record first, so that nobody waits for its files to appear.
        items.sort_by_key(|item| item.is_folder);
        if items.iter().try_for_each(Item::remove).is_ok() {
            size = size.saturating_sub(total(&items));
        }
    }
}
