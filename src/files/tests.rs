//! The store's parts, together on a real directory.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::sync::Arc;

use tempfile::TempDir;

use super::*;
use crate::base::ProjectPath;

fn at(path: &str) -> ProjectPath {
    ProjectPath::new(path)
}

/// Each file holds its own name. `name -> target` makes a link.
fn tree(names: &[&str]) -> (TempDir, Files) {
    let dir = TempDir::new().unwrap();
    for name in names {
        match name.split_once(" -> ") {
            Some((link, target)) => symlink(target, dir.path().join(link)).unwrap(),
            None => write_atomic(&dir.path().join(name), name.as_bytes(), 0o644).unwrap(),
        }
    }
    let files = Files::open(dir.path(), None);
    (dir, files)
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen_by_the_next_run() {
    let (dir, _) = tree(&["a"]);
    let (file, cache) = (dir.path().join("a"), dir.path().join(".tfgraph/stat"));
    let run = || {
        let files = Files::open(dir.path(), Some(cache.clone()));
        let probe = files.probe(&at("a"));
        files.save();
        probe
    };
    while !cache.exists() {
        run();
    }
    let modified = file.metadata().unwrap().modified().unwrap();
    for content in ["b", "c", "d"] {
        fs::write(&file, content).unwrap();
        File::open(&file).unwrap().set_modified(modified).unwrap();
        assert_eq!(
            run(),
            Probe::File {
                digest: Digest::of(content.as_bytes()),
                executable: false
            }
        );
    }
}

#[test]
fn a_view_keeps_its_answers_until_told_what_changed() {
    let (dir, files) = tree(&["d/a", "d/b", "link -> d"]);
    let read =
        |files: &Files| ["d/a", "d/b", "link/a"].map(|path| files.read(&at(path)).unwrap().len());
    assert_eq!(
        (read(&files), files.list(&at("d")).unwrap().len()),
        ([3, 3, 3], 2)
    );
    for name in ["d/a", "d/b", "d/c"] {
        fs::write(dir.path().join(name), "").unwrap();
    }
    assert_eq!(read(&files), [3, 3, 3]);
    assert!(!files.untouched(&at("d/a")));
    let next = files.without(&[at("d/a")]);
    assert_eq!(
        (read(&next), next.list(&at("d")).unwrap().len()),
        ([0, 3, 0], 3)
    );
}

#[test]
fn links_resolve_as_the_kernel_does() {
    let (dir, files) = tree(&[
        "a/b/f",
        "l -> a/b",
        "up -> l/..",
        "loop -> loop",
        "gone -> a/no/x",
        "out -> ../x",
    ]);
    symlink(files.root().join("a"), dir.path().join("absolute")).unwrap();
    for (path, real) in [
        ("l/f", "a/b/f"),
        ("up/b", "a/b"),
        ("gone", "a/no/x"),
        ("out", "../x"),
        ("absolute/b", "a/b"),
    ] {
        assert_eq!(files.resolve(&at(path)), at(real));
    }
    assert_eq!(
        (files.probe(&at("loop")), files.probe(&at("gone"))),
        (Probe::Special, Probe::Absent)
    );
}

#[test]
fn an_overlay_shows_through_links_and_implies_directories() {
    let (_dir, files) = tree(&["new/deep/x", "kept/a", "link -> kept/a"]);
    let file = |text: &str| Overlay::File {
        bytes: text.into(),
        executable: false,
    };
    let changes = [
        ("new/deep/x", Overlay::Absent),
        ("kept/a", file("before")),
        ("old/y", file("y")),
        ("alias", Overlay::Symlink("old".into())),
    ];
    let past = files.overlaid(
        changes
            .into_iter()
            .map(|(path, change)| (at(path), change))
            .collect(),
    );
    assert_eq!(
        glob(&past, &at("."), "**").unwrap(),
        ["alias/y", "kept/a", "link", "old/y"]
    );
    assert_eq!(
        (past.kind(&at("new")), &*past.read(&at("link")).unwrap()),
        (Kind::Absent, &b"before"[..])
    );
}

#[test]
fn patterns_match_as_in_fileset() {
    let (_dir, files) = tree(&[
        "d/a.x",
        "d/é.x",
        "d/.h",
        "d/s/b.y",
        "e/c.x",
        "d/.tfgraph/z",
        "d/s/back -> ..",
    ]);
    for (pattern, expected) in [
        ("?.x", &["a.x", "é.x"][..]),
        ("**", &[".h", "a.x", "s/b.y", "é.x"]),
        ("**/*.y", &["s/b.y"]),
        ("{s/b.y,[^a].{x,z}}", &["s/b.y", "é.x"]),
        ("../*/[a-c].x", &["../e/c.x", "a.x"]),
        ("s", &[]),
        ("[à-ü].x", &["é.x"]),
        (r"[\]a\-].\x", &["a.x"]),
        ("*}", &[]),
    ] {
        assert_eq!(
            glob(&files, &at("d"), pattern).unwrap(),
            expected,
            "{pattern}"
        );
    }
    for broken in ["{a", "[a", "a\\", &"{a,b}".repeat(30)] {
        assert!(glob(&files, &at("d"), broken).is_err(), "{broken}");
    }
}

#[test]
fn a_memo_holds_across_runs_until_something_that_was_read_changes() {
    for (changed, holds) in [
        ("unread", true),
        ("read", false),
        ("missing", false),
        ("listed/new", false),
    ] {
        let (dir, files) = tree(&["read", "unread", "listed/a"]);
        let (hash, key, file) = (
            HashKey::random(),
            Digest::of(b"key"),
            dir.path().join(".tfgraph/memo"),
        );
        let tracker = Tracker::new(&files, &hash);
        let value =
            tracker.read(&at("read")).unwrap().len() + tracker.list(&at("listed")).unwrap().len();
        assert!(tracker.read(&at("missing")).is_err());
        let memo = Memo::open(Some(file.clone()));
        memo.put(
            "name",
            key,
            Arc::new(Traced {
                value,
                trace: tracker.trace(),
            }),
        );
        memo.save();

        fs::write(dir.path().join(changed), "changed").unwrap();
        let memo = Memo::<usize>::open(Some(file));
        assert_eq!(
            memo.get("name", key, &files.fresh(), &hash)
                .map(|hit| hit.value),
            holds.then_some(5),
            "{changed}"
        );
        assert!(
            memo.get("name", Digest::of(b"other"), &files, &hash)
                .is_none()
        );
    }
}

#[test]
fn any_damage_to_a_stored_value_is_a_miss() {
    let (dir, _) = tree(&[]);
    let file = dir.path().join("value");
    save_value(&file, 1, &"text").unwrap();
    assert_eq!(
        (load_value(&file, 1), load_value::<String>(&file, 2)),
        (Some("text".to_owned()), None)
    );
    let sound = fs::read(&file).unwrap();
    for offset in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[offset] ^= 1;
        for damaged in [&flipped, &sound[..offset]] {
            fs::write(&file, damaged).unwrap();
            assert_eq!(load_value::<String>(&file, 1), None);
        }
    }
}

