//! Ranks agree before they act, so that a collective call has one outcome on all of them.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::sys::RawComm;
use crate::{Error, Result};

/// Collective. Checks that all ranks describe their call, with its arguments, in the same words.
pub(crate) fn same_call(comm: &RawComm, call: &str) -> Result<()> {
    let mut hasher = DefaultHasher::new();
    call.hash(&mut hasher);
    let hash = hasher.finish() as i64;
    // The largest complement is the complement of the smallest hash.
    if comm.max(&[hash, !hash])? == [hash, !hash] {
        return Ok(());
    }
    let first = comm.text_of(0, call)?;
    let rank = comm.lowest_rank(call != first)?.unwrap_or(0);
    Err(Error::Disagreement {
        first,
        rank,
        other: comm.text_of(rank, call)?,
    })
}

/// Collective. Turns one rank's error into the error of all.
pub(crate) fn same_outcome<T>(comm: &RawComm, ours: Result<T>) -> Result<T> {
    let Some(rank) = comm.lowest_rank(ours.is_err())? else {
        return ours;
    };
    let cause = ours
        .err()
        .map(|error| error.to_string())
        .unwrap_or_default();
    Err(Error::OnRank {
        rank,
        message: comm.text_of(rank, &cause)?,
    })
}
