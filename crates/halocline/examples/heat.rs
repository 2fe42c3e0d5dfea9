//! Heat spreading on a 2-D or 3-D grid: u ← u + rate × Laplacian(u), at unit spacing.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::TypedValueParser;
use clap::{Parser, ValueEnum};
use common::{Common, Sizes};
use halocline::prelude::*;
use halocline::sim::npy_shape;

/// Spreads heat on a 2-D or 3-D grid, then prints the exact sum and the speed.
#[derive(Debug, Parser)]
struct Args {
    /// The start, as a 2-D or 3-D NumPy array [default: a hot ring around a hot core]
    #[arg(long, value_name = "IN.npy", conflicts_with = "size")]
    input: Option<PathBuf>,
    /// The grid, when there is no input
    #[arg(long, value_name = "AxB[xC]", default_value = "128x128x128")]
    size: Sizes,
    /// How many steps to take
    #[arg(long, default_value_t = 200)]
    steps: usize,
    /// The diffusivity times the time step
    #[arg(long, default_value_t = 0.1, value_parser = common::finite, allow_negative_numbers = true)]
    rate: f64,
    /// The order of the central differences
    #[arg(long, default_value = "2", value_parser = order())]
    order: usize,
    /// What lies beyond the edges: one kind for all axes, or one for each
    #[arg(
        long,
        value_name = "KIND[,KIND...]",
        value_delimiter = ',',
        default_value = "zero"
    )]
    boundary: Vec<Kind>,
    /// Prints the plan and the generated source first
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    common: Common,
}

impl Args {
    /// An error that names the file or flag from which the grid's shape came.
    fn bad_grid(&self, problem: String) -> Error {
        Error::other(match &self.input {
            Some(file) => format!("`{}`: {problem}", file.display()),
            None => format!("--size: {problem}"),
        })
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Kind {
    Zero,
    Insulated,
    Periodic,
}

fn order() -> impl TypedValueParser<Value = usize> {
    clap::builder::PossibleValuesParser::new(["2", "4", "6", "8"]).try_map(|order| order.parse())
}

fn main() -> ExitCode {
    let args: Args = common::parse();
    common::launch(|world| {
        let shape = match &args.input {
            Some(input) => world.agree(npy_shape(input))?,
            None => args.size.0.clone(),
        };
        match shape[..] {
            _ if shape.contains(&0) => {
                Err(args.bad_grid(format!("the shape {shape:?} has no cells")))
            }
            [a, b] => heat(world, [a, b], &args),
            [a, b, c] => heat(world, [a, b, c], &args),
            _ => Err(args.bad_grid(format!("the shape {shape:?} is neither 2-D nor 3-D"))),
        }
    })
}

fn heat<const D: usize>(world: &World, shape: [usize; D], args: &Args) -> Result<String, Error> {
    let mut sim = Sim::with_options(world, shape, &args.common.options(world, D)?)?;
    let u = sim.field::<f64>("u", boundaries::<D>(&args.boundary)?);
    let rate = sim.param("rate", args.rate);

    let step = sim.step("heat", |s| {
        let t = s.get(u);
        s.set(u, t + s.param(rate) * laplacian(t, args.order));
    });

    match &args.input {
        Some(input) => sim.load_npy(u, input)?,
        None => sim.fill(u, |at| ring_and_core(at, shape))?,
    }
    if args.explain {
        let text = [sim.explain(&step)?, sim.generated_source(&step)?].join("\n");
        if world.is_root() {
            println!("{text}");
        }
    }
    let mlups = common::run(&mut sim, &step, args.steps)?;

    if let Some(output) = &args.common.output {
        sim.save_npy(u, output)?;
    }
    if let Some(picture) = args.common.picture("heat") {
        sim.save_png(u, &picture)?;
        common::mention(world, &picture);
    }
    Ok(format!("sum={:?} mlups={mlups:?}", sim.sum(u)?))
}

fn boundaries<const D: usize>(kinds: &[Kind]) -> Result<[Boundary<f64>; D], Error> {
    if kinds.len() != 1 && kinds.len() != D {
        return Err(Error::other(format!(
            "--boundary: {} kinds for a grid of {D} axes; give 1 or {D}",
            kinds.len()
        )));
    }
    Ok(std::array::from_fn(|axis| {
        match kinds[axis % kinds.len()] {
            Kind::Zero => Boundary::Value(0.0),
            Kind::Insulated => Boundary::Mirror,
            Kind::Periodic => Boundary::Periodic,
        }
    }))
}

fn ring_and_core<const D: usize>(at: [usize; D], shape: [usize; D]) -> f64 {
    let from_centre = |axis: usize| (at[axis] as f64 + 0.5) / shape[axis] as f64 - 0.5;
    let radius = (0..D)
        .map(|axis| from_centre(axis) * from_centre(axis))
        .sum::<f64>()
        .sqrt();
    if radius < 0.1 || (0.3..0.38).contains(&radius) {
        1.0
    } else {
        0.0
    }
}
