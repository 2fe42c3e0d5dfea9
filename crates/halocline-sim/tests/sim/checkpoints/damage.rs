//! A damaged or mismatched checkpoint is refused by name, and the simulation stays as it was.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use halocline_sim::Boundary::{Mirror, Periodic, Value};
use halocline_sim::{FieldSpec, Sim};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value as Json, json};
use tempfile::tempdir;

use super::{Wave, assert_says, contents, expected, loaded, on, save};

/// Why a load fails, if it does. All ranks must say the same, and a failure must change nothing.
fn refusal(ranks: usize, folder: &Path) -> Option<String> {
    static BEFORE: LazyLock<Vec<Vec<u64>>> =
        LazyLock::new(|| on(1, |world| Wave::new(world, 1)?.state()));
    let (error, after) = on(ranks, |world| {
        let mut wave = Wave::new(world, 1)?;
        let error = wave
            .sim
            .load_checkpoint(folder)
            .err()
            .map(|e| e.to_string());
        world.require_same("the error", format!("{error:?}"))?;
        Ok((error, wave.state()?))
    });
    assert!(error.is_none() || after == *BEFORE, "{error:?}");
    error
}

#[test]
fn harm_to_any_file_is_found() {
    let folder = tempdir().unwrap();
    save(1, 3, folder.path());
    let files = contents(folder.path());
    assert_eq!(files.len(), 12);
    for (name, good) in files.iter().filter(|(name, _)| !name.starts_with('.')) {
        let (path, last) = (folder.path().join(name), good.len() - 1);
        let flipped = |at: usize| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
        let mut harmed = vec![
            flipped(last),
            flipped(22),
            good[..last].to_vec(),
            Vec::new(),
        ];
        if name.ends_with("-u.npy") {
            // Two values trade places, and then two fields do.
            let mut traded = good.clone();
            traded[last - 15..].rotate_left(8);
            harmed.extend([traded, files["1-1-previous.npy"].clone()]);
        }
        for bytes in harmed {
            fs::write(&path, bytes).unwrap();
            assert_says(&refusal(2, folder.path()).expect(name), &[name]);
        }
        fs::remove_file(&path).unwrap();
        let absent = if name == "manifest.json" {
            "no checkpoint"
        } else {
            name
        };
        assert_says(&refusal(1, folder.path()).expect(name), &[absent]);
        fs::write(&path, good).unwrap();
    }
    assert_eq!(refusal(3, folder.path()), None);
}

/// Declares a small simulation, but for the one `change`.
fn declare(world: &halocline_domain::World, change: &str) -> halocline_sim::Result<Sim<2>> {
    let mut sim = Sim::new(world, [4, if change == "grid" { 5 } else { 3 }])?;
    let name = |usual| if change == usual { "other" } else { usual };
    let u = sim.field::<f64>("u", Mirror);
    let spec = FieldSpec::new([Periodic, Value(if change == "wall" { 2.0 } else { 1.0 })]);
    match change {
        "no v" => (),
        "f32" => drop(sim.field::<f32>("v", [Periodic, Value(1.0)])),
        "faces" => drop(sim.field::<f64>("v", spec.faces(0))),
        _ => drop(sim.field::<f64>(name("v"), spec)),
    }
    match change {
        "no rate" => (),
        "integer" => drop(sim.param("rate", 1i64)),
        _ => drop(sim.param(name("rate"), 1.0)),
    }
    let total = sim.reduction(name("total"));
    let x = if change == "moved" { 2.0 } else { 1.0 };
    let line = sim.receivers(name("line"), &[[x, 1.0]]);
    let step = sim.step(name("look"), |s| {
        s.sum(total, s.get(u));
        s.record(line, u);
    });
    sim.run(&step, usize::from(change.is_empty()))?;
    Ok(sim)
}

#[test]
fn a_mismatch_is_named() {
    let folder = tempdir().unwrap();
    on(1, |world| declare(world, "")?.save_checkpoint(&folder));
    for (change, complaint) in [
        ("grid", "the grid is 4x3 in the checkpoint, but 4x5"),
        ("no v", "has the field `v`, but"),
        ("v", "lacks the field `other`"),
        ("f32", "field `v` is f64 in the checkpoint, but f32"),
        (
            "faces",
            "but [faces, periodic; cells, value 1.0 to value 1.0]",
        ),
        (
            "wall",
            "but [cells, periodic; cells, value 2.0 to value 2.0]",
        ),
        ("no rate", "has the parameter `rate`, but"),
        ("rate", "lacks the parameter `other`"),
        (
            "integer",
            "parameter `rate` is f64 in the checkpoint, but i64",
        ),
        ("look", "has the step `look`, but"),
        ("total", "has the reduction `total`, but"),
        ("line", "has the receivers `line`, but"),
        ("moved", "receivers `line` were saved with other positions"),
    ] {
        let error = on(2, |world| {
            let refused = declare(world, change)?.load_checkpoint(&folder);
            Ok(refused.expect_err(change).to_string())
        });
        assert_says(&error, &[folder.path().to_str().unwrap(), complaint]);
    }
}

/// The text of `manifest` with a true checksum, worked out as the docs describe it.
fn sealed(manifest: &Json) -> String {
    let mut manifest = manifest.clone();
    manifest.as_object_mut().unwrap().remove("checksum");
    let body = manifest.to_string().strip_suffix('}').unwrap().to_owned() + ",\n";
    let term = |(byte, position): (u8, u64)| {
        let mut z = position
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .wrapping_add(byte.into());
        z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    };
    let sum = body.bytes().zip(1..).map(term).fold(0, u64::wrapping_add);
    format!("{body}  \"checksum\": \"{sum:016x}\"\n}}\n")
}

