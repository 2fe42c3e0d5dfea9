//! Opening and closing scopes, and what they free when.

use halocline_rma::{
    Backend, Condvar, Counter, Error, Mutex, RwLock, Scope, Semaphore, Sequential, Window,
};
use mpi::Threading;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::*;

use crate::support::*;

tests![
    picks_the_back_end,
    refuses_other_threads,
    ranks_that_disagree_get_one_error,
    objects_outlive_their_scope_harmlessly,
    lent_memory_outlives_its_scope,
    a_detached_scope_keeps_working,
    works_on_a_part_of_the_ranks,
    objects_may_be_dropped_in_any_order,
];

fn picks_the_back_end(world: &World) -> Outcome {
    let can_share = can_share(world.comm);
    let forced = Scope::builder()
        .backend(Backend::SharedMemory)
        .run(world.comm, |_| Ok(()));
    assert_eq!(forced.is_ok(), can_share);
    let expected = if can_share {
        Backend::SharedMemory
    } else {
        Backend::Rma
    };
    assert_eq!(world.scope.backend(), expected);
    assert_eq!(world.scope.has_shared_windows(), !lacks_shared_windows());

    let apart = Scope::builder().node_group(world.rank() as u16);
    if world.size() > 1 {
        assert_eq!(
            apart.clone().run(world.comm, |scope| Ok(scope.backend()))?,
            Backend::Rma
        );
        let forced = apart.backend(Backend::SharedMemory).open(world.comm);
        assert_error!(forced, Error::NoSharedMemory(_), "not all on one node");
    }
    Ok(())
}

fn refuses_other_threads(_: &World) -> Outcome {
    let open = || Scope::open(&SimpleCommunicator::self_comm()).map(drop);
    assert_error!(std::thread::spawn(open).join().unwrap(), Error::WrongThread);
    Ok(())
}

fn ranks_that_disagree_get_one_error(world: &World) -> Outcome {
    if world.size() == 1 {
        return Ok(());
    }
    let (scope, is_odd_one) = (world.scope, world.rank() == world.last());
    let made = match is_odd_one {
        true => Window::<u32>::allocate(scope, 1).map(drop),
        false => Window::<u64>::allocate(scope, 1).map(drop),
    };
    let odd_one = format!("rank {} to a new window of 4-byte", world.last());
    assert_error!(
        made,
        Error::Disagreement { .. },
        "rank 0 came to a new window of 8-byte",
        odd_one
    );

    let (a, b) = (
        Window::<u8>::allocate(scope, 1)?,
        Window::<u8>::allocate(scope, 1)?,
    );
    assert_error!(
        if is_odd_one { a.free() } else { b.free() },
        Error::Disagreement { .. },
        "`free`"
    );

    let backend = if is_odd_one {
        Backend::Rma
    } else {
        Backend::Auto
    };
    assert_error!(
        Scope::builder().backend(backend).open(world.comm),
        Error::Disagreement { .. }
    );

    let too_long = Window::<u64>::allocate(scope, if is_odd_one { usize::MAX } else { 1 });
    assert_error!(
        too_long,
        Error::OnRank { .. },
        format!("on rank {}", world.last()),
        "too many"
    );
    Ok(Window::<u8>::allocate(scope, 1)?.free()?)
}

fn objects_outlive_their_scope_harmlessly(world: &World) -> Outcome {
    let window = halocline_rma::scope(world.comm, |scope| Ok(Window::<u8>::allocate(scope, 1)?))?;
    assert_error!(window.lock_all(), Error::Freed(_));
    assert_error!(window.hint("no_locks"), Error::Freed(_));
    assert_error!(window.free(), Error::Freed(_));

    let (counter, mutex) = halocline_rma::scope(world.comm, |scope| {
        Ok((Counter::<u8>::new(scope)?, Mutex::new(scope, 0)?))
    })?;
    assert_error!(counter.draw(), Error::Freed("counter"));
    assert_error!(mutex.lock(), Error::Freed("mutex"));
    Ok(())
}

