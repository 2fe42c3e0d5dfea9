//! A tag for each plan, so that plans in flight together cannot take each other's messages.

use std::rc::{Rc, Weak};

use super::comm::Comm;
use crate::transport::{COLLECTIVE_TAG, Combine};
use crate::{Error, Result};

/// Plans take the tags from here to 32767, the least upper bound that MPI allows, in turn.
const FIRST: u16 = COLLECTIVE_TAG + 1;
const COUNT: usize = 32_768 - FIRST as usize;

/// A tag is not given out again while any rank has a clone of this.
pub(super) type Claim = Rc<()>;

/// The tags of one group.
#[derive(Default)]
pub(super) struct Tags {
    claims: Vec<Weak<()>>,
    next: usize,
}

impl Tags {
    /// Collective. The same tag, or the same error, on all ranks.
    pub(super) fn take(&mut self, comm: &Comm) -> Result<(u16, Claim)> {
        for _ in 0..COUNT {
            let index = self.next;
            self.next = (index + 1) % COUNT;
            let mut is_free = [1];
            match self.claims.get(index) {
                None => self.claims.push(Weak::new()),
                Some(claim) => {
                    is_free[0] = (claim.strong_count() == 0).into();
                    comm.all_reduce(&mut is_free, Combine::Min);
                }
            }
            if is_free == [1] {
                let claim = Claim::default();
                self.claims[index] = Rc::downgrade(&claim);
                return Ok((FIRST + index as u16, claim));
            }
        }
        Err(Error::Usage(format!(
            "a group of MPI ranks can keep at most {COUNT} exchange plans at a time: drop some"
        )))
    }
}
