//! Diffusion in a channel, with hand-written `ndarray` loops that overlap the halo exchange.
//!
//! The channel is periodic along x, and held at zero on its walls in y. The start is an eigenmode
//! of the scheme, so the exact result is known. Run it alone, with `HALOCLINE_RANKS=4`, or under
//! `mpirun` with the feature `mpi`: the last line is the same.

use std::f64::consts::{PI, TAU};

use halocline_domain::{
    Decomposition, Domain, Error, Halo, Layout, Reduce, Wall, Walls, World, launch,
};
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Zip, s};

const SHAPE: [usize; 2] = [48, 32];
const RATE: f64 = 0.2;
const STEPS: i32 = 100;

/// Updates every cell of `next` but its outer ring, from the same cells of `u`.
fn diffuse(u: ArrayView2<f64>, mut next: ArrayViewMut2<f64>) {
    if let (rows @ 3.., columns @ 3..) = u.dim() {
        Zip::from(next.slice_mut(s![1..rows - 1, 1..columns - 1]))
            .and(u.windows((3, 3)))
            .for_each(|next, u| {
                *next = u[[1, 1]]
                    + RATE * (u[[0, 1]] + u[[2, 1]] + u[[1, 0]] + u[[1, 2]] - 4.0 * u[[1, 1]]);
            });
    }
}

fn simulate(world: &World) -> Result<(), Error> {
    let grid = Decomposition::new(&SHAPE, world.size())?.with_periodic(&[true, false])?;
    let layout = Layout::cells("u", &grid, 1);
    let domain = Domain::new(world, grid)?;
    let block = domain.block(&layout)?;

    let (kx, ky) = (TAU / SHAPE[0] as f64, PI / SHAPE[1] as f64);
    let corner = block.owned();
    let mut start: Array2<f64> = block.zeros()?;
    for ((i, j), cell) in block.view_mut(&mut start)?.indexed_iter_mut() {
        let (x, y) = (
            (corner[0].start + i) as f64,
            (corner[1].start + j) as f64 + 0.5,
        );
        *cell = (kx * x).cos() * (ky * y).sin();
    }

    let (mut u, mut next) = (start.clone(), start.clone());
    let mut plan = domain.plan(&[Halo::of(&layout, &u).corners(false)])?;
    let walls = Walls::all(&block, Wall::odd_mirror())?;
    let (rows, columns) = u.dim();
    let rim = [
        s![..rows.min(3), ..],
        s![rows.saturating_sub(3).., ..],
        s![.., ..columns.min(3)],
        s![.., columns.saturating_sub(3)..],
    ];
    for _ in 0..STEPS {
        // While the halos travel, update the cells that read none of them.
        let mut pending = plan.start(&mut u)?;
        diffuse(pending.view_mut().view(), block.view_mut(&mut next)?);
        pending.finish()?;

        walls.apply(&mut u)?;
        for strip in rim {
            diffuse(u.slice(strip), next.slice_mut(strip));
        }
        std::mem::swap(&mut u, &mut next);
    }

    let decay = (1.0 + RATE * (2.0 * kx.cos() + 2.0 * ky.cos() - 4.0)).powi(STEPS);
    let error = domain.reduce(&layout, &(&u - start * decay).abs(), Reduce::Max)?;
    let energy = domain.dot(&layout, &u, &u)?;
    assert!(
        error < 1e-13,
        "the mode should only have decayed, but is off by {error:e}"
    );
    if world.is_root() {
        println!("energy={energy} error={error:e}");
    }
    Ok(())
}

fn main() -> Result<(), Error> {
    launch(simulate)
}
