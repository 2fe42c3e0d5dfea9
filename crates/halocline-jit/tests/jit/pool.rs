//! The thread pool and the floating-point guard.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use halocline_jit::{FlushSubnormals, Pool, wait_until};

use crate::support::{Cold, allocations, assert_fails, assert_says, panic_of, scale};

#[test]
fn threads_run_at_once_even_when_they_outnumber_the_cores() {
    for threads in [1, 2, 3, 24] {
        let pool = Pool::new(threads).unwrap();
        let caller = thread::current().id();
        for round in 0..20 {
            // The last thread goes first, so none can be run after another has returned.
            let turn = AtomicUsize::new(threads);
            pool.run(&|me| {
                assert_eq!(me == 0, thread::current().id() == caller);
                wait_until(|| turn.load(SeqCst) == me + 1);
                turn.store(me, SeqCst);
            });
            assert_eq!(turn.into_inner(), 0);
            if round % 5 == 0 {
                // Long enough for the workers to fall asleep.
                thread::sleep(Duration::from_millis(3));
            }
        }
    }
}

#[test]
fn callers_on_several_threads_take_turns() {
    let (pool, calls) = (Pool::new(3).unwrap(), AtomicUsize::new(0));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..100).for_each(|_| pool.run(&|_| _ = calls.fetch_add(1, SeqCst))));
        }
    });
    assert_eq!(calls.into_inner(), 900);
}

#[test]
fn a_panic_reaches_the_caller_and_frees_those_who_wait() {
    let pool = Pool::new(3).unwrap();
    for culprit in 0..3 {
        let message = panic_of(|| {
            pool.run(&|me| {
                assert!(me != culprit, "thread {me} gives up");
                wait_until(|| false);
            })
        });
        assert_eq!(message, format!("thread {culprit} gives up"));
    }
    let sum = AtomicUsize::new(0);
    pool.run(&|me| _ = sum.fetch_add(me + 1, SeqCst));
    assert_eq!(sum.into_inner(), 6);
}

#[test]
fn misuse_is_reported() {
    assert_fails(Pool::new(0), &["0 threads"]);
    let pool = Pool::new(2).unwrap();
    assert_says(
        &panic_of(|| pool.run(&|_| pool.run(&|_| ()))),
        &["called `run` on the pool"],
    );
}

#[test]
fn a_job_allocates_nothing() {
    let pool = Pool::new(2).unwrap();
    assert_eq!(allocations(|| pool.run(&|_| ())), 0);
}

#[test]
fn flushing_covers_the_pool_and_ends_with_the_guard() {
    let kernel = Cold::new().compile(&scale(0.5)).unwrap();
    let pool = Pool::new(2).unwrap();
    let least = [f64::MIN_POSITIVE];
    let halves = || {
        let bits = Mutex::new(Vec::new());
        pool.run(&|_| {
            let mut y = [0.0f64];
            let binding = kernel.bind().with("x", &least[..]).unwrap();
            binding.with("y", &mut y[..]).unwrap().run().unwrap();
            bits.lock().unwrap().push(y[0].to_bits());
        });
        bits.into_inner().unwrap()
    };
    let subnormal = 1 << 51;
    assert_eq!(halves(), [subnormal; 2]);
    // SAFETY: only the kernel does arithmetic.
    let guard = unsafe { FlushSubnormals::new() };
    let flushed = halves();
    drop(guard);
    assert_eq!(
        flushed,
        [if FlushSubnormals::SUPPORTED {
            0
        } else {
            subnormal
        }; 2]
    );
    assert_eq!(halves(), [subnormal; 2]);
}
