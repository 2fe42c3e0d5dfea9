//! Failures of the driver, which only the emulator can provide.

use std::ffi::c_char;
use std::process::Command;
use std::{env, mem, thread};

use halocline_sim::Boundary;

use super::on_gpu;
use crate::on_ranks;

type Fail = extern "C" fn(prefix: *const c_char, skip: u32, code: i32);

const OUT_OF_RESOURCES: i32 = 701;

/// The emulator's control. With a real driver, the calling test is run in another process instead.
fn control() -> Option<Fail> {
    // SAFETY: the name is a C string, and that is the function's type.
    let fail: Option<Fail> =
        unsafe { mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"cuEmulatorFail".as_ptr())) };
    if fail.is_none() {
        let folder = env::var_os("CUDA_EMULATOR_DIR");
        let folder = folder.expect("the emulator, which `cargo xtask test` provides");
        let mut again = Command::new(env::current_exe().unwrap());
        again.args(["--exact", thread::current().name().unwrap()]);
        again.env("LD_LIBRARY_PATH", folder);
        let output = again.env_remove("CUDA_EMULATOR_DIR").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains("ok. 1 passed"), "{output:?}");
    }
    fail
}

#[test]
fn a_run_that_fails_midway_is_the_last_on_every_rank() {
    let Some(fail) = control() else { return };
    // The long run would outlast any time limit if it went on to its end.
    for (reach, steps) in [(0, 5), (1, 5), (1, 1 << 40)] {
        on_ranks(2, |world| {
            let mut sim = on_gpu(world, [8])?;
            let u = sim.field::<f64>("u", Boundary::Periodic);
            let probe = sim.receivers("probe", &[[1.0]]);
            let step = sim.step("add", |s| s.set(u, s.get(u).shift(0, reach) + 1.0));
            if world.is_root() {
                fail(c"cuLaunchKernel".as_ptr(), 2, OUT_OF_RESOURCES);
            }
            let error = sim.run(&step, steps).unwrap_err().to_string();
            assert!(error.contains("cuLaunchKernel"), "{error}");
            let error = sim.run(&step, 1).unwrap_err().to_string();
            assert!(error.contains("an earlier run failed midway"), "{error}");
            let error = sim.take_traces(probe).unwrap_err().to_string();
            assert!(error.contains("an earlier run failed midway"), "{error}");
            Ok(())
        });
    }
}
