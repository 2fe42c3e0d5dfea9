//! The last rank fails, while the others would run for ever.

use halocline::prelude::*;

pub fn run(world: &World, job: &str) -> Result<(), Error> {
    let fails = world.rank() == world.size() - 1;
    let reach = |place: &str| match job.split_once('-') {
        Some(("panic", at)) if fails && at == place => panic!("boom"),
        Some(("error", at)) if fails && at == place => Err(Error::other("boom")),
        _ => Ok(()),
    };

    // Large enough that the pool's threads do the filling.
    let mut sim = Sim::with_options(world, [400, 400], &Options::new().threads(2))?;
    let u = sim.field::<f64>("u", Boundary::Periodic);
    let heat = sim.step("heat", |s| {
        let t = s.get(u);
        s.set(u, t + 0.125 * laplacian(t, 2));
    });
    sim.fill(u, |at| {
        if at == [399, 399] {
            reach("in-fill").expect("a fill can only panic");
        }
        1.0
    })?;
    reach("before-run")?;
    sim.run_with(&heat, usize::MAX, 3, |_, done| match done {
        6 => reach("in-hook"),
        _ => Ok(()),
    })
}
