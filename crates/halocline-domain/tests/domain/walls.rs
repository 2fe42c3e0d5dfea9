//! Walls, against written-out lines and against the same array on one rank.

use halocline_domain::{
    ArrayAxis, Decomposition, Domain, Error, Ghosts, Halo, Layout, Wall, Walls, launch_threads,
};
use ndarray::{Array1, Array2, ArrayD, array};
use proptest::prelude::*;

use crate::common::oracle::{Grid, On, Spec, assert_same};
use crate::common::random;

fn line(dim: ArrayAxis, cells: usize, owned: &[i32], walls: [Wall<i32>; 2]) -> Vec<i32> {
    let block = Layout::new("u", [dim])
        .block(&Decomposition::new(&[cells], 1).unwrap(), 0)
        .unwrap();
    let mut u: Array1<i32> = block.zeros().unwrap();
    block
        .view_mut(&mut u)
        .unwrap()
        .assign(&ndarray::aview1(owned));
    Walls::new(&block, &[walls]).unwrap().apply(&mut u).unwrap();
    u.to_vec()
}

#[test]
fn mirrors_reflect_again_on_a_short_axis() {
    let (even, odd, cells) = (
        Wall::mirror(),
        Wall::odd_mirror(),
        ArrayAxis::cells(0).halo_sides(5, 1),
    );
    assert_eq!(
        line(cells, 2, &[1, 2], [even, even]),
        [1, 1, 2, 2, 1, 1, 2, 2]
    );
    assert_eq!(
        line(cells, 2, &[1, 2], [odd, odd]),
        [-1, 1, 2, -2, -1, 1, 2, -2]
    );
    assert_eq!(
        line(cells, 2, &[1, 2], [odd, Wall::value(9)]),
        [-9, -9, -9, -2, -1, 1, 2, 9]
    );
    assert_eq!(
        line(cells, 2, &[1, 2], [Wall::keep(), even]),
        [0, 0, 0, 0, 0, 1, 2, 2]
    );
    assert_eq!(
        line(cells.periodic(true), 2, &[1, 2], [even, even]),
        [0, 0, 0, 0, 0, 1, 2, 0]
    );
}

#[test]
fn faces_mirror_about_the_wall_face() {
    let walls = [Wall::mirror(), Wall::odd_mirror()];
    assert_eq!(
        line(ArrayAxis::faces(0).halo(2), 3, &[1, 2, 3, 4], walls),
        [3, 2, 1, 2, 3, 4, -3, -2]
    );
}

#[test]
fn the_later_axis_decides_a_corner() {
    let grid = Decomposition::new(&[1, 1], 1).unwrap();
    let block = Layout::cells("u", &grid, 1).block(&grid, 0).unwrap();
    let mut u = Array2::from_elem((3, 3), 5);
    let walls = [
        [Wall::value(1), Wall::mirror()],
        [Wall::value(2), Wall::odd_mirror()],
    ];
    Walls::new(&block, &walls).unwrap().apply(&mut u).unwrap();
    assert_eq!(u, array![[2, 1, -1], [2, 5, -5], [2, 5, -5]]);
}

#[test]
fn an_image_that_a_rank_lacks_is_an_error_on_every_rank() {
    let grid = Decomposition::from_lengths(&[[1, 5]]).unwrap();
    for rank in 0..2 {
        let block = Layout::new("u", [ArrayAxis::cells(0).halo_sides(2, 0)])
            .block(&grid, rank)
            .unwrap();
        let error = Walls::<f64>::all(&block, Wall::mirror())
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("ghost -2 mirrors entry 1, which block 0 does not hold"),
            "{error}"
        );
    }
}

proptest! {
    #![proptest_config(random::config(60))]

    #[test]
    fn no_split_changes_the_ghosts(grid in random::grid(8), width in 1..5_usize, faces: [bool; 3], kinds in [[0..3_usize, 0..3], [0..3, 0..3], [0..3, 0..3]]) {
        let ndim = grid.lengths.len();
        let spec = Spec::new((0..ndim).map(|axis| if faces[axis] { On::Faces(axis) } else { On::Cells(axis) }), width);
        let walls = kinds.map(|kinds| kinds.map(|kind| [Wall::value(0.5), Wall::mirror(), Wall::odd_mirror()][kind]));
        let one = Grid { lengths: grid.lengths.iter().map(|lengths| vec![lengths.iter().sum()]).collect(), periodic: grid.periodic.clone() };
        let mut whole = spec.after(&one, 0);
        Walls::new(&spec.layout().block(&one.decomposition(), 0).unwrap(), &walls[..ndim]).unwrap().apply(&mut whole).unwrap();

        launch_threads(grid.ranks(), |world| {
            let (domain, layout) = (Domain::new(world, grid.decomposition())?, spec.layout());
            let block = domain.block(&layout)?;
            let (mut u, mut expected): (_, ArrayD<f64>) = (spec.before(&grid, world.rank()), block.zeros()?);
            domain.plan(&[Halo::of(&layout, &u)])?.exchange(&mut u)?;
            Walls::new(&block, &walls[..ndim])?.apply(&mut u)?;
            domain.scatter(&layout, Some(&whole), &mut expected, 0, Ghosts::Outer)?;
            if !block.view(&u)?.is_empty() {
                assert_same(&u, &expected);
            }
            Ok::<_, Error>(())
        })
        .unwrap();
    }
}
