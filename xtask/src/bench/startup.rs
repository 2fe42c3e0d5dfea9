//! The time until the wave kernel is ready, on a cold and a warm cache, beside Devito.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::measure::{Contender, alternate, build_ours, peer_source, table};
use super::stencil::PINS;
use crate::python::Venv;
use crate::workspace;

/// The arguments of `cargo xtask bench startup`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many times each contender runs.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

/// Runs the benchmark and prints its table.
pub fn run(args: &Args) -> Result<()> {
    let (ours, venv) = (build_ours("startup", None)?, Venv::with("peers", PINS)?);
    let contenders = |caches: &Path| {
        let mut devito = venv.python();
        devito
            .arg(peer_source("devito_startup.py"))
            .env("TMPDIR", caches);
        devito.envs([("DEVITO_LANGUAGE", "openmp"), ("DEVITO_LOGGING", "ERROR")]);
        let [jit, sim] = ["jit", "sim"].map(|layer| {
            let mut command = Command::new(&ours);
            command
                .arg(layer)
                .env("HALOCLINE_CACHE", caches.join(layer));
            Contender::new(format!("halocline-{layer}"), command)
        });
        [Contender::new("Devito", devito), jit, sim]
    };
    let [cold_caches, warm_caches] =
        ["cold", "warm"].map(|name| workspace::target().join("peers/startup").join(name));
    let (mut cold, mut warm) = (contenders(&cold_caches), contenders(&warm_caches));

    // These runs fill the warm caches, and bring both programs' files into memory.
    workspace::fresh_folder(&warm_caches)?;
    let checksums = warm
        .iter_mut()
        .map(|contender| contender.trial()?.number("checksum"));
    let checksums = checksums.collect::<Result<Vec<_>>>()?;
    let agree = checksums
        .iter()
        .all(|sum| (sum / checksums[0] - 1.0).abs() < 1e-5);
    ensure!(agree, "the checksums differ: {checksums:?}");

    for _ in 0..args.rounds {
        workspace::fresh_folder(&cold_caches)?;
        alternate(&mut cold, 1)?;
        alternate(&mut warm, 1)?;
    }
    let mut rows = Vec::new();
    for (cache, [devito, ours @ ..]) in [("cold", &cold), ("warm", &warm)] {
        let theirs = devito.samples("ready_ms")?;
        for contender in ours {
            let time = contender.samples("ready_ms")?;
            let cells = [
                format!("{time:.1}"),
                format!("{theirs:.0}"),
                format!("{:.1}", theirs.over(&time)),
            ];
            rows.push(
                [cache, contender.name()]
                    .map(str::to_owned)
                    .into_iter()
                    .chain(cells)
                    .collect(),
            );
        }
    }
    print!(
        "{}",
        table(
            &[
                "Cache",
                "Through",
                "halocline, ms",
                "Devito, ms",
                "Times sooner"
            ],
            &rows
        )
    );
    Ok(())
}
