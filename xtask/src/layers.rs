//! Holds the crate graph to the tree drawn in `docs/architecture.md`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use crate::markdown::Page;
use crate::workspace::{self, Package};

const PAGE: &str = "docs/architecture.md";

/// Libraries that need more than Rust to build, and the layer that brings each in. Only that layer
/// and those above it may use the library.
const SYSTEM_LIBRARIES: &[(&str, &str)] = &[("mpi", "halocline-rma"), ("cust", "halocline-tensor")];

/// One line of the drawing.
#[derive(Debug)]
struct Layer {
    name: String,
    /// The column of its name.
    indent: usize,
    /// The crate that it hangs from.
    parent: Option<String>,
    /// Those in its `[feature a]` or `[features a, b]`. With none, it has those of its children.
    features: BTreeSet<String>,
    /// Whether the line says `(always MPI)`.
    always_mpi: bool,
    /// Whether the line does not say `unpublished`.
    published: bool,
}

/// The drawn tree of crates.
#[derive(Debug)]
pub struct Layers(Vec<Layer>);

impl Layers {
    /// Reads the first `text` block of the architecture page.
    pub fn read() -> Result<Self> {
        let blocks = Page::read(&workspace::root().join(PAGE))?.blocks;
        let drawing = blocks.iter().find(|block| block.language == "text");
        let drawing = drawing.with_context(|| format!("{PAGE} has no `text` block"))?;
        Ok(Self::parse(&drawing.code))
    }

    fn parse(drawing: &str) -> Self {
        let mut layers: Vec<Layer> = Vec::new();
        for line in drawing.lines() {
            let text = line.trim_start_matches([' ', '│', '├', '└', '─']);
            let Some(name) = text.split_whitespace().next() else {
                continue;
            };
            let indent = line.chars().count() - text.chars().count();
            let parent = layers.iter().rfind(|layer| layer.indent < indent);
            let listed = text.split_once("[feature").map_or("", |(_, rest)| rest);
            let listed = listed.split(']').next().unwrap_or_default();
            let features = listed.split([' ', ',']).skip(1).filter(|f| !f.is_empty());
            layers.push(Layer {
                name: name.to_owned(),
                indent,
                parent: parent.map(|layer| layer.name.clone()),
                features: features.map(str::to_owned).collect(),
                always_mpi: text.contains("(always MPI)"),
                published: !text.contains("unpublished"),
            });
        }
        Self(layers)
    }

    /// Whether `lower` is `upper`, or hangs from it by any number of steps.
    pub fn is_within(&self, lower: &str, upper: &str) -> bool {
        let parent = self.get(lower).and_then(|layer| layer.parent.as_deref());
        lower == upper || parent.is_some_and(|parent| self.is_within(parent, upper))
    }

    /// Fails with every way in which `packages` differ from the drawing.
    pub fn check(&self, packages: &[Package]) -> Result<()> {
        let breaches = self.breaches(packages);
        ensure!(
            breaches.is_empty(),
            "the crates differ from the drawing in {PAGE}:\n  {}",
            breaches.join("\n  ")
        );
        Ok(())
    }

    fn get(&self, name: &str) -> Option<&Layer> {
        self.0.iter().find(|layer| layer.name == name)
    }

    fn breaches(&self, packages: &[Package]) -> Vec<String> {
        let find = |name: &str| packages.iter().find(|package| package.name == name);
        let mut found = Vec::new();
        for Layer { name, parent, .. } in &self.0 {
            if find(name).is_none() {
                found.push(format!("{name} is drawn, but does not exist"));
            }
            if let Some(parent) = parent.as_deref().and_then(find)
                && !parent.dependencies.iter().any(|used| used.name == *name)
            {
                let parent = &parent.name;
                found.push(format!("{parent} is drawn on {name}, but does not use it"));
            }
        }
        for package in packages {
            let drawn = self.get(&package.name).filter(|layer| layer.published);
            match (drawn, package.published) {
                (Some(layer), true) => {
                    found.extend(self.features(layer, package));
                    found.extend(self.edges(layer, package, packages));
                }
                (Some(_), false) => found.push(format!("{} is not published", package.name)),
                (None, true) => found.push(format!("{} is not one of the layers", package.name)),
                (None, false) => {}
            }
        }
        found
    }

