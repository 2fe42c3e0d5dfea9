//! The window behind one lock or counter, reached by CPU atomics or by RMA.

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use mpi::Rank;

use crate::algorithm::{HOME, LOAD, Memory, STORE, Slot, UPDATE, Word};
use crate::backoff::Deadline;
use crate::number::Wide;
use crate::scope::Handle;
use crate::sys::{Hints, Place, RawWindow};
use crate::{Backend, Number, Op, Result, Scope};

/// Each segment starts with the words of the algorithms. The root's goes on with the user's value.
const VALUE: usize = 128;
const _: () = assert!(4 * Slot::COUNT <= VALUE);

#[derive(Debug)]
pub(crate) struct Cells {
    pub(super) handle: Handle,
    /// The start of each rank's segment on the shared-memory back end; empty on the other.
    segments: Box<[NonNull<u8>]>,
    /// The size of the value.
    bytes: usize,
    /// Other ranks' operations may be waiting for this rank to call MPI.
    serves_others: bool,
    rank: Rank,
    root: Rank,
    /// For each slot, what [`Self::replace`] found there in the last swap and in the last store.
    found: [[Cell<u32>; 2]; Slot::COUNT],
}

impl Cells {
    /// Collective. Cells with room for `bytes` of value on the home rank. All ranks must give the
    /// same `name` and `details`.
    pub(super) fn new(
        scope: &Scope,
        name: &'static str,
        details: &str,
        bytes: usize,
    ) -> Result<Self> {
        scope.state.begin(&format!("a new {name}{details}"))?;
        Self::allocate(scope, name, HOME as Rank, bytes)
    }

    /// Collective, after the ranks have agreed on the arguments.
    pub(super) fn allocate(
        scope: &Scope,
        name: &'static str,
        root: Rank,
        bytes: usize,
    ) -> Result<Self> {
        let (state, rank) = (&scope.state, scope.rank());
        let is_shared = scope.backend() == Backend::SharedMemory;
        let flavor = state.flavor_for_cells();
        let ours = VALUE + if rank == root { bytes } else { 0 };
        let handle = state.adopt(name, false, state.window(flavor, ours, &Hints::default())?);
        if !is_shared {
            // The one epoch, which lasts until the window is freed.
            state.agree(handle.window().lock_all(true))?;
        }
        let serves_others = !is_shared && rank == root && scope.size() > 1;
        Ok(Self {
            segments: (0..if is_shared { scope.size() } else { 0 })
                .map_while(|rank| handle.window().start_of(rank))
                .collect(),
            handle,
            bytes,
            serves_others,
            rank,
            root,
            found: Default::default(),
        })
    }

    /// Collective. Runs `fill` on the root, before any rank goes on.
    pub(super) fn initialize(&self, fill: impl FnOnce() -> Result<()>) -> Result<()> {
        self.handle.scope().agree(if self.rank == self.root {
            fill()
        } else {
            Ok(())
        })
    }

    /// Opens each operation. A root that only ever touched its own memory might never run MPI's
    /// progress engine, and so starve the ranks that compete with it.
    #[inline]
    pub(super) fn enter(&self) -> Result<()> {
        self.handle.check_live()?;
        if self.serves_others {
            self.progress()
        } else {
            Ok(())
        }
    }

    /// Runs an attempt to take something. Callers tend to retry in a loop, so a failure keeps MPI
    /// progressing.
    #[inline]
    pub(super) fn attempt(&self, attempt: impl FnOnce() -> Result<bool>) -> Result<bool> {
        self.enter()?;
        let has_taken = attempt()?;
        if !has_taken {
            self.progress()?;
        }
        Ok(has_taken)
    }

    /// An [`attempt`](Self::attempt) that counts a guard if it succeeds.
    #[inline]
    pub(super) fn take(&self, attempt: impl FnOnce() -> Result<bool>) -> Result<bool> {
        let has_taken = self.attempt(attempt)?;
        if has_taken {
            self.handle.add_guard();
        }
        Ok(has_taken)
    }

    fn progress(&self) -> Result<()> {
        self.handle.scope().comm.progress()
    }

    pub(super) fn ranks(&self) -> u32 {
        self.handle.scope().comm.size() as u32
    }

    #[inline]
    fn window(&self) -> &RawWindow {
        self.handle.window()
    }

    #[inline]
    fn value(&self) -> Place {
        Place {
            rank: self.root,
            byte: VALUE,
        }
    }

    /// The start of a rank's segment, if there is shared memory and it has not been freed. It is
    /// valid until the next collective call on the scope. Otherwise RMA does the work, or reports
    /// that the window is gone.
    #[inline]
    fn segment(&self, rank: usize) -> Option<NonNull<u8>> {
        self.segments
            .get(rank)
            .copied()
            .filter(|_| self.handle.is_live())
    }

    /// The address of the value, of which the caller wants `bytes`.
    #[inline]
    fn address(&self, bytes: usize) -> Option<NonNull<u8>> {
        assert!(bytes <= self.bytes);
        // SAFETY: the root's segment holds `VALUE + self.bytes` bytes.
        self.segment(self.root as usize)
            .map(|start| unsafe { start.add(VALUE) })
    }

    #[inline]
    fn word(&self, at: Word) -> Option<&AtomicU32> {
        let start = self.segment(at.rank as usize)?.cast::<AtomicU32>();
        // SAFETY: every slot lies before `VALUE`. Words are aligned, initialized and only ever
        // accessed as `AtomicU32`, and no caller keeps the reference across a collective call.
        Some(unsafe { start.add(at.slot as usize).as_ref() })
    }

