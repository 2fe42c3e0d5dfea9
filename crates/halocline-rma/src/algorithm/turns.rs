//! Turns in rank order: a token that goes round a ring, so that rounds cannot overlap.

use std::cell::Cell;

use super::Memory;
use super::Slot::Turn;
use crate::Result;
use crate::backoff::Deadline;

/// One rank's side of the ring. Its word counts the turns that the rank before it has finished.
#[derive(Debug, Default)]
pub(crate) struct Turns {
    finished: Cell<u32>,
}

impl Turns {
    pub(crate) fn begin(&self, memory: &impl Memory) -> Result<()> {
        // Rank 0 follows the last rank's turn of the round before.
        let due = self
            .finished
            .get()
            .wrapping_add(u32::from(memory.rank() > 0));
        memory
            .wait(
                Turn.of(memory.rank()),
                |count| count == due,
                Deadline::Never,
            )
            .map(drop)
    }

    pub(crate) fn end(&self, memory: &impl Memory, ranks: u32) -> Result<()> {
        self.finished.set(self.finished.get().wrapping_add(1));
        memory.store(Turn.of((memory.rank() + 1) % ranks), self.finished.get())
    }
}