    fn edges(&self, layer: &Layer, package: &Package, packages: &[Package]) -> Vec<String> {
        let (name, mut found) = (&layer.name, Vec::new());
        for dependency in &package.dependencies {
            let used = dependency.name.as_str();
            let library = SYSTEM_LIBRARIES.iter().find(|library| library.0 == used);
            let allowed = match library {
                Some(&(_, owner)) => self.is_within(owner, name),
                None => self.is_within(used, name) || !packages.iter().any(|p| p.name == used),
            };
            let heavy = library.is_some() || self.get(used).is_some_and(|it| it.always_mpi);
            if !allowed {
                found.push(format!("{name} must not depend on {used}"));
            } else if heavy && !layer.always_mpi && !dependency.optional {
                found.push(format!("{name} must keep {used} behind a feature"));
            }
        }
        found
    }

    fn features(&self, layer: &Layer, package: &Package) -> Option<String> {
        let (name, mut drawn) = (&layer.name, layer.features.clone());
        if drawn.is_empty() {
            let children = self.0.iter().filter(|it| it.parent.as_ref() == Some(name));
            drawn.extend(children.flat_map(|child| child.features.clone()));
        }
        let declared: BTreeSet<_> = package.features.iter().cloned().collect();
        if !package.default_features.is_empty() {
            return Some(format!("{name} must have no default features"));
        }
        (declared != drawn).then(|| format!("{name} has the features {declared:?}, not {drawn:?}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::Dependency;

    const DRAWING: &str = "\
top                      all
├─ left                  ranks   [features mpi, tcp]
│  └─ halocline-rma      locks   (always MPI)
└─ right                 kernels [feature cuda]
tool                     unpublished
";

    fn depend(package: &mut Package, name: &str, optional: bool) {
        let name = name.to_owned();
        package.dependencies.push(Dependency { name, optional });
    }

    /// The crates of the drawing, in its order.
    fn as_drawn() -> Vec<Package> {
        let names = ["top", "left", "halocline-rma", "right", "tool"];
        let mut all = Vec::from(names.map(|name| Package {
            name: name.into(),
            published: name != "tool",
            ..Package::default()
        }));
        all[0].features = vec!["cuda".into(), "mpi".into(), "tcp".into()];
        all[1].features = vec!["mpi".into(), "tcp".into()];
        all[3].features = vec!["cuda".into()];
        depend(&mut all[0], "left", false);
        depend(&mut all[0], "right", false);
        depend(&mut all[1], "halocline-rma", true);
        depend(&mut all[2], "mpi", false);
        all
    }

    #[test]
    fn each_difference_from_the_drawing_is_a_breach() {
        type Change = fn(&mut Vec<Package>);
        let cases: [(Change, &str); 15] = [
            (|_| (), ""),
            (|p| depend(&mut p[0], "halocline-rma", true), ""),
            (|p| depend(&mut p[3], "thiserror", false), ""),
            (|p| depend(&mut p[1], "mpi", true), ""),
            (|p| depend(&mut p[1], "mpi", false), "behind a feature"),
            (|p| p[1].dependencies[0].optional = false, "behind a"),
            (|p| depend(&mut p[1], "right", false), "must not depend"),
            (|p| depend(&mut p[3], "top", true), "must not depend"),
            (|p| depend(&mut p[3], "mpi", true), "must not depend"),
            (|p| p[1].dependencies.clear(), "does not use it"),
            (|p| p[1].features.clear(), "has the features"),
            (|p| p[1].default_features.push("mpi".into()), "no default"),
            (|p| p[3].published = false, "is not published"),
            (|p| p[4].published = true, "not one of the layers"),
            (|p| p.truncate(4), "does not exist"),
        ];
        for (index, (change, breach)) in cases.into_iter().enumerate() {
            let mut packages = as_drawn();
            change(&mut packages);
            let found = Layers::parse(DRAWING).breaches(&packages).join("\n");
            assert_eq!(found.is_empty(), breach.is_empty(), "case {index}: {found}");
            assert!(found.contains(breach), "case {index}: {found}");
        }
    }
}
