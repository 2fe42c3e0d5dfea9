//! A checksum whose terms can be added in any order, so that it is the same on any split.
//!
//! It finds accidents, not forgeries. One changed value always changes it.

/// The sum, modulo 2^64, of a hash of each value and its position.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Checksum(pub(crate) u64);

impl Checksum {
    /// That of a whole array, from the bits of its values in order.
    pub(crate) fn of(values: impl IntoIterator<Item = u64>) -> u64 {
        let mut sum = Self::default();
        sum.add(0, values);
        sum.0
    }

    /// Adds consecutive values, the first of which is at `position` in the whole array.
    pub(crate) fn add(&mut self, position: u64, values: impl IntoIterator<Item = u64>) {
        let mut salt = position.wrapping_mul(STRIDE);
        for bits in values {
            salt = salt.wrapping_add(STRIDE);
            self.0 = self.0.wrapping_add(mix(bits.wrapping_add(salt)));
        }
    }
}

const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;

/// The output function of the SplitMix64 generator, which is one-to-one.
#[inline]
fn mix(word: u64) -> u64 {
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}
