//! Exact dot products at vector speed.
//!
//! A fused multiply-add gives the rounding error of a product exactly, so each product is a sum of
//! two floats, provided that neither overflows or comes near the subnormals.

use super::ExactSum;
use super::float::{Float, sign};

const BLOCK: usize = 256;
/// Factors between 2 to the minus this and 2 to the this are safe.
const SAFE_EXPONENT: i32 = 450;

pub(super) fn add_products<T: Float>(sum: &mut ExactSum, a: &[T], b: &[T]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn avx2<T: Float>(sum: &mut ExactSum, a: &[T], b: &[T]) {
            add_blocks(sum, a, b);
        }
        // SAFETY: the CPU has the features.
        return unsafe { avx2(sum, a, b) };
    }
    if cfg!(target_arch = "aarch64") {
        add_blocks(sum, a, b)
    } else {
        add_each(sum, a, b)
    }
}

fn add_each<T: Float>(sum: &mut ExactSum, a: &[T], b: &[T]) {
    a.iter().zip(b).for_each(|(&a, &b)| sum.add_product(a, b));
}

#[inline(always)]
fn add_blocks<T: Float>(sum: &mut ExactSum, a: &[T], b: &[T]) {
    let bias = (1 << (T::EXPONENT_BITS - 1)) - 1;
    let power = |field: i32| (field as u64) << (T::PRECISION - 1);
    let safe =
        power((bias - SAFE_EXPONENT).max(1))..power((bias + SAFE_EXPONENT).min(2 * bias + 1));
    let is_safe = |value: T| {
        let magnitude = value.bits() & !sign::<T>();
        (magnitude == 0) | ((magnitude >= safe.start) & (magnitude < safe.end))
    };
    let (mut products, mut errors) = ([0.0_f64; BLOCK], [0.0_f64; BLOCK]);
    for (a, b) in a.chunks(BLOCK).zip(b.chunks(BLOCK)) {
        let mut all_safe = true;
        for (((&a, &b), product), error) in a.iter().zip(b).zip(&mut products).zip(&mut errors) {
            all_safe &= is_safe(a) & is_safe(b);
            let (a, b): (f64, f64) = (a.into(), b.into());
            *product = a * b;
            *error = a.mul_add(b, -*product);
        }
        if all_safe {
            sum.add_slice(&products[..a.len()]);
            sum.add_slice(&errors[..a.len()]);
        } else {
            add_each(sum, a, b);
        }
    }
}