    /// Adds to the value, taken as an `i64`, and returns what it was. `None` only reads.
    #[inline]
    pub(super) fn add_integer(&self, addend: Option<i64>) -> Result<i64> {
        let Some(address) = self.address(8) else {
            return self.add_remotely(addend);
        };
        // SAFETY: the value is aligned and initialized, and an integer counter has no other access.
        let value = unsafe { address.cast::<AtomicI64>().as_ref() };
        Ok(addend.map_or_else(
            || value.load(LOAD),
            |addend| value.fetch_add(addend, UPDATE),
        ))
    }

    /// Adds to the value, taken as the float `T`, and returns what it was. `None` only reads.
    pub(super) fn add_float<T: Number>(&self, addend: Option<T>) -> Result<T> {
        let Some(address) = self.address(8) else {
            return self.add_remotely(addend);
        };
        // SAFETY: the value is aligned and initialized, and a float counter has no other access.
        let value = unsafe { address.cast::<AtomicU64>().as_ref() };
        // Here the value is kept as the bits of an `f64`, which holds either float exactly.
        let decode = |bits| T::narrow(Wide::Float(f64::from_bits(bits))).expect("`T` is a float");
        let add = |bits| Some((decode(bits) + addend?).widen().as_float().to_bits());
        let (Ok(old) | Err(old)) = value.fetch_update(UPDATE, LOAD, add);
        Ok(decode(old))
    }

    fn add_remotely<T: Number>(&self, addend: Option<T>) -> Result<T> {
        let op = addend.map(|_| Op::Sum);
        self.window()
            .fetch_and_op(self.value(), addend.unwrap_or(T::zeroed()), op)
    }

    /// Swaps a word by RMA.
    ///
    /// MPI makes concurrent updates atomic only if they use one operation (MPI 3.1 §11.2.1), and
    /// Open MPI's `osc rdma` relies on that: it may replace on the CPU while it compares and swaps
    /// in the network card. So a word that is ever compared is written in no other way. A free lock
    /// and a steady queue both hold what they held last time, so the first try mostly succeeds.
    fn replace(&self, at: Word, value: u32, is_store: bool) -> Result<u32> {
        let window = self.window();
        if !at.slot.is_compared() {
            return window.fetch_and_op(place(at), value, Some(Op::Replace));
        }
        let guess = &self.found[at.slot as usize][usize::from(is_store)];
        loop {
            let found = window.compare_and_swap(place(at), guess.get(), value)?;
            if guess.replace(found) == found {
                return Ok(found);
            }
        }
    }

    /// Copies the value out.
    ///
    /// # Safety
    ///
    /// No rank writes the value meanwhile.
    #[inline]
    pub(super) unsafe fn read(&self, into: &mut [u8]) -> Result<()> {
        if into.is_empty() {
            return Ok(());
        }
        match self.address(into.len()) {
            // SAFETY: the bytes are in bounds and at rest, and `into` is no part of this window.
            Some(value) => unsafe {
                value
                    .as_ptr()
                    .copy_to_nonoverlapping(into.as_mut_ptr(), into.len());
            },
            None => {
                // SAFETY: `finish` flushes while `into` is still borrowed.
                let started = unsafe { self.window().start_get(self.value(), into) };
                self.window().finish(Some(self.root), started)?;
            }
        }
        Ok(())
    }

    /// Copies the value in.
    ///
    /// # Safety
    ///
    /// No other rank reads or writes the value meanwhile.
    #[inline]
    pub(super) unsafe fn write(&self, from: &[u8]) -> Result<()> {
        match self.address(from.len()) {
            // SAFETY: the bytes are in bounds and ours alone, and `from` is no part of this window.
            Some(value) => unsafe {
                value
                    .as_ptr()
                    .copy_from_nonoverlapping(from.as_ptr(), from.len());
            },
            None => {
                // SAFETY: `finish` flushes while `from` is still borrowed.
                let started = unsafe { self.window().start_put(self.value(), from) };
                self.window().finish(Some(self.root), started)?;
            }
        }
        Ok(())
    }
}

#[inline]
fn place(word: Word) -> Place {
    Place {
        rank: word.rank as Rank,
        byte: 4 * word.slot as usize,
    }
}

impl Memory for Cells {
    #[inline]
    fn rank(&self) -> u32 {
        self.rank as u32
    }

    #[inline]
    fn load(&self, at: Word) -> Result<u32> {
        match self.word(at) {
            Some(word) => Ok(word.load(LOAD)),
            None => self.window().fetch_and_op(place(at), 0, None),
        }
    }

    #[inline]
    fn store(&self, at: Word, value: u32) -> Result<()> {
        match self.word(at) {
            Some(word) => word.store(value, STORE),
            None => _ = self.replace(at, value, true)?,
        }
        Ok(())
    }

    #[inline]
    fn swap(&self, at: Word, value: u32) -> Result<u32> {
        match self.word(at) {
            Some(word) => Ok(word.swap(value, UPDATE)),
            None => self.replace(at, value, false),
        }
    }

    #[inline]
    fn compare_and_swap(&self, at: Word, expected: u32, new: u32) -> Result<u32> {
        match self.word(at) {
            Some(word) => {
                let (Ok(old) | Err(old)) = word.compare_exchange(expected, new, UPDATE, LOAD);
                Ok(old)
            }
            None => self.window().compare_and_swap(place(at), expected, new),
        }
    }

    fn wait(&self, at: Word, ready: impl Fn(u32) -> bool, until: Deadline) -> Result<Option<u32>> {
        let mut wait = self.handle.scope().settings.backoff.start(until);
        loop {
            let value = self.load(at)?;
            if ready(value) {
                return Ok(Some(value));
            }
            if !wait.pause() {
                return Ok(None);
            }
            // With RMA, the very write that we wait for may need our progress.
            if self.segments.is_empty() || wait.is_progress_due() {
                self.progress()?;
            }
        }
    }
}
