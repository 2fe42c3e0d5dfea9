//! Info hints (MPI 3.1 chapter 9).

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int};

use mpi::ffi;

use super::call;
use crate::{Error, Result};

/// Promises that MPI relies on without checking. A false one would corrupt memory.
const UNCHECKED_PROMISES: [&str; 2] = ["no_locks", "same_size"];

/// Hints for a window, as the user gave them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hints(pub(crate) BTreeMap<String, String>);

impl Hints {
    /// Errors of info calls go to a handler that we do not own, so they are ruled out beforehand.
    pub(crate) fn check(&self) -> Result<()> {
        self.to_c().map(drop)
    }

    /// As [`Self::check`], for hints that reach the windows of locks and counters too.
    pub(crate) fn check_for_scope(&self) -> Result<()> {
        // MPICH's `which_accumulate_ops` is such a promise too.
        match self
            .0
            .keys()
            .find(|key| key.trim().ends_with("accumulate_ops"))
        {
            Some(key) => Err(Error::Usage(format!(
                "the hint `{key}` would not hold for the scope's locks and counters: give it to a window"
            ))),
            None => self.check(),
        }
    }

    fn to_c(&self) -> Result<Vec<(CString, CString)>> {
        let pair = |(key, value): (&String, &String)| {
            if UNCHECKED_PROMISES.contains(&key.trim()) {
                let why = format!("the hint `{key}` is a promise that a safe window cannot make");
                return Err(Error::Usage(why));
            }
            Ok((
                c_key(key)?,
                c_text("value", value, ffi::MPI_MAX_INFO_VAL as usize)?,
            ))
        };
        self.0.iter().map(pair).collect()
    }

    /// Runs `call` with these hints as an info object. MPI is running.
    pub(super) fn with_info<R>(&self, call: impl FnOnce(ffi::MPI_Info) -> Result<R>) -> Result<R> {
        let pairs = self.to_c()?;
        // SAFETY: `MPI_Info_create` fills in the handle.
        let info = Info::make(|info| unsafe { call!(MPI_Info_create(info)) })?;
        for (key, value) in &pairs {
            // SAFETY: the handle is live, and both strings end in NUL and are short enough.
            unsafe { call!(MPI_Info_set(info.0, key.as_ptr(), value.as_ptr()))? };
        }
        call(info.0)
    }
}

/// An info object. Freeing one is local.
pub(super) struct Info(ffi::MPI_Info);

impl Info {
    /// `create` gives a new info object if it succeeds.
    pub(super) fn make(create: impl FnOnce(&mut ffi::MPI_Info) -> Result<()>) -> Result<Self> {
        // SAFETY: a constant of the MPI library.
        let mut info = unsafe { ffi::RSMPI_INFO_NULL };
        create(&mut info)?;
        Ok(Self(info))
    }

    pub(super) fn get(&self, key: &str) -> Result<Option<String>> {
        const LONGEST: usize = ffi::MPI_MAX_INFO_VAL as usize;
        let (key, mut value, mut found) = (c_key(key)?, [0u8; LONGEST + 1], 0);
        let buffer = value.as_mut_ptr().cast();
        // SAFETY: the handle is live, and the buffer has room for `LONGEST` bytes and a NUL.
        unsafe {
            call!(MPI_Info_get(
                self.0,
                key.as_ptr(),
                LONGEST as c_int,
                buffer,
                &mut found
            ))?
        };
        let value = CStr::from_bytes_until_nul(&value).unwrap_or_default();
        Ok((found != 0).then(|| value.to_string_lossy().into_owned()))
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the handle is live and ours.
        unsafe { ffi::MPI_Info_free(&mut self.0) };
    }
}

fn c_key(key: &str) -> Result<CString> {
    c_text("key", key, ffi::MPI_MAX_INFO_KEY as usize)
}

fn c_text(what: &str, text: &str, limit: usize) -> Result<CString> {
    let valid = CString::new(text)
        .ok()
        .filter(|_| (1..limit).contains(&text.len()));
    valid.ok_or_else(|| {
        let longest = limit - 1;
        Error::Usage(format!(
            "the hint {what} {text:?} must be 1 to {longest} bytes long and hold no NUL"
        ))
    })
}
