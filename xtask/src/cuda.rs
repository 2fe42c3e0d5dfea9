//! What a build, lint or run with the `cuda` feature needs: a driver, real or emulated, and NVRTC.

use std::ffi::{CStr, c_char};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use libloading::Library;

use crate::cargo::Cargo;
use crate::process::{self, Env};
use crate::python::Venv;
use crate::{system, workspace};

/// NVIDIA's own wheels: the compiler, and the headers of cooperative groups.
const NVRTC_WHEELS: &[&str] = &[
    "nvidia-cuda-nvrtc==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-cccl==13.0.85",
];

/// Which driver programs run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// The system's if it has a GPU, else the emulator.
    Best,
    /// The emulator, whatever the system has.
    Emulator,
}

/// Builds the emulator, fetches NVRTC, says which driver will run, and returns the variables.
///
/// [`Cargo::with_cuda`] calls this, and passes the variables to each cargo command and to each
/// program that it built. Programs always link against the emulator, so no toolkit is needed; the
/// loader's path then decides which `libcuda.so.1` they run on.
pub fn environment(driver: Driver) -> Result<Env> {
    let emulator = build_emulator()?;
    let loadable = emulator.join("run");
    let mut env: Env = vec![
        ("CUDA_LIBRARY_PATH".into(), emulator.into()),
        ("CUDA_EMULATOR_DIR".into(), loadable.clone().into()),
        ("HALOCLINE_NVRTC".into(), fetch_nvrtc()?.into()),
    ];
    match (driver == Driver::Best).then(system_gpu).flatten() {
        Some(name) => eprintln!("CUDA runs on this machine's GPU: {name}"),
        None => {
            eprintln!("CUDA runs on the emulator, not on a GPU");
            let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
            let others = env::split_paths(&inherited).filter(|it| !it.as_os_str().is_empty());
            let path = env::join_paths([loadable].into_iter().chain(others))?;
            env.push(("LD_LIBRARY_PATH".into(), path));
        }
    }
    Ok(env)
}

/// A folder with the emulator as `lib64/libcuda.so`, to link, and `run/libcuda.so.1`, to load.
fn build_emulator() -> Result<PathBuf> {
    system::require(&[system::COMPILERS])?;
    let mut build = Cargo::new(None)?.command("build");
    process::run(build.args(["--quiet", "--package=cuda-emulator"]))?;
    let library = workspace::target().join("debug/libcuda_emulator.so");
    let folder = workspace::target().join("cuda-emulator");
    for name in ["lib64/libcuda.so", "run/libcuda.so.1"] {
        link(&library, &folder.join(name))?;
    }
    Ok(folder)
}

fn link(original: &Path, link: &Path) -> Result<()> {
    if fs::read_link(link).is_ok_and(|held| held == original) {
        return Ok(());
    }
    workspace::fresh_folder(link.parent().expect("a link lies in a folder"))?;
    std::os::unix::fs::symlink(original, link)
        .with_context(|| format!("creating {}", link.display()))
}

/// The folder that holds NVRTC's `lib` and `include`.
pub fn fetch_nvrtc() -> Result<PathBuf> {
    let venv = Venv::with("nvrtc", NVRTC_WHEELS)?;
    let pythons = fs::read_dir(venv.folder().join("lib"))?.flatten();
    (pythons.map(|python| python.path().join("site-packages/nvidia/cu13")))
        .find(|root| root.is_dir())
        .with_context(|| format!("no nvidia/cu13 under {}", venv.folder().display()))
}

/// The name of the first device, if the system has a driver and the driver has one.
fn system_gpu() -> Option<String> {
    type Init = unsafe extern "C" fn(u32) -> i32;
    type Get = unsafe extern "C" fn(&mut i32, i32) -> i32;
    type GetName = unsafe extern "C" fn(*mut c_char, i32, i32) -> i32;
    let (mut device, mut name) = (0, [0u8; 256]);
    // SAFETY: these are the driver's signatures, and `name` has the room that we claim. The library
    // is never unloaded, because a started driver has threads of its own.
    let found = unsafe {
        let driver = Box::leak(Box::new(Library::new("libcuda.so.1").ok()?));
        driver.get::<Init>(b"cuInit").ok()?(0) == 0
            && driver.get::<Get>(b"cuDeviceGet").ok()?(&mut device, 0) == 0
            && driver.get::<GetName>(b"cuDeviceGetName").ok()?(
                name.as_mut_ptr().cast(),
                256,
                device,
            ) == 0
    };
    let name = CStr::from_bytes_until_nul(&name).ok().filter(|_| found)?;
    Some(name.to_string_lossy().into_owned())
}
