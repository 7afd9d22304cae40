//! The appender that commits on an interval.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use furldb::plumbing::FileSystem;
use furldb::{Appender, Database, Error, Result, Routing, Value};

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
fn on_a_full_disk_rows_are_kept_within_the_budget_and_then_refused() {
    let disk = SimulatedDisk::default();
    let (database, appender) = start(&disk, Duration::from_millis(2));
    add_ballast(&database);
    database.compact().unwrap();
    disk.set_free_bytes(0);
    let refused = |&id: &i64| send(&appender, id..id + 1).inspect_err(|error| assert!(error.is_disk_full())).is_err();
    let taken = (0..100_000).find(refused).expect("a megabyte holds fewer rows");
    assert!(taken > 1_000 && appender.flush().unwrap_err().is_disk_full());
    disk.set_free_bytes(1 << 22);
    assert_eq!(appender.flush().unwrap().rows, taken as u64);
    send(&appender, taken..taken + 5).unwrap();
    appender.close().unwrap();
    assert_holds(&database, 0..taken + 5);
}

#[test]
fn rows_that_can_never_be_committed_are_reported_and_cost_no_others() {
    let disk = SimulatedDisk::default();
    let (database, appender) = start(&disk, hours(24));
    database.declare(ballast_table()).unwrap();
    appender.insert_values("ballast", &[Value::Timestamp(0), Value::Null]).unwrap();
    send(&appender, 0..5).unwrap();
    database.drop_table("ballast").unwrap();
    assert!(matches!(appender.flush(), Err(Error::Lost { rows: 1, .. })));
    assert_holds(&database, 0..5);
    database.compact().unwrap();
    disk.set_free_bytes(0);
    send(&appender, 5..8).unwrap();
    assert!(matches!(appender.close(), Err(Error::Lost { rows: 3, cause }) if cause.is_disk_full()));
}

/// Appends an event for each span and each message of the thread that it is the default of.
struct Layer {
    appender: Arc<Appender>,
    events: Arc<AtomicI64>,
}

impl Layer {
    fn record(&self) {
        self.events.fetch_add(1, SeqCst);
        send(&self.appender, 1..2).unwrap();
    }
}

impl tracing::Subscriber for Layer {
    fn new_span(&self, _: &tracing::span::Attributes) -> tracing::Id {
        self.record();
        tracing::Id::from_u64(1)
    }

    fn event(&self, _: &tracing::Event) {
        self.record();
    }

    fn enabled(&self, _: &tracing::Metadata) -> bool {
        true
    }
    fn record(&self, _: &tracing::Id, _: &tracing::span::Record) {}
    fn record_follows_from(&self, _: &tracing::Id, _: &tracing::Id) {}
    fn enter(&self, _: &tracing::Id) {}
    fn exit(&self, _: &tracing::Id) {}
}

/// An event that logs as it is serialized.
struct Talkative;

impl serde::Serialize for Talkative {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        tracing::info!("serializing");
        serde_json::json!({"ts": "1970-01-01", "value": 1}).serialize(serializer)
    }
}

#[test]
fn a_tracing_layer_can_feed_the_appender_through_spills_commits_and_merges() {
    let (database, appender) = start(&SimulatedDisk::default(), hours(24));
    let layer = Layer { appender: Arc::new(appender), events: Arc::default() };
    let appender = layer.appender.clone();
    let events = layer.events.clone();
    // With just one subscriber, tracing asks whichever thread first meets a span whether it is ever wanted.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    tracing::subscriber::with_default(layer, || {
        (0..15_000).for_each(|_| appender.insert("events", &Talkative).unwrap());
        appender.flush().and_then(|_| database.compact()).unwrap();
    });
    appender.flush().unwrap();
    assert!(events.load(SeqCst) > 15_000);
    assert_holds(&database, (0..15_000 + events.load(SeqCst)).map(|_| 1));
}

#[test]
fn a_damaged_table_takes_no_more_than_the_budget_and_holds_up_no_other() {
    let disk = SimulatedDisk::default();
    let database = open(&disk);
    database.declare(events_table().event_key(["id"], hours(100))).unwrap();
    add_ballast(&database);
    commit(&database, 0..1).and(commit(&database, 1_000_000..1_000_001)).unwrap();
    drop(database);
    segment_files(&disk).iter().for_each(|name| disk.remove(&path_of(name)).unwrap());
    let database = open(&disk);
    let appender = database.appender(hours(24)).unwrap();
    let is_refused = |&round: &i64| {
        let sent = send(&appender, round * 2_000..(round + 1) * 2_000);
        assert!(matches!(appender.flush(), Err(Error::Damaged(_))));
        sent.is_err()
    };
    let rounds = (0..30).find(is_refused).expect("a megabyte holds fewer rows");
    assert!(rounds > 1);
    appender.insert_values("ballast", &[Value::Timestamp(0), Value::Null]).unwrap();
    assert!(matches!(appender.close(), Err(Error::Lost { rows, .. }) if rows == rounds as u64 * 2_000));
    assert_eq!(database.table("ballast").unwrap().stats().unwrap().raw.rows, 2);
}
