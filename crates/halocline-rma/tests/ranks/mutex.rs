//! The plain and the recursive mutex.

use std::time::{Duration, Instant};

use halocline_rma::{Backend, Backoff, Error, Mutex, RecursiveMutex, Scope, Window};

use crate::spy;
use crate::support::*;

tests![
    locked_updates_lose_nothing,
    a_large_value_is_never_torn,
    of_simultaneous_tries_one_wins,
    waiters_are_served_in_order,
    time_limits_run_out_and_leave_the_lock_sound,
    impatient_ranks_lose_nothing,
    each_word_gets_one_kind_of_update,
    locking_twice_is_an_error,
    a_recursive_mutex_counts_its_depth,
    any_back_off_works,
    shared_memory_needs_no_help_from_the_home_rank,
];

/// Each rank increments a guarded value, and an element of a second window, `rounds` times.
pub fn increment(world: &World, rounds: i32) -> Outcome {
    let mutex = Mutex::new(world.scope, 100 * world.rank())?;
    let window = Window::<i32>::allocate(world.scope, 1)?;
    let (epoch, mut value) = (window.lock_all()?, [0]);
    for _ in 0..rounds {
        let mut guard = mutex.lock()?;
        epoch.get(world.last(), 0, &mut value)?;
        assert_eq!(value[0], *guard);
        *guard += 1;
        epoch.put(world.last(), 0, &[value[0] + 1])?;
    }
    world.barrier();
    assert_eq!(
        [*mutex.lock()?, epoch.fetch(world.last(), 0)?],
        [rounds * world.size(); 2]
    );
    Ok(mutex.free()?)
}

fn locked_updates_lose_nothing(world: &World) -> Outcome {
    increment(world, 20)
}

fn a_large_value_is_never_torn(world: &World) -> Outcome {
    let mutex = Mutex::new(world.scope, [3u64; 4096])?;
    for _ in 0..3 {
        let mut guard = mutex.lock()?;
        let first = guard[0];
        assert!(guard.iter().all(|&value| value == first));
        guard.fill(first + 1);
    }
    world.barrier();
    assert_eq!(mutex.lock()?[4095], 3 + 3 * world.size() as u64);
    Ok(())
}

fn of_simultaneous_tries_one_wins(world: &World) -> Outcome {
    let (plain, recursive) = (
        Mutex::new(world.scope, ())?,
        RecursiveMutex::new(world.scope)?,
    );
    for _ in 0..3 {
        world.barrier();
        let guards = (plain.try_lock()?, recursive.try_lock()?);
        assert_eq!(
            (plain.is_held(), recursive.is_held()),
            (guards.0.is_some(), guards.1.is_some())
        );
        assert_eq!(
            (
                world.count(plain.is_held()),
                world.count(recursive.is_held())
            ),
            (1, 1)
        );
    }
    Ok(())
}

fn waiters_are_served_in_order(world: &World) -> Outcome {
    let mutex = Mutex::new(world.scope, ())?;
    // Waiters with and without a time limit share one queue.
    let lock = || {
        if world.rank() % 2 == 0 {
            mutex.lock().map(Some)
        } else {
            mutex.try_lock_for(LONG)
        }
    };
    world.assert_served_in_order(
        || mutex.lock(),
        || lock().map(|guard| guard.map(|_held| now()).unwrap()),
        |_guard| Ok(()),
    )
}

fn time_limits_run_out_and_leave_the_lock_sound(world: &World) -> Outcome {
    let mutex = Mutex::new(world.scope, 0)?;
    for is_stepped_over in [true, false] {
        let guard = (world.rank() == world.last())
            .then(|| mutex.lock())
            .transpose()?;
        world.barrier();
        if guard.is_none() {
            let start = Instant::now();
            assert!(mutex.try_lock_for(SHORT)?.is_none());
            assert!(start.elapsed() >= SHORT && !mutex.is_held());
            assert!(mutex.try_lock()?.is_none() && mutex.try_lock_for(Duration::ZERO)?.is_none());
        }
        world.barrier();
        drop(guard);
        if is_stepped_over {
            world.only(0, || {
                Ok(mutex.try_lock()?.map(drop).ok_or("the lock is not free")?)
            })?;
        }
        *mutex.try_lock_for(Duration::MAX)?.unwrap() += 1;
        world.barrier();
    }
    assert_eq!(*mutex.lock()?, 2 * world.size());
    Ok(())
}

