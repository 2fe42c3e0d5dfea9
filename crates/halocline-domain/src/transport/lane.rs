//! A channel through memory that both ranks can address: one packs where the other unpacks.
//!
//! A lane is two counters, each on its own cache line, and two slots. In each round the ranks fill
//! one slot each and trade them, so a rank writes to the slot that it has just read. Its core then
//! holds those cache lines already, which measures two to three times as fast as a slot for each
//! direction. It also means that sending never waits.

use std::slice;
use std::sync::atomic::{AtomicU64, Ordering};

use super::buffer::LINE;
use super::{Channel, Link};

/// A header word that is left to the owner of the memory.
#[cfg(feature = "mpi")]
pub(super) const SPARE: usize = 8;
/// The bytes before the slots. They must be zero when the lane is made.
pub(super) const HEADER: usize = 2 * LINE;

/// The memory that the lane of `link` takes.
pub(super) fn footprint(link: &Link) -> usize {
    HEADER + 2 * link.capacity.next_multiple_of(LINE)
}

/// Keeps the memory of a lane alive.
pub(super) trait Memory {
    /// The start of the lane. Panics if the memory is gone.
    fn start(&self) -> *mut u8;
}

/// One end of a lane.
pub(super) struct Lane<M> {
    memory: M,
    slot_bytes: usize,
    /// 0 on the lower rank and 1 on the higher.
    side: u64,
    sent: u64,
    received: u64,
}

impl<M: Memory> Lane<M> {
    /// # Safety
    ///
    /// `memory` spans the link's [`footprint`] of initialised bytes, is aligned to a cache line and
    /// starts with a zeroed header. It serves this end, the peer's end, and nothing else.
    pub(super) unsafe fn new(memory: M, rank: usize, link: &Link) -> Self {
        let slot_bytes = link.capacity.next_multiple_of(LINE);
        Self {
            memory,
            slot_bytes,
            side: (rank > link.peer).into(),
            sent: 0,
            received: 0,
        }
    }

    /// How many messages `side` has sent.
    fn counter(&self, side: u64) -> &AtomicU64 {
        // SAFETY: the counter is in the header, aligned, and accessed only atomically.
        unsafe { AtomicU64::from_ptr(self.memory.start().add(side as usize * LINE).cast()) }
    }

    /// The slot that this end holds between a receive and the next send.
    fn held(&self, bytes: usize) -> *mut u8 {
        assert!(self.sent == self.received && bytes <= self.slot_bytes);
        let slot = ((self.sent + self.side) % 2) as usize;
        self.memory
            .start()
            .wrapping_add(HEADER + slot * self.slot_bytes)
    }
}

impl<M: Memory> Channel for Lane<M> {
    fn expect(&mut self, _: usize) {}

    fn send(&mut self, bytes: usize, fill: &mut dyn FnMut(&mut [u8])) {
        // SAFETY: the peer leaves the slot that we hold alone until the store below.
        fill(unsafe { slice::from_raw_parts_mut(self.held(bytes), bytes) });
        self.sent += 1;
        self.counter(self.side).store(self.sent, Ordering::Release);
    }

    fn has_arrived(&mut self) -> bool {
        self.counter(1 - self.side).load(Ordering::Acquire) > self.received
    }

    fn receive(&mut self, bytes: usize, drain: &mut dyn FnMut(&[u8])) {
        assert!(self.has_arrived());
        self.received += 1;
        // SAFETY: the peer has filled this slot and handed it over.
        drain(unsafe { slice::from_raw_parts(self.held(bytes), bytes) });
    }

    fn is_flushed(&mut self) -> bool {
        true
    }

    fn is_shared(&self) -> bool {
        true
    }
}
