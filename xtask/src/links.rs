//! Checks that the relative links of Markdown pages, and their anchors, lead somewhere.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::markdown::Page;

/// Fails with every link of `pages` that leads to nothing inside `root`.
pub fn check(root: &Path, pages: &[PathBuf]) -> Result<()> {
    let mut broken = Vec::new();
    for path in pages {
        for link in Page::read(path)?.links {
            if let Err(error) = follow(root, path, &link.target) {
                let page = path.strip_prefix(root).unwrap_or(path).display();
                broken.push(format!("{page}:{}: `{}`: {error}", link.line, link.target));
            }
        }
    }
    ensure!(broken.is_empty(), "{}", broken.join("\n"));
    Ok(())
}

fn follow(root: &Path, from: &Path, target: &str) -> Result<()> {
    if target.contains("://") {
        return Ok(());
    }
    let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
    let path = match file {
        "" => from.to_owned(),
        _ => from.parent().unwrap_or(root).join(file),
    };
    let path = path.canonicalize().context("no such file")?;
    ensure!(
        path.starts_with(root.canonicalize()?),
        "it leads out of {}",
        root.display()
    );
    if !anchor.is_empty() && is_page(&path) {
        let anchors = Page::read(&path)?.anchors;
        ensure!(
            anchors.iter().any(|known| known == anchor),
            "no such heading; there are {}",
            anchors.join(", ")
        );
    }
    Ok(())
}

fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace;

    #[test]
    fn a_link_needs_its_file_and_its_heading() {
        let docs = workspace::root().join("docs");
        for (target, complaint) in [
            ("#layers", ""),
            ("contributing.md#tests", ""),
            ("images", ""),
            ("https://docs.rs/mpi", ""),
            ("#tests", "no such heading"),
            ("contributing.md#layers", "no such heading"),
            ("absent.md", "no such file"),
            ("../README.md", "leads out"),
        ] {
            let verdict = follow(&docs, &docs.join("architecture.md"), target);
            let said = verdict.err().map(|e| e.to_string()).unwrap_or_default();
            assert_eq!(said.is_empty(), complaint.is_empty(), "{target}: {said}");
            assert!(said.contains(complaint), "{target}: {said}");
        }
    }
}
