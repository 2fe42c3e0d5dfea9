//! What must hold for any grid and any arrays, on any kind of ranks.

use std::ops::Range;

use halocline_domain::{Domain, ExchangePlan, Ghosts, Reduce, Result, World};
use ndarray::{ArrayD, ArrayViewMutD, Axis, Dimension, IxDyn, ShapeBuilder, Slice, Zip};

use super::oracle::{self, Grid, Span, Spec, assert_same};

/// Every property of this file.
pub fn all(world: &World, grid: &Grid, specs: &[Spec; 2]) -> Result<()> {
    own_packing(world, grid, specs)?;
    exchange(world, grid, specs)?;
    reverse(world, grid, &specs[0])?;
    gather_after_scatter(world, grid, &specs[0])?;
    reductions(world, grid, &specs[1])
}

/// The same entries in another order in memory: C, Fortran, reversed, or with gaps.
pub fn rearranged<T: Copy + Default>(array: &ArrayD<T>, order: usize) -> ArrayD<T> {
    let shape = array.raw_dim();
    let mut result = match order % 4 {
        0 => ArrayD::default(shape),
        1 => ArrayD::default(shape.f()),
        2 => ArrayD::default(shape),
        _ => ArrayD::default(shape * 2),
    };
    result.slice_each_axis_inplace(|_| Slice::new(0, None, [1, 1, -1, 2][order % 4]));
    result.assign(array);
    result
}

fn region<'a>(array: &'a mut ArrayD<f64>, region: &[Range<usize>]) -> ArrayViewMutD<'a, f64> {
    array.slice_each_axis_mut(|axis| Slice::from(region[axis.axis.0].clone()))
}

/// The caller packs, unpacks and copies. Three rounds use both slots of a lane, and one again.
pub fn own_packing(world: &World, grid: &Grid, specs: &[Spec; 2]) -> Result<()> {
    let mut plan = ExchangePlan::new(
        world,
        &grid.decomposition(),
        &specs.each_ref().map(Spec::halo::<f64>),
    )?;
    let before = specs.each_ref().map(|spec| spec.before(grid, world.rank()));
    let after = specs.each_ref().map(|spec| spec.after(grid, world.rank()));
    for round in [1.0, 2.0, 3.0] {
        let mut arrays = before.each_ref().map(|array| array * round);
        plan.start_with(|transfer, bytes| {
            let values: Vec<f64> = region(&mut arrays[transfer.array()], transfer.region())
                .iter()
                .copied()
                .collect();
            bytemuck::cast_slice_mut(bytes).copy_from_slice(&values);
        })?;
        for copy in plan.schedule().copies() {
            let source = region(&mut arrays[copy.array()], copy.source()).to_owned();
            region(&mut arrays[copy.array()], copy.destination()).assign(&source);
        }
        plan.finish_with(|transfer, bytes| {
            let ghosts = region(&mut arrays[transfer.array()], transfer.region());
            ghosts
                .into_iter()
                .zip(bytemuck::cast_slice(bytes))
                .for_each(|(ghost, value)| *ghost = *value);
        })?;
        arrays
            .iter()
            .zip(&after)
            .for_each(|(array, after)| assert_same(array, &(after * round)));
    }
    Ok(())
}

/// Arrays of two types, in an order in memory that differs between ranks, blocking and split-phase.
pub fn exchange(world: &World, grid: &Grid, [a, b]: &[Spec; 2]) -> Result<()> {
    let rank = world.rank();
    let mut plan = ExchangePlan::new(
        world,
        &grid.decomposition(),
        &[a.halo::<[u8; 3]>(), b.halo::<f64>()],
    )?;
    let narrow = |array: ArrayD<f64>| {
        array.mapv(|value| [1, 8, 16].map(|shift| ((2.0 * value) as u32 >> shift) as u8))
    };
    for round in 0..2 {
        let mut u = rearranged(&narrow(a.before(grid, rank)), rank + 2 * round);
        let mut v = rearranged(&b.before(grid, rank), rank + round);
        if round == 0 {
            plan.exchange((&mut u, &mut v))?;
        } else {
            let mut pending = plan.start((&mut u, &mut v))?;
            let owned: usize = b
                .spans(grid, rank)
                .iter()
                .map(|span| (span.end - span.start) as usize)
                .product();
            let (_, v) = pending.view_mut();
            assert!(v.len() == owned && v.iter().all(|value| value.is_finite()));
            pending.finish()?;
        }
        assert_eq!(u, narrow(a.after(grid, rank)));
        assert_same(&v, &b.after(grid, rank));
    }
    Ok(())
}

