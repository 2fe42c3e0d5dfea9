//! A persistent pool that runs one closure on all of its threads at once.
//!
//! Work-stealing pools do not promise that jobs run at the same time, which threads that wait
//! on one another need, and they allocate for each broadcast.

mod wait;

use std::any::Any;
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread::{self, JoinHandle};
use std::{fmt, mem, panic};

pub use wait::wait_until;

use crate::float_mode::Control;
use crate::{Error, env, lock};

/// More threads than this are taken for a slip of the keyboard.
const MOST_THREADS: usize = 4096;

/// Threads that stay alive between jobs. The caller of [`run`](Self::run) is thread 0.
///
/// ```
/// use std::sync::atomic::{AtomicUsize, Ordering};
/// use halocline_jit::{Pool, wait_until};
///
/// let pool = Pool::new(3)?;
/// let turn = AtomicUsize::new(0);
/// pool.run(&|thread| {
///     wait_until(|| turn.load(Ordering::Acquire) == thread);
///     turn.store(thread + 1, Ordering::Release);
/// });
/// assert_eq!(turn.into_inner(), 3);
/// # Ok::<(), halocline_jit::Error>(())
/// ```
pub struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
    /// Held for the length of a job.
    turn: Mutex<()>,
}

#[derive(Clone, Copy)]
struct Job {
    body: &'static (dyn Fn(usize) + Sync),
    mode: Control,
}

#[derive(Default)]
struct Shared {
    /// `None` tells the workers to exit.
    job: UnsafeCell<Option<Job>>,
    /// Jobs published so far.
    started: Counter,
    /// The sum over workers of the jobs that each has finished.
    finished: Counter,
    panicked: AtomicBool,
    first_panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: `job` is written only by the one thread whose turn it is, while every worker waits on
// `started`. Workers read it after `started` moves and before they move `finished`.
unsafe impl Sync for Shared {}

/// A count that threads can sleep on, on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Counter {
    value: AtomicUsize,
    sleepers: AtomicUsize,
    asleep: Mutex<()>,
    wake: Condvar,
}

impl Counter {
    fn advance(&self) -> usize {
        // With `SeqCst` here and in `wait_for`, either we see the sleeper or it sees the value.
        let value = self.value.fetch_add(1, Ordering::SeqCst).wrapping_add(1);
        if self.sleepers.load(Ordering::SeqCst) > 0 {
            drop(lock(&self.asleep));
            self.wake.notify_all();
        }
        value
    }

    fn wait_for(&self, value: usize) {
        let reached = || self.value.load(Ordering::SeqCst) == value;
        if !wait::poll_briefly(reached) {
            self.sleepers.fetch_add(1, Ordering::SeqCst);
            let mut asleep = lock(&self.asleep);
            while !reached() {
                asleep = self
                    .wake
                    .wait(asleep)
                    .unwrap_or_else(PoisonError::into_inner);
            }
            self.sleepers.fetch_sub(1, Ordering::SeqCst);
        }
    }
}

impl Shared {
    fn work(&self, thread: usize) {
        let own_mode = Control::current();
        let mut jobs = 0usize;
        loop {
            jobs = jobs.wrapping_add(1);
            self.started.wait_for(jobs);
            // SAFETY: the job was written before `started` moved, and stays until we finish.
            let Some(job) = (unsafe { *self.job.get() }) else {
                return;
            };
            // SAFETY: the caller runs the same closure in this mode.
            unsafe { job.mode.set() };
            self.take_part(job.body, thread);
            // SAFETY: this is the mode that the thread started in.
            unsafe { own_mode.set() };
            self.finished.advance();
        }
    }

    fn take_part(&self, body: &(dyn Fn(usize) + Sync), thread: usize) {
        if let Err(payload) = wait::watching(&self.panicked, || body(thread)) {
            let mut first = lock(&self.first_panic);
            if first.is_none() {
                *first = Some(payload);
            } else if !payload.is::<wait::Abandoned>() {
                // Dropping a payload may panic again, and this thread must not unwind yet.
                mem::forget(payload);
            }
            self.panicked.store(true, Ordering::Relaxed);
        }
    }
}

