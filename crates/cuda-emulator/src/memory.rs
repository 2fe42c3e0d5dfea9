//! The table of allocations, and the copies and fills that are checked against it.

use std::collections::BTreeMap;
use std::ptr;

use crate::arena::Arena;
use crate::driver::Id;
use crate::error::{Error, Result, require};
use crate::hardware;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Device(usize),
    Pinned,
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub bytes: usize,
    pub kind: Kind,
    pub context: Id,
}

pub struct Memory {
    pub arena: Arena,
    pub allocations: BTreeMap<usize, Allocation>,
}

/// One side of a copy: where a box starts, and the bytes between its rows and between its planes.
#[derive(Clone, Copy)]
pub struct Side {
    pub address: usize,
    pub pitch: usize,
    pub plane: usize,
}

/// The bytes in a row, the rows in a plane, and the planes. None is zero.
pub type Extent = [usize; 3];

impl Side {
    pub fn packed(address: usize, [width, height, _]: Extent) -> Self {
        Self {
            address,
            pitch: width,
            plane: width.saturating_mul(height),
        }
    }

    /// The bytes from the box's first to its last.
    pub fn span(self, [width, height, depth]: Extent) -> usize {
        ((depth - 1).saturating_mul(self.plane))
            .saturating_add((height - 1).saturating_mul(self.pitch))
            .saturating_add(width)
    }
}

impl Memory {
    pub fn new() -> Result<Self> {
        Ok(Self {
            arena: Arena::new()?,
            allocations: BTreeMap::new(),
        })
    }

    pub fn free_bytes(&self, kind: Kind) -> usize {
        let of_kind = self.allocations.values().filter(|it| it.kind == kind);
        hardware::MEMORY - of_kind.map(|it| it.bytes).sum::<usize>()
    }

    pub fn allocate(&mut self, allocation: Allocation) -> Result<usize> {
        let Allocation { bytes, kind, .. } = allocation;
        require(bytes > 0, Error::INVALID_VALUE)?;
        require(bytes <= self.free_bytes(kind), Error::OUT_OF_MEMORY)?;
        let address = self.arena.allocate(bytes, kind == Kind::Pinned);
        let address = address.ok_or(Error::OUT_OF_MEMORY)?;
        self.allocations.insert(address, allocation);
        Ok(address)
    }

    pub fn free(&mut self, address: usize) {
        if let Some(allocation) = self.allocations.remove(&address) {
            self.arena.free(address, allocation.bytes);
        }
    }

    /// What kind of memory holds all of a range; `None` for the program's own pageable memory.
    pub fn kind(&self, address: usize, bytes: usize) -> Result<Option<Kind>> {
        if !self.arena.contains(address) {
            return require(address != 0, Error::INVALID_VALUE).map(|()| None);
        }
        match self.allocations.range(..=address).next_back() {
            Some((start, it)) if address.saturating_add(bytes) <= start + it.bytes => {
                Ok(Some(it.kind))
            }
            _ => Err(Error::INVALID_VALUE),
        }
    }

    /// # Safety
    /// A side in pageable memory must be valid for the copy.
    pub unsafe fn copy(&self, from: Side, to: Side, extent: Extent) -> Result {
        let source = self.reach(from.address, from.span(extent))?;
        let target = self.reach(to.address, to.span(extent))?;
        let [width, height, depth] = extent;
        for plane in 0..depth {
            for row in 0..height {
                let offset = |side: Side| plane * side.plane + row * side.pitch;
                // SAFETY: both rows lie inside the spans, which we or the caller checked.
                unsafe { ptr::copy(source.add(offset(from)), target.add(offset(to)), width) };
            }
        }
        Ok(())
    }

    pub fn fill(&self, address: usize, bytes: usize, pattern: &[u8]) -> Result {
        require(self.kind(address, bytes)?.is_some(), Error::INVALID_VALUE)?;
        // SAFETY: the range lies inside a live allocation.
        let target =
            unsafe { std::slice::from_raw_parts_mut(self.arena.backstage(address), bytes) };
        let mut filled = pattern.len();
        target[..filled].copy_from_slice(pattern);
        while filled < bytes {
            target.copy_within(..filled.min(bytes - filled), filled);
            filled *= 2;
        }
        Ok(())
    }

    fn reach(&self, address: usize, bytes: usize) -> Result<*mut u8> {
        Ok(match self.kind(address, bytes)? {
            Some(_) => self.arena.backstage(address),
            None => ptr::with_exposed_provenance_mut(address),
        })
    }
}
