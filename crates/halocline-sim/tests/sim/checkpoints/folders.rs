//! A save replaces and deletes only what is a checkpoint's own.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::thread;

use halocline_sim::{check_checkpoint_folder, checkpoint_shape};
use tempfile::tempdir;

use super::{Wave, assert_says, contents, expected, loaded, on, save};

/// Why neither a save nor the check before a run accepts `folder`.
fn refusal(folder: &Path) -> String {
    on(2, |world| {
        let checked = check_checkpoint_folder(world, folder).unwrap_err();
        let saved = Wave::new(world, 0)?
            .sim
            .save_checkpoint(folder)
            .unwrap_err();
        assert_eq!(checked.to_string(), saved.to_string());
        Ok(saved.to_string())
    })
}

#[test]
fn a_folder_that_is_not_a_checkpoint_is_left_alone() {
    let later = r#"{"format": "halocline checkpoint", "version": 2}"#;
    for (name, text, complaint) in [
        ("thesis.tex", "years of work", "it holds `thesis.tex`"),
        ("1-0-u.npy", "", "it holds `1-0-u.npy`"),
        ("manifest.json", r#"{"name": "app"}"#, "not the manifest of"),
        ("manifest.json", "{", "the manifest is damaged"),
        ("manifest.json", later, "version 2"),
    ] {
        let folder = tempdir().unwrap();
        let file = folder.path().join(name);
        fs::write(&file, text).unwrap();
        let before = contents(folder.path());
        let named = folder.path().to_str().unwrap();
        assert_says(&refusal(folder.path()), &[named, complaint]);
        assert_says(&refusal(&file), &[name, "not a folder"]);
        assert_eq!(contents(folder.path()), before);
    }
    assert_says(&refusal(Path::new("")), &["empty"]);
}

#[test]
fn what_is_not_a_checkpoint_does_not_load() {
    let folder = tempdir().unwrap();
    let complaint = |path: &Path| checkpoint_shape(path).unwrap_err().to_string();
    assert_says(&complaint(folder.path()), &["no `manifest.json`"]);
    assert_says(
        &complaint(&folder.path().join("typo")),
        &["typo", "No such"],
    );
}

#[test]
fn the_users_files_stay_and_the_old_save_goes() {
    let scratch = tempdir().unwrap();
    let (folder, link) = (scratch.path().join("runs/a"), scratch.path().join("link"));
    on(1, |world| check_checkpoint_folder(world, &folder));
    assert!(contents(scratch.path()).is_empty());
    symlink(&folder, &link).unwrap();
    assert_says(&refusal(&link), &["link", "runs/a` does not exist"]);
    save(1, 1, &folder);
    let own = contents(&folder).len();

    // Some have the very names that the next save would choose.
    let theirs = [
        "notes.txt",
        "1-0-u-copy.npy",
        "2-0-u.npy",
        "2-manifest.json",
    ];
    for name in theirs {
        fs::write(folder.join(name), name).unwrap();
    }
    for steps in [2, 3] {
        save(2, steps, &link);
        assert_eq!(loaded(1, &folder), expected(steps));
        let files = contents(&folder);
        assert!(theirs.iter().all(|&name| files[name] == name.as_bytes()));
        assert_eq!(files.len(), own + theirs.len());
    }
    assert!(link.is_symlink());
}

#[test]
fn a_damaged_ledger_deletes_nothing_else() {
    let scratch = tempdir().unwrap();
    let (folder, outside) = (scratch.path().join("saved"), scratch.path().join("1-a.npy"));
    save(1, 1, &folder);
    let own = contents(&folder).len();
    fs::write(&outside, "").unwrap();
    fs::write(folder.join("1-0-u"), "").unwrap();
    let lines = format!("../1-a.npy\n{}\nmanifest.json\n\n1-0-u", outside.display());
    fs::write(folder.join(".halocline-ledger"), lines).unwrap();
    save(1, 2, &folder);
    assert!(outside.exists());
    assert_eq!(contents(&folder).len(), own + 1);
}

#[test]
fn jobs_that_share_a_folder_take_turns() {
    let (folder, states) = (tempdir().unwrap(), [1, 2, 3].map(expected));
    let (folder, states) = (folder.path(), &states);
    thread::scope(|scope| {
        for steps in 1..=3 {
            scope.spawn(move || {
                for _ in 0..4 {
                    save(2, steps, folder);
                    assert!(states.contains(&loaded(2, folder)));
                }
            });
        }
    });
    assert_eq!(contents(folder).len(), 12);
}
