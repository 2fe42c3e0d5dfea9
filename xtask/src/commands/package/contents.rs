//! What a package must hold, and what it must not.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::links;
use crate::workspace::{self, Package};

/// The files that are not source code. Cargo adds the last three.
const NOT_SOURCE: [&str; 7] = [
    "README.md",
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "Cargo.toml",
    "Cargo.toml.orig",
    "Cargo.lock",
    ".cargo_vcs_info.json",
];
const SOURCE_EXTENSIONS: [&str; 5] = ["rs", "c", "h", "cu", "cuh"];
const MAX_FILE_BYTES: u64 = 100_000;

/// Keys that the packaged manifest must set.
const METADATA: [&str; 7] = [
    "description =",
    "keywords =",
    "categories =",
    "readme =",
    "license =",
    "rust-version =",
    "[package.metadata.docs.rs]",
];

/// How Rust code names another file. A build reads none that is behind `cfg(doctest)`.
const INCLUDES: [&str; 4] = ["include_str!(", "include_bytes!(", "include!(", "#[path ="];

/// Checks `package`, unpacked in `folder`.
pub fn check(package: &Package, folder: &Path) -> Result<()> {
    let read = |file| fs::read_to_string(folder.join(file)).with_context(|| format!("no {file}"));
    let manifest = read("Cargo.toml")?;
    for key in METADATA {
        let set = manifest.lines().any(|line| line.starts_with(key));
        ensure!(set, "Cargo.toml has no `{key}`");
    }
    for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
        let ours = fs::read_to_string(workspace::root().join(licence))?;
        ensure!(read(licence)? == ours, "{licence} is not the workspace's");
    }
    ensure!(
        read("src/lib.rs")?.contains("include_str!(\"../README.md\")"),
        "src/lib.rs does not make doctests of the README of {}",
        package.name
    );
    links::check(folder, &[folder.join("README.md")])?;

    for path in workspace::files(folder)? {
        let name = path.strip_prefix(folder)?;
        check_file(folder, name).with_context(|| name.display().to_string())?;
    }
    Ok(())
}

fn check_file(folder: &Path, name: &Path) -> Result<()> {
    let (path, extension) = (folder.join(name), name.extension().unwrap_or_default());
    ensure!(
        NOT_SOURCE.iter().any(|known| name == *known)
            || SOURCE_EXTENSIONS.iter().any(|known| extension == *known),
        "a package has no need of this file"
    );
    let bytes = fs::metadata(&path)?.len();
    ensure!(
        bytes <= MAX_FILE_BYTES,
        "it has {bytes} bytes, and the limit is {MAX_FILE_BYTES}"
    );
    if extension == "rs" {
        let root = folder.canonicalize()?;
        for included in included_files(&fs::read_to_string(&path)?) {
            let found = path.with_file_name(included).canonicalize();
            ensure!(
                found.is_ok_and(|found| found.starts_with(&root)),
                "it includes {included}, which the package does not hold; \
                 pages of the manual are listed in docs/pages.rs"
            );
        }
    }
    Ok(())
}

/// The files that `code` names with a plain string.
fn included_files(code: &str) -> impl Iterator<Item = &str> {
    let uses = INCLUDES.iter().flat_map(|form| code.split(form).skip(1));
    uses.filter_map(|rest| rest.trim_start().strip_prefix('"')?.split('"').next())
}
