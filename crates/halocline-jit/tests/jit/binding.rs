//! Calling kernels by name on `ndarray` arrays, against plain loops.

use halocline_jit::codegen::Stencil;
use halocline_jit::{Error, Pool};
use ndarray::{Array, Array1, Array2, Array3, ArrayD, Axis, ShapeBuilder, s};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::support::{Cold, allocations, assert_fails, lopsided, scale};

fn numbered(shape: (usize, usize)) -> Array2<f64> {
    Array::from_shape_fn(shape, |(row, column)| (100 * row + column) as f64)
}

/// `lopsided` with a weight of 2, on an array of zeros.
fn by_loop(u: &Array2<f64>) -> Array2<f64> {
    Array::from_shape_fn(u.dim(), |(row, column)| {
        if row >= 1 && column + 2 < u.ncols() {
            u[[row - 1, column]] + 2.0 * u[[row, column + 2]]
        } else {
            0.0
        }
    })
}

/// An array of `shape` whose axes lie in memory in any order, with any steps, and with gaps.
fn laid_out(shape: [usize; 3], (order, steps): ([usize; 3], [isize; 3])) -> Array3<f64> {
    let stored = order.map(|axis| shape[axis] * steps[axis].unsigned_abs());
    let back = [0, 1, 2].map(|axis| order.iter().position(|&at| at == axis).unwrap());
    Array3::zeros(stored)
        .permuted_axes(back)
        .slice_move(s![..;steps[0], ..;steps[1], ..;steps[2]])
}

