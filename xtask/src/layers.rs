//! Holds the crate graph to the layers of `docs/architecture.md`.

use anyhow::{Result, ensure};

use crate::workspace::Package;

/// Each published crate, and the crates right under it.
const LAYERS: &[(&str, &[&str])] = &[
    ("halocline", &["halocline-sim"]),
    ("halocline-sim", &["halocline-domain", "halocline-jit"]),
    ("halocline-domain", &["halocline-rma"]),
    ("halocline-rma", &[]),
    ("halocline-jit", &["halocline-codegen", "halocline-tensor"]),
    ("halocline-codegen", &[]),
    ("halocline-tensor", &[]),
];

/// Libraries that need more than Rust to build, and the layer that brings each in. Only that layer
/// and those above it may use the library.
const SYSTEM_LIBRARIES: &[(&str, &str)] = &[("mpi", "halocline-rma"), ("cust", "halocline-tensor")];

/// The one published crate that cannot be built without a system library.
const ALWAYS_MPI: &str = "halocline-rma";

/// Fails with every breach of the layers among `packages`.
pub fn check(packages: &[Package]) -> Result<()> {
    let breaches = breaches(packages);
    ensure!(breaches.is_empty(), "{}", breaches.join("\n"));
    Ok(())
}

fn is_above(upper: &str, lower: &str) -> bool {
    let under = LAYERS.iter().filter(|l| l.0 == upper).flat_map(|l| l.1);
    under
        .into_iter()
        .any(|&next| next == lower || is_above(next, lower))
}

fn breaches(packages: &[Package]) -> Vec<String> {
    let mut found = Vec::new();
    for package in packages.iter().filter(|package| package.published) {
        let name = package.name.as_str();
        if !LAYERS.iter().any(|layer| layer.0 == name) {
            found.push(format!("{name} is published but is not one of the layers"));
        }
        if !package.default_features.is_empty() {
            found.push(format!("{name} must have no default features"));
        }
        for dependency in &package.dependencies {
            let used = dependency.name.as_str();
            let library = SYSTEM_LIBRARIES.iter().find(|library| library.0 == used);
            let allowed = match library {
                Some(&(_, layer)) => name == layer || is_above(name, layer),
                None => is_above(name, used) || !packages.iter().any(|p| p.name == used),
            };
            let must_be_optional = name != ALWAYS_MPI && (library.is_some() || used == ALWAYS_MPI);
            if !allowed {
                found.push(format!("{name} must not depend on {used}"));
            } else if must_be_optional && !dependency.optional {
                found.push(format!("{name} must keep {used} behind a feature"));
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::Dependency;

    fn with_edge(from: &str, to: &str, optional: bool) -> Vec<String> {
        let package = |&(name, _): &(&str, _)| Package {
            name: name.into(),
            published: true,
            dependencies: Vec::from_iter((name == from).then(|| Dependency {
                name: to.into(),
                optional,
            })),
            ..Package::default()
        };
        breaches(&LAYERS.iter().map(package).collect::<Vec<_>>())
    }

    #[test]
    fn only_downward_edges_pass() {
        for (from, to, optional, breach) in [
            ("halocline-sim", "halocline-codegen", false, ""),
            ("halocline-codegen", "thiserror", false, ""),
            ("halocline-rma", "mpi", false, ""),
            ("halocline-domain", "mpi", true, ""),
            ("halocline-domain", "mpi", false, "behind a feature"),
            (
                "halocline-domain",
                "halocline-rma",
                false,
                "behind a feature",
            ),
            (
                "halocline-domain",
                "halocline-jit",
                false,
                "must not depend",
            ),
            ("halocline-tensor", "halocline-jit", true, "must not depend"),
            ("halocline-codegen", "cust", true, "must not depend"),
        ] {
            let found = with_edge(from, to, optional).join("\n");
            assert_eq!(
                found.is_empty(),
                breach.is_empty(),
                "{from} -> {to}: {found}"
            );
            assert!(found.contains(breach), "{from} -> {to}: {found}");
        }
    }
}
