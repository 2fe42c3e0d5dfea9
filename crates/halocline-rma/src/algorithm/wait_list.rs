//! Sleeping ranks, first come first served: a doubly linked list behind a queue lock of its own.

use super::Slot::{ListFirst, ListLast, ListNext, ListPrevious, Woken};
use super::{HOME, Memory, NOBODY, QueueLock, Word, link_to, linked};
use crate::Result;
use crate::backoff::Deadline;

const FIRST: Word = ListFirst.of(HOME);
const LAST: Word = ListLast.of(HOME);

/// One rank's side of the list.
#[derive(Debug, Default)]
pub(super) struct WaitList {
    lock: QueueLock,
}

/// The list, while this rank has it to itself.
pub(super) struct Locked<'a, M>(&'a M);

impl WaitList {
    /// Runs `edit`, which does not wait, with the list locked.
    pub(super) fn edit<M: Memory, R>(
        &self,
        memory: &M,
        edit: impl FnOnce(&Locked<'_, M>) -> Result<R>,
    ) -> Result<R> {
        self.lock.lock(memory, Deadline::Never)?;
        let result = edit(&Locked(memory));
        self.lock.unlock(memory).and(result)
    }

    /// Needs no lock. It cannot miss a rank whose joining happened before this call.
    pub(super) fn is_empty(&self, memory: &impl Memory) -> Result<bool> {
        Ok(memory.load(FIRST)? == NOBODY)
    }

    /// Waits, having joined, and says whether this rank was woken. If the deadline comes first, it
    /// leaves the list and runs `after_leaving` with the list still locked.
    pub(super) fn sleep<M: Memory>(
        &self,
        memory: &M,
        until: Deadline,
        after_leaving: impl FnOnce(&Locked<'_, M>) -> Result<()>,
    ) -> Result<bool> {
        let woken = Woken.of(memory.rank());
        if memory.wait(woken, |flag| flag != 0, until)?.is_some() {
            return Ok(true);
        }
        self.edit(memory, |list| {
            // A wake-up that came at the last moment has been counted, so it must not be dropped.
            if memory.load(woken)? != 0 {
                return Ok(true);
            }
            list.remove(memory.rank())?;
            after_leaving(list).map(|()| false)
        })
    }
}

impl<M: Memory> Locked<'_, M> {
    /// Puts this rank at the end.
    pub(super) fn join(&self) -> Result<()> {
        let (memory, rank) = (self.0, self.0.rank());
        let last = memory.swap(LAST, link_to(rank))?;
        memory.store(Woken.of(rank), 0)?;
        memory.store(ListNext.of(rank), NOBODY)?;
        memory.store(ListPrevious.of(rank), last)?;
        memory.store(word_after(last), link_to(rank))
    }

    /// The rank that has waited longest.
    pub(super) fn first(&self) -> Result<Option<u32>> {
        self.0.load(FIRST).map(linked)
    }

    /// Takes a rank off the list and wakes it.
    pub(super) fn wake(&self, rank: u32) -> Result<()> {
        self.remove(rank)?;
        self.0.store(Woken.of(rank), 1)
    }

    fn remove(&self, rank: u32) -> Result<()> {
        let memory = self.0;
        let previous = memory.load(ListPrevious.of(rank))?;
        let next = memory.load(ListNext.of(rank))?;
        memory.store(word_after(previous), next)?;
        memory.store(
            linked(next).map_or(LAST, |next| ListPrevious.of(next)),
            previous,
        )
    }
}

/// The word that names whoever comes after `link`.
fn word_after(link: u32) -> Word {
    linked(link).map_or(FIRST, |rank| ListNext.of(rank))
}
