//! A disk with no byte free.

use furldb::{Database, Query, Routing, col};

use crate::disk::SimulatedDisk;
use crate::support::*;

/// Events 0 to 999, kept for six hours, on a disk that is full.
fn full_database(clock: &Clock, in_files: bool) -> (SimulatedDisk, Database) {
    let disk = SimulatedDisk::default();
    let database = clock.open(&disk).unwrap();
    database.declare(events_table().retention(hours(6))).unwrap();
    if in_files {
        add_ballast(&database);
    }
    let noisy = |id: i64| Event { id: id.wrapping_mul(id).wrapping_mul(0x5851_f42d_4c95_7f2d), ..Event::numbered(id) };
    transaction_of(&database, (0..1_000).map(noisy)).unwrap().commit().unwrap();
    database.compact().unwrap();
    disk.set_free_bytes(0);
    (disk, database)
}

#[track_caller]
fn assert_full(database: &Database) {
    let error = commit(database, 1_000..1_001).unwrap_err();
    assert!(error.is_disk_full(), "{error}");
}

#[test]
fn a_commit_fails_at_any_amount_of_room_and_leaves_nothing_behind() {
    for in_files in [false, true] {
        let (disk, database) = full_database(&Clock::default(), in_files);
        let used = disk.used_bytes();
        let fails = |&room: &usize| {
            disk.set_free_bytes(room);
            commit(&database, 1_000..1_001).inspect_err(|error| assert!(error.is_disk_full(), "{error}")).is_err()
        };
        let failures = (0..).step_by(23).take_while(fails).inspect(|_| assert_eq!(disk.used_bytes(), used)).count();
        assert!(failures > 10);
        assert_holds(&open(&disk.after_kill()), 0..1_001);
    }
}

#[test]
fn retention_frees_space_and_commits_then_go_on() {
    for in_files in [false, true] {
        let clock = Clock::default();
        let (_, database) = full_database(&clock, in_files);
        assert_full(&database);
        assert_holds(&database, 0..1_000);
        // So long a pause could be a leap of the clock.
        clock.set(8 * HOUR);
        database.confirm_clock().unwrap();
        database.wait_for_merges().unwrap();
        commit(&database, 30_000..30_001).unwrap();
        assert_eq!(totals(&database, Routing::Cheapest).unwrap(), totals_of((0..1_000).chain([30_000])));
        assert_sound(&database);
    }
}

#[test]
fn a_shorter_retention_can_be_set() {
    let clock = Clock::default();
    let (disk, database) = full_database(&clock, true);
    let used = disk.used_bytes();
    clock.set(3 * HOUR);
    database.table("events").unwrap().set_retention(Some(hours(1))).unwrap();
    assert_full(&database);
    // Purges go by a reading once the clock has run on from it.
    clock.set(3 * HOUR + 100);
    database.wait_for_merges().unwrap();
    commit(&database, 10_000..10_001).unwrap();
    assert!(disk.used_bytes() < used);
}

#[test]
fn a_database_that_crashed_on_a_full_disk_opens_and_drops_a_table() {
    let (live, database) = full_database(&Clock::default(), true);
    live.set_free_bytes(10_000);
    commit(&database, 1_000..1_001).unwrap();
    live.set_free_bytes(0);
    let database = open(&live.after_kill());
    assert_full(&database);
    database.drop_table("ballast").unwrap();
    commit(&database, 1_001..1_002).unwrap();
    assert_holds(&database, 0..1_002);
}

#[test]
fn a_transaction_keeps_its_rows_through_failed_spills_and_commits() {
    let (disk, database) = full_database(&Clock::default(), true);
    let mut transaction = database.transaction();
    let refused = |&id: &i64| transaction.insert_values("events", &Event::numbered(id).values()).is_err();
    let end = (1_000..100_000).find(refused).expect("a megabyte holds fewer rows");
    for room in [0, 100] {
        disk.set_free_bytes(room);
        assert!(transaction.try_commit().unwrap_err().is_disk_full());
    }
    disk.set_free_bytes(1 << 22);
    transaction.insert_values("events", &Event::numbered(end).values()).unwrap();
    transaction.commit().unwrap();
    let listed = database.query(&Query::on("events").filter(col("value").ge(1_000)).order_by("id")).unwrap();
    assert_eq!(listed.values(), (1_000..=end).map(|id| Event::numbered(id).values()).collect::<Vec<_>>());
    assert_holds(&database, 0..=end);
}

#[test]
fn a_small_disk_does_not_stay_full_of_the_manifests_history() {
    let disk = SimulatedDisk::default();
    let database = Clock::default().open(&disk).unwrap();
    database.declare(events_table().keep_raw(false)).unwrap();
    disk.set_free_bytes(200_000);
    for at in 0..400 {
        commit(&database, at * 10..(at + 1) * 10).unwrap();
        // A merge may meet the full disk. The next commit makes room.
        let _ = database.wait_for_merges();
    }
    assert_eq!(totals(&database, Routing::Cheapest).unwrap(), totals_of(0..4_000));
}
