//! Counters, gauges, latest rows, gaps and lookups, under late rows, corrections, merges and retention.

mod answers;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use furldb::{
    ColumnType, Database, Error, Grain, Metric, Options, Rollup, Routing, SplitQuery, TableDef, Timestamp, Value, col,
};
use serde::Serialize;
use tempfile::TempDir;

use self::answers::{Asked, Facts, HOUR, MINUTE, Reading};
use crate::dice::Dice;
use crate::judge::Tally;

/// 2024-05-06.
const START: i64 = 1_714_953_600_000_000;
const RETENTION: i64 = 12 * HOUR;

#[derive(Serialize)]
struct Device {
    id: i64,
    site: Option<String>,
}

struct Plant<'a> {
    dice: &'a Dice,
    facts: Facts,
    devices: i64,
    has_rollups: bool,
    expires: bool,
    clock: Arc<AtomicI64>,
    database: Option<Database>,
    folder: TempDir,
}

fn readings() -> TableDef {
    TableDef::new("readings", "ts")
        .column("device", ColumnType::Int64)
        .column("mode", ColumnType::String)
        .column("n", ColumnType::Int64)
        .column("x", ColumnType::Float64)
        .column("note", ColumnType::String)
}

fn rollups() -> [Rollup; 2] {
    let metrics = [Metric::count(), Metric::sum("n"), Metric::increase("n"), Metric::time_weighted_avg("x")];
    [
        Rollup::new("hourly").by(["device"]).every(Grain::HOUR).metrics(metrics),
        Rollup::new("status").by(["device"]).metric(Metric::latest_row(["mode", "n", "x", "note"])),
    ]
}

fn open(folder: &TempDir, clock: &Arc<AtomicI64>) -> Database {
    let clock = clock.clone();
    let options = Options::default().background_merges(false).clock(move || Timestamp::from_micros(clock.load(SeqCst)));
    Database::open_with(folder.path(), options).unwrap()
}

impl<'a> Plant<'a> {
    fn new(dice: &'a Dice, devices: i64) -> Self {
        let (folder, clock) = (tempfile::tempdir().unwrap(), Arc::new(AtomicI64::new(START)));
        let database = open(&folder, &clock);
        let has_rollups = !dice.one_in(4);
        let expires = has_rollups && dice.one_in(2);
        let mut table = if dice.one_in(3) { readings().series(["device"]) } else { readings().order_by(["device"]) };
        table.rollups.extend(rollups().into_iter().filter(|_| has_rollups));
        table.retention = expires.then(|| Duration::from_micros(RETENTION as u64));
        step!("declare {table:?}");
        database.declare(table).unwrap();
        let sites = TableDef::lookup("devices").column("id", ColumnType::Int64).column("site", ColumnType::String);
        database.declare(sites.primary_key(["id"])).unwrap();
        Self { dice, facts: Facts::default(), devices, has_rollups, expires, clock, database: Some(database), folder }
    }

    fn database(&self) -> &Database {
        self.database.as_ref().unwrap()
    }

    fn now(&self) -> i64 {
        self.clock.load(SeqCst)
    }

    fn raw_from(&self) -> i64 {
        self.database().snapshot().unwrap().complete_from("readings", None).unwrap().micros()
    }

    /// One of the last `span` microseconds. Some devices fall silent.
    fn reading(&self, span: i64) -> Reading {
        let dice = self.dice;
        let time = (self.now() - dice.between(0, span)) / MINUTE * MINUTE;
        let talking = (self.devices - (time - START).max(0) / (10 * HOUR)).max(2);
        Reading {
            ts: Timestamp::from_micros(time),
            device: (!dice.one_in(15)).then(|| dice.between(1, talking)),
            mode: ["idle", "busy"][(time / MINUTE % 7 % 2) as usize].into(),
            n: (!dice.one_in(8)).then(|| time / MINUTE % 300 + dice.between(0, 3)),
            x: (!dice.one_in(8)).then(|| dice.between(-40, 400) as f64 / 4.0),
            note: dice.maybe(3, || format!("note {}", dice.below(5))),
        }
    }

