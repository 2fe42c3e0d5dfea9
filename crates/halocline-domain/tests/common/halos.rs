//! Small inputs that have broken other halo exchanges. Each needs one number of ranks.

use halocline_domain::{
    ArrayAxis, Decomposition, Domain, ExchangePlan, Halo, Layout, Reduce, Result, Wall, Walls,
    World,
};
use ndarray::{Array, Array1, Array2, ShapeBuilder, array, s};

use super::oracle::On::{Cells, Faces, Whole};
use super::oracle::{self, Grid, Spec, assert_same};
use super::properties;

/// Exchanges a periodic line of which this rank owns `owned`.
fn ring(world: &World, owned: &[i32], width: usize) -> Result<Vec<i32>> {
    let grid =
        Decomposition::new(&[owned.len() * world.size()], world.size())?.with_periodic(&[true])?;
    let mut u = Array1::from([&vec![-1; width], owned, &vec![-1; width]].concat());
    ExchangePlan::new(
        world,
        &grid,
        &[Halo::of(&Layout::cells("u", &grid, width), &u)],
    )?
    .exchange(&mut u)?;
    Ok(u.to_vec())
}

pub fn one_rank_wraps(world: &World) -> Result<()> {
    assert_eq!(ring(world, &[3, 4, 5, 6], 2)?, [5, 6, 3, 4, 5, 6, 3, 4]);
    Ok(())
}

pub fn halo_wider_than_the_axis(world: &World) -> Result<()> {
    assert_eq!(
        ring(world, &[1, 2], 5)?,
        [2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1]
    );
    Ok(())
}

pub fn two_ranks_keep_their_sides_apart(world: &World) -> Result<()> {
    let (owned, expected) = [
        ([0, 1, 2, 3], [7, 0, 1, 2, 3, 4]),
        ([4, 5, 6, 7], [3, 4, 5, 6, 7, 0]),
    ][world.rank()];
    assert_eq!(ring(world, &owned, 1)?, expected);
    Ok(())
}

fn periodic_box(world: &World, parts: [usize; 3]) -> Result<()> {
    let specs = [1, 2].map(|width| Spec::new([Cells(0), Cells(1), Cells(2)], width));
    properties::exchange(world, &Grid::even(&[6, 5, 4], &parts, &[true; 3]), &specs)
}

pub fn periodic_box_on_four(world: &World) -> Result<()> {
    periodic_box(world, [4, 1, 1]).and_then(|()| periodic_box(world, [2, 2, 1]))
}

pub fn periodic_box_on_eight(world: &World) -> Result<()> {
    periodic_box(world, [2, 2, 2])
}

pub fn corners_at_walls_are_filled(world: &World) -> Result<()> {
    for periodic in [true, false] {
        let (grid, spec) = (
            Grid::even(&[8, 6], &[2, 2], &[periodic, false]),
            Spec::new([Cells(0), Cells(1)], 1),
        );
        let domain = Domain::new(world, grid.decomposition())?;
        let mut u = spec.before(&grid, world.rank());
        domain.plan(&[spec.halo::<f64>()])?.exchange(&mut u)?;
        Walls::all(&domain.block(&spec.layout())?, Wall::mirror())?.apply(&mut u)?;
        let mirrored = |at: &[isize]| {
            [
                if periodic { at[0] } else { at[0].clamp(0, 7) },
                at[1].clamp(0, 5),
            ]
        };
        assert_eq!(
            u,
            spec.build(&grid, world.rank(), |spans, at| oracle::value(
                spans,
                &mirrored(at)
            ))
        );
        if world.is_root() {
            assert_eq!(u[[0, 0]], if periodic { 1.0 + 7.0 * 6.0 } else { 1.0 });
        }
    }
    Ok(())
}

pub fn the_last_face_gets_its_halo(world: &World) -> Result<()> {
    let domain = Domain::new(world, Decomposition::new(&[2, 2], world.size())?)?;
    let layout = Layout::new("u", [ArrayAxis::faces(0), ArrayAxis::cells(1).halo(1)]);
    let block = domain.block(&layout)?;
    assert_eq!(block.global_shape(), [3, 2]);
    let mut u: Array2<f64> = block.zeros()?;
    block.view_mut(&mut u)?.fill(1.0);
    domain.plan(&[Halo::of(&layout, &u)])?.exchange(&mut u)?;
    Walls::new(&block, &[[Wall::keep(); 2], [Wall::mirror(); 2]])?.apply(&mut u)?;
    assert!(u.iter().all(|&value| value == 1.0), "{u}");
    assert_eq!(domain.reduce(&layout, &u, Reduce::Sum)?, 6.0);
    Ok(())
}

