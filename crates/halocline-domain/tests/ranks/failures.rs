//! Jobs that must fail. What they print is checked by whoever starts them.

use std::time::Duration;

use halocline_domain::{Decomposition, Error, ExchangePlan, Halo, Layout, Result, World};
use ndarray::Array1;

pub fn run(world: &World, job: &str) -> Result<()> {
    crate::assert_size(world.size());
    let grid = Decomposition::new(&[world.size()], world.size())?.with_periodic(&[true])?;
    let mut plan = ExchangePlan::new(
        world,
        &grid,
        &[Halo::new::<f64>(&Layout::cells("salt", &grid, 1))],
    )?;
    let mut u = Array1::<f64>::zeros(3);
    let is_last = world.rank() + 1 == world.size();
    let boom = || Err(Error::Usage("boom".to_owned()));
    match job {
        "alike" => return boom(),
        "error-at-the-end" => return if is_last { boom() } else { Ok(()) },
        "root-alone" => {
            return if world.is_root() {
                world.barrier()
            } else {
                Ok(())
            };
        }
        "early-return" => return if is_last { Ok(()) } else { world.barrier() },
        _ if !is_last => {}
        "panic" => panic!("boom"),
        "error" => return boom(),
        "panic-in-exchange" => {
            let _pending = plan.start(&mut u)?;
            panic!("boom");
        }
        "error-in-exchange" => {
            let _pending = plan.start(&mut u)?;
            return boom();
        }
        "abort" => world.abort(42),
        "stall" => std::thread::sleep(Duration::from_secs(60)),
        _ => panic!("there is no job `{job}`"),
    }
    plan.exchange(&mut u)?;
    plan.exchange(&mut u)?;
    world.barrier()
}
