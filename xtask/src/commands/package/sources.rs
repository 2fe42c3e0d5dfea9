//! The two places that an outside project can take our crates from.

use std::fmt::Write;
use std::process::Command;

use anyhow::Result;

use super::project::Site;
use crate::cargo::Cargo;
use crate::{process, system, workspace};

/// Where a project gets our crates.
#[derive(Debug)]
pub enum Source {
    /// The unpacked `.crate` files, which stand in for those of the registry.
    Packages,
    /// The repository at this URL.
    Git(String),
}

impl Source {
    /// Runs `cargo package`, and unpacks what it makes.
    pub fn packages(site: &Site) -> Result<Self> {
        let cargo = Cargo::new(None)?;
        process::run(cargo.command("fetch").args(["--quiet", "--locked"]))?;
        let names = (site.published.iter()).map(|package| format!("--package={}", package.name));
        // The projects build the packages, so cargo need not.
        let flags = ["--quiet", "--no-verify", "--allow-dirty", "--offline"];
        process::run(cargo.command("package").args(flags).args(names))?;
        for package in &site.published {
            let file = format!("package/{}-{}.crate", package.name, package.version);
            // A package's files have a fixed date, by which cargo would take an old build for fresh.
            let mut tar = Command::new("tar");
            tar.arg("-xzmf").arg(workspace::target().join(file));
            process::stdout(tar.current_dir(&site.folder))?;
        }
        Ok(Self::Packages)
    }

    /// Commits the working tree to a new repository under `target/`. The checkout's is not touched.
    pub fn git() -> Result<Self> {
        system::require(&[system::GIT])?;
        let folder = workspace::target().join("snapshot.git");
        workspace::fresh_folder(&folder)?;
        let git = |args: &[&str]| {
            let mut git = Command::new("git");
            // No hooks, signing or filters of the user's, and no index of a hook that runs us.
            git.env_clear().envs([
                ("PATH", std::env::var_os("PATH").unwrap_or_default()),
                ("GIT_CONFIG_NOSYSTEM", "1".into()),
                ("GIT_DIR", folder.clone().into()),
                ("GIT_WORK_TREE", workspace::root().into()),
            ]);
            // The same tree gives the same commit, which cargo has then built already.
            for role in ["AUTHOR", "COMMITTER"] {
                git.env(format!("GIT_{role}_NAME"), "xtask")
                    .env(format!("GIT_{role}_EMAIL"), "")
                    .env(format!("GIT_{role}_DATE"), "2020-01-01T00:00:00Z");
            }
            process::stdout(git.current_dir(workspace::root()).args(args))
        };
        git(&["init", "--quiet", "--initial-branch=main"])?;
        git(&["add", "--all"])?;
        git(&["commit", "--quiet", "--message=The working tree"])?;
        Ok(Self::Git(format!("file://{}", folder.display())))
    }

    /// `table`, a `[dependencies]` table that asks the registry, turned to this source.
    pub fn redirect(&self, site: &Site, table: &str) -> String {
        match self {
            Self::Packages => {
                let mut text = format!("{table}\n[patch.crates-io]\n");
                for package in &site.published {
                    let (name, path) = (&package.name, site.unpacked(package));
                    let _ = writeln!(text, "{name} = {{ path = {path:?} }}");
                }
                text
            }
            Self::Git(url) => {
                let line = |line: &str| match line.split_once(" = ") {
                    Some((name, value)) if site.is_ours(name) => match value.strip_prefix('{') {
                        Some(rest) => format!("{name} = {{ git = {url:?},{rest}\n"),
                        None => format!("{name} = {{ git = {url:?}, version = {value} }}\n"),
                    },
                    _ => format!("{line}\n"),
                };
                table.lines().map(line).collect()
            }
        }
    }

    /// Whether `origin`, as `cargo tree` prints it, is this source.
    pub fn is_origin(&self, site: &Site, origin: &str) -> bool {
        match self {
            Self::Packages => origin.contains(&*site.folder.to_string_lossy()),
            Self::Git(_) => origin.contains("(file://"),
        }
    }
}
