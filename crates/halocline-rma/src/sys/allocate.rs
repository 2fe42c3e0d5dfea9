//! Getting memory for a window.

use std::ffi::c_void;
use std::ptr::null_mut;

use mpi::ffi;

use super::{Flavor, Hints, RawComm, call};
use crate::{Error, Result};

/// Collective. Checks that there is room for `ours` bytes here, and for `total` in shared memory.
///
/// An allocation that fails inside MPI on one rank leaves the others waiting there for ever, and
/// one that overfills shared memory ends in a bus error.
pub(super) fn check_room(comm: &RawComm, flavor: Flavor, ours: usize, total: usize) -> Result<()> {
    let shared = if flavor == Flavor::Shared {
        shared_room()
    } else {
        None
    };
    let shortage = match shared {
        Some((folder, room)) if total as u64 > room => Some(format!(
            "a window needs {total} bytes in {folder}, which has room for {room}"
        )),
        // Pages that are never touched cost nothing.
        _ => std::hint::black_box(&mut Vec::<u8>::new())
            .try_reserve_exact(ours)
            .err()
            .map(|_| format!("{ours} bytes cannot be allocated")),
    };
    let Some(rank) = comm.lowest_rank(shortage.is_some())? else {
        return Ok(());
    };
    Err(Error::Usage(
        comm.text_of(rank, &shortage.unwrap_or_default())?,
    ))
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
