//! One start of a program on some ranks, and how it must end.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::cargo::Program;
use crate::process::{Env, Output};

/// One start of a program. It must exit with 0 within 120 s, unless told otherwise.
#[derive(Clone, Debug)]
#[must_use]
pub struct Job {
    pub(super) ranks: Option<usize>,
    pub(super) program: Option<Program>,
    pub(super) args: Vec<OsString>,
    pub(super) env: Env,
    pub(super) limit: Duration,
    must_fail: bool,
    exit_code: Option<i32>,
    stderr: Vec<String>,
}

impl Job {
    /// A job of `ranks` ranks under `mpirun`.
    pub fn ranks(ranks: usize) -> Self {
        Self {
            ranks: Some(ranks),
            ..Self::alone()
        }
    }

    /// One process, started with no launcher.
    pub fn alone() -> Self {
        Self {
            ranks: None,
            program: None,
            args: Vec::new(),
            env: Env::new(),
            limit: Duration::from_secs(120),
            must_fail: false,
            exit_code: None,
            stderr: Vec::new(),
        }
    }

    /// The program to start.
    pub fn program(mut self, program: &Program) -> Self {
        self.program = Some(program.clone());
        self
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Sets a variable on every rank. It overrides the set-up's own, such as `OMPI_MCA_osc`.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// The seconds after which the job is killed and counts as failed.
    pub fn limit(mut self, seconds: u64) -> Self {
        self.limit = Duration::from_secs(seconds);
        self
    }

    /// The job must end by itself within `seconds`, with a non-zero status, having printed each of
    /// `texts` on standard error.
    pub fn fails(mut self, seconds: u64, texts: &[&str]) -> Self {
        self.must_fail = true;
        self.stderr = texts.iter().map(|&text| text.to_owned()).collect();
        self.limit(seconds)
    }

    /// The exact status that a job which [`fails`](Self::fails) must exit with.
    pub fn exit_code(mut self, code: i32) -> Self {
        self.exit_code = Some(code);
        self
    }

    /// Passes `output` on if the job ended as it must.
    pub(super) fn judge(&self, output: Output) -> Result<Output> {
        let Some(status) = output.status.filter(|_| self.must_fail) else {
            return output.success();
        };
        let absent = self
            .stderr
            .iter()
            .find(|text| !output.stderr.contains(*text));
        let complaint = match (self.exit_code, absent) {
            _ if status.success() => "succeeded, but must fail".to_owned(),
            (Some(code), _) if status.code() != Some(code) => {
                format!("must exit with {code}, but ended with {status}")
            }
            (_, Some(text)) => format!("failed without printing {text:?}"),
            _ => return Ok(output),
        };
        bail!("{complaint}\n{}", output.transcript())
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ranks {
            Some(ranks) => write!(f, "-n {ranks}")?,
            None => write!(f, "alone")?,
        }
        for (name, value) in &self.env {
            write!(f, " {name}={}", value.display())?;
        }
        if let Some(program) = &self.program {
            write!(f, " {}", program.name())?;
        }
        for arg in &self.args {
            write!(f, " {}", arg.display())?;
        }
        if self.must_fail {
            write!(f, " (must fail)")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use super::*;

    #[test]
    fn a_job_passes_only_if_it_ends_as_it_must() {
        let plain = Job::ranks(2);
        let failing = Job::ranks(2).fails(10, &["rank 1", "boom"]);
        let exact = failing.clone().exit_code(3);
        for (job, code, stderr, complaint) in [
            (&plain, Some(0), "", ""),
            (&plain, Some(1), "", "failed"),
            (&plain, None, "", "time limit"),
            (&failing, Some(1), "rank 1: boom", ""),
            (&failing, Some(0), "rank 1: boom", "must fail"),
            (&failing, Some(1), "rank 1", "without printing \"boom\""),
            (&failing, None, "rank 1: boom", "time limit"),
            (&exact, Some(3), "rank 1: boom", ""),
            (&exact, Some(1), "rank 1: boom", "must exit with 3"),
        ] {
            let verdict = job.judge(Output {
                command: String::new(),
                status: code.map(|code| ExitStatus::from_raw(code << 8)),
                stdout: String::new(),
                stderr: stderr.into(),
                elapsed: Duration::ZERO,
            });
            let said = verdict.err().map(|e| e.to_string()).unwrap_or_default();
            assert_eq!(said.is_empty(), complaint.is_empty(), "{job}: {said}");
            assert!(said.contains(complaint), "{job}: {said}");
        }
    }
}
