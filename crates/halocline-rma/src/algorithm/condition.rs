//! A condition variable. It has a lock of its own, so a notifier need not hold the user's mutex.

use super::Memory;
use super::wait_list::WaitList;
use crate::Result;
use crate::backoff::Deadline;

/// One rank's side of the condition.
#[derive(Debug, Default)]
pub(crate) struct Condition {
    waiters: WaitList,
}

impl Condition {
    /// Releases the user's mutex by `unlock`, waits, and says whether a notification came.
    pub(crate) fn wait(
        &self,
        memory: &impl Memory,
        unlock: impl FnOnce() -> Result<()>,
        until: Deadline,
    ) -> Result<bool> {
        // Joining first means that the next holder of the mutex finds us: no wake-up is lost.
        self.waiters.edit(memory, |list| list.join())?;
        unlock()?;
        self.waiters.sleep(memory, until, |_| Ok(()))
    }

    /// Wakes up to `most` ranks, those that have waited longest, and returns how many.
    pub(crate) fn notify(&self, memory: &impl Memory, most: usize) -> Result<usize> {
        if self.waiters.is_empty(memory)? {
            return Ok(0);
        }
        self.waiters.edit(memory, |list| {
            let mut woken = 0;
            while woken < most
                && let Some(rank) = list.first()?
            {
                list.wake(rank)?;
                woken += 1;
            }
            Ok(woken)
        })
    }
}
