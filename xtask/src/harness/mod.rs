//! What multi-rank tests are made of: jobs, checks, and the launcher that runs them.

mod job;
mod launcher;
mod phases;

use anyhow::Result;

pub use self::job::Job;
pub use self::launcher::Launcher;
pub use self::phases::Phases;
pub use crate::cargo::Program;
pub use crate::mpi::Setup;
use crate::system::Tool;

/// The rank counts that each crate covers on [`Setup::OpenMpi`].
pub const RANK_COUNTS: [usize; 5] = [1, 2, 3, 4, 7];

/// What one crate needs and runs beyond `cargo test`.
#[derive(Debug)]
pub struct Suite {
    pub(crate) package: &'static str,
    pub(crate) tools: Vec<Tool>,
    pub(crate) cases: Vec<Case>,
}

impl Suite {
    /// An empty suite for `package`.
    pub fn new(package: &'static str) -> Self {
        Self {
            package,
            tools: Vec::new(),
            cases: Vec::new(),
        }
    }

    /// Has `tool` installed before any of the crate's tests run.
    pub fn needs(&mut self, tool: Tool) {
        self.tools.push(tool);
    }

    /// Adds a job. Unless it names a program, it runs the crate's test target `ranks`.
    pub fn job(&mut self, setup: Setup, mut job: Job) {
        let ranks = || Program::test(self.package, "ranks");
        let program = job.program.get_or_insert_with(ranks).clone();
        let name = job.to_string();
        self.check(setup, &name, &[program], move |launcher| {
            launcher.run(&job).map(drop)
        });
    }

    /// Adds a check that is free to launch `programs` as it likes and compare what they leave.
    pub fn check(
        &mut self,
        setup: Setup,
        name: &str,
        programs: &[Program],
        body: impl Fn(&Launcher) -> Result<()> + 'static,
    ) {
        self.cases.push(Case {
            name: format!("{} [{setup}] {name}", self.package),
            setup,
            programs: programs.to_vec(),
            body: Box::new(body),
        });
    }
}

type Body = dyn Fn(&Launcher) -> Result<()>;

/// A job or a check: one line of the report.
pub(crate) struct Case {
    pub name: String,
    pub setup: Setup,
    pub programs: Vec<Program>,
    pub body: Box<Body>,
}

impl std::fmt::Debug for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}
