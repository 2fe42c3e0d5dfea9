//! Calls that are refused, and leave things as they were.

use halocline_domain::{
    Decomposition, Error, ExchangePlan, Halo, Layout, Result, World, launch_threads,
};
use ndarray::{Array1, array};

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T>, expected: &str) {
    assert_eq!(result.unwrap_err().to_string(), expected);
}

#[test]
fn a_plan_takes_only_the_arrays_it_was_made_for() {
    launch_threads(1, |world| {
        let grid = Decomposition::new(&[2], 1)?.with_periodic(&[true])?;
        let mut plan = ExchangePlan::new(
            world,
            &grid,
            &[Halo::new::<f64>(&Layout::cells("u", &grid, 1))],
        )?;
        let mut u = array![0.0, 1.0, 2.0, 0.0];
        refused(
            plan.exchange([u.clone(), u.clone()]),
            "the plan exchanges 1 arrays, but was given 2",
        );
        refused(
            plan.exchange(Array1::<f64>::zeros(5)),
            "array `u`: its shape is 5, but this rank's block with its halo is 4",
        );
        refused(
            plan.reverse_add(Array1::<f32>::zeros(4)),
            "array `u`: its elements take 4 bytes, but the plan's take 8",
        );
        refused(
            plan.finish_with(|_, _| ()),
            "no exchange has been started with this plan",
        );
        plan.exchange(u.view_mut())?;
        assert_eq!(u, array![2.0, 1.0, 2.0, 1.0]);
        Ok::<_, Error>(())
    })
    .unwrap();
}

#[test]
fn messages_need_another_rank_a_tag_in_range_and_whole_values() {
    launch_threads(2, |world| {
        if world.rank() == 1 {
            return world.send(&[0_u8; 3], 0, World::MAX_TAG);
        }
        refused(
            world.send(&[0], 2, 0),
            "the receiver is rank 2, but the last rank is 1",
        );
        refused(
            world.receive::<u8>(0, 0),
            "rank 0 names itself as the sender, which would wait for ever",
        );
        refused(
            world.send(&[0], 1, u16::MAX),
            "tag 65535 is above the largest, 16382",
        );
        refused(
            world.receive::<u16>(1, World::MAX_TAG),
            "rank 1 sent 3 bytes, which is no whole number of `u16`",
        );
        Ok(())
    })
    .unwrap();
}