#[test]
fn the_work_directory_heals_and_its_locks_exclude() {
    let (dir, _) = tree(&[".tfgraph/locks", ".tfgraph/.gitignore/x", ".tfgraph/key/x"]);
    let workdir = Workdir::open(dir.path()).unwrap();
    assert_eq!(
        workdir.hash_key().unwrap().digest("x"),
        workdir.hash_key().unwrap().digest("x")
    );
    let try_lock = || workdir.lock("a/b@c", || (), &|| true).unwrap();
    let held = try_lock();
    assert!(held.is_some() && try_lock().is_none());
    assert!(
        workdir
            .lock("a/b@c", || drop(held), &|| false)
            .unwrap()
            .is_some()
    );
}

#[test]
fn a_file_that_came_and_went_touches_a_trace_and_an_expected_one_does_not() {
    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str| std::fs::write(dir.path().join(name), "").unwrap();
    let is_expected = |path: &ProjectPath| path.name() == "lock";
    let untouched_by = |work: &dyn Fn()| {
        // A time long past, so that any write gives the directory another.
        let opened = std::fs::File::open(dir.path()).unwrap();
        opened.set_modified(std::time::UNIX_EPOCH).unwrap();
        let files = Files::open(dir.path(), None);
        let tracker = Tracker::new(&files, &HashKey::random());
        tracker.list(&ProjectPath::root()).unwrap();
        work();
        tracker.trace().untouched(&files, &is_expected)
    };
    assert!(untouched_by(&|| ()));
    assert!(!untouched_by(&|| {
        write("extra.tf");
        std::fs::remove_file(dir.path().join("extra.tf")).unwrap();
    }));
    assert!(untouched_by(&|| write("lock")));
    assert!(!untouched_by(&|| write("extra.tf")));
}