    fn commit(&mut self, rows: usize, span: i64, tally: &mut Tally) {
        step!("commit {rows} rows of the last {} minutes", span / MINUTE);
        let raw_from = self.raw_from();
        let mut transaction = self.database().transaction();
        for _ in 0..rows {
            let row = self.reading(span);
            match transaction.insert("readings", &row) {
                Ok(()) => self.facts.readings.push(row),
                Err(Error::Rejected(rejection)) if row.ts.micros() < raw_from => {
                    assert!(rejection.reason.contains("series"), "{rejection:?}");
                    tally.count("rows that cannot be placed", true);
                }
                Err(error) => panic!("{row:?} failed: {error}"),
            }
        }
        for _ in 0..self.dice.below(4) {
            let device = Device {
                id: self.dice.between(1, self.devices),
                site: self.dice.pick(&[None, Some("north"), Some("south")]).map(Into::into),
            };
            transaction.upsert("devices", &device).unwrap();
            self.facts.sites.insert(device.id, device.site);
        }
        let commit = transaction.commit().unwrap();
        assert_eq!(commit.stored(), commit.rows);
    }

    fn delete(&mut self, tally: &mut Tally) {
        let device = self.dice.between(1, self.devices);
        let start = self.raw_from().max(self.now() - self.dice.between(0, 15 * HOUR));
        let times = start..start + self.dice.between(0, 2 * HOUR);
        step!("delete device {device} during {times:?}");
        let during = col("ts").ge(Value::Timestamp(times.start)).and(col("ts").lt(Value::Timestamp(times.end)));
        self.database().table("readings").unwrap().delete(col("device").eq(device).and(during)).unwrap();
        let before = self.facts.readings.len();
        self.facts.readings.retain(|row| row.device != Some(device) || !times.contains(&row.ts.micros()));
        tally.count("deletes", self.facts.readings.len() < before);
    }

    fn step(&mut self, tally: &mut Tally) {
        let dice = self.dice;
        match dice.below(12) {
            0..4 => {
                let span = dice.between(0, 4 * HOUR);
                self.clock.fetch_add(span, SeqCst);
                self.database().confirm_clock().unwrap();
                self.commit(dice.below(60), span, tally);
            }
            4..7 => self.commit(dice.below(10), 20 * HOUR, tally),
            7 => self.delete(tally),
            8 | 9 => {
                step!("merge");
                self.database().wait_for_merges().unwrap();
            }
            10 => {
                step!("compact");
                self.database().compact().unwrap();
            }
            _ => {
                step!("check and reopen");
                let faults = self.database().check().unwrap().faults;
                assert!(faults.is_empty(), "{faults:?}");
                self.database.take().unwrap().close().unwrap();
                self.database = Some(open(&self.folder, &self.clock));
            }
        }
    }

    fn ask(&self, tally: &mut Tally) {
        let asked = Asked::random(self.dice, START - HOUR..self.now() + HOUR, self.devices);
        let raw_from = self.raw_from();
        let is_served = self.has_rollups && asked.suits_rollups();
        let expected =
            asked.expected(&self.facts, if is_served && asked.has_whole_buckets() { i64::MIN } else { raw_from });
        let routings = [Routing::Cheapest, Routing::ForceRollups, Routing::ForbidRollups];
        for routing in routings.into_iter().take(if self.expires { 2 } else { 3 }) {
            let query = asked.query().routing(routing.clone());
            match self.database().query(&query) {
                Ok(answer) => {
                    answers::compare(
                        &answer.values(),
                        &expected,
                        &format!("{asked:?} by {routing:?}\n{}", answer.explain()),
                    );
                    let has_read = |is_rollup: bool| {
                        answer.reads().iter().any(|read| read.source.is_some() == is_rollup && read.rows_matched > 0)
                    };
                    tally.count(asked.kind(), !expected.is_empty());
                    tally.count("answers from rollups alone", has_read(true) && !has_read(false));
                    tally.count(
                        "answers past the raw rows",
                        has_read(true) && asked.times.start < raw_from && raw_from > START,
                    );
                    let read: u64 = answer.reads().iter().map(|read| read.rows_matched).sum();
                    let is_whole = asked.times == (i64::MIN..i64::MAX) && asked.lists_rows() && asked.filter.is_none();
                    tally.count(
                        "early stops",
                        is_whole && !has_read(true) && 2 * read < self.facts.readings.len() as u64,
                    );
                }
                Err(Error::Expired(_)) if self.expires && !(is_served && asked.has_whole_hours()) => {
                    tally.count("refusals", true)
                }
                Err(error) => panic!("{asked:?} by {routing:?} failed: {error}"),
            }
        }
    }

