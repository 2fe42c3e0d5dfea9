//! A fair pool of permits. It is the semaphore, and also the reader-writer lock: a reader takes one
//! permit and a writer takes all.
//!
//! One word counts the free permits. While nobody waits, a compare-and-swap takes or returns them.
//! While somebody does, the word's top bit is set, and only the holder of the wait list changes it.
//! Permits then go straight to the waiters, so nobody overtakes.

use super::wait_list::{Locked, WaitList};
use super::{HOME, Memory, Slot, Word};
use crate::backoff::Deadline;
use crate::{Error, Result};

const FREE: Word = Slot::Permits.of(HOME);
const QUEUED: u32 = 1 << 31;

/// One rank's side of the pool, which starts empty.
#[derive(Debug)]
pub(crate) struct Permits {
    bound: u32,
    waiters: WaitList,
}

/// How one attempt to change the count ended.
enum Attempt {
    Changed,
    /// The change does not apply to this many free permits.
    Refused(u32),
    /// Ranks wait, and this many permits are free.
    Queued(u32),
    /// Another rank changed the count first.
    Raced,
}

impl Permits {
    pub(crate) const MAX: u32 = QUEUED - 1;

    pub(crate) fn new(bound: u32) -> Self {
        assert!(bound <= Self::MAX);
        Self {
            bound,
            waiters: WaitList::default(),
        }
    }

    pub(crate) fn available(&self, memory: &impl Memory) -> Result<u32> {
        Ok(memory.load(FREE)? & !QUEUED)
    }

    /// Takes `wanted` permits together, unless the deadline comes first.
    pub(crate) fn acquire(
        &self,
        memory: &impl Memory,
        wanted: u32,
        until: Deadline,
    ) -> Result<bool> {
        let take = |free: u32| free.checked_sub(wanted);
        // One attempt only. Many ranks retrying at once would flood the home rank, so losers queue.
        match attempt(memory, take)? {
            Attempt::Changed => return Ok(true),
            Attempt::Refused(_) if until == Deadline::Now => return Ok(false),
            _ => {}
        }
        let decided = self.waiters.edit(memory, |list| {
            loop {
                match attempt(memory, take)? {
                    Attempt::Changed => return Ok(Some(true)),
                    Attempt::Raced => {}
                    _ if until == Deadline::Now => return Ok(Some(false)),
                    Attempt::Queued(_) => break,
                    Attempt::Refused(free) => {
                        if memory.compare_and_swap(FREE, free, free | QUEUED)? == free {
                            break;
                        }
                    }
                }
            }
            memory.store(Slot::Wanted.of(memory.rank()), wanted)?;
            list.join().map(|()| None)
        })?;
        match decided {
            Some(has_taken) => Ok(has_taken),
            // A writer that gives up may have been all that held back the readers behind it.
            None => self.waiters.sleep(memory, until, |list| {
                hand_out(memory, list, self.available(memory)?, 0)
            }),
        }
    }

    /// Adds `released` permits, or changes nothing if that would pass the bound.
    pub(crate) fn release(&self, memory: &impl Memory, released: u32) -> Result<()> {
        let bound = self.bound;
        let give = |free: u32| free.checked_add(released).filter(|&sum| sum <= bound);
        if let Attempt::Changed = attempt(memory, give)? {
            return Ok(());
        }
        self.waiters.edit(memory, |list| {
            loop {
                return match attempt(memory, give)? {
                    Attempt::Raced => continue,
                    Attempt::Changed => Ok(()),
                    Attempt::Queued(free) if give(free).is_some() => {
                        hand_out(memory, list, free, released)
                    }
                    Attempt::Queued(available) | Attempt::Refused(available) => {
                        Err(Error::PastBound {
                            released,
                            available,
                            bound,
                        })
                    }
                };
            }
        })
    }
}

fn attempt(memory: &impl Memory, change: impl Fn(u32) -> Option<u32>) -> Result<Attempt> {
    let seen = memory.load(FREE)?;
    Ok(match change(seen) {
        _ if seen & QUEUED != 0 => Attempt::Queued(seen & !QUEUED),
        None => Attempt::Refused(seen),
        Some(new) if memory.compare_and_swap(FREE, seen, new)? == seen => Attempt::Changed,
        Some(_) => Attempt::Raced,
    })
}

/// Serves waiters in order from the `free` and the `released` permits, until one wants too many.
fn hand_out<M: Memory>(memory: &M, list: &Locked<'_, M>, free: u32, released: u32) -> Result<()> {
    let mut left = free + released;
    while let Some(rank) = list.first()? {
        let Some(rest) = left.checked_sub(memory.load(Slot::Wanted.of(rank))?) else {
            left |= QUEUED;
            break;
        };
        list.wake(rank)?;
        left = rest;
    }
    // This cannot fail. Over RMA a store would first have to find out what the word holds.
    memory.compare_and_swap(FREE, free | QUEUED, left).map(drop)
}
