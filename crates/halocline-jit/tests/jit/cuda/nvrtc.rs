//! Finding NVRTC, its cache, and its reports.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use halocline_jit::Cache;
use halocline_jit::codegen::kernel::{Builder, MAX_NESTING};
use halocline_jit::codegen::{CudaOptions, Kernel};
use halocline_jit::cuda::tensor::cuda::Cuda;
use halocline_jit::cuda::{CudaJit, Nvrtc};
use tempfile::TempDir;

use super::{Outcome, cache, jit, nvrtc, tensor, values};
use crate::support::{assert_fails, files, scale};

/// Lays out a copy of NVRTC under `root`, with empty headers in the given folders.
fn install(root: &Path, library: &str, headers: Option<[&str; 2]>) {
    let place = |path: &Path| {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        root.join(path)
    };
    symlink(nvrtc().library(), place(Path::new(library))).unwrap();
    for (folder, header) in headers
        .into_iter()
        .flatten()
        .zip(["cooperative_groups.h", "cuda/barrier"])
    {
        fs::write(place(&Path::new(folder).join(header)), "").unwrap();
    }
}

const INCLUDES: &str =
    "#include <cooperative_groups.h>\n#include <cuda/barrier>\n__global__ void f() {}";

#[test]
fn toolkits_and_wheels_of_both_versions_are_found() -> Outcome {
    let layouts = [
        ("lib64/libnvrtc.so.12", ["include", "include"]),
        ("lib64/libnvrtc.so.13", ["include", "include/cccl"]),
        (
            "nvidia/cu13/lib/libnvrtc.so.13",
            ["nvidia/cu13/include", "nvidia/cu13/include/cccl"],
        ),
        (
            "lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
            [
                "lib/python3.12/site-packages/nvidia/cuda_runtime/include",
                "lib/python3.12/site-packages/nvidia/cuda_cccl/include",
            ],
        ),
    ];
    for (library, headers) in layouts {
        let root = TempDir::new()?;
        install(root.path(), library, Some(headers));
        let found = Nvrtc::at(root.path())?;
        assert_eq!(found.library(), root.path().join(library));
        found.compile(INCLUDES, &CudaOptions::new(), &Cache::new(root.path()))?;
    }
    Ok(())
}

#[test]
fn what_is_missing_is_named_with_where_we_looked() -> Outcome {
    let root = TempDir::new()?;
    let shown = root.path().to_str().unwrap();
    assert_fails(
        Nvrtc::at(root.path()),
        &["cannot find NVRTC", shown, "HALOCLINE_NVRTC", "pip install"],
    );
    fs::create_dir(root.path().join("lib"))?;
    fs::write(root.path().join("lib/libnvrtc.so.13"), "not a library")?;
    assert_fails(Nvrtc::at(root.path()), &["lib/libnvrtc.so.13: "]);

    // Without headers, kernels that need none still compile.
    install(root.path(), "nvidia/cu13/lib/libnvrtc.so.13", None);
    let (bare, options) = (Nvrtc::at(root.path())?, CudaOptions::new());
    bare.compile(&scale(2.0).to_cuda(&options)?, &options, &cache())?;
    assert_fails(
        bare.compile(INCLUDES, &options, &cache()),
        &["headers", &format!("{shown}/nvidia/cu13/include")],
    );
    Ok(())
}

#[test]
fn a_failure_comes_with_nvrtcs_own_words() {
    let compile = |source, sm| {
        nvrtc().compile(
            source,
            &CudaOptions::new().target(nvrtc().target(sm)),
            &cache(),
        )
    };
    assert_fails(
        compile("__global__ void f() { missing(); }", 80),
        &["\"missing\" is undefined", "--fmad=false"],
    );
    assert_fails(compile("", 11), &["sm_11"]);
}

#[test]
fn the_deepest_kernel_compiles_on_a_thread_with_a_small_stack() -> Outcome {
    fn nest(k: Builder<'_>, depth: usize) {
        let x = k.output::<i32>("x");
        match depth {
            0 => x.store(0, 1),
            _ => k.when(x.at(depth).gt(0), || nest(k, depth - 1)),
        }
    }
    let options = CudaOptions::new().checked(false);
    let source = Kernel::build("deep", |k| nest(k, MAX_NESTING))?.to_cuda(&options)?;
    let (nvrtc, folder) = (nvrtc(), TempDir::new()?);
    let compile = move || nvrtc.compile(&source, &options, &Cache::new(folder.path()));
    let thread = std::thread::Builder::new().stack_size(128 << 10);
    let cubin = thread.spawn(compile)?.join().unwrap()?;
    assert_eq!(cubin.ptx().matches("ld.global").count(), MAX_NESTING);
    Ok(())
}

#[test]
fn cubins_are_cached_beside_their_source() -> Outcome {
    let (folder, options) = (TempDir::new()?, CudaOptions::new());
    let (cache, source) = (Cache::new(folder.path()), scale(2.0).to_cuda(&options)?);
    let first = nvrtc().compile(&source, &options, &cache)?;
    let path = first.path().unwrap();
    assert_eq!(fs::read_to_string(path.with_extension("cu"))?, source);
    assert!(first.bytes().starts_with(b"\x7fELF") && fs::read(path)? == first.bytes());
    assert!(first.ptx().contains(".entry halocline_kernel") && first.registers() > 0);

    // Each compilation gets a folder of its own, so the same path means that there was none.
    let again = nvrtc().compile(&source, &options, &cache)?;
    assert_eq!(
        (again.path(), again.registers()),
        (first.path(), first.registers())
    );
    nvrtc().compile(&source, &options.clone().target(nvrtc().target(90)), &cache)?;
    assert_eq!(files(folder.path(), ".cubin").len(), 2);
    fs::write(path, "damaged")?;
    assert_eq!(
        nvrtc().compile(&source, &options, &cache)?.bytes(),
        first.bytes()
    );
    Ok(())
}

