//! The synchronization algorithms, each written once over [`Memory`].
//!
//! Nothing here knows MPI. The same source runs on CPU atomics, on RMA atomics and, in this
//! module's tests, under the model checker loom.

mod condition;
#[cfg(test)]
mod model;
mod permits;
mod queue_lock;
mod turns;
mod wait_list;

use std::sync::atomic::Ordering;

pub(crate) use condition::Condition;
pub(crate) use permits::Permits;
pub(crate) use queue_lock::QueueLock;
pub(crate) use turns::Turns;

use crate::Result;
use crate::backoff::Deadline;

// The orderings that the algorithms need of a `Memory`, and that the model checks them under.
pub(crate) const LOAD: Ordering = Ordering::Acquire;
pub(crate) const STORE: Ordering = Ordering::Release;
pub(crate) const UPDATE: Ordering = Ordering::AcqRel;

/// The words of an object. All start at 0. The value is the word's index in a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Slot {
    // Each rank has its own of these.
    LockState,
    LockNext,
    ListNext,
    ListPrevious,
    Woken,
    Wanted,
    Turn,
    // Only the home rank's are used, and they get a cache line of their own.
    LockTail = 16,
    ListFirst,
    ListLast,
    Permits,
}

/// The rank that holds the words that belong to no rank in particular.
pub(crate) const HOME: u32 = 0;

/// A word of one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Word {
    pub(crate) rank: u32,
    pub(crate) slot: Slot,
}

impl Slot {
    /// The number of words in a segment.
    pub(crate) const COUNT: usize = Self::Permits as usize + 1;

    /// Whether the algorithms use compare-and-swap on this word.
    pub(crate) const fn is_compared(self) -> bool {
        matches!(self, Self::LockState | Self::LockTail | Self::Permits)
    }

    const fn of(self, rank: u32) -> Word {
        Word { rank, slot: self }
    }
}

/// A word that names a rank holds that rank plus one, so that zeroed memory names nobody.
const NOBODY: u32 = 0;

#[inline]
fn link_to(rank: u32) -> u32 {
    rank + 1
}

#[inline]
fn linked(link: u32) -> Option<u32> {
    link.checked_sub(1)
}

/// One rank's view of the words of all ranks. Each operation is atomic, and complete on return.
///
/// Words have 32 bits because Open MPI 4.1 crashes on a compare-and-swap of 64.
pub(crate) trait Memory {
    fn rank(&self) -> u32;
    fn load(&self, at: Word) -> Result<u32>;
    fn store(&self, at: Word, value: u32) -> Result<()>;
    fn swap(&self, at: Word, value: u32) -> Result<u32>;
    /// Returns what the word held before. Only for slots that [are compared](Slot::is_compared).
    fn compare_and_swap(&self, at: Word, expected: u32, new: u32) -> Result<u32>;
    /// Waits for a word to satisfy `ready` and returns it, or `None` if the deadline came first.
    fn wait(&self, at: Word, ready: impl Fn(u32) -> bool, until: Deadline) -> Result<Option<u32>>;
}
