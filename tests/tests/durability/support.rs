//! What many of the tests need.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use furldb::plumbing::FileSystem;
use furldb::{
    ColumnType, Commit, Database, Grain, Metric, Options, Query, Result, Rollup, Routing, TableDef, Timestamp,
    Transaction, Value,
};

use crate::disk::{Call, Fate, SimulatedDisk};

pub const FOLDER: &str = "/db";
pub const MANIFEST: &str = "furl.manifest";
pub const COPY: &str = "furl.manifest.copy";
pub const HOUR: i64 = 3_600;

/// A clock in seconds, which tests move.
#[derive(Clone, Default)]
pub struct Clock(Arc<AtomicI64>);

impl Clock {
    pub fn at(seconds: i64) -> Self {
        Self(Arc::new(seconds.into()))
    }

    pub fn set(&self, seconds: i64) {
        self.0.store(seconds, SeqCst);
    }

    /// No threads, and so little memory that [`add_ballast`] works.
    pub fn options(&self, disk: &SimulatedDisk) -> Options {
        let clock = self.clone();
        let options = Options::default().memory(1 << 20).threads(1).background_merges(false);
        options.file_system(Arc::new(disk.clone())).clock(move || Timestamp::from_seconds(clock.0.load(SeqCst)))
    }

    pub fn open(&self, disk: &SimulatedDisk) -> Result<Database> {
        Database::open_with(FOLDER, self.options(disk))
    }
}

pub fn open(disk: &SimulatedDisk) -> Database {
    Clock::default().open(disk).unwrap()
}

pub fn hours(count: u64) -> Duration {
    Duration::from_secs(count * 3_600)
}

pub fn path_of(name: &str) -> PathBuf {
    Path::new(FOLDER).join(name)
}

pub fn names(disk: &SimulatedDisk) -> Vec<String> {
    disk.list(Path::new(FOLDER)).unwrap()
}

pub fn segment_files(disk: &SimulatedDisk) -> Vec<String> {
    names(disk).into_iter().filter(|name| name.ends_with(".seg")).collect()
}

pub fn is_segment(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "seg")
}

pub fn ballast_table() -> TableDef {
    TableDef::new("ballast", "ts").column("bytes", ColumnType::Bytes)
}

/// Small segments live in the manifest until they take a sixteenth of the memory. This row takes that much, so every
/// segment after it gets a file.
pub fn commit_ballast(database: &Database) -> Result<Commit> {
    let mut transaction = database.transaction();
    transaction.insert_values("ballast", &[Value::Timestamp(0), Value::Bytes(vec![7; 66_000])])?;
    transaction.commit()
}

pub fn add_ballast(database: &Database) {
    database.declare(ballast_table()).unwrap();
    commit_ballast(database).unwrap();
}

/// A row of the table `events`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub id: i64,
    pub seconds: i64,
    pub device: u8,
    pub value: i64,
}

impl Event {
    /// An event a second, whose value is its id.
    pub fn numbered(id: i64) -> Self {
        Self { id, seconds: id, device: (id % 3) as u8, value: id }
    }

    pub fn values(&self) -> Vec<Value> {
        let time = Timestamp::from_seconds(self.seconds);
        vec![time.into(), device_name(self.device).into(), self.id.into(), self.value.into()]
    }
}

pub fn device_name(device: u8) -> String {
    format!("device {device}")
}

pub fn totals_metrics() -> [Metric; 3] {
    [Metric::count(), Metric::sum("value"), Metric::max("value")]
}

pub fn events_table() -> TableDef {
    TableDef::new("events", "ts")
        .column("device", ColumnType::String)
        .column("id", ColumnType::Int64)
        .column("value", ColumnType::Int64)
        .order_by(["device"])
        .rollup(Rollup::new("hourly").by(["device"]).every(Grain::HOUR).metrics(totals_metrics()))
}

/// A database with the table `events`, all of whose segments get files.
pub fn open_with_files(disk: &SimulatedDisk) -> Database {
    let database = open(disk);
    database.declare(events_table()).unwrap();
    add_ballast(&database);
    database
}

pub fn transaction_of(database: &Database, events: impl IntoIterator<Item = Event>) -> Result<Transaction> {
    let mut transaction = database.transaction();
    events.into_iter().try_for_each(|event| transaction.insert_values("events", &event.values()))?;
    Ok(transaction)
}

pub fn commit(database: &Database, ids: std::ops::Range<i64>) -> Result<Commit> {
    transaction_of(database, ids.map(Event::numbered))?.commit()
}

/// The count of the events and the sum of their values.
pub fn totals(database: &Database, routing: Routing) -> Result<(i64, i64)> {
    let query = Query::on("events").metrics([Metric::count(), Metric::sum("value")]).routing(routing);
    let (count, sum) = database.query(&query)?.rows::<(i64, Option<i64>)>()?[0];
    Ok((count, sum.unwrap_or(0)))
}

pub fn totals_of(values: impl IntoIterator<Item = i64>) -> (i64, i64) {
    values.into_iter().fold((0, 0), |(count, sum), value| (count + 1, sum + value))
}

#[track_caller]
pub fn assert_sound(database: &Database) {
    let report = database.check().unwrap();
    assert!(report.is_sound(), "{report}");
}

/// Asserts that the raw rows and the rollup both hold just these values, and that the database is sound.
#[track_caller]
pub fn assert_holds(database: &Database, values: impl IntoIterator<Item = i64>) {
    let expected = totals_of(values);
    assert_eq!(totals(database, Routing::ForbidRollups).unwrap(), expected);
    assert_eq!(totals(database, Routing::ForceRollups).unwrap(), expected);
    assert_sound(database);
}

/// Waits for another thread. The limit only turns a hang into a failure.
#[track_caller]
pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Holds up the threads that reach it, until it is opened.
#[derive(Clone, Default)]
pub struct Gate {
    pub is_reached: Arc<AtomicBool>,
    pub is_open: Arc<AtomicBool>,
}

impl Gate {
    /// One that each sync of the manifest must pass.
    pub fn before_commits(disk: &SimulatedDisk) -> Self {
        let gate = Self::default();
        let held = gate.clone();
        disk.set_hook(move |_, call, path| {
            if call == Call::Sync && path.ends_with(MANIFEST) {
                held.pass();
            }
            Fate::Proceed
        });
        gate
    }

    pub fn pass(&self) {
        self.is_reached.store(true, SeqCst);
        wait_until(|| self.is_open.load(SeqCst));
    }
}
