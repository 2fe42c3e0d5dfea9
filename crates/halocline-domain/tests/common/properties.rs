//! What must hold for any grid and any arrays, on any kind of ranks.

use std::ops::Range;

use halocline_domain::{ExchangePlan, Result, World};
use ndarray::{ArrayD, ArrayViewMutD, Slice};

use super::oracle::{Grid, Spec, assert_same};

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
