//! The condition variable.

use std::time::Duration;

use super::cells::Cells;
use super::opaque_debug;
use crate::algorithm::Condition;
use crate::backoff::Deadline;
use crate::{Result, Scope, abort};

/// A guard that a [`Condvar`] can wait with: that of a [`Mutex`](crate::Mutex) or of a
/// [`RecursiveMutex`](crate::RecursiveMutex). This trait is sealed.
#[expect(private_bounds, reason = "seals the trait")]
pub trait Guard: Relock {}

pub(super) trait Relock {
    /// Releases the lock altogether. The guard is not used again until `relock` has succeeded.
    fn unlock(&mut self) -> Result<()>;
    fn relock(&mut self) -> Result<()>;
}

/// Lets ranks sleep until another rank has changed what a mutex guards.
///
/// Waiting releases the mutex, at whatever recursion depth, and takes it back before returning.
/// Ranks are woken in the order in which they began to wait. No wake-up is lost, and none is
/// spurious, but a third rank may get the mutex first: [`wait_while`](Self::wait_while) allows for that.
/// A notifier need not hold the mutex.
///
/// ```
/// # use halocline_rma::{Condvar, Mutex};
/// # let universe = mpi::initialize().unwrap();
/// # halocline_rma::scope(&universe.world(), |scope| {
/// let (arrived, changed) = (Mutex::new(scope, 0)?, Condvar::new(scope)?);
/// let mut count = arrived.lock()?;
/// *count += 1;
/// changed.notify_all()?;
/// changed.wait_while(&mut count, |count| **count < scope.size())?;
/// # Ok(()) }).unwrap();
/// ```
pub struct Condvar {
    cells: Cells,
    condition: Condition,
}

impl Condvar {
    /// Makes a condition variable with no waiters. Collective.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn new(scope: &Scope) -> Result<Self> {
        let cells = Cells::new(scope, "condition variable", "", 0)?;
        Ok(Self {
            cells,
            condition: Condition::default(),
        })
    }

    /// Waits for a notification.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors). One that comes after the mutex has been
    /// released ends the job.
    pub fn wait(&self, guard: &mut impl Guard) -> Result<()> {
        self.wait_by(guard, Deadline::Never).map(drop)
    }

    /// Waits for a notification for at most `limit`, and says whether one came. Taking the mutex
    /// back is outside the limit.
    ///
    /// # Errors
    ///
    /// As for [`Self::wait`].
    pub fn wait_for(&self, guard: &mut impl Guard, limit: Duration) -> Result<bool> {
        self.wait_by(guard, Deadline::after(limit))
    }

    /// Waits for as long as `condition` holds. It is called with the mutex held: first at once,
    /// then after each notification.
    ///
    /// # Errors
    ///
    /// As for [`Self::wait`].
    pub fn wait_while<G: Guard>(
        &self,
        guard: &mut G,
        condition: impl FnMut(&G) -> bool,
    ) -> Result<()> {
        self.wait_while_for(guard, condition, Duration::MAX)
            .map(drop)
    }

    /// Waits while `condition` holds, for at most `limit` in all, and says whether it ceased to hold.
    ///
    /// # Errors
    ///
    /// As for [`Self::wait`].
    pub fn wait_while_for<G: Guard>(
        &self,
        guard: &mut G,
        mut condition: impl FnMut(&G) -> bool,
        limit: Duration,
    ) -> Result<bool> {
        let until = Deadline::after(limit);
        while condition(guard) {
            if until.remaining().is_zero() {
                return Ok(false);
            }
            self.wait_by(guard, until)?;
        }
        Ok(true)
    }

    /// Wakes the `count` ranks that have waited longest, or all if fewer wait. Returns how many woke.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn notify(&self, count: usize) -> Result<usize> {
        self.cells.enter()?;
        self.condition.notify(&self.cells, count)
    }

    /// Wakes all waiting ranks, and returns how many woke.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn notify_all(&self) -> Result<usize> {
        self.notify(usize::MAX)
    }

    /// Frees the condition variable now, and leaves any mutex alone. Collective.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Error#common-errors).
    pub fn free(self) -> Result<()> {
        self.cells.handle.free()
    }

    fn wait_by(&self, guard: &mut impl Guard, until: Deadline) -> Result<bool> {
        self.cells.enter()?;
        let woken = self.condition.wait(&self.cells, || guard.unlock(), until);
        let relocked = woken.and_then(|woken| guard.relock().map(|()| woken));
        // To return would leave the caller with a guard that holds nothing.
        Ok(relocked
            .unwrap_or_else(|error| abort(format_args!("a wait on a condition broke: {error}"))))
    }
}

opaque_debug!(Condvar);
