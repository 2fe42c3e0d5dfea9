//! What groups know of themselves, and what their threads compute together.

use halocline_jit::codegen::kernel::{Array, Dim3, Group, Index};
use halocline_jit::codegen::{CudaOptions, Expr};
use halocline_jit::cuda::tensor::SharedTensor;

use super::{Outcome, cache, compile, noise, nvrtc, tensor, values};
use crate::support::assert_fails;

/// Stores a thread's results in row `row` of `out`.
fn store_row<'k>(out: Array<'k, u64>, row: impl Index<'k>, results: &[Expr<'k, u64>]) {
    let first = row.into_index() * results.len() as i64;
    (0i64..)
        .zip(results)
        .for_each(|(n, &value)| out.store(first + n, value));
}

/// `x -> a x + b` modulo 2^32, with `a` in the high half. Composing these is associative but does
/// not commute, so any change of order shows.
fn compose(f: u64, g: u64) -> u64 {
    let low = |x: u64| x & 0xffff_ffff;
    ((f >> 32) * (g >> 32)) << 32 | low((g >> 32) * low(f) + low(g))
}

fn compose_on_device<'k>(f: Expr<'k, u64>, g: Expr<'k, u64>) -> Expr<'k, u64> {
    let low = |x: Expr<'k, u64>| x & 0xffff_ffff;
    ((f >> 32) * (g >> 32)) << 32 | low((g >> 32) * low(f) + low(g))
}

/// An odd factor never forgets its argument.
fn affine(n: usize) -> u64 {
    noise(n) | 1 << 32
}

#[test]
fn every_accessor_gives_cudas_value_and_type() -> Outcome {
    let kernel = compile("accessors", |k| {
        let (grid, block, tile) = (k.grid(), k.block(), k.block().tile(8));
        let mut row = vec![
            grid.is_valid().cast(),
            grid.thread_rank(),
            grid.block_rank(),
        ];
        row.extend([
            grid.num_threads(),
            grid.size(),
            grid.num_blocks(),
            block.index().cast(),
        ]);
        let narrow = [
            block.thread_rank(),
            block.num_threads(),
            block.size(),
            tile.thread_rank(),
            tile.size(),
            tile.meta_group_rank(),
            tile.meta_group_size(),
        ];
        row.extend(narrow.map(Expr::cast));
        let triples = [
            [grid.dim_blocks(), grid.group_dim(), k.grid_dim()],
            [grid.block_index(), block.group_index(), k.block_idx()],
            [block.dim_threads(), block.group_dim(), k.block_dim()],
            [block.thread_index(), k.thread_idx(), k.thread_idx()],
        ];
        row.extend(
            triples
                .as_flattened()
                .iter()
                .flat_map(|&Dim3 { x, y, z }| [x, y, z].map(Expr::cast)),
        );
        store_row(k.output("out"), grid.thread_rank(), &row);
        grid.sync();
    });
    let mut out = SharedTensor::<u64>::new((24 * 48, 50))?;
    kernel
        .launch()
        .with("out", &mut out)?
        .grid([2, 3, 4])
        .block([4, 2, 6])
        .run()?;
    for (rank, row) in (0..).zip(values(&out).chunks(50)) {
        let (b, t) = (rank / 48, rank % 48);
        let mut wanted = vec![1, rank, b, 1152, 1152, 24, b, t, 48, 48, t % 8, 8, t / 8, 6];
        let triples = [
            [2, 3, 4],
            [b % 2, b / 2 % 3, b / 6],
            [4, 2, 6],
            [t % 4, t / 4 % 2, t / 8],
        ];
        wanted.extend(triples.into_iter().flat_map(|triple| triple.repeat(3)));
        assert_eq!(row, wanted);
    }
    assert_fails(
        kernel
            .launch()
            .with("out", &mut out)?
            .block([12, 1, 1])
            .run(),
        &["12 threads", "tiles of 8"],
    );

    // NVIDIA's header must agree with the type that each value is declared as.
    let mut source = String::from("template <class A, class B> constexpr bool same = false;\n");
    source += "template <class A> constexpr bool same<A, A> = true;\n";
    for line in kernel.cubin()?.source().lines() {
        source += &format!("{line}\n");
        if let ["const", ty, _, "=", value] = line.split_whitespace().collect::<Vec<_>>()[..]
            && ["grid.", "block.", "tile8."]
                .iter()
                .any(|group| value.starts_with(group))
        {
            let (ty, value) = (ty.replace("flag", "bool"), value.trim_end_matches(';'));
            source += &format!("static_assert(same<{ty}, decltype({value})>);\n");
        }
    }
    assert_eq!(source.matches("static_assert").count(), 33);
    nvrtc().compile(&source, &CudaOptions::new(), &cache())?;
    Ok(())
}

