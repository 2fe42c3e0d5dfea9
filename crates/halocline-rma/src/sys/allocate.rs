//! Getting memory for a window.

use std::ffi::c_void;
use std::ptr::null_mut;

use mpi::{Rank, ffi};

use super::{Flavor, Hints, RawComm, RawWindow, call};
use crate::{Error, Result};

/// The usable bytes of each rank of a window.
#[derive(Debug)]
pub(crate) struct Sizes {
    /// A single entry if all are equal.
    each: Vec<usize>,
    pub(super) ours: usize,
    pub(super) ranks: Rank,
}

impl Sizes {
    /// Collective.
    pub(crate) fn gather(comm: &RawComm, ours: usize) -> Result<Self> {
        assert!(ours <= RawWindow::MAX_BYTES);
        let each = match comm.max(&[ours as i64, -(ours as i64)])?[..] {
            [most, minus_least] if most == -minus_least => vec![most],
            _ => comm.gather(ours as i64)?,
        };
        Ok(Self {
            each: each.into_iter().map(|size| size as usize).collect(),
            ours,
            ranks: comm.size(),
        })
    }

    #[inline]
    pub(super) fn of(&self, rank: Rank) -> usize {
        assert!((0..self.ranks).contains(&rank));
        match self.each[..] {
            [all] => all,
            _ => self.each[rank as usize],
        }
    }

    /// Checks that there is room for this rank's bytes, and for those of all in shared memory.
    ///
    /// An allocation that fails inside MPI on one rank leaves the others waiting there for ever,
    /// and one that overfills shared memory ends in a bus error.
    pub(crate) fn with_room(self, flavor: Flavor) -> Result<Self> {
        if flavor == Flavor::Shared
            && let Some((folder, room)) = shared_room()
        {
            let total = (0..self.ranks)
                .map(|rank| self.of(rank))
                .fold(0, usize::saturating_add);
            if total as u64 > room {
                let what =
                    format!("a window of {total} bytes in {folder}, which has room for {room}");
                return Err(Error::OutOfMemory { what });
            }
        }
        // Pages that are never touched cost nothing.
        match std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(self.ours) {
            Ok(()) => Ok(self),
            Err(_) => Err(Error::OutOfMemory {
                what: format!("{} bytes of a window", self.ours),
            }),
        }
    }
}

/// The folder that backs MPI's shared memory, and its free bytes.
#[cfg(target_os = "linux")]
fn shared_room() -> Option<(String, u64)> {
    let folder = std::env::var("OMPI_MCA_osc_sm_backing_directory");
    let folder = folder.unwrap_or_else(|_| "/dev/shm".into());
    let path = std::ffi::CString::new(folder.as_str()).ok()?;
    let mut stats = std::mem::MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: the path ends in NUL, and `stats` is filled in if the call succeeds.
    let stats = unsafe {
        (libc::statvfs(path.as_ptr(), stats.as_mut_ptr()) == 0).then(|| stats.assume_init())?
    };
    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields have 32 bits on some targets"
    )]
    let room = (stats.f_bavail as u64).saturating_mul(stats.f_frsize as u64);
    // A file system with no limit reports no blocks at all.
    (stats.f_blocks > 0).then_some((folder, room))
}

#[cfg(not(target_os = "linux"))]
fn shared_room() -> Option<(String, u64)> {
    None
}

/// Collective. A new window, and the start of this rank's `bytes`.
pub(super) fn allocate(
    comm: &RawComm,
    flavor: Flavor,
    bytes: usize,
    hints: &Hints,
) -> Result<(ffi::MPI_Win, *mut u8)> {
    let (comm, size) = (comm.handle()?, bytes as ffi::MPI_Aint);
    hints.with_info(|info| {
        let mut base = null_mut::<u8>();
        let out: *mut c_void = (&raw mut base).cast();
        // SAFETY: the communicator and the info object are live; MPI writes one pointer to `out`.
        let window = unsafe {
            let mut window = ffi::RSMPI_WIN_NULL;
            match flavor {
                Flavor::Allocated => {
                    call!(MPI_Win_allocate(size, 1, info, comm, out, &mut window))?
                }
                Flavor::Shared => {
                    call!(MPI_Win_allocate_shared(
                        size,
                        1,
                        info,
                        comm,
                        out,
                        &mut window
                    ))?;
                }
            }
            window
        };
        assert!(!base.is_null(), "MPI allocated a window with no memory");
        Ok((window, base))
    })
}
