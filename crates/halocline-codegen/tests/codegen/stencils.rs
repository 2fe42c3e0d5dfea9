use halocline_codegen::{Builder, Error, Interpreter, Stencil, Value, laplacian};

fn error(body: impl for<'k> FnOnce(Builder<'k>)) -> Error {
    Stencil::build("bad", 2, body).unwrap_err()
}

#[test]
fn footprints_follow_from_the_reads() {
    let stencil = Stencil::build("s", 2, |k| {
        let (u, c) = (k.load::<f64>("u"), k.load_along::<f64>("c", &[1]));
        let _unused = k.load::<f64>("unused");
        k.store("v", (c * laplacian(u, 2)).shift(0, 2));
    })
    .unwrap();
    let [c, u, v] = stencil.arrays() else {
        panic!("{:?}", stencil.arrays())
    };
    assert_eq!(c.footprint().offsets(), [[0; 3]]);
    assert_eq!(
        (u.footprint().low(), u.footprint().high()),
        ([0, 0, 1], [0, 3, 1])
    );
    assert!(u.footprint().has_corners() && v.is_written() && !v.is_read());
}

#[test]
fn equal_subexpressions_are_computed_once() {
    let stencil = Stencil::build("s", 1, |k| {
        let square = || k.load::<f32>("u") * k.load::<f32>("u");
        k.store("v", square() + square());
    });
    assert_eq!(stencil.unwrap().operations(), 2);
}

#[test]
fn mistakes_are_errors() {
    let u = || "u".to_owned();
    assert_eq!(error(|_| ()), Error::NoStores);
    assert_eq!(
        error(|k| k.store("v", k.index(2))).to_string(),
        "there is no axis 2 on a grid of 2 axes (they count from 0)"
    );
    assert_eq!(
        error(|k| k.store("u", k.load::<u8>("u").shift(0, 1))),
        Error::InPlaceOffset(u())
    );
    assert_eq!(
        error(|k| k.store("v", k.load::<u8>("u").shift(0, 99).shift(0, 99))),
        Error::Reach(198)
    );
    assert_eq!(
        error(|k| k.store("u", k.scalar::<u8>("u"))),
        Error::NameConflict(u())
    );
    assert_eq!(
        error(|k| k.store("u", k.load_along::<u8>("u", &[0]))),
        Error::NameConflict(u())
    );
    assert_eq!(
        error(|k| (0..2).for_each(|a| k.store("u", k.index(a)))),
        Error::StoredTwice(u())
    );
    assert_eq!(
        error(|k| k.store("u", k.load::<f32>("u").cast::<f64>())).to_string(),
        "`u` is used as f32 and as f64"
    );
    assert_eq!(
        Stencil::build("s", 4, |_| ()).unwrap_err(),
        Error::Dimensions(4)
    );
}

#[test]
fn retargeting_drops_unused_arguments_and_validates() {
    let both = Stencil::build("s", 1, |k| {
        k.store("a", k.load::<f64>("u").shift(0, 1));
        k.store("b", k.load::<f64>("w") * k.scalar::<f64>("p"));
    })
    .unwrap();
    let in_place = both
        .retarget(|name| (name == "b").then(|| "w".to_owned()))
        .unwrap();
    assert_eq!((in_place.arrays().len(), in_place.scalars().len()), (1, 1));
    let racy = both.retarget(|name| (name == "a").then(|| "u".to_owned()));
    assert_eq!(racy.unwrap_err(), Error::InPlaceOffset("u".to_owned()));
}

#[test]
fn operations_are_total() {
    let stencil = Stencil::build("s", 1, |k| {
        let (least, nan) = (k.scalar::<i32>("least"), k.scalar::<f64>("nan"));
        k.store("a", least / -1);
        k.store("b", least / 0);
        k.store("c", least % 0);
        k.store("d", least >> 33);
        k.store("e", nan.cast::<i32>());
        k.store("f", (least.cast::<f32>() * -4.0).cast::<i32>());
        k.store(
            "g",
            (nan.min(1.0).is_nan() & (least.cast::<f64>()).max(nan).is_nan()).cast::<i32>(),
        );
    })
    .unwrap();
    let scalars = [i32::MIN.into(), f64::NAN.into()];
    let got = Interpreter::new(&stencil).cell([0; 3], &scalars, |_, _| unreachable!());
    assert_eq!(
        got,
        [i32::MIN, 0, i32::MIN, i32::MIN / 2, 0, i32::MAX, 1].map(Value::from)
    );
}
