//! Times the counter and the mutex of `halocline-rma`. `peers/mpi4py_sync.py` does the same work.
//!
//! `mpirun -n 2 sync [--rma]` prints microseconds for one draw, or one lock and unlock:
//!
//! - `counter_us`: all ranks draw at once.
//! - `mutex_us`: only the last rank uses the mutex, which lives on rank 0.
//! - `contended_us`: all ranks use the mutex at once.
//!
//! Each is the slowest rank's time for a batch over its own operations, in the median batch.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use halocline_rma::mpi::collective::SystemOperation;
use halocline_rma::mpi::topology::SimpleCommunicator;
use halocline_rma::mpi::traits::*;
use halocline_rma::{Backend, Counter, Mutex, Scope, mpi};

const BATCHES: u64 = 5;
const OPERATIONS: u64 = 200_000;

fn main() -> Result<(), Box<dyn Error>> {
    let backend = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => Backend::Auto,
        [flag] if flag == "--rma" => Backend::Rma,
        _ => return Err("usage: mpirun -n 2 sync [--rma]".into()),
    };
    let universe = mpi::initialize().ok_or("MPI was already started")?;
    let world = universe.world();
    Ok(Scope::builder().backend(backend).run(&world, |scope| {
        let (counter, mutex) = (Counter::<i32>::new(scope)?, Mutex::new(scope, ())?);
        let is_last = scope.rank() == scope.size() - 1;
        let counter_us = time(&world, true, || counter.draw())?;
        let mutex_us = time(&world, is_last, || mutex.lock().map(drop))?;
        let contended_us = time(&world, true, || mutex.lock().map(drop))?;
        let draws = (BATCHES + 1) * OPERATIONS * scope.size() as u64;
        assert_eq!(counter.peek()? as u64, draws);
        if scope.rank() == 0 {
            let ranks = scope.size();
            println!("ranks={ranks} counter_us={counter_us} mutex_us={mutex_us} contended_us={contended_us}");
        }
        Ok(())
    })?)
}

/// Microseconds for each `operation`, after one batch to warm up.
fn time<T>(
    world: &SimpleCommunicator,
    takes_part: bool,
    operation: impl Fn() -> halocline_rma::Result<T>,
) -> halocline_rma::Result<f64> {
    let mut times = vec![0.0; BATCHES as usize + 1];
    for slowest in &mut times {
        world.barrier();
        let start = Instant::now();
        for _ in 0..if takes_part { OPERATIONS } else { 0 } {
            black_box(operation()?);
        }
        world.all_reduce_into(
            &start.elapsed().as_secs_f64(),
            slowest,
            SystemOperation::max(),
        );
    }
    times[1..].sort_by(f64::total_cmp);
    Ok(times[1 + BATCHES as usize / 2] * 1e6 / OPERATIONS as f64)
}
