//! Runs `g++` on kernels and on the worker. Results are cached by content in the build folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::error::{Error, Result};

macro_rules! embed {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("../../", $path))),)*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "include/cooperative_groups.h",
    "include/cooperative_groups/memcpy_async.h",
    "include/cooperative_groups/reduce.h",
    "include/cooperative_groups/scan.h",
    "include/cuda/barrier",
    "include/emulator/abi.h",
    "include/emulator/atomics.h",
    "include/emulator/builtins.h",
    "include/emulator/entry.h",
    "include/emulator/functional.h",
    "include/emulator/intrinsics.h",
    "include/emulator/math.h",
    "include/emulator/warp.h",
    "worker/faults.h",
    "worker/fiber.h",
    "worker/main.cpp",
    "worker/memory.h",
    "worker/scheduler.h",
];

/// Like NVRTC, kernels see no system headers. They link nothing: the worker provides the maths
/// library and the sanitizer's handlers.
const KERNEL_FLAGS: &str = "-std=c++17 -O1 -w -fPIC -shared -nostdinc -nostdlib -Iinclude \
    -include emulator/builtins.h -fvisibility=hidden -fno-exceptions -fno-rtti -fno-builtin \
    -fno-threadsafe-statics -ffp-contract=off -fno-math-errno -fno-strict-aliasing -fwrapv \
    -fsanitize=alignment,bounds -fno-sanitize-recover=all -x c++";

/// A fortified `longjmp` refuses to change stacks.
const WORKER_FLAGS: &str = "-std=c++17 -O2 -Wall -Wextra -U_FORTIFY_SOURCE -fcf-protection=none \
    -rdynamic -Wl,--no-as-needed worker/main.cpp -lm -ldl";

/// The cache folder of this version of the headers, the worker and the flags.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let texts = FILES.iter().map(|file| file.1);
    let all: String = texts.chain([KERNEL_FLAGS, WORKER_FLAGS]).collect();
    Path::new(env!("OUT_DIR")).join(key(&all))
});

fn key(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..32].to_owned()
}

/// The shared library made from translated kernel source. `origin` is for messages.
pub fn kernels(text: &str, origin: &Path) -> Result<PathBuf> {
    let library = folder()?.join(key(text)).with_extension("so");
    build_once(&library, |output| {
        let source = library.with_extension("cpp");
        fs::write(&source, text)?;
        let mut compiler = compiler(KERNEL_FLAGS, output)?;
        run(compiler.arg(source), origin).map(drop)
    })?;
    Ok(library)
}

pub fn worker() -> Result<PathBuf> {
    let program = folder()?.join("cuda-emulator-worker");
    build_once(&program, |output| {
        run(&mut compiler(WORKER_FLAGS, output)?, &program).map(drop)
    })?;
    Ok(program)
}

/// The name and size of each `__shared__` variable, which the headers make thread-local.
pub fn shared_variables(library: &Path) -> Result<Vec<(String, usize)>> {
    let table = run(Command::new("readelf").arg("-sW").arg(library), library)?;
    let variable = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, size, "TLS", .., name] if name != "emulator_shared_anchor" => {
            let bytes = match size.strip_prefix("0x") {
                Some(hex) => usize::from_str_radix(hex, 16),
                None => size.parse(),
            };
            Some((name.to_owned(), bytes.ok()?))
        }
        _ => None,
    };
    Ok(table.lines().filter_map(variable).collect())
}

/// The cache folder, with the embedded files written out.
fn folder() -> Result<&'static Path> {
    fs::create_dir_all(&*FOLDER)?;
    build_once(&FOLDER.join("unpacked"), |stamp| {
        for (name, text) in FILES {
            let path = FOLDER.join(name);
            fs::create_dir_all(path.parent().expect("it lies in the folder"))?;
            fs::write(path, text)?;
        }
        Ok(fs::write(stamp, "")?)
    })?;
    Ok(&FOLDER)
}

/// Has one process make `product` while the others wait. It appears whole or not at all.
fn build_once(product: &Path, build: impl FnOnce(&Path) -> Result) -> Result {
    if product.exists() {
        return Ok(());
    }
    let lock = File::create(product.with_extension("lock"))?;
    lock.lock()?;
    if !product.exists() {
        let scratch = tempfile::tempdir_in(&*FOLDER)?;
        let output = scratch.path().join("output");
        build(&output)?;
        fs::rename(output, product)?;
    }
    Ok(())
}

fn compiler(flags: &str, output: &Path) -> Result<Command> {
    let mut command = Command::new("g++");
    command.current_dir(folder()?).arg("-o").arg(output);
    command.args(flags.split_whitespace());
    Ok(command)
}

/// Returns the command's standard output, and passes its warnings on.
fn run(command: &mut Command, subject: &Path) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = (command.output()).map_err(|error| {
        Error::OPERATING_SYSTEM.because(format!("cannot run {program}: {error}"))
    })?;
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    if !output.status.success() {
        let reason = format!("{program} failed on {}", subject.display());
        return Err(Error::INVALID_IMAGE.because(reason));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
