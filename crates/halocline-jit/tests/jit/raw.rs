//! The check, and running parts of a checked call.

use halocline_jit::codegen::{Stencil, Type, Value};
use halocline_jit::raw::{Array, Call, Region, Scratch};
use halocline_jit::{CpuKernel, Jit, Pool};

use crate::support::{Cold, allocations, assert_fails, assert_says, lopsided, panic_of};

/// 6 by 20 cells, in memory with a halo of one row before and two columns after.
const OWNED: Region = [0..1, 0..6, 0..20];
const ALLOCATED: Region = [0..1, -1..6, 0..22];
const STRIDES: [i64; 3] = [0, 22, 1];

fn at(row: i64, column: i64) -> usize {
    ((row + 1) * 22 + column) as usize
}

fn numbered() -> Vec<f64> {
    (0..7 * 22).map(f64::from).collect()
}

fn array(memory: &mut [f64]) -> Array {
    Array::new(memory.as_mut_ptr().cast(), Type::F64, ALLOCATED, STRIDES)
}

/// What `lopsided` gives on `numbered` with a weight of 1000.
fn expected(row: i64, column: i64) -> f64 {
    (at(row - 1, column) + 1000 * at(row, column + 2)) as f64
}

fn weight() -> [Value; 1] {
    [1000.0.into()]
}

#[test]
fn what_executors_share_is_send_and_sync() {
    fn shared<T: Send + Sync>() {}
    shared::<(Jit, CpuKernel, Call, Array, Pool)>();
}

#[test]
fn threads_run_disjoint_parts_and_nothing_else_is_written() {
    let jit = Cold::new();
    let pool = Pool::new(2).unwrap();
    for kernel in [
        jit.compile(&lopsided()),
        jit.compile_with_strides(&lopsided(), &[STRIDES; 2]),
    ] {
        let (mut u, mut out) = (numbered(), vec![-1.0; 7 * 22]);
        let arrays = [array(&mut u).read_only(), array(&mut out)];
        let call = kernel
            .unwrap()
            .check(&arrays, &weight(), OWNED, [0; 3])
            .unwrap();
        pool.run(&|me| {
            let part = [0..1, 3 * me as i64..3 * me as i64 + 3, 1..20];
            // SAFETY: the arrays are alive and the parts are disjoint.
            assert_eq!(allocations(|| unsafe { call.run(&part) }), 0);
        });
        for (row, column) in (-1..6).flat_map(|row| (0..22).map(move |column| (row, column))) {
            let inside = row >= 0 && (1..20).contains(&column);
            assert_eq!(
                out[at(row, column)],
                if inside { expected(row, column) } else { -1.0 }
            );
        }
    }
}

#[test]
fn the_check_names_what_is_wrong() {
    let kernel = Cold::new()
        .compile_with_strides(&lopsided(), &[STRIDES; 2])
        .unwrap();
    let (mut u, mut out) = (numbered(), numbered());
    let (first, good) = (
        u.as_mut_ptr().cast::<u8>(),
        [array(&mut u), array(&mut out)],
    );
    let check = |arrays: &[Array], region| kernel.check(arrays, &weight(), region, [0; 3]);
    let with_u = |u: Array| check(&[u, good[1].clone()], OWNED);
    let with_out = |out: Array| check(&[good[0].clone(), out], OWNED);
    check(&good, OWNED).unwrap();

    assert_fails(check(&good[..1], OWNED), &["takes 2 arrays, but 1"]);
    assert_fails(
        kernel.check(&good, &[], OWNED, [0; 3]),
        &["takes 1 scalars, but 0"],
    );
    assert_fails(
        kernel.check(&good, &[1f32.into()], OWNED, [0; 3]),
        &["`w`", "f32", "f64"],
    );
    assert_fails(
        check(&good, [0..1, -1..6, 0..20]),
        &["`u`", "axis 0", "-2..6", "-1..6"],
    );
    assert_fails(
        check(&good, [0..1, 0..6, 0..21]),
        &["`u`", "axis 1", "0..23", "0..22"],
    );
    assert_fails(
        check(&good, [0..1, 0..6, -1..20]),
        &["`u`", "axis 1", "-1..22"],
    );
    assert_fails(check(&good, [0..2, 0..6, 0..20]), &["`out`", "every axis"]);
    assert_fails(check(&good, [0..1, 0..6, 0..i64::MAX]), &["too far out"]);
    assert_fails(
        with_u(Array::new(first, Type::I64, ALLOCATED, STRIDES)),
        &["`u`", "i64"],
    );
    assert_fails(
        with_u(Array::new(first, Type::F64, ALLOCATED, [0, 23, 1])),
        &["[23, 1]", "[22, 1]"],
    );
    assert_fails(
        with_u(Array::new(first, Type::F64, ALLOCATED, [0, i64::MIN, 1])),
        &["too large"],
    );
    assert_fails(
        with_u(Array::new(
            first.wrapping_add(4),
            Type::F64,
            ALLOCATED,
            STRIDES,
        )),
        &["aligned"],
    );
    assert_fails(
        with_u(Array::scratch(Type::F64, STRIDES)),
        &["`u`", "at an offset"],
    );
    assert_fails(
        with_out(good[1].clone().read_only()),
        &["`out`", "read-only"],
    );
    assert_fails(
        with_out(good[0].clone()),
        &["`out`", "shares memory with `u`"],
    );
    assert_fails(
        Cold::new().compile_with_strides(&lopsided(), &[STRIDES]),
        &["takes 2 arrays"],
    );
}

