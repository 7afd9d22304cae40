//! What the scenarios share: a database with a clock to set, the table `t`, events for it, and a plain model of them.

use std::fmt::Debug;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use furldb::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use furldb::{
    Answer, ColumnType, Commit, Database, Grain, Metric, Options, Query, Rollup, Routing, SourceStats, Table, TableDef,
    Timestamp,
};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

pub const MINUTE: Duration = Duration::from_mins(1);
pub const HOUR: Duration = Duration::from_hours(1);
pub const DAY: Duration = Duration::from_hours(24);
/// Monday 2024-05-06T00:00:00Z.
pub const START: Timestamp = Timestamp::from_seconds(1_714_953_600);

pub fn at(text: &str) -> Timestamp {
    text.parse().unwrap()
}

pub fn day(number: u32) -> Timestamp {
    START + DAY * number
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub ts: Timestamp,
    pub k: String,
    pub v: i64,
    pub x: f64,
}

pub fn event(ts: Timestamp, k: &str, v: i64) -> Event {
    Event { ts, k: k.into(), v, x: v as f64 / 4.0 }
}

/// Numbers that look random, and are the same in every run.
pub fn scatter(number: u64) -> u64 {
    let mixed = (number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 16
}

/// An event for each of the keys a, b and c every ten minutes from [`START`], with `v` from 0 to 99.
pub fn history(days: u32) -> Vec<Event> {
    let nth =
        |n: u32| event(START + MINUTE * 10 * (n / 3), ["a", "b", "c"][n as usize % 3], scatter(n.into()) as i64 % 100);
    (0..days * 144 * 3).map(nth).collect()
}

/// Events that are too many and too varied to live in the manifest.
pub fn bulk(rows: u32) -> Vec<Event> {
    (0..rows).map(|n| event(START + MINUTE * (n / 10), "a", scatter(n.into()) as i64 >> 8)).collect()
}

pub fn array(array: impl furldb::arrow::array::Array + 'static) -> ArrayRef {
    Arc::new(array)
}

pub fn batch_of(events: &[Event]) -> RecordBatch {
    RecordBatch::try_from_iter([
        ("ts", array(TimestampMicrosecondArray::from_iter_values(events.iter().map(|event| event.ts.micros())))),
        ("k", array(StringArray::from_iter_values(events.iter().map(|event| &event.k)))),
        ("v", array(Int64Array::from_iter_values(events.iter().map(|event| event.v)))),
        ("x", array(Float64Array::from_iter_values(events.iter().map(|event| event.x)))),
    ])
    .unwrap()
}

pub fn t() -> TableDef {
    TableDef::new("t", "ts")
        .column("k", ColumnType::String)
        .column("v", ColumnType::Int64)
        .column("x", ColumnType::Float64)
        .order_by(["k"])
}

fn total_metrics() -> [Metric; 3] {
    [Metric::count(), Metric::sum("v"), Metric::max("v")]
}

pub fn hourly() -> Rollup {
    Rollup::new("hourly").by(["k"]).every(Grain::HOUR).metrics(total_metrics())
}

pub fn daily() -> Rollup {
    Rollup::new("daily").by(["k"]).every(Grain::Day).metrics(total_metrics())
}

pub fn all() -> Query {
    Query::on("t")
}

/// The count, sum and greatest of `v`, which [`hourly`] and [`daily`] keep.
pub fn totals() -> Query {
    all().metrics(total_metrics())
}

/// What [`totals`] must give for the events that pass `wanted`.
pub fn totals_of(events: &[Event], wanted: impl Fn(&Event) -> bool) -> [String; 1] {
    let values: Vec<_> = events.iter().filter(|event| wanted(event)).map(|event| event.v).collect();
    [match values.iter().max() {
        Some(max) => format!("{} {} {max}", values.len(), values.iter().sum::<i64>()),
        None => "0 NULL NULL".into(),
    }]
}

/// Each row as its values, written as literals, with spaces between.
pub fn lines(answer: &Answer) -> Vec<String> {
    answer.values().iter().map(|row| row.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")).collect()
}

/// Checks that `outcome` is an error whose message has each of `words`.
#[track_caller]
pub fn refused<T>(outcome: furldb::Result<T>, words: &[impl AsRef<str> + Debug]) {
    let Err(error) = outcome else { panic!("expected an error with {words:?}") };
    let message = error.to_string();
    println!("{message}");
    assert!(words.iter().all(|word| message.contains(word.as_ref())), "{message} lacks one of {words:?}");
}

/// A database in a temporary folder. Its clock stands still until it is moved, and it merges only when asked.
pub struct Scene {
    db: Database,
    options: Options,
    clock: Arc<AtomicI64>,
    folder: TempDir,
}

impl Deref for Scene {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.db
    }
}

impl Scene {
    pub fn new(table: TableDef) -> Self {
        Self::with(table, Options::default().background_merges(false))
    }

    pub fn with(table: TableDef, options: Options) -> Self {
        let (folder, clock) = (tempfile::tempdir().unwrap(), Arc::new(AtomicI64::new(START.micros())));
        let reading = clock.clone();
        let options = options.clock(move || Timestamp::from_micros(reading.load(SeqCst)));
        let db = Database::open_with(folder.path(), options.clone()).unwrap();
        db.declare(table).unwrap();
        Self { db, options, clock, folder }
    }

    /// A table that has taken `days` of [`history`] and is compacted, with the clock at their end.
    pub fn with_history(table: TableDef, days: u32) -> (Self, Vec<Event>) {
        let (scene, events) = (Self::new(table), history(days));
        scene.write(&events);
        scene.pass_time_to(day(days));
        scene.compact().unwrap();
        (scene, events)
    }

    /// Checks the database, closes it and opens it again.
    pub fn reopen(self) -> Self {
        let report = self.check().unwrap();
        assert!(report.faults.is_empty(), "{:?}", report.faults);
        self.db.close().unwrap();
        Self { db: Database::open_with(self.folder.path(), self.options.clone()).unwrap(), ..self }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn files(&self) -> Vec<PathBuf> {
        std::fs::read_dir(self.path()).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    pub fn disk_bytes(&self) -> u64 {
        self.files().iter().map(|file| file.metadata().unwrap().len()).sum()
    }

    pub fn set_clock(&self, now: Timestamp) {
        self.clock.store(now.micros(), SeqCst);
    }

    /// Sets the clock, and says that it is right.
    pub fn pass_time_to(&self, now: Timestamp) {
        self.set_clock(now);
        self.confirm_clock().unwrap();
    }

    pub fn t(&self) -> Table {
        self.table("t").unwrap()
    }

    pub fn write(&self, events: &[Event]) -> Commit {
        self.t().append(&batch_of(events)).unwrap()
    }

    #[track_caller]
    pub fn rows(&self, query: &Query) -> Vec<String> {
        lines(&self.query(query).unwrap())
    }

    /// The names of the sources that a query would read; `t` for raw rows.
    #[track_caller]
    pub fn sources(&self, query: &Query) -> Vec<String> {
        self.explain(query).unwrap().steps.into_iter().map(|step| step.name).collect()
    }

    /// The answer of a query, which the rollup or index `name` must be able to give with no raw row.
    #[track_caller]
    pub fn answer_from(&self, name: &str, query: &Query) -> Answer {
        let answer = self.query(&query.clone().routing(Routing::Only(name.into()))).unwrap();
        assert!(answer.reads().len() == 2 && answer.reads()[0].rows_read == 0, "{}", answer.explain());
        answer
    }

    #[track_caller]
    pub fn rows_from(&self, name: &str, query: &Query) -> Vec<String> {
        lines(&self.answer_from(name, query))
    }

    pub fn raw_stats(&self) -> SourceStats {
        self.t().stats().unwrap().raw
    }

    pub fn stats_of(&self, name: &str) -> SourceStats {
        self.t().stats().unwrap().sidecars.into_iter().find(|source| source.name == name).unwrap()
    }
}
