//! What the tests share. They check results by ordinary messages, never by the code under test.

use halocline_rma::Scope;
use mpi::Rank;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

pub type Outcome = Result<(), Box<dyn std::error::Error>>;
pub type Test = (&'static str, fn(&World) -> Outcome);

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

    pub fn barrier(&self) {
        self.comm.barrier();
    }

    /// The values of all ranks, in rank order.
    pub fn gather<T: Equivalence + Default + Clone>(&self, ours: &[T]) -> Vec<T> {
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
