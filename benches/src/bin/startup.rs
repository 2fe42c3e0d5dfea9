//! How long it takes until the wave kernel is ready to run: `startup`.
//!
//! The time covers building the stencil, making the arrays, and compiling or loading the kernel.
//! `HALOCLINE_CACHE` decides whether the cache is cold. Three steps then give a checksum, which is
//! that of `plain wave3d 32 1`.

use std::error::Error;
use std::time::Instant;

use halocline_jit::Jit;
use halocline_jit::codegen::{Stencil, laplacian};
use ndarray::{Array3, s};

const SIZE: usize = 32;
const ORDER: usize = 8;
const STEPS: usize = 3;

fn start(i: usize, j: usize, k: usize) -> f64 {
    ((7 * i + 13 * j + 29 * k) % 101) as f64 / 101.0
}

/// An array with a halo of zeros.
fn padded(value: impl Fn(usize, usize, usize) -> f64) -> Array3<f32> {
    let mut array = Array3::zeros([SIZE + ORDER; 3]);
    let inner = ORDER / 2..ORDER / 2 + SIZE;
    let mut interior = array.slice_mut(s![inner.clone(), inner.clone(), inner]);
    for ((i, j, k), cell) in interior.indexed_iter_mut() {
        *cell = value(i, j, k) as f32;
    }
    array
}

fn main() -> Result<(), Box<dyn Error>> {
    let began = Instant::now();
    let wave = Stencil::build("wave", 3, |k| {
        let [u, previous, m] = ["u", "previous", "m"].map(|name| k.load::<f32>(name));
        k.store("previous", 2.0 * u - previous + m * laplacian(u, ORDER));
    })?;
    let (mut u, mut previous) = (padded(start), padded(start));
    let m = padded(|i, j, k| 0.04 + 0.05 * start(k, i, j));
    let mut step = Jit::from_env()?.compile(&wave)?.bind().with("m", &m)?;
    let ready = began.elapsed();

    for _ in 0..STEPS {
        step.call()
            .with("u", &u)?
            .with("previous", &mut previous)?
            .run()?;
        std::mem::swap(&mut u, &mut previous);
    }
    let checksum: f64 = u.iter().map(|&cell| f64::from(cell).powi(2)).sum();
    println!(
        "ready_ms={:.3} checksum={checksum}",
        ready.as_secs_f64() * 1e3
    );
    Ok(())
}
