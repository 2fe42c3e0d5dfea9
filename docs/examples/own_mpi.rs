//! A program that starts MPI itself, runs simulations inside it, and goes on using MPI.

use halocline::domain::launch_on;
use halocline::mpi;
use halocline::mpi::collective::SystemOperation;
use halocline::mpi::topology::Color;
use halocline::mpi::traits::*;
use halocline::prelude::*;

/// Spreads a unit of heat along a ring. The peak, times 4^steps, is (2 steps choose steps).
fn peak(world: &World, steps: usize) -> Result<f64, Error> {
    let mut sim = Sim::new(world, [64])?;
    let u = sim.field::<f64>("u", Boundary::Periodic);
    sim.fill(u, |at| if at == [32] { 1.0 } else { 0.0 })?;
    let heat = sim.step("heat", |s| {
        let t = s.get(u);
        s.set(u, t + 0.25 * laplacian(t, 2));
    });
    sim.run(&heat, steps)?;
    Ok(sim.max(u)? * 4f64.powi(steps as i32))
}

fn main() -> Result<(), Error> {
    let universe = mpi::initialize().expect("MPI starts once");
    let comm = universe.world();

    // `launch` joins the MPI that is running, and leaves it running.
    let (ranks, all) = halocline::launch(|world| Ok::<_, Error>((world.size(), peak(world, 10)?)))?;

    // `launch_on` takes any communicator. Here the even and the odd ranks each run a simulation.
    let parity = comm.rank() % 2;
    let half = comm.split_by_color(Color::with_value(parity));
    let half = half.expect("every rank has a colour");
    let ours = launch_on(&half, |world| peak(world, 4 + parity as usize))?;

    let mut halves = 0.0;
    comm.all_reduce_into(&ours, &mut halves, SystemOperation::sum());
    if comm.rank() == 0 {
        println!("ranks={ranks} all={all} halves={halves}");
    }
    Ok(())
}
