//! The two MPI libraries we test on, and the ways to launch a job on each.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fmt};

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::process::which;
use crate::system::Tool;

/// An MPI library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mpi {
    /// Open MPI.
    OpenMpi,
    /// MPICH.
    Mpich,
}

impl Mpi {
    /// The suffix of its programs on Debian, and the name of its folder under `target/`.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenMpi => "openmpi",
            Self::Mpich => "mpich",
        }
    }

    /// Its system packages.
    pub fn tool(self) -> Tool {
        match self {
            Self::OpenMpi => Tool {
                name: "Open MPI with its headers",
                packages: &["libopenmpi-dev", "openmpi-bin"],
                found: || Self::OpenMpi.program("mpicc").is_ok(),
            },
            Self::Mpich => Tool {
                name: "MPICH with its headers (or leave it out with --setup)",
                packages: &["libmpich-dev", "mpich"],
                found: || Self::Mpich.program("mpicc").is_ok(),
            },
        }
    }

    /// This library's `mpicc` or `mpirun`, whichever library the plain name stands for.
    pub fn program(self, program: &str) -> Result<PathBuf> {
        let name = self.name();
        if let Some(path) = which(&format!("{program}.{name}")) {
            return Ok(path);
        }
        let banner = match self {
            Self::OpenMpi => "Open MPI",
            Self::Mpich => "HYDRA",
        };
        let is_ours = |folder: &PathBuf| {
            let version = Command::new(folder.join("mpirun"))
                .arg("--version")
                .output();
            version.is_ok_and(|output| String::from_utf8_lossy(&output.stdout).contains(banner))
        };
        env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .chain([PathBuf::from(format!("/usr/lib64/{name}/bin"))])
            .filter(|folder| folder.join(program).is_file())
            .find(is_ours)
            .map(|folder| folder.join(program))
            .with_context(|| format!("the `{program}` of {name} is not on the PATH"))
    }
}

/// A library with launch settings. All of them keep traffic on shared memory or loopback.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Setup {
    /// Open MPI on shared memory, with unbound ranks that yield when idle.
    #[value(name = "openmpi")]
    OpenMpi,
    /// Open MPI with its own choice of components and binding.
    #[value(name = "openmpi-default")]
    OpenMpiDefault,
    /// Open MPI over loopback TCP, as if on a network.
    #[value(name = "openmpi-tcp")]
    OpenMpiTcp,
    /// MPICH on shared memory. It polls without yielding: keep jobs above 2 ranks short.
    Mpich,
    /// MPICH over loopback TCP, as if each rank had its own node.
    MpichTcp,
}

impl Setup {
    /// The library that programs must be built against.
    pub fn mpi(self) -> Mpi {
        match self {
            Self::OpenMpi | Self::OpenMpiDefault | Self::OpenMpiTcp => Mpi::OpenMpi,
            Self::Mpich | Self::MpichTcp => Mpi::Mpich,
        }
    }

    /// The launcher for `ranks` ranks. The caller adds the program and its arguments.
    pub fn mpirun(self, ranks: usize) -> Result<Command> {
        let mut command = Command::new(self.mpi().program("mpirun")?);
        command.envs(self.environment());
        match self {
            Self::OpenMpi | Self::OpenMpiTcp => {
                command.args(["--oversubscribe", "--bind-to", "none"])
            }
            Self::OpenMpiDefault => command.arg("--oversubscribe"),
            Self::Mpich | Self::MpichTcp => {
                command.args(["-hosts", "127.0.0.1", "-iface", LOOPBACK])
            }
        };
        command.args(["-n", &ranks.to_string()]);
        Ok(command)
    }

    /// The settings, as variables, so that they also reach a program started with no launcher.
    pub fn environment(self) -> Vec<(&'static str, &'static str)> {
        let mut variables = match self.mpi() {
            Mpi::OpenMpi => vec![
                ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
                ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
                ("OMPI_MCA_oob_tcp_if_include", LOOPBACK),
                ("OMPI_MCA_btl_tcp_if_include", LOOPBACK),
            ],
            Mpi::Mpich => vec![],
        };
        variables.extend_from_slice(match self {
            Self::OpenMpi => &[
                ("OMPI_MCA_pml", "ob1"),
                ("OMPI_MCA_btl", "self,vader"),
                ("OMPI_MCA_osc", "sm"),
                ("OMPI_MCA_mpi_yield_when_idle", "1"),
            ],
            Self::OpenMpiTcp => &[
                ("OMPI_MCA_pml", "ob1"),
                ("OMPI_MCA_btl", "self,tcp"),
                ("OMPI_MCA_osc", "pt2pt"),
                ("OMPI_MCA_mpi_yield_when_idle", "1"),
            ],
            Self::OpenMpiDefault | Self::Mpich => &[],
            Self::MpichTcp => &[
                ("MPIR_CVAR_NOLOCAL", "1"),
                ("UCX_TLS", "tcp,self"),
                ("UCX_NET_DEVICES", LOOPBACK),
            ],
        });
        variables
    }
}

const LOOPBACK: &str = if cfg!(target_os = "linux") {
    "lo"
} else {
    "lo0"
};

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.to_possible_value().expect("no set-up is hidden");
        f.pad(value.get_name())
    }
}
