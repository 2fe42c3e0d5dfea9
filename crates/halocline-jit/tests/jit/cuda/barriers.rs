//! Data passes across each kind of barrier, and does not without it.
//!
//! Each kernel skips the barrier that its scalar `skip` names. A GPU may get such a race right by
//! luck; the emulator never does, so only there must the values go wrong.

use halocline_jit::Error;
use halocline_jit::codegen::Expr;
use halocline_jit::codegen::kernel::{CopyGroup, Group};
use halocline_jit::cuda::tensor::SharedTensor;

use super::{Outcome, compile, is_emulated, jit, tensor, values};
use crate::support::assert_fails;

const NOTHING: i32 = -1;

/// `is_right` must hold with nothing skipped, and on the emulator with nothing else.
fn assert_each_is_needed(
    barriers: &[&str],
    mut is_right: impl FnMut(i32) -> Result<bool, Error>,
) -> Outcome {
    assert!(is_right(NOTHING)?);
    if !is_emulated(&jit()) {
        eprintln!("NOT RUN on this GPU: the kernel without each of {barriers:?}");
        return Ok(());
    }
    for (skip, barrier) in (0..).zip(barriers) {
        assert!(!is_right(skip)?, "the values are right without {barrier}");
    }
    Ok(())
}

#[test]
fn values_pass_across_tile_block_and_grid_syncs() -> Outcome {
    const ROUNDS: i64 = 50;
    let kernel = compile("rotate", |k| {
        let (grid, block, tile) = (k.grid(), k.block(), k.block().tile(16));
        let (near, slots) = (k.shared::<i64>(64), k.scratch_per_block::<i64>());
        // Two dynamic arrays, the second beyond the 48 KiB that need no asking.
        let (padding, far) = (
            k.dynamic_shared::<u8>("padding"),
            k.dynamic_shared::<i64>("far"),
        );
        let (rank, skip) = (block.thread_rank().cast::<i64>(), k.scalar::<i32>("skip"));
        let unless = |n: i32, sync: &dyn Fn()| k.when(skip.ne(n), sync);
        k.fix_block([64, 1, 1]);

        // Each round, every thread hands a stamp to a neighbour, and counts the fresh ones it gets.
        let fresh = k.range(1, ROUNDS + 1).fold(0i64, |fresh, round| {
            let stamp = |owner| round * 1000 + owner;
            let in_tile = (rank & !15) + ((rank + 1) & 15);
            near.store(rank, stamp(rank));
            unless(0, &|| tile.sync());
            let fresh = fresh + near.at(in_tile).eq(stamp(in_tile)).cast::<i64>();

            let in_block = (rank + 33) % 64;
            far.store(rank, stamp(rank));
            padding.store(padding.len() - 1 - rank, 0xff);
            unless(1, &|| block.sync());
            let fresh = fresh + far.at(in_block).eq(stamp(in_block)).cast::<i64>();

            let next = (block.index() + 1) % slots.len();
            block.leader(|| slots.store(block.index(), stamp(block.index())));
            unless(2, &|| grid.sync());
            let fresh = fresh + slots.at(next).eq(stamp(next)).cast::<i64>();
            unless(3, &|| grid.sync());
            fresh
        });
        k.output("fresh").store(grid.thread_rank(), fresh);
    });
    let sized = |padding| {
        kernel
            .launch()
            .shared("padding", padding)?
            .shared("far", 64)
    };
    let run = |skip, blocks: u32| {
        let mut fresh = SharedTensor::<i64>::new(64 * blocks)?;
        sized(50_001)?
            .with("skip", skip)?
            .with("fresh", &mut fresh)?
            .grid([blocks, 1, 1])
            .run()?;
        Ok(values(&fresh).iter().all(|&count| count == 3 * ROUNDS))
    };

    // One block over the limit is refused, and then the limit itself works.
    let limit = sized(50_001)?.resident_blocks()?;
    assert!(limit < sized(64)?.resident_blocks()?);
    let refused: Result<bool, Error> = run(NOTHING, limit + 1);
    assert!(matches!(refused, Err(Error::GridTooLarge { .. })));
    assert_fails(
        refused,
        &[
            &format!("has {} blocks", limit + 1),
            &format!("holds {limit} "),
        ],
    );
    assert_fails(sized(1 << 20)?.resident_blocks(), &["1049088 bytes"]);
    assert_fails(
        sized(64)?.block([32, 2, 1]).resident_blocks(),
        &["fixed as [64, 1, 1]", "[32, 2, 1]"],
    );

    let barriers = [
        "the tile sync",
        "the block sync",
        "the grid sync before reading",
        "the one after",
    ];
    assert_each_is_needed(&barriers, |skip| run(skip, limit))
}

