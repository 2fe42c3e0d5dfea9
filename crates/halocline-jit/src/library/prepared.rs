//! Folders of prepared kernels, by which a whole program runs where there is no compiler.
//!
//! A stencil is recorded in two forms: exactly as it was asked for, and in a general form that
//! takes its strides and constants at run time, since both may follow from the size of the grid.
//! Each is a library of its own, in `cpu/STENCIL/FORM-TARGET/`, so that ranks and successive runs
//! can add to a folder with no lock. Other devices have folders beside `cpu/`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::manifest::MANIFEST;
use super::stored::Stored;
use super::{Config, Library, Manifest, build, problem};
use crate::cache::Key;
use crate::cpu::Host;
use crate::recipe::Recipe;
use crate::{CpuKernel, Error, Jit, env};

/// The name of the form that takes strides and constants at run time.
const GENERAL: &str = "general";

/// Where a preparing run records its stencils, and for which CPUs.
#[derive(Clone, Debug)]
pub(crate) struct Preparation {
    pub folder: PathBuf,
    pub cpus: Vec<String>,
    /// The variable that named the CPUs, if one did.
    pub variable: Option<&'static str>,
}

/// A hash of the source in one fixed style, so a change to the printer gives another name too.
fn name_of(recipe: &Recipe<'_>) -> String {
    let signature = serde_json::to_vec(&Stored::new(&recipe.signature)).expect("all keys are text");
    Key::new("stencil")
        .with(recipe.print(16).source)
        .with(signature)
        .to_string()
}

/// The folder of every form of the stencils that have this `general` form.
fn stencil_folder(folder: &Path, general: &Recipe<'_>) -> PathBuf {
    folder.join("cpu").join(name_of(general))
}

impl Preparation {
    pub fn record(&self, jit: &Jit, recipe: &Recipe<'_>) -> Result<(), Error> {
        let named: Vec<_> = self
            .cpus
            .iter()
            .map(|cpu| jit.clone().for_cpu(cpu))
            .collect();
        for (cpu, named) in self.cpus.iter().zip(&named) {
            if let (Some(variable), Err(Error::CompilerFailed { .. })) =
                (self.variable, named.toolchain())
            {
                // The name is to blame only if the compiler works without it.
                jit.toolchain()?;
                let expected = "CPU names that the C compiler knows, such as x86-64-v3";
                return Err(Error::Variable {
                    variable,
                    value: cpu.clone(),
                    expected,
                });
            }
        }
        let jits = if named.is_empty() {
            std::slice::from_ref(jit)
        } else {
            &named
        };
        let (general, _) = recipe.stencil.constants_as_scalars();
        let general = Recipe::general(&general);
        let stencil_folder = stencil_folder(&self.folder, &general);
        for (form, recipe) in [
            (GENERAL.to_owned(), general),
            (name_of(recipe), recipe.clone()),
        ] {
            let kernel = [(Config::new().with("form", &form), recipe)];
            for jit in jits {
                let needs = jit.toolchain()?.needs();
                let features = Key::new("features").with_all(&needs.features).to_string();
                let name = format!("{form}-{}-{}", needs.arch, &features[..8]);
                build::write(jit, &kernel, &stencil_folder.join(name))
                    .map_err(|error| while_recording(&self.folder, error))?;
            }
        }
        Ok(())
    }
}

/// Has a failure to write in `folder` name the variable, if that is where the folder came from.
pub(crate) fn while_recording(folder: &Path, mut error: Error) -> Error {
    if let Error::Io { action, path, .. } = &mut error
        && path.starts_with(folder)
        && env::raw("HALOCLINE_PREPARE").is_some_and(|named| named == folder)
    {
        *action = "record a kernel for HALOCLINE_PREPARE in";
    }
    error
}

/// The best kernel in `folder` for `recipe` on this CPU, or the reason that there is none.
/// A damaged library is an error: passing over it would hide it until the compiler is missing.
pub(crate) fn find(folder: &Path, recipe: &Recipe<'_>) -> Result<Result<CpuKernel, String>, Error> {
    let (general, constants) = recipe.stencil.constants_as_scalars();
    let general = Recipe::general(&general);
    let stencil_folder = stencil_folder(folder, &general);
    let listing = match fs::read_dir(&stencil_folder).and_then(Iterator::collect) {
        Ok(listing) => listing,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(error) => return Err(Error::io("list", stencil_folder, error)),
    };
    let exact = name_of(recipe);
    let mut reason =
        "no preparing run met this stencil; run the program once more with HALOCLINE_PREPARE"
            .to_owned();
    let mut usable = Vec::new();
    for library in listing {
        let name = library.file_name().to_string_lossy().into_owned();
        let form = name.split('-').next().unwrap_or_default();
        // A folder with no manifest is still being written.
        if ![exact.as_str(), GENERAL].contains(&form) || !library.path().join(MANIFEST).exists() {
            continue;
        }
        let manifest = Manifest::read(library.path())?;
        match manifest.refusal(Host::get()) {
            Some(refusal) => reason = format!("{refusal}; name this CPU in HALOCLINE_PREPARE_CPU"),
            None => usable.push((
                (
                    form == exact,
                    manifest.contents.target.needs.features.len(),
                    name,
                ),
                manifest,
            )),
        }
    }
    let Some(((is_exact, ..), best)) = usable.into_iter().max_by(|a, b| a.0.cmp(&b.0)) else {
        return Ok(Err(reason));
    };
    let wanted = if is_exact { recipe } else { &general };
    if !best.kernels().map(|(_, it)| it).eq([&wanted.signature]) {
        let why = "it holds another kernel than its name says; prepare it again";
        return Err(problem(&best.folder, why.to_owned()));
    }
    let kernel = Library::load(best)?.kernels.swap_remove(0);
    Ok(Ok(if is_exact {
        kernel
    } else {
        kernel.with_constants(&constants)
    }))
}
