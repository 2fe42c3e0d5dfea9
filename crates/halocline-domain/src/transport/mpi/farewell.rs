//! Finds a collective call that can never end, because some rank has already returned.
//!
//! Each rank counts its collectives on the launch's world, and on returning tells the next rank how
//! many they were. If some have returned and the rest are stuck, one that is stuck follows one that
//! has returned. No time limit is involved, so a slow job is never taken for a stuck one.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::comm::Comm;
use super::job::{Job, Request, abort, all_done};

pub(super) struct Farewell {
    job: Rc<Job>,
    /// The rank before this one.
    previous: usize,
    /// The collectives that this rank has started.
    started: Cell<u64>,
    /// The previous rank's count, then ours. Leaked unless both messages complete.
    counts: *mut [u64; 2],
    requests: RefCell<Vec<Request>>,
}

impl Farewell {
    /// Starts to listen on `exit`, which carries no other message.
    pub(super) fn new(job: &Rc<Job>, exit: &Comm) -> Self {
        let previous = (exit.rank() + exit.size() - 1) % exit.size();
        let (counts, mut requests) = (Box::into_raw(Box::new([0; 2])), Vec::new());
        // SAFETY: the first count is read only once the requests are done, and freed no sooner.
        unsafe {
            exit.envelope(previous, 0)
                .receive(counts.cast(), 8, &mut requests)
        };
        Self {
            job: Rc::clone(job),
            previous,
            started: Cell::new(0),
            counts,
            requests: RefCell::new(requests),
        }
    }

    pub(super) fn count_collective(&self) {
        self.started.set(self.started.get() + 1);
    }

    /// Ends the job if the previous rank has returned without joining our latest collective.
    pub(super) fn check(&self) {
        if !all_done(&mut self.requests.borrow_mut()) {
            return;
        }
        // SAFETY: the count has arrived, and no collective follows `close`.
        if unsafe { (*self.counts)[0] } < self.started.get() {
            let (rank, previous) = (self.job.rank, self.previous);
            abort(
                format_args!(
                    "rank {rank} failed: it is in a collective call, but rank {previous} has returned without making it; all ranks must make the same calls"
                ),
                1,
            );
        }
    }

    /// Tells the next rank that this one has returned. One that has `failed` reports that itself.
    pub(super) fn send(&self, exit: &Comm, failed: bool) {
        let next = exit.envelope((exit.rank() + 1) % exit.size(), 0);
        // SAFETY: the second count is written once, here, and freed only after the send is done.
        unsafe {
            let ours = self.counts.cast::<u64>().add(1);
            ours.write(if failed { u64::MAX } else { self.started.get() });
            next.send(ours.cast(), 8, &mut self.requests.borrow_mut());
        }
    }

    /// # Safety
    ///
    /// All ranks have called [`send`](Self::send), and nothing is called after this.
    pub(super) unsafe fn close(&self) {
        let done = || all_done(&mut self.requests.borrow_mut());
        self.job.wait(&"the other ranks to return", done);
        // SAFETY: MPI has let go of the counts, and so has the caller.
        drop(unsafe { Box::from_raw(self.counts) });
    }
}
