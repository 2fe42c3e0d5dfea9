//! An untyped MPI window that checks every access against its target's segment (MPI 3.1 chapter 11).

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::{NonNull, null_mut};

use mpi::{Rank, ffi};

use super::allocate::{Sizes, allocate};
use super::info::Info;
use super::{Hints, RawComm, call};
use crate::{Error, Result};

/// Segments are padded to this, as MPICH 4.0 misplaces those that are no multiple of 16 bytes.
/// Shared segments also start on a multiple of it, where Open MPI promises only 8.
const LINE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flavor {
    Allocated,
    Shared,
}

/// A byte of a segment. The rank is one of the window's own communicator.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) rank: Rank,
    pub(crate) byte: usize,
}

/// Where a shared segment lies in this process.
#[derive(Clone, Copy, Debug)]
struct Mapping {
    start: NonNull<u8>,
    /// Bytes between MPI's base address and `start`. Mappings start on page boundaries, so every
    /// process finds the same number.
    padding: usize,
}

/// A window that only [`free`](Self::free) frees. Its scope frees it before MPI ends.
///
/// MPI itself reports a call outside an epoch, and Open MPI's `osc sm` needs none.
#[derive(Debug)]
pub(crate) struct RawWindow {
    handle: Cell<Option<ffi::MPI_Win>>,
    sizes: Sizes,
    /// One for each rank of a shared window, else none.
    mappings: Vec<Mapping>,
    is_locked_all: Cell<bool>,
}

impl RawWindow {
    /// The largest segment, leaving room for padding.
    pub(crate) const MAX_BYTES: usize = isize::MAX as usize - 2 * LINE;
    pub(crate) const ALIGN: usize = LINE;

    /// Collective. Gives this rank a zeroed segment. The ranks must meet again before any access.
    pub(crate) fn new(comm: &RawComm, flavor: Flavor, sizes: Sizes, hints: &Hints) -> Result<Self> {
        let padded = sizes.ours.next_multiple_of(LINE) + LINE;
        let (window, base) = allocate(comm, flavor, padded, hints)?;
        // SAFETY: the window is live, and `base` is the start of our `padded` bytes, which no other
        // rank touches yet. The epoch carries the stores to the public copy (§11.7).
        unsafe {
            call!(MPI_Win_set_errhandler(window, ffi::RSMPI_ERRORS_RETURN))?;
            call!(MPI_Win_lock(
                ffi::MPI_LOCK_EXCLUSIVE as c_int,
                comm.rank(),
                0,
                window
            ))?;
            base.write_bytes(0, padded);
            call!(MPI_Win_unlock(comm.rank(), window))?;
        }
        let mut this = Self {
            handle: Cell::new(Some(window)),
            sizes,
            mappings: Vec::new(),
            is_locked_all: Cell::new(false),
        };
        if flavor == Flavor::Shared {
            // SAFETY: the window is live.
            if unsafe { super::halocline_rma_is_unified(window) } == 0 {
                this.free()?;
                return Err(Error::NoSharedMemory(
                    "MPI keeps separate copies of a window".into(),
                ));
            }
            this.mappings = (0..comm.size())
                .map(|rank| this.map(rank))
                .collect::<Result<_>>()?;
        }
        Ok(this)
    }

    fn map(&self, rank: Rank) -> Result<Mapping> {
        let (window, mut size, mut unit, mut base) = (self.handle()?, 0, 0, null_mut::<u8>());
        let out = (&raw mut base).cast();
        // SAFETY: the window is live and shared, and MPI writes one pointer to `out`.
        unsafe {
            call!(MPI_Win_shared_query(
                window, rank, &mut size, &mut unit, out
            ))?
        };
        let padding = base.addr().wrapping_neg() % LINE;
        match NonNull::new(base) {
            Some(base) if size as usize >= padding + self.size_of(rank) => {
                // SAFETY: the padding lies inside the segment, as just checked.
                let start = unsafe { base.add(padding) };
                Ok(Mapping { start, padding })
            }
            _ => Err(Error::NoSharedMemory(format!(
                "MPI did not map the segment of rank {rank}"
            ))),
        }
    }