#[test]
fn arrays_may_interleave_but_not_share_a_cell() {
    let kernel = Cold::new().compile(&lopsided()).unwrap();
    let mut memory = vec![0.0f64; 4 * 7 * 22];
    let start = memory.as_mut_ptr();
    let part = |skip, strides| {
        Array::new(
            start.wrapping_add(skip).cast(),
            Type::F64,
            ALLOCATED,
            strides,
        )
    };
    let check = |u, out| kernel.check(&[u, out], &weight(), OWNED, [0; 3]);
    check(part(0, [0, 44, 2]), part(1, [0, 44, 2])).unwrap();
    check(part(0, [0, 44, 1]), part(22, [0, 44, 1])).unwrap();
    assert_fails(
        check(part(0, [0, 44, 1]), part(21, [0, 44, 1])),
        &["shares memory"],
    );
    assert_fails(
        check(part(0, STRIDES), part(300, [0, 19, 1])),
        &["`out`", "two cells in one place"],
    );
}

#[test]
fn a_part_outside_the_checked_box_is_refused() {
    let kernel = Cold::new().compile(&lopsided()).unwrap();
    let (mut u, mut out) = (numbered(), numbered());
    let arrays = [array(&mut u), array(&mut out)];
    let mut call = kernel.check(&arrays, &weight(), OWNED, [0; 3]).unwrap();
    // SAFETY: the arrays are alive.
    let refusal = |call: &Call, part| panic_of(|| unsafe { call.run(&part) });
    for part in [
        [0..2, 0..6, 0..20],
        [0..1, -1..6, 0..20],
        [0..1, 0..6, 0..21],
    ] {
        assert_says(&refusal(&call, part), &["not inside the checked box"]);
    }
    // SAFETY: as above.
    unsafe { call.run(&[0..1, 9..9, 0..99]) };
    call.recheck(&arrays, &weight(), [0..1, 0..7, 0..20], [0; 3])
        .unwrap_err();
    assert_says(&refusal(&call, OWNED), &["not inside the checked box"]);
    assert_eq!(out, numbered());
}

#[test]
fn scratch_starts_at_each_part_and_must_fit() {
    let rows = [0, 32, 1];
    let kernel = Cold::new()
        .compile_with_strides(&lopsided(), &[STRIDES, rows])
        .unwrap();
    let mut u = numbered();
    let arrays = [array(&mut u), Array::scratch(Type::F64, rows)];
    let call = kernel.check(&arrays, &weight(), OWNED, [0; 3]).unwrap();
    // SAFETY: `u` is alive.
    let run =
        |scratch: &mut [Scratch]| unsafe { call.run_with_scratch(&[0..1, 2..4, 3..20], scratch) };

    let mut memory = [0.0; 32 + 17];
    run(&mut [Scratch::new(&mut memory)]);
    assert_eq!(
        [memory[0], memory[16], memory[17]],
        [expected(2, 3), expected(2, 19), 0.0]
    );
    assert_eq!([memory[32], memory[48]], [expected(3, 3), expected(3, 19)]);

    assert_says(
        &panic_of(|| run(&mut [Scratch::new(&mut memory[1..])])),
        &["does not fit"],
    );
    let mut words = [0u64; 99];
    let misaligned = &mut bytemuck::cast_slice_mut::<_, u8>(&mut words)[1..];
    assert_says(
        &panic_of(|| run(&mut [Scratch::new(misaligned)])),
        &["does not fit"],
    );
    assert_says(&panic_of(|| run(&mut [])), &["number of scratch arrays"]);
}

#[test]
fn many_arrays_and_global_indices() {
    for count in [255, 300] {
        let stencil = Stencil::build("many", 1, |k| {
            let inputs = (0..count).map(|n| k.load::<i32>(&format!("in{n}")));
            k.store("out", inputs.fold(k.index(0), |sum, x| sum + x));
        });
        let jit = Cold::with(halocline_jit::Compiler::gcc().flag("-O0"));
        let kernel = jit.compile(&stencil.unwrap()).unwrap();
        let mut memory: Vec<[i32; 3]> = (0..=count).map(|n| [n; 3]).collect();
        let describe = |cells: &mut [i32; 3]| {
            Array::new(
                cells.as_mut_ptr().cast(),
                Type::I32,
                [0..1, 0..1, -1..2],
                [0, 0, 1],
            )
        };
        let arrays: Vec<_> = memory.iter_mut().map(describe).collect();
        let call = kernel
            .check(&arrays, &[], [0..1, 0..1, -1..2], [0, 0, 50])
            .unwrap();
        // SAFETY: the arrays are alive.
        let allocated = allocations(|| unsafe { call.run(&[0..1, 0..1, 0..2]) });
        assert_eq!(allocated, usize::from(count >= 256));
        let sum = count * (count - 1) / 2;
        assert_eq!(memory[count as usize], [count, sum + 50, sum + 51]);
    }
}
