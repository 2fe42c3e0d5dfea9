//! Sections in rank order.

use halocline_rma::{Error, Sequential};

use crate::support::*;

tests![
    rounds_run_in_rank_order_and_do_not_overlap,
    entering_twice_is_an_error
];

fn rounds_run_in_rank_order_and_do_not_overlap(world: &World) -> Outcome {
    let section = Sequential::new(world.scope)?;
    // The last rank dawdles, which invites rank 0 to start the next round early.
    let work = || {
        let start = now();
        world.linger(SHORT * u32::from(world.rank() == world.last()));
        [start, now()]
    };
    let first = section.run(work)?;
    let turn = section.enter()?;
    let second = work();
    drop(turn);
    let third = section.run(work)?;
    let times = [first, second, third]
        .map(|round| world.gather(&round))
        .concat();
    assert!(times.is_sorted(), "{times:?}");
    Ok(section.free()?)
}

fn entering_twice_is_an_error(world: &World) -> Outcome {
    let section = Sequential::new(world.scope)?;
    assert_error!(section.run(|| section.enter())?, Error::AlreadyHeld(_));
    assert_eq!(section.run(|| 7)?, 7);
    Ok(())
}
