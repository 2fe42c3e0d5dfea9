//! [`Memory`] on loom's atomics.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU32;
use loom::thread::{self, Thread};

use crate::Result;
use crate::algorithm::{LOAD, Memory, STORE, Slot, UPDATE, Word};
use crate::backoff::Deadline;

/// Making atomics is much of the cost of a schedule, so the gap between the slots is closed here.
const GAP: usize = Slot::LockTail as usize - Slot::Turn as usize - 1;
const SLOTS: usize = Slot::COUNT - GAP;

const fn index(slot: Slot) -> usize {
    let index = slot as usize;
    if index < Slot::LockTail as usize {
        index
    } else {
        index - GAP
    }
}

/// A word, with records that loom does not see. Its threads take turns on one real thread.
struct Watched {
    atomic: AtomicU32,
    latest: Cell<u32>,
    sleepers: RefCell<Vec<Thread>>,
}

/// The memory of one run: the words of two objects, and some guarded data.
pub(super) struct Words {
    words: Vec<Watched>,
    data: UnsafeCell<Vec<u32>>,
    /// Who swapped which word, in order. A rank joins a queue with a swap.
    swaps: RefCell<Vec<(u32, Slot)>>,
}

impl Words {
    pub(super) fn new(ranks: u32) -> Rc<Self> {
        let word = |_| Watched {
            atomic: AtomicU32::new(0),
            latest: Cell::new(0),
            sleepers: RefCell::default(),
        };
        Rc::new(Self {
            words: (0..2 * SLOTS * ranks as usize).map(word).collect(),
            data: UnsafeCell::new(Vec::new()),
            swaps: RefCell::default(),
        })
    }

    pub(super) fn rank(self: &Rc<Self>, rank: u32) -> Rank {
        Rank {
            words: Rc::clone(self),
            rank,
            object: 0,
        }
    }
}

/// One rank's view of one object.
pub(super) struct Rank {
    words: Rc<Words>,
    rank: u32,
    object: usize,
}

impl Rank {
    /// The same rank's view of the second object.
    pub(super) fn second_object(&self) -> Self {
        Self {
            object: 1,
            ..self.words.rank(self.rank)
        }
    }

    /// Appends to the guarded data. Loom fails the test unless all other accesses are ordered.
    pub(super) fn append(&self, value: u32) {
        // SAFETY: one real thread runs all ranks, and no other reference is alive.
        self.words
            .data
            .with_mut(|data| unsafe { (*data).push(value) });
    }

    /// Reads the guarded data. Loom fails the test unless all appends are ordered with this.
    pub(super) fn data(&self) -> Vec<u32> {
        // SAFETY: as in `append`.
        self.words.data.with(|data| unsafe { (*data).clone() })
    }

    /// The ranks that swapped `slot`, in order.
    pub(super) fn arrivals(&self, slot: Slot) -> Vec<u32> {
        let swaps = self.words.swaps.borrow();
        swaps
            .iter()
            .filter(|swap| swap.1 == slot)
            .map(|swap| swap.0)
            .collect()
    }

    /// Asserts that no queue of either object has anything left in it.
    pub(super) fn assert_idle(&self) {
        use Slot::{ListFirst, ListLast, LockNext, LockState, LockTail};
        for (segment, words) in self.words.words.chunks(SLOTS).enumerate() {
            for slot in [LockTail, LockNext, LockState, ListFirst, ListLast] {
                assert_eq!(
                    words[index(slot)].latest.get(),
                    0,
                    "{slot:?} of rank {}",
                    segment / 2
                );
            }
        }
    }

    fn word(&self, at: Word) -> &Watched {
        &self.words.words[(2 * at.rank as usize + self.object) * SLOTS + index(at.slot)]
    }

    fn changed(&self, at: Word, value: u32) {
        self.word(at).latest.set(value);
        self.word(at)
            .sleepers
            .take()
            .iter()
            .for_each(Thread::unpark);
    }
}

impl Memory for Rank {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn load(&self, at: Word) -> Result<u32> {
        Ok(self.word(at).atomic.load(LOAD))
    }

    fn store(&self, at: Word, value: u32) -> Result<()> {
        self.word(at).atomic.store(value, STORE);
        self.changed(at, value);
        Ok(())
    }

    fn swap(&self, at: Word, value: u32) -> Result<u32> {
        let old = self.word(at).atomic.swap(value, UPDATE);
        self.words.swaps.borrow_mut().push((self.rank, at.slot));
        self.changed(at, value);
        Ok(old)
    }

    fn compare_and_swap(&self, at: Word, expected: u32, new: u32) -> Result<u32> {
        assert!(at.slot.is_compared());
        let result = self
            .word(at)
            .atomic
            .compare_exchange(expected, new, UPDATE, LOAD);
        Ok(result
            .inspect(|_| self.changed(at, new))
            .unwrap_or_else(|found| found))
    }

    /// A timed wait looks once: to look again is the same as to be scheduled later. Any other wait
    /// sleeps instead of spinning, which keeps the number of schedules finite.
    fn wait(&self, at: Word, ready: impl Fn(u32) -> bool, until: Deadline) -> Result<Option<u32>> {
        let word = self.word(at);
        let mut value = word.atomic.load(LOAD);
        while !ready(value) {
            if until != Deadline::Never {
                return Ok(None);
            }
            if !ready(word.latest.get()) {
                word.sleepers.borrow_mut().push(thread::current());
                thread::park();
            }
            // Unlike a load, this cannot see a stale value for ever.
            value = word.atomic.fetch_add(0, LOAD);
        }
        Ok(Some(value))
    }
}
