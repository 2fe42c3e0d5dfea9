//! Decompositions and schedules, which need no ranks.

use halocline_domain::{ArrayAxis, Decomposition, Halo, Layout, Schedule};
use ndarray::Dimension;
use proptest::prelude::*;

use crate::common::oracle::Grid;
use crate::common::{allocations, random};

#[test]
fn the_process_grid_has_little_traffic_and_cuts_early_axes() {
    for (shape, ranks, expected) in [
        (&[256, 256, 256][..], 2, &[2, 1, 1][..]),
        (&[256, 256, 256], 4, &[4, 1, 1]),
        (&[256, 256, 256], 16, &[4, 4, 1]),
        (&[256, 256, 256], 7, &[7, 1, 1]),
        (&[256, 256, 256], 1024, &[16, 16, 4]),
        (&[100, 104], 2, &[2, 1]),
        (&[10, 1000], 4, &[1, 4]),
        (&[2, 3], 6, &[2, 3]),
        (&[], 1, &[]),
    ] {
        assert_eq!(
            Decomposition::new(shape, ranks).unwrap().process_grid(),
            expected,
            "{shape:?} on {ranks}"
        );
    }
    let partly = Decomposition::with_process_grid(&[64, 64, 64], &[1, 0, 2], 6).unwrap();
    assert_eq!(partly.process_grid(), [1, 3, 2]);
}

#[test]
fn bad_splits_are_refused_with_their_numbers() {
    let error = |parts: &[usize], ranks| {
        Decomposition::with_process_grid(&[8, 8], parts, ranks)
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        error(&[2, 3], 4),
        "the process grid 2x3 needs 6 ranks, but there are 4"
    );
    assert_eq!(
        error(&[0, 3], 4),
        "the process grid 0x3 needs a multiple of 3 ranks, but there are 4"
    );
    assert_eq!(
        error(&[4], 4),
        "the process grid 4 has 1 axes, but the grid 8x8 has 2"
    );
    assert!(error(&[1, 1], 0).contains("0 ranks"));
    assert!(error(&[usize::MAX, 2], 4).contains("but there are 4"));
    assert!(Decomposition::new(&[usize::MAX], 2).is_err());
    assert!(Decomposition::from_lengths(&[[usize::MAX, 1]]).is_err());
    assert!(Decomposition::from_lengths(&[[0; 0]]).is_err());
    assert!(
        Decomposition::new(&[4], 1)
            .unwrap()
            .with_periodic(&[])
            .is_err()
    );
}

#[test]
fn bad_layouts_are_refused_by_name() {
    let grid = Decomposition::new(&[8, 8], 2).unwrap();
    let error = |dims: &[ArrayAxis]| {
        Layout::new("v", dims.to_vec())
            .block(&grid, 0)
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        error(&[ArrayAxis::cells(2)]),
        "array `v`: its axis 0 lies on grid axis 2, but the grid has 2 axes"
    );
    assert_eq!(
        error(&[ArrayAxis::cells(1), ArrayAxis::faces(1)]),
        "array `v`: its axis 1 lies on the same grid axis as its axis 0"
    );
    assert!(error(&[ArrayAxis::cells(0).halo(usize::MAX)]).contains("a halo above"));
    assert!(error(&[ArrayAxis::whole(1 << 40); 2]).contains("too large"));
    let huge = Layout::new("v", [ArrayAxis::whole(1 << 57)])
        .block(&grid, 0)
        .unwrap();
    assert!(
        huge.zeros::<f64, ndarray::Ix1>()
            .unwrap_err()
            .to_string()
            .contains("no memory")
    );
    assert!(
        huge.zeros::<f64, ndarray::Ix2>()
            .unwrap_err()
            .to_string()
            .contains("its type has 2")
    );
    // Without a limit this would list a box for each of the billion periods.
    let wrapped = Layout::new("v", [ArrayAxis::cells(1).periodic(true).halo(1 << 33)]);
    assert!(
        Schedule::new(&grid, 0, &[Halo::new::<u8>(&wrapped)])
            .unwrap_err()
            .to_string()
            .contains("wraps round")
    );
}

