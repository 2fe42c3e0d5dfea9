//! What needs processes of its own: the environment, ranks, kills, and having no compiler.
//!
//! Each child is this test binary, running the part of `a_child_process_works` that `ROLE` names.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use halocline_jit::{Config, Error, Jit, Library, LibraryBuilder};
use tempfile::TempDir;

use crate::support::{Cold, Wrapper, assert_says, factor_of, files, scale};

fn play(role: &str) -> Result<(), Error> {
    match role.split_once(' ').unwrap_or((role, "")) {
        ("compile", _) => {
            let jit = Jit::from_env()?;
            for factor in [2.0, 3.0, 4.0] {
                assert_eq!(factor_of(&jit.compile(&scale(factor))?), factor);
            }
        }
        ("library", folder) => {
            assert!(Command::new("cc").output().is_err(), "there is a compiler");
            let library = Library::open(folder)?;
            assert_eq!(factor_of(&library.get([("factor", 3)])?), 3.0);
        }
        ("threads", count) => {
            let threads = || fs::read_dir("/proc/self/task").unwrap().count();
            let kernel = Jit::from_env()?.compile(&scale(2.0))?;
            let before = threads();
            assert_eq!(factor_of(&kernel), 2.0);
            assert_eq!(threads(), before, "a tiny array started threads");
            let (x, mut y) = (vec![1.0; 1 << 16], vec![0.0; 1 << 16]);
            kernel.bind().with("x", &x)?.with("y", &mut y)?.run()?;
            assert_eq!((threads() - before + 1).to_string(), count);
        }
        _ => panic!("unknown role {role}"),
    }
    Ok(())
}

/// A child that keeps its cache and temporary files in `folder`.
fn child(role: &str, folder: &Path) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "process::a_child_process_works", "--nocapture"]);
    for (name, _) in
        env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("HALOCLINE_"))
    {
        command.env_remove(name);
    }
    fs::create_dir_all(folder.join("tmp")).unwrap();
    command
        .env("ROLE", role)
        .env("HALOCLINE_CACHE", folder.join("cache"))
        .env("TMPDIR", folder.join("tmp"));
    command
        .env_remove("CC")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// What the child wrote to standard error, as `Err` if it failed.
fn finish(child: Child) -> Result<String, String> {
    let output = child.wait_with_output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    if !output.status.success() {
        return Err(errors);
    }
    assert_says(&String::from_utf8_lossy(&output.stdout), &["1 passed"]);
    Ok(errors)
}

fn run(command: &mut Command) -> Result<String, String> {
    finish(command.spawn().unwrap())
}

fn run_ranks(count: usize, command: impl Fn(usize) -> Command) -> Vec<Result<String, String>> {
    let ranks: Vec<_> = (0..count)
        .map(|rank| command(rank).spawn().unwrap())
        .collect();
    ranks.into_iter().map(finish).collect()
}

fn compiling(folder: &Path, wrapper: &Wrapper) -> Command {
    let mut command = child("compile", folder);
    command.env("HALOCLINE_CC", wrapper.command());
    command
}

#[test]
fn a_child_process_works() {
    match env::var("ROLE") {
        Ok(role) => play(&role).unwrap_or_else(|error| panic!("{error}")),
        Err(_) => drop(run(&mut child("compile", TempDir::new().unwrap().path())).unwrap()),
    }
}

#[test]
fn eight_cold_ranks_compile_as_much_as_one_and_warm_ones_start_no_process() {
    for compiler in ["gcc", "clang"] {
        let [alone, together] = [1, 8].map(|ranks| {
            let (folder, wrapper) = (TempDir::new().unwrap(), Wrapper::around(compiler));
            let runs = || {
                for rank in run_ranks(ranks, |_| compiling(folder.path(), &wrapper)) {
                    rank.unwrap();
                }
                wrapper.runs()
            };
            let cold = runs();
            assert_eq!(runs(), cold, "a warm run started the compiler");
            assert_eq!(wrapper.builds(), 3);
            assert_eq!(
                files(&folder.path().join("tmp"), ""),
                [""; 0].map(Path::new)
            );
            cold
        });
        assert_eq!(together, alone);
    }
}

#[test]
fn a_cache_private_to_each_rank_works() {
    for compiler in ["gcc", "clang"] {
        let (folder, wrapper) = (TempDir::new().unwrap(), Wrapper::around(compiler));
        for rank in run_ranks(2, |rank| {
            compiling(&folder.path().join(rank.to_string()), &wrapper)
        }) {
            rank.unwrap();
        }
        assert_eq!(wrapper.builds(), 6);
    }
}

