//! Backups into a folder that opens as a database.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::SystemTime;

use furldb::{Access, Database, Options, col};

use crate::scene::*;

fn read_only(folder: &Path) -> Database {
    Database::open_with(folder, Options::default().access(Access::ReadOnly)).unwrap()
}

/// When each segment file was written.
fn segments_in(folder: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let segments = files.filter(|file| file.extension().is_some_and(|extension| extension == "seg"));
    segments.map(|file| (file.clone(), file.metadata().unwrap().modified().unwrap())).collect()
}

#[test]
fn a_backup_of_a_live_database_holds_whole_commits() {
    let (scene, events) = (Scene::with(t().rollup(hourly()), Options::default()), bulk(70_000));
    scene.write(&events);
    let (copies, done) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let commit_pair = |position: u64| {
        let mut transaction = scene.transaction();
        transaction.append("t", &batch_of(&[event(START, "b", 1), event(day(1), "b", -1)])).unwrap();
        transaction.add_positions("feed", position..position + 1).unwrap();
        transaction.commit().unwrap();
    };
    commit_pair(0);
    std::thread::scope(|scope| {
        scope.spawn(|| (1..).take_while(|_| !done.load(SeqCst)).for_each(commit_pair));
        let backups: furldb::Result<()> = (0..5).try_for_each(|n| scene.backup(copies.path().join(n.to_string())));
        done.store(true, SeqCst);
        backups.unwrap();
    });
    refused(scene.backup(copies.path()), &["is not empty"]);
    drop(scene);
    for n in 0..5 {
        let copy = Database::open(copies.path().join(n.to_string())).unwrap();
        let mut expected = events.clone();
        expected.resize(events.len() + 2 * copy.position("feed").unwrap().unwrap() as usize, event(START, "b", 0));
        assert_eq!(lines(&copy.query(&totals()).unwrap()), totals_of(&expected, |_| true));
        copy.table("t").unwrap().append(&batch_of(&history(1))).unwrap();
    }
}

#[cfg(unix)]
#[test]
fn a_backup_shares_its_segment_files_only_if_asked() {
    use std::os::unix::fs::MetadataExt;
    let (scene, events, copy) = (Scene::new(t()), bulk(70_000), tempfile::tempdir().unwrap());
    scene.write(&events);
    let shared = || scene.files().iter().filter(|file| file.metadata().unwrap().nlink() == 2).count();
    scene.backup_with_links(copy.path()).unwrap();
    assert_eq!(shared(), 1);
    scene.backup(copy.path()).unwrap();
    assert_eq!(shared(), 0);
    scene.drop_table("t").unwrap();
    assert_eq!(lines(&Database::open(copy.path()).unwrap().query(&totals()).unwrap()), totals_of(&events, |_| true));
}

#[test]
fn a_later_backup_copies_what_is_new_and_removes_what_has_gone() {
    let (scene, mut events, copy) = (Scene::new(t()), bulk(70_000), tempfile::tempdir().unwrap());
    scene.write(&events);
    scene.backup(&copy).unwrap();
    let first = segments_in(copy.path());
    let more: Vec<_> = events.iter().map(|old| event(old.ts, "b", old.v)).collect();
    scene.write(&more);
    events.extend(more);
    scene.backup(&copy).unwrap();
    let second = segments_in(copy.path());
    assert_eq!((first.len(), second.len()), (1, 2));
    assert!(first.iter().all(|(file, written)| second[file] == *written));
    assert_eq!(lines(&read_only(copy.path()).query(&totals()).unwrap()), totals_of(&events, |_| true));

    scene.t().delete(col("k").eq("a")).unwrap();
    scene.compact().unwrap();
    scene.backup(&copy).unwrap();
    assert!(first.keys().all(|file| !file.exists()));
    let backup = read_only(copy.path());
    assert_eq!(lines(&backup.query(&totals()).unwrap()), totals_of(&events, |event| event.k == "b"));
    assert!(backup.check().unwrap().is_sound());
}

#[test]
fn a_backup_replaces_nothing_but_an_earlier_state_of_its_database() {
    let (scene, events, folder) = (Scene::new(t()), history(1), tempfile::tempdir().unwrap());
    let place = |name: &str| folder.path().join(name);
    scene.write(&events);
    scene.backup(place("backup")).unwrap();
    refused(Scene::new(t()).backup(place("backup")), &["another database"]);
    refused(scene.backup(scene.path()), &["the database itself"]);

    scene.backup(place("stale")).unwrap();
    scene.write(&events);
    scene.backup(place("backup")).unwrap();
    refused(read_only(&place("stale")).backup(place("backup")), &["has commits that this database lacks"]);

    Database::open(place("stale")).unwrap().table("t").unwrap().append(&batch_of(&events[..1])).unwrap();
    refused(scene.backup(place("stale")), &["has commits that this database lacks"]);

    read_only(&place("backup")).restore_to(place("restored")).unwrap();
    Database::open(place("restored")).unwrap().backup(place("backup")).unwrap();
    scene.write(&events);
    refused(scene.backup(place("backup")), &["restored copy"]);
    let twice = [&events[..], &events].concat();
    assert_eq!(lines(&read_only(&place("backup")).query(&totals()).unwrap()), totals_of(&twice, |_| true));
}

#[test]
fn damage_to_the_source_does_not_reach_its_backup() {
    let (scene, events, copy) = (Scene::new(t()), history(1), tempfile::tempdir().unwrap());
    scene.write(&events);
    scene.backup(&copy).unwrap();
    scene.write(&bulk(70_000));
    let (segment, _) = segments_in(scene.path()).pop_last().unwrap();
    let mut bytes = std::fs::read(&segment).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::remove_file(&segment).unwrap();
    std::fs::write(&segment, bytes).unwrap();
    refused(read_only(scene.path()).backup(&copy), &["damaged"]);
    assert_eq!(lines(&read_only(copy.path()).query(&totals()).unwrap()), totals_of(&events, |_| true));
}

#[test]
fn a_database_is_not_overwritten_by_its_own_later_copy() {
    let (scene, copies) = (Scene::new(t()), tempfile::tempdir().unwrap());
    scene.write(&history(1));
    scene.restore_to(copies.path().join("original")).unwrap();
    read_only(&copies.path().join("original")).restore_to(copies.path().join("scratch")).unwrap();
    let scratch = Database::open(copies.path().join("scratch")).unwrap();
    scratch.drop_table("t").unwrap();
    refused(scratch.backup(copies.path().join("original")), &["no backup"]);
    assert_eq!(read_only(&copies.path().join("original")).tables().unwrap().len(), 1);
}

#[test]
fn a_later_backup_mends_damage_to_the_earlier() {
    let (scene, copy) = (Scene::new(t()), tempfile::tempdir().unwrap());
    scene.write(&bulk(70_000));
    scene.backup(copy.path()).unwrap();
    let file = segments_in(copy.path()).into_keys().next().unwrap();
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[1_000] ^= 1;
    std::fs::write(&file, bytes).unwrap();
    scene.backup(copy.path()).unwrap();
    assert!(read_only(copy.path()).check().unwrap().is_sound());
}
