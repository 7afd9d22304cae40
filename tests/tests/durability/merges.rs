//! Merges that fall behind, fail or panic.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use furldb::limits::BACKLOG_SEGMENTS;
use furldb::{Database, Error};

use crate::disk::{Call, Fate, SimulatedDisk};
use crate::support::*;

/// A database with a thread for merges, which calls `in_merge` before it creates a file.
fn with_merges(in_merge: impl Fn() -> Fate + Send + Sync + 'static) -> (SimulatedDisk, Database) {
    let disk = SimulatedDisk::default();
    disk.set_hook(move |_, call, path| {
        let is_merge = std::thread::current().name() == Some("furl-merge");
        if is_merge && call == Call::Create && is_segment(path) { in_merge() } else { Fate::Proceed }
    });
    let database = Database::open_with(FOLDER, Clock::default().options(&disk).background_merges(true)).unwrap();
    database.declare(events_table()).unwrap();
    add_ballast(&database);
    (disk, database)
}

fn backlog(database: &Database) -> usize {
    database.table("events").unwrap().stats().unwrap().merge_backlog
}

#[test]
fn writers_are_held_back_while_merges_are_stuck_and_lose_nothing() {
    let is_stuck = Arc::new(AtomicBool::new(true));
    let stuck = is_stuck.clone();
    let (_, database) = with_merges(move || {
        wait_until(|| !stuck.load(SeqCst));
        Fate::Proceed
    });
    let rows = BACKLOG_SEGMENTS as i64 + 1;
    let transaction = |id| transaction_of(&database, [Event::numbered(id)]).unwrap();
    (0..rows).for_each(|id| _ = transaction(id).commit_within(Duration::ZERO).unwrap());
    let mut held = transaction(rows);
    for patience in [Duration::ZERO, Duration::from_millis(20)] {
        assert!(matches!(held.commit_within(patience), Err(Error::Busy(table)) if table == "events"));
    }
    assert_eq!(backlog(&database), BACKLOG_SEGMENTS + 1);
    is_stuck.store(false, SeqCst);
    assert_eq!(held.commit_within(hours(1)).unwrap().rows, 1);
    assert_holds(&database, 0..=rows);
}

#[test]
fn with_no_thread_for_merges_segments_and_files_stay_bounded() {
    let disk = SimulatedDisk::default();
    let database = open_with_files(&disk);
    for id in 0..600 {
        commit(&database, id..id + 1).unwrap();
        assert!(id % 20 != 0 || segment_files(&disk).len() <= 2 * BACKLOG_SEGMENTS);
    }
    assert!(backlog(&database) <= BACKLOG_SEGMENTS + 1);
    assert_holds(&database, 0..600);
}

#[test]
fn a_background_merge_that_fails_or_panics_is_in_the_statistics_and_does_not_spin() {
    for panics in [false, true] {
        let attempts = Arc::new(AtomicUsize::new(0));
        let counted = attempts.clone();
        let (disk, database) = with_merges(move || {
            counted.fetch_add(1, SeqCst);
            if panics { panic!("simulated bug") } else { Fate::Fail }
        });
        (0..8).for_each(|id| _ = commit(&database, id..id + 1).unwrap());
        wait_until(|| database.stats().unwrap().failed_jobs > 0);
        let failure = database.stats().unwrap().last_failure.unwrap();
        assert!(failure.to_string().contains(if panics { "simulated bug" } else { "simulated failure" }), "{failure}");
        // Each of these wakes the thread. The pauses double, so even a very slow run has few attempts.
        (0..200).for_each(|_| _ = database.transaction().commit().unwrap());
        std::thread::sleep(Duration::from_millis(50));
        assert!(attempts.load(SeqCst) < 20);
        assert_holds(&database, 0..8);
        disk.clear_hook();
        database.compact().unwrap();
        assert_eq!(segment_files(&disk).len(), 2);
        assert_holds(&database, 0..8);
    }
}

#[test]
fn a_merge_that_fails_or_panics_reaches_the_caller_and_leaves_no_file() {
    for panics in [false, true] {
        for compacts in [false, true] {
            let wait = if compacts { Database::compact } else { Database::wait_for_merges };
            let disk = SimulatedDisk::default();
            let database = open_with_files(&disk);
            commit(&database, 0..1).and_then(|_| database.wait_for_merges()).unwrap();
            commit(&database, 1..2).unwrap();
            if compacts {
                database.wait_for_merges().unwrap();
            }
            let files = segment_files(&disk);
            disk.set_hook(move |_, call, path| match call == Call::Write && is_segment(path) {
                true if panics => panic!("simulated bug"),
                true => Fate::Fail,
                false => Fate::Proceed,
            });
            let error = wait(&database).unwrap_err();
            assert!(matches!((panics, &error), (true, Error::Panicked(_)) | (false, Error::Io { .. })), "{error}");
            assert_eq!((database.stats().unwrap().failed_jobs, segment_files(&disk)), (1, files));
            disk.clear_hook();
            wait(&database).unwrap();
            assert_holds(&database, 0..2);
        }
    }
}

#[test]
fn a_job_that_keeps_failing_in_one_table_does_not_fail_the_compaction_of_another() {
    let disk = SimulatedDisk::default();
    let database = open_with_files(&disk);
    let other = database.declare(furldb::TableDef::new("other", "ts")).unwrap();
    commit(&database, 0..1).unwrap();
    disk.set_hook(|_, call, path| if call == Call::Write && is_segment(path) { Fate::Fail } else { Fate::Proceed });
    assert!(database.wait_for_merges().is_err());
    other.compact().unwrap();
}