    #[inline]
    pub(super) fn handle(&self) -> Result<ffi::MPI_Win> {
        match self.handle.get() {
            Some(window) => Ok(window),
            None => Err(Error::Freed("window")),
        }
    }

    /// The usable bytes of a rank of the window.
    #[inline]
    pub(crate) fn size_of(&self, rank: Rank) -> usize {
        self.sizes.of(rank)
    }

    /// The start of a segment of a shared window: a multiple of [`Self::ALIGN`], valid for
    /// [`size_of`](Self::size_of) bytes until the window is freed.
    pub(crate) fn start_of(&self, rank: Rank) -> Option<NonNull<u8>> {
        self.mappings
            .get(rank as usize)
            .map(|mapping| mapping.start)
    }

    /// Callers report bad input themselves, so a place out of bounds here is a bug of ours.
    #[inline]
    pub(super) fn displacement(&self, at: Place, bytes: usize) -> ffi::MPI_Aint {
        assert!(
            at.byte
                .checked_add(bytes)
                .is_some_and(|end| end <= self.size_of(at.rank))
        );
        let padding = self
            .mappings
            .get(at.rank as usize)
            .map_or(0, |mapping| mapping.padding);
        (padding + at.byte) as ffi::MPI_Aint
    }

    /// The value that MPI uses for a hint.
    pub(crate) fn hint(&self, key: &str) -> Result<Option<String>> {
        let window = self.handle()?;
        // SAFETY: the window is live, and the call gives a new info object.
        Info::make(|info| unsafe { call!(MPI_Win_get_info(window, info)) })?.get(key)
    }

    pub(crate) fn lock(&self, rank: Rank, exclusive: bool) -> Result<()> {
        let kind = if exclusive {
            ffi::MPI_LOCK_EXCLUSIVE
        } else {
            ffi::MPI_LOCK_SHARED
        };
        // SAFETY: the window is live.
        unsafe { call!(MPI_Win_lock(kind as c_int, rank, 0, self.handle()?)) }
    }

    pub(crate) fn unlock(&self, rank: Rank) -> Result<()> {
        // SAFETY: the window is live.
        unsafe { call!(MPI_Win_unlock(rank, self.handle()?)) }
    }

    /// `uncontested` promises that no rank will ever ask for an exclusive lock.
    pub(crate) fn lock_all(&self, uncontested: bool) -> Result<()> {
        let mode = if uncontested {
            ffi::MPI_MODE_NOCHECK as c_int
        } else {
            0
        };
        // SAFETY: the window is live.
        unsafe { call!(MPI_Win_lock_all(mode, self.handle()?))? };
        self.is_locked_all.set(true);
        Ok(())
    }

    pub(crate) fn unlock_all(&self) -> Result<()> {
        self.is_locked_all.set(false);
        // SAFETY: the window is live.
        unsafe { call!(MPI_Win_unlock_all(self.handle()?)) }
    }

    /// Completes, at both ends, the operations on one rank or on all.
    #[inline]
    pub(crate) fn flush(&self, rank: Option<Rank>) -> Result<()> {
        let window = self.handle()?;
        // SAFETY: the window is live.
        unsafe {
            match rank {
                Some(rank) => call!(MPI_Win_flush(rank, window)),
                None => call!(MPI_Win_flush_all(window)),
            }
        }
    }

    /// Completes the operations on `rank`, or ends the job: MPI could otherwise use a buffer after
    /// its borrow has ended. Then returns `started`.
    #[inline]
    pub(crate) fn finish(&self, rank: Option<Rank>, started: Result<()>) -> Result<()> {
        if let Err(error) = self.flush(rank) {
            super::abort(format_args!(
                "one-sided operations cannot be completed: {error}"
            ));
        }
        started
    }

    pub(crate) fn sync(&self) -> Result<()> {
        // SAFETY: the window is live.
        unsafe { call!(MPI_Win_sync(self.handle()?)) }
    }

    /// Collective. No epoch is open, but for one from `lock_all`.
    pub(crate) fn free(&self) -> Result<()> {
        if self.is_locked_all.get() {
            self.unlock_all()?;
        }
        match self.handle.take() {
            // SAFETY: the handle was live, and is now out of reach.
            Some(mut window) => unsafe { call!(MPI_Win_free(&mut window)) },
            None => Ok(()),
        }
    }
}
