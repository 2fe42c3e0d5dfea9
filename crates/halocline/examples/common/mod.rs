//! What the examples' command lines share.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;
use std::time::{Duration, Instant};

use halocline::prelude::*;
use halocline::sim::check_output;
use indicatif::{ProgressBar, ProgressStyle};

/// The flags of every example.
#[derive(Debug, clap::Args)]
pub struct Common {
    /// Ranks along each axis, such as 2x1x2 [default: chosen for least traffic]
    #[arg(long, value_name = "AxB[xC]")]
    pub split: Option<Sizes>,
    /// Saves the result as a NumPy array
    #[arg(long, value_name = "FILE.npy")]
    pub output: Option<PathBuf>,
    /// Saves a picture of the result [default with no arguments: EXAMPLE.png]
    #[arg(long, value_name = "FILE")]
    pub png: Option<PathBuf>,
}

impl Common {
    /// The settings for a grid of `axes` axes on `world`. An output that cannot be written is
    /// refused now, and not after the run.
    pub fn options(&self, world: &World, axes: usize) -> Result<Options, Error> {
        for output in self.output.iter().chain(&self.png) {
            check_output(world, output)?;
        }
        let Some(Sizes(split)) = &self.split else {
            return Ok(Options::new());
        };
        let ranks = split
            .iter()
            .fold(1, |ranks, &parts| parts.saturating_mul(ranks));
        if split.len() != axes || ranks != world.size() {
            return Err(Error::other(format!(
                "--split: it has {} axes and {ranks} ranks, but the grid has {axes} axes and the job {} ranks",
                split.len(),
                world.size(),
            )));
        }
        Ok(Options::new().split(split))
    }

    /// Where the picture goes. A run with no arguments leaves one, to have something to show.
    pub fn picture(&self, example: &str) -> Option<PathBuf> {
        let bare = std::env::args_os().len() == 1;
        self.png
            .clone()
            .or_else(|| bare.then(|| Path::new(example).with_extension("png")))
    }
}

/// Whole numbers joined by `x`.
#[derive(Clone, Debug)]
pub struct Sizes(pub Vec<usize>);

impl FromStr for Sizes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let sizes = text
            .split('x')
            .map(|size| size.parse().ok().filter(|&size| size > 0));
        let sizes: Option<_> = sizes.collect();
        sizes
            .map(Self)
            .ok_or("expected positive whole numbers joined by `x`, such as 64x32")
    }
}

/// Says where a picture is.
pub fn mention(world: &World, picture: &Path) {
    if world.is_root() {
        println!("picture: {}", picture.display());
    }
}

/// Parses a finite number.
pub fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|x: &f64| x.is_finite())
        .ok_or("expected a finite number")
}

/// Parses the command line. Of the processes of an MPI job, only the first prints help or an error.
pub fn parse<A: clap::Parser>() -> A {
    A::try_parse().unwrap_or_else(|error| {
        if halocline::launch(|world| Ok::<_, Error>(world.is_root())).unwrap_or(true) {
            error.exit();
        }
        std::process::exit(0)
    })
}

/// Runs `program` on all ranks, and has the root print the line that it returns.
pub fn launch(program: impl Fn(&World) -> Result<String, Error> + Sync) -> ExitCode {
    let ended = halocline::launch(|world| {
        let summary = program(world)?;
        if world.is_root() {
            println!("{summary}");
        }
        Ok::<_, Error>(())
    });
    ended.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Takes `steps` steps, with a progress bar on the root's terminal. Returns millions of cell updates
/// a second, compiling aside.
pub fn run<const D: usize>(sim: &mut Sim<D>, step: &Step, steps: usize) -> Result<f64, Error> {
    let bar = if sim.world().is_root() {
        ProgressBar::new(steps as u64)
    } else {
        ProgressBar::hidden()
    };
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} steps, {eta} left");
    bar.set_style(style.map_err(Error::other)?);
    sim.run(step, 0)?;
    let began = Instant::now();
    // Long stretches let the steps share their passes over memory.
    sim.run_with(step, steps, (steps / 100).max(48), |_, done| {
        bar.set_position(done as u64);
        Ok::<_, Error>(())
    })?;
    bar.finish_and_clear();
    let seconds = began.elapsed().max(Duration::from_nanos(1)).as_secs_f64();
    let updates = sim.shape().iter().product::<usize>() as f64 * steps as f64;
    Ok((updates / seconds / 1e5).round() / 10.0)
}
