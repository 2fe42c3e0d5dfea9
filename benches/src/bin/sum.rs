//! Times exact sums against a plain vectorised sum: `sum [ROW_LENGTH [VALUES]]`, on one thread.
//!
//! Each line gives rates in GB/s. The sums take the values one row at a time, as a grid code does.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use halocline_domain::{ExactSum, Float};

const ROUNDS: usize = 7;

/// Enough independent partial sums that the loop waits only for memory.
fn plain<T: Copy + Default + std::ops::AddAssign>(values: &[T], row: usize) -> [T; 32] {
    let mut sums = [T::default(); 32];
    for row in values.chunks(row) {
        let (whole, rest) = row.as_chunks::<32>();
        for chunk in whole {
            (0..32).for_each(|lane| sums[lane] += chunk[lane]);
        }
        black_box(rest);
    }
    sums
}

fn exact<T: Float>(values: &[T], row: usize) -> f64 {
    let mut sum = ExactSum::new();
    values.chunks(row).for_each(|row| sum.add_slice(row));
    sum.value()
}

fn compare<T: Float + Default + std::ops::AddAssign>(name: &str, values: &[T], row: usize) {
    let rate = |sum: &dyn Fn()| {
        let start = Instant::now();
        sum();
        size_of_val(values) as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    let round = |_| {
        [
            rate(&|| _ = black_box(plain(values, row))),
            rate(&|| _ = black_box(exact(values, row))),
        ]
    };
    let mut rounds: Vec<[f64; 2]> = (0..ROUNDS).map(round).collect();
    rounds.sort_by(|a, b| (a[1] / a[0]).total_cmp(&(b[1] / b[0])));
    let [plain, exact] = rounds[ROUNDS / 2];
    println!(
        "data={name} plain={plain:.1} exact={exact:.1} ratio={:.2}",
        exact / plain
    );
}

fn main() -> Result<(), Box<dyn Error>> {
    let argument = |index, default: usize| {
        std::env::args()
            .nth(index)
            .map_or(Ok(default), |text| text.parse())
    };
    let (row, len) = (
        argument(1, 512)?.max(32).next_multiple_of(32),
        argument(2, 1 << 25)?,
    );
    let noise = |at: usize| {
        (at.wrapping_mul(0x9e37_79b9_7f4a_7c15_u64 as usize) as isize) as f64 / isize::MAX as f64
    };
    let mut values: Vec<f64> = (0..len).map(noise).collect();
    compare("noise-f64", &values, row);
    compare(
        "noise-f32",
        &values.iter().map(|&value| value as f32).collect::<Vec<_>>(),
        row,
    );
    // A bell curve whose tails fall by 30 decimal orders along each row, then one that falls by 250.
    let mut fall = 0.0;
    for (name, orders) in [("bell-1e30", 30.0), ("bell-1e250", 250.0)] {
        let bell: Vec<f64> = (0..row)
            .map(|at| 10_f64.powf((fall - orders) * (2.0 * at as f64 / row as f64 - 1.0).powi(2)))
            .collect();
        values
            .iter_mut()
            .zip(bell.iter().cycle())
            .for_each(|(value, factor)| *value *= factor);
        compare(name, &values, row);
        fall = orders;
    }
    Ok(())
}
