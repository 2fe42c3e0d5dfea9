//! Safe MPI windows, and locks, counters and conditions across ranks.

mod backoff;
mod error;
mod number;
mod scope;
mod sys;
mod window;

pub use backoff::Backoff;
pub use error::{Error, Result};
/// The version of rsmpi that this crate's signatures use.
pub use mpi;
pub use number::{Integer, Number, Op};
pub use scope::{Backend, Scope, ScopeBuilder, ScopedComm, scope};
pub use sys::abort;
pub use window::{Batch, Epoch, Segment, Window, WindowBuilder};
