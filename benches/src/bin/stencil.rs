//! The stencil workloads of `peers/plain.c`, and D3Q19, through the public API with its defaults.
//!
//! Two steps run untimed. The last line has millions of cell updates a second and a checksum.

use std::process::ExitCode;
use std::time::Instant;

use halocline::prelude::*;

const USAGE: &str =
    "usage: stencil heat3d|wave3d|jacobi2d|lbm SIZE STEPS THREADS [--periodic] [--explain]";

struct Run {
    size: usize,
    steps: usize,
    options: Options,
    periodic: bool,
    explain: bool,
}

fn main() -> ExitCode {
    let (flags, args): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .partition(|arg| arg.starts_with("--"));
    let numbers: Result<Vec<usize>, _> = args.iter().skip(1).map(|arg| arg.parse()).collect();
    let workload: Option<fn(&World, &Run) -> _> = match args.first().map(String::as_str) {
        Some("heat3d") => Some(heat),
        Some("wave3d") => Some(wave),
        Some("jacobi2d") => Some(jacobi),
        Some("lbm") => Some(lbm),
        _ => None,
    };
    let [periodic, explain] =
        ["--periodic", "--explain"].map(|name| flags.iter().any(|flag| flag == name));
    let known = flags.len() == usize::from(periodic) + usize::from(explain);
    let (Some(workload), Ok(&[size, steps, threads]), true) = (workload, numbers.as_deref(), known)
    else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    let run = Run {
        size,
        steps,
        options: Options::new().threads(threads),
        periodic,
        explain,
    };
    let ended = halocline::launch(|world| {
        let (mlups, checksum) = workload(world, &run)?;
        if world.is_root() {
            let (name, ranks) = (&args[0], world.size());
            println!(
                "workload={name} n={size} ranks={ranks} threads={threads} mlups={mlups:?} checksum={checksum:?}"
            );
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

fn start([i, j, k]: [usize; 3]) -> f64 {
    ((7 * i + 13 * j + 29 * k) % 101) as f64 / 101.0
}

/// The neighbours of a cell, added in the order of the peers.
fn ring(u: Expr<'_, f64>, axes: usize) -> Expr<'_, f64> {
    (0..axes)
        .flat_map(|axis| [u.shift(axis, -1), u.shift(axis, 1)])
        .sum()
}

impl Run {
    fn sim<const D: usize>(&self, world: &World) -> Result<Sim<D>, Error> {
        Sim::with_options(world, [self.size; D], &self.options)
    }

    fn boundary<T: Default>(&self) -> Boundary<T> {
        if self.periodic {
            Boundary::Periodic
        } else {
            Boundary::Value(T::default())
        }
    }

    /// The rate of `step`, and afterwards the sum of the squares of `value`.
    fn measure<const D: usize>(
        &self,
        mut sim: Sim<D>,
        step: Step,
        value: impl for<'k> FnOnce(&Stage<'k, D>) -> Expr<'k, f64>,
    ) -> Result<(f64, f64), Error> {
        if self.explain && sim.world().is_root() {
            print!("{}", sim.explain(&step)?);
        }
        sim.run(&step, 2)?;
        sim.world().barrier()?;
        let began = Instant::now();
        sim.run(&step, self.steps)?;
        sim.world().barrier()?;
        let seconds = began.elapsed().as_secs_f64();

        let checksum = sim.reduction("checksum");
        let add_up = sim.step("checksum", |s| s.sum(checksum, value(s).powi(2)));
        sim.run(&add_up, 1)?;
        let updates = (self.size as f64).powi(D as i32) * self.steps as f64;
        Ok((
            (updates / seconds / 1e5).round() / 10.0,
            sim.result(checksum)?,
        ))
    }
}

fn heat(world: &World, run: &Run) -> Result<(f64, f64), Error> {
    let mut sim = run.sim::<3>(world)?;
    let u = sim.field::<f64>("u", run.boundary());
    sim.fill(u, start)?;
    let step = sim.step("heat", |s| {
        s.set(u, 0.4 * s.get(u) + 0.1 * ring(s.get(u), 3))
    });
    run.measure(sim, step, |s| s.get(u))
}

fn jacobi(world: &World, run: &Run) -> Result<(f64, f64), Error> {
    let mut sim = run.sim::<2>(world)?;
    let u = sim.field::<f64>("u", run.boundary());
    sim.fill(u, |[j, k]| start([0, j, k]))?;
    let step = sim.step("jacobi", |s| s.set(u, 0.25 * ring(s.get(u), 2)));
    run.measure(sim, step, |s| s.get(u))
}

fn wave(world: &World, run: &Run) -> Result<(f64, f64), Error> {
    let mut sim = run.sim::<3>(world)?;
    let [u, previous, m] =
        ["u", "previous", "m"].map(|name| sim.field::<f32>(name, run.boundary()));
    sim.fill(u, |at| start(at) as f32)?;
    sim.fill(previous, |at| start(at) as f32)?;
    sim.fill(m, |[i, j, k]| (0.04 + 0.05 * start([k, i, j])) as f32)?;
    let step = sim.step("wave", |s| {
        let now = s.get(u);
        s.set(
            u,
            2.0 * now - s.get(previous) + s.get(m) * laplacian(now, 8),
        );
        s.set(previous, now);
    });
    run.measure(sim, step, |s| s.get(u).cast())
}

/// Pull streaming, then one relaxation towards the second-order equilibrium, on a periodic box.
fn lbm(world: &World, run: &Run) -> Result<(f64, f64), Error> {
    // Rest, then pairs of opposite velocities.
    let cube = (0..27).map(|n| [n / 9 - 1, n / 3 % 3 - 1, n % 3 - 1]);
    let speed = |c: &[isize; 3]| c.iter().filter(|&&x| x != 0).count();
    let forward = cube.filter(|c| *c > [0; 3] && speed(c) < 3);
    let velocities: Vec<[isize; 3]> = [[0; 3]]
        .into_iter()
        .chain(forward.flat_map(|c| [c, c.map(|x| -x)]))
        .collect();
    let weight = |q: usize| [1.0 / 3.0, 1.0 / 18.0, 1.0 / 36.0][speed(&velocities[q])];
    let omega = 1.8;

    let mut sim = run.sim::<3>(world)?;
    let f = sim.components::<f64>("f", 19, Boundary::Periodic);
    for (q, &field) in f.iter().enumerate() {
        sim.fill(field, |at| weight(q) * (1.0 + 0.01 * start(at)))?;
    }
    let step = sim.step("lbm", |s| {
        let pulled: Vec<_> = (0..19)
            .map(|q| s.get(f[q]).offset(velocities[q].map(|x| -x)))
            .collect();
        let pairs = || (1..19).step_by(2);
        let density = pulled[0] + pairs().map(|q| pulled[q] + pulled[q + 1]).sum::<Expr<_>>();
        let u = [0, 1, 2].map(|axis| {
            signed_sum(pairs().map(|q| (velocities[q][axis], pulled[q] - pulled[q + 1])))
                * (1.0 / density)
        });
        let isotropic = 1.0 - 1.5 * u.iter().map(|&u| u * u).sum::<Expr<_>>();
        s.set(
            f[0],
            (1.0 - omega) * pulled[0] + omega * weight(0) * density * isotropic,
        );
        for q in pairs() {
            let along = signed_sum(velocities[q].into_iter().zip(u));
            let share = omega * weight(q) * density;
            let (even, odd) = (
                share * (isotropic + 4.5 * along * along),
                3.0 * share * along,
            );
            s.set(f[q], (1.0 - omega) * pulled[q] + (even + odd));
            s.set(f[q + 1], (1.0 - omega) * pulled[q + 1] + (even - odd));
        }
    });
    run.measure(sim, step, |s| {
        f.iter().map(|&field| s.get(field)).sum::<Expr<_>>() - 1.0
    })
}

/// The sum of terms with coefficients of -1, 0 and 1, with no multiplication.
fn signed_sum<'k>(terms: impl Iterator<Item = (isize, Expr<'k, f64>)>) -> Expr<'k, f64> {
    terms
        .filter(|&(sign, _)| sign != 0)
        .map(|(sign, term)| if sign < 0 { -term } else { term })
        .sum()
}
