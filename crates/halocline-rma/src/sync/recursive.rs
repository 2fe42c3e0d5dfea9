//! The mutex that its holder may lock again.

use std::time::Duration;

use super::cells::Cells;
use super::condvar::{Guard, Relock};
use super::{certain, opaque_debug};
use crate::algorithm::QueueLock;
use crate::backoff::Deadline;
use crate::{Result, Scope};

/// A fair lock, as [`Mutex`](crate::Mutex) is, that its holder may lock again. It is released when
/// the last guard is dropped. It guards no value, as several guards could not all lend one.
pub struct RecursiveMutex {
    cells: Cells,
    lock: QueueLock,
}

impl RecursiveMutex {
    /// Makes an unlocked mutex. Collective.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn new(scope: &Scope) -> Result<Self> {
        Ok(Self {
            cells: Cells::new(scope, "recursive mutex", "", 0)?,
            lock: QueueLock::default(),
        })
    }

    /// Waits for the lock, unless this rank holds it.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn lock(&self) -> Result<RecursiveMutexGuard<'_>> {
        self.lock_by(Deadline::Never).map(certain)
    }

    /// Takes the lock if it is free, or this rank holds it.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn try_lock(&self) -> Result<Option<RecursiveMutexGuard<'_>>> {
        self.lock_by(Deadline::Now)
    }

    /// Waits in the queue for at most `limit`, unless this rank holds the lock.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn try_lock_for(&self, limit: Duration) -> Result<Option<RecursiveMutexGuard<'_>>> {
        self.lock_by(Deadline::after(limit))
    }

    /// Whether this rank holds the lock.
    pub fn is_held(&self) -> bool {
        self.depth() > 0
    }

    /// The number of guards that this rank holds.
    pub fn depth(&self) -> usize {
        self.cells.handle.guards()
    }

    /// Frees the mutex now. Collective.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn free(self) -> Result<()> {
        self.cells.handle.free()
    }

    fn lock_by(&self, until: Deadline) -> Result<Option<RecursiveMutexGuard<'_>>> {
        let has_taken = self
            .cells
            .take(|| Ok(self.is_held() || self.lock.lock(&self.cells, until)?))?;
        Ok(has_taken.then(|| RecursiveMutexGuard { mutex: self }))
    }
}

opaque_debug!(RecursiveMutex);

/// One level of the hold on a [`RecursiveMutex`]. Guards may be dropped in any order.
#[derive(Debug)]
#[must_use = "one level of the lock is given up when this is dropped"]
pub struct RecursiveMutexGuard<'a> {
    mutex: &'a RecursiveMutex,
}

impl Drop for RecursiveMutexGuard<'_> {
    fn drop(&mut self) {
        let RecursiveMutex { cells, lock } = self.mutex;
        cells.handle.end_guard(|| {
            if self.mutex.is_held() {
                Ok(())
            } else {
                lock.unlock(cells)
            }
        });
    }
}

impl Guard for RecursiveMutexGuard<'_> {}

// The depth is this rank's count of guards, which a wait leaves alone.
impl Relock for RecursiveMutexGuard<'_> {
    fn unlock(&mut self) -> Result<()> {
        self.mutex.lock.unlock(&self.mutex.cells)
    }

    fn relock(&mut self) -> Result<()> {
        self.mutex
            .lock
            .lock(&self.mutex.cells, Deadline::Never)
            .map(drop)
    }
}
