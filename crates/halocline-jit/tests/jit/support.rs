//! Stencils, caches and an allocation counter that the tests share.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fmt::Debug;
use std::fs;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use halocline_jit::codegen::Stencil;
use halocline_jit::{Cache, Compiler, CpuKernel, Error, Jit};
use tempfile::TempDir;

/// A `Jit` with a cache of its own, which starts empty.
pub struct Cold {
    jit: Jit,
    pub folder: TempDir,
}

impl Cold {
    pub fn new() -> Self {
        Self::with(Compiler::gcc())
    }

    pub fn with(compiler: Compiler) -> Self {
        let folder = TempDir::new().unwrap();
        Self {
            jit: Jit::new(compiler, Cache::new(folder.path())),
            folder,
        }
    }
}

impl Deref for Cold {
    type Target = Jit;

    fn deref(&self) -> &Jit {
        &self.jit
    }
}

/// Reads one cell back on the first axis and two ahead on the second, so that swapped axes or
/// sides show. Its arrays are `u` and `out`, and its scalar is `w`.
pub fn lopsided() -> Stencil {
    Stencil::build("lopsided", 2, |k| {
        let u = k.load::<f64>("u");
        k.store("out", u.shift(0, -1) + k.scalar::<f64>("w") * u.shift(1, 2));
    })
    .unwrap()
}

/// `y = x * factor`, on one axis.
pub fn scale(factor: f64) -> Stencil {
    Stencil::build("scale", 1, |k| k.store("y", k.load::<f64>("x") * factor)).unwrap()
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in: {text}");
    }
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T, Error>, parts: &[&str]) {
    assert_says(&result.unwrap_err().to_string(), parts);
}

/// The message of the panic that `f` must raise.
pub fn panic_of(f: impl FnOnce()) -> String {
    let payload = catch_unwind(AssertUnwindSafe(f)).expect_err("no panic");
    let text = payload.downcast_ref::<&str>().map(|text| text.to_string());
    text.or(payload.downcast_ref::<String>().cloned())
        .expect("a panic with a message")
}

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: all the work is the system allocator's.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: passed on to the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// How many times this thread allocates in `f`.
pub fn allocations(f: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    f();
    ALLOCATIONS.get() - before
}

pub fn compilers() -> [Compiler; 2] {
    [Compiler::gcc(), Compiler::clang()]
}

/// This machine's CPU, and a named one for each narrower vector width that it can also run.
pub fn runnable_cpus() -> Vec<Option<&'static str>> {
    #[cfg(target_arch = "x86_64")]
    return [
        (None, true),
        (Some("x86-64"), true),
        (Some("x86-64-v3"), is_x86_feature_detected!("avx512f")),
    ]
    .into_iter()
    .filter_map(|(cpu, wanted)| wanted.then_some(cpu))
    .collect();
    #[cfg(not(target_arch = "x86_64"))]
    vec![None]
}

/// Runs a kernel of [`scale`] on a row long enough for vectors, and returns its factor.
pub fn factor_of(kernel: &CpuKernel) -> f64 {
    let (x, mut y) = (vec![1.0; 19], vec![0.0; 19]);
    let binding = kernel.bind().with("x", &x).unwrap();
    binding.with("y", &mut y).unwrap().run().unwrap();
    assert_eq!(y, [y[0]; 19]);
    y[0]
}

/// The files under `folder` whose names end in `ending`, sorted.
pub fn files(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for item in fs::read_dir(folder).unwrap() {
        let path = item.unwrap().path();
        if path.is_dir() {
            found.extend(files(&path, ending));
        } else if path.to_str().unwrap().ends_with(ending) {
            found.push(path);
        }
    }
    found.sort();
    found
}

/// A shell script that stands in for a compiler, and logs each time that it is run.
///
/// It is run through `sh`: a file that one thread has just written cannot be executed while
/// another thread forks.
pub struct Wrapper {
    pub folder: TempDir,
}

impl Wrapper {
    /// The real compiler, slow enough for ranks to meet.
    pub fn around(compiler: &str) -> Self {
        Self::new(&format!("sleep 0.05; exec {compiler} \"$@\""))
    }

    /// `body` may keep files in `$HERE`.
    pub fn new(body: &str) -> Self {
        let wrapper = Self {
            folder: TempDir::new().unwrap(),
        };
        wrapper.rewrite(body);
        wrapper
    }

    pub fn rewrite(&self, body: &str) {
        let script = format!("HERE=$(dirname \"$0\")\necho \"$*\" >> \"$HERE/log\"\n{body}\n");
        fs::write(self.folder.path().join("cc.sh"), script).unwrap();
    }

    pub fn compiler(&self) -> Compiler {
        Compiler::command("sh").arg(self.folder.path().join("cc.sh"))
    }

    /// The value for `HALOCLINE_CC`.
    pub fn command(&self) -> String {
        format!("sh '{}/cc.sh'", self.folder.path().display())
    }

    /// How often it has been run for any reason.
    pub fn runs(&self) -> usize {
        self.log().lines().count()
    }

    /// How many shared objects it has been asked for.
    pub fn builds(&self) -> usize {
        self.log().matches("-shared").count()
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }
}
