//! `cargo xtask package`: packages the published crates, and uses them as an outside project would.

mod contents;
mod programs;
mod project;
mod sources;

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use self::programs::Sample;
use self::project::{Project, Site};
use self::sources::Source;
use crate::cargo::Cargo;
use crate::harness::Phases;
use crate::layers::Layers;
use crate::workspace::{self, Package};

/// Third-party crates that public signatures use.
const IN_SIGNATURES: [&str; 4] = ["bytemuck", "cust", "mpi", "ndarray"];

/// Runs the command. It takes the working tree as it is, committed or not.
pub fn run() -> Result<()> {
    let mut published = workspace::packages()?;
    published.retain(|package| package.published);
    let samples = programs::all(&published)?;

    let mut phases = Phases::default();
    let Some(site) = phases.run("set-up", || set_up(&published)) else {
        return phases.finish();
    };
    if let Some(source) = phases.run("cargo package", || Source::packages(&site)) {
        phases.run("what the packages hold", || {
            let check = |package| contents::check(package, &site.unpacked(package));
            each(&published, |package| package.name.clone(), check)
        });
        phases.run("programs, from the packages", || {
            run_all(&site, &source, &samples)
        });
        phases.run("every combination of features", || {
            combinations(&site, &source)
        });
    }
    phases.run("programs, from git", || {
        run_all(&site, &Source::git()?, &samples)
    });
    phases
        .finish()
        .with_context(|| format!("the projects are left in {}", site.folder.display()))?;
    Ok(fs::remove_dir_all(&site.folder)?)
}

fn set_up(published: &[Package]) -> Result<Site> {
    // The same name on each run, so that a new build takes the place of the last under `target/`.
    let mut hasher = DefaultHasher::new();
    workspace::target().hash(&mut hasher);
    let folder = std::env::temp_dir().join(format!("halocline-package-{:x}", hasher.finish()));
    workspace::fresh_folder(&folder)?;
    Ok(Site {
        folder,
        cargo: Cargo::for_all_features(published)?,
        layers: Layers::read()?,
        published: published.to_vec(),
    })
}

/// Checks and reports each of `items`, carrying on after one fails.
fn each<'a, T>(
    items: &'a [T],
    name: impl Fn(&T) -> String,
    check: impl Fn(&'a T) -> Result<()>,
) -> Result<()> {
    let mut failed = Vec::new();
    for item in items {
        let began = Instant::now();
        eprint!("{} ... ", name(item));
        match check(item) {
            Ok(()) => eprintln!("ok ({:.1} s)", began.elapsed().as_secs_f64()),
            Err(error) => {
                eprintln!("FAILED\n{error:#}\n");
                failed.push(name(item));
            }
        }
    }
    ensure!(failed.is_empty(), "these failed: {}", failed.join("; "));
    Ok(())
}

fn run_all(site: &Site, source: &Source, samples: &[Sample]) -> Result<()> {
    let name = |sample: &Sample| sample.name.clone();
    each(samples, name, |sample| sample.run(site, source))
}

/// Checks each crate with each set of its features but the empty one, which its README has built.
fn combinations(site: &Site, source: &Source) -> Result<()> {
    let mut cases = Vec::new();
    for package in &site.published {
        for set in 1..1u32 << package.features.len() {
            let all = package.features.iter().enumerate();
            let chosen = all.filter(|(bit, _)| set >> bit & 1 == 1);
            cases.push((package, Vec::from_iter(chosen.map(|(_, name)| name))));
        }
    }
    let name = |(package, features): &(&Package, _)| format!("{} {features:?}", package.name);
    each(&cases, name, |(package, features)| {
        let (name, version) = (&package.name, &package.version);
        let table = format!(
            "[dependencies]\n{name} = {{ version = \"{version}\", features = {features:?} }}\n"
        );
        let label = Vec::from_iter(features.iter().map(|feature| feature.as_str())).join("-");
        let project = Project::new(site, source, &format!("{name}-{label}"), &table)?;
        let used = project.check_layers(package)?;
        let imports = match name.as_str() {
            programs::UMBRELLA => re_exports(&used),
            _ => String::new(),
        };
        project.check(&format!("{imports}fn main() {{}}\n"))
    })
}

/// Imports through the umbrella each crate among `used` that it must re-export.
fn re_exports(used: &[String]) -> String {
    let names = used.iter().filter_map(|name| {
        let foreign = IN_SIGNATURES.iter().copied().find(|known| known == name);
        name.strip_prefix("halocline-").or(foreign)
    });
    let names = Vec::from_iter(names).join(", ");
    format!("pub use halocline::{{{names}}};\n")
}
