//! The semaphore.

use std::time::Duration;

use super::cells::Cells;
use super::opaque_debug;
use crate::algorithm::Permits;
use crate::backoff::Deadline;
use crate::{Error, Result, Scope};

/// A count of permits that ranks take and give back. Waiting ranks are served in order.
///
/// Any rank may [`release`](Self::release) what another has [acquired](Self::acquire). Where the
/// same rank gives it back, [`permit`](Self::permit) does so with a guard.
///
/// ```
/// # let universe = mpi::initialize().unwrap();
/// # halocline_rma::scope(&universe.world(), |scope| {
/// let writers = halocline_rma::Semaphore::bounded(scope, 4, 4)?;
/// let permit = writers.permit()?;
/// // At most four ranks are here at a time.
/// drop(permit);
/// assert!(writers.release(5).is_err());
/// # Ok(()) }).unwrap();
/// ```
pub struct Semaphore {
    cells: Cells,
    permits: Permits,
}

impl Semaphore {
    /// The most permits that any semaphore can hold: 2³¹ − 1.
    pub const MAX_PERMITS: u32 = Permits::MAX;

    /// Makes a semaphore with no bound but [`MAX_PERMITS`](Self::MAX_PERMITS). Collective.
    ///
    /// # Errors
    ///
    /// As for [`Self::bounded`].
    pub fn new(scope: &Scope, permits: u32) -> Result<Self> {
        Self::bounded(scope, permits, Self::MAX_PERMITS)
    }

    /// Makes a semaphore that starts with `permits` and never holds more than `bound`. Collective.
    ///
    /// # Errors
    ///
    /// Unless `bound` is from 1 to [`MAX_PERMITS`](Self::MAX_PERMITS), and no less than `permits`.
    /// Also the [common errors](crate::Error#common-errors).
    pub fn bounded(scope: &Scope, permits: u32, bound: u32) -> Result<Self> {
        let details = format!(" with {permits} permits and a bound of {bound}");
        let cells = Cells::new(scope, "semaphore", &details, 0)?;
        if permits > bound || !(1..=Self::MAX_PERMITS).contains(&bound) {
            return Err(Error::Usage(format!(
                "a semaphore{details}: the bound must be from 1 to {}, and no less than the permits",
                Self::MAX_PERMITS
            )));
        }
        let pool = Permits::new(bound);
        cells.initialize(|| pool.release(&cells, permits))?;
        Ok(Self {
            cells,
            permits: pool,
        })
    }

    /// Waits for a permit and takes it.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn acquire(&self) -> Result<()> {
        self.acquire_by(Deadline::Never).map(drop)
    }

    /// Takes a permit if one is free, and says whether it did.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn try_acquire(&self) -> Result<bool> {
        self.acquire_by(Deadline::Now)
    }

    /// Waits for a permit for at most `limit`, and says whether it took one.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn try_acquire_for(&self, limit: Duration) -> Result<bool> {
        self.acquire_by(Deadline::after(limit))
    }

    /// Waits for a permit, and returns a guard that gives it back.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn permit(&self) -> Result<Permit<'_>> {
        self.acquire()?;
        self.cells.handle.add_guard();
        Ok(Permit { semaphore: self })
    }

    /// Adds `count` permits, which go first to the ranks that have waited longest.
    ///
    /// # Errors
    ///
    /// A count of 0, or one that with the free permits exceeds the bound, is an error that changes
    /// nothing. Also the [common errors](crate::Error#common-errors).
    pub fn release(&self, count: u32) -> Result<()> {
        if count == 0 {
            return Err(Error::Usage(
                "a release needs at least 1 permit, not 0".into(),
            ));
        }
        self.cells.enter()?;
        self.permits.release(&self.cells, count)
    }

    /// The number of free permits, which other ranks may change at any moment.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn available(&self) -> Result<u32> {
        self.cells.enter()?;
        self.permits.available(&self.cells)
    }

    /// Frees the semaphore now. Collective.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn free(self) -> Result<()> {
        self.cells.handle.free()
    }

    fn acquire_by(&self, until: Deadline) -> Result<bool> {
        self.cells
            .attempt(|| self.permits.acquire(&self.cells, 1, until))
    }
}

opaque_debug!(Semaphore);

/// One permit of a [`Semaphore`]. Dropping it releases the permit, and ends the job if other
/// releases have left no room for it under the bound.
#[derive(Debug)]
#[must_use = "the permit is released when this is dropped"]
pub struct Permit<'a> {
    semaphore: &'a Semaphore,
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.semaphore
            .cells
            .handle
            .end_guard(|| self.semaphore.release(1));
    }
}