#[test]
fn any_shape_and_strides_work_on_any_number_of_threads() {
    let stencil = Stencil::build("mixed", 3, |k| {
        let (u, out) = (k.load::<f64>("u"), k.load::<f64>("out"));
        k.store(
            "out",
            out + u.offset([1, -1, 0]) * u.shift(2, -1) + k.index(1).cast::<f64>(),
        );
    });
    let kernel = Cold::new().compile(&stencil.unwrap()).unwrap();
    let pools = [1, 2, 3].map(|threads| Pool::new(threads).unwrap());
    let layout = || {
        let order = prop_oneof![Just([0, 1, 2]), Just([0usize, 1, 2]).prop_shuffle()];
        (
            order,
            prop::array::uniform3(prop::sample::select(vec![1, 1, 1, -1, 2, -2])),
        )
    };
    let large = prop::sample::select(vec![
        [2, 2, 33000],
        [4, 400, 30],
        [37, 36, 35],
        [3, 35, 600],
    ]);
    let shape = prop_oneof![5 => [2..6usize, 2..6, 2..40], 1 => large];
    let config = ProptestConfig {
        cases: 60,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let result = TestRunner::new(config).run(
        &(shape, layout(), layout(), 0..3usize),
        |(shape, of_u, of_out, pool)| {
            let (mut u, mut out) = (laid_out(shape, of_u), laid_out(shape, of_out));
            u.iter_mut()
                .zip(0..)
                .for_each(|(cell, n)| *cell = f64::from(n % 1009));
            out.fill(0.5);
            let binding = kernel.bind().on(&pools[pool]).global_offset(&[0, 7, 0])?;
            binding.with("u", &u)?.with("out", &mut out)?.run()?;
            for ((i, j, k), &got) in out.indexed_iter() {
                let inside = i + 1 < shape[0] && j > 0 && k > 0;
                let wanted = if inside {
                    0.5 + u[[i + 1, j - 1, k]] * u[[i, j, k - 1]] + (j + 7) as f64
                } else {
                    0.5
                };
                prop_assert_eq!(got, wanted);
            }
            Ok(())
        },
    );
    result.unwrap();
}

#[test]
fn views_of_every_kind_are_arguments() -> Result<(), Error> {
    let kernel = Cold::new().compile(&lopsided())?;
    let mut step = kernel.bind().with("w", 2.0)?;

    // One row, broadcast with a stride of zero, into an array of dynamic rank.
    let row = Array1::range(0.0, 30.0, 1.0);
    let (u, mut out) = (
        row.broadcast((5, 30)).unwrap(),
        ArrayD::<f64>::zeros(vec![5, 30]),
    );
    step.call()
        .with("u", u)?
        .with("out", out.view_mut())?
        .run()?;
    assert_eq!(out, by_loop(&u.to_owned()).into_dyn());

    // Alternate columns of one array.
    let mut both = Array2::zeros((5, 60));
    let (mut even, mut odd) = both.multi_slice_mut((s![.., ..;2], s![.., 1..;2]));
    even.assign(&numbered((5, 30)));
    step.call()
        .with("u", &*even)?
        .with("out", &mut odd)?
        .run()?;
    assert_eq!(odd, by_loop(&numbered((5, 30))));

    // Writing a shared array copies it first.
    let mut out = Array2::<f64>::zeros((5, 30).f()).into_shared();
    let other_owner = out.clone();
    step.call().with("u", &even)?.with("out", &mut out)?.run()?;
    assert_eq!((out.view(), other_owner.sum()), (odd.view(), 0.0));
    Ok(())
}

#[test]
fn arguments_of_a_call_last_for_that_call() -> Result<(), Error> {
    let kernel = Cold::new().compile(&lopsided())?;
    let (u, mut out) = (numbered((4, 9)), Array2::<f64>::zeros((4, 9)));
    let mut step = kernel.bind().with("w", 2.0)?.with("u", &u)?;
    step.call().with("w", 0.0)?.with("out", &mut out)?.run()?;
    assert_eq!(out[[2, 3]], 103.0);
    step.call().with("out", &mut out)?.run()?;
    assert_eq!(out, by_loop(&u));

    let _never_run = step.call().with("out", &mut out)?;
    drop(out);
    assert_fails(step.run(), &["`out`", "missing"]);
    Ok(())
}

#[test]
fn a_bound_call_allocates_nothing() -> Result<(), Error> {
    let (kernel, pool) = (Cold::new().compile(&lopsided())?, Pool::new(2)?);
    for shape in [(4, 9), (300, 300)] {
        let (u, mut out) = (numbered(shape), Array2::<f64>::zeros(shape));
        let mut step = kernel.bind().on(&pool).with("u", &u)?;
        let mut call = || step.call().with("w", 2.0)?.with("out", &mut out)?.run();
        assert_eq!(allocations(|| call().unwrap()), 0);
        assert_eq!(out, by_loop(&u));
    }
    Ok(())
}

#[test]
fn a_call_inside_a_job_of_its_own_pool_runs_on_that_thread() -> Result<(), Error> {
    let (kernel, pool) = (Cold::new().compile(&scale(2.0))?, Pool::new(2)?);
    pool.run(&|_| {
        let (x, mut y) = (vec![1.0; 1 << 16], vec![0.0; 1 << 16]);
        let binding = kernel.bind().on(&pool).with("x", &x).unwrap();
        binding.with("y", &mut y).unwrap().run().unwrap();
        assert!(y.iter().all(|&cell| cell == 2.0));
    });
    Ok(())
}

#[test]
fn mistakes_name_the_argument_and_write_nothing() -> Result<(), Error> {
    let jit = Cold::new();
    let kernel = jit.compile(&lopsided())?;
    let (u, mut out) = (numbered((4, 9)), Array2::<f64>::zeros((4, 9)));
    let bind = || kernel.bind();

    assert_fails(
        bind().with("v", &u),
        &[
            "`lopsided`",
            "`v`",
            "u: &[f64; 2-D], out: &mut [f64; 2-D], w: f64",
        ],
    );
    assert_fails(
        bind().with("u", &u.mapv(|x| x as f32)),
        &["`u`", "is f32", "takes f64"],
    );
    assert_fails(bind().with("w", 2), &["`w`", "is i32", "takes f64"]);
    assert_fails(bind().with("w", &u), &["`w`", "takes a scalar"]);
    assert_fails(bind().with("u", 2.0), &["`u`", "takes an array"]);
    assert_fails(bind().with("u", u.row(0)), &["`u`", "1 axes", "takes 2"]);
    assert_fails(
        bind().with("u", &ArrayD::<f64>::zeros(vec![1; 5])),
        &["`u`", "5 axes"],
    );
    assert_fails(
        bind().region(&[0..1, 0..1, 0..1]),
        &["2 axes", "region has 3"],
    );
    assert_fails(
        bind().with("u", &u)?.with("out", &mut out)?.run(),
        &["`w`", "missing"],
    );

    let mut step = bind().with("w", 2.0)?.with("u", &u)?;
    assert_fails(
        step.call().with("out", &out)?.run(),
        &["`out`", "read-only"],
    );
    assert_fails(
        step.call().with("out", out.slice_mut(s![.., 1..]))?.run(),
        &["`out`", "[4, 8]", "`u`", "[4, 9]"],
    );
    let narrow = step
        .call()
        .with("u", u.slice(s![.., ..2]))?
        .with("out", out.slice_mut(s![.., ..2]))?;
    assert_fails(
        narrow.run(),
        &["`u`", "too small", "2 cells on axis 1", "spans 3"],
    );
    assert_fails(
        step.region(&[1..4, 0..8])?.with("out", &mut out)?.run(),
        &["`u`", "too small", "axis 1"],
    );

    let fixed = jit.compile_with_strides(&lopsided(), &[[0, 9, 1], [0, 10, 1]])?;
    let mut step = fixed.bind().with("w", 2.0)?.with("u", &u)?;
    assert_fails(
        step.call().with("out", &mut out)?.run(),
        &["`out`", "[9, 1]", "[10, 1]"],
    );
    assert_eq!(out.sum(), 0.0);
    Ok(())
}

#[test]
fn empty_arrays_and_single_rows_are_fine() -> Result<(), Error> {
    let copy = Stencil::build("copy", 2, |k| k.store("y", k.load::<u8>("x"))).unwrap();
    let kernel = Cold::new().compile_with_strides(&copy, &[[0, 1000, 1]; 2])?;
    for shape in [(0, 5), (5, 0), (1, 70)] {
        let (x, mut y) = (Array2::from_elem(shape, 7u8), Array2::<u8>::zeros(shape));
        kernel.bind().with("x", &x)?.with("y", &mut y)?.run()?;
        assert_eq!(x, y);
    }
    Ok(())
}

#[test]
fn staggered_shapes_and_coefficients_on_one_axis() -> Result<(), Error> {
    let stencil = Stencil::build("divergence", 2, |k| {
        let flux = k.load::<f64>("flux");
        let change = (flux.shift(1, 1) - flux) * k.load_along::<f64>("area", &[0]);
        k.store("change", k.load::<bool>("wet").select(change, 0.0));
    });
    let kernel = Cold::new().compile(&stencil.unwrap())?;
    let (flux, area) = (
        numbered((3, 21)).mapv(|x| x * x),
        Array1::from(vec![1.0, 2.0, 3.0]),
    );
    let wet = Array::from_shape_fn((3, 20), |(row, column)| (row + column) % 3 > 0);
    let mut change = Array2::<f64>::zeros((3, 20));
    let binding = kernel
        .bind()
        .region(&[0..3, 0..20])?
        .with("flux", &flux)?
        .with("area", &area)?;
    binding
        .with("wet", &wet)?
        .with("change", &mut change)?
        .run()?;
    let difference = &flux.slice(s![.., 1..]) - &flux.slice(s![.., ..20]);
    assert_eq!(
        change,
        difference * area.insert_axis(Axis(1)) * wet.mapv(f64::from)
    );
    Ok(())
}
