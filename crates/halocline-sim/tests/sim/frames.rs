//! The index of a time series, and what is refused. `cargo xtask test` has VTK read the frames.

use std::fs;
use std::path::Path;

use halocline_domain::launch_threads;
use halocline_sim::Boundary::Mirror;
use halocline_sim::{Error, Field, FieldSpec, Sim, TimeSeries};
use tempfile::tempdir;

/// Saves frames at `times` of the series that `build` makes from a field on cells and one on faces.
fn save(
    times: &[f64],
    build: impl Fn(Field<f64>, Field<f64>) -> TimeSeries<2> + Sync,
) -> Result<(), Error> {
    let ended = launch_threads(2, |world| {
        let mut sim = Sim::new(world, [4, 3])?;
        let h = sim.field("h", Mirror);
        let mut series = build(h, sim.field("u", FieldSpec::new(Mirror).faces(0)));
        (times.iter()).try_for_each(|&time| sim.save_frame(&mut series, time))
    });
    ended.map(drop)
}

/// Each time in the index, with the file of its first part, which must hold that time.
fn listed(index: &Path) -> Vec<(f64, String)> {
    let text = fs::read_to_string(index).unwrap();
    assert!(text.ends_with("</VTKFile>\n"));
    let entry = |line: &str| {
        let words: Vec<_> = line.split('"').collect();
        let frame = fs::read(index.with_file_name(words[7])).unwrap();
        assert!(String::from_utf8_lossy(&frame).contains(&format!(">{}<", words[1])));
        (words[1].parse().unwrap(), words[7].to_owned())
    };
    let firsts = text.lines().filter(|line| line.contains("part=\"0\""));
    firsts.map(entry).collect()
}

#[test]
fn a_series_starts_afresh_or_resumes() {
    let folder = tempdir().unwrap();
    let index = folder.path().join("sea.pvd");
    for (resume, times, expected) in [
        (true, &[0.0, 0.1, 0.2, 0.3][..], &[0.0, 0.1, 0.2, 0.3][..]),
        (true, &[0.4], &[0.0, 0.1, 0.2, 0.3, 0.4]),
        (true, &[0.2, 0.25], &[0.0, 0.1, 0.2, 0.25]),
        (false, &[7.0], &[7.0]),
    ] {
        let series = |h, u| TimeSeries::new(&index).resume(resume).field(h).field(u);
        save(times, series).unwrap();
        let files = (0..).map(|frame| format!("sea_frames/cells_{frame:06}.vti"));
        let expected: Vec<_> = expected.iter().copied().zip(files).collect();
        assert_eq!(listed(&index), expected);
    }
}

#[test]
fn a_frame_that_fails_leaves_the_index_whole() {
    let folder = tempdir().unwrap();
    let index = folder.path().join("sea.pvd");
    fs::create_dir_all(folder.path().join("sea_frames/x-faces_000002.vti")).unwrap();
    let series = |h, u| TimeSeries::new(&index).field(h).field(u);
    let error = save(&[1.0, 2.0, 3.0], series).unwrap_err().to_string();
    assert!(error.contains("x-faces_000002.vti"), "{error}");
    assert_eq!(listed(&index).len(), 2);
}

#[test]
fn mistakes_are_named() {
    let folder = tempdir().unwrap();
    let new = |name: &str| TimeSeries::new(folder.path().join(name));
    let theirs = folder.path().join("theirs.pvd");
    fs::write(&theirs, "<VTKFile/>").unwrap();
    let once = |build: &(dyn Fn(_, _) -> TimeSeries<2> + Sync)| save(&[0.0], build);
    let plain = |h, _| new("a.pvd").field(h);
    for (result, complaint) in [
        (once(&|_, _| new("a.pvd")), "no fields"),
        (once(&|h, _| new("a.vtk").field(h)), "ends in `.pvd`"),
        (once(&|h, _| new("no/a.pvd").field(h)), "does not exist"),
        (
            once(&|h, u| plain(h, u).field(h)),
            "two arrays are named `h`",
        ),
        (
            once(&|h, u| plain(h, u).vector("v", &[h, u])),
            "different points",
        ),
        (
            once(&|h, u| plain(h, u).vector::<f64>("v", &[])),
            "no components",
        ),
        (once(&|h, u| plain(h, u).spacing([1.0, 0.0])), "spacing"),
        (once(&|h, u| plain(h, u).origin([f64::NAN; 2])), "origin"),
        (
            once(&|h, _| new("theirs.pvd").field(h).resume(true)),
            "resumed",
        ),
        (save(&[f64::NAN], plain), "the time NaN"),
        (save(&[1.0, 1.0], plain), "cannot follow the one at 1.0"),
    ] {
        let error = result.expect_err(complaint).to_string();
        assert!(error.contains(complaint), "{error}");
    }
    assert_eq!(fs::read(theirs).unwrap(), b"<VTKFile/>");
}
