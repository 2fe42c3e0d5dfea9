//! Branches, loops, atomics and checked indexing.

use halocline_jit::Error;
use halocline_jit::codegen::kernel::{Atomic, Builder, Group};
use halocline_jit::codegen::{Expr, Integer};
use halocline_jit::cuda::tensor::SharedTensor;

use super::{Outcome, compile, noise, tensor, values};
use crate::support::assert_fails;

#[test]
fn branches_and_loops_carry_their_values() -> Outcome {
    let kernel = compile("control", |k| {
        let out = k.output::<i64>("out");
        let constant = Expr::<i64>::constant;
        k.grid().strided(out.len() / 5).for_each(|n| {
            let (_, collatz) = k.repeat_while(
                (n + 1, constant(0)),
                |(x, _)| x.ne(1),
                |(x, steps)| (k.branch((x % 2).eq(0), || x / 2, || x * 3 + 1), steps + 1),
            );
            // Each value is replaced by one that depends on the other.
            let [fibonacci, _] = k
                .range(0, n % 50)
                .fold_many([0, 1].map(constant), |[a, b], _| [b, a + b]);
            let stepped = k.range(-7, n % 20).step_by(n % 5 - 1).fold(0i64, |sum, i| {
                k.range(0, i).step_by(2).fold(sum + i, |sum, j| sum + i * j)
            });
            // A load happens where it is written, not where its value is used.
            let before = out.at(5 * n + 3);
            out.store(5 * n + 3, 7);
            out.store(5 * n + 4, before + out.at(5 * n + 3));
            (0i64..)
                .zip([collatz, fibonacci, stepped])
                .for_each(|(at, value)| out.store(5 * n + at, value));
        });
    });
    let mut out = tensor([100i64; 5 * 1000]);
    kernel
        .launch()
        .with("out", &mut out)?
        .grid([2, 2, 1])
        .block([7, 3, 2])
        .run()?;
    for (n, row) in (0i64..).zip(values(&out).chunks(5)) {
        let next = |&x: &i64| (x != 1).then(|| if x % 2 == 0 { x / 2 } else { 3 * x + 1 });
        let collatz = std::iter::successors(Some(n + 1), next).count() as i64 - 1;
        let fibonacci = (0..n % 50).fold((0, 1), |(a, b), _| (b, a + b)).0;
        let inner = |i: i64| i + (0..i).step_by(2).map(|j| i * j).sum::<i64>();
        let stepped = match n % 5 - 1 {
            step @ 1.. => (-7..n % 20).step_by(step as usize).map(inner).sum(),
            _ => 0,
        };
        assert_eq!(row, [collatz, fibonacci, stepped, 7, 107], "n = {n}");
    }
    Ok(())
}

const THREADS: usize = 300;

/// Every thread applies each operation to one element of the array that is named after `T`.
fn numeric_atomics<'k, T: Atomic>(k: Builder<'k>, x: Expr<'k, i32>) {
    let (out, x) = (k.output::<T>(&T::TYPE.to_string()), x.cast::<T>());
    out.atomic_add(0, x);
    out.atomic_min(1, x);
    out.atomic_max(2, x);
    // All that was swapped out, and what is left, add up to all that went in.
    out.atomic_add(4, out.exchange(3, x));
}

fn integer_atomics<'k, T: Atomic + Integer>(k: Builder<'k>, x: Expr<'k, i32>) {
    numeric_atomics::<T>(k, x);
    let (out, x) = (k.output::<T>(&T::TYPE.to_string()), x.cast::<T>());
    out.atomic_and(5, x | Expr::constant(0x70).cast());
    out.atomic_or(6, x & Expr::constant(0x135).cast());
    out.atomic_xor(7, x);
    let retry = |(_, seen)| {
        let found = out.compare_exchange(8, seen, seen + x);
        (found.ne(seen), found)
    };
    let _ = k.repeat_while(
        (Expr::constant(true), out.at(8)),
        |(failed, _)| failed,
        retry,
    );
}

