//! The start and the end of one launch on MPI ranks.

use std::rc::Rc;
use std::time::{Duration, Instant};

use mpi::ffi;
use mpi::traits::Communicator;

use super::comm::Comm;
use super::farewell::Farewell;
use super::{InUse, Job, Processes, Resources};
use crate::transport::backoff::Backoff;
use crate::transport::{Combine, Transport};

/// How the ranks of a launch ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    /// All succeeded, or all failed with the same message.
    Alike,
    /// They differ, or some have not ended. This rank is the lowest known to have failed.
    Blame(usize),
}

/// Owns every MPI object of a launch.
pub(crate) struct Scope {
    job: Rc<Job>,
    resources: Rc<Resources>,
    /// Carries only the farewell and the verdict, which may be called for while other collectives are pending.
    exit: Comm,
    /// Shared with every handle on a group of the launch.
    in_use: Rc<InUse>,
}

impl Scope {
    /// Collective.
    pub(crate) fn open(comm: &(impl Communicator + ?Sized), job: Job) -> Self {
        let job = Rc::new(job);
        let resources = Resources::new(&job, Comm::duplicate(&job, comm));
        let exit = Comm::duplicate(&job, resources.private.handle());
        (resources.private.farewell).get_or_init(|| Farewell::new(&job, &exit));
        Self {
            job,
            resources,
            exit,
            in_use: Rc::default(),
        }
    }

    pub(crate) fn transport(&self) -> Rc<dyn Transport> {
        Rc::new(Processes::new(&self.job, &self.resources, &self.in_use))
    }

    /// Collective. Adds `words` over the ranks of this node.
    pub(crate) fn sum_on_node(&self, words: &mut [i64]) {
        self.resources.node.all_reduce(words, Combine::Sum);
    }

    /// Compares how the ranks ended; `failure` is a hash of this rank's message. A rank that has
    /// failed waits no longer than `patience`, since the others may be waiting for it elsewhere.
    pub(crate) fn verdict(&self, failure: Option<i64>, patience: Duration) -> Verdict {
        self.farewell().send(&self.exit, failure.is_some());
        let rank = self.job.rank;
        let hash = failure.map_or(0, |hash| hash | 1);
        let blame = if failure.is_some() {
            rank as i64
        } else {
            i64::MAX
        };
        // On the heap, so that they can be leaked if the request is abandoned.
        let (ours, mut all) = (vec![hash, !hash, blame], vec![0; 3]);
        // SAFETY: both buffers hold 3 words, and outlive the request.
        let mut request = unsafe {
            self.exit
                .start_reduce(&ours, &mut all, 3, ffi::RSMPI_INT64_T, ffi::RSMPI_MIN)
        };
        let (since, mut backoff) = (Instant::now(), Backoff::default());
        while !request.is_done() {
            backoff.pause();
            if failure.is_some() && since.elapsed() > patience {
                std::mem::forget((ours, all));
                return Verdict::Blame(rank);
            }
        }
        if all[0] == !all[1] {
            Verdict::Alike
        } else {
            Verdict::Blame(all[2] as usize)
        }
    }

    fn farewell(&self) -> &Farewell {
        self.resources
            .private
            .farewell
            .get()
            .expect("set on opening")
    }

    /// Collective, after the verdict. Frees everything, in the same order on every rank.
    pub(crate) fn close(self) {
        // A world that outlives the launch may have lent its communicator for as long.
        let mut all_dropped = [i64::from(Rc::strong_count(&self.in_use) == 1)];
        self.exit.all_reduce(&mut all_dropped, Combine::Min);
        // SAFETY: once the job is marked closed, any other use panics before it reaches MPI.
        unsafe {
            self.resources.free(all_dropped == [0]);
            self.farewell().close();
            self.exit.free();
        }
        self.job.open.set(false);
    }
}
