//! How a `Sim` on many ranks gets its kernels: from a cold cache, from a prepared folder, or not
//! at all. Each check runs on ranks as threads and on MPI ranks.

use std::fs;

use anyhow::{Result, ensure};

use crate::harness::{Job, Launcher, Program, Setup, Suite};

/// Makes a job of this many ranks.
type Ranks = fn(usize) -> Job;
type Check = fn(&Launcher, Ranks) -> Result<()>;

fn threads(ranks: usize) -> Job {
    let ranks = ranks.to_string();
    Job::alone()
        .env("HALOCLINE_RANKS", &ranks)
        .env("EXPECTED_RANKS", &ranks)
}

fn program() -> Program {
    Program::test("halocline", "compiling")
}

pub fn suite() -> Suite {
    let mut suite = Suite::new("halocline");
    let checks: [(&str, Check); 3] = [
        ("8 cold ranks compile each kernel once", cold_and_warm),
        ("a bad compiler is an error on every rank", bad_compilers),
        ("prepared kernels need no compiler", prepared),
    ];
    for (name, check) in checks {
        for (kind, ranks) in [("threads", threads as Ranks), ("processes", Job::ranks)] {
            let name = format!("compiling: {name}, as {kind}");
            suite.check(Setup::OpenMpi, &name, &[program()], move |launcher| {
                check(launcher, ranks)
            });
        }
    }
    suite
}

/// The program on a grid of `size`, with a compiler, and a cache in the check's folder.
fn job(ranks: Job, size: usize, compiler: &str, cache: &str) -> Job {
    let job = ranks.program(&program()).arg(size.to_string());
    job.env("HALOCLINE_CC", compiler)
        .env("HALOCLINE_CACHE", cache)
}

fn energy(launcher: &Launcher, job: &Job) -> Result<String> {
    Ok(launcher.run(job)?.summary()?.text("energy")?.to_owned())
}

fn cold_and_warm(launcher: &Launcher, ranks: Ranks) -> Result<()> {
    let log = launcher.folder().join("log");
    fs::write(
        launcher.folder().join("count.sh"),
        "echo >> log; sleep 0.05; exec cc \"$@\"",
    )?;
    let compiler_runs = |count, cache| {
        fs::write(&log, "")?;
        launcher.run(&job(ranks(count), 37, "sh count.sh", cache))?;
        anyhow::Ok(fs::metadata(&log)?.len())
    };
    let (one, eight) = (compiler_runs(1, "one")?, compiler_runs(8, "eight")?);
    let warm = compiler_runs(8, "eight")?;
    ensure!(
        one > 1 && eight == one && warm == 0,
        "the compiler ran {one} times for 1 rank, {eight} for 8, and {warm} on a warm cache"
    );
    Ok(())
}

fn bad_compilers(launcher: &Launcher, ranks: Ranks) -> Result<()> {
    let failing = "case $* in *-shared*) echo no licence >&2; exit 1;; esac; exec cc \"$@\"";
    fs::write(launcher.folder().join("fail.sh"), failing)?;
    for (compiler, texts) in [
        ("no-such-cc", ["no-such-cc -O2", "not found"]),
        ("sh fail.sh", ["sh fail.sh -O2", "no licence"]),
    ] {
        launcher.run(&job(ranks(3), 20, compiler, "cache").args(texts))?;
    }
    Ok(())
}

fn prepared(launcher: &Launcher, ranks: Ranks) -> Result<()> {
    launcher.run(&job(Job::alone(), 8, "cc", "login").env("HALOCLINE_PREPARE", "kernels"))?;
    let on_nodes = job(ranks(4), 90, "no-such-cc", "nodes").env("HALOCLINE_KERNELS", "kernels");
    let taken = energy(launcher, &on_nodes)?;
    let compiled = energy(launcher, &job(Job::alone(), 90, "cc", "login"))?;
    ensure!(
        taken == compiled,
        "prepared kernels gave {taken}, and compiled ones {compiled}"
    );
    Ok(())
}
