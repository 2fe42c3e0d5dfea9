//! How a rank waits: it spins, then yields, then sleeps.

use std::time::{Duration, Instant};

/// How a rank waits: it spins, then yields its core, then sleeps.
///
/// Each sleep lasts an eighth of the time waited so far, up to [`max_sleep`](Self::max_sleep), so
/// sleeping lengthens a wait only by a fraction.
///
/// ```
/// use halocline_rma::Backoff;
/// use std::time::Duration;
///
/// // Each rank has a core to itself, so there is no reason to sleep.
/// let eager = Backoff::new().spins(10_000).yield_for(Duration::MAX);
/// assert!(eager.wait_until(|| true, Duration::ZERO));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    spins: u32,
    yield_for: Duration,
    max_sleep: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new()
    }
}

impl Backoff {
    /// The default: 128 spins, yields for 1 ms, then sleeps of at most 250 µs.
    pub const fn new() -> Self {
        Self {
            spins: 128,
            yield_for: Duration::from_millis(1),
            max_sleep: Duration::from_micros(250),
        }
    }

    /// Sets how many times to look before the first yield.
    #[must_use]
    pub const fn spins(mut self, spins: u32) -> Self {
        self.spins = spins;
        self
    }

    /// Sets how long to yield before the first sleep.
    #[must_use]
    pub const fn yield_for(mut self, time: Duration) -> Self {
        self.yield_for = time;
        self
    }

    /// Sets the longest sleep. A sleeping rank makes no MPI progress.
    #[must_use]
    pub const fn max_sleep(mut self, time: Duration) -> Self {
        self.max_sleep = time;
        self
    }

    /// Waits until `ready` returns true or `limit` has passed, and says whether it was ready.
    ///
    /// This makes no MPI call, so it suits any thread.
    /// [`Scope::wait_until`](crate::Scope::wait_until) also keeps MPI progressing.
    pub fn wait_until(&self, mut ready: impl FnMut() -> bool, limit: Duration) -> bool {
        let mut wait = self.start(Deadline::after(limit));
        while !ready() {
            if !wait.pause() {
                return false;
            }
        }
        true
    }

    #[inline]
    pub(crate) fn start(&self, deadline: Deadline) -> Wait<'_> {
        Wait {
            backoff: self,
            deadline,
            spins: 0,
            yielding_since: None,
        }
    }
}

/// When to stop waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deadline {
    /// Do not join a queue at all.
    Now,
    At(Instant),
    Never,
}

impl Deadline {
    pub(crate) fn after(limit: Duration) -> Self {
        Instant::now()
            .checked_add(limit)
            .map_or(Self::Never, Self::At)
    }

    #[inline]
    pub(crate) fn remaining(self) -> Duration {
        match self {
            Self::Now => Duration::ZERO,
            Self::At(end) => end.saturating_duration_since(Instant::now()),
            Self::Never => Duration::MAX,
        }
    }
}

/// One wait in progress.
pub(crate) struct Wait<'a> {
    backoff: &'a Backoff,
    deadline: Deadline,
    spins: u32,
    yielding_since: Option<Instant>,
}

impl Wait<'_> {
    /// Lets a little time pass. Returns false, at once, if the deadline has come.
    #[inline]
    pub(crate) fn pause(&mut self) -> bool {
        let remaining = self.deadline.remaining();
        if remaining.is_zero() {
            return false;
        }
        if self.spins < self.backoff.spins {
            self.spins += 1;
            std::hint::spin_loop();
        } else {
            self.give_way(remaining);
        }
        true
    }

    /// Whether the wait is long enough to be worth a call into MPI. Long spins count too.
    #[inline]
    pub(crate) fn is_progress_due(&self) -> bool {
        self.yielding_since.is_some() || self.spins % 256 == 255
    }

    #[cold]
    fn give_way(&mut self, remaining: Duration) {
        let waited = self
            .yielding_since
            .get_or_insert_with(Instant::now)
            .elapsed();
        let sleep = (waited / 8).min(self.backoff.max_sleep).min(remaining);
        if waited < self.backoff.yield_for || sleep.is_zero() {
            std::thread::yield_now();
        } else {
            std::thread::sleep(sleep);
        }
    }
}
