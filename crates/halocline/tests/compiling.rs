//! A `Sim` program for xtask to start with various compilers, caches and prepared kernels:
//! `compiling SIZE`, or `compiling SIZE TEXT...` if each rank must get an error with those texts.

use halocline::prelude::*;

/// Several kernels: a sub-region, a reduction, and a constant that follows from the size.
fn simulate(world: &World, n: usize) -> Result<f64, Error> {
    let mut sim = Sim::new(world, [n, n + 3])?;
    let u = sim.field::<f64>("u", Boundary::Mirror);
    let v = sim.field::<f32>("v", Boundary::Periodic);
    let energy = sim.reduction("energy");
    sim.fill(u, |[i, j]| ((7 * i + 13 * j) % 31) as f64)?;
    let spread = sim.step("spread", |s| {
        let t = s.get(u);
        s.set(u, t + 0.3 / n as f64 * laplacian(t, 4));
        s.set_in(v, [1..n / 2, 2..n], s.get(v) + t.cast::<f32>());
    });
    let measure = sim.step("measure", |s| {
        s.sum(energy, s.get(u) * s.get(v).cast::<f64>());
    });
    sim.run(&spread, 12)?;
    sim.run(&measure, 1)?;
    sim.result(energy)
}

fn main() -> Result<(), Error> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (size, texts) = args.split_first().expect("a size");
    let ranks = std::env::var("EXPECTED_RANKS").expect("xtask sets EXPECTED_RANKS");
    halocline::launch(|world| {
        assert_eq!(world.size().to_string(), ranks);
        let result = simulate(world, size.parse().expect("a size"));
        if texts.is_empty() {
            let energy = result?;
            if world.is_root() {
                println!("energy={energy:?}");
            }
        } else {
            let message = result.expect_err("this rank got no error").to_string();
            for text in texts {
                assert!(message.contains(text), "`{text}` is not in: {message}");
            }
        }
        Ok(())
    })
}
