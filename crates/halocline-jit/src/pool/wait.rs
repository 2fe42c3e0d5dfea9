//! Waiting for another thread without holding on to a core that it may need.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{hint, panic, ptr, thread};

/// One or two microseconds, about the cost of the yield that follows.
const SPINS: u32 = 64;
/// Long enough to bridge the gap between two steps of a time loop.
const YIELDING: Duration = Duration::from_micros(500);
const SHORTEST_SLEEP: Duration = Duration::from_micros(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

thread_local! {
    /// The panic flag of the pool whose job this thread is running, or null.
    static PANICKED: Cell<*const AtomicBool> = const { Cell::new(ptr::null()) };
}

/// What a thread unwinds with when it gives up waiting because another one panicked.
pub(super) struct Abandoned;

/// Returns once `ready` is true. It spins briefly, then yields, then sleeps, so it is quick when
/// the other thread is running and cheap when that thread has no core.
///
/// # Panics
///
/// Inside [`Pool::run`](crate::Pool::run), it unwinds if another thread of the job has panicked,
/// since `ready` may then never hold. The caller of `run` gets the first panic.
#[inline]
pub fn wait_until(mut ready: impl FnMut() -> bool) {
    if !ready() {
        wait_slowly(&mut ready);
    }
}

#[cold]
fn wait_slowly(ready: &mut dyn FnMut() -> bool) {
    if poll_briefly(&mut *ready) {
        return;
    }
    let start = Instant::now();
    while !ready() {
        // SAFETY: `watching` borrows the flag for as long as the pointer is set.
        let panicked = unsafe { PANICKED.get().as_ref() };
        if panicked.is_some_and(|flag| flag.load(Ordering::Relaxed)) && !thread::panicking() {
            panic::resume_unwind(Box::new(Abandoned));
        }
        // Oversleeping then adds a small share to the wait, however long that is.
        thread::sleep((start.elapsed() / 16).clamp(SHORTEST_SLEEP, LONGEST_SLEEP));
    }
}

/// Spins, then yields. False means that the wait is long enough to sleep through.
pub(super) fn poll_briefly(mut ready: impl FnMut() -> bool) -> bool {
    for _ in 0..SPINS {
        if ready() {
            return true;
        }
        hint::spin_loop();
    }
    let start = Instant::now();
    while !ready() {
        if start.elapsed() > YIELDING {
            return false;
        }
        thread::yield_now();
    }
    true
}

/// Runs `job` with [`wait_until`] watching `panicked`, and catches its panic.
pub(super) fn watching(panicked: &AtomicBool, job: impl FnOnce()) -> thread::Result<()> {
    let outer = PANICKED.replace(panicked);
    let result = panic::catch_unwind(panic::AssertUnwindSafe(job));
    PANICKED.set(outer);
    result
}

/// Whether this thread is inside `watching(panicked, ..)`.
pub(super) fn is_watching(panicked: &AtomicBool) -> bool {
    ptr::eq(PANICKED.get(), panicked)
}
