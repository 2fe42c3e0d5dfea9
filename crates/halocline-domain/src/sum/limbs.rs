//! A long fixed-point number: 32-bit digits, lowest first, each in an `i64` with room for carries.

use super::float::{Format, infinity, sign};

/// Words that count the NaNs, +∞ and −∞ of a sum. They come before its limbs.
pub(super) const SPECIALS: usize = 3;

/// Adds `value` times 2 to the `bit`. Changes three limbs, each by less than 2³².
#[inline]
pub(super) fn add(limbs: &mut [i64], value: i64, bit: usize) {
    let wide = i128::from(value) << (bit % 32);
    let limbs = &mut limbs[bit / 32..][..3];
    limbs[0] += i64::from(wide as u32);
    limbs[1] += i64::from((wide >> 32) as u32);
    limbs[2] += (wide >> 64) as i64;
}

/// Carries, so that each limb is a digit, but for the last, which takes the sign.
pub(super) fn carry(limbs: &mut [i64]) {
    let Some((last, digits)) = limbs.split_last_mut() else {
        return;
    };
    let mut carry = 0;
    for limb in digits {
        let total = *limb + carry;
        (*limb, carry) = (total & 0xffff_ffff, total >> 32);
    }
    *last += carry;
}

/// The float nearest to a sum, ties to even. `words` are its counts of specials, then its limbs,
/// whose lowest bit is worth 2 to the `base`. They are left in disorder.
pub(super) fn round<T: Format>(words: &mut [i64], base: i32) -> T {
    let (specials, limbs) = words.split_at_mut(SPECIALS);
    match specials {
        [0, 0, 0] => {}
        [0, _, 0] => return T::with_bits(infinity::<T>()),
        [0, 0, _] => return T::with_bits(infinity::<T>() | sign::<T>()),
        _ => return T::with_bits(infinity::<T>() | 1 << (T::PRECISION - 2)),
    }
    let Some(top) = limbs.iter().rposition(|&limb| limb != 0) else {
        return T::with_bits(0);
    };
    let bottom = limbs.iter().position(|&limb| limb != 0).unwrap_or(0);
    let (limbs, base) = (&mut limbs[bottom..=top], base + 32 * bottom as i32);
    carry(limbs);
    let negative = limbs[limbs.len() - 1] < 0;
    if negative {
        limbs.iter_mut().for_each(|limb| *limb = -*limb);
        carry(limbs);
    }
    let Some(top) = limbs.iter().rposition(|&limb| limb != 0) else {
        return T::with_bits(0);
    };

    // The top three limbs hold more bits than a mantissa. The rest can only break a tie.
    let (rest, head) = limbs[..=top].split_at(top.saturating_sub(2));
    let head = head
        .iter()
        .rev()
        .fold(0, |head, &limb| (head << 32) + limb as u128);
    let inexact = rest.iter().any(|&limb| limb != 0);
    let base = base + 32 * rest.len() as i32;
    let length = (u128::BITS - head.leading_zeros()) as i32;
    let exponent = (base + length - T::PRECISION as i32).max(T::LEAST);
    let mantissa = match exponent - base {
        dropped @ ..=0 => head << -dropped,
        dropped if dropped > length => 0,
        dropped => {
            let (kept, half) = (head >> dropped, 1 << (dropped - 1));
            let below = head - (kept << dropped);
            kept + u128::from(below > half || (below == half && (inexact || kept % 2 == 1)))
        }
    };
    // The hidden bit, and a carry out of the mantissa, both add into the exponent field.
    let magnitude = (((exponent - T::LEAST) as u128) << (T::PRECISION - 1)) + mantissa;
    let magnitude = magnitude.min(infinity::<T>().into()) as u64;
    T::with_bits(if negative {
        magnitude | sign::<T>()
    } else {
        magnitude
    })
}