#[test]
fn atomics_work_on_every_type_and_in_shared_memory() -> Outcome {
    let kernel = compile("atomics", |k| {
        let (block, bins, tickets) = (k.block(), k.shared::<u32>(4), k.output::<u32>("tickets"));
        block.strided(4).for_each(|bin| bins.store(bin, 0));
        block.sync();
        k.grid().strided(THREADS).for_each(|i| {
            let x = k.input::<i32>("x").at(i);
            integer_atomics::<i32>(k, x);
            integer_atomics::<u32>(k, x);
            integer_atomics::<i64>(k, x);
            integer_atomics::<u64>(k, x);
            numeric_atomics::<f32>(k, x);
            numeric_atomics::<f64>(k, x);
            k.output::<f64>("f64")
                .atomic_max(5, i.eq(7).select(f64::NAN, 1.0));
            bins.atomic_add(x & 3, 1);
            tickets.store(5 + tickets.fetch_add(4, 1), i.cast());
            k.fence();
        });
        block.sync();
        block
            .strided(4)
            .for_each(|bin| tickets.atomic_add(bin, bins.at(bin)));
    });
    let x: Vec<i32> = (0..THREADS)
        .map(|n| (noise(n) >> 54) as i32 - 400)
        .collect();
    let start = [0, 0, 0, 0, 0, -1, 0, 0, 0];
    macro_rules! tensors {
        ($($ty:ty),*) => { ($(tensor(start.map(|n: i32| n as $ty))),*) };
    }
    let (mut a, mut b, mut c, mut d, mut e, mut f) = tensors!(i32, u32, i64, u64, f32, f64);
    let (input, mut tickets) = (tensor(x.clone()), SharedTensor::<u32>::zeros(5 + THREADS)?);
    let launch = kernel
        .launch()
        .with("x", &input)?
        .with("tickets", &mut tickets)?;
    let launch = launch
        .with("i32", &mut a)?
        .with("u32", &mut b)?
        .with("i64", &mut c)?;
    launch
        .with("u64", &mut d)?
        .with("f32", &mut e)?
        .with("f64", &mut f)?
        .block([64, 1, 1])
        .run()?;

    let sum: i32 = x.iter().sum();
    let bitwise = [
        x.iter().fold(-1, |all, x| all & (x | 0x70)),
        x.iter().fold(0, |any, x| any | x & 0x135),
        x.iter().fold(0, |odd, x| odd ^ x),
        sum,
    ];
    macro_rules! check {
        ($($tensor:ident: $ty:ty, $add:expr, $integer:expr;)*) => {$(
            let (got, all) = (values(&$tensor), || x.iter().map(|&x| x as $ty));
            let zero = 0 as $ty;
            let wanted = [sum as $ty, all().fold(zero, <$ty>::min), all().fold(zero, <$ty>::max)];
            assert_eq!((&got[..3], $add(got[3], got[4])), (&wanted[..], sum as $ty));
            assert!(!$integer || got[5..] == bitwise.map(|n| n as $ty), "{got:?}");
        )*};
    }
    check! {
        a: i32, i32::wrapping_add, true;
        b: u32, u32::wrapping_add, true;
        c: i64, i64::wrapping_add, true;
        d: u64, u64::wrapping_add, true;
        e: f32, std::ops::Add::add, false;
        f: f64, std::ops::Add::add, false;
    }
    assert!(values(&f)[5].is_nan());
    let mut tickets = values(&tickets);
    let counts = [0, 1, 2, 3].map(|bin| x.iter().filter(|&&x| x & 3 == bin).count() as u32);
    assert_eq!(tickets[..4], counts);
    tickets[5..].sort_unstable();
    assert!(tickets[5..].iter().copied().eq(0..THREADS as u32));
    Ok(())
}

#[test]
fn an_index_out_of_range_is_skipped_and_reported_with_its_line() -> Outcome {
    let first_line = line!() + 3;
    let kernel = compile("indexed", |k| {
        let (x, y) = (k.input::<i32>("x"), k.output::<i32>("y"));
        let value = x.at(k.scalar::<i64>("load"));
        y.store(k.scalar::<i64>("store"), value + 1);
        y.atomic_add(k.scalar::<i64>("add"), 10);
    });
    let x = tensor([5, 6, 7]);
    let cases = [
        (
            [3, 0, 1],
            [1, 10],
            0,
            "index 3 is outside `x`, which has 3 elements",
        ),
        (
            [0, -1, 1],
            [0, 10],
            1,
            "index -1 is outside `y`, which has 2 elements",
        ),
        (
            [0, 0, 1 << 40],
            [6, 0],
            2,
            "index 1099511627776 is outside `y`",
        ),
    ];
    let launch = |[load, store, add]: [i64; 3]| {
        let launch = kernel
            .launch()
            .with("x", &x)?
            .with("load", load)?
            .with("store", store)?;
        Ok::<_, Error>(launch.with("add", add)?.grid([1; 3]).block([1; 3]))
    };
    for (indices, left, line, problem) in cases {
        let mut y = tensor([0, 0]);
        let place = format!("kernel `indexed`, {}:{}:", file!(), first_line + line);
        assert_fails(
            launch(indices)?.with("y", &mut y)?.run(),
            &[&place, problem],
        );
        assert_eq!(values(&y), left);
    }

    let mut y = tensor([0, 0]);
    launch([9, 0, 1])?.with("y", &mut y)?.queue()?;
    launch([8, 0, 1])?.with("y", &mut y)?.queue()?;
    assert_fails(kernel.finish(), &["index 9"]);
    launch([2, 0, 1])?.with("y", &mut y)?.run()?;
    // SAFETY: the three indices are in range.
    unsafe { launch([1, 0, 1])?.with("y", &mut y)?.queue_unchecked() }?;
    assert_eq!(values(&y), [7, 40]);
    let branches = |ptx: &str| ptx.matches(" bra ").count();
    assert!(branches(kernel.cubin()?.ptx()) > 0 && branches(kernel.unchecked_cubin()?.ptx()) == 0);
    Ok(())
}
