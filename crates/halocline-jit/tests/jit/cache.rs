//! What the cache keys on, and how it copes with damage, lag and its limit.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use halocline_jit::{Cache, Compiler, Jit};
use tempfile::TempDir;

use crate::support::{Cold, Wrapper, compilers, factor_of, files, runnable_cpus, scale};

/// A wrapper around gcc, and a cache that a series of `Jit`s use.
struct Counted {
    wrapper: Wrapper,
    cache: TempDir,
}

impl Counted {
    fn new() -> Self {
        Self {
            wrapper: Wrapper::new("exec gcc \"$@\""),
            cache: TempDir::new().unwrap(),
        }
    }

    /// How many builds it takes a new `Jit` to get a working kernel.
    fn builds_with(&self, compiler: Compiler, limit: u64, factor: f64) -> usize {
        let before = self.wrapper.builds();
        let jit = Jit::new(compiler, Cache::new(self.cache.path()).limit(limit));
        assert_eq!(factor_of(&jit.compile(&scale(factor)).unwrap()), factor);
        self.wrapper.builds() - before
    }

    fn builds(&self, factor: f64) -> usize {
        self.builds_with(self.wrapper.compiler(), u64::MAX, factor)
    }

    /// The shared object and the record of the only kernel.
    fn entry(&self) -> (PathBuf, PathBuf) {
        let [object] = files(self.cache.path(), "kernel.so").try_into().unwrap();
        let folder = object.parent().unwrap();
        let key = &folder.file_name().unwrap().to_str().unwrap()[..32];
        (object.clone(), folder.with_file_name(format!("{key}.json")))
    }

    fn store(&self) -> PathBuf {
        fs::read_dir(self.cache.path())
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path()
    }

    /// Makes everything in the cache an hour older.
    fn age(&self) {
        for item in fs::read_dir(self.store()).unwrap() {
            let file = File::open(item.unwrap().path()).unwrap();
            file.set_modified(
                file.metadata().unwrap().modified().unwrap() - Duration::from_secs(3600),
            )
            .unwrap();
        }
    }
}

#[test]
fn the_key_covers_source_flags_and_environment() {
    let counted = Counted::new();
    let compiler = counted.wrapper.compiler();
    let builds = |compiler: Compiler| counted.builds_with(compiler, u64::MAX, 2.0);
    assert_eq!(
        [
            counted.builds(2.0),
            counted.builds(2.0),
            counted.builds(3.0)
        ],
        [1, 0, 1]
    );
    for changed in [
        compiler.clone().flag("-O1"),
        compiler.clone().arg("-g"),
        compiler.clone().env("A", "1"),
        compiler.env("A", "2"),
    ] {
        assert_eq!([builds(changed.clone()), builds(changed)], [1, 0]);
    }
}

#[test]
fn the_key_covers_the_compiler_behind_the_command() {
    let counted = Counted::new();
    assert_eq!(counted.builds(2.0), 1);
    counted.wrapper.rewrite("exec clang \"$@\"");
    assert_eq!(counted.builds(2.0), 1);
    // A changed file is asked again, and found to be a compiler that has been seen before.
    counted.wrapper.rewrite("exec  gcc \"$@\"");
    assert_eq!(counted.builds(2.0), 0);
}

#[test]
fn an_upgrade_behind_an_unchanged_wrapper_is_noticed() {
    let counted = Counted::new();
    // Like a driver, the wrapper tells which compiler proper it runs.
    counted.wrapper.rewrite("echo \" $HERE/cc1 -E\" >&2; echo \"fake version $(cat \"$HERE/cc1\")\" >&2; exec gcc \"$@\"");
    let install = |version| fs::write(counted.wrapper.folder.path().join("cc1"), version).unwrap();
    install("9");
    assert_eq!([counted.builds(2.0), counted.builds(2.0)], [1, 0]);
    install("10");
    assert_eq!([counted.builds(2.0), counted.builds(2.0)], [1, 0]);
}

#[test]
fn cpus_with_different_features_share_a_cache_under_different_keys() {
    for jit in compilers().map(Cold::with) {
        for (earlier, cpu) in runnable_cpus().into_iter().enumerate() {
            let for_cpu = cpu.map_or(jit.clone(), |cpu| jit.clone().for_cpu(cpu));
            assert_eq!(factor_of(&for_cpu.compile(&scale(2.0)).unwrap()), 2.0);
            assert_eq!(files(jit.folder.path(), "kernel.so").len(), earlier + 1);
        }
    }
}