impl Pool {
    /// A pool of `threads` threads, the caller included, so `Pool::new(1)` starts none.
    ///
    /// # Errors
    /// `threads` is not from 1 to 4096, or the system refuses a thread.
    pub fn new(threads: usize) -> Result<Self, Error> {
        let failed = |reason: String| Error::Threads { threads, reason };
        if !(1..=MOST_THREADS).contains(&threads) {
            return Err(failed(format!("a pool has 1 to {MOST_THREADS}")));
        }
        let mut pool = Self {
            shared: Arc::default(),
            workers: Vec::with_capacity(threads - 1),
            turn: Mutex::default(),
        };
        for thread in 1..threads {
            let shared = Arc::clone(&pool.shared);
            let worker = thread::Builder::new()
                .name(format!("halocline-{thread}"))
                .spawn(move || shared.work(thread))
                .map_err(|error| failed(error.to_string()))?;
            pool.workers.push(worker);
        }
        Ok(pool)
    }

    /// A pool of `HALOCLINE_THREADS` threads, or of `default` if that is not set.
    ///
    /// # Errors
    /// The variable is no number from 1 to 4096, or as for [`new`](Self::new).
    pub fn from_env(default: usize) -> Result<Self, Error> {
        let threads = env::parsed(
            "HALOCLINE_THREADS",
            "a whole number from 1 to 4096",
            |text| text.parse().ok().filter(|n| (1..=MOST_THREADS).contains(n)),
        )?;
        Self::new(threads.unwrap_or(default))
    }

    /// The number of threads, the caller included.
    pub fn threads(&self) -> usize {
        self.workers.len() + 1
    }

    /// Calls `job(0)` here and `job(1)`, `job(2)`, ... on the other threads, all at the same
    /// time and in the caller's floating-point mode. Returns when all have. It allocates nothing.
    /// Calls from several threads take turns.
    ///
    /// # Panics
    ///
    /// With the first panic of `job`, once every thread has left it; the pool stays usable.
    /// Also if `job` calls `run` on the same pool.
    pub fn run(&self, job: &(dyn Fn(usize) + Sync)) {
        assert!(
            !wait::is_watching(&self.shared.panicked),
            "a job called `run` on the pool that is running it"
        );
        self.run_in_turn(lock(&self.turn), job);
    }

    /// Like `run`, but does nothing and returns false if the pool is in use.
    pub(crate) fn try_run(&self, job: &(dyn Fn(usize) + Sync)) -> bool {
        let turn = match self.turn.try_lock() {
            Ok(turn) => turn,
            Err(TryLockError::Poisoned(turn)) => turn.into_inner(),
            Err(TryLockError::WouldBlock) => return false,
        };
        self.run_in_turn(turn, job);
        true
    }

    fn run_in_turn(&self, turn: MutexGuard<'_, ()>, body: &(dyn Fn(usize) + Sync)) {
        if self.workers.is_empty() {
            if let Err(payload) = wait::watching(&self.shared.panicked, || body(0)) {
                panic::resume_unwind(payload);
            }
            return;
        }
        let shared = &*self.shared;
        // SAFETY: only the lifetime changes. Nothing below unwinds or returns until every worker
        // has finished with the closure, and then it is taken out of `job` again.
        let body: &'static (dyn Fn(usize) + Sync) = unsafe { mem::transmute(body) };
        let mode = Control::current();
        // SAFETY: it is our turn, and the workers are waiting on `started`.
        unsafe { *shared.job.get() = Some(Job { body, mode }) };
        let jobs = shared.started.advance();
        shared.take_part(body, 0);
        shared
            .finished
            .wait_for(jobs.wrapping_mul(self.workers.len()));
        // SAFETY: it is still our turn, and the workers have all finished.
        unsafe { *shared.job.get() = None };

        if shared.panicked.load(Ordering::Relaxed) {
            shared.panicked.store(false, Ordering::Relaxed);
            let payload = lock(&shared.first_panic).take();
            drop(turn);
            panic::resume_unwind(payload.expect("the flag is set after the payload"));
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // Between jobs `job` is `None`.
        self.shared.started.advance();
        for worker in self.workers.drain(..) {
            let _ = worker.join();
        }
    }
}

// A panic in a job leaves the pool as it was.
impl panic::UnwindSafe for Pool {}
impl panic::RefUnwindSafe for Pool {}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("threads", &self.threads())
            .finish()
    }
}