#[test]
fn every_rank_gets_the_command_and_output_of_a_bad_compiler() {
    let folder = TempDir::new().unwrap();
    let failing =
        Wrapper::new("case $* in *-shared*) echo no licence >&2; exit 1;; esac; exec gcc \"$@\"");
    for (compiler, says) in [
        (
            failing.command(),
            ["cc.sh -O2", "exit status: 1", "no licence"],
        ),
        (
            "no-such-cc -x".to_owned(),
            ["no-such-cc -x -O2", "not found", "HALOCLINE_CC"],
        ),
    ] {
        let rank = |_| {
            let mut command = child("compile", folder.path());
            command.env("HALOCLINE_CC", &compiler);
            command
        };
        for rank in run_ranks(4, rank) {
            assert_says(&rank.unwrap_err(), &says);
        }
    }
}

/// A child of the wrapper that lives until the wrapper's folder is removed.
const LINGERER: &str = "(while [ -d \"$HERE\" ]; do sleep 0.1; done) & echo $! >> \"$HERE/ids\"";

#[test]
fn a_compiler_that_hangs_is_killed_and_every_rank_is_told() {
    let folder = TempDir::new().unwrap();
    let wrapper = Wrapper::new(&format!("{LINGERER}; wait"));
    let rank = |_| {
        let mut command = compiling(folder.path(), &wrapper);
        command.env("HALOCLINE_CC_SECONDS", "0.5");
        command
    };
    for rank in run_ranks(3, rank) {
        let says = ["within 500ms", "HALOCLINE_CC_SECONDS", "cc.sh -O2"];
        assert_says(&rank.unwrap_err(), &says);
    }
    assert!(wrapper.runs() <= 3, "a rank tried again");
    let ids = fs::read_to_string(wrapper.folder.path().join("ids")).unwrap();
    let is_alive = |id| {
        let status = fs::read_to_string(format!("/proc/{id}/status"));
        status.is_ok_and(|status| !status.contains("zombie"))
    };
    let is_over = |_| {
        thread::sleep(Duration::from_millis(10));
        !ids.lines().any(is_alive)
    };
    assert!((0..3000).any(is_over), "the compiler's children live on");
}

#[test]
fn a_compiler_may_be_noisy_and_leave_a_server_behind() {
    let noise = "case $* in *-shared*) head -c 3000000 /dev/zero >&2;; esac";
    let wrapper = Wrapper::new(&format!("{LINGERER}; {noise}; exec gcc \"$@\""));
    let kernel = Cold::with(wrapper.compiler()).compile(&scale(2.0));
    assert_eq!(factor_of(&kernel.unwrap()), 2.0);
}

#[test]
fn after_a_kill_the_next_run_neither_waits_nor_loads_half_a_file() {
    for compiler in ["gcc", "clang"] {
        // The first build cuts its output short and then hangs, outliving its parent.
        let wrapper = Wrapper::new(&format!(
            "{compiler} \"$@\" || exit
            case $* in *-shared*) [ -e \"$HERE/stuck\" ] && exit
                for word; do case $word in *.so) truncate -s 5000 \"$word\";; esac; done
                touch \"$HERE/stuck\"
                while [ -e \"$HERE/stuck\" ]; do sleep 0.1; done;;
            esac"
        ));
        let folder = TempDir::new().unwrap();
        let mut victim = compiling(folder.path(), &wrapper).spawn().unwrap();
        while !wrapper.folder.path().join("stuck").exists() {
            assert!(
                victim.try_wait().unwrap().is_none(),
                "the child ended by itself"
            );
            thread::sleep(Duration::from_millis(10));
        }
        victim.kill().unwrap();
        victim.wait().unwrap();

        let start = Instant::now();
        run(&mut compiling(folder.path(), &wrapper)).unwrap();
        // A lock that is still held is waited for for a minute.
        assert!(start.elapsed() < Duration::from_secs(50));
        assert_eq!(wrapper.builds(), 4);
    }
}

#[test]
fn a_read_only_cache_is_read_and_ranks_still_share_new_kernels() {
    for compiler in ["gcc", "clang"] {
        let (folder, wrapper) = (TempDir::new().unwrap(), Wrapper::around(compiler));
        let cache = folder.path().join("cache");
        run(&mut compiling(folder.path(), &wrapper)).unwrap();

        // Root ignores permissions, so a folder also takes the place of the lost kernel's record.
        let object = files(&cache, "kernel.so").remove(0);
        let entry = object.parent().unwrap();
        let record = entry.with_file_name(format!(
            "{}.json",
            &entry.file_name().unwrap().to_str().unwrap()[..32]
        ));
        fs::remove_dir_all(entry).unwrap();
        fs::remove_file(&record).unwrap();
        fs::create_dir(&record).unwrap();
        let chmod = |mode| {
            assert!(
                Command::new("chmod")
                    .args(["-R", mode])
                    .arg(&cache)
                    .status()
                    .unwrap()
                    .success()
            )
        };
        chmod("u-w");
        let ranks = run_ranks(3, |_| compiling(folder.path(), &wrapper));
        chmod("u+w");
        ranks.into_iter().for_each(|rank| drop(rank.unwrap()));
        assert_eq!(wrapper.builds(), 3 + 1);
        assert_eq!(files(&cache, "kernel.so").len(), 2);
    }
}