#[test]
fn copies_arrive_by_their_wait_and_are_checked() -> Outcome {
    let kernel = compile("copies", |k| {
        let (block, tile) = (k.block(), k.block().tile(32));
        let (x, bytes, y) = (
            k.input::<f32>("x"),
            k.input::<u8>("bytes"),
            k.output::<f32>("y"),
        );
        let (stages, small) = (k.shared::<f32>(128), k.dynamic_shared::<u8>("small"));
        let (rank, skip) = (block.thread_rank(), k.scalar::<i32>("skip"));
        let (from, count) = (k.scalar::<i64>("from"), k.scalar::<i64>("count"));

        block.memcpy_async_aligned(stages.offset(0), x.offset(from), count, 16);
        block.memcpy_async(stages.offset(64), x.offset(101), 64);
        k.when(skip.ne(0), || {
            k.branch(skip.eq(1), || block.wait_prior(2), || block.wait_prior(1))
        });
        let first = stages.at(63 - rank);
        k.when(skip.ne(2), || block.wait());
        let second = stages.at(127 - rank);

        let start = tile.meta_group_rank() * 32;
        tile.memcpy_async(small.offset(start), bytes.offset(start + 3), 32);
        k.when(skip.ne(3), || tile.wait());
        let third: Expr<f32> = small.at(rank ^ 31).cast();

        // And back, from shared to global memory.
        block.wait();
        stages.store(63 - rank, first + 1000.0 * second + 0.5 * third);
        k.when(skip.ne(4), || block.sync());
        block.memcpy_async(y.offset(1), stages.offset(0), 64);
        // Too late to make up for the sync above.
        block.sync();
        block.wait();
    });
    let (x, bytes) = (tensor((0..200).map(|i| i as f32)), tensor(0..=255u8));
    let run = |skip: i32, from: i64, count: i64| {
        let mut y = tensor([-1.0f32; 66]);
        let launch = kernel
            .launch()
            .with("x", &x)?
            .with("bytes", &bytes)?
            .with("y", &mut y)?;
        let launch = launch
            .with("skip", skip)?
            .with("from", from)?
            .with("count", count)?;
        launch
            .shared("small", 64)?
            .grid([1, 1, 1])
            .block([64, 1, 1])
            .run()?;
        let sum = |t: i32| (71 - t + 1000 * (164 - t)) as f32 + 0.5 * ((t ^ 31) + 3) as f32;
        Ok(values(&y) == [vec![-1.0], (0..64).rev().map(sum).collect(), vec![-1.0]].concat())
    };
    let fault: Result<bool, Error> = run(NOTHING, 9, 64);
    assert_fails(
        fault,
        &[file!(), "elements 9..73 of `x`", "not aligned to 16"],
    );
    assert_fails(
        run(NOTHING, 8, 63),
        &["elements 0..63", "not aligned to 16"],
    );
    assert_fails(
        run(NOTHING, 140, 64),
        &["140..204 is outside `x`, which has 200"],
    );
    assert_fails(run(NOTHING, 8, -4), &["0..-4 is outside `shared`"]);

    let waits = [
        "`wait_prior`",
        "`wait_prior(1)`, but with 2",
        "the block's wait",
        "the tile's wait",
        "the sync between a store and its copy",
    ];
    assert_each_is_needed(&waits, |skip| run(skip, 8, 64))
}
