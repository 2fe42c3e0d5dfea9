//! The reader-writer lock.

use std::cell::{Cell, Ref};
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use bytemuck::Pod;

use super::guarded::{Guarded, Writer};
use super::{certain, opaque_debug};
use crate::algorithm::Permits;
use crate::backoff::Deadline;
use crate::{Error, Result, Scope};

/// A lock for many readers or one writer, with the value that it guards.
///
/// Ranks are served in order, so a waiting writer holds back later readers and nobody starves. A
/// rank that is reading may take more read guards without waiting. Any other request by a rank that
/// holds the lock is [`Error::AlreadyHeld`]. The value travels as that of a [`Mutex`](crate::Mutex).
///
/// ```
/// # let universe = mpi::initialize().unwrap();
/// # halocline_rma::scope(&universe.world(), |scope| {
/// let table = halocline_rma::RwLock::new(scope, [0u32; 8])?;
/// table.write()?[3] = 7;
/// assert_eq!(table.read()?[3], 7);
/// # Ok(()) }).unwrap();
/// ```
pub struct RwLock<T = ()> {
    value: Guarded<T>,
    /// One permit for each rank.
    permits: Permits,
    is_writing: Cell<bool>,
}

impl<T: Pod> RwLock<T> {
    /// Makes an unlocked lock that holds rank 0's `value`. Collective.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn new(scope: &Scope, value: T) -> Result<Self> {
        let value = Guarded::new(scope, "reader-writer lock", value)?;
        let (cells, permits) = (&value.cells, Permits::new(value.cells.ranks()));
        cells.initialize(|| permits.release(cells, cells.ranks()))?;
        Ok(Self {
            value,
            permits,
            is_writing: Cell::new(false),
        })
    }

    /// Waits until no writer holds the lock or is ahead in the queue.
    ///
    /// # Errors
    ///
    /// [`Error::AlreadyHeld`] if this rank is writing. Also the [common
    /// errors](crate::Error#common-errors).
    pub fn read(&self) -> Result<RwLockReadGuard<'_, T>> {
        self.read_by(Deadline::Never).map(certain)
    }

    /// Locks for reading if that needs no wait.
    ///
    /// # Errors
    ///
    /// As for [`Self::read`].
    pub fn try_read(&self) -> Result<Option<RwLockReadGuard<'_, T>>> {
        self.read_by(Deadline::Now)
    }

    /// Waits to read for at most `limit`.
    ///
    /// # Errors
    ///
    /// As for [`Self::read`].
    pub fn try_read_for(&self, limit: Duration) -> Result<Option<RwLockReadGuard<'_, T>>> {
        self.read_by(Deadline::after(limit))
    }

    /// Waits until this rank has the lock to itself.
    ///
    /// # Errors
    ///
    /// [`Error::AlreadyHeld`] if this rank is reading or writing. Also the [common
    /// errors](crate::Error#common-errors).
    pub fn write(&self) -> Result<RwLockWriteGuard<'_, T>> {
        self.write_by(Deadline::Never).map(certain)
    }

    /// Locks for writing if that needs no wait.
    ///
    /// # Errors
    ///
    /// As for [`Self::write`].
    pub fn try_write(&self) -> Result<Option<RwLockWriteGuard<'_, T>>> {
        self.write_by(Deadline::Now)
    }

    /// Waits to write for at most `limit`.
    ///
    /// # Errors
    ///
    /// As for [`Self::write`].
    pub fn try_write_for(&self, limit: Duration) -> Result<Option<RwLockWriteGuard<'_, T>>> {
        self.write_by(Deadline::after(limit))
    }

    /// Whether this rank holds the lock, for reading or for writing.
    pub fn is_held(&self) -> bool {
        self.value.cells.handle.guards() > 0
    }

    /// Frees the lock now. Collective.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn free(self) -> Result<()> {
        self.value.cells.handle.free()
    }

    fn read_by(&self, until: Deadline) -> Result<Option<RwLockReadGuard<'_, T>>> {
        let (cells, is_reading) = (&self.value.cells, self.is_held());
        if self.is_writing.get() {
            return Err(Error::AlreadyHeld("the reader-writer lock, for writing"));
        }
        if !cells.take(|| Ok(is_reading || self.permits.acquire(cells, 1, until)?))? {
            return Ok(None);
        }
        if !is_reading {
            // SAFETY: our permit keeps writers out, and the result is dropped unchanged.
            unsafe { self.value.fetch()? };
        }
        Ok(Some(RwLockReadGuard {
            lock: self,
            value: self.value.copy(),
        }))
    }

    fn write_by(&self, until: Deadline) -> Result<Option<RwLockWriteGuard<'_, T>>> {
        let cells = &self.value.cells;
        if self.is_held() {
            return Err(Error::AlreadyHeld("the reader-writer lock"));
        }
        if !cells.take(|| self.permits.acquire(cells, cells.ranks(), until))? {
            return Ok(None);
        }
        self.is_writing.set(true);
        // SAFETY: we hold all permits, and the guard publishes only before it releases them.
        let value = unsafe { self.value.fetch()? };
        Ok(Some(RwLockWriteGuard { lock: self, value }))
    }
}

opaque_debug!(RwLock<T>);

/// A hold on an [`RwLock`] for reading. Dropping this rank's last one unlocks.
#[must_use = "the lock is released when this is dropped"]
pub struct RwLockReadGuard<'a, T: Pod = ()> {
    lock: &'a RwLock<T>,
    value: Ref<'a, T>,
}

impl<T: Pod> Deref for RwLockReadGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Pod> Drop for RwLockReadGuard<'_, T> {
    fn drop(&mut self) {
        let (lock, cells) = (self.lock, &self.lock.value.cells);
        cells.handle.end_guard(|| {
            if lock.is_held() {
                Ok(())
            } else {
                lock.permits.release(cells, 1)
            }
        });
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for RwLockReadGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

/// The hold on an [`RwLock`] for writing. Dropping it unlocks.
#[must_use = "the lock is released when this is dropped"]
pub struct RwLockWriteGuard<'a, T: Pod = ()> {
    lock: &'a RwLock<T>,
    value: Writer<'a, T>,
}

impl<T: Pod> Deref for RwLockWriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.get()
    }
}

impl<T: Pod> DerefMut for RwLockWriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

impl<T: Pod> Drop for RwLockWriteGuard<'_, T> {
    fn drop(&mut self) {
        let (lock, cells) = (self.lock, &self.lock.value.cells);
        lock.is_writing.set(false);
        cells.handle.end_guard(|| {
            self.value.publish()?;
            lock.permits.release(cells, cells.ranks())
        });
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for RwLockWriteGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.get().fmt(f)
    }
}
