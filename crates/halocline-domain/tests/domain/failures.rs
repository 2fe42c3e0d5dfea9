//! One thread rank's failure ends the launch, with the first cause, wherever the others wait.

use std::time::Duration;

use halocline_domain::{
    Decomposition, Error, ExchangePlan, Halo, Launcher, Layout, Reduce, Result, World,
    launch_threads,
};
use ndarray::Array1;

fn ring_plan(world: &World) -> Result<(ExchangePlan, Array1<f64>)> {
    let grid = Decomposition::new(&[world.size()], world.size())?.with_periodic(&[true])?;
    let plan = ExchangePlan::new(
        world,
        &grid,
        &[Halo::new::<f64>(&Layout::cells("salt", &grid, 1))],
    )?;
    Ok((plan, Array1::zeros(3)))
}

fn boom() -> Error {
    Error::Usage("boom".to_owned())
}

#[test]
fn an_error_wakes_the_others() {
    let waits: [fn(&World) -> Result<()>; 3] = [
        World::barrier,
        |world| world.receive::<u8>(2, 0).map(drop),
        |world| world.split(0).map(drop),
    ];
    for wait in waits {
        assert_eq!(
            launch_threads(4, |world| if world.rank() == 2 {
                Err(boom())
            } else {
                wait(world)
            }),
            Err(boom())
        );
    }
}

#[test]
fn a_panic_in_mid_exchange_becomes_the_error() {
    let result = launch_threads(4, |world| -> Result<()> {
        let (mut plan, mut u) = ring_plan(world)?;
        loop {
            let pending = plan.start(&mut u)?;
            assert!(world.rank() != 2, "boom");
            pending.finish()?;
        }
    });
    assert_eq!(result.unwrap_err().to_string(), "rank 2 panicked: boom");
}

#[test]
fn a_failure_reaches_other_groups() {
    let result = launch_threads(4, |world| -> Result<()> {
        let group = world.split(world.rank() / 2)?;
        match world.rank() {
            3 => Err(boom()),
            rank => group.receive::<u8>(1 - rank % 2, 0).map(drop),
        }
    });
    assert_eq!(result, Err(boom()));
}

#[test]
fn a_rank_that_returns_early_is_named() {
    let result = launch_threads(2, |world| {
        if world.is_root() {
            world.barrier()
        } else {
            Ok(())
        }
    });
    assert!(
        matches!(result, Err(Error::PeerEnded { rank: 1, .. })),
        "{result:?}"
    );
}

#[test]
fn different_collectives_are_an_error() {
    let result = launch_threads(2, |world| {
        world.all_reduce(&mut vec![0; 1 + world.rank()], Reduce::Sum)
    });
    assert!(
        matches!(result, Err(Error::Disagreement { rank: 1, .. })),
        "{result:?}"
    );
}

#[test]
fn the_watchdog_names_the_array_and_the_peer() {
    let (done, may_end) = std::sync::mpsc::channel();
    let may_end = std::sync::Mutex::new(may_end);
    let errors = Launcher::new()
        .watchdog(Duration::from_secs(1))
        .launch_threads(2, |world| {
            let (mut plan, mut u) = ring_plan(world)?;
            if world.is_root() {
                let error = plan.exchange(&mut u).unwrap_err();
                done.send(()).unwrap();
                return Ok(error.to_string());
            }
            may_end.lock().unwrap().recv().unwrap();
            Ok::<_, Error>(String::new())
        });
    assert_eq!(
        errors.unwrap()[0],
        "watchdog: waited more than 1s for the halo of `salt`, from rank 1"
    );
}

#[test]
fn thread_ranks_share_the_cores() {
    let cores = std::thread::available_parallelism().unwrap().get();
    let shares = |ranks| {
        launch_threads(ranks, |world| {
            Ok::<_, Error>((world.core_share(), world.node_size()))
        })
        .unwrap()
    };
    assert_eq!(shares(1), [(cores, 1)]);
    assert_eq!(shares(2), [((cores / 2).max(1), 2); 2]);
    assert!(matches!(
        launch_threads(0, World::barrier),
        Err(Error::Launch(_))
    ));
}
