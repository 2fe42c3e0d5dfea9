//! A link through memory that both ranks can address: the sender packs where the receiver unpacks.
//!
//! A lane is two counters, each on its own cache line, and two slots that messages use in turn.
//! With two slots a sender never waits for a peer that is only one round behind.

use std::slice;
use std::sync::atomic::{AtomicU64, Ordering};

use super::buffer::LINE;
use super::{Inlet, Outlet};

const SENT: usize = 0;
const RECEIVED: usize = LINE;
/// A header word that is left to the owner of the memory.
#[cfg(feature = "mpi")]
pub(super) const SPARE: usize = 8;
/// The bytes before the slots. They must be zero when the lane is made.
pub(super) const HEADER: usize = 2 * LINE;

/// The memory that a lane for messages of `bytes` takes.
pub(super) fn footprint(bytes: usize) -> usize {
    HEADER + 2 * bytes.next_multiple_of(LINE)
}

/// Keeps the memory of a lane alive.
pub(super) trait Memory {
    /// The start of the lane. Panics if the memory is gone.
    fn start(&self) -> *mut u8;
}

/// One end of a lane.
pub(super) struct Lane<M> {
    memory: M,
    bytes: usize,
    /// The number of messages that this end has dealt with.
    round: u64,
}

impl<M: Memory> Lane<M> {
    /// # Safety
    ///
    /// `memory` spans `footprint(bytes)` initialised bytes, is aligned to a cache line and starts
    /// with a zeroed header. It serves one lane that is used as an [`Outlet`], one that is used
    /// as an [`Inlet`], both with the same `bytes`, and nothing else.
    pub(super) unsafe fn new(memory: M, bytes: usize) -> Self {
        Self {
            memory,
            bytes,
            round: 0,
        }
    }

    fn counter(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the counter is in the header, aligned, and accessed only atomically.
        unsafe { AtomicU64::from_ptr(self.memory.start().add(offset).cast()) }
    }

    fn slot(&self) -> *mut u8 {
        let turn = (self.round % 2) as usize;
        self.memory
            .start()
            .wrapping_add(HEADER + turn * self.bytes.next_multiple_of(LINE))
    }
}

impl<M: Memory> Outlet for Lane<M> {
    fn is_free(&mut self) -> bool {
        self.counter(RECEIVED).load(Ordering::Acquire) + 2 > self.round
    }

    fn send(&mut self, fill: &mut dyn FnMut(&mut [u8])) {
        assert!(self.is_free());
        // SAFETY: the receiver is done with this slot's last message, and does not look at the
        // slot again until the store below.
        fill(unsafe { slice::from_raw_parts_mut(self.slot(), self.bytes) });
        self.round += 1;
        self.counter(SENT).store(self.round, Ordering::Release);
    }

    fn is_flushed(&mut self) -> bool {
        true
    }

    fn is_shared(&self) -> bool {
        true
    }
}

impl<M: Memory> Inlet for Lane<M> {
    fn expect(&mut self) {}

    fn has_arrived(&mut self) -> bool {
        self.counter(SENT).load(Ordering::Acquire) > self.round
    }

    fn receive(&mut self, drain: &mut dyn FnMut(&[u8])) {
        assert!(self.has_arrived());
        // SAFETY: the sender has filled this slot, and leaves it alone until the store below.
        drain(unsafe { slice::from_raw_parts(self.slot(), self.bytes) });
        self.round += 1;
        self.counter(RECEIVED).store(self.round, Ordering::Release);
    }
}
