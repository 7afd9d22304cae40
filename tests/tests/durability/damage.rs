//! Flips every byte of a small database and cuts each file to every length.

use std::ops::Range;

use furldb::plumbing::FileSystem;
use furldb::{Access, Database, Error, Query, Result, Routing};

use crate::disk::SimulatedDisk;
use crate::forge::{seal_manifest, seal_segment};
use crate::support::*;

/// Events 0 to 19: raw rows and rollup rows in files, and more raw rows in the manifest. It is closed.
fn small_database() -> SimulatedDisk {
    let disk = SimulatedDisk::default();
    let database = open(&disk);
    database.declare(events_table().bloom("id")).unwrap();
    add_ballast(&database);
    commit(&database, 0..15).unwrap();
    database.wait_for_merges().unwrap();
    database.drop_table("ballast").unwrap();
    commit(&database, 15..20).unwrap();
    database.close().unwrap();
    assert_eq!(segment_files(&disk).len(), 2);
    disk
}

fn with_file(disk: &SimulatedDisk, name: &str, bytes: Vec<u8>) -> SimulatedDisk {
    let copy = disk.after_kill();
    copy.put(&path_of(name), bytes);
    copy
}

#[track_caller]
fn assert_right_or_refused<T: PartialEq + std::fmt::Debug>(outcome: Result<T>, right: T, file: &str) {
    match outcome {
        Ok(answer) => assert_eq!(answer, right),
        Err(Error::Damaged(what)) => assert!(what.contains(file), "{what}"),
        Err(other) => panic!("{other}"),
    }
}

/// The damage to `file` is found, gives no wrong answer before or after merges, and costs no other file. A repair then
/// leaves the events that are `kept`.
fn assert_contained(disk: &SimulatedDisk, file: &str, kept: Range<i64>) {
    let report = Database::check_folder(FOLDER, Clock::default().options(disk)).unwrap();
    assert!(report.faults.iter().any(|fault| fault.message.contains(file)), "{report}");
    let listing = |database: &Database| database.query(&Query::on("events").order_by("id")).map(|it| it.values());
    let events = |ids: Range<i64>| ids.map(|id| Event::numbered(id).values()).collect::<Vec<_>>();

    let repaired = disk.after_kill();
    let database = Database::open_with(FOLDER, Clock::default().options(&repaired).access(Access::OnDemand)).unwrap();
    let repair = database.plan_repair().unwrap();
    assert_eq!(repair.lost_rows() as usize, 20 - kept.clone().count(), "{report}\n{repair}");
    repair.apply().unwrap();
    assert_eq!(listing(&database).unwrap(), events(kept.clone()));
    assert_holds(&database, kept);

    let database = open(disk);
    for _ in 0..2 {
        assert_right_or_refused(listing(&database), events(0..20), file);
        assert_right_or_refused(totals(&database, Routing::ForceRollups), totals_of(0..20), file);
        assert_right_or_refused(database.compact(), (), file);
    }
}

/// Each file, with the events that another file has.
fn files(disk: &SimulatedDisk) -> [(String, Range<i64>); 4] {
    let [raw, rollup] = segment_files(disk).try_into().unwrap();
    [(raw, 15..20), (rollup, 0..20), (MANIFEST.into(), 0..20), (COPY.into(), 0..20)]
}

/// `damage` changes a file at a place.
fn damage_each_file(damage: impl Fn(&mut Vec<u8>, usize)) {
    let disk = small_database();
    for (name, elsewhere) in files(&disk) {
        let sound = disk.read(&path_of(&name)).unwrap();
        for at in 0..sound.len() {
            let mut bytes = sound.clone();
            damage(&mut bytes, at);
            assert_contained(&with_file(&disk, &name, bytes), &name, elsewhere.clone());
        }
    }
}

#[test]
fn every_flipped_byte_is_found_and_costs_only_its_own_rows() {
    damage_each_file(|bytes, at| bytes[at] ^= 1 << (at % 8));
}

#[test]
fn every_shortened_file_is_found_and_costs_only_its_own_rows() {
    damage_each_file(Vec::truncate);
}

#[test]
fn every_missing_file_is_found_and_costs_only_its_own_rows() {
    let disk = small_database();
    for (name, elsewhere) in files(&disk) {
        let copy = disk.after_kill();
        copy.remove(&path_of(&name)).unwrap();
        assert_contained(&copy, &name, elsewhere);
    }
}

#[test]
fn a_segment_under_the_name_of_another_is_found() {
    let disk = small_database();
    let files = segment_files(&disk);
    assert_contained(&with_file(&disk, &files[0], disk.read(&path_of(&files[1])).unwrap()), &files[0], 15..20);
}

#[test]
fn a_manifest_that_is_lost_with_its_copy_is_not_an_empty_database() {
    for disk in [small_database(), SimulatedDisk::default()] {
        drop(open(&disk));
        let files = segment_files(&disk);
        [MANIFEST, COPY].iter().for_each(|name| disk.remove(&path_of(name)).unwrap());
        assert!(matches!(Clock::default().open(&disk), Err(Error::Damaged(what)) if what.contains(MANIFEST)));
        assert_eq!(segment_files(&disk), files);
    }
}

