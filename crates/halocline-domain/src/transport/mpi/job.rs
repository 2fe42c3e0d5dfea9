//! What all MPI groups of one launch share: settings, the way to wait, and the way to fail.
//!
//! Every call that can be is non-blocking and polled here. That lets a rank yield its core on any
//! MPI, and lets the watchdog see every wait. An error of MPI itself ends the job, since MPI
//! promises nothing about its state, or about our buffers, afterwards.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

use mpi::ffi::{self, MPI_Request};

use crate::Error;
use crate::transport::backoff::Backoff;

/// Prints `message` and ends every process of the job.
pub(crate) fn abort(message: impl Display, status: i32) -> ! {
    // One write, so that the lines of different ranks do not interleave.
    let _ = std::io::stderr().write_all(format!("halocline: {message}\n").as_bytes());
    let _ = std::io::stdout().flush();
    // Launchers may drop output that they have not yet forwarded when the abort reaches them.
    std::thread::sleep(Duration::from_millis(100));
    // SAFETY: MPI is running, and the call takes no memory of ours.
    unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, status) };
    std::process::exit(status)
}

/// Ends the job unless `code`, returned by `call`, means success.
pub(super) fn check(code: c_int, call: &str) {
    if code == 0 {
        return;
    }
    let mut text = [0 as c_char; ffi::MPI_MAX_ERROR_STRING as usize + 1];
    let (mut len, mut rank) = (0, 0);
    // SAFETY: `text` has room for the longest message, and its last byte stays zero.
    let text = unsafe {
        ffi::MPI_Comm_rank(ffi::RSMPI_COMM_WORLD, &mut rank);
        ffi::MPI_Error_string(code, text.as_mut_ptr(), &mut len);
        CStr::from_ptr(text.as_ptr()).to_string_lossy()
    };
    abort(format_args!("rank {rank} failed in {call}: {text}"), 1)
}

/// An operation that MPI has started.
pub(super) struct Request(MPI_Request);

impl Request {
    /// Runs `begin`, an MPI function named `call` that fills in a request.
    pub(super) fn start(call: &str, begin: impl FnOnce(*mut MPI_Request) -> c_int) -> Self {
        // SAFETY: reads a constant.
        let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
        check(begin(&mut request), call);
        Self(request)
    }

    pub(super) fn is_done(&mut self) -> bool {
        let mut done = 0;
        // SAFETY: the request is active, or null once it is done.
        check(
            unsafe { ffi::MPI_Test(&mut self.0, &mut done, ffi::RSMPI_STATUS_IGNORE) },
            "MPI_Test",
        );
        done != 0
    }
}

/// Removes the requests that are done, and says whether all were.
pub(super) fn all_done(requests: &mut Vec<Request>) -> bool {
    requests.retain_mut(|request| !request.is_done());
    requests.is_empty()
}

pub(crate) struct Job {
    /// This rank in the launch's own world.
    pub rank: usize,
    pub watchdog: Option<Duration>,
    /// The most bytes in one MPI message, whose counts are 32 bits wide.
    pub message_limit: usize,
    pub shared_memory: bool,
    /// Cleared when the launch frees its communicators and windows.
    pub open: Cell<bool>,
}

impl Job {
    pub(super) fn assert_open(&self) {
        assert!(
            self.open.get(),
            "a world or a plan was used after its launch had returned"
        );
    }

    /// Polls `ready`, which must make MPI progress. The watchdog ends the job rather than return,
    /// because MPI may still be using the caller's memory.
    pub(super) fn wait(&self, what: &dyn Display, mut ready: impl FnMut() -> bool) {
        let mut backoff = Backoff::default();
        while !ready() {
            if let (Some(waited), Some(limit)) = (backoff.pause(), self.watchdog)
                && waited > limit
            {
                let stalled = Error::Stalled {
                    limit,
                    what: what.to_string(),
                };
                abort(format_args!("rank {} failed: {stalled}", self.rank), 1);
            }
        }
    }
}
