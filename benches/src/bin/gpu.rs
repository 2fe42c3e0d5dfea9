//! Effective bandwidth on a GPU, as a share of the rate at which the card copies its own memory.
//!
//! The stencils are those of the `stencil` program beside this one. Their effective bytes are the
//! least that a step must move: each array that it reads once, and each that it writes once.

use std::error::Error;
use std::process::Command;
use std::time::Instant;

use halocline::prelude::*;
use halocline::tensor::Device as _;
use halocline::tensor::cuda::Cuda;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: gpu [SHRINK], where SHRINK divides every side and number of steps";
const ROUNDS: usize = 3;

/// The name, the cells along a side, the steps, and the effective bytes of a cell.
const STENCILS: [(&str, usize, usize, f64); 4] = [
    ("heat3d", 512, 200, 16.0),
    ("wave3d", 640, 200, 16.0),
    ("jacobi2d", 12288, 200, 16.0),
    ("lbm", 224, 100, 304.0),
];

fn main() -> Result<()> {
    let shrink = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => 1,
        [shrink] => shrink.parse().ok().filter(|&n| n > 0).ok_or(USAGE)?,
        _ => return Err(USAGE.into()),
    };
    let shrunk = |n: usize| (n / shrink).max(1);
    let card = Cuda::new(0)?;
    let name = card.cust_device().name()?;
    if name.contains("emulator") {
        println!("THIS IS THE EMULATOR: the figures say nothing about any GPU.");
    }
    let copy = copy_rate(&card, shrunk(1024).pow(3))?;
    println!("{name} copies at {copy:.1} GB/s, reads and writes together.");
    println!("Each figure is the median of {ROUNDS} rounds.\n");

    println!("| Work | Side | GB/s | Share of copy | Checksum |\n|---|---|---|---|---|");
    let row = |work: &str, side: usize, (rate, checksum): (f64, f64)| {
        let share = 100.0 * rate / copy;
        println!("| {work} | {side} | {rate:.1} | {share:.0}% | {checksum:?} |");
    };
    for (work, side, steps, bytes) in STENCILS {
        let rounds = (0..ROUNDS).map(|_| stencil(work, shrunk(side), shrunk(steps)));
        let (rates, checksums): (Vec<_>, Vec<_>) = rounds.collect::<Result<_>>()?;
        row(
            work,
            shrunk(side),
            (median(rates) * bytes / 1e3, checksums[0]),
        );
    }
    row("exact sum", shrunk(512), exact_sum(shrunk(512))?);

    let (side, steps) = (shrunk(256), shrunk(9600).next_multiple_of(32));
    let [launched, persistent] = small_grid(side, steps)?.map(|seconds| seconds * 1e6);
    println!(
        "\nHeat on {side}x{side} cells takes {launched:.2} µs a step when launched stage by stage, \
         and {persistent:.2} µs in a persistent kernel."
    );
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The seconds that `job` takes, after one run that is not timed.
fn time<E>(mut job: impl FnMut() -> std::result::Result<(), E>) -> std::result::Result<f64, E> {
    job()?;
    let round = |_| {
        let began = Instant::now();
        job().map(|()| began.elapsed().as_secs_f64())
    };
    (0..ROUNDS)
        .map(round)
        .collect::<std::result::Result<_, E>>()
        .map(median)
}

/// GB/s of the driver's own copy from one buffer to another.
fn copy_rate(card: &Cuda, bytes: usize) -> Result<f64> {
    const COPIES: usize = 20;
    let (mut from, mut to) = (card.allocate::<u8>(bytes)?, card.allocate::<u8>(bytes)?);
    card.stream().fill(&mut from, 0x5a)?;
    let seconds = time(|| {
        (0..COPIES).try_for_each(|_| card.stream().copy(&from, &mut to))?;
        card.synchronize()
    })?;
    Ok((2 * bytes * COPIES) as f64 / seconds / 1e9)
}

/// Millions of cell updates a second, and the checksum.
fn stencil(work: &str, side: usize, steps: usize) -> Result<(f64, f64)> {
    let program = std::env::current_exe()?.with_file_name("stencil");
    let threads = std::thread::available_parallelism()?.get();
    let output = Command::new(&program)
        .arg(work)
        .args([side, steps, threads].map(|n| n.to_string()))
        .env("HALOCLINE_DEVICE", "cuda")
        .output()
        .map_err(|error| format!("cannot start {}: {error}", program.display()))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let number = |key: &str| {
        let mut words = printed.split_whitespace();
        words.find_map(|word| word.strip_prefix(key)?.parse().ok())
    };
    let numbers = number("mlups=").zip(number("checksum="));
    Ok(numbers.ok_or_else(|| format!("{work}: {}", String::from_utf8_lossy(&output.stderr)))?)
}

/// GB/s, and the sum.
fn exact_sum(side: usize) -> Result<(f64, f64)> {
    Ok(halocline::launch(|world| {
        let mut sim = Sim::with_options(world, [side; 3], &Options::new().device(Device::Cuda))?;
        let u = sim.field::<f64>("u", Boundary::Periodic);
        let make = sim.step("make", |s| {
            let number = (s.index(0) * 7 + s.index(1) * 13 + s.index(2) * 29) % 101;
            s.set(u, number.cast::<f64>() / 101.0 - 0.25);
        });
        sim.run(&make, 1)?;
        let seconds = time(|| sim.sum(u).map(drop))?;
        Ok::<_, halocline::Error>(((8 * side.pow(3)) as f64 / seconds / 1e9, sim.sum(u)?))
    })?)
}

/// Seconds a step, in runs too short for the persistent kernel and in one long run.
fn small_grid(side: usize, steps: usize) -> Result<[f64; 2]> {
    Ok(halocline::launch(|world| {
        let mut sim = Sim::with_options(world, [side; 2], &Options::new().device(Device::Cuda))?;
        let u = sim.field::<f64>("u", Boundary::Value(1.0));
        let heat = sim.step("heat", |s| {
            s.set(u, s.get(u) + 0.1 * laplacian(s.get(u), 2));
        });
        let launched = time(|| (0..steps / 16).try_for_each(|_| sim.run(&heat, 16)))?;
        let persistent = time(|| sim.run(&heat, steps))?;
        Ok::<_, halocline::Error>([launched, persistent].map(|seconds| seconds / steps as f64))
    })?)
}
