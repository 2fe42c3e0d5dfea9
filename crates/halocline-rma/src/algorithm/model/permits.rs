//! The pool of permits, as a semaphore and as a reader-writer lock.

use super::{Rank, check, nothing, soon};
use crate::algorithm::{Memory, Permits, Slot};
use crate::backoff::Deadline::{self, Never, Now};
use crate::{Error, Result};

fn fill<const N: u32>(rank: &Rank) -> Result<()> {
    Permits::new(N).release(rank, N)
}

/// Checks that nobody is queued, and returns the free permits.
fn left(rank: &Rank) -> u32 {
    rank.assert_idle();
    rank.load(Slot::Permits.of(0)).unwrap()
}

/// Takes `wanted` of `N` permits for a while. It writes if that is all of them, and else reads.
fn hold<const N: u32>(rank: &Rank, wanted: u32, until: Deadline) -> Result<bool> {
    let permits = Permits::new(N);
    let has_taken = permits.acquire(rank, wanted, until)?;
    assert!(has_taken || until != Never);
    if has_taken {
        if wanted == N {
            rank.append(rank.rank())
        } else {
            drop(rank.data())
        }
        permits.release(rank, wanted)?;
    }
    Ok(has_taken)
}

fn all_returned<const N: u32>(rank: &Rank, successes: Vec<bool>) -> Vec<bool> {
    assert_eq!(left(rank), N);
    successes
}

#[test]
fn one_permit_excludes_and_waiters_are_served_in_order() {
    let judge = |rank: &Rank, _| {
        let (queued, mut served) = (rank.arrivals(Slot::ListLast), rank.data());
        served.retain(|rank| queued.contains(rank));
        assert_eq!((left(rank), served), (1, queued.clone()));
        queued.len()
    };
    assert_eq!(
        check((3, 2), fill::<1>, |rank| hold::<1>(rank, 1, Never), judge),
        [0, 1, 2]
    );
}

#[test]
fn one_release_wakes_several() {
    let body = |rank: &Rank| match rank.rank() {
        0 => Permits::new(3).release(rank, 3),
        _ => Permits::new(3).acquire(rank, 1, Never).map(drop),
    };
    assert_eq!(check((3, 2), nothing, body, |rank, _| left(rank)), [1]);
}

#[test]
fn a_time_out_loses_no_permit() {
    let body = |rank: &Rank| match rank.rank() {
        0 => Permits::new(1).release(rank, 1).map(|()| 0),
        _ => Permits::new(1).acquire(rank, 1, soon()).map(u32::from),
    };
    let judge = |rank: &Rank, taken: Vec<u32>| {
        assert_eq!(left(rank) + taken.iter().sum::<u32>(), 1);
        taken
    };
    assert_eq!(check((2, 3), nothing, body, judge).len(), 2);
    assert_eq!(check((3, 2), nothing, body, judge).len(), 3);
}

#[test]
fn simultaneous_tries_take_exactly_what_there_is() {
    let body = |rank: &Rank| Permits::new(2).acquire(rank, 1, Now).map(u32::from);
    let judge = |rank: &Rank, taken: Vec<u32>| (left(rank), taken.iter().sum::<u32>());
    assert_eq!(check((3, 3), fill::<2>, body, judge), [(0, 2)]);
}

#[test]
fn racing_releases_respect_the_bound() {
    let body = |rank: &Rank| match rank.rank() {
        0 => Permits::new(1).acquire(rank, 1, Never).map(|_| 0),
        _ => match Permits::new(1).release(rank, 1) {
            Err(Error::PastBound { .. }) => Ok(0),
            released => released.map(|()| 1),
        },
    };
    let judge = |rank: &Rank, released: Vec<u32>| (released.iter().sum::<u32>(), left(rank));
    assert_eq!(check((3, 2), nothing, body, judge), [(1, 0), (2, 1)]);
}

#[test]
fn a_writer_excludes_readers() {
    let body = |rank: &Rank| hold::<3>(rank, if rank.rank() == 1 { 3 } else { 1 }, Never);
    assert_eq!(check((3, 2), fill::<3>, body, all_returned::<3>).len(), 1);
}

#[test]
fn a_writer_that_gives_up_lets_in_the_reader_behind_it() {
    // One permit is out for good, so the writer has to give up.
    let body = |rank: &Rank| match rank.rank() {
        0 => hold::<3>(rank, 3, soon()),
        _ => hold::<3>(rank, 1, Never),
    };
    assert_eq!(
        check((2, 3), fill::<2>, body, all_returned::<2>),
        [[false, true]]
    );
}
