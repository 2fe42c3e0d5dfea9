//! Format 1 of kernel libraries, written here with no help from the crate, and damaged in every way.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use halocline_jit::{Error, Library, Manifest};
use ndarray::{Array2, array, s};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::assert_fails;

/// The calling convention of format 1. Libraries that people have stored rely on it, so neither
/// this nor the manifest below may ever change.
const SOURCE: &str = "
void frozen(void *const *arrays, const long long *strides,
            const unsigned long long *scalars, const long long *box) {
    const float *u = arrays[0];
    const int *c = arrays[1];
    double *out = arrays[2];
    union { unsigned bits; float value; } w = {scalars[0]};
    for (long long j = 0; j < box[1]; j++) for (long long k = 0; k < box[2]; k++)
        out[j * strides[7] + k * strides[8]] =
            w.value * u[(j - 1) * strides[1] + k * strides[2]] + c[k * strides[5]]
            + (long long)scalars[1] * box[0] * (10 * (box[4] + j) + box[5] + k);
}";

/// A library in a new folder, and its manifest without the checksum.
fn frozen() -> (TempDir, Value) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("a.c"), SOURCE).unwrap();
    let mut gcc = Command::new("gcc");
    gcc.args(["-shared", "-fPIC", "-o", "a.so", "a.c"]);
    assert!(gcc.current_dir(&folder).status().unwrap().success());
    let file = |name: &str| {
        let hash = blake3::hash(&fs::read(folder.path().join(name)).unwrap());
        json!({"file": name, "blake3": hash.to_string()})
    };
    let array = |name: &str, ty: &str, on_rows: bool, row: i32| {
        json!({
            "name": name, "type": ty, "written": name == "out", "strides": null,
            "axes": [false, on_rows, true], "reach": [[0, 0], [row, row], [0, 0]],
        })
    };
    let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
    let manifest = json!({
        "format": 1,
        "target": {"os": os, "arch": arch, "cpu": "native", "features": []},
        "compiler": {"version": "any", "flags": ["-fPIC"]},
        "library": file("a.so"),
        "kernels": [{
            "config": {"age": "old"},
            "symbol": "frozen",
            "source": file("a.c"),
            "signature": {
                "name": "frozen",
                "ndim": 2,
                "arrays": [
                    array("u", "f32", true, -1),
                    array("c", "i32", false, 0),
                    array("out", "f64", true, 0),
                ],
                "scalars": [
                    {"name": "w", "type": "f32", "default": {"text": "0.5", "bits": "0x3f000000"}},
                    {"name": "n", "type": "i64", "default": null},
                ],
            },
        }],
    });
    seal(folder.path(), manifest.clone());
    (folder, manifest)
}

fn seal(folder: &Path, mut manifest: Value) {
    manifest.sort_all_objects();
    let checksum = blake3::hash(manifest.to_string().as_bytes());
    manifest["checksum"] = checksum.to_string().into();
    fs::write(folder.join("manifest.json"), format!("{manifest:#}")).unwrap();
}

fn assert_runs(library: &Library) -> Result<(), Error> {
    let u = array![[2.0f32, 4.0, 6.0], [8.0, 10.0, 12.0]];
    let (c, mut out) = (array![100, 200], Array2::<f64>::zeros((3, 2)));
    (library.get([("age", "old")])?.bind())
        .with("u", u.t())?
        .with("c", c.slice(s![..;-1]))?
        .with("out", &mut out)?
        .with("n", -1000i64)?
        .global_offset(&[3, 7])?
        .run()?;
    let wanted = array![[0.0, 0.0], [-46799.0, -47896.0], [-56798.0, -57895.0]];
    assert_eq!(out, wanted);
    Ok(())
}

#[test]
fn a_library_of_format_1_still_runs() -> Result<(), Error> {
    assert_runs(&Library::open(frozen().0.path())?)
}

