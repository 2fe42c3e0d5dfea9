//! `acoustic` gives the norm that Devito gives, and the traces of a plain loop.

use anyhow::{Context, Result, ensure};

use super::plain_acoustic::Survey;
use super::{Array, check, distance, run, solve};
use crate::harness::{Job, Launcher, Setup, Suite};

pub fn add(suite: &mut Suite) {
    let mut add = |name, body: fn(&Launcher) -> _| check(suite, Setup::OpenMpi, name, body);
    add("acoustic gives Devito's norm", devito);
    add("acoustic agrees with a plain loop", plain_loop);
    add("acoustic names the largest stable dt", stable_dt);
}

/// Devito 4.8.23 gives this for the default survey.
fn devito(launcher: &Launcher) -> Result<()> {
    let output = run(launcher, &Job::alone(), "acoustic")?;
    let norm = output.summary()?.number("norm")?;
    ensure!((norm / 459.339123 - 1.0).abs() < 1e-6, "the norm is {norm}");
    let picture = launcher.read("acoustic.png")?;
    ensure!(picture.starts_with(b"\x89PNG"), "there is no picture");
    Ok(())
}

/// A rough 2-D model, with receivers on and off nodes, in corners, repeated and in no order.
pub fn flat_survey() -> Survey {
    let mut speeds = Array::noise(&[21, 14], 1.5, 3.0);
    speeds
        .values
        .iter_mut()
        .for_each(|v| *v = (*v as f32).into());
    let receivers = [
        200.0, 130.0, 0.0, 0.0, 103.5, 64.25, 50.0, 17.5, 103.5, 64.25,
    ];
    Survey {
        speeds,
        receivers: Array::new(&[5, 2], receivers),
        spacing: 10.0,
        dt: 1.5,
        steps: 100,
        order: 8,
        sponge: 5,
        frequency: 0.03,
    }
}

pub fn solid_survey() -> Survey {
    Survey {
        speeds: Array::noise(&[7, 6, 9], 1.5, 3.0),
        receivers: Array::new(&[2, 3], [60.0, 50.0, 80.0, 28.0, 24.0, 43.0]),
        steps: 50,
        order: 2,
        sponge: 2,
        ..flat_survey()
    }
}

/// Saves the inputs of `survey`, and returns its command line, less the sources.
pub fn prepare(launcher: &Launcher, survey: &Survey) -> Result<String> {
    if survey.speeds.shape.len() == 2 {
        survey.speeds.save_oddly(launcher, "v.npy")?;
        survey.receivers.save_oddly(launcher, "r.npy")?;
    } else {
        survey.speeds.save(launcher, "v.npy")?;
        survey.receivers.save(launcher, "r.npy")?;
    }
    Ok(format!(
        "acoustic --velocity v.npy --receivers r.npy --spacing {} --dt {} --steps {} --order {} --sponge {} --frequency {}",
        survey.spacing, survey.dt, survey.steps, survey.order, survey.sponge, survey.frequency
    ))
}

fn plain_loop(launcher: &Launcher) -> Result<()> {
    let shots: [&[f64]; 3] = [&[97.0, 61.0], &[0.0, 130.0], &[150.0, 2.5]];
    compare(launcher, &flat_survey(), &shots, "f64", 1e-12)?;
    compare(
        launcher,
        &solid_survey(),
        &[&[31.0, 22.0, 47.5]],
        "f32",
        2e-5,
    )
}

fn compare(
    launcher: &Launcher,
    survey: &Survey,
    sources: &[&[f64]],
    precision: &str,
    tolerance: f64,
) -> Result<()> {
    let mut line = prepare(launcher, survey)? + " --precision " + precision;
    for source in sources {
        let numbers: Vec<_> = source.iter().map(f64::to_string).collect();
        line += &format!(" --source {}", numbers.join(","));
    }
    let (summary, traces) = solve(launcher, &line)?;
    let shape = [sources.len(), survey.steps, survey.receivers.shape[0]];
    let shape = &shape[usize::from(sources.len() == 1)..];
    ensure!(traces.shape == shape, "the shape is {:?}", traces.shape);

    let expected: Vec<f64> = sources.iter().flat_map(|at| survey.shoot(at)).collect();
    let norm = expected.iter().map(|x| x * x).sum::<f64>().sqrt();
    let peak = distance(expected.clone(), std::iter::repeat(0.0));
    let error = distance(expected, traces.values) / peak;
    ensure!(error < tolerance, "{line}: the traces are off by {error:e}");
    let error = (summary.number("norm")? / norm - 1.0).abs();
    ensure!(error < tolerance, "{line}: the norm is off by {error:e}");
    Ok(())
}

/// In a uniform model with no sponge the limit is sharp: 1% more would blow the plain loop up.
fn stable_dt(launcher: &Launcher) -> Result<()> {
    let mut survey = Survey {
        speeds: Array::new(&[21, 14], [3.0; 21 * 14]),
        sponge: 0,
        steps: 400,
        dt: 2.0,
        ..flat_survey()
    };
    let line = |survey: &Survey| prepare(launcher, survey).map(|line| line + " --source 97,61");
    let refusal = Job::alone().fails(20, &["--dt", "largest stable dt is "]);
    let refusal = run(launcher, &refusal, &line(&survey)?)?.stderr;
    let limit = refusal.split_whitespace().last().context("no number")?;
    survey.dt = limit.parse()?;
    let norm = solve(launcher, &line(&survey)?)?.0.number("norm")?;
    ensure!(norm < 1e4, "at dt = {limit} the norm is {norm}");
    survey.dt *= 1.01;
    let peak = distance(survey.shoot(&[97.0, 61.0]), std::iter::repeat(0.0));
    ensure!(peak > 1e10, "above dt = {limit} the peak is only {peak}");
    Ok(())
}