#[test]
fn an_old_manifest_that_is_put_back_gives_way_to_its_copy() {
    let live = small_database();
    let old = live.read(&path_of(MANIFEST)).unwrap();
    let database = open(&live);
    commit(&database, 20..30).unwrap();
    database.table("events").unwrap().compact().unwrap();
    database.close().unwrap();

    let disk = with_file(&live, MANIFEST, old);
    let database = open(&disk);
    commit(&database, 30..31).unwrap();
    database.close().unwrap();
    assert_holds(&open(&disk), 0..31);
}

#[test]
fn after_a_crash_no_flipped_bit_passes_for_a_torn_write() {
    let live = small_database();
    let database = open(&live);
    (20..22).for_each(|id| _ = commit(&database, id..id + 1).unwrap());
    let sound = live.read(&path_of(MANIFEST)).unwrap();
    let records = seal_manifest(&mut sound.clone());
    for at in records[1].start..sound.len() {
        let mut bytes = sound.clone();
        bytes[at] ^= 1 << (at % 8);
        let database = open(&with_file(&live, MANIFEST, bytes));
        assert_eq!(totals(&database, Routing::ForbidRollups).unwrap(), totals_of(0..22));
    }
    let disk = live.after_kill();
    disk.remove(&path_of(MANIFEST)).unwrap();
    assert_eq!(totals(&open(&disk), Routing::ForbidRollups).unwrap(), totals_of(0..22));
}

#[test]
fn the_output_of_a_merge_whose_record_is_lost_is_kept() {
    let live = SimulatedDisk::default();
    let database = open_with_files(&live);
    (0..8).for_each(|id| _ = commit(&database, id..id + 1).unwrap());
    assert!(database.start_job().unwrap().unwrap().commit().unwrap());
    let (outputs, mut bytes) = (segment_files(&live), live.read(&path_of(MANIFEST)).unwrap());
    bytes.pop();
    let disk = with_file(&live, MANIFEST, bytes);
    disk.remove(&path_of(COPY)).unwrap();
    assert!(matches!(totals(&open(&disk), Routing::Cheapest), Err(Error::Damaged(_))));
    assert_eq!(outputs.len(), 2);
    assert!(outputs.iter().all(|name| names(&disk).contains(&format!("{name}.damaged"))));
}

#[test]
fn an_open_database_sees_damage_that_came_after_it_read_the_file() {
    let disk = small_database();
    let database = open(&disk);
    commit(&database, 20..21).unwrap();
    assert_holds(&database, 0..21);
    let mut bytes = disk.read(&path_of(MANIFEST)).unwrap();
    bytes.pop();
    disk.put(&path_of(MANIFEST), bytes);
    assert!(!database.check().unwrap().is_sound());
}

#[test]
fn a_newer_format_is_refused_by_name_and_never_repaired() {
    let disk = small_database();
    for name in [segment_files(&disk).remove(0), MANIFEST.into()] {
        let mut bytes = disk.read(&path_of(&name)).unwrap();
        bytes[8] = 9;
        if name == MANIFEST {
            drop(seal_manifest(&mut bytes))
        } else {
            seal_segment(&mut bytes).unwrap()
        }
        let newer = with_file(&disk, &name, bytes);
        let open = || Clock::default().open(&newer);
        let query = open().and_then(|database| totals(&database, Routing::ForbidRollups)).err();
        for error in [query, open().and_then(|database| database.plan_repair()).err()] {
            let is_named = |what: &str| what.contains("format version 9") && what.contains(&name);
            assert!(matches!(&error, Some(Error::Unsupported(what)) if is_named(what)), "{error:?}");
        }
    }
}

#[test]
fn a_field_or_tag_of_a_later_release_is_refused_by_name() {
    let disk = small_database();
    for (known, later) in [(&b"middle"[..], &b"future"[..]), (b"Define", b"Future")] {
        let mut bytes = disk.read(&path_of(MANIFEST)).unwrap();
        let at = bytes.windows(known.len()).position(|window| window == known).unwrap();
        bytes[at..at + known.len()].copy_from_slice(later);
        seal_manifest(&mut bytes);
        let error = Clock::default().open(&with_file(&disk, MANIFEST, bytes)).unwrap_err();
        assert!(matches!(&error, Error::Unsupported(what) if what.contains("uture")), "{error}");
    }
}

#[test]
fn other_files_in_the_folder_are_left_alone() {
    let disk = SimulatedDisk::default();
    disk.create_folder(FOLDER.as_ref()).unwrap();
    let others = ["notes.txt", "movie.seg", "1.seg"];
    others.iter().for_each(|name| disk.put(&path_of(name), b"mine".into()));
    open(&disk).declare(events_table()).unwrap();
    open(&disk).compact().unwrap();
    assert!(others.iter().all(|name| disk.read(&path_of(name)).unwrap() == b"mine"));
}
