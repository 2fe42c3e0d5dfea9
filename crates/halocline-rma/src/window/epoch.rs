//! Passive-target epochs, and the operations inside them (MPI 3.1 §11.3 and §11.5.3).

use bytemuck::Pod;
use mpi::Rank;

use super::{Batch, Window};
use crate::sys::Place;
use crate::{Error, Integer, Number, Op, Result};

/// A time in which this rank may access a window. Dropping it unlocks.
///
/// Each operation is complete, at its target too, when it returns. A [`batch`](Self::batch) has
/// many under way at once.
///
/// Where shared epochs overlap, a put that meets another access to the same element leaves or reads
/// an unspecified value. The other operations are atomic on each element, provided that concurrent
/// ones use the same [`Op`] or only [`fetch`](Self::fetch). For this
/// [`compare_and_swap`](Self::compare_and_swap) counts as an `Op` of its own.
#[derive(Debug)]
#[must_use = "the epoch ends when this is dropped"]
pub struct Epoch<'w, T: Pod> {
    pub(super) window: &'w Window<T>,
    /// The locked rank, as the window's communicator numbers it; `None` stands for all.
    pub(super) target: Option<Rank>,
}

impl<'w, T: Pod> Epoch<'w, T> {
    pub(super) fn open(
        window: &'w Window<T>,
        target: Option<Rank>,
        exclusive: bool,
    ) -> Result<Self> {
        let mut open = window.epochs.borrow_mut();
        if open
            .iter()
            .any(|&other| other == target || other.is_none() || target.is_none())
        {
            return Err(Error::AlreadyHeld("an epoch on that part of the window"));
        }
        match target {
            Some(rank) => window.raw().lock(rank, exclusive)?,
            None => window.raw().lock_all(false)?,
        }
        open.push(target);
        window.handle.add_guard();
        Ok(Self { window, target })
    }

    pub(super) fn place(&self, rank: Rank, offset: usize, count: usize) -> Result<Place> {
        let place = self.window.place(rank, offset, count)?;
        match self.target {
            Some(target) if target != place.rank => Err(Error::OutsideEpoch(rank)),
            _ => Ok(place),
        }
    }

    /// Copies `from` into the segment of `rank`, starting at `offset`.
    ///
    /// # Errors
    ///
    /// If the epoch does not cover `rank`, the elements do not lie in its segment, or MPI reports
    /// an error.
    pub fn put(&self, rank: Rank, offset: usize, from: &[T]) -> Result<()> {
        self.batch_on(rank, |batch| batch.put(rank, offset, from))
    }

    /// Fills `into` from the segment of `rank`, starting at `offset`.
    ///
    /// # Errors
    ///
    /// As for [`Self::put`].
    pub fn get(&self, rank: Rank, offset: usize, into: &mut [T]) -> Result<()> {
        self.batch_on(rank, |batch| batch.get(rank, offset, into))
    }

    /// Runs `start`, which starts any number of operations, and then completes them all. Over a
    /// network they share one round trip.
    ///
    /// ```
    /// # let universe = mpi::initialize().unwrap();
    /// # halocline_rma::scope(&universe.world(), |scope| {
    /// let window = halocline_rma::Window::<f64>::allocate(scope, 1)?;
    /// let mut firsts = vec![[f64::NAN]; scope.size() as usize];
    /// window.lock_all()?.batch(|batch| {
    ///     (0..).zip(&mut firsts).try_for_each(|(rank, into)| batch.get(rank, 0, into))
    /// })?;
    /// assert_eq!(firsts[0], [0.0]);
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// That of `start`, once the operations that it did start are complete. If they cannot be
    /// completed, or `start` panics, the job ends.
    pub fn batch<'b>(&'b self, start: impl FnOnce(&Batch<'b, T>) -> Result<()>) -> Result<()> {
        Batch::run(self, self.target, start)
    }

    /// A batch that is known to touch one rank, and so need not flush the others.
    fn batch_on<'b>(
        &'b self,
        rank: Rank,
        start: impl FnOnce(&Batch<'b, T>) -> Result<()>,
    ) -> Result<()> {
        Batch::run(self, Some(self.place(rank, 0, 0)?.rank), start)
    }

    /// Reconciles direct accesses through a [`Segment`](crate::Segment) with the window, as
    /// `MPI_Win_sync` does. In shared memory this is a memory fence.
    ///
    /// # Errors
    ///
    /// If MPI reports an error.
    pub fn sync(&self) -> Result<()> {
        self.window.raw().sync()
    }
}

impl<T: Number> Epoch<'_, T> {
    /// Combines `from` into the segment of `rank`, starting at `offset`, element by element.
    ///
    /// # Errors
    ///
    /// As for [`Self::put`], and if `op` is bitwise and `T` a float.
    pub fn accumulate(&self, rank: Rank, offset: usize, from: &[T], op: Op) -> Result<()> {
        self.batch_on(rank, |batch| batch.accumulate(rank, offset, from, op))
    }

    /// Combines `value` into one element atomically, and returns what the element held before.
    ///
    /// # Errors
    ///
    /// As for [`Self::accumulate`].
    pub fn fetch_and_op(&self, rank: Rank, offset: usize, value: T, op: Op) -> Result<T> {
        self.window
            .raw()
            .fetch_and_op(self.place(rank, offset, 1)?, value, Some(op))
    }

    /// Reads one element atomically.
    ///
    /// # Errors
    ///
    /// As for [`Self::put`].
    pub fn fetch(&self, rank: Rank, offset: usize) -> Result<T> {
        self.window
            .raw()
            .fetch_and_op(self.place(rank, offset, 1)?, T::zeroed(), None)
    }
}

impl<T: Integer> Epoch<'_, T> {
    /// Sets one element to `new` if it equals `expected`, atomically, and returns what it held
    /// before.
    ///
    /// # Errors
    ///
    /// As for [`Self::put`].
    pub fn compare_and_swap(&self, rank: Rank, offset: usize, expected: T, new: T) -> Result<T> {
        self.window
            .raw()
            .compare_and_swap(self.place(rank, offset, 1)?, expected, new)
    }
}

impl<T: Pod> Drop for Epoch<'_, T> {
    fn drop(&mut self) {
        let window = self.window;
        window
            .epochs
            .borrow_mut()
            .retain(|&other| other != self.target);
        window.handle.end_guard(|| match self.target {
            Some(rank) => window.raw().unlock(rank),
            None => window.raw().unlock_all(),
        });
    }
}
