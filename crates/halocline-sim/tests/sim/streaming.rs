//! Streaming in place under the real planner, and steps that must not use it.

use halocline_sim::{Boundary, Field, FieldSpec, Options, Sim, Step};

use crate::{on_cpu, on_ranks, rough};

#[test]
fn opposite_velocities_stream_in_place() {
    if !on_cpu() {
        return eprintln!("NOT RUN on this device: only the CPU streams in place");
    }
    on_ranks(1, |world| {
        let mut sim = Sim::with_options(world, [1000, 600], &Options::new().threads(2))?;
        let f = sim.components::<f64>("f", 4, [Boundary::Periodic, Boundary::Value(0.5)]);
        let velocities = [[0, 0], [1, -1], [-1, 1], [1, 0]];
        let step = sim.step("stream", |s| {
            for (&f, c) in f.iter().zip(velocities) {
                s.set(f, s.get(f).offset(c.map(|x| -x)) + 1.0);
            }
        });
        let plan = sim.explain(&step)?;
        assert!(plan.contains("no second buffer: f[1], f[2]\n"), "{plan}");
        sim.fill(f[1], rough)?;
        sim.run(&step, 7)?;
        assert_eq!(sim.counters().passes, 2);
        for ((i, j), &value) in sim.local(f[1])?.indexed_iter() {
            let (start, steps) = match j + 7 < 600 {
                true => (rough([(i + 993) % 1000, j + 7]), 7),
                false => (0.5, 600 - j),
            };
            assert_eq!(value, (0..steps).fold(start, |sum, _| sum + 1.0));
        }
        Ok(())
    });
}

/// Checks that steps taken together give the bits of single steps, which never stream in place.
fn check(boundary: Boundary<f64>, declare: impl Fn(&mut Sim<1>, [Field<f64>; 2]) -> Step + Sync) {
    on_ranks(1, |world| {
        let mut results = Vec::new();
        for runs in [&[2][..], &[1, 1]] {
            let mut sim = Sim::with_options(world, [1 << 19], &Options::new().threads(1))?;
            let fields = ["f", "g"].map(|name| sim.field::<f64>(name, boundary));
            let step = declare(&mut sim, fields);
            fields
                .iter()
                .try_for_each(|&field| sim.fill(field, rough))?;
            runs.iter().try_for_each(|&steps| sim.run(&step, steps))?;
            results.push([sim.gather(fields[0])?, sim.gather(fields[1])?]);
        }
        assert!(results[0] == results[1]);
        Ok(())
    });
}

#[test]
fn a_later_stage_may_also_compute_a_last_face() {
    check(Boundary::Value(7.0), |sim, [f, g]| {
        let q = sim.field::<f64>("q", FieldSpec::new(Boundary::Mirror).faces(0));
        let stream = sim.step("stream", |s| {
            let (x, y) = (s.get(f).shift(0, 2), s.get(g).shift(0, -2));
            s.set(f, x);
            s.set(g, x + y);
        });
        let reset = sim.step("reset", |s| {
            s.set(f, 1.0);
            s.set(q, s.get(q) + 1.0);
        });
        sim.sequence("both", &[stream, reset])
    });
}

#[test]
fn an_empty_region_may_read_farther_than_the_stream() {
    check(Boundary::Mirror, |sim, [f, g]| {
        sim.step("stream", |s| {
            s.set(f, s.get(f).shift(0, 1));
            s.set(g, s.get(g).shift(0, -1));
            s.set_in(f, [(0..0); 1], s.get(f).shift(0, 2));
        })
    });
}