#[test]
fn neighbours_wrap_or_stop_at_walls() {
    let grid = Decomposition::with_process_grid(&[6, 6], &[2, 3], 6)
        .unwrap()
        .with_periodic(&[true, false])
        .unwrap();
    let expected = [
        ([-1, 0], 3),
        ([-1, 1], 4),
        ([0, 1], 1),
        ([1, 0], 3),
        ([1, 1], 4),
    ];
    assert_eq!(
        grid.neighbours(0),
        expected.map(|(offset, rank)| (offset.to_vec(), rank))
    );
    assert_eq!(grid.neighbour(0, &[-7, 2]), Some(5));
    let block = Layout::cells("u", &grid, 1).block(&grid, 1).unwrap();
    assert_eq!(
        (block.owned(), block.local_owned()),
        (vec![0..3, 2..4], vec![1..4, 1..3])
    );
    assert_eq!(
        (block.owned_and_halo(), block.owned_and_outer_ghosts()),
        (vec![-1..4, 1..5], vec![-1..3, 2..4])
    );
}

#[test]
fn planning_for_100_000_ranks_costs_no_more_than_for_27() {
    let plan = |parts: [usize; 3], corners| {
        allocations::during(|| {
            let ranks = parts.iter().product();
            let grid =
                Decomposition::with_process_grid(&parts.map(|parts| 32 * parts), &parts, ranks)
                    .unwrap();
            let grid = grid.with_periodic(&[true; 3]).unwrap();
            Schedule::new(
                &grid,
                ranks / 2,
                &[Halo::new::<f64>(&Layout::cells("u", &grid, 2)).corners(corners)],
            )
            .unwrap()
        })
    };
    let ((small, small_bytes), (large, large_bytes)) =
        (plan([3, 3, 3], true), plan([50, 50, 40], true));
    assert_eq!(
        (large.messages(), large.bytes_sent()),
        (26, 8 * (36 * 36 * 36 - 32 * 32 * 32))
    );
    assert_eq!(
        (small.messages(), small.bytes_sent()),
        (large.messages(), large.bytes_sent())
    );
    assert!(
        large_bytes < small_bytes + 4096,
        "{large_bytes} bytes against {small_bytes}"
    );
    assert_eq!(plan([50, 50, 40], false).0.messages(), 6);

    // Anything that visited each of two billion ranks would not finish.
    let line = Decomposition::new(&[1 << 40], i32::MAX as usize).unwrap();
    let schedule = Schedule::new(
        &line,
        1 << 30,
        &[Halo::new::<f64>(&Layout::cells("u", &line, 1))],
    )
    .unwrap();
    assert_eq!(schedule.messages(), 2);
}

proptest! {
    #![proptest_config(random::config(100))]

    #[test]
    fn each_cell_lies_in_the_block_of_its_owner(grid in random::grid(24), even: bool) {
        let mut split = grid.decomposition();
        let mut lengths = grid.lengths;
        if even {
            lengths = Grid::even(split.shape(), split.process_grid(), &grid.periodic).lengths;
            split = Decomposition::with_process_grid(split.shape(), split.process_grid(), split.ranks()).unwrap();
        }
        let mut owned = vec![0; split.ranks()];
        for cell in ndarray::indices(split.shape()) {
            let owner = split.owner(cell.slice()).unwrap();
            prop_assert!(split.owned(owner).iter().zip(cell.slice()).all(|(range, at)| range.contains(at)));
            owned[owner] += 1;
        }
        for (rank, owned) in owned.into_iter().enumerate() {
            let coords = split.coords(rank);
            prop_assert_eq!(split.rank_at(&coords), Some(rank));
            prop_assert_eq!(lengths.iter().zip(coords).map(|(lengths, at)| lengths[at]).product::<usize>(), owned);
        }
        prop_assert_eq!(split.owner(split.shape()), None);
        prop_assert_eq!(Some(&split.thinnest(0)), lengths[0].iter().min());
        prop_assert_eq!(Some(&split.widest(0)), lengths[0].iter().max());
    }
}