/// Each owner ends up with its own weight plus that of every ghost that stands for it.
pub fn reverse(world: &World, grid: &Grid, spec: &Spec) -> Result<()> {
    let weight = |rank: usize, at: &[isize]| {
        at.iter()
            .fold(rank as i64 + 1, |weight, &at| weight * 31 + at as i64)
    };
    let used: Vec<usize> = spec
        .axes
        .iter()
        .filter_map(|axis| axis.on.grid_axis())
        .collect();
    let is_partner = |rank| {
        (0..grid.lengths.len()).all(|axis| {
            used.contains(&axis) || grid.coord(rank, axis) == grid.coord(world.rank(), axis)
        })
    };
    let mut totals = std::collections::HashMap::new();
    for rank in (0..grid.ranks()).filter(|&rank| is_partner(rank)) {
        spec.build(grid, rank, |spans, at| {
            if spec.is_wanted(spans, at) {
                *totals
                    .entry(oracle::value(spans, at).to_bits())
                    .or_insert(0) += weight(rank, at);
            }
        });
    }
    let expected = spec.build(grid, world.rank(), |spans, at| {
        match oracle::outside(spans, at) {
            0 => totals[&oracle::value(spans, at).to_bits()],
            _ => weight(world.rank(), at),
        }
    });
    let mut plan = ExchangePlan::new(world, &grid.decomposition(), &[spec.halo::<i64>()])?;
    for round in 0..2 {
        let mut array = rearranged(
            &spec.build(grid, world.rank(), |_, at| weight(world.rank(), at)),
            world.rank() + round,
        );
        plan.reverse_add(&mut array)?;
        assert_eq!(array, expected);
    }
    Ok(())
}

/// The whole array, each entry holding 1 + its linear index.
fn numbered(shape: Vec<usize>) -> ArrayD<f64> {
    ArrayD::from_shape_vec(
        shape.clone(),
        (1..=shape.iter().product())
            .map(|i: usize| i as f64)
            .collect(),
    )
    .unwrap()
}

pub fn gather_after_scatter(world: &World, grid: &Grid, spec: &Spec) -> Result<()> {
    let (domain, layout) = (Domain::new(world, grid.decomposition())?, spec.layout());
    let (rank, root) = (world.rank(), world.size() / 2);
    let spans = spec.spans(grid, rank);
    let plain = numbered(spans.iter().map(|span| span.total as usize).collect());
    let padded = numbered(
        spans
            .iter()
            .map(|span| span.total as usize + span.axis.halo[0] + span.axis.halo[1])
            .collect(),
    );
    let in_padded = |spans: &[Span], at: &[isize]| {
        padded[IxDyn(
            &spans
                .iter()
                .zip(at)
                .map(|(span, at)| (at + span.axis.halo[0] as isize) as usize)
                .collect::<Vec<_>>(),
        )]
    };
    for (ghosts, whole, expected) in [
        (Ghosts::None, &plain, spec.build(grid, rank, oracle::value)),
        (Ghosts::Outer, &padded, spec.build(grid, rank, in_padded)),
    ] {
        let whole = (rank == root).then(|| rearranged(whole, 1));
        let mut array = rearranged(&expected.mapv(|_| f64::NAN), rank);
        domain.scatter(&layout, whole.as_deref(), &mut array, root, ghosts)?;
        assert_same(&array, &expected);
        assert_eq!(domain.gather(&layout, &array, root, ghosts)?, whole);
    }
    // A gather reads no ghost.
    let gathered = domain.gather(&layout, &spec.before(grid, rank), root, Ghosts::None)?;
    assert_eq!(gathered, (rank == root).then_some(plain));
    Ok(())
}

/// Reductions count each entry of the whole array once, and no ghost.
pub fn reductions(world: &World, grid: &Grid, spec: &Spec) -> Result<()> {
    let (domain, layout) = (Domain::new(world, grid.decomposition())?, spec.layout());
    let spans = spec.spans(grid, world.rank());
    let whole = numbered(spans.iter().map(|span| span.total as usize).collect());
    let array = rearranged(&spec.before(grid, world.rank()), world.rank());
    let integers = array.mapv(|value| value as u32);
    assert_eq!(domain.reduce(&layout, &array, Reduce::Sum)?, whole.sum());
    assert_eq!(
        domain.reduce(&layout, &integers, Reduce::Max)?,
        whole.len() as u32
    );
    assert_eq!(
        domain.reduce(&layout, &array, Reduce::Min)?,
        if whole.is_empty() { f64::INFINITY } else { 1.0 }
    );
    assert_eq!(
        domain.dot(&layout, &array, &rearranged(&array, 0))?,
        (&whole * &whole).sum()
    );
    for axis in 0..whole.ndim() {
        let ours = whole.slice_each_axis(|other| match other.axis.0 {
            other if other == axis => Slice::from(..),
            other => Slice::from(spans[other].start..spans[other].end),
        });
        assert_eq!(
            domain.reduce_axis(&layout, &array, axis, Reduce::Sum)?,
            ours.sum_axis(Axis(axis))
        );
        let bits = domain.reduce_axis(&layout, &integers, axis, Reduce::Or)?;
        assert_eq!(bits.raw_dim().ndim() + 1, whole.ndim());
        Zip::from(&bits)
            .and(ours.lanes(Axis(axis)))
            .for_each(|&bits, lane| {
                assert_eq!(bits, lane.fold(0, |bits, &value| bits | value as u32))
            });
    }
    Ok(())
}
