//! Opening and closing scopes, and what they free when.

use halocline_rma::{Backend, Error, Scope, Window};
use mpi::traits::*;

use crate::support::*;

tests![
    picks_the_back_end,
    refuses_other_threads,
    ranks_that_disagree_get_one_error,
    objects_outlive_their_scope_harmlessly,
    lent_memory_outlives_its_scope,
    a_detached_scope_keeps_working,
    communicators_are_private,
];

fn picks_the_back_end(world: &World) -> Outcome {
    let is_one_node = world.size() == 1 || !has_one_rank_a_node();
    let can_share = is_one_node && !lacks_shared_windows();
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
    let open = || Scope::open(&mpi::topology::SimpleCommunicator::self_comm()).map(drop);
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
        Error::Mismatch { .. },
        "rank 0 came to a new window of 8-byte",
        odd_one
    );

    let (a, b) = (
        Window::<u8>::allocate(scope, 1)?,
        Window::<u8>::allocate(scope, 1)?,
    );
    assert_error!(
        if is_odd_one { a.free() } else { b.free() },
        Error::Mismatch { .. },
        "`free`"
    );

    let backend = if is_odd_one {
        Backend::Rma
    } else {
        Backend::Auto
    };
    assert_error!(
        Scope::builder().backend(backend).open(world.comm),
        Error::Mismatch { .. }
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

fn communicators_are_private(world: &World) -> Outcome {
    let (copy, half) = (
        world.scope.duplicate()?,
        world.scope.split(world.rank() % 2)?,
    );
    assert_eq!(
        copy.compare(world.comm),
        mpi::topology::CommunicatorRelation::Congruent
    );
    assert_eq!(half.rank(), world.rank() / 2);
    assert_eq!(half.size(), (world.size() + 1 - world.rank() % 2) / 2);
    assert_error!(
        world.scope.split(-world.rank() - 1),
        Error::OnRank { rank: 0, .. },
        "-1"
    );
    Ok(copy.free()?)
}
