//! Counts of the copies made between devices.

use std::ops::Sub;
use std::sync::{Mutex, PoisonError};

/// A number of transfers and the bytes that they moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// How many transfers.
    pub count: u64,
    /// How many bytes in all.
    pub bytes: u64,
}

/// The transfers made so far, by direction. Subtract an earlier reading to measure a stretch of code.
///
/// Copies that fail and copies of no bytes do not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfers {
    /// From the host to a device.
    pub uploads: Tally,
    /// From a device to the host.
    pub downloads: Tally,
    /// From one device straight to another.
    pub direct: Tally,
}

impl Transfers {
    /// The number of transfers in all directions.
    pub fn count(&self) -> u64 {
        self.uploads.count + self.downloads.count + self.direct.count
    }

    /// The bytes moved in all directions.
    pub fn bytes(&self) -> u64 {
        self.uploads.bytes + self.downloads.bytes + self.direct.bytes
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            count: self.count.saturating_sub(earlier.count),
            bytes: self.bytes.saturating_sub(earlier.bytes),
        }
    }
}

impl Sub for Transfers {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            uploads: self.uploads - earlier.uploads,
            downloads: self.downloads - earlier.downloads,
            direct: self.direct - earlier.direct,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Upload,
    Download,
    Direct,
}

#[derive(Default)]
pub(crate) struct Counter(Mutex<Transfers>);

impl Counter {
    pub(crate) fn add(&self, direction: Direction, bytes: usize) {
        let mut transfers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let tally = match direction {
            Direction::Upload => &mut transfers.uploads,
            Direction::Download => &mut transfers.downloads,
            Direction::Direct => &mut transfers.direct,
        };
        tally.count += u64::from(bytes > 0);
        tally.bytes += bytes as u64;
    }

    pub(crate) fn get(&self) -> Transfers {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