#[test]
fn a_cubin_loads_after_the_cache_has_lost_it() -> Outcome {
    let (folder, jit) = (TempDir::new()?, jit());
    let cache = Cache::new(folder.path());
    let double =
        CudaJit::new(jit.device(), nvrtc().clone(), cache.clone())?.compile_stencil(&scale(2.0))?;
    cache.clear()?;
    assert!(!double.cubin().path().unwrap().exists());
    double
        .cubin()
        .load(jit.device())?
        .get_function("halocline_scale")?;
    let (x, mut y) = (tensor([4.0]), tensor([0.0]));
    double.launch().with("x", &x)?.with("y", &mut y)?.run()?;
    assert_eq!(values(&y), [8.0]);
    Ok(())
}

/// This also shows that the tests which find no spills could have found some.
#[test]
fn spills_and_shared_memory_are_reported() -> Outcome {
    let crowded = Kernel::build("crowded", |k| {
        let (x, stage) = (k.output::<f64>("x"), k.shared::<f64>(100));
        k.fix_block([1024, 1, 1]);
        let first: Vec<_> = (0..60).map(|i| x.at(i)).collect();
        let last = k.range(0, x.len()).fold_many(first, |all, _| {
            (0..60).map(|i| all[i] * all[(i + 1) % 60]).collect()
        });
        (0..).zip(last).for_each(|(i, value)| stage.store(i, value));
        x.store(0, stage.at(k.thread_idx().x));
    })?;
    let options = CudaOptions::new().checked(false);
    let cubin = nvrtc().compile(&crowded.to_cuda(&options)?, &options, &cache())?;
    assert!(
        cubin.spilled_bytes() > 0 && (1..=64).contains(&cubin.registers()),
        "{}",
        cubin.log()
    );
    assert_eq!(cubin.shared_bytes(), 800);
    Ok(())
}

/// Runs itself again in a process that has no NVRTC.
#[test]
fn prepared_cubins_serve_where_there_is_no_nvrtc() -> Outcome {
    let fill = Kernel::build("fill", |k| k.output::<f64>("x").store(0, 4.0))?;
    let program = |jit: &CudaJit, stride| {
        let (mut x, mut y) = (tensor([0.0]), tensor([0.0]));
        jit.compile(&fill)?
            .launch()
            .with("x", &mut x)?
            .grid([1; 3])
            .run()?;
        let double = jit.compile_stencil_with_strides(&scale(2.0), &[[0, 0, stride]; 2])?;
        double.launch().with("x", &x)?.with("y", &mut y)?.run()?;
        assert_eq!(values(&y), [8.0]);
        Ok::<_, halocline_jit::Error>(double.signature().arrays()[0].fixed_strides())
    };
    if std::env::var_os("HALOCLINE_KERNELS").is_some() {
        assert_fails(Nvrtc::find(), &["the value of HALOCLINE_NVRTC"]);
        let jit = CudaJit::from_env(&Cuda::new(0)?)?;
        assert_eq!(
            [program(&jit, 1)?, program(&jit, 5)?],
            [Some([0, 0, 1]), None]
        );
        assert_fails(
            jit.compile_stencil(&scale(3.0)),
            &["`scale`", "HALOCLINE_PREPARE", "cannot find NVRTC"],
        );
        return Ok(());
    }
    let folder = TempDir::new()?;
    program(&jit().preparing(folder.path()), 1)?;
    let variables = ["HALOCLINE_KERNELS", "HALOCLINE_NVRTC", "HALOCLINE_CACHE"];
    assert_passes(
        Command::new(std::env::current_exe()?).envs(variables.map(|name| (name, folder.path()))),
    )?;

    files(folder.path(), ".cubin")
        .iter()
        .try_for_each(|cubin| fs::write(cubin, "damaged"))?;
    assert_fails(program(&jit().prepared(folder.path()), 1), &["damaged"]);
    Ok(())
}

/// Runs itself again with only the variable of one place set.
#[test]
fn the_environment_leads_to_a_toolkit_or_to_wheels() -> Outcome {
    if let Some(library) = std::env::var_os("EXPECTED_NVRTC") {
        assert_eq!(Nvrtc::find()?.library(), library);
        return Ok(());
    }
    let places = [
        ("CUDA_HOME", "lib64/libnvrtc.so.12", "include"),
        (
            "VIRTUAL_ENV",
            "lib/python3.11/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
            "lib/python3.11/site-packages/nvidia/cu13/include",
        ),
    ];
    for (variable, library, headers) in places {
        let root = TempDir::new()?;
        install(root.path(), library, Some([headers; 2]));
        let mut command = Command::new(std::env::current_exe()?);
        for name in ["HALOCLINE_NVRTC", "CUDA_HOME", "CUDA_PATH"] {
            command.env_remove(name);
        }
        assert_passes(
            command
                .env(variable, root.path())
                .env("EXPECTED_NVRTC", root.path().join(library)),
        )?;
    }
    Ok(())
}

/// Has `command`, which starts this program, run the calling test.
fn assert_passes(command: &mut Command) -> Outcome {
    let thread = std::thread::current();
    let output = command
        .args(["--exact", thread.name().expect("the test's name")])
        .output()?;
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"),
        "{output:?}"
    );
    Ok(())
}
