//! Building a kernel library.

use std::fs;
use std::path::Path;

use halocline_codegen::{Stencil, Value};

use super::manifest::{Compiler, Contents, File, Item, MANIFEST, MANIFEST_BYTES, Manifest, Target};
use super::{Config, problem};
use crate::compiler::SHARED_OBJECT;
use crate::files::{self, replace};
use crate::recipe::{Printed, Recipe};
use crate::{Error, Jit};

/// The kernels that are to go into one [`Library`](crate::Library).
#[derive(Clone, Debug, Default)]
pub struct LibraryBuilder {
    kernels: Vec<(Config, Stencil, Defaults)>,
}

type Defaults = Vec<(String, Value)>;

impl LibraryBuilder {
    /// A builder with no kernels.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a kernel for arrays of any strides.
    pub fn add(&mut self, config: impl Into<Config>, stencil: &Stencil) -> &mut Self {
        self.add_with_defaults(config, stencil, &[])
    }

    /// Adds a kernel, with values for scalars that a call may then leave out.
    pub fn add_with_defaults(
        &mut self,
        config: impl Into<Config>,
        stencil: &Stencil,
        defaults: &[(&str, Value)],
    ) -> &mut Self {
        let defaults = defaults
            .iter()
            .map(|&(name, value)| (name.to_owned(), value));
        self.kernels
            .push((config.into(), stencil.clone(), defaults.collect()));
        self
    }

    /// Compiles the kernels for the CPU of `jit`, which need not be this machine's, and writes
    /// the library into `folder`. An older library there is replaced only once the new one is
    /// whole, and other files are left alone.
    ///
    /// # Errors
    /// There are no kernels; two share a configuration; a default fits no scalar; the compiler
    /// fails; the manifest would pass 64 MiB; or `folder` cannot be written, or has a
    /// `manifest.json` that belongs to something else.
    pub fn build(&self, jit: &Jit, folder: impl AsRef<Path>) -> Result<Manifest, Error> {
        let folder = folder.as_ref();
        let mut recipes: Vec<(Config, Recipe<'_>)> = Vec::new();
        for (config, stencil, defaults) in &self.kernels {
            if recipes.iter().any(|(earlier, _)| earlier == config) {
                return Err(problem(
                    folder,
                    format!("two kernels have the configuration {config}"),
                ));
            }
            let mut recipe = Recipe::general(stencil);
            for (name, value) in defaults {
                recipe.signature.set_default(name, *value)?;
            }
            recipes.push((config.clone(), recipe));
        }
        if recipes.is_empty() {
            return Err(problem(
                folder,
                "it has no kernels; add one before building".to_owned(),
            ));
        }

        let older = Manifest::read(folder).ok();
        if older.is_none() && is_foreign(&folder.join(MANIFEST)) {
            return Err(problem(
                folder,
                format!("{MANIFEST} belongs to something else; choose another folder"),
            ));
        }
        let manifest = write(jit, &recipes, folder)?;
        for old in older.iter().flat_map(|older| older.contents.files()) {
            if manifest.contents.files().all(|new| new.file != old.file) {
                let _ = fs::remove_file(folder.join(&old.file));
            }
        }
        Ok(manifest)
    }
}

/// Whether `path` holds sound JSON that is no library's manifest. A damaged one may be replaced.
fn is_foreign(path: &Path) -> bool {
    let document = files::read(path, MANIFEST_BYTES)
        .ok()
        .and_then(|text| serde_json::from_slice(&text).ok());
    document.is_some_and(|document: serde_json::Value| {
        document
            .get("format")
            .and(document.get("kernels"))
            .is_none()
    })
}

/// Builds the library and writes its files, the manifest last. Processes may do so at once.
pub(super) fn write(
    jit: &Jit,
    recipes: &[(Config, Recipe<'_>)],
    folder: &Path,
) -> Result<Manifest, Error> {
    let toolchain = jit.toolchain()?;
    let (mut kernels, mut sources) = (Vec::new(), Vec::new());
    for (index, (config, recipe)) in recipes.iter().enumerate() {
        let Printed { source, symbol } =
            recipe.print_as(&format!("kernel{index}"), toolchain.needs().vector_bytes());
        kernels.push(Item {
            config: config.clone(),
            symbol,
            source: File::new(&format!("kernel{index}"), "c", source.as_bytes()),
            signature: recipe.signature.clone(),
        });
        sources.push(source);
    }
    let sources: Vec<_> = sources.iter().map(String::as_str).collect();
    let entry = toolchain.shared_object(&sources, jit.cache())?;
    let object = entry.file(SHARED_OBJECT)?;
    let contents = Contents {
        target: Target {
            os: std::env::consts::OS.to_owned(),
            cpu: jit.cpu().unwrap_or("native").to_owned(),
            needs: toolchain.needs().clone(),
        },
        compiler: Compiler {
            version: toolchain.version().to_owned(),
            flags: toolchain.flags(),
        },
        library: File::new("kernels", "so", object),
        kernels,
    };

    let text = contents.to_text();
    if text.len() as u64 > MANIFEST_BYTES {
        let bytes = text.len();
        let why = format!(
            "its manifest would take {bytes} bytes, but the limit is {MANIFEST_BYTES}; build several libraries"
        );
        return Err(problem(folder, why));
    }
    fs::create_dir_all(folder).map_err(|error| Error::io("make", folder, error))?;
    let bytes = std::iter::once(object).chain(sources.iter().map(|source| source.as_bytes()));
    for (file, bytes) in contents.files().zip(bytes) {
        replace(folder, &file.file, bytes)?;
    }
    replace(folder, MANIFEST, text.as_bytes())?;
    Ok(Manifest {
        folder: folder.to_owned(),
        contents,
    })
}
