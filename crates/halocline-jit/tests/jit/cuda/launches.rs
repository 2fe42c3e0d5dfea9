//! Arguments, shapes and streams of a launch.

use halocline_jit::codegen::kernel::Group;
use halocline_jit::codegen::{Kernel, Type};
use halocline_jit::cuda::tensor::{Device, Host, SharedTensor};
use halocline_jit::cuda::{CudaKernel, View};

use super::{Outcome, compile, jit, tensor, values};
use crate::support::{assert_fails, lopsided, scale};

/// Its names are only names.
fn axpy() -> CudaKernel {
    compile("a x + y */", |k| {
        let (x, y) = (k.input::<f64>("int"), k.output::<f64>("*/ #include <x>"));
        k.grid()
            .strided(y.len())
            .for_each(|i| y.store(i, k.scalar::<f64>("ü") * x.at(i) + y.at(i)));
    })
}

const Y: &str = "*/ #include <x>";

#[test]
fn wrong_arguments_and_shapes_launch_nothing() -> Outcome {
    let kernel = axpy();
    let (x, mut y, narrow) = (tensor([1.0, 2.0]), tensor([10.0, 20.0]), tensor([1.0f32]));
    let start = || kernel.launch().with("int", &x)?.with("ü", 2.0);
    assert_fails(
        start()?.with("z", 1.0),
        &["`z`", "no such argument", "\"int\""],
    );
    assert_fails(start()?.with("int", &narrow), &["`int`", "f32", "f64"]);
    assert_fails(start()?.with("ü", 1), &["`ü`", "i32", "f64"]);
    assert_fails(start()?.with("ü", &x), &["`ü`", "a scalar f64"]);
    assert_fails(start()?.shared("int", 4), &["`int`", "an array of f64"]);
    assert_fails(start()?.with(Y, &y), &["&mut"]);
    assert_fails(start()?.run(), &[Y, "missing"]);
    assert_fails(
        start()?.with(Y, &mut y)?.grid([1, 70_000, 1]).run(),
        &["70000", "65535"],
    );
    assert_fails(
        start()?.with(Y, &mut y)?.grid([0, 1, 1]).run(),
        &["[0, 1, 1]"],
    );
    assert_fails(
        start()?.with(Y, &mut y)?.block([64, 32, 1]).run(),
        &["2048 threads", "1024"],
    );
    let unwritten = SharedTensor::<f64>::new(2)?;
    assert!(
        start()?
            .with("int", &unwritten)?
            .with(Y, &mut y)?
            .run()
            .is_err()
    );
    assert_eq!(values(&y), [10.0, 20.0]);

    start()?.with(Y, &mut y)?.at_most_blocks(1).run()?;
    assert_eq!(values(&y), [12.0, 24.0]);
    Ok(())
}

#[test]
fn tensors_with_no_axes_or_no_elements_are_arguments_too() -> Outcome {
    let kernel = axpy();
    for shape in [&[][..], &[0], &[0, 5]] {
        let ones = vec![1.0; shape.iter().product()];
        let (x, mut y) = (
            SharedTensor::from_slice(shape, &ones)?,
            SharedTensor::from_slice(shape, &ones)?,
        );
        kernel
            .launch()
            .with("int", &x)?
            .with("ü", 2.0)?
            .with(Y, &mut y)?
            .run()?;
        assert_eq!(
            (y.shape().dims(), values(&y)),
            (shape, vec![3.0; ones.len()])
        );
    }
    Ok(())
}

#[test]
fn the_default_grid_fills_the_card() -> Outcome {
    let kernel = compile("count", |k| {
        k.block()
            .leader(|| k.output::<u32>("blocks").atomic_add(0, 1))
    });
    let resident = |threads| kernel.launch().block([threads, 1, 1]).resident_blocks();
    assert!(resident(128)? > resident(512)?);
    let mut blocks = tensor([0u32]);
    kernel
        .launch()
        .with("blocks", &mut blocks)?
        .block([512, 1, 1])
        .run()?;
    assert_eq!(values(&blocks), [resident(512)?]);
    Ok(())
}

/// The emulator runs a stream's work only when something waits for it, so a missing fence shows.
#[test]
fn launches_on_different_streams_keep_their_order_and_copy_nothing_back() -> Outcome {
    let jit = jit();
    let (gpu, triple) = (jit.device(), jit.compile_stencil(&scale(3.0))?);
    let streams = [gpu.new_stream()?, gpu.new_stream()?];
    let (mut a, mut b) = (tensor([1.0; 500]), SharedTensor::<f64>::new(500)?);
    for round in 0..4 {
        // The first must wait for the last round's reader of `b`, and the second for its writer.
        triple
            .launch()
            .with("x", &a)?
            .with("y", &mut b)?
            .on(&streams[round % 2])
            .queue()?;
        triple
            .launch()
            .with("x", &b)?
            .with("y", &mut a)?
            .on(&streams[1 - round % 2])
            .queue()?;
    }
    // A reader that is still queued sees the old values, and outlives its kernel's handle.
    triple
        .launch()
        .with("x", &a)?
        .with("y", &mut b)?
        .on(&streams[0])
        .queue()?;
    a.fill(gpu, 0.0)?;
    drop(triple);
    assert_eq!((a.transfers().count(), b.transfers().count()), (1, 0));
    assert!(!b.is_current(&Host));
    assert_eq!(values(&b), [3f64.powi(9); 500]);
    Ok(())
}