#[test]
fn tiles_shuffle_vote_reduce_and_scan() -> Outcome {
    const SIZES: [u32; 3] = [1, 4, 32];
    let kernel = compile("tiles", |k| {
        let rank = k.grid().thread_rank();
        let (x, far) = (k.input::<u64>("x").at(rank), k.scalar::<u32>("far"));
        let odd = (x >> 40 & 1).eq(1);
        let mut row = vec![k.grid().is_valid().cast()];
        for tile in SIZES.map(|size| k.block().tile(size)) {
            row.extend([
                tile.shfl(x, tile.thread_rank() * 3 + 1),
                tile.shfl_up(x, 2),
                tile.shfl_down(x, 3),
                tile.shfl_down(x, far),
                tile.shfl_xor(x, 5),
                tile.shfl_xor(x.cast::<u8>(), 1).cast(),
                tile.shfl_xor(odd, 1).cast(),
                tile.shfl_xor((x >> 50).cast::<f32>(), 1).cast(),
                tile.any(odd).cast(),
                tile.all(odd).cast(),
                tile.ballot(odd).cast(),
                tile.broadcast(x),
                tile.reduce(x, compose_on_device),
                tile.max((x >> 20).cast::<f64>()).cast(),
                tile.inclusive_scan(x, compose_on_device),
                tile.prefix_sum(x.cast::<i32>()).cast::<u32>().cast(),
            ]);
        }
        store_row(k.output("out"), rank, &row);
    });
    let x: Vec<u64> = (0..192).map(affine).collect();
    let (input, mut out) = (tensor(x.clone()), SharedTensor::<u64>::new((192, 49))?);
    let launch = kernel
        .launch()
        .with("x", &input)?
        .with("far", 33u32)?
        .with("out", &mut out)?;
    launch.grid([2, 1, 1]).block([16, 6, 1]).run()?;
    for (rank, row) in values(&out).chunks(49).enumerate() {
        let mut wanted = vec![0];
        for size in SIZES.map(|size| size as usize) {
            let (lane, tile) = (rank % size, &x[rank - rank % size..][..size]);
            let (odd, partner) = (|x: &u64| x >> 40 & 1 == 1, tile[(lane ^ 1) % size]);
            wanted.extend([
                tile[(lane * 3 + 1) % size],
                tile[lane.checked_sub(2).unwrap_or(lane)],
                *tile.get(lane + 3).unwrap_or(&tile[lane]),
                tile[lane],
                tile[(lane ^ 5) % size],
                partner & 0xff,
                odd(&partner).into(),
                partner >> 50,
                tile.iter().any(odd).into(),
                tile.iter().all(odd).into(),
                tile.iter()
                    .rev()
                    .fold(0, |bits, x| bits << 1 | u64::from(odd(x))),
                tile[0],
                tile.iter().copied().reduce(compose).unwrap(),
                tile.iter().max().unwrap() >> 20,
                tile[..=lane].iter().copied().reduce(compose).unwrap(),
                tile[..lane]
                    .iter()
                    .fold(0u32, |sum, &x| sum.wrapping_add(x as u32))
                    .into(),
            ]);
        }
        assert_eq!(row, wanted, "thread {rank}");
    }
    Ok(())
}

#[test]
fn blocks_and_grids_of_any_size_reduce_and_broadcast() -> Outcome {
    let kernel = compile("reductions", |k| {
        let (grid, block, out) = (k.grid(), k.block(), k.output("out"));
        let x = k.input::<u64>("x").at(grid.thread_rank());
        // Back to back, so that each reuses the slots of the one before.
        let row = [
            block.reduce(x, compose_on_device),
            block.broadcast(x),
            block.min(x),
            block.reduce((x & 1).eq(1), |a, b| a ^ b).cast(),
            grid.sum(x),
            grid.broadcast(x),
            grid.max(x),
            grid.sum((x >> 40).cast::<f64>()).cast(),
            // A loop that runs until the whole grid is done, with a grid sync in its test.
            k.repeat_while(
                (x >> 60, Expr::constant(0u64)),
                |(left, _)| grid.max(left).gt(0),
                |(left, rounds)| (left >> 1, rounds + 1),
            )
            .1,
        ];
        store_row(out, grid.thread_rank(), &row);
    });
    for (blocks, block) in [
        (1, [1, 1, 1]),
        (40, [3, 1, 1]),
        (5, [33, 1, 1]),
        (70, [8, 4, 1]),
        (3, [5, 5, 5]),
        (2, [512, 1, 1]),
    ] {
        let threads = block.iter().product::<u32>() as usize;
        let x: Vec<u64> = (0..blocks * threads).map(affine).collect();
        let (input, mut out) = (tensor(x.clone()), SharedTensor::<u64>::new((x.len(), 9))?);
        let launch = kernel.launch().with("x", &input)?.with("out", &mut out)?;
        launch.grid([blocks as u32, 1, 1]).block(block).run()?;
        let most = *x.iter().max().unwrap();
        let of_grid = [
            x.iter().copied().fold(0, u64::wrapping_add),
            x[0],
            most,
            x.iter().map(|x| x >> 40).sum(),
            (64 - (most >> 60).leading_zeros()).into(),
        ];
        for (ours, rows) in x.chunks(threads).zip(values(&out).chunks(9 * threads)) {
            let of_block = [
                ours.iter().copied().reduce(compose).unwrap(),
                ours[0],
                *ours.iter().min().unwrap(),
                ours.iter().fold(0, |odd, x| odd ^ x & 1),
            ];
            let wanted = [&of_block[..], &of_grid].concat();
            rows.chunks(9)
                .for_each(|row| assert_eq!(row, wanted, "{blocks} blocks of {block:?}"));
        }
    }
    Ok(())
}
