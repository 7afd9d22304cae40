//! Retries of commits that carry positions.

use std::ops::Range;

use furldb::{Commit, Database, Error, Result};

use crate::disk::{Call, Fate, SimulatedDisk};
use crate::support::*;

fn commit_at(database: &Database, ids: Range<i64>, positions: &[(&str, Range<u64>)]) -> Result<Commit> {
    let mut transaction = transaction_of(database, ids.map(Event::numbered))?;
    positions.iter().try_for_each(|(source, range)| transaction.add_positions(*source, range.clone()))?;
    transaction.commit()
}

fn database(disk: &SimulatedDisk) -> Database {
    let database = open(disk);
    database.declare(events_table()).unwrap();
    database
}

#[test]
fn a_repeat_is_skipped_and_an_overlap_names_the_stored_position_after_a_restart_too() {
    let (disk, both) = (SimulatedDisk::default(), [("left", 0..6), ("right", 100..104)]);
    let first = database(&disk);
    assert!(!commit_at(&first, 0..10, &both).unwrap().repeat);
    for database in [open(&disk.after_kill()), first] {
        assert_eq!(["left", "right", "new"].map(|name| database.position(name).unwrap()), [Some(6), Some(104), None]);
        assert!(commit_at(&database, 0..10, &both).unwrap().repeat);
        for overlap in [&[("left", 4..8)][..], &[("left", 0..6), ("right", 104..108)]] {
            let error = commit_at(&database, 50..60, overlap).unwrap_err();
            assert!(matches!(&error, Error::Overlap { name, stored: 6 } if name == "left"), "{error}");
        }
        assert_holds(&database, 0..10);
    }
}

#[test]
fn threads_that_race_with_the_same_commits_in_any_order_count_each_once() {
    let database = database(&SimulatedDisk::default());
    std::thread::scope(|scope| {
        for stride in [1, 7, 11, 13] {
            let database = &database;
            scope.spawn(move || {
                for id in (0..60).map(|at| at * stride % 60) {
                    commit_at(database, id..id + 1, &[("feed", id as u64..id as u64 + 1)]).unwrap();
                }
            });
        }
    });
    assert_holds(&database, 0..60);
}

#[test]
fn a_commit_whose_sync_failed_can_be_retried_after_reopening() {
    let disk = SimulatedDisk::default();
    let first = database(&disk);
    disk.set_hook(|_, call, _| if call == Call::Sync { Fate::Fail } else { Fate::Proceed });
    assert!(matches!(commit_at(&first, 0..5, &[("feed", 0..5)]), Err(Error::Io { .. })));
    let second = open(&disk.after_kill());
    assert!(commit_at(&second, 0..5, &[("feed", 0..5)]).unwrap().repeat);
    assert_holds(&second, 0..5);
}

#[test]
fn without_a_key_equal_rows_all_count() {
    let database = database(&SimulatedDisk::default());
    (0..2).for_each(|_| assert_eq!(commit(&database, 0..5).unwrap().duplicates, 0));
    assert_holds(&database, (0..5).chain(0..5));
}

#[test]
fn the_position_to_resume_from_is_the_first_that_is_missing() {
    let database = database(&SimulatedDisk::default());
    commit_at(&database, 0..1, &[("feed", 0..10)]).and(commit_at(&database, 1..2, &[("feed", 20..30)])).unwrap();
    assert!(matches!(commit_at(&database, 2..3, &[("feed", 5..15)]), Err(Error::Overlap { stored: 10, .. })));
    assert_eq!(database.position("feed").unwrap(), Some(10));
    assert_eq!(database.missing_positions("feed", 5..35).unwrap(), [10..20, 30..35]);
}

#[test]
fn no_gap_is_forgotten_and_one_past_the_limit_is_refused() {
    let disk = SimulatedDisk::default();
    let gaps = furldb::limits::POSITION_GAPS as u64;
    let scattered: Vec<_> = (0..=gaps).map(|at| ("feed", 2 * at..2 * at + 1)).collect();
    commit_at(&database(&disk), 0..1, &scattered).unwrap();
    let database = open(&disk);
    let beyond = [("feed", 3 * gaps..3 * gaps + 1)];
    assert!(matches!(commit_at(&database, 2..3, &beyond), Err(Error::Invalid(what)) if what.contains("gaps")));
    assert!(!commit_at(&database, 1..2, &[("feed", 1..2)]).unwrap().repeat);
    commit_at(&database, 2..3, &beyond).unwrap();
    assert_holds(&database, 0..3);
}

#[test]
fn a_range_that_runs_backwards_is_refused() {
    let database = open(&SimulatedDisk::default());
    let error = database.transaction().add_positions("feed", std::ops::Range { start: 10, end: 5 }).unwrap_err();
    assert!(error.to_string().contains("end before they start"), "{error}");
}