    /// Deals the series to two databases, which together must give the same answers.
    fn ask_shards(&self) {
        let table = readings().order_by(["device"]);
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let shards = folders.each_ref().map(|folder| open(folder, &self.clock));
        for (at, shard) in (0..).zip(&shards) {
            shard.declare(table.clone().rollup(rollups()[at].clone())).unwrap();
            let mut transaction = shard.transaction();
            for row in self.facts.readings.iter().filter(|row| row.device.unwrap_or(0) as usize % 2 == at) {
                transaction.insert("readings", row).unwrap();
            }
            transaction.commit().unwrap();
        }
        shards[0].compact().unwrap();
        let questions = std::iter::repeat_with(|| Asked::random(self.dice, START..self.now(), self.devices));
        for asked in questions.filter(|asked| !asked.looks_up()).take(8) {
            let split = SplitQuery::new(table.bare(), asked.query()).unwrap();
            let mut combiner = split.combiner().unwrap();
            for batch in shards.iter().flat_map(|shard| shard.snapshot().unwrap().partial(&split).unwrap()) {
                combiner.add(&batch.unwrap()).unwrap();
            }
            let found = answers::values(&combiner.finish().unwrap());
            answers::compare(&found, &asked.expected(&self.facts, i64::MIN), &format!("{asked:?} on shards"));
        }
    }
}

fn run(cases: u64, case: impl Fn(&Dice, &mut Tally)) -> BTreeMap<&'static str, u64> {
    let mut tally = Tally::default();
    let first = crate::setting("PROPTEST_RNG_SEED").unwrap_or(0) << 32;
    for seed in first..first + cases * crate::setting("FURL_MODEL_CASES").unwrap_or(1) {
        crate::STEPS.set(vec![format!("case {seed}")]);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| case(&Dice::new(seed), &mut tally)));
        assert!(outcome.is_ok(), "after these steps:\n{}", crate::STEPS.take().join("\n"));
    }
    println!("{tally:#?}");
    tally.0
}

#[test]
fn histories_of_devices() {
    let tally = run(24, |dice, tally| {
        let mut plant = Plant::new(dice, 6);
        for _ in 0..50 {
            plant.step(tally);
            (0..3).for_each(|_| plant.ask(tally));
        }
        plant.ask_shards();
        assert!(plant.database().stats().unwrap().last_failure.is_none());
    });
    let events = [
        "series",
        "latest rows",
        "filled gaps",
        "answers from rollups alone",
        "answers past the raw rows",
        "rows that cannot be placed",
        "deletes",
    ];
    for event in events {
        assert!(tally[event] >= 10, "too few {event}");
    }
}

#[test]
fn enough_rows_to_stop_early() {
    let tally = run(3, |dice, tally| {
        let mut plant = Plant::new(dice, 40);
        for _ in 0..5 {
            plant.clock.fetch_add(2 * HOUR, SeqCst);
            plant.commit(20_000, 2 * HOUR + 5 * MINUTE, tally);
        }
        for _ in 0..10 {
            (0..4).for_each(|_| plant.ask(tally));
            plant.step(tally);
        }
    });
    assert!(tally["early stops"] > 0);
}
