//! Each example writes the same files and prints the same results however it is run.

use std::fs;

use anyhow::{Result, ensure};

use super::acoustic::{flat_survey, prepare, solid_survey};
use super::{check, run};
use crate::harness::{Job, Launcher, Setup, Suite};

/// More shots than groups, so that some are drawn from the counter.
const SHOTS: &str = "--source 97,61 --source 0,130 --source 150,2.5 --source 100,65 --source 3,4";

pub fn add(suite: &mut Suite) {
    for (example, flags) in [
        ("cavity", "--size 13 --steps 30"),
        ("poisson", "--size 9"),
        ("shallow_water", "--size 23x14 --steps 12 --amplitude 300"),
    ] {
        let name = format!("{example} writes the same bytes");
        check(suite, Setup::OpenMpi, &name, move |launcher| {
            all_agree(launcher, &format!("{example} {flags}"), &ways("1x4", "2x3"))
        });
    }
    check(
        suite,
        Setup::OpenMpi,
        "acoustic writes the same bytes",
        |launcher| {
            let line = prepare(launcher, &solid_survey())? + " --source 31,22,47.5 --precision f32";
            all_agree(launcher, &line, &ways("1x2x2", "1x1x6"))
        },
    );

    let name = "acoustic shots do not depend on their groups";
    check(suite, Setup::OpenMpi, name, |launcher| {
        let ways = [
            (Job::ranks(3), "--groups 2"),
            (Job::ranks(4), "--groups 2 --split 1x2"),
            (Job::ranks(7), "--groups 7"),
            (threads(4), "--groups 3"),
        ];
        all_agree(
            launcher,
            &shots(launcher)?,
            &ways.map(|(job, flags)| (job, flags.into())),
        )
    });
    for setup in [Setup::OpenMpiTcp, Setup::OpenMpiDefault, Setup::Mpich] {
        check(suite, setup, name, |launcher| {
            all_agree(
                launcher,
                &shots(launcher)?,
                &[(Job::ranks(2), "--groups 2".into())],
            )
        });
    }
}

fn shots(launcher: &Launcher) -> Result<String> {
    Ok(format!("{} {SHOTS}", prepare(launcher, &flat_survey())?))
}

fn threads(ranks: usize) -> Job {
    Job::alone().env("HALOCLINE_RANKS", ranks.to_string())
}

/// Jobs with their extra flags, given splits of 4 and 6 ranks.
fn ways(four: &str, six: &str) -> Vec<(Job, String)> {
    vec![
        (Job::ranks(1), String::new()),
        (Job::ranks(2), String::new()),
        (Job::ranks(3), String::new()),
        (Job::ranks(4), format!("--split {four}")),
        (threads(6), format!("--split {six}")),
        (Job::alone().env("HALOCLINE_DEVICE", "cuda"), String::new()),
    ]
}

/// Holds each of `ways` to one process.
fn all_agree(launcher: &Launcher, line: &str, ways: &[(Job, String)]) -> Result<()> {
    let results = |job: &Job, flags: &str| -> Result<_> {
        let line = format!("{line} {flags} --output out.npy --png out.png");
        let stdout = run(launcher, job, &line)?.stdout;
        let words = stdout
            .split_whitespace()
            .filter(|it| !it.starts_with("mlups="));
        let take = |name| -> Result<_> {
            let bytes = launcher.read(name)?;
            fs::remove_file(launcher.folder().join(name))?;
            Ok(bytes)
        };
        Ok((
            words.collect::<Vec<_>>().join(" "),
            take("out.npy")?,
            take("out.png")?,
        ))
    };
    let (printed, output, picture) = results(&Job::alone(), "")?;
    for (job, flags) in ways {
        let other = results(job, flags)?;
        ensure!(
            other.0 == printed,
            "{job} {flags} prints `{}`, not `{printed}`",
            other.0
        );
        ensure!(other.1 == output, "{job} {flags} writes another array");
        ensure!(other.2 == picture, "{job} {flags} draws another picture");
    }
    Ok(())
}
