//! Kernel libraries, and folders of prepared kernels.

use std::fs;
use std::path::Path;

use halocline_jit::codegen::{Builder, Stencil};
use halocline_jit::{Cache, Compiler, Config, Error, Jit, Library, LibraryBuilder, Manifest};
use ndarray::Array2;
use tempfile::TempDir;

use crate::support::{
    Cold, assert_fails, assert_says, compilers, factor_of, files, lopsided, scale,
};

fn three_kernels() -> LibraryBuilder {
    let mut builder = LibraryBuilder::new();
    for factor in [2, 3] {
        builder.add(
            Config::new().with("kind", "scale").with("factor", factor),
            &scale(factor.into()),
        );
    }
    builder.add_with_defaults([("kind", "lopsided")], &lopsided(), &[("w", 0.1.into())]);
    builder
}

fn built(jit: &Jit) -> TempDir {
    let folder = TempDir::new().unwrap();
    three_kernels().build(jit, folder.path()).unwrap();
    folder
}

#[test]
fn kernels_are_listed_and_found_by_configuration() -> Result<(), Error> {
    for jit in compilers().map(Cold::with) {
        let folder = built(&jit);
        assert_eq!(files(folder.path(), ".so").len(), 1);
        let library = Library::open(folder.path())?;
        let listed: Vec<_> = library
            .iter()
            .map(|(config, kernel)| format!("{config} {}", kernel.name()))
            .collect();
        assert_eq!(
            listed,
            [
                "{factor=2, kind=scale} scale",
                "{factor=3, kind=scale} scale",
                "{kind=lopsided} lopsided"
            ]
        );
        assert_eq!(
            factor_of(&library.get([("factor", "3"), ("kind", "scale")])?),
            3.0
        );
        assert_eq!(
            factor_of(&library.get([("kind", "scale"), ("factor", "2")])?),
            2.0
        );
        assert_fails(
            library.get([("kind", "scale")]),
            &[
                "no kernel for {kind=scale}",
                "{factor=2, kind=scale}",
                "{kind=lopsided}",
            ],
        );

        let kernel = library.get([("kind", "lopsided")])?;
        drop((library, folder));
        assert_says(kernel.source(), &["lopsided"]);
        let (u, mut out) = (Array2::<f64>::ones((2, 3)), Array2::<f64>::zeros((2, 3)));
        kernel.bind().with("u", &u)?.with("out", &mut out)?.run()?;
        assert_eq!(out.sum(), 1.1);
        kernel
            .bind()
            .with("u", &u)?
            .with("out", &mut out)?
            .with("w", 5.0)?
            .run()?;
        assert_eq!(out.sum(), 6.0);
    }
    Ok(())
}

#[test]
fn a_failed_build_leaves_the_folder_as_it_was() {
    let jit = Cold::new();
    let folder = built(&jit);
    let before = files(folder.path(), "");
    let build = |builder: &mut LibraryBuilder| builder.build(&jit, folder.path());
    assert_fails(build(&mut LibraryBuilder::new()), &["no kernels"]);
    assert_fails(
        build(three_kernels().add([("kind", "lopsided")], &scale(1.0))),
        &["two kernels", "{kind=lopsided}"],
    );
    for (default, says) in [
        (("v", 1.0.into()), "no such scalar"),
        (("w", 1.into()), "i32"),
    ] {
        assert_fails(
            build(three_kernels().add_with_defaults(Config::new(), &lopsided(), &[default])),
            &[default.0, says],
        );
    }
    assert_fails(
        three_kernels().build(&Cold::with(Compiler::command("false")), folder.path()),
        &["compiler failed"],
    );
    assert_eq!(files(folder.path(), ""), before);
    Library::open(folder.path()).unwrap();
}

#[test]
fn building_again_replaces_the_library_and_nothing_else() -> Result<(), Error> {
    let jit = Cold::new();
    let folder = built(&jit);
    let old = Library::open(folder.path())?.get([("kind", "scale"), ("factor", "2")])?;
    fs::write(folder.path().join("mine.c"), "").unwrap();
    LibraryBuilder::new()
        .add(Config::new(), &scale(9.0))
        .build(&jit, folder.path())?;
    assert_eq!(
        factor_of(&Library::open(folder.path())?.get(Config::new())?),
        9.0
    );
    assert_eq!((factor_of(&old), files(folder.path(), "").len()), (2.0, 4));

    fs::write(
        folder.path().join("manifest.json"),
        r#"{"name": "a web page"}"#,
    )
    .unwrap();
    assert_fails(
        three_kernels().build(&jit, folder.path()),
        &["belongs to something else"],
    );
    Ok(())
}

