//! Times a halo exchange: `halo DIMS LOCAL_SIZE WIDTH star|box`, under `mpirun`.
//!
//! The array holds f64, all axes are periodic, and the first is split. The peers `petsc_halo.c` and
//! `numpy_halo.py` time the same work in the same way, and check their halos as this does.

use std::error::Error;
use std::time::Instant;

use halocline_domain::ndarray::{ArrayD, Dimension, IxDyn};
use halocline_domain::{Decomposition, ExchangePlan, Halo, Layout, Reduce, World, launch};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const BATCHES: usize = 21;
/// The seconds that one batch of exchanges should take.
const BATCH_TIME: f64 = 0.005;

/// The seconds that one of `count` exchanges in a row takes on the slower rank.
fn time(world: &World, count: usize, exchange: &mut impl FnMut() -> Result<()>) -> Result<f64> {
    world.barrier()?;
    let start = Instant::now();
    (0..count).try_for_each(|_| exchange())?;
    Ok(world.all_reduce_one(start.elapsed().as_secs_f64(), Reduce::Max)? / count as f64)
}

fn run(world: &World, dims: usize, size: usize, width: usize, corners: bool) -> Result<()> {
    let (mut shape, mut parts) = (vec![size; dims], vec![1; dims]);
    (shape[0], parts[0]) = (size * world.size(), world.size());
    let grid = Decomposition::with_process_grid(&shape, &parts, world.size())?
        .with_periodic(&vec![true; dims])?;
    let layout = Layout::cells("u", &grid, width);
    let block = layout.block(&grid, world.rank())?;

    // An entry's wrapped global index, if it is outside the block along at most `reach` axes.
    let held = block.owned_and_halo();
    let oracle = |local: &IxDyn, reach: usize| {
        let outside = local
            .slice()
            .iter()
            .filter(|at| !(width..width + size).contains(at))
            .count();
        let global = |axis: usize| {
            (held[axis].start + local[axis] as isize).rem_euclid(shape[axis] as isize) as usize
        };
        if outside > reach {
            -1.0
        } else {
            (0..dims).fold(0, |index, axis| index * shape[axis] + global(axis)) as f64
        }
    };
    let mut u: ArrayD<f64> = block.zeros()?;
    u.indexed_iter_mut()
        .for_each(|(local, entry)| *entry = oracle(&local, 0));
    let mut plan = ExchangePlan::new(world, &grid, &[Halo::of(&layout, &u).corners(corners)])?;

    let mut exchange = || Ok(plan.exchange(&mut u)?);
    time(world, 3, &mut exchange)?;
    let count = (BATCH_TIME / time(world, 5, &mut exchange)?).ceil() as usize;
    let mut times = (0..BATCHES)
        .map(|_| time(world, count, &mut exchange))
        .collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);

    let reach = if corners { dims } else { 1 };
    if u.indexed_iter()
        .any(|(local, &entry)| entry != oracle(&local, reach))
    {
        return Err("the halo is wrong".into());
    }
    if world.is_root() {
        println!("ranks={} us={}", world.size(), times[BATCHES / 2] * 1e6);
    }
    Ok(())
}

fn main() -> Result<()> {
    const USAGE: &str = "usage: halo DIMS LOCAL_SIZE WIDTH star|box, with numbers above 0";
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    launch(|world| {
        let [dims, size, width, stencil] = &arguments[..] else {
            return Err(USAGE.into());
        };
        let number = |text: &str| {
            text.parse()
                .ok()
                .filter(|&number: &usize| number > 0)
                .ok_or(USAGE)
        };
        let corners = match stencil.as_str() {
            "star" => false,
            "box" => true,
            _ => return Err(USAGE.into()),
        };
        run(world, number(dims)?, number(size)?, number(width)?, corners)
    })
}
