//! Folders of prepared kernels, by which a whole program runs where there is no compiler.
//!
//! Each kernel is a library of its own, in `cpu/STENCIL/STRIDES-TARGET/`, so that ranks and
//! successive runs can add to a folder with no lock. Other devices have folders beside `cpu/`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::manifest::MANIFEST;
use super::{Config, Library, Manifest, build};
use crate::cache::Key;
use crate::cpu::Host;
use crate::recipe::Recipe;
use crate::{Error, Jit, Kernel};

const ANY_STRIDES: &str = "any";

/// Where a preparing run records its stencils, and for which CPUs.
#[derive(Clone, Debug)]
pub(crate) struct Preparation {
    pub folder: PathBuf,
    pub cpus: Vec<String>,
}

/// The folder of every form of one stencil. The hash is of its source in one fixed form, so a
/// change to the stencil or to the printer gives another folder.
fn stencil_folder(folder: &Path, recipe: &Recipe<'_>) -> PathBuf {
    let general = Recipe::general(recipe.stencil);
    let signature = serde_json::to_vec(&general.signature).expect("all keys are text");
    let key = Key::new("stencil")
        .with(general.print(16).source)
        .with(signature);
    folder.join("cpu").join(key.to_string())
}

fn strides_name(recipe: &Recipe<'_>) -> String {
    match recipe.strides() {
        Some(strides) => Key::new("strides").with(format!("{strides:?}")).to_string(),
        None => ANY_STRIDES.to_owned(),
    }
}

impl Preparation {
    pub fn record(&self, jit: &Jit, recipe: &Recipe<'_>) -> Result<(), Error> {
        let named: Vec<_> = self
            .cpus
            .iter()
            .map(|cpu| jit.clone().for_cpu(cpu))
            .collect();
        let jits = if named.is_empty() {
            std::slice::from_ref(jit)
        } else {
            &named
        };
        let stencil_folder = stencil_folder(&self.folder, recipe);
        let exact = recipe.strides().map(|_| recipe.clone());
        for form in std::iter::once(Recipe::general(recipe.stencil)).chain(exact) {
            let strides = strides_name(&form);
            let kernel = [(Config::new().with("strides", &strides), form)];
            for jit in jits {
                let needs = jit.toolchain()?.needs();
                let features = Key::new("features").with_all(&needs.features).to_string();
                let name = format!("{strides}-{}-{}", needs.arch, &features[..8]);
                build::write(jit, &kernel, &stencil_folder.join(name))?;
            }
        }
        Ok(())
    }
}

/// The best kernel in `folder` for `recipe` on this CPU, or the reason that there is none.
/// A damaged library is an error: passing over it would hide it until the compiler is missing.
pub(crate) fn find(folder: &Path, recipe: &Recipe<'_>) -> Result<Result<Kernel, String>, Error> {
    let stencil_folder = stencil_folder(folder, recipe);
    let listing = match fs::read_dir(&stencil_folder).and_then(Iterator::collect) {
        Ok(listing) => listing,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(error) => return Err(Error::io("list", stencil_folder, error)),
    };
    let wanted = strides_name(recipe);
    let mut reason =
        "no preparing run met this stencil; run the program once more with HALOCLINE_PREPARE"
            .to_owned();
    let mut usable = Vec::new();
    for library in listing {
        let name = library.file_name().to_string_lossy().into_owned();
        let strides = name.split('-').next().unwrap_or_default();
        // A folder with no manifest is still being written.
        if ![wanted.as_str(), ANY_STRIDES].contains(&strides)
            || !library.path().join(MANIFEST).exists()
        {
            continue;
        }
        let manifest = Manifest::read(library.path())?;
        match manifest.refusal(Host::get()) {
            Some(refusal) => reason = format!("{refusal}; name this CPU in HALOCLINE_PREPARE_CPU"),
            None => usable.push((
                (
                    strides == wanted,
                    manifest.contents.target.needs.features.len(),
                    name,
                ),
                manifest,
            )),
        }
    }
    let Some((_, best)) = usable.into_iter().max_by(|a, b| a.0.cmp(&b.0)) else {
        return Ok(Err(reason));
    };
    Ok(Library::load(best)?.kernels.pop().ok_or(reason))
}
