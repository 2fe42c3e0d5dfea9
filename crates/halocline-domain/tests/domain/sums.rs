//! Exact sums against big integers.

use halocline_domain::{Error, ExactSum, Reduce, launch_threads};
use num_bigint::BigInt;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::common::random;

/// A value in units of 2^-1074. Infinity counts as 2^1024, where the next float would be.
fn units(value: f64) -> BigInt {
    let (field, fraction) = (value.abs().to_bits() >> 52, value.to_bits() % (1 << 52));
    let magnitude = if field == 0 {
        BigInt::from(fraction)
    } else {
        BigInt::from(fraction + (1 << 52)) << (field - 1)
    };
    if value < 0.0 { -magnitude } else { magnitude }
}

/// The exact sum, in units of 2^-2148.
fn exact(values: impl IntoIterator<Item = f64>) -> BigInt {
    values.into_iter().map(units).sum::<BigInt>() << 1074
}

/// Checks that neither neighbour of `got` is nearer to `exact`, and that a tie went to an even float.
#[track_caller]
fn assert_nearest(exact: &BigInt, got: f64, neighbours: [f64; 2], is_even: bool) {
    let distance = |value: f64| ((units(value) << 1074_u32) - exact).magnitude().clone();
    assert!(!got.is_nan());
    for neighbour in neighbours.into_iter().filter(|&neighbour| neighbour != got) {
        assert!(
            distance(got) < distance(neighbour)
                || (is_even && distance(got) == distance(neighbour)),
            "{neighbour:e} is nearer than {got:e}"
        );
    }
}

#[track_caller]
fn assert_rounded(exact: &BigInt, got: f64) {
    assert_nearest(
        exact,
        got,
        [got.next_down(), got.next_up()],
        got.to_bits().is_multiple_of(2),
    );
}

fn sum_of<T: halocline_domain::Float>(values: &[T]) -> ExactSum {
    let mut sum = ExactSum::new();
    sum.add_slice(values);
    sum
}

/// Finite values whose exponents span anything from one binade to all, in stretches of different
/// sizes, with zeros, short mantissas for ties, and negated copies for cancellation.
fn values() -> impl Strategy<Value = Vec<f64>> {
    let least =
        prop_oneof![3 => 900..1100_u64, 1 => 0..2047_u64, 1 => 0..120_u64, 1 => 1980..2047_u64];
    let span = prop_oneof![1..4_u64, 1..60_u64, 1..200_u64, 1..2047_u64];
    let stretch = (least, span, vec(any::<[u64; 2]>(), 0..700)).prop_map(|(least, span, draws)| {
        let value = |[bits, choice]: [u64; 2]| {
            let kept = [0, !0 << 50, !0, !0, !0][(choice % 5) as usize];
            f64::from_bits(
                (bits & !(0x7ff << 52) | (least + (choice >> 8) % span).min(2046) << 52) & kept,
            )
        };
        draws.into_iter().map(value).collect::<Vec<_>>()
    });
    (vec(stretch, 1..4), any::<bool>()).prop_map(|(stretches, cancel)| {
        let values = stretches.concat();
        let undone = values.iter().skip(2).filter(|_| cancel).map(|value| -value);
        values.iter().copied().chain(undone).collect()
    })
}

