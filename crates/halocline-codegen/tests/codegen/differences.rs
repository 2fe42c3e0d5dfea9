use halocline_codegen::difference::*;
use halocline_codegen::{Error, Expr, Interpreter, Stencil};

type Operator = for<'k> fn(Expr<'k, f64>, usize, usize) -> Expr<'k, f64>;

/// The operator's result at cell 0 of the samples of `f`.
fn applied(operator: Operator, order: usize, f: impl Fn(f64) -> f64) -> f64 {
    let stencil =
        Stencil::build("d", 1, |k| k.store("v", operator(k.load("u"), 0, order))).unwrap();
    Interpreter::new(&stencil).cell([0; 3], &[], |_, at| f(at[2].into()).into())[0].to_f64()
}

#[test]
fn each_operator_is_exact_on_polynomials_below_its_order() {
    // The operator, the derivative that it takes, and where.
    let operators: [(Operator, i32, f64); 6] = [
        (derivative, 1, 0.0),
        (second_derivative, 2, 0.0),
        (forward_derivative, 1, 0.5),
        (backward_derivative, 1, -0.5),
        (forward_mean, 0, 0.5),
        (backward_mean, 0, -0.5),
    ];
    for (operator, times, at) in operators {
        for order in [2, 4, 6, 8, 12] {
            for power in 0..order as i32 + times {
                let falling: i32 = (0..times).map(|i| power - i).product();
                let exact = f64::from(falling) * (at + 0.7f64).powi(power - times);
                let got = applied(operator, order, |x| (x + 0.7).powi(power));
                assert!(
                    (got - exact).abs() < 1e-7,
                    "order {order}, power {power}: {got} {exact}"
                );
            }
        }
    }
}

#[test]
fn usual_weights_are_correctly_rounded() {
    let eighth = [
        -205.0 / 72.0,
        8.0 / 5.0,
        -1.0 / 5.0,
        8.0 / 315.0,
        -1.0 / 560.0,
    ];
    assert_eq!(second_derivative_weights(8).unwrap(), eighth);
    assert_eq!(derivative_weights(4).unwrap(), [2.0 / 3.0, -1.0 / 12.0]);
    assert_eq!(
        staggered_derivative_weights(4).unwrap(),
        [9.0 / 8.0, -1.0 / 24.0]
    );
    assert_eq!(
        staggered_mean_weights(4).unwrap(),
        [9.0 / 16.0, -1.0 / 16.0]
    );
}

#[test]
fn the_highest_order_is_spectrally_accurate() {
    let got = applied(second_derivative, 256, |x| (2.0 * x).cos());
    assert!((got + 4.0).abs() < 1e-12, "{got}");
}

#[test]
fn bad_orders_are_errors() {
    for order in [0, 3, 258, usize::MAX] {
        let built = Stencil::build("d", 2, |k| {
            k.store("v", laplacian(k.load::<f32>("u"), order))
        });
        assert_eq!(built.unwrap_err(), Error::Order(order));
    }
}
