//! Thin wrappers over `mpi::ffi`. Every MPI call of the crate is made in this module.

mod allocate;
mod comm;
mod info;
mod process;
mod transfer;
mod window;

use std::ffi::{CStr, c_int};

use mpi::ffi;

pub(crate) use allocate::Sizes;
pub(crate) use comm::RawComm;
pub(crate) use info::Hints;
pub use process::abort;
pub(crate) use process::{at_finalize, check_thread};
pub(crate) use window::{Flavor, Place, RawWindow};

use crate::{Error, Result};

unsafe extern "C" {
    safe fn halocline_rma_replace() -> ffi::MPI_Op;
    safe fn halocline_rma_no_op() -> ffi::MPI_Op;
    safe fn halocline_rma_byte() -> ffi::MPI_Datatype;
    fn halocline_rma_is_unified(window: ffi::MPI_Win) -> c_int;
}

/// Calls an MPI function and turns its return code into a `Result`.
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::sys::check(stringify!($name), mpi::ffi::$name($($argument),*))
    };
}
use call;

#[inline]
fn check(call: &'static str, code: c_int) -> Result<()> {
    // The standard fixes MPI_SUCCESS at 0.
    if code == 0 {
        Ok(())
    } else {
        Err(describe(call, code))
    }
}

#[cold]
fn describe(call: &'static str, code: c_int) -> Error {
    let mut text = [0u8; ffi::MPI_MAX_ERROR_STRING as usize + 1];
    let mut len = 0;
    // SAFETY: the buffer is as long as the standard asks, and MPI itself returned `code`.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut len) };
    let message = CStr::from_bytes_until_nul(&text).unwrap_or_default();
    Error::Mpi {
        call,
        code,
        message: message.to_string_lossy().into_owned(),
    }
}