#[test]
fn damage_is_found_before_loading_and_mended() {
    fn cut(path: &Path, keep: impl Fn(usize) -> usize) {
        let bytes = fs::read(path).unwrap();
        fs::write(path, &bytes[..keep(bytes.len())]).unwrap();
    }
    let damages: [fn(&Path, &Path); 8] = [
        |object, _| cut(object, |length| length / 2),
        |object, _| cut(object, |_| 0),
        |object, _| {
            let mut bytes = fs::read(object).unwrap();
            bytes[4200] ^= 1;
            fs::write(object, bytes).unwrap();
        },
        |object, _| fs::remove_dir_all(object.parent().unwrap()).unwrap(),
        |_, record| cut(record, |length| length - 5),
        |_, record| fs::remove_file(record).unwrap(),
        // Only its start is read.
        |_, record| File::create(record).unwrap().set_len(1 << 36).unwrap(),
        // Someone else could have written this record.
        |_, record| fs::set_permissions(record, fs::Permissions::from_mode(0o666)).unwrap(),
    ];
    let counted = Counted::new();
    counted.builds(2.0);
    for damage in damages {
        counted.age();
        let (object, record) = counted.entry();
        damage(&object, &record);
        assert_eq!([counted.builds(2.0), counted.builds(2.0)], [1, 0]);
    }
    let [answer] = files(counted.cache.path(), "compiler.json")
        .try_into()
        .unwrap();
    cut(&answer, |length| length / 2);
    assert_eq!(counted.builds(2.0), 0);
}

#[test]
fn files_that_appear_late_are_waited_for_and_files_that_never_do_are_rebuilt() {
    let counted = Counted::new();
    counted.builds(2.0);
    let (object, record) = counted.entry();
    let hidden = counted.cache.path().join("on its way");
    let jit = Jit::new(counted.wrapper.compiler(), Cache::new(counted.cache.path()));
    fs::rename(object.parent().unwrap(), &hidden).unwrap();
    let record = File::open(record).unwrap();
    record
        .set_modified(SystemTime::now() + Duration::from_secs(600))
        .unwrap();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| factor_of(&jit.compile(&scale(2.0)).unwrap()));
        thread::sleep(Duration::from_millis(100));
        fs::rename(&hidden, object.parent().unwrap()).unwrap();
        assert_eq!(waiter.join().unwrap(), 2.0);
    });
    assert_eq!(counted.wrapper.builds(), 1);

    fs::remove_dir_all(object.parent().unwrap()).unwrap();
    assert_eq!(counted.builds(2.0), 1);
}

#[test]
fn threads_compile_each_kernel_once() {
    let wrapper = Wrapper::around("gcc");
    let jit = Cold::with(wrapper.compiler());
    thread::scope(|scope| {
        for factor in [2.0, 3.0].repeat(4) {
            let jit = &jit;
            scope.spawn(move || {
                assert_eq!(factor_of(&jit.compile(&scale(factor)).unwrap()), factor)
            });
        }
    });
    assert_eq!(wrapper.builds(), 2);
}

#[test]
fn a_loaded_kernel_is_reused_and_outlives_its_files() {
    let counted = Counted::new();
    let cache = Cache::new(counted.cache.path());
    let kernel = Jit::new(counted.wrapper.compiler(), cache.clone())
        .compile(&scale(2.0))
        .unwrap();
    fs::write(counted.entry().0, "").unwrap();
    let bystander = counted.store().join("notes.json");
    fs::write(&bystander, "").unwrap();
    cache.clear().unwrap();
    assert_eq!(
        (cache.size(), files(cache.folder(), "")),
        (0, vec![bystander])
    );
    assert_eq!((factor_of(&kernel), counted.builds(2.0)), (2.0, 0));
    drop(kernel);
    assert_eq!(counted.builds(2.0), 1);
}

#[test]
fn the_limit_removes_what_was_used_least_recently() {
    let counted = Counted::new();
    let cache = Cache::new(counted.cache.path());
    for factor in [2.0, 3.0, 4.0, 5.0, 2.0] {
        counted.builds(factor);
        counted.age();
    }
    let limit = cache.size();
    assert_eq!(
        counted.builds_with(counted.wrapper.compiler(), limit, 6.0),
        1
    );
    let on_disk: u64 = files(cache.folder(), "")
        .iter()
        .map(|file| file.metadata().unwrap().len())
        .sum();
    assert!(on_disk <= cache.size() && cache.size() <= limit);
    assert_eq!(
        [2.0, 5.0, 6.0, 3.0].map(|factor| counted.builds(factor)),
        [0, 0, 0, 1]
    );

    assert_eq!(counted.builds_with(counted.wrapper.compiler(), 0, 7.0), 1);
    assert_eq!(files(cache.folder(), "kernel.so").len(), 1);
}

#[test]
fn entries_are_private_even_in_a_shared_folder() {
    let counted = Counted::new();
    fs::set_permissions(counted.cache.path(), fs::Permissions::from_mode(0o777)).unwrap();
    counted.builds(2.0);
    assert_eq!(
        counted.store().metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
}