fn impatient_ranks_lose_nothing(world: &World) -> Outcome {
    let (mutex, mut wins) = (Mutex::new(world.scope, 0)?, 0);
    world.barrier();
    for round in 0..40 {
        if let Some(mut guard) = mutex.try_lock_for(Duration::from_micros(round % 8 * 10))? {
            *guard += 1;
            wins += 1;
            world.linger(Duration::from_micros(20));
        }
    }
    let total: i32 = world.gather(&[wins]).iter().sum();
    assert!(total > 0 && total == *mutex.lock()?);
    Ok(())
}

/// MPI promises no atomicity between different operations on one word.
fn each_word_gets_one_kind_of_update(world: &World) -> Outcome {
    if world.scope.backend() != Backend::Rma {
        return Ok(());
    }
    let (outcome, calls) = spy::during(|| impatient_ranks_lose_nothing(world));
    outcome?;
    assert!(!calls.updates.is_empty());
    for (word, kinds) in calls.updates {
        assert_eq!(kinds.len(), 1, "{word:?} got {kinds:?}");
    }
    // That costs a free lock nothing: it joins, looks behind it, and leaves.
    let mutex = Mutex::new(world.scope, ())?;
    world.only(world.last(), || {
        let (locked, calls) = spy::during(|| mutex.lock().map(drop));
        assert_eq!(calls.atomics, 3);
        Ok(locked?)
    })
}

fn locking_twice_is_an_error(world: &World) -> Outcome {
    let mutex = Mutex::new(world.scope, ())?;
    let guard = mutex.lock()?;
    assert_error!(mutex.lock(), Error::AlreadyHeld(_), "the mutex");
    assert_error!(mutex.try_lock(), Error::AlreadyHeld(_));
    assert_error!(mutex.try_lock_for(SHORT), Error::AlreadyHeld(_));
    assert!(mutex.is_held());
    drop(guard);
    assert!(!mutex.is_held());
    Ok(mutex.lock().map(drop)?)
}

fn a_recursive_mutex_counts_its_depth(world: &World) -> Outcome {
    let mutex = RecursiveMutex::new(world.scope)?;
    let mut guards = Vec::new();
    if world.rank() == 0 {
        guards.extend([
            mutex.lock()?,
            mutex.try_lock()?.unwrap(),
            mutex.try_lock_for(SHORT)?.unwrap(),
        ]);
    }
    for depth in (1..=3).rev() {
        world.barrier();
        assert_eq!(mutex.depth(), if world.rank() == 0 { depth } else { 0 });
        assert_eq!(
            mutex.try_lock_for(Duration::ZERO)?.is_some(),
            world.rank() == 0
        );
        world.barrier();
        // The oldest guard goes first.
        guards.drain(..guards.len().min(1));
    }
    assert!(!mutex.is_held());
    let _guard = mutex.lock()?;
    assert_eq!(mutex.depth(), 1);
    Ok(())
}

fn any_back_off_works(world: &World) -> Outcome {
    let backoff = match world.rank() % 2 {
        0 => Backoff::new()
            .spins(0)
            .yield_for(Duration::ZERO)
            .max_sleep(Duration::from_micros(50)),
        _ => Backoff::new().spins(1000).max_sleep(Duration::ZERO),
    };
    let settings = Scope::builder()
        .backend(world.scope.backend())
        .backoff(backoff);
    Ok(settings
        .hint("accumulate_ordering", "none")
        .run(world.comm, |scope| {
            assert_eq!(scope.backoff(), backoff);
            increment(
                &World {
                    comm: world.comm,
                    scope,
                },
                3,
            )
        })?)
}

fn shared_memory_needs_no_help_from_the_home_rank(world: &World) -> Outcome {
    use std::sync::atomic::Ordering::{Acquire, Release};
    if world.scope.backend() != Backend::SharedMemory {
        return Ok(());
    }
    let (mutex, flags) = (
        Mutex::new(world.scope, 0)?,
        Window::<i32>::shared(world.scope, 1)?,
    );
    let done = &flags.segment(0)?.atomics()[0];
    if world.rank() == 0 {
        // This wait makes no MPI call.
        assert!(Backoff::new().wait_until(|| done.load(Acquire) == world.last(), LONG));
        assert_eq!(*mutex.lock()?, world.last());
    } else {
        *mutex.lock()? += 1;
        done.fetch_add(1, Release);
    }
    Ok(())
}
