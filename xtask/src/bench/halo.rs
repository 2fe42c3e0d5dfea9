//! `cargo xtask bench halo`: our halo exchange against PETSc's DMDA and NumPy with mpi4py.

use std::ffi::OsStr;
use std::process::Command;

use anyhow::{Result, ensure};

use super::measure::{Contender, Samples, alternate, build_ours, build_peer, peer_source, table};
use crate::mpi::{Mpi, Setup};
use crate::process;
use crate::python::Venv;
use crate::system::{self, Tool};

const PINS: [&str; 2] = ["mpi4py==4.1.2", "numpy==2.4.3"];
const RANKS: usize = 2;
/// Axes, cells along each on one rank, and the width of the halo.
const SHAPES: [[&str; 3]; 4] = [
    ["3", "32", "1"],
    ["3", "128", "1"],
    ["3", "128", "2"],
    ["2", "1024", "1"],
];

const PETSC: Tool = Tool {
    name: "PETSc built with Open MPI, known to pkg-config",
    packages: &["libpetsc-real-dev"],
    found: || petsc(&["--modversion"]).is_ok(),
};

/// What to measure, and how long.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The runs of each contender.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Only the rows whose name contains this.
    #[arg(long, default_value = "")]
    only: String,
}

fn petsc(query: &[&str]) -> Result<String> {
    process::stdout(Command::new("pkg-config").args(query).arg("PETSc"))
}

/// Runs the benchmark and prints its table.
pub fn run(args: &Args) -> Result<()> {
    system::require(&[system::LIBCLANG, Mpi::OpenMpi.tool(), PETSC])?;
    let ours = build_ours("halo", Some(Mpi::OpenMpi))?;
    let flags = petsc(&["--cflags", "--libs"])? + " -lm";
    let flags: Vec<&str> = flags.split_whitespace().collect();
    let dmda = build_peer(Mpi::OpenMpi.program("mpicc")?, "petsc_halo.c", &flags)?;
    let (python, script) = (
        Venv::with("halo", &PINS)?.interpreter(),
        peer_source("numpy_halo.py"),
    );
    let numpy = [python.as_os_str(), script.as_os_str()];
    let programs: [(&str, &[&OsStr], Option<&str>); 5] = [
        ("halocline", &[ours.as_os_str()], None),
        ("DMDA", &[dmda.as_os_str()], Some("global")),
        ("DMDA in place", &[dmda.as_os_str()], Some("local")),
        ("NumPy", &numpy, Some("general")),
        ("NumPy, slabs only", &numpy, Some("slab")),
    ];

    let mut rows = Vec::new();
    for (shape, stencil) in SHAPES
        .iter()
        .flat_map(|shape| [(shape, "box"), (shape, "star")])
    {
        let name = format!("{}^{}, width {}, {stencil}", shape[1], shape[0], shape[2]);
        if !name.contains(&args.only) {
            continue;
        }
        let mut contenders = Vec::new();
        for (name, program, mode) in programs {
            let mut command = Setup::OpenMpiDefault.mpirun(RANKS)?;
            command
                .args(program)
                .args(shape)
                .arg(stencil)
                .args(mode)
                .env("MPI4PY_MPIABI", "openmpi");
            contenders.push(Contender::new(name, command));
        }
        alternate(&mut contenders, args.rounds.into())?;
        let times = contenders
            .iter()
            .map(microseconds)
            .collect::<Result<Vec<_>>>()?;
        let ratio = |peers: &[Samples]| {
            let fastest = peers
                .iter()
                .min_by(|a, b| a.median().total_cmp(&b.median()));
            format!(
                "{:.1}",
                fastest.expect("there are peers").over(&times[0]).median()
            )
        };
        let columns = times.iter().map(|time| format!("{time:.1}"));
        rows.push(
            [name]
                .into_iter()
                .chain(columns)
                .chain([ratio(&times[1..4]), ratio(&times[4..])])
                .collect(),
        );
    }

    let names = programs.map(|(name, ..)| name);
    let header = [
        &["µs an exchange"],
        &names[..],
        &["Best general peer ÷ ours", "Slabs only ÷ ours"],
    ]
    .concat();
    println!(
        "{RANKS} ranks, Open MPI, PETSc {}, {}\n",
        petsc(&["--modversion"])?.trim(),
        PINS.join(", ")
    );
    println!("{}", table(&header, &rows));
    println!("DMDA's usual update also copies the owned cells, so its time grows with the volume.");
    Ok(())
}

fn microseconds(contender: &Contender) -> Result<Samples> {
    let ranks = contender.samples("ranks")?.median();
    ensure!(
        ranks == RANKS as f64,
        "{} ran on {ranks} ranks",
        contender.name()
    );
    contender.samples("us")
}
