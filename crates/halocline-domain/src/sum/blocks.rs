//! Adds slices at vector speed, with no rounding error.
//!
//! Adding 1.5 × 2^(e + 52) to a value under 2^(e + 51) rounds it to a multiple of 2^e, and leaves
//! that multiple as an integer in the low bits of the result. Those integers add exactly. What the
//! rounding dropped is a float again, and goes through the next level, 51 bits down. A block takes
//! as many levels as the span of its exponents needs.
//!
//! That span is known only once the block has been read, and a second pass would leave memory idle.
//! So each pass uses the levels that suited the last block, and is done again if they did not fit.

use super::ExactSum;
use super::float::{Float, Format, infinity};

/// Few enough that a level's integers, each at most 2^51, cannot overflow.
const BLOCK: usize = 1024;
/// A block that spans too many exponents is tried again in pieces of this size.
const PIECE: usize = 32;
const LEVEL_BITS: i32 = 51;
const MAX_LEVELS: usize = 6;
/// Above this a level's constant would overflow.
const MAX_TOP: i32 = 1020;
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

/// The bits that a pass captures: `levels` levels down from 2^`top`. With none it only looks.
#[derive(Clone, Copy)]
pub(super) struct Window {
    top: i32,
    levels: usize,
}

impl Window {
    pub(super) const NONE: Self = Self { top: 0, levels: 0 };

    /// The fewest levels that hold `span`, with the spare bits on both sides of it.
    #[inline(never)]
    fn around(span: Span) -> Self {
        let levels = (span.top - span.bottom + LEVEL_BITS - 1) / LEVEL_BITS;
        let spare = levels * LEVEL_BITS - (span.top - span.bottom);
        if !span.is_ordinary || levels as usize > MAX_LEVELS {
            return Self::NONE;
        }
        Self {
            top: (span.top + spare / 2).min(MAX_TOP),
            levels: levels as usize,
        }
    }

    #[inline(always)]
    fn holds(self, span: Span) -> bool {
        span.is_ordinary
            && span.top <= self.top
            && span.bottom >= self.top - LEVEL_BITS * self.levels as i32
    }

    /// Whether it holds `span`, and one level fewer could not.
    #[inline(always)]
    fn suits(self, span: Span) -> bool {
        self.holds(span) && span.top - span.bottom > LEVEL_BITS * (self.levels as i32 - 1)
    }

    /// The exponent of the integers of `level`. Its constant is then a normal number.
    #[inline(always)]
    fn unit(self, level: usize) -> i32 {
        (self.top - LEVEL_BITS * (level as i32 + 1)).max(-1074)
    }
}

/// The values of a block are under 2^`top`, and multiples of 2^`bottom`.
#[derive(Clone, Copy)]
struct Span {
    top: i32,
    bottom: i32,
    /// Whether they are finite and no step can meet a subnormal, which the thread may be flushing.
    is_ordinary: bool,
}

#[inline(always)]
fn add_blocks<T: Float>(sum: &mut ExactSum, values: &[T]) {
    for block in values.chunks(BLOCK) {
        // One loop for the whole block and for its pieces, so that the passes are inlined once.
        let (mut left, mut step) = (block, BLOCK);
        while !left.is_empty() {
            let (values, rest) = left.split_at(step.min(left.len()));
            let window = sum.window;
            let mut totals = [0; MAX_LEVELS];
            let span = match window.levels {
                0 => pass::<T, 0>(values, window, &mut totals),
                1 => pass::<T, 1>(values, window, &mut totals),
                2 => pass::<T, 2>(values, window, &mut totals),
                3 => pass::<T, 3>(values, window, &mut totals),
                4 => pass::<T, 4>(values, window, &mut totals),
                5 => pass::<T, 5>(values, window, &mut totals),
                _ => pass::<T, MAX_LEVELS>(values, window, &mut totals),
            };
            if let Some(span) = span {
                // Keeping a window that suits lets the next pass start before this one has ended.
                if !window.suits(span) {
                    sum.window = Window::around(span);
                }
                if window.holds(span) {
                    (0..window.levels)
                        .for_each(|level| sum.add_term(totals[level], window.unit(level)));
                } else if sum.window.levels > 0 {
                    continue;
                } else if values.len() > PIECE {
                    step = PIECE;
                    continue;
                } else {
                    values.iter().for_each(|&value| sum.add(value));
                }
            }
            left = rest;
        }
    }
}

/// Finds the span of `values`, unless all are zero. If `window` holds it, `totals` are their sum.
#[inline(always)]
fn pass<T: Format, const LEVELS: usize>(
    values: &[T],
    window: Window,
    totals: &mut [i64; MAX_LEVELS],
) -> Option<Span> {
    let shifters: [f64; LEVELS] = std::array::from_fn(|level| {
        f64::from_bits(((window.unit(level) + 1075) as u64) << 52 | 1 << 51)
    });
    let mut shifted_totals = [0_u64; LEVELS];
    let [mut greatest, mut below_least] = T::with_bits(0).magnitudes();
    for &value in values {
        let [magnitude, below] = value.magnitudes();
        (greatest, below_least) = (greatest.max(magnitude), below_least.min(below));
        let mut left: f64 = value.into();
        for level in 0..LEVELS {
            let shifted = left + shifters[level];
            shifted_totals[level] = shifted_totals[level].wrapping_add(shifted.to_bits());
            left -= shifted - shifters[level];
        }
    }
    for level in 0..LEVELS {
        let offset = shifters[level].to_bits().wrapping_mul(values.len() as u64);
        totals[level] = shifted_totals[level].wrapping_sub(offset) as i64;
    }
    let greatest: u64 = greatest.into();
    (greatest != 0).then(|| {
        let field = |magnitude: u64| (magnitude >> (T::PRECISION - 1)) as i32;
        let least = field(below_least.into() + 1);
        let (top, bottom) = (
            T::LEAST + field(greatest) - 1 + T::PRECISION as i32,
            T::LEAST + least - 1,
        );
        Span {
            top,
            bottom,
            is_ordinary: greatest < infinity::<T>()
                && top <= MAX_TOP
                && least > 0
                && bottom >= -1022,
        }
    })
}
