//! The condition variable.

use std::collections::VecDeque;
use std::time::Instant;

use halocline_rma::{Condvar, Counter, Mutex, RecursiveMutex};

use crate::support::*;

tests![
    a_bounded_queue_delivers_each_item_once,
    waiters_wake_in_order_and_are_counted,
    waiting_restores_the_recursion_depth,
    time_limits_run_out_and_leave_no_waiter,
];

fn a_bounded_queue_delivers_each_item_once(world: &World) -> Outcome {
    const ITEMS: i32 = 12;
    // Three slots, then the number of items in them.
    let queue = Mutex::new(world.scope, [0i32; 4])?;
    let (not_full, not_empty) = (Condvar::new(world.scope)?, Condvar::new(world.scope)?);
    let tickets = Counter::<i32>::new(world.scope)?;
    let produce = |item| {
        let mut slots = queue.lock()?;
        not_full.wait_while(&mut slots, |slots| slots[3] == 3)?;
        let len = slots[3];
        (slots[len as usize], slots[3]) = (item, len + 1);
        not_empty.notify(1)
    };
    let consume = || {
        let mut slots = queue.lock()?;
        assert!(not_empty.wait_while_for(&mut slots, |slots| slots[3] == 0, LONG)?);
        let item = slots[0];
        slots[..3].rotate_left(1);
        slots[3] -= 1;
        drop(slots);
        not_full.notify(1).map(|_| item)
    };

    let (total, mut got) = (ITEMS * ((world.size() + 1) / 2), Vec::new());
    if world.rank() % 2 == 0 {
        for item in 0..ITEMS {
            produce(ITEMS * world.rank() / 2 + item)?;
            got.extend((world.size() == 1).then(consume).transpose()?);
        }
    } else {
        for ticket in tickets.below(total) {
            got.push(ticket.and_then(|_| consume())?);
        }
    }
    assert_eq!(sorted(world.gather(&got)), Vec::from_iter(0..total));
    Ok(())
}

fn waiters_wake_in_order_and_are_counted(world: &World) -> Outcome {
    // Each rank's place among the waiters, from 1, or 0 if it is not waiting.
    let places = Mutex::new(world.scope, [0u8; 32])?;
    let (wake, answer) = (Condvar::new(world.scope)?, Condvar::new(world.scope)?);
    let waiting = |places: &[u8; 32]| {
        let mut ranks: Vec<_> = (0..32).filter(|&rank| places[rank] > 0).collect();
        ranks.sort_by_key(|&rank| places[rank]);
        VecDeque::from(ranks)
    };
    let (rank, mut guard) = (world.rank() as usize, places.lock()?);
    if rank > 0 {
        guard[rank] = waiting(&guard).len() as u8 + 1;
        answer.notify_all()?;
        wake.wait(&mut guard)?;
        guard[rank] = 0;
        answer.notify_all()?;
        return Ok(());
    }
    answer.wait_while(&mut guard, |places| {
        waiting(places).len() < world.last() as usize
    })?;
    let mut expected = waiting(&guard);
    for count in [0, 1, 2, 1, usize::MAX, 1] {
        let woken = if count == usize::MAX {
            wake.notify_all()?
        } else {
            wake.notify(count)?
        };
        assert_eq!(woken, expected.drain(..count.min(expected.len())).count());
        answer.wait_while(&mut guard, |places| waiting(places).len() > expected.len())?;
        assert_eq!(waiting(&guard), expected);
    }
    Ok(())
}

fn waiting_restores_the_recursion_depth(world: &World) -> Outcome {
    let (mutex, condvar) = (
        RecursiveMutex::new(world.scope)?,
        Condvar::new(world.scope)?,
    );
    let visits = Counter::<i32>::new(world.scope)?;
    let mut guards = Vec::new();
    if world.rank() == 0 {
        guards.extend([mutex.lock()?, mutex.lock()?, mutex.lock()?]);
        assert!(!condvar.wait_for(&mut guards[0], SHORT)?);
    }
    world.barrier();
    if let Some(guard) = guards.last_mut() {
        condvar.wait_while(guard, |_| visits.peek() != Ok(world.last()))?;
        assert_eq!(mutex.depth(), 3);
    } else {
        let _guard = mutex.lock()?;
        visits.draw()?;
        condvar.notify(1)?;
    }
    world.barrier();
    assert_eq!(mutex.try_lock()?.is_some(), world.rank() == 0);
    world.barrier();
    guards.clear();
    Ok(mutex.lock().map(drop)?)
}

fn time_limits_run_out_and_leave_no_waiter(world: &World) -> Outcome {
    let (mutex, condvar) = (Mutex::new(world.scope, 0)?, Condvar::new(world.scope)?);
    // A notification with no waiter is not saved up.
    assert_eq!(condvar.notify_all()?, 0);
    world.barrier();
    let (mut guard, start) = (mutex.lock()?, Instant::now());
    *guard += 1;
    assert!(!condvar.wait_for(&mut guard, SHORT)?);
    *guard += 1;
    assert!(!condvar.wait_while_for(&mut guard, |_| true, SHORT)?);
    assert!(start.elapsed() >= 2 * SHORT && mutex.is_held());
    assert!(condvar.wait_while_for(&mut guard, |_| false, LONG)?);
    drop(guard);
    world.barrier();
    assert_eq!(
        (condvar.notify_all()?, *mutex.lock()?),
        (0, 2 * world.size())
    );
    Ok(condvar.free()?)
}
