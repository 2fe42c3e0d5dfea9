//! Seeded strategies for grids and arrays.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::oracle::{Axis, Grid, On, Spec};

pub fn config(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Up to three axes on at most `ranks` ranks, with uneven and empty blocks.
pub fn grid(ranks: usize) -> impl Strategy<Value = Grid> {
    let length = prop_oneof![1 => Just(0), 6 => 1..5_usize];
    vec((vec(length, 1..=4), any::<bool>()), 1..=3).prop_map(move |axes| {
        let (mut lengths, periodic): (Vec<Vec<usize>>, _) = axes.into_iter().unzip();
        let mut left = ranks;
        for lengths in &mut lengths {
            lengths.truncate(left);
            left /= lengths.len();
        }
        Grid { lengths, periodic }
    })
}

/// An array on some of a grid's axes in any order, perhaps with a component axis.
pub fn spec(ndim: usize) -> impl Strategy<Value = Spec> {
    let width = || prop_oneof![6 => 0..3_usize, 1 => 3..7_usize];
    let axis = (
        any::<bool>(),
        [width(), width()],
        [0..2_usize, 0..2],
        proptest::option::weighted(0.3, any::<bool>()),
    );
    let order = Just((0..=ndim).collect::<Vec<_>>()).prop_shuffle();
    let kept = prop_oneof![1 => 0..=ndim, 3 => ndim..=ndim + 1];
    (order, kept, vec(axis, ndim + 1), any::<bool>()).prop_map(move |(order, kept, axes, star)| {
        let axes =
            order
                .into_iter()
                .zip(axes)
                .take(kept)
                .map(|(on, (faces, widths, spare, periodic))| match on {
                    _ if on == ndim => Axis::new(On::Whole(1 + spare[0]), 0),
                    _ => Axis {
                        on: if faces { On::Faces(on) } else { On::Cells(on) },
                        halo: [widths[0] + spare[0], widths[1] + spare[1]],
                        widths,
                        periodic,
                    },
                });
        Spec {
            axes: axes.collect(),
            star,
        }
    })
}

/// A grid and two arrays on it.
pub fn case(ranks: usize) -> impl Strategy<Value = (Grid, [Spec; 2])> {
    grid(ranks).prop_flat_map(|grid| {
        let ndim = grid.lengths.len();
        (Just(grid), [spec(ndim), spec(ndim)])
    })
}
