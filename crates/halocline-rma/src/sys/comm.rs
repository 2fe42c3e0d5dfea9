//! A private communicator whose errors come back as `Err`.

use std::cell::Cell;
use std::ffi::c_int;
use std::marker::PhantomData;

use mpi::topology::Communicator;
use mpi::{Rank, ffi};

use super::call;
use crate::{Error, Result};

/// A communicator that only [`free`](Self::free) frees. Its scope frees it before MPI ends.
#[derive(Debug)]
pub(crate) struct RawComm {
    handle: Cell<Option<ffi::MPI_Comm>>,
    rank: Rank,
    size: Rank,
    /// The handle is an integer in some MPIs, which would be `Send`.
    thread_bound: PhantomData<*const ()>,
}

impl RawComm {
    /// Collective. Copies the user's communicator.
    pub(crate) fn copy_of(comm: &(impl Communicator + ?Sized)) -> Result<Self> {
        // SAFETY: the borrow keeps the handle alive.
        Self::make(|new| unsafe { call!(MPI_Comm_dup(comm.as_raw(), new)) })
    }

    /// Collective. The ranks that passed this `color`, in their old order.
    pub(crate) fn split(&self, color: u16) -> Result<Self> {
        let comm = self.handle()?;
        // SAFETY: the handle is live and the colour is not negative.
        Self::make(|new| unsafe { call!(MPI_Comm_split(comm, color.into(), 0, new)) })
    }

    /// Collective. The ranks that can share memory with this one, in their old order.
    pub(crate) fn split_by_node(&self) -> Result<Self> {
        let comm = self.handle()?;
        // SAFETY: the handle is live, and the statics are constants of the MPI library.
        Self::make(|new| unsafe {
            let (shared, no_info) = (ffi::RSMPI_COMM_TYPE_SHARED, ffi::RSMPI_INFO_NULL);
            call!(MPI_Comm_split_type(comm, shared, 0, no_info, new))
        })
    }

    fn make(create: impl FnOnce(&mut ffi::MPI_Comm) -> Result<()>) -> Result<Self> {
        // SAFETY: a constant of the MPI library.
        let mut comm = unsafe { ffi::RSMPI_COMM_NULL };
        create(&mut comm)?;
        let (mut rank, mut size) = (0, 0);
        // SAFETY: `create` succeeded, and none of its forms gives the null communicator.
        unsafe {
            call!(MPI_Comm_set_errhandler(comm, ffi::RSMPI_ERRORS_RETURN))?;
            call!(MPI_Comm_rank(comm, &mut rank))?;
            call!(MPI_Comm_size(comm, &mut size))?;
        }
        Ok(Self {
            handle: Cell::new(Some(comm)),
            rank,
            size,
            thread_bound: PhantomData,
        })
    }

    #[inline]
    pub(super) fn handle(&self) -> Result<ffi::MPI_Comm> {
        self.handle.get().ok_or(Error::Freed("communicator"))
    }

    #[inline]
    pub(crate) fn rank(&self) -> Rank {
        self.rank
    }

    #[inline]
    pub(crate) fn size(&self) -> Rank {
        self.size
    }

    /// Collective. The largest of each element over all ranks, which pass equally many.
    pub(crate) fn max(&self, ours: &[i64]) -> Result<Vec<i64>> {
        let (comm, mut all) = (self.handle()?, vec![0; ours.len()]);
        let (from, to, count) = (ours.as_ptr().cast(), all.as_mut_ptr().cast(), count(ours)?);
        // SAFETY: both buffers hold `count` elements of the type named.
        unsafe {
            call!(MPI_Allreduce(
                from,
                to,
                count,
                ffi::RSMPI_INT64_T,
                ffi::RSMPI_MAX,
                comm
            ))?
        };
        Ok(all)
    }

    /// Collective. The lowest rank for which `holds`.
    pub(crate) fn lowest_rank(&self, holds: bool) -> Result<Option<Rank>> {
        let ours = if holds { self.rank } else { self.size };
        let lowest = -self.max(&[-i64::from(ours)])?[0] as Rank;
        Ok((lowest < self.size).then_some(lowest))
    }

    /// Collective. Each rank's value, in rank order.
    pub(crate) fn gather(&self, ours: i64) -> Result<Vec<i64>> {
        let (comm, mut all) = (self.handle()?, vec![0i64; self.size as usize]);
        let (from, to) = ((&raw const ours).cast(), all.as_mut_ptr().cast());
        // SAFETY: one element goes out, and there is room for one from each rank.
        unsafe {
            call!(MPI_Allgather(
                from,
                1,
                ffi::RSMPI_INT64_T,
                to,
                1,
                ffi::RSMPI_INT64_T,
                comm
            ))?;
        }
        Ok(all)
    }

    /// Collective. The text that `root` passed.
    pub(crate) fn text_of(&self, root: Rank, ours: &str) -> Result<String> {
        let mut bytes = if self.rank == root {
            ours.as_bytes().to_vec()
        } else {
            Vec::new()
        };
        bytes.resize(self.max(&[bytes.len() as i64])?[0] as usize, 0);
        let (comm, count, buffer) = (self.handle()?, count(&bytes)?, bytes.as_mut_ptr().cast());
        // SAFETY: the buffer holds `count` bytes on every rank.
        unsafe { call!(MPI_Bcast(buffer, count, ffi::RSMPI_UINT8_T, root, comm))? };
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Lets MPI serve what other ranks have asked of this one. Nobody sends messages here, so the
    /// probe always fails, and a failing probe has to run the progress engine.
    pub(crate) fn progress(&self) -> Result<()> {
        let (comm, mut found) = (self.handle()?, 0);
        // SAFETY: the handle is live, and the statics are constants of the MPI library.
        unsafe {
            let (source, tag) = (ffi::RSMPI_ANY_SOURCE, ffi::RSMPI_ANY_TAG);
            call!(MPI_Iprobe(
                source,
                tag,
                comm,
                &mut found,
                ffi::RSMPI_STATUS_IGNORE
            ))
        }
    }

    /// Collective.
    pub(crate) fn free(&self) -> Result<()> {
        match self.handle.take() {
            // SAFETY: the handle was live, and is now out of reach.
            Some(mut comm) => unsafe { call!(MPI_Comm_free(&mut comm)) },
            None => Ok(()),
        }
    }
}

fn count<T>(items: &[T]) -> Result<c_int> {
    let too_many = |_| Error::Usage(format!("{} items are too many", items.len()));
    items.len().try_into().map_err(too_many)
}
