//! Loading and launching: parameters, arithmetic, shared memory, attributes and limits.

use bytemuck::bytes_of;

use crate::driver::*;

const INVALID_VALUE: i32 = 1;
const MAX_THREADS: i32 = 0;
const STATIC_SHARED: i32 = 1;
const MAX_DYNAMIC_SHARED: i32 = 8;

fn attribute(kernel: Launch, attribute: i32) -> i32 {
    get(|value| cuFuncGetAttribute(value, attribute, kernel.function))
}

#[test]
fn kernels_take_pointers_scalars_and_structs() {
    let _context = Context::new();
    let (x, y) = (upload(&[1f32, 2.0, 3.0]), allocate(3 * 8));
    let affine = [bytes_of(&2f32), &[0; 4], bytes_of(&0.25f64)].concat();
    let arguments = [bytes_of(&y), &[3], &affine, bytes_of(&x)];
    assert_eq!(
        load(PLAIN, "affine").sized(1, 32).queue_bytes(&arguments),
        0
    );
    assert_eq!(download::<f64>(y, 3), [2.25, 4.25, 6.25]);
}

#[test]
fn arithmetic_is_exact_and_never_fused_unasked() {
    let _context = Context::new();
    let tiny = 2f64.powi(-30);
    let x = upload(&[1.0 + tiny, 1.0 - tiny, -1.0, 2.0, 0.0]);
    let results = load(PLAIN, "arithmetic").results::<u64>(10, &[x]);
    let expected = [
        0.0,
        -tiny * tiny,
        (1.0 + tiny).sqrt(),
        2f32.sqrt().into(),
        -0.0,
        -1.0,
        (-1f32).to_bits().into(),
        i32::MAX.into(),
        -7.0,
        1024.0 + 4.0 + 31.0,
    ];
    assert_eq!(results, expected.map(f64::to_bits));
}

#[test]
fn atomics_see_every_thread_once() {
    let _context = Context::new();
    let (out, sum) = (upload(&[0i64; 7]), upload(&[0f64]));
    assert_eq!(load(PLAIN, "atomics").sized(4, 25).queue(&[out, sum]), 0);
    assert_eq!(download::<i64>(out, 7), [4950, -99, 99, 255, 100, 7, 1]);
    assert_eq!(download::<f64>(sum, 1), [50.0]);
}

#[test]
fn launches_are_stream_work() {
    let _context = Context::new();
    let (x, mut increment) = (
        upload(&[0i32; 1024]),
        load(PLAIN, "increment").sized(8, 128),
    );
    assert_eq!(cuCtxSynchronize(), 0);
    increment.stream = get(|stream| cuStreamCreate(stream, 1));
    (0..1000).for_each(|_| assert_eq!(increment.queue(&[x]), 0));
    assert_eq!(download::<i32>(x, 1024), [0; 1024]);
    assert_eq!(cuStreamSynchronize(increment.stream), 0);
    assert_eq!(download::<i32>(x, 1024), [1000; 1024]);
}

#[test]
fn data_crosses_a_block_barrier_in_any_direction_and_only_there() {
    let _context = Context::new();
    let kernel = load(PLAIN, "pass_in_block").sized(3, 96);
    for source in [0, 1, 95, -1, -95, -32] {
        let from = |i: i32| {
            if source >= 0 {
                source
            } else {
                (i + 96 + source) % 96
            }
        };
        let expected: Vec<_> = (0..288).map(|i| i / 96 * 96 + from(i % 96)).collect();
        let run = |bug| kernel.results::<i32>(288, &[source as usize, bug]);
        assert_eq!(run(0), expected);
        assert_ne!(run(1), expected, "source {source}");
    }
}

#[test]
fn warp_shuffles_and_counting_barriers_work_without_headers() {
    let _context = Context::new();
    let results = load(PLAIN, "count_and_sum")
        .sized(1, 64)
        .results::<i32>(2, &[]);
    assert_eq!(results, [496_022, 1_520_022]);
}

#[test]
fn large_dynamic_shared_memory_must_be_asked_for() {
    let _context = Context::new();
    let kernel = load(PLAIN, "reverse").sized(1, 50).shared(160_000);
    assert_eq!(attribute(kernel, STATIC_SHARED), 32);
    assert_eq!(attribute(kernel, MAX_DYNAMIC_SHARED), 49_152 - 32);
    assert_eq!(kernel.queue(&[0, 0]), INVALID_VALUE);

    let ask = |bytes| cuFuncSetAttribute(kernel.function, MAX_DYNAMIC_SHARED, bytes);
    assert_eq!([ask(227 << 10), ask(160_000)], [INVALID_VALUE, 0]);
    let expected: Vec<_> = (0..20_000).rev().map(|i| f64::from(i) + 0.5).collect();
    assert_eq!(kernel.results::<f64>(20_000, &[20_000]), expected);
}

#[test]
fn occupancy_follows_threads_and_shared_memory() {
    let _context = Context::new();
    let function = load(PLAIN, "reverse").function;
    let blocks = |threads, bytes| {
        get(|blocks| cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, bytes))
    };
    let found = [
        blocks(1024, 0),
        blocks(257, 0),
        blocks(1, 0),
        blocks(32, 40_000),
    ];
    assert_eq!(found, [2, 7, 32, 5]);
}

#[test]
fn launches_past_the_limits_are_refused_and_harm_nothing() {
    let context = Context::new();
    let (kernel, one) = (load(FAULTY, "trap"), [1, 1, 1]);
    let queue = |grid, block| kernel.shaped(grid, block).queue(&[0, 5000]);
    for grid in [[0, 1, 1], [1 << 31, 1, 1], [1, 65_536, 1], [1, 1, 65_536]] {
        assert_eq!(queue(grid, one), INVALID_VALUE, "{grid:?}");
    }
    for block in [[1, 0, 1], [1025, 1, 1], [1, 1, 65], [32, 32, 2]] {
        assert_eq!(queue(one, block), INVALID_VALUE, "{block:?}");
    }
    assert_eq!(
        [queue([70_000, 2, 2], one), queue([1, 65_535, 1], one)],
        [0, 0]
    );
    assert_eq!(queue(one, [4, 4, 64]), 0);

    let bounded = load(PLAIN, "increment");
    assert_eq!(attribute(bounded, MAX_THREADS), 128);
    assert_eq!(attribute(bounded, STATIC_SHARED), 0);
    assert_eq!(bounded.sized(1, 129).queue(&[0]), INVALID_VALUE);
    assert_eq!(context.fault(), (0, String::new()));
}

#[test]
fn bad_modules_and_names_are_errors() {
    let _context = Context::new();
    assert_eq!(try_load(PLAIN, "missing").unwrap_err(), 500);
    let broken = "#error this module is broken on purpose";
    assert_eq!(try_load(broken, "k").unwrap_err(), 200);
}
