//! The reader-writer lock.

use halocline_rma::{Error, RwLock};

use crate::support::*;

tests![
    readers_share_and_writers_do_not,
    readers_never_see_half_a_write,
    a_waiting_writer_holds_back_later_readers,
    writers_are_served_in_order,
    only_reading_nests,
];

fn readers_share_and_writers_do_not(world: &World) -> Outcome {
    let lock = RwLock::new(world.scope, 5 + world.rank())?;
    let reading = lock.try_read()?.expect("simultaneous readers all succeed");
    assert_eq!(world.count(*reading == 5), world.size());
    let reading = (world.rank() == 0).then_some(reading);
    if reading.is_none() {
        assert!(lock.try_write()?.is_none() && lock.try_write_for(SHORT)?.is_none());
    }
    world.barrier();
    drop(reading);
    world.barrier();

    let writing = lock.try_write()?;
    assert_eq!(world.count(writing.is_some()), 1);
    if writing.is_none() {
        assert!(lock.try_read()?.is_none() && lock.try_read_for(SHORT)?.is_none());
    }
    world.barrier();
    drop(writing);
    Ok(lock.free()?)
}

fn readers_never_see_half_a_write(world: &World) -> Outcome {
    let lock = RwLock::new(world.scope, [0i32; 512])?;
    for round in 1..=6 {
        lock.write()?.iter_mut().for_each(|value| *value += 1);
        let values = lock.read()?;
        assert!(values[0] >= round && values.iter().all(|&value| value == values[0]));
    }
    world.barrier();
    assert_eq!(*lock.read()?, [6 * world.size(); 512]);
    Ok(())
}

fn a_waiting_writer_holds_back_later_readers(world: &World) -> Outcome {
    if world.size() < 3 {
        return Ok(());
    }
    let lock = RwLock::new(world.scope, 0)?;
    let first = (world.rank() == 0).then(|| lock.read()).transpose()?;
    world.barrier();
    match world.rank() {
        0 => {
            // The others report once the writer's wait has shut them out.
            for rank in 2..world.size() {
                world.await_signal(rank);
            }
            assert_eq!(*lock.read()?, 0, "a reader may still nest");
            drop(first);
        }
        1 => *lock.write()? = 1,
        _ => {
            while lock.try_read()?.is_some() {
                world.linger(SHORT / 10);
            }
            world.signal(0);
            assert_eq!(*lock.read()?, 1);
        }
    }
    Ok(())
}

fn writers_are_served_in_order(world: &World) -> Outcome {
    let lock = RwLock::new(world.scope, ())?;
    world.assert_served_in_order(
        || lock.read(),
        || lock.write().map(|_guard| now()),
        |_guard| Ok(()),
    )
}

fn only_reading_nests(world: &World) -> Outcome {
    let lock = RwLock::new(world.scope, 0)?;
    let (outer, inner) = (lock.read()?, lock.read()?);
    drop(outer);
    assert_error!(lock.write(), Error::AlreadyHeld(_));
    drop(inner);
    let mut writing = lock.write()?;
    *writing += 1;
    assert_error!(lock.read(), Error::AlreadyHeld(_), "for writing");
    assert_error!(lock.try_write(), Error::AlreadyHeld(_));
    drop(writing);
    assert!(!lock.is_held());
    world.barrier();
    assert_eq!(*lock.read()?, world.size());
    Ok(())
}