#[test]
fn damage_and_newer_formats_are_refused() {
    let folder = built(&Cold::new());
    let refused = |ending, change: &dyn Fn(Vec<u8>) -> Vec<u8>, says: &[&str]| {
        let file = files(folder.path(), ending).remove(0);
        let sound = fs::read(&file).unwrap();
        fs::write(&file, change(sound.clone())).unwrap();
        assert_fails(Library::open(folder.path()), says);
        fs::write(&file, sound).unwrap();
    };
    let halve = |bytes: Vec<u8>| bytes[..bytes.len() / 2].to_vec();
    let edit = |from, to| {
        move |bytes| {
            String::from_utf8(bytes)
                .unwrap()
                .replace::<&str>(from, to)
                .into_bytes()
        }
    };
    refused(".so", &halve, &["damaged", ".so does not match"]);
    refused(".c", &halve, &["damaged", ".c does not match"]);
    refused(".json", &halve, &["damaged", "manifest.json"]);
    refused(".json", &|_| b"[]".to_vec(), &["damaged", "no format"]);
    refused(
        ".json",
        &edit("\"written\": true", "\"written\": false"),
        &["damaged", "checksum"],
    );
    refused(
        ".json",
        &edit("\"format\": 1", "\"format\": 2"),
        &["format 2 is newer than format 1"],
    );

    Library::open(folder.path()).unwrap();
    fs::remove_file(files(folder.path(), ".so").remove(0)).unwrap();
    assert_fails(Library::open(folder.path()), &[".so is missing"]);
    assert_fails(
        Library::open(folder.path().join("elsewhere")),
        &["elsewhere/manifest.json"],
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_library_for_another_cpu_is_listed_but_not_loaded() {
    // Only AMD's Bulldozer family has XOP.
    let cold = Cold::new();
    let folder = built(&cold.clone().for_cpu("bdver2"));
    let manifest = Manifest::read(folder.path()).unwrap();
    assert_eq!((manifest.cpu(), manifest.kernels().len()), ("bdver2", 3));
    assert_fails(
        Library::open(folder.path()),
        &["`bdver2`", "xop", "which this CPU lacks"],
    );

    let cross = Cold::with(Compiler::command("aarch64-linux-gnu-gcc"));
    let folder = built(&cross.clone().for_cpu("neoverse-v1"));
    assert!(
        Manifest::read(folder.path())
            .unwrap()
            .features()
            .any(|feature| feature == "sve")
    );
    assert_fails(Library::open(folder.path()), &["built for aarch64"]);
}

#[test]
fn a_manifest_of_format_1_is_still_read() {
    let manifest = Manifest::read(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/library-format-1"),
    )
    .unwrap();
    let listed: Vec<_> = manifest
        .kernels()
        .map(|(config, signature)| format!("{config} {signature}"))
        .collect();
    assert_eq!(
        listed,
        [
            "{factor=2, kind=scale} scale(x: &[f64; 1-D], y: &mut [f64; 1-D])",
            "{factor=3, kind=scale} scale(x: &[f64; 1-D], y: &mut [f64; 1-D])",
            "{kind=lopsided} lopsided(u: &[f64; 2-D], out: &mut [f64; 2-D], w: f64 = 0.1)",
        ]
    );
    assert_eq!(manifest.cpu(), "x86-64-v3");
    assert!(manifest.features().any(|feature| feature == "avx2"));
    let today = Manifest::read(built(&Cold::new()).path()).unwrap();
    assert!(today.kernels().eq(manifest.kernels()));
}

fn without_compiler(kernels: &Path) -> Jit {
    Jit::new(
        Compiler::command("no-such-cc"),
        Cache::new(kernels.join("cache")),
    )
    .prepared(kernels)
}

#[test]
fn a_prepared_folder_gives_the_exact_kernel_or_else_the_general_one() -> Result<(), Error> {
    let (cold, folder) = (Cold::new(), TempDir::new().unwrap());
    let preparing = cold.clone().preparing(folder.path(), &[]);
    preparing.compile_with_strides(&lopsided(), &[[0, 9, 1]; 2])?;

    let jit = without_compiler(folder.path());
    for (columns, fixed) in [(9, Some([0, 9, 1])), (40, None)] {
        let kernel = jit.compile_with_strides(&lopsided(), &[[0, columns, 1]; 2])?;
        assert_eq!(kernel.signature().arrays()[0].fixed_strides(), fixed);
        let u = Array2::<f64>::ones((2, columns as usize));
        let mut out = 0.0 * &u;
        kernel
            .bind()
            .with("u", &u)?
            .with("out", &mut out)?
            .with("w", 1.0)?
            .run()?;
        assert_eq!(out.sum(), 2.0 * (columns - 2) as f64);
    }

    assert_fails(
        jit.compile(&scale(2.0)),
        &["`scale`", "HALOCLINE_PREPARE", "no-such-cc"],
    );
    assert_eq!(
        factor_of(&cold.clone().prepared(folder.path()).compile(&scale(2.0))?),
        2.0
    );
    // A sound library under the name of another.
    let forms = files(&folder.path().join("cpu"), "manifest.json");
    let (sound, general) = (
        built(&cold),
        forms
            .iter()
            .find(|it| it.to_str().unwrap().contains("/general-")),
    );
    let general = general.unwrap().parent().unwrap();
    let kept = folder.path().join("kept");
    fs::rename(general, &kept).unwrap();
    std::os::unix::fs::symlink(sound.path(), general).unwrap();
    assert_fails(jit.compile(&lopsided()), &["another kernel"]);
    fs::remove_file(general).unwrap();
    fs::rename(kept, general).unwrap();

    for object in files(&folder.path().join("cpu"), ".so") {
        fs::write(object, "").unwrap();
    }
    assert_fails(jit.compile(&lopsided()), &["damaged"]);
    Ok(())
}

#[test]
fn constants_may_differ_from_those_of_the_preparing_run() -> Result<(), Error> {
    let stencil = |cells: i32| {
        let body = |k: Builder<'_>| {
            let scaled = k.load::<f64>("x") / f64::from(cells) + k.scalar::<f64>("constant 0");
            k.store("y", k.index(0).eq(cells - 1).select(-1.0, scaled));
        };
        Stencil::build("sized", 1, body).unwrap()
    };
    let (cold, folder) = (Cold::new(), TempDir::new().unwrap());
    cold.clone()
        .preparing(folder.path(), &[])
        .compile(&stencil(8))?;

    for cells in [8, 20] {
        let kernel = without_compiler(folder.path()).compile(&stencil(cells))?;
        let compiled = cold.compile(&stencil(cells))?;
        assert_eq!(kernel.signature(), compiled.signature());
        assert_eq!(kernel.source().contains("constant_1"), cells != 8);

        let (x, mut y) = (vec![3.0; cells as usize], vec![0.0; cells as usize]);
        kernel
            .bind()
            .with("x", &x)?
            .with("y", &mut y)?
            .with("constant 0", 0.5)?
            .run()?;
        assert_eq!(y.pop(), Some(-1.0));
        assert!(y.iter().all(|&cell| cell == 3.0 / f64::from(cells) + 0.5));
    }
    Ok(())
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_node_takes_the_best_prepared_kernel_that_it_can_run() -> Result<(), Error> {
    let (cold, folder) = (Cold::new(), TempDir::new().unwrap());
    let prepare = |cpus: &[&str]| {
        cold.clone()
            .preparing(folder.path(), cpus)
            .compile(&scale(2.0))
    };
    let on_node = || without_compiler(folder.path()).compile(&scale(2.0));

    assert_eq!(factor_of(&prepare(&["bdver2"])?), 2.0);
    assert_fails(on_node(), &["xop", "HALOCLINE_PREPARE_CPU"]);
    prepare(&["x86-64"])?;
    let baseline = on_node()?;
    prepare(&["x86-64", "native"])?;
    let best = on_node()?;
    assert_eq!([factor_of(&baseline), factor_of(&best)], [2.0; 2]);
    assert_eq!(
        best.source() != baseline.source(),
        is_x86_feature_detected!("avx")
    );
    Ok(())
}
