//! The queue lock, and turns in rank order.

use super::{Rank, check, nothing, soon};
use crate::Result;
use crate::algorithm::{Memory, QueueLock, Slot, Turns};
use crate::backoff::Deadline::{self, Never, Now};

/// Asks for the lock once for each deadline, and says which requests succeeded.
fn visit(rank: &Rank, deadlines: &[Deadline]) -> Result<Vec<bool>> {
    let lock = QueueLock::default();
    let once = |&until: &Deadline| {
        let has_locked = lock.lock(rank, until)?;
        assert!(has_locked || until != Never);
        if has_locked {
            rank.append(rank.rank());
            lock.unlock(rank)?;
        }
        Ok(has_locked)
    };
    deadlines.iter().map(once).collect()
}

/// Checks that each success left its mark and that the lock is free, and passes the successes on.
fn tally(rank: &Rank, successes: Vec<Vec<bool>>) -> Vec<Vec<bool>> {
    rank.assert_idle();
    assert_eq!(
        rank.data().len(),
        successes.iter().flatten().filter(|&&won| won).count()
    );
    successes
}

fn in_arrival_order(rank: &Rank, successes: Vec<Vec<bool>>) -> Vec<u32> {
    tally(rank, successes);
    assert_eq!(rank.data(), rank.arrivals(Slot::LockTail));
    rank.data()
}

#[test]
fn three_ranks_are_served_in_order() {
    let orders = check(
        (3, 3),
        nothing,
        |rank| visit(rank, &[Never]),
        in_arrival_order,
    );
    assert_eq!(orders.len(), 6);
}

#[test]
fn nodes_are_reused() {
    let orders = check(
        (2, 3),
        nothing,
        |rank| visit(rank, &[Never, Never]),
        in_arrival_order,
    );
    assert_eq!(orders.len(), 6);
}

#[test]
fn of_simultaneous_tries_one_wins() {
    let try_lock = |rank: &Rank| QueueLock::default().lock(rank, Now);
    let winners = check((3, 4), nothing, try_lock, |_, won| won);
    assert_eq!(
        winners,
        [
            [false, false, true],
            [false, true, false],
            [true, false, false]
        ]
    );
}

#[test]
fn waiters_that_give_up_are_stepped_over() {
    let outcomes = check((3, 3), nothing, |rank| visit(rank, &[soon()]), tally);
    // Every outcome but that all three fail.
    assert_eq!(outcomes.len(), 7);
}

#[test]
fn a_waiter_behind_one_that_gives_up_is_served() {
    let body = |rank: &Rank| match rank.rank() {
        1 => visit(rank, &[soon(), Never]),
        _ => visit(rank, &[Never]),
    };
    assert_eq!(check((3, 3), nothing, body, tally).len(), 2);
}

#[test]
fn a_rank_that_gave_up_can_ask_again_in_any_way() {
    let body = |rank: &Rank| match rank.rank() {
        0 => visit(rank, &[Never, soon()]),
        _ => visit(rank, &[soon(), Now, soon()]),
    };
    let outcomes = check((2, 3), nothing, body, tally);
    assert!(
        outcomes
            .iter()
            .any(|outcome| outcome[1] == [false, false, true])
    );
    assert!(
        outcomes
            .iter()
            .any(|outcome| outcome[1] == [false, true, true])
    );
}

#[test]
fn rounds_of_turns_do_not_overlap() {
    let body = |rank: &Rank| {
        let turns = Turns::default();
        (0..2).try_for_each(|_| {
            turns.begin(rank)?;
            rank.append(rank.rank());
            turns.end(rank, 3)
        })
    };
    assert_eq!(
        check((3, 3), nothing, body, |rank, _| rank.data()),
        [[0, 1, 2, 0, 1, 2]]
    );
}
