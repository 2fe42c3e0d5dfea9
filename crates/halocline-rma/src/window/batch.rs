//! Operations that are under way together.

use std::cell::Cell;
use std::marker::PhantomData;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use mpi::Rank;

use super::Epoch;
use crate::{Number, Op, Result, abort};

/// Starts operations without waiting for them, inside [`Epoch::batch`].
///
/// Their buffers stay borrowed until the batch has ended:
///
/// ```compile_fail,E0597
/// fn send(epoch: &halocline_rma::Epoch<'_, u8>) -> halocline_rma::Result<()> {
///     epoch.batch(|batch| {
///         let short_lived = vec![1, 2, 3];
///         batch.put(0, 0, &short_lived)
///     })
/// }
/// ```
///
/// Puts and gets are not ordered among themselves, except by a [`flush`](Self::flush).
#[derive(Debug)]
pub struct Batch<'b, T: Pod> {
    epoch: &'b Epoch<'b, T>,
    /// Keeps `'b` from shrinking to the life of a buffer inside the closure.
    invariant: PhantomData<Cell<&'b ()>>,
}

impl<'b, T: Pod> Batch<'b, T> {
    /// Runs `start`, which touches only `target` if that is a rank, and completes its operations.
    pub(super) fn run(
        epoch: &'b Epoch<'b, T>,
        target: Option<Rank>,
        start: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        let batch = Self {
            epoch,
            invariant: PhantomData,
        };
        epoch.window.raw().finish(target, start(&batch))
    }

    /// Starts [`Epoch::put`].
    ///
    /// # Errors
    ///
    /// As for [`Epoch::put`].
    pub fn put(&self, rank: Rank, offset: usize, from: &'b [T]) -> Result<()> {
        let at = self.epoch.place(rank, offset, from.len())?;
        // SAFETY: `'b` outlasts `run`, which flushes or ends the job.
        unsafe { self.epoch.window.raw().start_put(at, cast_slice(from)) }
    }

    /// Starts [`Epoch::get`].
    ///
    /// # Errors
    ///
    /// As for [`Epoch::put`].
    pub fn get(&self, rank: Rank, offset: usize, into: &'b mut [T]) -> Result<()> {
        let at = self.epoch.place(rank, offset, into.len())?;
        // SAFETY: `'b` outlasts `run`, which flushes or ends the job. Any bytes make a `T`.
        unsafe { self.epoch.window.raw().start_get(at, cast_slice_mut(into)) }
    }

    /// Waits until the operations started so far on `rank` are complete there.
    ///
    /// # Errors
    ///
    /// As for [`Epoch::put`].
    pub fn flush(&self, rank: Rank) -> Result<()> {
        self.epoch
            .window
            .raw()
            .flush(Some(self.epoch.place(rank, 0, 0)?.rank))
    }

    /// Waits until all operations started so far are complete at their targets.
    ///
    /// # Errors
    ///
    /// If MPI reports an error.
    pub fn flush_all(&self) -> Result<()> {
        self.epoch.window.raw().flush(self.epoch.target)
    }
}

impl<'b, T: Number> Batch<'b, T> {
    /// Starts [`Epoch::accumulate`].
    ///
    /// # Errors
    ///
    /// As for [`Epoch::accumulate`].
    pub fn accumulate(&self, rank: Rank, offset: usize, from: &'b [T], op: Op) -> Result<()> {
        let at = self.epoch.place(rank, offset, from.len())?;
        // SAFETY: `'b` outlasts `run`, which flushes or ends the job.
        unsafe { self.epoch.window.raw().start_accumulate(at, from, op) }
    }
}

impl<T: Pod> Drop for Batch<'_, T> {
    fn drop(&mut self) {
        // Unwinding any further would free buffers that MPI is still using.
        if std::thread::panicking() {
            abort("panicked with one-sided operations under way");
        }
    }
}