pub fn a_rank_may_be_empty(world: &World) -> Result<()> {
    assert_eq!(Decomposition::new(&[3], 4)?.thinnest(0), 0);
    let specs = [Spec::new([Cells(0)], 1), Spec::new([Faces(0)], 2)];
    [true, false].into_iter().try_for_each(|periodic| {
        properties::all(world, &Grid::even(&[3], &[4], &[periodic]), &specs)
    })
}

pub fn bad_plans_fail_alike_on_all(world: &World) -> Result<()> {
    let grid = Decomposition::new(&[8], 2)?;
    let layout = Layout::cells("u", &grid, 2);
    let error = |grid, halo| {
        ExchangePlan::new(world, grid, &[halo])
            .unwrap_err()
            .to_string()
    };
    let array = "`u` (cells of axis 0 with halo 2+2), 8 bytes an element, box";
    assert_eq!(
        error(
            &grid,
            Halo::new::<f64>(&layout).widths([[1 + world.rank(); 2]])
        ),
        format!(
            "ranks disagree about an exchange plan: rank 0 has {array} of widths [[1, 1]], but rank 1 has {array} of widths [[2, 2]]"
        )
    );
    assert_eq!(
        error(
            &grid,
            Halo::of(&layout, &Array1::<f64>::zeros(8 + world.rank()))
        ),
        "rank 1: array `u`: its shape is 9, but this rank's block with its halo is 8"
    );
    assert_eq!(
        error(&grid, Halo::new::<f64>(&layout).widths([[3, 0]])),
        "array `u`: cannot exchange widths 3+0 on its axis 0, where the halo is 2+2"
    );
    let (three, ours) = (
        Decomposition::new(&[8], 3)?,
        Decomposition::new(&[8 + world.rank()], 2)?,
    );
    assert_eq!(
        error(&three, Halo::new::<f64>(&layout)),
        "the process grid 3 needs 3 ranks, but there are 2"
    );
    assert!(error(&ours, Halo::new::<f64>(&layout)).ends_with("rank 1 has 9 cells on 2 ranks"));
    // The ranks are still in step.
    two_ranks_keep_their_sides_apart(world)
}

/// Rank 2 holds nothing and exchanges nothing, so it has to be told.
pub fn buffers_that_cannot_be_had_fail_on_all(world: &World) -> Result<()> {
    let grid = Decomposition::from_lengths(&[[1, 1, 0]])?;
    let layout = Layout::new("u", [ArrayAxis::cells(0).halo_sides(0, 1)]);
    let huge = Halo::with_element_size(&layout, 1 << 58);
    let error = ExchangePlan::new(world, &grid, &[huge])
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("rank 0: there is no memory for"),
        "{error}"
    );
    let mut u = Array::from_elem(grid.owned(world.rank())[0].len() + 1, world.rank());
    ExchangePlan::new(world, &grid, &[Halo::of(&layout, &u)])?.exchange(&mut u)?;
    assert_eq!(u.last(), Some(&world.rank().max(1)));
    Ok(())
}

pub fn a_message_with_tag_0_is_not_disturbed(world: &World) -> Result<()> {
    let (grid, spec) = (Grid::even(&[8], &[2], &[true]), Spec::new([Cells(0)], 1));
    let mut plan = ExchangePlan::new(world, &grid.decomposition(), &[spec.halo::<f64>()])?;
    let mut u = spec.before(&grid, world.rank());
    let pending = plan.start(&mut u)?;
    let peer = 1 - world.rank();
    assert_eq!(world.send_receive(&[world.rank()], peer, peer, 0)?, [peer]);
    pending.finish()?;
    assert_same(&u, &spec.after(&grid, world.rank()));
    Ok(())
}

pub fn sums_along_one_axis_then_the_other(world: &World) -> Result<()> {
    let domain = Domain::new(
        world,
        Decomposition::with_process_grid(&[4, 4], &[2, 2], 4)?,
    )?;
    let rank = world.rank();
    let base = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
    for fortran in [false, true, rank == 1] {
        let mut a = Array::zeros((2, 3).set_f(fortran));
        a.assign(&(&base * 10_f64.powi(rank as i32)));
        domain.along(0)?.all_reduce_array(&mut a, Reduce::Sum)?;
        assert_eq!(a, &base * [101.0, 1010.0][rank % 2]);
        domain.along(1)?.all_reduce_array(&mut a, Reduce::Sum)?;
        assert_eq!(a, &base * 1111.0);
    }
    Ok(())
}