/// Runs `work` with subnormal inputs and results flushed to zero.
#[cfg(target_arch = "x86_64")]
fn flushing<T>(work: impl FnOnce() -> T) -> T {
    let mut mode = 0_u32;
    // SAFETY: sets two flags of this thread's floating-point mode, and restores them.
    unsafe {
        std::arch::asm!("stmxcsr [{}]", in(reg) &mut mode);
        std::arch::asm!("ldmxcsr [{}]", in(reg) &(mode | 0x8040));
        let result = std::hint::black_box(work)();
        std::arch::asm!("ldmxcsr [{}]", in(reg) &mode);
        result
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn flushing<T>(work: impl FnOnce() -> T) -> T {
    eprintln!("NOT TESTED: flushing subnormals, which this test can set only on x86-64");
    work()
}

proptest! {
    #![proptest_config(random::config(150))]

    #[test]
    fn a_sum_is_the_nearest_float_however_it_is_taken(values in values(), cut: prop::sample::Index) {
        let sum = sum_of(&values).value();
        assert_rounded(&exact(values.iter().copied()), sum);
        let (head, tail) = values.split_at(cut.index(values.len() + 1));
        let mut merged: ExactSum = tail.iter().rev().copied().collect();
        merged.merge(&flushing(|| sum_of(head)));
        prop_assert_eq!(flushing(|| merged.value()).to_bits(), sum.to_bits());
    }

    #[test]
    fn single_precision_is_rounded_once(values in values()) {
        let values: Vec<f32> = values.into_iter().map(|value| value as f32).filter(|value| value.abs() < 1e33).collect();
        let (sum, exact) = (flushing(|| sum_of(&values)), exact(values.iter().map(|&value| value.into())));
        assert_rounded(&exact, sum.value());
        let got: f32 = sum.rounded();
        assert_nearest(&exact, got.into(), [got.next_down().into(), got.next_up().into()], got.to_bits().is_multiple_of(2));
    }

    #[test]
    fn a_dot_product_is_the_nearest_float(a in values(), b in values()) {
        let len = a.len().min(b.len());
        let narrow = |values: &[f64]| values.iter().map(|&value| (value as f32).clamp(f32::MIN, f32::MAX)).collect::<Vec<_>>();
        let (a, b, c, d) = (&a[..len], &b[..len], narrow(&a[..len]), narrow(&b[..len]));
        let (mut double, mut single) = (ExactSum::new(), ExactSum::new());
        flushing(|| (double.add_products(a, b), single.add_products(&c, &d)));
        assert_rounded(&a.iter().zip(b).map(|(&a, &b)| units(a) * units(b)).sum(), double.value());
        assert_rounded(&c.iter().zip(d).map(|(&c, d)| units(c.into()) * units(d.into())).sum(), single.value());
    }

    #[test]
    fn ranks_reduce_to_the_nearest_float(values in values(), ranks in 1..6_usize) {
        let lanes = (values.len() / ranks).min(40);
        let results = launch_threads(ranks, |world| {
            let mut sum = [values.iter().copied().skip(world.rank()).step_by(ranks).collect::<ExactSum>()];
            world.all_reduce_exact(&mut sum, &mut [], &mut [])?;
            let mut ours = values[world.rank() * lanes..][..lanes].to_vec();
            world.all_reduce(&mut ours, Reduce::Sum)?;
            Ok::<_, Error>((sum[0].value(), ours))
        })
        .unwrap();
        prop_assert!(results.iter().all(|result| *result == results[0]));
        assert_rounded(&exact(values.iter().copied()), results[0].0);
        for (lane, &sum) in results[0].1.iter().enumerate() {
            assert_rounded(&exact((0..ranks).map(|rank| values[rank * lanes + lane])), sum);
        }
    }
}

#[test]
fn ties_overflow_and_specials() {
    let (half, infinity) = (f64::EPSILON / 2.0, f64::INFINITY);
    for (terms, expected) in [
        (&[1.0, half][..], 1.0),
        (&[1.0, half, 5e-324], 1.0 + f64::EPSILON),
        (&[-1.0 - f64::EPSILON, -half], -1.0 - 2.0 * f64::EPSILON),
        (&[f64::MAX, f64::MAX, -f64::MAX], f64::MAX),
        (&[f64::MAX, 2_f64.powi(970)], infinity),
        (&[-0.0], 0.0),
        (&[-infinity, 1.0], -infinity),
        (&[infinity, -infinity], f64::NAN),
        (&[1.0, -f64::NAN], f64::NAN),
    ] {
        // Alone, and in a row long enough for the vector path.
        for zeros in [0, 100] {
            assert_eq!(
                sum_of(&[terms, &vec![0.0; zeros]].concat())
                    .value()
                    .to_bits(),
                expected.to_bits(),
                "{terms:?}"
            );
        }
    }
    let mut sum = ExactSum::new();
    sum.add_product(-infinity, -5e-324);
    assert_eq!(sum.value(), infinity);
    sum.add_product(infinity, 0.0);
    assert!(sum.value().is_nan());
}

#[test]
fn scaled_integers_and_many_merges_do_not_overflow() {
    let mut sum = ExactSum::new();
    for (integer, exponent) in [(i64::MIN, 2047), (1 << 62, 2048), (i64::MAX, -63), (1, -63)] {
        sum.add_scaled(integer, exponent).unwrap();
    }
    assert_eq!(sum.value(), 1.0);
    assert!(sum.add_scaled(1, 2049).is_err() && sum.add_scaled(1, -2149).is_err());
    sum.add(-0.1);
    (0..60).for_each(|_| sum.merge(&sum.clone()));
    assert_eq!(sum.value(), (1.0 - 0.1) * 2_f64.powi(60));
}
