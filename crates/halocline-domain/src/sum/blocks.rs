//! Adds slices at vector speed, with no rounding error.
//!
//! Adding 1.5 × 2^(e + 52) to a value under 2^(e + 51) rounds it to a multiple of 2^e, and leaves
//! that multiple as an integer in the low bits of the result. Those integers add exactly. What the
//! rounding dropped is a float again, and goes through the next level, 51 bits down. A block takes
//! as many levels as the span of its exponents needs.

use super::ExactSum;
use super::float::{Float, Format, infinity, sign};

/// Few enough that a level's integers, each at most 2^51, cannot overflow.
const BLOCK: usize = 1024;
const LEVEL_BITS: i32 = 51;
/// Below this many values the set-up costs more than it saves.
const SHORT: usize = 16;

pub(super) fn add_slice<T: Float>(sum: &mut ExactSum, values: &[T]) {
    if values.len() < SHORT {
        return values.iter().for_each(|&value| sum.add(value));
    }
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f")]
        fn avx512<T: Float>(sum: &mut ExactSum, values: &[T]) {
            add_blocks(sum, values);
        }
        #[target_feature(enable = "avx2")]
        fn avx2<T: Float>(sum: &mut ExactSum, values: &[T]) {
            add_blocks(sum, values);
        }
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the CPU has the feature.
            return unsafe { avx512(sum, values) };
        }
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the CPU has the feature.
            return unsafe { avx2(sum, values) };
        }
    }
    add_blocks(sum, values);
}

#[inline(always)]
fn add_blocks<T: Float>(sum: &mut ExactSum, values: &[T]) {
    for block in values.chunks(BLOCK) {
        // Zero wraps round to the top, so the least is that of the other values, less one.
        let (mut greatest, mut least) = (0, u64::MAX);
        for value in block {
            let magnitude = value.bits() & !sign::<T>();
            (greatest, least) = (
                greatest.max(magnitude),
                least.min(magnitude.wrapping_sub(1)),
            );
        }
        if greatest == 0 {
            continue;
        }
        let field = |magnitude: u64| (magnitude >> (T::PRECISION - 1)) as i32;
        let top = T::LEAST + field(greatest) - 1 + T::PRECISION as i32;
        let bottom = T::LEAST + field(least + 1) - 1;
        // With no subnormal among the values or what is left of them, flushing changes nothing.
        let ordinary =
            greatest < infinity::<T>() && field(least + 1) > 0 && bottom >= -1022 && top <= 1020;
        match (top - bottom - 1) / LEVEL_BITS + 1 {
            1 if ordinary => extract::<T, 1>(sum, block, top),
            2 if ordinary => extract::<T, 2>(sum, block, top),
            3 if ordinary => extract::<T, 3>(sum, block, top),
            4 if ordinary => extract::<T, 4>(sum, block, top),
            _ => block.iter().for_each(|&value| sum.add(value)),
        }
    }
}

/// Adds values that are under 2^`top`, and multiples of the last level's unit.
#[inline(always)]
fn extract<T: Format, const LEVELS: usize>(sum: &mut ExactSum, block: &[T], top: i32) {
    let units: [i32; LEVELS] =
        std::array::from_fn(|level| (top - LEVEL_BITS * (level as i32 + 1)).max(-1074));
    let shifters = units.map(|unit| f64::from_bits(((unit + 1075) as u64) << 52 | 1 << 51));
    let mut totals = [0_u64; LEVELS];
    for &value in block {
        let mut left: f64 = value.into();
        for level in 0..LEVELS {
            let shifted = left + shifters[level];
            totals[level] = totals[level].wrapping_add(shifted.to_bits());
            left -= shifted - shifters[level];
        }
    }
    for level in 0..LEVELS {
        let offset = shifters[level].to_bits().wrapping_mul(block.len() as u64);
        sum.add_term(totals[level].wrapping_sub(offset) as i64, units[level]);
    }
}
