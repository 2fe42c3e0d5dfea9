//! The semaphore.

use halocline_rma::{Counter, Error, Semaphore};

use crate::support::*;

tests![
    no_more_ranks_are_inside_than_permits,
    simultaneous_tries_take_exactly_what_there_is,
    waiters_are_served_in_order,
    one_release_serves_many,
    bad_releases_change_nothing,
];

fn no_more_ranks_are_inside_than_permits(world: &World) -> Outcome {
    let (semaphore, inside) = (
        Semaphore::bounded(world.scope, 2, 2)?,
        Counter::<i32>::new(world.scope)?,
    );
    for _ in 0..10 {
        let _permit = semaphore.permit()?;
        assert!(inside.draw()? < 2);
        world.linger(SHORT / 100);
        inside.draw_by(-1)?;
    }
    world.barrier();
    assert_eq!(semaphore.available()?, 2);
    Ok(semaphore.free()?)
}

fn simultaneous_tries_take_exactly_what_there_is(world: &World) -> Outcome {
    for permits in [1, 3] {
        let semaphore = Semaphore::new(world.scope, permits as u32)?;
        assert_eq!(
            world.count(semaphore.try_acquire()?),
            world.size().min(permits)
        );
        assert_eq!(
            semaphore.available()? as i32,
            (permits - world.size()).max(0)
        );
    }
    Ok(())
}

fn waiters_are_served_in_order(world: &World) -> Outcome {
    let semaphore = Semaphore::new(world.scope, 1)?;
    let wait = || semaphore.permit().map(|_permit| now());
    world.assert_served_in_order(|| semaphore.acquire(), wait, |()| semaphore.release(1))
}

fn one_release_serves_many(world: &World) -> Outcome {
    let semaphore = Semaphore::new(world.scope, 0)?;
    assert!(!semaphore.try_acquire()? && !semaphore.try_acquire_for(SHORT)?);
    world.barrier();
    if world.rank() == world.last() {
        world.linger(SHORT);
        semaphore.release(world.size() as u32 + 2)?;
    }
    assert!(semaphore.try_acquire_for(LONG)?);
    world.barrier();
    assert_eq!(semaphore.available()?, 2);
    Ok(())
}

fn bad_releases_change_nothing(world: &World) -> Outcome {
    let scope = world.scope;
    let (bounded, unbounded) = (Semaphore::bounded(scope, 2, 3)?, Semaphore::new(scope, 1)?);
    assert_error!(bounded.release(0), Error::Usage(_));
    assert_error!(
        bounded.release(2),
        Error::PastBound { .. },
        "releasing 2 with 2",
        "bound of 3"
    );
    assert_error!(bounded.release(u32::MAX), Error::PastBound { .. });
    assert_error!(
        unbounded.release(Semaphore::MAX_PERMITS),
        Error::PastBound { .. }
    );
    assert_eq!((bounded.available()?, unbounded.available()?), (2, 1));
    world.barrier();
    assert_eq!(world.count(bounded.release(1).is_ok()), 1);
    world.only(0, || Ok(unbounded.release(Semaphore::MAX_PERMITS - 1)?))?;
    assert_eq!(
        (bounded.available()?, unbounded.available()?),
        (3, Semaphore::MAX_PERMITS)
    );

    assert_error!(
        Semaphore::bounded(scope, 4, 3),
        Error::Usage(_),
        "4 permits"
    );
    assert_error!(Semaphore::bounded(scope, 0, 0), Error::Usage(_));
    assert_error!(Semaphore::new(scope, u32::MAX), Error::Usage(_));
    Ok(())
}
