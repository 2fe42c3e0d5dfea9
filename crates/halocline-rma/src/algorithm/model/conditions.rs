//! The condition variable. The first object is the condition, and the second the user's mutex.

use super::{Rank, check, nothing, soon};
use crate::Result;
use crate::algorithm::{Condition, Memory, QueueLock, Slot};
use crate::backoff::Deadline::{self, Never};

/// Rank 0 sets a flag under the mutex, then notifies outside it. The others wait for the flag.
/// Each rank returns how many wake-ups it gave or got.
fn signal(rank: &Rank, until: Deadline) -> Result<usize> {
    let (mutex, words, condition) = (
        QueueLock::default(),
        rank.second_object(),
        Condition::default(),
    );
    mutex.lock(&words, Never)?;
    if rank.rank() == 0 {
        rank.append(1);
        mutex.unlock(&words)?;
        return condition.notify(rank, usize::MAX);
    }
    let mut was_woken = false;
    if rank.data().is_empty() {
        was_woken = condition.wait(rank, || mutex.unlock(&words), until)?;
        mutex.lock(&words, Never)?;
        assert!(!was_woken || rank.data() == [1], "a spurious wake-up");
    }
    mutex.unlock(&words)?;
    Ok(was_woken.into())
}

/// Checks that rank 0 counted exactly the ranks that woke, and returns that count.
fn balance(rank: &Rank, counts: Vec<usize>) -> usize {
    rank.assert_idle();
    assert_eq!(counts[0], counts[1..].iter().sum());
    counts[0]
}

#[test]
fn no_wake_up_is_lost() {
    assert_eq!(
        check((2, 3), nothing, |rank| signal(rank, Never), balance),
        [0, 1]
    );
    assert_eq!(
        check((3, 2), nothing, |rank| signal(rank, Never), balance),
        [0, 1, 2]
    );
}

#[test]
fn a_time_out_and_a_notification_agree() {
    assert_eq!(
        check((2, 3), nothing, |rank| signal(rank, soon()), balance),
        [0, 1]
    );
}

#[test]
fn one_notification_goes_to_the_first_that_still_waits() {
    let body = |rank: &Rank| match rank.rank() {
        0 => Condition::default().notify(rank, 1),
        _ => Condition::default()
            .wait(rank, || Ok(()), soon())
            .map(usize::from),
    };
    let judge = |rank: &Rank, counts: Vec<usize>| {
        assert!(balance(rank, counts.clone()) <= 1);
        counts
    };
    assert_eq!(
        check((3, 2), nothing, body, judge),
        [[0, 0, 0], [1, 0, 1], [1, 1, 0]]
    );
}

#[test]
fn waiters_are_woken_in_order() {
    // Each waiter signs in, and rank 0 wakes one at a time and sees who answers.
    let body = |rank: &Rank| {
        let (condition, flags) = (Condition::default(), rank.second_object());
        if rank.rank() > 0 {
            condition.wait(rank, || flags.store(Slot::Turn.of(rank.rank()), 1), Never)?;
            rank.append(rank.rank());
            return flags.store(Slot::Turn.of(0), rank.data().len() as u32);
        }
        for waiter in 1..3 {
            flags.wait(Slot::Turn.of(waiter), |flag| flag == 1, Never)?;
        }
        for answers in 1..3 {
            assert_eq!(condition.notify(rank, 1)?, 1);
            flags.wait(Slot::Turn.of(0), |count| count == answers, Never)?;
        }
        Ok(())
    };
    let judge = |rank: &Rank, _| {
        assert_eq!(rank.data(), rank.arrivals(Slot::ListLast));
        rank.data()
    };
    assert_eq!(check((3, 2), nothing, body, judge), [[1, 2], [2, 1]]);
}
