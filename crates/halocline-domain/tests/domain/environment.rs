//! What `launch` makes of its environment. Each case runs in a copy of this program.

use std::process::Command;

use halocline_domain::{Error, launch};

const TEST: &str = "environment::launch_follows_the_environment";
/// Set in the copy, to the ranks that fail.
const COPY: &str = "FAILING_RANKS";

fn run_as_copy(failing: &str) {
    let result = launch(|world| {
        world.barrier()?;
        if failing.contains(&world.rank().to_string()) {
            return Err(Error::Usage("bad input".to_owned()));
        }
        world.barrier().map(|()| world.size())
    });
    match result {
        Ok(size) => eprintln!("{size} ranks"),
        Err(error) => eprintln!("returned: {error}"),
    }
}

#[track_caller]
fn check(variables: &[(&str, &str)], expected: &str) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", TEST, "--nocapture"])
        .env_remove("HALOCLINE_RANKS")
        .env(COPY, "none");
    let output = command.envs(variables.iter().copied()).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && stderr.starts_with(expected),
        "{variables:?}: {stderr}"
    );
}

#[test]
fn launch_follows_the_environment() {
    if let Ok(failing) = std::env::var(COPY) {
        return run_as_copy(&failing);
    }
    check(&[], "1 ranks");
    check(&[("HALOCLINE_RANKS", "3")], "3 ranks");
    check(
        &[("SLURM_STEP_NUM_TASKS", "1"), ("SLURM_NTASKS", "4")],
        "1 ranks",
    );
    check(
        &[("HALOCLINE_RANKS", "4"), (COPY, "2")],
        "halocline: rank 2 of 4 failed: bad input\nreturned: bad input",
    );
    check(
        &[("HALOCLINE_RANKS", "4"), (COPY, "0123")],
        "returned: bad input",
    );
    for (name, value) in [
        ("HALOCLINE_RANKS", "0"),
        ("HALOCLINE_RANKS", "four"),
        ("HALOCLINE_RANKS", "1000000"),
        ("HALOCLINE_WATCHDOG", "-1"),
        ("HALOCLINE_WATCHDOG", "nan"),
        ("HALOCLINE_SHARED_MEMORY", "maybe"),
    ] {
        check(
            &[(name, value)],
            &format!("returned: {name}={value:?} is not valid: expected"),
        );
    }
    check(
        &[("HALOCLINE_RANKS", "2"), ("PMI_SIZE", "2")],
        "returned: HALOCLINE_RANKS asks for thread ranks, but a PMI launcher",
    );
}
