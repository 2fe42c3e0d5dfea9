//! Stencils, caches and an allocation counter that the tests share.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fmt::Debug;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};

use halocline_jit::codegen::Stencil;
use halocline_jit::{Cache, Compiler, Error, Jit};
use tempfile::TempDir;

/// A `Jit` with a cache of its own, which starts empty.
pub struct Cold {
    jit: Jit,
    _folder: TempDir,
}

impl Cold {
    pub fn new() -> Self {
        Self::with(Compiler::gcc())
    }

    pub fn with(compiler: Compiler) -> Self {
        let folder = TempDir::new().unwrap();
        Self {
            jit: Jit::new(compiler, Cache::new(folder.path())),
            _folder: folder,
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
