//! A grid-wide reduction in one launch: each block sums its share, the grid syncs, and the blocks'
//! sums are summed. `grid.sum(value)` does the same in one call.
//!
//! `cargo xtask run --gpu grid_sum`

use halocline_jit::codegen::kernel::{Group, Kernel};
use halocline_jit::cuda::CudaJit;
use halocline_jit::cuda::tensor::{SharedTensor, cuda::Cuda};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sum = Kernel::build("sum", |k| {
        let (x, out) = (k.input::<f64>("x"), k.output::<f64>("out"));
        let partial = k.scratch_per_block::<f64>();
        let (grid, block) = (k.grid(), k.block());

        let ours = block.sum(grid.strided(x.len()).fold(0.0, |sum, i| sum + x.at(i)));
        block.leader(|| partial.store(block.index(), ours));
        grid.sync(); // makes the launch cooperative
        let total = block.sum(
            block
                .strided(partial.len())
                .fold(0.0, |sum, i| sum + partial.at(i)),
        );
        grid.leader(|| out.store(0, total));
    })?;
    let sum = CudaJit::from_env(&Cuda::new(0)?)?.compile(&sum)?;

    let n: usize = 1_000_000;
    let x = SharedTensor::from_slice(n, &(1..=n).map(|i| i as f64).collect::<Vec<_>>())?;
    let mut out = SharedTensor::<f64>::new(1)?;
    sum.launch().with("x", &x)?.with("out", &mut out)?.run()?;

    let total = out.view()?[0];
    let (blocks, registers) = (sum.launch().resident_blocks()?, sum.cubin()?.registers());
    println!("1 + ... + {n} = {total}, by {blocks} blocks with {registers} registers a thread");
    assert_eq!(total, (n * (n + 1) / 2) as f64);
    Ok(())
}