#[test]
fn a_true_checksum_does_not_excuse_nonsense() {
    let folder = tempdir().unwrap();
    save(1, 3, folder.path());
    let path = folder.path().join("manifest.json");
    let good: Json = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    fs::write(&path, sealed(&good)).unwrap();
    assert_eq!(refusal(1, folder.path()), None);
    for (pointer, value, complaint) in [
        ("/version", json!(2), "format is version 2, but"),
        (
            "/format",
            json!("weights"),
            "not the manifest of a halocline",
        ),
        (
            "/fields/0/file",
            json!("1-/../u.npy"),
            "no save names a file",
        ),
        ("/steps/0/number", json!(u64::MAX), "cannot have the number"),
        ("/parameters/5/bits", json!("2"), "`flag` is no bool"),
        ("/traces/0/shape/0", json!(1u64 << 60), "not the one in the"),
        (
            "/steps",
            json!([good["steps"][0], good["steps"][0]]),
            "twice",
        ),
    ] {
        let mut manifest = good.clone();
        *manifest.pointer_mut(pointer).unwrap() = value;
        fs::write(&path, sealed(&manifest)).unwrap();
        assert_says(&refusal(2, folder.path()).expect(pointer), &[complaint]);
    }
}

/// The JSON pointer of everything inside `value`.
fn pointers(value: &Json, at: &str) -> Vec<String> {
    let inside: Vec<(String, &Json)> = match value {
        Json::Array(items) => (0..).map(|n: u32| n.to_string()).zip(items).collect(),
        Json::Object(members) => members.keys().cloned().zip(members.values()).collect(),
        _ => Vec::new(),
    };
    let below = |(key, value)| {
        let at = format!("{at}/{key}");
        [pointers(value, &at), vec![at]].concat()
    };
    inside.into_iter().flat_map(below).collect()
}

fn runner() -> TestRunner {
    TestRunner::new(Config {
        cases: std::env::var("PROPTEST_CASES").map_or(150, |n| n.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

/// A place, how many bytes to cut there, and those to put in.
type Splice = (Index, usize, Vec<u8>);

fn splices() -> impl Strategy<Value = Splice> {
    let byte = prop_oneof![any::<u8>(), b'0'..=b'9', Just(b' ')];
    let cut = prop_oneof![4 => 0..2usize, 1 => 0..5000usize];
    (any::<Index>(), cut, prop::collection::vec(byte, 0..3))
}

fn spliced(good: &[u8], (at, cut, new): Splice) -> Vec<u8> {
    let at = at.index(good.len());
    [&good[..at], &new, &good[good.len().min(at + cut)..]].concat()
}

/// Some changes are harmless, such as one to the padding of a header.
#[test]
fn no_damaged_array_changes_what_is_loaded() {
    let folder = tempdir().unwrap();
    save(1, 3, folder.path());
    let (saved, files) = (expected(3), contents(folder.path()));
    let arrays: Vec<_> = files
        .keys()
        .filter(|name| name.ends_with(".npy"))
        .cloned()
        .collect();
    let outcome = runner().run(&(select(arrays), splices()), |(name, splice)| {
        let path = folder.path().join(&name);
        fs::write(&path, spliced(&files[&name], splice)).unwrap();
        let sound = refusal(1, folder.path()).map_or_else(
            || loaded(1, folder.path()) == saved,
            |error| error.contains(&name),
        );
        fs::write(&path, &files[&name]).unwrap();
        prop_assert!(sound);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn no_damaged_manifest_gets_through() {
    let folder = tempdir().unwrap();
    save(1, 3, folder.path());
    let path = folder.path().join("manifest.json");
    let good = fs::read(&path).unwrap();

    // Any change to the bytes is refused.
    let outcome = runner().run(&splices(), |splice| {
        let bytes = spliced(&good, splice);
        fs::write(&path, &bytes).unwrap();
        let error = refusal(1, folder.path());
        prop_assert_eq!(error.is_none(), bytes == good);
        prop_assert!(error.is_none_or(|error| error.contains("manifest.json")));
        Ok(())
    });
    outcome.unwrap();

    // With a true checksum, a changed value may be harmless, such as another step number.
    let good: Json = serde_json::from_slice(&good).unwrap();
    let all = pointers(&good, "");
    let odd = json!([
        null,
        true,
        -1,
        0,
        0.5,
        u64::MAX,
        "",
        "u",
        "..",
        [],
        [0],
        [3, 0],
        {}
    ]);
    let mut values = odd.as_array().unwrap().clone();
    values.extend(
        all.iter()
            .step_by(5)
            .map(|at| good.pointer(at).unwrap().clone()),
    );
    let replaced = runner().run(&(select(all), select(values)), |(at, value)| {
        let mut manifest = good.clone();
        *manifest.pointer_mut(&at).unwrap() = value;
        fs::write(&path, sealed(&manifest)).unwrap();
        let is_free = |end| at.ends_with(end);
        let harmless = [
            "/number",
            "/value",
            "/bits",
            "/steps",
            "/reductions",
            "/traces",
        ];
        let may_load = manifest == good || at == "/checksum" || harmless.into_iter().any(is_free);
        prop_assert!(refusal(1, folder.path()).is_some() || may_load);
        Ok(())
    });
    replaced.unwrap();
}
