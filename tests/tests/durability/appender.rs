//! The appender that commits on an interval.

use std::time::Duration;

use furldb::{Appender, Database, Error, Result, Routing};

use crate::disk::SimulatedDisk;
use crate::support::*;

fn start(disk: &SimulatedDisk, interval: Duration) -> (Database, Appender) {
    let database = open(disk);
    database.declare(events_table()).unwrap();
    let appender = database.appender(interval).unwrap();
    (database, appender)
}

fn send(appender: &Appender, mut ids: std::ops::Range<i64>) -> Result<()> {
    ids.try_for_each(|id| appender.insert_values("events", &Event::numbered(id).values()))
}

#[test]
fn rows_from_many_threads_are_committed_without_being_asked() {
    let (database, appender) = start(&SimulatedDisk::default(), Duration::from_millis(2));
    std::thread::scope(|scope| {
        for ids in [0..1_000, 1_000..2_000, 2_000..3_000] {
            scope.spawn(|| send(&appender, ids).unwrap());
        }
    });
    wait_until(|| totals(&database, Routing::Cheapest).unwrap() == totals_of(0..3_000));
    assert_eq!(appender.close().unwrap().rows, 3_000);
}

#[test]
fn a_flush_and_a_drop_commit_at_once() {
    let disk = SimulatedDisk::default();
    let (database, appender) = start(&disk, hours(24));
    send(&appender, 0..5).unwrap();
    assert_holds(&database, 0..0);
    appender.flush().unwrap();
    send(&appender, 5..9).unwrap();
    assert_holds(&open(&disk.after_kill()), 0..5);
    drop((database, appender));
    assert_holds(&open(&disk), 0..9);
}

#[test]
fn a_bad_row_fails_its_own_call_and_no_other() {
    let (database, appender) = start(&SimulatedDisk::default(), hours(24));
    send(&appender, 0..5).unwrap();
    assert!(matches!(appender.insert_values("events", &["x"; 4].map(Into::into)), Err(Error::Rejected(_))));
    appender.close().unwrap();
    assert_holds(&database, 0..5);
}

#[test]
fn every_row_is_committed_or_reported_lost() {
    let disk = SimulatedDisk::default();
    let (database, appender) = start(&disk, Duration::from_millis(2));
    disk.set_free_bytes(0);
    let (mut taken, mut lost) = (0, 0);
    let mut count_loss = |error| match error {
        Error::Lost { rows, cause } if cause.is_disk_full() => lost += rows,
        other => panic!("{other}"),
    };
    wait_until(|| send(&appender, 1..2).map(|()| taken += 1).map_err(&mut count_loss).is_err());
    appender.flush().err().into_iter().for_each(count_loss);
    assert_eq!(lost, taken);
    disk.set_free_bytes(1 << 20);
    send(&appender, 0..5).unwrap();
    assert_eq!(appender.close().unwrap().rows, 5);
    assert_holds(&database, 0..5);
}
