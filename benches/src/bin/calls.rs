//! What a call into `halocline-jit` costs, and how fast bound calls sweep large arrays: `calls`.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use halocline_jit::codegen::{Stencil, Type, laplacian};
use halocline_jit::raw::Array;
use halocline_jit::{Jit, Pool};
use ndarray::{Array3, ShapeBuilder, Zip, s};

const LARGE: usize = 256;

/// Seconds for one call of `f`: the median of 9 batches.
fn seconds(batch: u32, mut f: impl FnMut()) -> f64 {
    let mut times = [(); 9].map(|()| {
        let began = Instant::now();
        (0..batch).for_each(|_| f());
        began.elapsed() / batch
    });
    times.sort();
    times[4].as_secs_f64()
}

/// The heat stencil as one would write it with ndarray alone, on one thread.
fn with_zip(u: &Array3<f64>, next: &mut Array3<f64>) {
    Zip::from(next.slice_mut(s![1..=LARGE, 1..=LARGE, 1..=LARGE]))
        .and(u.windows([3; 3]))
        .for_each(|next, u| {
            let ring = u[[0, 1, 1]]
                + u[[2, 1, 1]]
                + u[[1, 0, 1]]
                + u[[1, 2, 1]]
                + u[[1, 1, 0]]
                + u[[1, 1, 2]];
            *next = 0.4 * u[[1, 1, 1]] + 0.1 * ring;
        });
}

fn main() -> Result<(), Box<dyn Error>> {
    let heat = Stencil::build("heat", 3, |k| {
        let u = k.load::<f64>("u");
        k.store("next", u + 0.1 * laplacian(u, 2));
    })?;
    let kernel = Jit::from_env()?.compile(&heat)?;
    let mut step = kernel.bind();
    let mut sweep = |u: &Array3<f64>, next: &mut Array3<f64>| {
        let mut call = || step.call().with("u", u)?.with("next", &mut *next)?.run();
        call().expect("the arrays fit the kernel");
    };

    let (mut u, mut next) = (Array3::<f64>::ones([3; 3]), Array3::<f64>::ones([3; 3]));
    let bound = seconds(100_000, || sweep(&u, &mut next));
    let arrays = [&mut u, &mut next].map(|array| {
        Array::new(
            array.as_mut_ptr().cast(),
            Type::F64,
            [0..3, 0..3, 0..3],
            [9, 3, 1],
        )
    });
    let call = kernel.check(&arrays, &[], [1..2, 1..2, 1..2], [0; 3])?;
    // SAFETY: the arrays are alive, and nothing else uses them.
    let raw = seconds(100_000, || unsafe { call.run(black_box(call.region())) });

    let pool = Pool::from_env(std::thread::available_parallelism()?.get())?;
    let job = seconds(10_000, || pool.run(&|thread| _ = black_box(thread)));
    drop(pool);

    let mlups = |fortran: bool, sweep: &mut dyn FnMut(&Array3<f64>, &mut Array3<f64>)| {
        let [u, mut next] = [(); 2].map(|()| Array3::ones([LARGE + 2; 3].set_f(fortran)));
        LARGE.pow(3) as f64 / seconds(1, || sweep(&u, &mut next)) / 1e6
    };
    println!(
        "raw_ns={:.0} bound_ns={:.0} pool_ns={:.0} mlups={:.0} fortran_mlups={:.0} zip_mlups={:.0}",
        raw * 1e9,
        bound * 1e9,
        job * 1e9,
        mlups(false, &mut sweep),
        mlups(true, &mut sweep),
        mlups(false, &mut with_zip),
    );
    Ok(())
}
