//! A communicator that a scope owns.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::rc::Rc;

use mpi::topology::SimpleCommunicator;

use super::{Handle, State};
use crate::Result;
use crate::sys::RawComm;

/// A communicator from [`Scope::duplicate`](crate::Scope::duplicate) or
/// [`Scope::split`](crate::Scope::split). It dereferences to rsmpi's type, but dropping it is not
/// collective: the scope frees it once all ranks have dropped it.
pub struct ScopedComm {
    comm: ManuallyDrop<SimpleCommunicator>,
    handle: Handle<RawComm>,
}

impl ScopedComm {
    pub(super) fn new(scope: &Rc<State>, raw: Result<RawComm>) -> Result<Self> {
        let handle = scope.adopt("communicator", true, scope.agree(raw)?);
        // SAFETY: a handle that lends is not freed while it lives, `comm` lives beside it, and
        // only shared references to `comm` get out.
        let comm = unsafe { handle.object().lend()? };
        Ok(Self { comm, handle })
    }

    /// Frees the communicator now. Collective over the whole scope.
    pub fn free(self) -> Result<()> {
        self.handle.free()
    }
}

impl Deref for ScopedComm {
    type Target = SimpleCommunicator;

    fn deref(&self) -> &SimpleCommunicator {
        &self.comm
    }
}

impl fmt::Debug for ScopedComm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let raw = self.handle.object();
        f.debug_struct("ScopedComm")
            .field("rank", &raw.rank())
            .field("size", &raw.size())
            .finish()
    }
}
