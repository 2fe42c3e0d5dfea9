//! The counter.

use halocline_rma::{Counter, Error, Number, Scope};
use mpi::topology::Color;
use mpi::traits::Communicator;
use mpi::traits::Equivalence;

use crate::support::*;

tests![
    draws_are_exactly_the_first_numbers,
    every_type_follows_start_step_and_root,
    increments_reserve_ranges,
    integers_run_out_and_never_repeat,
    floats_run_out_and_never_repeat,
    bad_settings_are_refused,
    two_groups_count_apart,
];

fn draws_are_exactly_the_first_numbers(world: &World) -> Outcome {
    let counter = Counter::<u64>::new(world.scope)?;
    let ours = counter.below(200).collect::<Result<Vec<_>, _>>()?;
    assert!(ours.is_sorted());
    assert_eq!(sorted(world.gather(&ours)), Vec::from_iter(0..200));
    // Each rank used up one draw to see the end.
    assert_eq!(
        [counter.peek()?, counter.peek()?],
        [200 + world.size() as u64; 2]
    );
    Ok(counter.free()?)
}

fn every_type_follows_start_step_and_root(world: &World) -> Outcome {
    fn check<T: Number + Equivalence + Default>(world: &World, start: T, step: T) -> Outcome {
        let counter = Counter::builder()
            .start(start)
            .step(step)
            .root(world.last())
            .build(world.scope)?;
        let ours = counter.iter().take(3).collect::<Result<Vec<_>, _>>()?;
        let series = std::iter::successors(Some(start), |&value| Some(value + step));
        let expected = series.take(3 * world.size() as usize).collect();
        assert_eq!(sorted(world.gather(&ours)), sorted(expected));
        Ok(())
    }
    check::<i8>(world, 20, -3)?;
    check::<u16>(world, 60_000, 7)?;
    check::<i32>(world, -5, 0)?;
    check::<i64>(world, i64::MIN, 1 << 40)?;
    check::<usize>(world, usize::MAX - 100, 2)?;
    check::<f32>(world, 0.1, 0.3)?;
    check::<f64>(world, 1e9, -0.7)
}

fn increments_reserve_ranges(world: &World) -> Outcome {
    let counter = Counter::<i32>::new(world.scope)?;
    let (len, size) = (world.rank() + 2, world.size());
    let (first, single) = (counter.draw_by(len)?, counter.draw()?);
    let ours: Vec<_> = (first..first + len).chain([single]).collect();
    assert_eq!(
        sorted(world.gather(&ours)),
        Vec::from_iter(0..size * (size + 5) / 2)
    );
    Ok(())
}

/// Draws until the counter runs out, and returns the draws of all ranks.
fn exhaust<T: Number + Equivalence + Default>(
    world: &World,
    start: T,
    step: T,
) -> halocline_rma::Result<Vec<T>> {
    let counter = Counter::builder()
        .start(start)
        .step(step)
        .build(world.scope)?;
    let mut draws: Vec<_> = counter.iter().collect();
    assert_error!(
        draws.pop().unwrap(),
        Error::CounterOverflow(_),
        std::any::type_name::<T>()
    );
    // More failures than a byte has values, lest they carry the counter round.
    let retries = if size_of::<T>() == 1 { 300 } else { 3 };
    assert!((0..retries).all(|_| counter.draw().is_err()));
    Ok(sorted(world.gather(
        &draws.into_iter().collect::<Result<Vec<_>, _>>()?,
    )))
}

fn integers_run_out_and_never_repeat(world: &World) -> Outcome {
    assert_eq!(exhaust::<u8>(world, 250, 1)?, Vec::from_iter(250..=255));
    assert_eq!(
        exhaust(world, i32::MIN + 5, -2)?,
        [i32::MIN + 1, i32::MIN + 3, i32::MIN + 5]
    );
    assert_eq!(exhaust(world, u64::MAX - 1, 1)?, [u64::MAX - 1, u64::MAX]);
    assert_eq!(exhaust(world, i64::MAX, 1)?, [i64::MAX]);
    assert_eq!(
        exhaust(world, 0u64, 1 << 58)?,
        Vec::from_iter((0..=16).map(|i| i << 58))
    );

    // A range that ends at the type's maximum is no error, however many ranks draw past it.
    let counter = Counter::<u8>::builder().start(250).build(world.scope)?;
    let ours = counter.below(255).collect::<Result<Vec<_>, _>>()?;
    assert_eq!(sorted(world.gather(&ours)), Vec::from_iter(250..255));
    Ok(())
}

fn floats_run_out_and_never_repeat(world: &World) -> Outcome {
    assert_eq!(
        exhaust::<f32>(world, 16_777_214.0, 1.0)?,
        [16_777_214.0, 16_777_215.0]
    );
    assert_eq!(exhaust(world, f64::MAX, f64::MAX)?, [f64::MAX]);
    Ok(())
}

fn bad_settings_are_refused(world: &World) -> Outcome {
    let (scope, integers, floats) = (
        world.scope,
        Counter::<u64>::builder(),
        Counter::<f64>::builder(),
    );
    assert_error!(
        integers.root(world.size()).build(scope),
        Error::NoSuchRank { .. }
    );
    assert_error!(
        integers.step(u64::MAX).build(scope),
        Error::Usage(_),
        "within"
    );
    assert_error!(floats.start(f64::NAN).build(scope), Error::Usage(_), "NaN");
    if world.size() > 1 {
        let differing = integers.start(world.rank() as u64).build(scope);
        assert_error!(
            differing,
            Error::Disagreement { rank: 1, .. },
            "from 0 by 1",
            "from 1 by 1"
        );
    }
    let counter = floats.build(scope)?;
    assert_error!(counter.draw_by(f64::INFINITY), Error::Usage(_), "finite");
    assert_eq!(counter.peek()?, 0.0);
    Ok(())
}

fn two_groups_count_apart(world: &World) -> Outcome {
    let half = world
        .comm
        .split_by_color(Color::with_value(world.rank() % 2))
        .unwrap();
    let settings = Scope::builder().backend(world.scope.backend());
    Ok(settings.run(&half, |scope| {
        draws_are_exactly_the_first_numbers(&World { comm: &half, scope })
    })?)
}
