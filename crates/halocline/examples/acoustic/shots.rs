//! Hands shots out to groups of ranks, and collects their traces in the order of the shots.

use std::sync::atomic::{AtomicUsize, Ordering};

use halocline::domain::Reduce;
use halocline::ndarray::{Array2, Array3};
use halocline::prelude::*;
#[cfg(feature = "mpi")]
use halocline::rma::{Counter, Scope};

use crate::common::{self, refuse};

/// Called now and then during a shot, with the steps done.
pub type Report<'a> = &'a dyn Fn(usize) -> Result<(), Error>;

/// Has `groups` groups `fire` all shots, each group drawing another whenever it is free.
///
/// `shape` is shots x steps x receivers. Returns that array on the root, and on all ranks the
/// seconds of the busiest group.
pub fn share_out(
    world: &World,
    groups: usize,
    shape: [usize; 3],
    fire: impl Fn(&World, usize, Report) -> Result<(Array2<f64>, f64), Error>,
) -> Result<(Option<Array3<f64>>, f64), Error> {
    let ([shots, steps, receivers], ranks) = (shape, world.size());
    if groups > ranks {
        let cause = format!("{groups} groups need as many ranks, but the job has {ranks}");
        return refuse("--groups", cause);
    }
    let mut all = Vec::new();
    common::on_root(world, || {
        let len = shots.saturating_mul(steps).saturating_mul(receivers);
        let cause = || format!("{shots}x{steps}x{receivers} trace values do not fit in memory");
        all.try_reserve_exact(len)
            .or_else(|_| refuse("--steps", cause()))
    })?;

    let number = world.rank() * groups / ranks;
    let (group, tickets) = (world.split(number)?, Tickets::new(world)?);
    let bar = common::progress_bar(world, shots.saturating_mul(steps), "steps");
    let (mut fired, mut seconds) = (Vec::new(), 0.0);
    let mut work = || {
        // The first shot needs no ticket, so that no group waits to begin.
        let mut shot = number;
        while shot < shots {
            let (traces, took) = fire(&group, shot, &|done| {
                bar.set_position(((shot + 1).saturating_sub(groups) * steps + done) as u64);
                tickets.serve()
            })?;
            seconds += took;
            let mut ticket = [0];
            if group.is_root() {
                fired.push((shot, traces));
                ticket[0] = tickets.draw()?;
            }
            group.broadcast(&mut ticket, 0)?;
            shot = groups + ticket[0];
        }
        Ok::<_, Error>(())
    };
    // All ranks end with the same error, those of a group with no shot to fire too.
    let worked = work();
    let failed = world.all_gather(&worked.as_ref().err().map_or(Vec::new(), message))?;
    tickets.close()?;
    if let Some(first) = failed.iter().find(|message| !message.is_empty()) {
        return Err(Error::other(String::from_utf8_lossy(first)));
    }

    let numbers: Vec<usize> = fired.iter().map(|&(shot, _)| shot).collect();
    let (who, mut fired) = (world.all_gather(&numbers)?, fired.into_iter());
    for shot in 0..shots {
        let rank = who.iter().position(|shots| shots.contains(&shot));
        match rank.expect("every shot was fired") {
            rank if rank == world.rank() => {
                let (_, traces) = fired.next().expect("this rank fired it");
                let traces = traces.as_slice().expect("traces are contiguous");
                match world.is_root() {
                    true => all.extend_from_slice(traces),
                    false => world.send(traces, 0, 0)?,
                }
            }
            rank if world.is_root() => all.extend(world.receive::<f64>(rank, 0)?),
            _ => (),
        }
    }
    let all = world.is_root().then(|| Array3::from_shape_vec(shape, all));
    let seconds = world.all_reduce_one(seconds, Reduce::Max)?;
    Ok((all.transpose().map_err(Error::other)?, seconds))
}

fn message(error: &Error) -> Vec<u8> {
    error.to_string().into_bytes()
}

/// The numbers 0, 1, 2 and so on, each of which one rank draws.
enum Tickets {
    /// MPI ranks draw from a counter on rank 0 with one-sided operations.
    #[cfg(feature = "mpi")]
    Mpi(Scope, Box<Counter<usize>>),
    /// Ranks that are threads share the memory of one process.
    Threads(&'static AtomicUsize),
}

impl Tickets {
    /// Collective.
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    fn new(world: &World) -> Result<Self, Error> {
        #[cfg(feature = "mpi")]
        if let Some(communicator) = world.communicator() {
            let scope = Scope::open(communicator).map_err(Error::other)?;
            let counter = Counter::new(&scope).map_err(Error::other)?;
            return Ok(Self::Mpi(scope, Box::new(counter)));
        }
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Ok(Self::Threads(&NEXT))
    }

    fn draw(&self) -> Result<usize, Error> {
        match self {
            #[cfg(feature = "mpi")]
            Self::Mpi(_, counter) => counter.draw().map_err(Error::other),
            Self::Threads(next) => Ok(next.fetch_add(1, Ordering::Relaxed)),
        }
    }

    /// Lets other ranks' draws through, on networks where they wait for rank 0 to call MPI.
    fn serve(&self) -> Result<(), Error> {
        match self {
            #[cfg(feature = "mpi")]
            Self::Mpi(scope, _) => scope.progress().map_err(Error::other),
            Self::Threads(_) => Ok(()),
        }
    }

    /// Collective.
    fn close(self) -> Result<(), Error> {
        match self {
            #[cfg(feature = "mpi")]
            Self::Mpi(scope, _) => scope.close().map_err(Error::other),
            Self::Threads(_) => Ok(()),
        }
    }
}
