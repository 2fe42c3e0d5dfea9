//! Times `Sim::sum` of a large `f64` field against a plain sum of the same cells on as many threads:
//! `exact_sum CELLS THREADS`. The last line has the median rate of each in GB/s.

use std::hint::black_box;
use std::time::Instant;

use halocline::jit::Pool;
use halocline::ndarray::{ArrayView3, Axis};
use halocline::prelude::*;

const ROUNDS: usize = 9;

fn main() -> Result<(), Error> {
    let numbers: Result<Vec<usize>, _> = std::env::args().skip(1).map(|arg| arg.parse()).collect();
    let Ok(&[cells, threads]) = numbers.as_deref() else {
        return Err(Error::other("usage: exact_sum CELLS THREADS"));
    };
    halocline::launch(|world| {
        let n = (cells as f64).cbrt().round() as usize;
        let mut sim = Sim::with_options(world, [n; 3], &Options::new().threads(threads))?;
        let u = sim.field::<f64>("u", Boundary::Value(0.0));
        sim.fill(u, |[i, j, k]| {
            ((7 * i + 13 * j + 29 * k) % 101) as f64 / 101.0 - 0.4
        })?;
        let (values, pool) = (sim.local(u)?, Pool::new(threads)?);

        let mut rates = [Vec::new(), Vec::new()];
        let rate = |began: Instant| 8e-9 * values.len() as f64 / began.elapsed().as_secs_f64();
        for _ in 0..ROUNDS {
            let began = Instant::now();
            black_box(sim.sum(u)?);
            rates[0].push(rate(began));
            let began = Instant::now();
            pool.run(&|thread| {
                let planes = values.len_of(Axis(0));
                let ours = thread * planes / threads..(thread + 1) * planes / threads;
                black_box(plain_sum(values.slice_axis(Axis(0), ours.into())));
            });
            rates[1].push(rate(began));
        }
        let [exact, plain] = rates.map(|mut rates| {
            rates.sort_by(f64::total_cmp);
            rates[ROUNDS / 2]
        });
        println!("exact_gbs={exact:.2} plain_gbs={plain:.2}");
        Ok(())
    })
}

/// Sixteen running sums, which the compiler keeps in vectors, so that memory sets the pace.
fn plain_sum(values: ArrayView3<'_, f64>) -> f64 {
    let (mut sums, mut rest) = ([0.0; 16], 0.0);
    for row in values.rows() {
        let (chunks, tail) = row
            .as_slice()
            .expect("rows are contiguous")
            .as_chunks::<16>();
        for chunk in chunks {
            sums = std::array::from_fn(|lane| sums[lane] + chunk[lane]);
        }
        rest += tail.iter().sum::<f64>();
    }
    sums.iter().sum::<f64>() + rest
}
