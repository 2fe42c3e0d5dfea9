//! A double-buffered `memcpy_async` pipeline: a block filters one chunk of a signal in shared memory
//! while its next chunk arrives in the other buffer.
//!
//! `cargo xtask run --gpu pipeline`

use halocline_jit::codegen::Expr;
use halocline_jit::codegen::kernel::{CopyGroup, Group, Kernel};
use halocline_jit::cuda::CudaJit;
use halocline_jit::cuda::tensor::{SharedTensor, cuda::Cuda};

const TAPS: [f32; 5] = [1.0, 4.0, 6.0, 4.0, 1.0];
/// The outputs of one chunk, and the inputs that they need. Both are multiples of 16 bytes.
const CHUNK: i64 = 1024;
const STAGE: i64 = CHUNK + TAPS.len() as i64 - 1;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let filter = Kernel::build("filter", |k| {
        let (x, y) = (k.input::<f32>("x"), k.output::<f32>("y"));
        let stages = k.shared::<f32>(2 * STAGE as usize);
        let (grid, block) = (k.grid(), k.block());
        let (chunks, blocks) = (y.len() / CHUNK, grid.num_blocks().cast::<i64>());

        // Past the last chunk the copy is empty, so one is always in flight for `wait_prior` to skip.
        let fetch = |chunk, stage| {
            let wanted = chunks.gt(chunk);
            let (from, count) = (wanted.select(CHUNK * chunk, 0i64), wanted.select(STAGE, 0));
            block.memcpy_async_aligned(stages.offset(stage), x.offset(from), count, 16);
        };
        fetch(block.index(), Expr::constant(0i64));
        let _ = grid.block_strided(chunks).fold(0i64, |stage, chunk| {
            let other = STAGE - stage;
            fetch(chunk + blocks, other);
            block.wait_prior(1);
            block.strided(CHUNK).for_each(|i| {
                let terms = (0i64..)
                    .zip(TAPS)
                    .map(|(tap, weight)| f64::from(weight) * stages.at(stage + i + tap));
                y.store(chunk * CHUNK + i, terms.sum::<Expr<f32>>());
            });
            block.sync(); // the next round's copy overwrites this stage
            other
        });
        block.wait();
    })?;
    let filter = CudaJit::from_env(&Cuda::new(0)?)?.compile(&filter)?;

    let n = 200 * CHUNK as usize;
    let signal: Vec<f32> = (0..n + TAPS.len() - 1)
        .map(|i| (i as f32 * 0.01).sin())
        .collect();
    let x = SharedTensor::from_slice(signal.len(), &signal)?;
    let mut y = SharedTensor::<f32>::new(n)?;
    filter.launch().with("x", &x)?.with("y", &mut y)?.run()?;

    let on_host = |window: &[f32]| {
        TAPS.iter()
            .zip(window)
            .map(|(weight, x)| weight * x)
            .sum::<f32>()
    };
    assert!(
        y.view()?
            .iter()
            .copied()
            .eq(signal.windows(TAPS.len()).map(on_host))
    );
    println!("filtered {n} samples, with the same bits as the host");
    Ok(())
}