fn lent_memory_outlives_its_scope(world: &World) -> Outcome {
    use std::sync::atomic::Ordering::Relaxed;
    if lacks_shared_windows() {
        return Ok(());
    }
    let scope = Scope::open(world.comm)?;
    let kept = Some(Window::<u32>::shared(&scope, 1)?).filter(|_| world.rank() == 0);
    let lent = kept
        .as_ref()
        .map(|window| window.segment(0).unwrap().atomics());
    assert_error!(scope.close(), Error::StillInUse("shared window"));
    if let Some(lent) = lent {
        assert_eq!(lent[0].fetch_add(1, Relaxed), 0);
    }
    Ok(())
}

fn a_detached_scope_keeps_working(world: &World) -> Outcome {
    let scope = Scope::open(world.comm)?;
    let window = Window::<u8>::allocate(&scope, 1)?;
    scope.detach();
    assert_eq!(window.lock_all()?.fetch(world.next(), 0)?, 0);
    Ok(())
}

fn works_on_a_part_of_the_ranks(world: &World) -> Outcome {
    // Two groups at once, each with its ranks in reverse order.
    let color = Color::with_value(world.rank() % 2);
    let half = world
        .comm
        .split_by_color_with_key(color, -world.rank())
        .unwrap();
    halocline_rma::scope(&half, |scope| {
        assert_eq!((scope.rank(), scope.size()), (half.rank(), half.size()));
        let drawn = Counter::<i32>::new(scope)?.draw()?;
        let all = World { comm: &half, scope }.gather(&[drawn]);
        assert_eq!(sorted(all), Vec::from_iter(0..half.size()));
        Ok(())
    })?;
    if world.size() > 1 {
        let other = 1 - world.rank() % 2;
        let leader = (0..world.size()).rfind(|rank| rank % 2 == other).unwrap();
        // SAFETY: each half names its own rank 0 and the other's, and the new handle is ours alone.
        unsafe {
            let raw = &mut { mpi::ffi::RSMPI_COMM_NULL };
            mpi::ffi::MPI_Intercomm_create(half.as_raw(), 0, world.comm.as_raw(), leader, 0, raw);
            let inter =
                std::mem::ManuallyDrop::new(mpi::topology::InterCommunicator::from_raw(*raw));
            assert_error!(Scope::open(&*inter), Error::Intercommunicator);
            mpi::ffi::MPI_Comm_free(raw);
        }
    }
    Ok(())
}

fn objects_may_be_dropped_in_any_order(world: &World) -> Outcome {
    let scope = world.scope;
    let mut objects: Vec<Box<dyn std::fmt::Debug>> = vec![
        Box::new(Counter::<u64>::new(scope)?),
        Box::new(Mutex::new(scope, 0u8)?),
        Box::new(Condvar::new(scope)?),
        Box::new(Semaphore::new(scope, 1)?),
        Box::new(RwLock::new(scope, ())?),
        Box::new(Sequential::new(scope)?),
    ];
    let (kept, ours) = (
        Counter::<i32>::new(scope)?,
        world.rank() as usize % objects.len(),
    );
    objects.rotate_left(ours);
    objects.truncate(3);
    // What only some ranks have dropped must survive a collective call.
    let kept = (world.rank() == world.last()).then_some(kept);
    Window::<u8>::allocate(scope, 1)?.free()?;
    world.only(world.last(), || {
        assert_eq!(kept.unwrap().draw()?, 0);
        Ok(())
    })
}

/// Before MPI starts, and after it ends.
pub fn assert_not_running() {
    assert_error!(Scope::open(&SimpleCommunicator::world()), Error::NotRunning);
}

/// Under `Threading::Multiple`, each thread may have a scope of its own.
pub fn on_several_threads() {
    let (universe, level) = mpi::initialize_with_threading(Threading::Multiple).unwrap();
    assert_eq!(level, Threading::Multiple);
    let world = universe.world();
    assert_expected_size(&world);
    halocline_rma::scope(&world, |scope| {
        let counter = Counter::<i32>::new(scope)?;
        let other = std::thread::spawn(|| {
            let count = |scope: &Scope| Ok(Counter::<i32>::new(scope)?.below(100).count());
            halocline_rma::scope(&SimpleCommunicator::self_comm(), count)
        });
        let ours = counter.below(100).collect::<Result<Vec<_>, _>>()?;
        assert_eq!(other.join().unwrap()?, 100);
        assert_eq!(
            sorted(
                World {
                    comm: &world,
                    scope
                }
                .gather(&ours)
            ),
            Vec::from_iter(0..100)
        );
        Ok(())
    })
    .unwrap();
}
