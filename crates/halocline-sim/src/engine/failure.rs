//! A device's failure inside the time loop.
//!
//! The other ranks wait for this one's halos, so it cannot just return. It leaves its device alone,
//! goes on exchanging, and reports the failure when the ranks next agree.

use halocline_domain::World;

use super::agree;
use crate::{Error, Result};

/// On GPUs the ranks agree this often, so a long run does not go on with a dead rank.
pub(super) const PASSES_BETWEEN_CHECKS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Failure(Option<Error>);

impl Failure {
    /// Runs `operation`, unless an earlier one has failed.
    pub(super) fn attempt(&mut self, operation: impl FnOnce() -> Result<()>) {
        if self.0.is_none() {
            self.0 = operation().err();
        }
    }

    /// The failure of this rank.
    pub(super) fn here(&mut self) -> Result<()> {
        self.0.take().map_or(Ok(()), Err)
    }

    /// The failure of any rank. Collective.
    pub(super) fn anywhere(&mut self, world: &World) -> Result<()> {
        agree(world, self.here())
    }
}
