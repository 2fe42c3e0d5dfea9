//! Fences: points in a stream that a buffer remembers, so that its next user can wait for them.

use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cust::sys::{CUevent, CUstream};

use super::card::Card;
use super::driver::{self, check};
use crate::Result;

/// How many streams may have read a buffer before we look for reads that have ended.
const PRUNE_READS_AT: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

/// An event that is recorded once.
pub(super) struct Fence {
    event: CUevent,
    /// The id of its stream. Unlike a `CUstream`, an id is never reused.
    stream: u64,
    card: Arc<Card>,
}

// SAFETY: the driver lets any thread use an event.
unsafe impl Send for Fence {}
// SAFETY: the driver's calls are thread-safe.
unsafe impl Sync for Fence {}

impl Fence {
    /// The card's context must be current.
    pub(super) fn new(card: &Arc<Card>, stream: u64) -> Result<Self> {
        let mut event = ptr::null_mut();
        let code = driver::cuEventCreate(&mut event, driver::EVENT_DISABLE_TIMING);
        check("cuEventCreate", code)?;
        let card = Arc::clone(card);
        Ok(Self {
            event,
            stream,
            card,
        })
    }

    pub(super) fn record(&self, stream: &cust::stream::Stream) -> Result<()> {
        // SAFETY: both handles are alive.
        let code = unsafe { driver::cuEventRecord(self.event, stream.as_inner()) };
        check("cuEventRecord", code)
    }

    fn has_passed(&self) -> bool {
        // SAFETY: the event is alive.
        unsafe { driver::cuEventQuery(self.event) == 0 }
    }

    fn block_host(&self) -> Result<()> {
        let _entered = self.card.enter()?;
        // SAFETY: the event is alive.
        let code = unsafe { driver::cuEventSynchronize(self.event) };
        check("cuEventSynchronize", code)
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        let _entered = self.card.enter();
        // SAFETY: the event is ours, and the driver keeps it for as long as queued work needs it.
        unsafe { driver::cuEventDestroy_v2(self.event) };
    }
}

/// The queued work that uses one buffer.
#[derive(Default)]
pub(super) struct Fences(Mutex<Pending>);

#[derive(Default)]
struct Pending {
    write: Option<Arc<Fence>>,
    /// The last read on each stream since that write.
    reads: Vec<Arc<Fence>>,
}

impl Pending {
    /// What must end before an `access` may start.
    fn conflicts(&self, access: Access) -> impl Iterator<Item = &Arc<Fence>> {
        let reads = self.reads.iter().filter(move |_| access == Access::Write);
        self.write.iter().chain(reads)
    }
}

impl Fences {
    /// Makes a stream's later work wait until it may have this `access`.
    pub(super) fn block_stream(&self, access: Access, id: u64, stream: CUstream) -> Result<()> {
        for fence in self.lock().conflicts(access).filter(|it| it.stream != id) {
            // SAFETY: the event is alive, and the caller holds the stream.
            let code = unsafe { driver::cuStreamWaitEvent(stream, fence.event, 0) };
            check("cuStreamWaitEvent", code)?;
        }
        Ok(())
    }

    /// Waits until the host may have this `access`.
    pub(super) fn block_host(&self, access: Access) -> Result<()> {
        let mut pending = self.lock();
        (pending.conflicts(access)).try_for_each(|fence| fence.block_host())?;
        pending.write = None;
        if access == Access::Write {
            pending.reads.clear();
        }
        Ok(())
    }

    /// Notes that `fence` follows an `access`, which had itself waited for its conflicts.
    pub(super) fn attach(&self, access: Access, fence: &Arc<Fence>) {
        let mut pending = self.lock();
        if access == Access::Write {
            pending.reads.clear();
            pending.write = Some(Arc::clone(fence));
            return;
        }
        let prune = pending.reads.len() >= PRUNE_READS_AT;
        (pending.reads).retain(|read| read.stream != fence.stream && !(prune && read.has_passed()));
        pending.reads.push(Arc::clone(fence));
    }

    fn lock(&self) -> MutexGuard<'_, Pending> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
