//! What the tests share. They check results by ordinary messages, never by the code under test.

use std::time::Duration;

use halocline_rma::Scope;
use mpi::Rank;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

pub type Outcome = Result<(), Box<dyn std::error::Error>>;
pub type Test = (&'static str, fn(&World) -> Outcome);

/// A time limit that is meant to run out.
pub const SHORT: Duration = Duration::from_millis(5);
/// A time limit that is not.
pub const LONG: Duration = Duration::from_secs(600);

/// Lists the tests of a module.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: &[crate::support::Test] = &[$((stringify!($test), $test)),*];
    };
}
pub(crate) use tests;

/// Asserts that a call fails with an error of this pattern, whose message holds these words.
macro_rules! assert_error {
    ($call:expr, $pattern:pat $(, $words:expr)*) => {{
        let error = $call.map(drop).expect_err(stringify!($call));
        assert!(matches!(error, $pattern), "{error:?}");
        $(assert!(error.to_string().contains(&$words[..]), "{error}");)*
    }};
}
pub(crate) use assert_error;

/// A communicator and a scope on it.
pub struct World<'a> {
    pub comm: &'a SimpleCommunicator,
    pub scope: &'a Scope,
}

impl World<'_> {
    pub fn rank(&self) -> Rank {
        self.comm.rank()
    }

    pub fn size(&self) -> Rank {
        self.comm.size()
    }

    pub fn last(&self) -> Rank {
        self.size() - 1
    }

    pub fn next(&self) -> Rank {
        (self.rank() + 1) % self.size()
    }

    pub fn previous(&self) -> Rank {
        (self.rank() + self.last()) % self.size()
    }

    /// Waits politely, as MPICH's own barrier would spin through its time slice.
    pub fn barrier(&self) {
        let mut barrier = Some(self.comm.immediate_barrier());
        self.backoff_until(|| {
            barrier = barrier.take().and_then(|request| request.test().err());
            barrier.is_none()
        });
    }

    fn backoff_until(&self, ready: impl FnMut() -> bool) {
        assert!(self.scope.backoff().wait_until(ready, LONG));
    }

    pub fn signal(&self, to: Rank) {
        self.comm.process_at_rank(to).send(&0u8);
    }

    pub fn await_signal(&self, from: Rank) {
        let from = self.comm.process_at_rank(from);
        self.backoff_until(|| from.immediate_probe().is_some());
        from.receive::<u8>();
    }

    /// Runs `step` on `rank` alone, between two barriers.
    pub fn only(&self, rank: Rank, step: impl FnOnce() -> Outcome) -> Outcome {
        self.barrier();
        if self.rank() == rank {
            step()?;
        }
        self.barrier();
        Ok(())
    }

    /// Lets other ranks' operations on this one go on for a while.
    pub fn linger(&self, time: Duration) {
        let start = std::time::Instant::now();
        self.backoff_until(|| self.scope.progress().is_ok() && start.elapsed() >= time);
    }

    /// Checks that waiters are served in the order of their arrival, which is the last rank first.
    ///
    /// Rank 0 holds what the others `wait` for, until `release`. `wait` returns the time at which
    /// it was served. No call shows that a rank has joined a queue, so arrivals are only spaced in
    /// time. A loaded machine can upset that, and so the spacing grows until the order comes out
    /// right twice in a row. The model checks cover the same property exactly.
    pub fn assert_served_in_order<H>(
        &self,
        hold: impl Fn() -> halocline_rma::Result<H>,
        wait: impl Fn() -> halocline_rma::Result<u64>,
        release: impl Fn(H) -> halocline_rma::Result<()>,
    ) -> Outcome {
        let (mut spacing, mut streak) = (Duration::from_millis(2), 0);
        while streak < 2 {
            let held = (self.rank() == 0).then(&hold).transpose()?;
            self.barrier();
            self.linger(spacing * (self.size() - self.rank()) as u32);
            let served = match held {
                Some(held) => release(held).map(|()| 0)?,
                None => wait()?,
            };
            let order = self.gather(&[served]);
            if order[1..].is_sorted_by(|a, b| a > b) {
                streak += 1;
            } else {
                (spacing, streak) = (spacing * 2, 0);
                assert!(spacing < Duration::from_secs(2), "served at {order:?}");
            }
        }
        Ok(())
    }

    /// The values of all ranks, in rank order.
    pub fn gather<T: Equivalence + Default + Clone>(&self, ours: &[T]) -> Vec<T> {
        self.barrier();
        let mut counts = vec![0; self.size() as usize];
        self.comm
            .all_gather_into(&(ours.len() as i32), &mut counts[..]);
        let starts: Vec<i32> = (0..counts.len())
            .map(|rank| counts[..rank].iter().sum())
            .collect();
        let mut all = vec![T::default(); counts.iter().sum::<i32>() as usize];
        let mut parts = mpi::datatype::PartitionMut::new(&mut all[..], counts, starts);
        self.comm.all_gather_varcount_into(ours, &mut parts);
        all
    }

    /// The number of ranks on which `holds`.
    pub fn count(&self, holds: bool) -> Rank {
        self.gather(&[Rank::from(holds)]).iter().sum()
    }
}

/// Whether the launcher's settings leave MPI without shared windows.
pub fn lacks_shared_windows() -> bool {
    std::env::var("MPI_SETUP").is_ok_and(|setup| setup == "openmpi-tcp")
}

/// Whether MPI takes each rank for a node of its own.
pub fn has_one_rank_a_node() -> bool {
    std::env::var("MPI_SETUP").is_ok_and(|setup| setup == "mpich-tcp")
}

/// Whether one shared window can span `comm`.
pub fn can_share(comm: &SimpleCommunicator) -> bool {
    !lacks_shared_windows() && (comm.size() == 1 || !has_one_rank_a_node())
}

pub fn assert_expected_size(world: &SimpleCommunicator) {
    let expected = std::env::var("EXPECTED_RANKS").expect("`cargo xtask test` sets EXPECTED_RANKS");
    assert_eq!(
        world.size().to_string(),
        expected,
        "the launcher belongs to another MPI"
    );
}

pub fn sorted<T: PartialOrd>(mut values: Vec<T>) -> Vec<T> {
    values.sort_by(|a, b| a.partial_cmp(b).expect("no NaN"));
    values
}

/// The time on a clock that all ranks of this machine share.
pub fn now() -> u64 {
    std::time::UNIX_EPOCH
        .elapsed()
        .expect("the clock is set")
        .as_nanos() as u64
}

/// Ends a job that has passed, if it runs on MPICH over TCP. There `MPI_Finalize` of MPICH 4.0 may
/// hang in any program: a rank stops listening before it has answered its peer's disconnect.
pub fn avoid_a_hang_in_finalize(world: &SimpleCommunicator) {
    if has_one_rank_a_node() {
        world.barrier();
        if world.rank() == 0 {
            world.abort(0);
        }
        // Rank 0 never comes.
        world.barrier();
    }
}
