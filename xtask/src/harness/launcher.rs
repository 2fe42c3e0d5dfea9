//! Starts the jobs of one check under one set-up.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::Job;
use crate::cargo::{Built, Program};
use crate::mpi::Setup;
use crate::process::{self, Env, Output};
use crate::workspace;

/// The handle through which a check starts its programs.
#[derive(Debug)]
pub struct Launcher<'a> {
    setup: Setup,
    built: &'a Built,
    env: &'a Env,
    folder: PathBuf,
}

impl<'a> Launcher<'a> {
    pub(crate) fn new(setup: Setup, built: &'a Built, env: &'a Env) -> Result<Self> {
        // Open MPI keeps sockets here, whose paths must be short, which rules out `target/`.
        let folder = std::env::temp_dir().join(format!("halocline-xtask-{}", std::process::id()));
        workspace::fresh_folder(&folder)?;
        Ok(Self {
            setup,
            built,
            env,
            folder,
        })
    }

    /// The set-up that jobs run under.
    pub fn setup(&self) -> Setup {
        self.setup
    }

    /// The working folder of the jobs. It starts empty and is removed after the check.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The bytes of a file that a job left in [`folder`](Self::folder).
    pub fn read(&self, file: impl AsRef<Path>) -> Result<Vec<u8>> {
        let path = self.folder.join(file);
        fs::read(&path).with_context(|| format!("reading {}", path.display()))
    }

    /// Where one of the check's programs lies.
    pub fn path(&self, program: &Program) -> Result<&Path> {
        self.built.path(program)
    }

    /// Runs `job`, and fails unless it ends as it must.
    pub fn run(&self, job: &Job) -> Result<Output> {
        job.judge(self.attempt(job)?)
    }

    /// Runs `job` and returns its output however it ends, even if killed at its limit.
    ///
    /// Each rank gets `EXPECTED_RANKS`, to hold its world size to, and `MPI_SETUP`.
    pub fn attempt(&self, job: &Job) -> Result<Output> {
        let program = self.path(job.program.as_ref().context("the job names no program")?)?;
        let mut command = match job.ranks {
            Some(ranks) => self.setup.mpirun(ranks)?,
            None => Command::new(program),
        };
        command
            .args(job.ranks.map(|_| program))
            .args(&job.args)
            .current_dir(&self.folder)
            .envs(self.setup.environment())
            .envs(self.env.iter().cloned())
            // Launchers that share a session folder race to create and remove it.
            .env("OMPI_MCA_orte_tmpdir_base", &self.folder)
            .env("EXPECTED_RANKS", job.ranks.unwrap_or(1).to_string())
            .env("MPI_SETUP", self.setup.to_string())
            .envs(job.env.iter().cloned());
        process::capture(&mut command, job.limit)
    }
}

impl Drop for Launcher<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}
