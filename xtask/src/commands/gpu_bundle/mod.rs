//! `cargo xtask gpu-bundle`: a folder that runs the GPU tests and the GPU benchmark on a machine
//! with a driver and NVRTC, but no Rust and no MPI.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cargo::Cargo;
use crate::cuda::Driver;
use crate::{bench, process, workspace};

const MOST_BYTES: u64 = 50 << 20;
const PACKAGES: [&str; 3] = ["halocline-tensor", "halocline-jit", "halocline-sim"];
/// The test targets that `run` starts. The last is the library's own, with the random programs.
const TESTS: [&str; 4] = ["tensor", "jit", "sim", "halocline_sim"];

/// The arguments of `cargo xtask gpu-bundle`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Afterwards run the bundle here with an empty environment, and its benchmark on small grids.
    #[arg(long)]
    check: bool,
}

/// Runs the command.
pub fn run(args: &Args) -> Result<()> {
    let cargo = Cargo::new(None)?.with_cuda(Driver::Best)?;
    let mut programs = tests(&cargo)?;
    let benchmarks = ["gpu", "stencil"].map(str::to_owned);
    programs.extend(benchmarks.into_iter().zip(bench::gpu::build(&cargo)?));

    let folder = workspace::target().join("gpu-bundle");
    let (staged, archive) = (folder.join("bin"), folder.join("programs.tar.gz"));
    workspace::fresh_folder(&folder)?;
    fs::create_dir(&staged)?;
    for (name, path) in programs {
        let mut strip = Command::new("strip");
        process::stdout(strip.arg("-o").arg(staged.join(name)).arg(path))?;
    }
    // Tests are built without optimisation, which makes them large and compressible.
    let mut tar = Command::new("tar");
    process::stdout(
        tar.arg("-czf")
            .arg(&archive)
            .arg("-C")
            .arg(&folder)
            .arg("bin"),
    )?;
    fs::remove_dir_all(&staged)?;
    let bytes = fs::metadata(&archive)?.len();
    let script = folder.join("run");
    fs::write(&script, include_str!("run.sh"))?;
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
    let size = format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
    let most = MOST_BYTES >> 20;
    ensure!(
        bytes < MOST_BYTES,
        "the bundle takes {size}, not under {most}"
    );
    println!(
        "{} takes {size}. Copy it, and start its `run`.",
        folder.display()
    );
    if args.check {
        check(&script, &cargo)?;
    }
    Ok(())
}

/// Builds the tests, in the profile that has their assertions on.
fn tests(cargo: &Cargo) -> Result<Vec<(String, PathBuf)>> {
    let mut command = cargo.command("test");
    command.args(["--no-run", "--lib", "--features=cuda"]);
    command.args(PACKAGES.map(|package| format!("--package={package}")));
    command.args(TESTS[..3].iter().map(|test| format!("--test={test}")));
    eprintln!("$ {}", process::describe(&command));
    let messages = process::stdout(command.arg("--message-format=json-render-diagnostics"))?;
    let messages: Vec<Value> = (messages.lines())
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect();
    let find = |name: &str| {
        let mut built = messages.iter().filter(|it| it["target"]["name"] == name);
        let path = built.find_map(|message| message["executable"].as_str());
        let path = path.with_context(|| format!("the test `{name}` was not built"))?;
        Ok((format!("test-{name}"), path.into()))
    };
    TESTS.into_iter().map(find).collect()
}

/// The bundle gets the driver and NVRTC, and nothing else of ours.
fn check(script: &Path, cargo: &Cargo) -> Result<()> {
    let home = workspace::target().join("gpu-bundle-home");
    workspace::fresh_folder(&home)?;
    let mut env = cargo.env();
    env.retain(|(name, _)| ["LD_LIBRARY_PATH", "HALOCLINE_NVRTC"].contains(&name.as_str()));
    for args in [&["test"][..], &["bench", "32"]] {
        let mut command = Command::new(script);
        command.args(args).env_clear().envs(env.clone());
        process::run(command.env("PATH", "/usr/bin:/bin").env("HOME", &home))?;
    }
    Ok(())
}
