//! The public locks and counters: the algorithms, put on a window and given guards.

mod cells;
mod condvar;
mod counter;
mod guarded;
mod mutex;
mod recursive;
mod rwlock;
mod semaphore;
mod sequential;

pub use condvar::{Condvar, Guard};
pub use counter::{Counter, CounterBuilder, Draws};
pub use mutex::{Mutex, MutexGuard};
pub use recursive::{RecursiveMutex, RecursiveMutexGuard};
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use semaphore::{Permit, Semaphore};
pub use sequential::{Sequential, Turn};

/// Implements `Debug` with the type's name alone, as its state lies on other ranks.
macro_rules! opaque_debug {
    ($name:ident $(<$t:ident>)?) => {
        impl $(<$t>)? std::fmt::Debug for $name $(<$t>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
use opaque_debug;

/// Unwraps the outcome of a wait that had no deadline.
#[inline]
fn certain<G>(guard: Option<G>) -> G {
    guard.expect("a wait with no deadline does not time out")
}
