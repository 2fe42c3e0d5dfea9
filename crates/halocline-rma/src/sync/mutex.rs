//! The mutex, which may guard a value.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use bytemuck::Pod;

use super::condvar::{Guard, Relock};
use super::guarded::{Guarded, Writer};
use super::{certain, opaque_debug};
use crate::algorithm::QueueLock;
use crate::backoff::Deadline;
use crate::{Error, Result, Scope};

/// A fair lock across ranks, with the value that it guards.
///
/// Ranks get the lock in the order in which they asked, and each waits by watching its own memory.
/// The value lives on rank 0. A guard lends a private copy, and writes it back if it was borrowed
/// mutably. `Mutex<()>` is a plain lock, and moves no data.
///
/// A rank that panics while it holds the lock ends the job, so there is no poisoning.
///
/// ```
/// # let universe = mpi::initialize().unwrap();
/// # halocline_rma::scope(&universe.world(), |scope| {
/// let best = halocline_rma::Mutex::new(scope, f64::INFINITY)?;
/// let mut guard = best.lock()?;
/// *guard = guard.min(1.5);
/// assert!(best.is_held() && best.lock().is_err());
/// # Ok(()) }).unwrap();
/// ```
pub struct Mutex<T = ()> {
    value: Guarded<T>,
    lock: QueueLock,
}

impl<T: Pod> Mutex<T> {
    /// Makes an unlocked mutex that holds rank 0's `value`. Collective.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn new(scope: &Scope, value: T) -> Result<Self> {
        Ok(Self {
            value: Guarded::new(scope, "mutex", value)?,
            lock: QueueLock::default(),
        })
    }

    /// Waits for the lock.
    ///
    /// # Errors
    ///
    /// [`Error::AlreadyHeld`] if this rank holds the lock. Also the [common
    /// errors](crate::Error#common-errors).
    #[inline]
    pub fn lock(&self) -> Result<MutexGuard<'_, T>> {
        self.lock_by(Deadline::Never).map(certain)
    }

    /// Takes the lock if it is free. Of several ranks that try a free lock at once, one succeeds.
    ///
    /// # Errors
    ///
    /// As for [`Self::lock`].
    pub fn try_lock(&self) -> Result<Option<MutexGuard<'_, T>>> {
        self.lock_by(Deadline::Now)
    }

    /// Waits in the queue for at most `limit`. A rank that gives up, and asks again before its
    /// turn has passed, keeps its place.
    ///
    /// # Errors
    ///
    /// As for [`Self::lock`].
    pub fn try_lock_for(&self, limit: Duration) -> Result<Option<MutexGuard<'_, T>>> {
        self.lock_by(Deadline::after(limit))
    }

    /// Whether this rank holds the lock.
    #[inline]
    pub fn is_held(&self) -> bool {
        self.value.cells.handle.guards() > 0
    }

    /// Frees the mutex now. Collective.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn free(self) -> Result<()> {
        self.value.cells.handle.free()
    }

    #[inline(always)]
    fn lock_by(&self, until: Deadline) -> Result<Option<MutexGuard<'_, T>>> {
        let cells = &self.value.cells;
        if self.is_held() {
            return Err(Error::AlreadyHeld("the mutex"));
        }
        if !cells.take(|| self.lock.lock(cells, until))? {
            return Ok(None);
        }
        // SAFETY: we hold the lock, and the guard publishes only before it unlocks.
        let value = unsafe { self.value.fetch()? };
        Ok(Some(MutexGuard { mutex: self, value }))
    }
}

opaque_debug!(Mutex<T>);

/// The hold on a [`Mutex`], and the way to its value. Dropping it unlocks.
#[must_use = "the mutex is unlocked when this is dropped"]
pub struct MutexGuard<'a, T: Pod = ()> {
    mutex: &'a Mutex<T>,
    value: Writer<'a, T>,
}

impl<T: Pod> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value.get()
    }
}

impl<T: Pod> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

impl<T: Pod> Drop for MutexGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.mutex.value.cells.handle.end_guard(|| self.unlock());
    }
}

impl<T: Pod> Guard for MutexGuard<'_, T> {}

impl<T: Pod> Relock for MutexGuard<'_, T> {
    #[inline]
    fn unlock(&mut self) -> Result<()> {
        self.value.publish()?;
        self.mutex.lock.unlock(&self.mutex.value.cells)
    }

    fn relock(&mut self) -> Result<()> {
        self.mutex
            .lock
            .lock(&self.mutex.value.cells, Deadline::Never)?;
        // SAFETY: we hold the lock again.
        unsafe { self.value.refresh() }
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for MutexGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.get().fmt(f)
    }
}
