//! Stale data, and answers that could depend on the rank.

use halocline_codegen::laplacian;
use halocline_sim::{Boundary, Options, Sim};
use ndarray::{Array2, s};

use crate::{on_ranks, rough, whole};

#[test]
fn each_write_costs_one_exchange_and_no_more() {
    let run = |ranks| {
        on_ranks(ranks, |world| {
            let mut sim = Sim::new(world, [12, 9])?;
            let [a, b, c] = ["a", "b", "c"].map(|name| sim.field::<f64>(name, Boundary::Mirror));
            let to_b = sim.step("b", |s| s.set(b, laplacian(s.get(a), 2)));
            let to_c = sim.step("c", |s| s.set(c, laplacian(s.get(a), 2)));
            sim.fill(a, rough)?;
            sim.run(&to_b, 1)?;
            sim.run(&to_c, 1)?;
            sim.fill(a, |[i, j]| rough([j, i]))?;
            sim.run(&to_c, 1)?;
            Ok((sim.counters().exchanges, whole(&sim, b)?, whole(&sim, c)?))
        })
        .remove(0)
    };
    let ((_, b, c), split) = (run(1), run(2));
    assert_ne!(b, c);
    assert_eq!(split, (2, b, c));
}

#[test]
fn a_constant_mask_is_exchanged_once() {
    on_ranks(2, |world| {
        let mut sim = Sim::new(world, [8, 8])?;
        let wet = sim.field::<bool>("wet", Boundary::Value(false));
        let count = sim.field::<i32>("count", Boundary::Value(0));
        sim.fill(wet, |[i, _]| i == 4)?;
        let step = sim.step("count", |s| {
            s.set(count, s.get(count) + s.get(wet).shift(0, 1).cast())
        });
        sim.run(&step, 60)?;
        sim.run(&step, 40)?;
        assert_eq!(sim.counters().exchanges, 1);
        if let Some(count) = sim.gather(count)? {
            assert_eq!(
                count,
                Array2::from_shape_fn((8, 8), |(i, _)| if i == 3 { 100 } else { 0 })
            );
        }
        Ok(())
    });
}

#[test]
fn the_neighbour_sees_a_cell_that_one_rank_changed() {
    on_ranks(2, |world| {
        let mut sim = Sim::new(world, [8])?;
        let [u, v] = ["u", "v"].map(|name| sim.field::<f64>(name, Boundary::Value(0.0)));
        let step = sim.step("look", |s| s.set(v, s.get(u).shift(0, 1)));
        sim.run(&step, 1)?;
        if world.rank() == 1 {
            sim.local_mut(u)?[0] = 5.0;
        }
        sim.run(&step, 1)?;
        let expected = if world.is_root() {
            [0.0, 0.0, 0.0, 5.0]
        } else {
            [0.0; 4]
        };
        assert_eq!(sim.local(v)?.to_vec(), expected);
        Ok(())
    });
}

/// An 8x8 field after one injection.
fn injected(split: [usize; 2], points: &[[f64; 2]], amounts: &[f64]) -> Array2<f64> {
    on_ranks(split[0] * split[1], |world| {
        let mut sim = Sim::with_options(world, [8, 8], &Options::new().process_grid(&split))?;
        let u = sim.field::<f64>("u", Boundary::Value(0.0));
        let series = Array2::from_shape_vec((1, points.len()), amounts.to_vec()).unwrap();
        let sources = sim.sources("shot", points, series);
        let step = sim.step("inject", |s| s.inject(u, sources, 1.0));
        // The series has one row, so the second step adds nothing.
        sim.run(&step, 2)?;
        whole(&sim, u)
    })
    .remove(0)
}

#[test]
fn a_source_may_straddle_ranks() {
    let mut expected = Array2::zeros((8, 8));
    expected[[4, 4]] = 1.0;
    assert_eq!(injected([2, 2], &[[4.0, 4.0]], &[1.0]), expected);
    expected.slice_mut(s![3..5, 3..5]).fill(0.25);
    assert_eq!(injected([2, 2], &[[3.5, 3.5]], &[1.0]), expected);
}

#[test]
fn a_thousand_sources_in_one_cell_add_in_their_order() {
    let amounts: Vec<f64> = (0..1000)
        .map(|n| (rough([n]) - 0.5) * 10f64.powi(n as i32 % 17))
        .collect();
    let in_order = amounts.iter().fold(0.0, |sum, amount| sum + amount);
    assert_ne!(in_order, amounts.iter().rev().sum::<f64>());
    for split in [[1, 1], [2, 2]] {
        assert_eq!(
            injected(split, &[[6.0, 1.0]; 1000], &amounts)[[6, 1]],
            in_order
        );
    }
}

#[test]
fn a_product_is_never_fused_into_a_sum() {
    let tiny = 2f64.powi(-30);
    // On one axis the kernel does not depend on the length, so it is compiled once.
    on_ranks(1, |world| {
        for len in 1..=67 {
            let mut sim = Sim::new(world, [len])?;
            let [a, b, c, fused] =
                ["a", "b", "c", "fused"].map(|n| sim.field::<f64>(n, Boundary::Mirror));
            sim.fill(a, |_| 1.0 + tiny)?;
            sim.fill(b, |_| 1.0 - tiny)?;
            sim.fill(c, |_| -1.0)?;
            let step = sim.step("both", |s| {
                s.set(fused, s.get(a).mul_add(s.get(b), s.get(c)));
                s.set(c, s.get(a) * s.get(b) + s.get(c));
            });
            sim.run(&step, 1)?;
            assert_eq!(sim.local(c)?.to_vec(), vec![0.0; len]);
            assert_eq!(sim.local(fused)?.to_vec(), vec![-tiny * tiny; len]);
        }
        Ok(())
    });
}

#[test]
fn one_nan_spoils_every_total_on_every_rank() {
    on_ranks(3, |world| {
        let mut sim = Sim::new(world, [9, 5])?;
        let u = sim.field::<f32>("u", Boundary::Mirror);
        sim.fill(u, |at| if at == [4, 2] { f32::NAN } else { 1.0 })?;
        let [sum, min, max] = ["sum", "min", "max"].map(|name| sim.reduction(name));
        let step = sim.step("totals", |s| {
            s.sum(sum, s.get(u));
            s.min(min, s.get(u));
            s.max(max, s.get(u));
        });
        sim.run(&step, 1)?;
        let fused = [sim.result(sum)?, sim.result(min)?, sim.result(max)?];
        assert!(
            [sim.sum(u)?, sim.min(u)?, sim.max(u)?]
                .iter()
                .chain(&fused)
                .all(|x| x.is_nan())
        );
        Ok(())
    });
}
