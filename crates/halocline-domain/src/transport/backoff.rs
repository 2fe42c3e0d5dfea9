//! How a rank waits: it spins, then yields, then sleeps.

use std::time::{Duration, Instant};

/// About as long as a peer on another core takes to answer.
const SPINS: u32 = 100;
/// Long enough to cover the usual imbalance between ranks, which must not pay for a wake-up.
const YIELD_FOR: Duration = Duration::from_millis(5);
/// MPI moves data only while it is polled, so naps stay short.
const NAP: Duration = Duration::from_micros(100);

/// The state of one wait.
#[derive(Default)]
pub(super) struct Backoff {
    spins: u32,
    since: Option<Instant>,
}

impl Backoff {
    /// Pauses once. Returns how long the wait has lasted, or `None` while it only spins.
    pub(super) fn pause(&mut self) -> Option<Duration> {
        if self.spins < SPINS {
            self.spins += 1;
            std::hint::spin_loop();
            return None;
        }
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        if waited < YIELD_FOR {
            std::thread::yield_now();
        } else {
            std::thread::sleep(NAP);
        }
        Some(waited)
    }
}
