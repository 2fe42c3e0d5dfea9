//! Cooperative groups: accessors, grid syncs, tiles and asynchronous copies.

use crate::driver::*;

const MULTIPROCESSORS: i32 = 16;

#[test]
fn accessors_describe_each_thread() {
    let _context = Context::new();
    let kernel = load(GROUPS, "accessors").shaped([2, 3, 2], [5, 2, 3]);
    let digits = |rank, [x, y]: [u64; 2]| rank % x + rank / x % y * 10 + rank / (x * y) * 100;
    for (launch, is_valid) in [(kernel, 0), (kernel.cooperative(), 1)] {
        let rows = launch.results::<[u64; 15]>(360, &[]);
        for (rank, row) in (0..).zip(rows) {
            let (block, thread) = (rank / 30, rank % 30);
            let (block_index, thread_index) = (digits(block, [2, 3]), digits(thread, [5, 2]));
            assert_eq!(
                row[..8],
                [is_valid, block, 360, 360, 12, 232, 232, block_index]
            );
            assert_eq!(
                row[8..],
                [thread, 30, 30, block_index, thread_index, 325, 325]
            );
        }
    }
}

/// Whether `ring` gives the right totals.
fn ring_is_right(launch: Launch, rounds: i32, bug: usize) -> bool {
    let blocks = launch.grid[0] as i32;
    let total = |block| (1..=rounds).map(|r| (block + r) % blocks * 1000 + r).sum();
    let expected: Vec<i32> = (0..blocks).map(total).collect();
    let slots = allocate(4 * expected.len());
    launch.results::<i32>(expected.len(), &[slots, rounds as usize, bug]) == expected
}

#[test]
fn data_crosses_a_grid_sync_and_only_there() {
    let _context = Context::new();
    for blocks in [2, 5] {
        let launch = load(GROUPS, "ring").sized(blocks, 40).cooperative();
        let right = [0, 1, 2].map(|bug| ring_is_right(launch, 100, bug));
        assert_eq!(right, [true, false, false]);
    }
}

#[test]
fn a_cooperative_grid_may_fill_the_card_and_no_more() {
    let _context = Context::new();
    let kernel = load(GROUPS, "ring").cooperative();
    let each = get(|n| cuOccupancyMaxActiveBlocksPerMultiprocessor(n, kernel.function, 256, 0));
    let limit = (each * get(|count| cuDeviceGetAttribute(count, MULTIPROCESSORS, 0))) as u32;
    assert_eq!(kernel.sized(limit + 1, 256).queue(&[0; 4]), 720);
    assert!(ring_is_right(kernel.sized(limit, 256), 3, 0));
}

#[test]
fn a_grid_sync_needs_a_cooperative_launch_and_every_block() {
    for (cooperative, bug, complaint) in [
        (false, 0, "needs a cooperative launch"),
        (true, 3, "only 2 of 3 blocks reach it"),
    ] {
        let context = Context::new();
        let mut launch = load(GROUPS, "ring").sized(3, 8);
        launch.cooperative = cooperative;
        assert_eq!(launch.queue(&[allocate(12), allocate(12), 2, bug]), 0);
        let (code, message) = context.fault();
        assert!(
            code == 719 && message.contains(complaint),
            "{code}: {message}"
        );
    }
}

#[test]
fn tiles_shuffle_vote_reduce_and_scan() {
    let _context = Context::new();
    let values: Vec<i32> = (0..96).map(|rank| rank * 37 % 101).collect();
    for size in [1, 8, 32] {
        let launch = load(GROUPS, "tiles").shaped([1, 1, 1], [6, 4, 4]);
        for (rank, row) in launch.results::<[i32; 14]>(96, &[size]).iter().enumerate() {
            let (tile, lane) = (&values[rank / size * size..][..size], rank % size);
            let or_own = |source: usize| *tile.get(source).unwrap_or(&tile[lane]);
            let expected = [
                lane as i32,
                (rank / size) as i32,
                (96 / size) as i32,
                tile[3 % size],
                or_own(lane.wrapping_sub(2)),
                or_own(lane + 1),
                tile[lane ^ (size / 2)],
                tile.iter().any(|&x| x > 95).into(),
                tile.iter().all(|&x| x > 5).into(),
                tile.iter().rev().fold(0, |bits, x| bits << 1 | (x % 2)),
                tile.iter().sum(),
                *tile.iter().max().unwrap(),
                *tile[..=lane].iter().min().unwrap(),
                tile[..lane].iter().sum(),
            ];
            assert_eq!(*row, expected, "thread {rank} in tiles of {size}");
        }
    }
}

#[test]
fn data_crosses_a_tile_sync_and_only_there() {
    let _context = Context::new();
    let run = |bug| {
        load(GROUPS, "pass_in_tile")
            .sized(1, 40)
            .results::<i32>(40, &[bug])
    };
    let expected: Vec<_> = (0..40).map(|i| i ^ 1).collect();
    assert_eq!(run(0), expected);
    assert_ne!(run(1), expected);
}

#[test]
fn a_warp_operation_does_not_stand_in_for_a_block_sync() {
    let _context = Context::new();
    let run = |bug| {
        load(GROUPS, "block_sum")
            .sized(1, 128)
            .results::<i32>(1, &[bug])
    };
    assert_eq!(run(0), [8128]);
    assert_ne!(run(1), [8128]);
}

#[test]
fn a_pipeline_needs_its_wait_the_right_depth_and_its_sync() {
    let _context = Context::new();
    let input: Vec<f32> = (0..160u8).map(f32::from).collect();
    let expected: Vec<_> = (0..160).map(|i| input[i ^ 31]).collect();
    let (launch, input) = (load(GROUPS, "pipeline").sized(1, 32), upload(&input));
    let right = [0, 1, 2, 3].map(|bug| launch.results::<f32>(160, &[input, 5, bug]) == expected);
    assert_eq!(right, [true, false, false, false]);
}

#[test]
fn tiles_copy_counted_elements() {
    let _context = Context::new();
    let input: Vec<f32> = (0..32u8).map(f32::from).collect();
    let expected: Vec<_> = (0..32).map(|i| input[i ^ 7]).collect();
    let launch = load(GROUPS, "copy_in_tiles").sized(1, 32);
    assert_eq!(launch.results::<f32>(32, &[upload(&input)]), expected);
}

#[test]
fn a_broken_promise_of_alignment_is_a_fault() {
    let context = Context::new();
    let launch = load(GROUPS, "pipeline").sized(1, 32);
    assert_eq!(launch.queue(&[allocate(128), allocate(256) + 4, 1, 0]), 0);
    let (code, message) = context.fault();
    assert!(
        code == 716 && message.contains("not aligned to 16"),
        "{code}: {message}"
    );
}