#[test]
fn threads_share_a_kernel() -> Outcome {
    let sum = Kernel::build("sum", |k| {
        let (x, copy) = (k.input::<i64>("x"), k.scratch::<i64>(100));
        k.block().strided(100).for_each(|i| copy.store(i, x.at(i)));
        k.block().sync();
        let ours = k
            .block()
            .strided(100)
            .fold(0i64, |sum, i| sum + copy.at(99 - i));
        k.output("sum").store(0, k.block().sum(ours));
    })?;
    let sum = jit().compile(&sum)?;
    let total = |n: i64| {
        let (x, mut out) = (tensor([n; 100]), tensor([0i64]));
        sum.launch()
            .with("x", &x)?
            .with("sum", &mut out)?
            .grid([1; 3])
            .run()?;
        Ok::<_, halocline_jit::Error>(values(&out)[0])
    };
    let totals = std::thread::scope(|scope| {
        [1, 2, 3]
            .map(|n| scope.spawn(move || total(n).unwrap()))
            .map(|it| it.join().unwrap())
    });
    assert_eq!(totals, [100, 200, 300]);
    Ok(())
}

#[test]
fn a_stencil_cannot_leave_its_memory() -> Outcome {
    let jit = jit();
    let (general, fixed) = (
        jit.compile_stencil(&lopsided())?,
        jit.compile_stencil_with_strides(&lopsided(), &[[0, 8, 1]; 2])?,
    );
    let u = SharedTensor::from_slice((3, 4), &(0..12).map(f64::from).collect::<Vec<_>>())?;
    let mut out = SharedTensor::<f64>::zeros((3, 4))?;
    let start = || general.launch().with("u", &u)?.with("w", 100.0);
    let laid_out = |first, strides| View::from(&u).layout(first, [0..1, 0..3, 0..4], strides);

    assert_fails(start()?.with("out", &out), &["`out`", "&mut"]);
    assert_fails(start()?.run(), &["`out`", "missing"]);
    assert_fails(
        start()?.with("out", &mut out)?.with("w", 1.0f32)?.run(),
        &["`w`", "f32"],
    );
    assert_fails(
        start()?
            .with("out", View::from(&mut out).cast(Type::F64))?
            .run(),
        &["1 axes", "takes 2"],
    );
    assert_fails(
        start()?.with("out", &mut out)?.region(&[0..3, 0..2])?.run(),
        &["`u`", "too small", "-1..3"],
    );
    assert_fails(start()?.region(&[1..2, 0..3, 0..2]), &["2 axes", "has 3"]);
    assert_fails(start()?.raw_region([1..2, 0..3, 0..2]), &["2 axes", "0..1"]);
    assert_fails(
        start()?
            .with("out", &mut out)?
            .with("u", laid_out(0, [0, 4, 1]))?
            .run(),
        &["needs a region"],
    );
    for (first, strides, spans) in [
        (1, [0, 4, 1], "1..=12"),
        (7, [0, -4, 1], "-1..=10"),
        (0, [0, i64::MAX, 1], "0..="),
    ] {
        let launch = start()?
            .with("out", &mut out)?
            .with("u", laid_out(first, strides))?;
        assert_fails(
            launch.region(&[1..3, 0..2])?.run(),
            &["`u`", spans, "memory has 12"],
        );
    }
    let folded = View::from(&mut out).layout(0, [0..1, 0..3, 0..4], [0, 1, 1]);
    assert_fails(
        start()?.with("out", folded)?.region(&[1..3, 0..2])?.run(),
        &["two cells in one place"],
    );
    assert_fails(
        fixed
            .launch()
            .with("u", &u)?
            .with("w", 1.0)?
            .with("out", &mut out)?
            .run(),
        &["[4, 1]", "compiled for [8, 1]"],
    );
    start()?
        .with("out", &mut out)?
        .region(&[1..1, 0..2])?
        .run()?;
    assert_eq!(values(&out), [0.0; 12]);

    start()?.with("out", &mut out)?.run()?;
    assert_eq!(
        values(&out)[4..10],
        [600.0, 701.0, 0.0, 0.0, 1004.0, 1105.0]
    );
    // Rows in reverse.
    start()?
        .with("out", &mut out)?
        .with("u", laid_out(8, [0, -4, 1]))?
        .region(&[1..2, 0..2])?
        .run()?;
    assert_eq!(values(&out)[4..6], [608.0, 709.0]);
    Ok(())
}

#[test]
fn a_tensor_whose_buffer_was_swapped_for_a_shorter_one_is_refused() -> Outcome {
    let jit = jit();
    let (gpu, double) = (jit.device(), jit.compile_stencil(&scale(2.0))?);
    let (mut sound, mut short) = (tensor([1.0; 4096]), tensor([1.0; 4096]));
    *short.read_write(gpu)? = gpu.allocate(1)?;
    let says = ["holds 1 elements but must hold 4096"];
    let launch = || double.launch();
    assert_fails(
        launch().with("x", &sound)?.with("y", &mut short)?.run(),
        &says,
    );
    assert_fails(
        launch().with("x", &short)?.with("y", &mut sound)?.run(),
        &says,
    );
    Ok(())
}
