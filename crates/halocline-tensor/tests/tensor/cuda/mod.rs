//! The CUDA side, on whichever driver is loaded: a GPU's or the emulator.

mod copies;
mod emulated;
mod fences;

use std::env;
use std::ffi::OsStr;
use std::process::Command;

use halocline_tensor::cuda::Cuda;

fn gpu() -> Cuda {
    Cuda::new(0).expect("a CUDA driver; `cargo xtask test` provides one")
}

/// Runs the calling test again in a process with this variable set, unless this is that process.
/// Returns whether the caller should go on.
fn is_rerun_with(name: &str, value: impl AsRef<OsStr>) -> bool {
    if env::var_os("TENSOR_TEST_RERUN").is_some() {
        return true;
    }
    let thread = std::thread::current();
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread.name().expect("the test's name")])
        .env("TENSOR_TEST_RERUN", "1")
        .env(name, value)
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("ok. 1 passed"), "{printed}\n{output:?}");
    false
}

#[test]
fn a_machine_with_no_device_gives_a_clear_error() {
    if is_rerun_with("CUDA_VISIBLE_DEVICES", "") {
        assert_eq!(Cuda::count().unwrap(), 0);
        let error = Cuda::new(0).unwrap_err().to_string();
        assert!(
            error.starts_with("there is no CUDA device 0: the driver sees 0"),
            "{error}"
        );
    }
}

#[test]
fn a_device_past_the_last_gives_a_clear_error() {
    let count = Cuda::count().unwrap();
    let error = Cuda::new(count).unwrap_err().to_string();
    assert!(
        error.contains(&format!("device {count}: the driver sees {count}")),
        "{error}"
    );
}

#[test]
fn too_little_memory_gives_a_clear_error_and_the_device_still_works() {
    let gpu = gpu();
    assert!(gpu.free_memory().unwrap() < 1 << 50);
    let mut tensor = halocline_tensor::SharedTensor::<u8>::new(1usize << 50).unwrap();
    let error = tensor.write_only(&gpu).unwrap_err().to_string();
    let expected = "CUDA device 0 is out of memory: could not allocate 1125899906842624 bytes";
    assert_eq!(error, expected);
    assert!(!tensor.is_allocated(&gpu));

    tensor.resize(4).unwrap();
    tensor.fill(&gpu, 3).unwrap();
    assert_eq!(tensor.view().unwrap().sum(), 12);
}
