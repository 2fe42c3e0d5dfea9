//! `cargo xtask bench sync`: our counter and mutex against mpi4py's, on 2 ranks of one node.

use std::ffi::OsStr;

use anyhow::{Result, ensure};

use super::measure::{Contender, alternate, build_ours, peer_source, table};
use crate::mpi::{Mpi, Setup};
use crate::python::Venv;
use crate::system;

const MPI4PY: &str = "mpi4py==4.1.2";
const RANKS: usize = 2;
const MEASURES: [(&str, &str); 3] = [
    ("Counter", "counter_us"),
    ("Free mutex", "mutex_us"),
    ("Contended mutex", "contended_us"),
];

/// How long to measure.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The runs of each contender.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

/// Runs the benchmark and prints its table.
pub fn run(args: &Args) -> Result<()> {
    system::require(&[system::COMPILERS, system::LIBCLANG, Mpi::OpenMpi.tool()])?;
    let ours = build_ours("sync", Some(Mpi::OpenMpi))?;
    let python = Venv::with("mpi4py-sync", &[MPI4PY])?.interpreter();
    let script = peer_source("mpi4py_sync.py");
    let (rma, peer) = (
        [ours.as_ref(), "--rma".as_ref()],
        [python.as_ref(), script.as_ref()],
    );
    // Whatever goes through MPI's one-sided calls also gets Open MPI's fastest component for a node.
    let mut contenders = [
        contender("halocline", &[ours.as_ref()], None)?,
        contender("halocline, RMA back end", &rma, None)?,
        contender("halocline, RMA back end, `osc sm`", &rma, Some("sm"))?,
        contender("mpi4py", &peer, None)?,
        contender("mpi4py, `osc sm`", &peer, Some("sm"))?,
    ];
    alternate(&mut contenders, args.rounds.into())?;

    let mut rows = Vec::new();
    for contender in &contenders {
        let ranks = contender.samples("ranks")?.median();
        ensure!(
            ranks == RANKS as f64,
            "{} ran on {ranks} ranks",
            contender.name()
        );
        let mut row = vec![contender.name().to_owned()];
        for (_, key) in MEASURES {
            row.push(format!("{:.4}", contender.samples(key)?));
        }
        rows.push(row);
    }
    let [ours, _, _, peer, tuned_peer] = &contenders;
    let mut ratios = vec!["faster mpi4py ÷ halocline".to_owned()];
    for (_, key) in MEASURES {
        let (plain, tuned) = (peer.samples(key)?, tuned_peer.samples(key)?);
        let faster = if plain.median() < tuned.median() {
            plain
        } else {
            tuned
        };
        ratios.push(format!("{:.0}", faster.over(&ours.samples(key)?)));
    }
    rows.push(ratios);
    let header: Vec<_> = ["µs an operation"]
        .into_iter()
        .chain(MEASURES.map(|m| m.0))
        .collect();
    println!(
        "{RANKS} ranks, Open MPI, {MPI4PY}\n\n{}",
        table(&header, &rows)
    );
    Ok(())
}

fn contender(name: &str, program: &[&OsStr], osc: Option<&str>) -> Result<Contender> {
    let mut command = Setup::OpenMpiDefault.mpirun(RANKS)?;
    command
        .args(program)
        .envs(osc.map(|osc| ("OMPI_MCA_osc", osc)));
    command.env("MPI4PY_MPIABI", "openmpi");
    Ok(Contender::new(name, command))
}