pub fn arrays_on_fewer_axes(world: &World) -> Result<()> {
    let grid = Grid::even(&[5, 6, 3], &[2, 2, 1], &[true, true, false]);
    properties::all(
        world,
        &grid,
        &[Spec::new([Cells(2), Cells(0)], 1), Spec::new([Cells(1)], 2)],
    )?;
    let unsplit = [Spec::new([], 0), Spec::new([Cells(2), Whole(3)], 1)];
    properties::all(world, &grid, &unsplit)?;
    let plan = ExchangePlan::new(
        world,
        &grid.decomposition(),
        &unsplit.map(|spec| spec.halo::<f64>()),
    )?;
    assert_eq!(plan.schedule().messages(), 0);
    Ok(())
}

/// Each face is 1,600 bytes, far above the limit of 100 that one launch on MPI sets.
pub fn a_long_message_arrives_whole(world: &World) -> Result<()> {
    let specs = [Spec::new([Cells(0), Cells(1)], 1), Spec::new([Cells(1)], 0)];
    properties::all(
        world,
        &Grid::even(&[2, 200], &[2, 1], &[true, false]),
        &specs,
    )
}

pub fn many_arrays_share_a_message_and_nothing_is_allocated(world: &World) -> Result<()> {
    let grid = Decomposition::with_process_grid(&[4, 3], &[2, 1], 2)?.with_periodic(&[true; 2])?;
    let layout = Layout::cells("f", &grid, 1);
    let mut fields: Vec<Array2<f32>> = (0..19)
        .map(|i| Array2::from_elem((4, 5), (100 * world.rank() + i) as f32))
        .collect();
    let mut mask = Array2::from_elem((4, 5), world.rank() as u8);
    let mut halos = vec![Halo::new::<f32>(&layout); 19];
    halos.push(Halo::new::<u8>(&layout));
    let mut plan = ExchangePlan::new(world, &grid, &halos)?;
    assert_eq!(
        (plan.schedule().messages(), plan.schedule().bytes_sent()),
        (1, 2 * 5 * (19 * 4 + 1))
    );
    let (result, bytes) = super::allocations::during(|| plan.exchange((&mut fields, &mut mask)));
    assert_eq!((result, bytes), (Ok(()), 0));
    let peer = 1 - world.rank();
    assert_eq!(
        (fields[18][[0, 0]], mask.slice(s![3, ..]).sum()),
        ((100 * peer + 18) as f32, 5 * peer as u8)
    );
    Ok(())
}

/// Halos flow one way only, so the sender has nothing of its own to wait for.
pub fn a_fast_sender_does_not_overtake(world: &World) -> Result<()> {
    let grid = Decomposition::new(&[2], 2)?;
    let layout = Layout::new("u", [ArrayAxis::cells(0).halo_sides(1, 0)]);
    let mut plan = ExchangePlan::new(world, &grid, &[Halo::new::<u32>(&layout)])?;
    for round in 1..20 {
        if world.rank() == 1 && round % 5 == 1 {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        let mut u = array![0, round];
        plan.exchange(&mut u)?;
        assert_eq!(u[0], round * world.rank() as u32);
    }
    Ok(())
}

/// Plans overlap, finish in another order on each rank, and are dropped at different times.
pub fn plans_are_independent(world: &World) -> Result<()> {
    let grid = Grid::even(&[8], &[2], &[true]);
    let specs = [Spec::new([Cells(0)], 1), Spec::new([Cells(0)], 3)];
    let plan = |spec: &Spec| ExchangePlan::new(world, &grid.decomposition(), &[spec.halo::<f64>()]);
    let [mut u, mut v] = specs
        .each_ref()
        .map(|spec| spec.before(&grid, world.rank()));

    let mut abandoned = plan(&specs[0])?;
    drop(abandoned.start(&mut u)?);
    let refused = abandoned.exchange(&mut u).unwrap_err();
    assert_eq!(
        refused.to_string(),
        "the last exchange with this plan has not been finished"
    );

    drop(abandoned);

    // Rank 0 uses new plans while rank 1 has yet to read from one that rank 0 has dropped.
    let mut old = Some(plan(&specs[0])?);
    old.iter_mut()
        .try_for_each(|old| old.start_with(|_, bytes| bytes.fill(7)))?;
    let finish = |old: Option<ExchangePlan>| {
        old.map_or(Ok(()), |mut old| {
            old.finish_with(|_, bytes| assert_eq!(bytes, [7; 8]))
        })
    };
    finish(old.take_if(|_| world.is_root()))?;

    let (mut first, mut second) = (plan(&specs[0])?, plan(&specs[1])?);
    let mut pending = [first.start(&mut u)?, second.start(&mut v)?];
    pending.rotate_left(world.rank());
    pending
        .into_iter()
        .try_for_each(|pending| pending.finish())?;
    finish(old)?;
    assert_same(&u, &specs[0].after(&grid, world.rank()));
    assert_same(&v, &specs[1].after(&grid, world.rank()));
    Ok(())
}
