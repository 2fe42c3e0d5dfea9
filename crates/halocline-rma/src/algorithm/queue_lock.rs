//! A fair lock: the queue lock of Mellor-Crummey and Scott, with time-outs.
//!
//! Each rank owns one node of the queue, and waits by watching that node alone. A rank that gives
//! up cannot unlink its node without racing its neighbours, so it marks the node as abandoned and
//! leaves. Whoever releases the lock steps over such nodes and cleans them. If the owner comes back
//! before that, it takes up its old place.

use std::cell::Cell;

use super::Slot::{LockNext, LockState, LockTail};
use super::{HOME, Memory, NOBODY, Word, link_to, linked};
use crate::Result;
use crate::backoff::Deadline;

const TAIL: Word = LockTail.of(HOME);

/// The node is outside the queue, or its owner is waiting or holds the lock.
const PLAIN: u32 = 0;
/// The node is in the queue, and its owner has given up.
const ABANDONED: u32 = 1;
/// The lock has reached the node. If the node was abandoned, it is being stepped over.
const GRANTED: u32 = 2;

/// One rank's side of the lock. A node outside the queue is all zeros, so taking a free lock is a
/// single swap.
#[derive(Debug, Default)]
pub(crate) struct QueueLock {
    has_abandoned: Cell<bool>,
}

impl QueueLock {
    /// Takes the lock, which this rank does not hold, unless the deadline comes first.
    #[inline]
    pub(crate) fn lock(&self, memory: &impl Memory, until: Deadline) -> Result<bool> {
        if self.has_abandoned.get() && self.return_to_queue(memory)? {
            return self.wait_in_queue(memory, until);
        }
        let us = link_to(memory.rank());
        if until == Deadline::Now {
            return Ok(memory.compare_and_swap(TAIL, NOBODY, us)? == NOBODY);
        }
        let Some(ahead) = linked(memory.swap(TAIL, us)?) else {
            return Ok(true);
        };
        memory.store(LockNext.of(ahead), us)?;
        self.wait_in_queue(memory, until)
    }

    /// Takes back an abandoned node, and says whether it is still in the queue.
    #[cold]
    fn return_to_queue(&self, memory: &impl Memory) -> Result<bool> {
        let state = LockState.of(memory.rank());
        let found = memory.compare_and_swap(state, ABANDONED, PLAIN)?;
        if found == GRANTED {
            // This needs no deadline: it waits for a few steps of a release, not for a holder.
            memory.wait(state, |state| state == PLAIN, Deadline::Never)?;
        }
        self.has_abandoned.set(false);
        Ok(found == ABANDONED)
    }

    fn wait_in_queue(&self, memory: &impl Memory, until: Deadline) -> Result<bool> {
        let state = LockState.of(memory.rank());
        let is_late = memory
            .wait(state, |state| state == GRANTED, until)?
            .is_none();
        // If this fails, the lock arrived at the last moment, and we have to take it.
        if is_late && memory.compare_and_swap(state, PLAIN, ABANDONED)? == PLAIN {
            self.has_abandoned.set(true);
            return Ok(false);
        }
        memory.store(state, PLAIN)?;
        Ok(true)
    }

    /// Passes the lock, which this rank holds, to the first rank that still waits.
    #[inline]
    pub(crate) fn unlock(&self, memory: &impl Memory) -> Result<()> {
        let mut next = unlink(memory, memory.rank())?;
        while let Some(rank) = next {
            if memory.swap(LockState.of(rank), GRANTED)? != ABANDONED {
                break;
            }
            next = unlink(memory, rank)?;
            memory.store(LockState.of(rank), PLAIN)?;
        }
        Ok(())
    }
}

/// Takes the first node, that of `rank`, out of the queue, and returns the rank behind it.
#[inline(always)]
fn unlink(memory: &impl Memory, rank: u32) -> Result<Option<u32>> {
    let next = LockNext.of(rank);
    let mut behind = memory.load(next)?;
    if behind == NOBODY {
        if memory.compare_and_swap(TAIL, link_to(rank), NOBODY)? == link_to(rank) {
            return Ok(None);
        }
        // A rank has swapped the tail and is about to say who it is.
        behind = memory
            .wait(next, |link| link != NOBODY, Deadline::Never)?
            .unwrap_or(NOBODY);
    }
    memory.store(next, NOBODY)?;
    Ok(linked(behind))
}
