//! Huge and deep programs give a result or an error, even on a thread with a small stack.

use halocline_codegen::kernel::{Builder, MAX_NESTING};
use halocline_codegen::{
    COptions, CudaOptions, Error, Expr, Interpreter, Kernel, MAX_OPERATIONS, Stencil, laplacian,
};

fn on_a_stack_of(kib: usize, test: fn()) {
    let thread = std::thread::Builder::new().stack_size(kib << 10);
    thread.spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_very_deep_expression_needs_no_stack() {
    on_a_stack_of(64, || {
        let chain = |depth| {
            Stencil::build("deep", 1, |k| {
                let chain = (0..depth).fold(k.load::<f64>("u"), |x, _| x + 1.0);
                k.store("v", chain.shift(0, 1));
            })
        };
        assert_eq!(chain(100_000).unwrap_err(), Error::Operations(100_000));
        let stencil = chain(MAX_OPERATIONS).unwrap();
        let got = Interpreter::new(&stencil).cell([0; 3], &[], |_, at| f64::from(at[2]).into());
        assert_eq!(got, [(MAX_OPERATIONS as f64 + 1.0).into()]);
        let kernel = Kernel::build("deep", |k| {
            let cells = ["u", "v"].map(|name| k.output::<f64>(name).cell(0, [0, 0, 1]));
            k.update(&stencil, &cells, &[], [0; 3]);
        });
        for source in [
            stencil.to_c(&COptions::new()),
            stencil.to_cuda(&CudaOptions::new()).unwrap(),
            kernel.unwrap().to_cuda(&CudaOptions::new()).unwrap(),
        ] {
            assert!(source.lines().all(|line| line.len() < 250));
        }
    });
}

#[test]
fn a_runaway_expression_is_an_error() {
    let runaway = Stencil::build("runaway", 1, |k| {
        k.store("v", (0..2_000_000).fold(k.load::<f64>("u"), |x, _| -x))
    });
    assert_eq!(runaway.unwrap_err(), Error::TooLarge);
}

/// Shifts copy their whole operand, so building on to the limit on expressions takes minutes.
#[test]
fn composed_differences_fail_as_soon_as_one_is_too_large() {
    let composed = Stencil::build("composed", 3, |k| {
        k.store(
            "v",
            (0..200).fold(k.load::<f64>("u"), |x, _| laplacian(x, 2)),
        )
    });
    let Err(Error::Operations(operations)) = composed else {
        panic!("{composed:?}");
    };
    assert!(operations < 2 * MAX_OPERATIONS, "{operations}");
}

/// `depth` branches or loops of one kind, each inside the last.
fn nest(k: Builder<'_>, kind: usize, depth: usize) {
    let x = k.output::<i32>("x");
    let (inner, holds) = (|| nest(k, kind, depth - 1), k.scalar::<bool>("holds"));
    match kind {
        _ if depth == 0 => x.store(0, 1),
        0 => k.when(holds, inner),
        1 => k.branch(holds, || (), inner),
        2 => k.range(0, x.len()).for_each(|_| inner()),
        _ => k.repeat_while((), |()| Expr::constant(true), |()| inner()),
    }
}

#[test]
fn nesting_has_a_limit_that_ends_a_runaway_recursion() {
    on_a_stack_of(512, || {
        for kind in 0..4 {
            // A `repeat_while` takes two levels.
            let most = MAX_NESTING / if kind == 3 { 2 } else { 1 };
            let build = |depth| Kernel::build("nested", |k| nest(k, kind, depth));
            build(most).unwrap().to_cuda(&CudaOptions::new()).unwrap();
            for depth in [most + 1, 100_000] {
                let error = build(depth).unwrap_err().to_string();
                assert!(error.starts_with(file!()), "{error}");
                assert!(error.ends_with("nest more than 128 deep"), "{error}");
            }
        }
    });
}