#[test]
fn damaged_bytes_are_refused_unless_they_are_white_space() {
    let (folder, _) = frozen();
    let names = prop::sample::select(&["manifest.json", "manifest.json", "a.so", "a.c"]);
    let damage = (names, any::<Index>(), 1..=255u8, 0..4);
    let config = ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    proptest!(config, |((name, at, byte, how) in damage)| {
        let path = folder.path().join(name);
        let sound = fs::read(&path).unwrap();
        let (mut bytes, at) = (sound.clone(), at.index(sound.len()));
        match how {
            0 => bytes[at] ^= byte,
            1 => bytes.insert(at, byte),
            2 => drop(bytes.remove(at)),
            _ => bytes.truncate(at),
        }
        fs::write(&path, &bytes).unwrap();
        let opened = Library::open(folder.path());
        fs::write(&path, &sound).unwrap();
        let parse = |bytes| serde_json::from_slice::<Value>(bytes).ok();
        if name == "manifest.json" && parse(&bytes) == parse(&sound) {
            assert_runs(&opened.unwrap()).unwrap();
        } else {
            assert!(matches!(opened, Err(Error::Library { .. })), "{opened:?}");
        }
    });
}

/// The JSON pointer of every value below `value`.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let keys: Vec<String> = match value {
        Value::Object(fields) => fields.keys().cloned().collect(),
        Value::Array(items) => (0..items.len()).map(|n| n.to_string()).collect(),
        _ => Vec::new(),
    };
    let below = |key: &String| {
        let (inner, at) = (value.pointer(&format!("/{key}")), format!("{at}/{key}"));
        [pointers(inner.unwrap(), &at), vec![at]].concat()
    };
    keys.iter().flat_map(below).collect()
}

/// A matching checksum is trusted for what a kernel touches, so no cell is computed here.
#[test]
fn nonsense_under_a_matching_checksum_is_an_error_or_harmless() {
    let (folder, manifest) = frozen();
    let nonsense = json!([
        null,
        true,
        0,
        3,
        4,
        -1,
        129,
        0.5,
        i64::MIN,
        u64::MAX,
        "",
        ".",
        "..",
        "../a.so",
        "a\u{0}",
        "0x",
        "0x10000000000000000",
        "f16",
        "u",
        [],
        {},
        [0, 0, i64::MIN],
        [5, -5],
    ]);
    let (pointers, nonsense) = (pointers(&manifest, ""), nonsense.as_array().unwrap());
    for (pointer, value) in pointers
        .iter()
        .flat_map(|at| nonsense.iter().map(move |it| (at, it)))
    {
        let mut changed = manifest.clone();
        *changed.pointer_mut(pointer).unwrap() = value.clone();
        seal(folder.path(), changed);
        let Ok(library) = Library::open(folder.path()) else {
            continue;
        };
        for (_, kernel) in library.iter() {
            let signature = kernel.signature();
            assert!((1..=3).contains(&signature.ndim()), "{signature}");
            assert!((signature.arrays().iter()).all(|it| it.ndim() <= signature.ndim()));
            assert_fails(kernel.bind().run(), &["kernel `"]);
        }
    }
}

#[test]
fn huge_deep_and_endless_files_are_refused_unread() {
    let (folder, manifest) = frozen();
    let path = folder.path().join("manifest.json");
    let resize = |path: &Path, bytes| File::create(path).unwrap().set_len(bytes).unwrap();
    resize(&path, (64 << 20) + 1);
    assert_fails(
        Manifest::read(&folder),
        &["manifest.json", "limit is 67108864"],
    );
    fs::write(&path, "[".repeat(100_000)).unwrap();
    assert_fails(Manifest::read(&folder), &["damaged", "recursion limit"]);

    seal(folder.path(), manifest);
    let object = folder.path().join("a.so");
    resize(&object, (1 << 30) + 1);
    assert_fails(Library::open(&folder), &["a.so", "limit is 1073741824"]);
    fs::remove_file(&object).unwrap();
    assert!(
        Command::new("mkfifo")
            .arg(&object)
            .status()
            .unwrap()
            .success()
    );
    assert_fails(Library::open(&folder), &["a.so", "not a plain file"]);
}