#[test]
fn a_cache_that_cannot_be_made_is_no_obstacle() {
    let folder = TempDir::new().unwrap();
    run(child("compile", folder.path()).env("HALOCLINE_CACHE", "/dev/null/cache")).unwrap();
    run(child("compile", folder.path()).env("TMPDIR", "/dev/null/tmp")).unwrap();
}

#[test]
fn variables_are_read_in_order_and_bad_ones_are_named() {
    let (folder, wrapper) = (TempDir::new().unwrap(), Wrapper::new("exec gcc \"$@\""));
    let child = || child("compile", folder.path());
    run(child().env("HALOCLINE_CC", "gcc").env("CC", "false")).unwrap();
    let user_cache = folder.path().join("xdg");
    run(child()
        .env("CC", wrapper.command())
        .env("HALOCLINE_CACHE", "")
        .env("XDG_CACHE_HOME", &user_cache))
    .unwrap();
    assert_eq!(
        (wrapper.builds(), files(&user_cache, "kernel.c").len()),
        (3, 3)
    );

    for (name, value) in [
        ("HALOCLINE_CC", "gcc 'open"),
        ("HALOCLINE_CACHE", "/dev/null"),
        ("HALOCLINE_CACHE_MIB", "1G"),
        ("HALOCLINE_CC_SECONDS", "0"),
        ("HALOCLINE_CC_SECONDS", "NaN"),
        ("HALOCLINE_KERNELS", "no such folder"),
        ("HALOCLINE_PREPARE", "/dev/null"),
        ("HALOCLINE_PREPARE_CPU", "native,,"),
        ("HALOCLINE_PREPARE_CPU", "pentium-99"),
        ("HALOCLINE_PROFILE", "off"),
    ] {
        let mut child = child();
        child.env("HALOCLINE_PREPARE", folder.path().join("prepared"));
        let says = format!("{name} is `{value}`");
        assert_says(&run(child.env(name, value)).unwrap_err(), &[&says]);
    }
    for (name, value, cause) in [
        ("HALOCLINE_CC", "false", "exit status: 1"),
        ("HALOCLINE_PREPARE", "/dev/null/kernels", "Not a directory"),
    ] {
        let error = run(child().env(name, value)).unwrap_err();
        assert_says(&error, &[name, value, cause]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn only_large_arrays_start_threads() {
    let folder = TempDir::new().unwrap();
    let with_threads = |count| {
        run(child(&format!("threads {count}"), folder.path()).env("HALOCLINE_THREADS", count))
    };
    with_threads("3").unwrap();
    for bad in ["0", "two"] {
        assert_says(&with_threads(bad).unwrap_err(), &["HALOCLINE_THREADS", bad]);
    }
}

#[test]
fn a_library_runs_with_no_compiler_on_the_path() {
    let folder = TempDir::new().unwrap();
    let (built, moved) = (folder.path().join("built"), folder.path().join("moved"));
    let mut builder = LibraryBuilder::new();
    for factor in [2, 3] {
        builder.add(Config::new().with("factor", factor), &scale(factor.into()));
    }
    builder.build(&Cold::new(), &built).unwrap();
    fs::rename(built, &moved).unwrap();
    run(child(&format!("library {}", moved.display()), folder.path()).env("PATH", folder.path()))
        .unwrap();
    assert!(!folder.path().join("cache").exists());
}

#[test]
fn a_prepared_program_runs_with_no_compiler_and_no_cache() {
    let (login, node) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let kernels = login.path().join("kernels");
    let preparing = |_| {
        let mut command = child("compile", login.path());
        command.env("HALOCLINE_PREPARE", &kernels);
        command
    };
    run_ranks(3, preparing)
        .into_iter()
        .for_each(|rank| drop(rank.unwrap()));

    let mut on_node = child("compile", node.path());
    assert_says(
        &run(on_node.env("PATH", node.path())).unwrap_err(),
        &["`cc` was not found"],
    );
    run(on_node.env("HALOCLINE_KERNELS", &kernels)).unwrap();
    assert!(files(node.path(), ".so").is_empty());
}
