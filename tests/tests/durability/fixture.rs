//! A database in format version 1, with every type, encoding, index and metric. Every later release must open it, give
//! the same answers and merge it.
//!
//! `FURL_WRITE_FIXTURE=folder cargo test -p furldb-tests --test durability fixture` writes one. Those that were released
//! are never written again, and the rows that they were made from never change.

use std::collections::BTreeSet;
use std::path::Path;

use furldb::plumbing::FileSystem;
use furldb::sketch::{Hll, Sketch};
use furldb::{
    Access, ColumnType, CoveringIndex, Database, Grain, IndexKind, Metric, Query, Rollup, Routing, TableDef, Timestamp,
    Value, col,
};
use furldb_codecs::encoding::Encoder;
use furldb_codecs::value::float_to_code;

use crate::disk::SimulatedDisk;
use crate::support::{FOLDER, assert_sound, hours, path_of};

/// Enough for zstd, and for the indexes that nobody asks for.
const MERGED_ROWS: i64 = 33_000;
/// The others are in the manifest's log.
const ROWS: i64 = MERGED_ROWS + 10;
/// In most columns only these rows have a value, which keeps the files small.
const FILLED: i64 = 1_024;
const DELETED: i64 = 7;
const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1");

/// Columns of integers, each named for the encoding that it is made for.
type Pattern = (&'static str, fn(i64) -> i64);
const PATTERNS: [Pattern; 7] = [
    ("frame", |row| noise(row) % 16),
    ("outliers", |row| if row % 200 == 0 { noise(row) } else { noise(row) % 4 }),
    ("grouped", |row| noise(row / 64) % 100_000 + noise(row) % 4),
    ("delta", |row| row * 1_000 + noise(row) % 4),
    ("runs", |row| noise(row / 100) % 9),
    ("scaled", |row| noise(row) % 8 * 1_000),
    ("compressed", |row| noise(row % 37)),
];

fn noise(row: i64) -> i64 {
    let mixed = (row as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 24) as i64
}

fn price(row: i64) -> f64 {
    if row == 500 { std::f64::consts::PI } else { (noise(row) % 1_000) as f64 / 100.0 }
}

fn user(row: i64) -> String {
    format!("user {} of the format's first version", noise(row) % 400)
}

fn time(row: i64) -> Timestamp {
    Timestamp::from_seconds(1_710_000_000 + row * 10)
}

fn image(row: i64) -> Vec<u8> {
    let mut sketch = Hll::new(10);
    (0..row * 100).for_each(|value| sketch.add(Hll::coupon(&value.to_le_bytes())));
    sketch.to_image()
}

fn values(row: i64) -> Vec<Value> {
    let level = if row % 5_000 == 3 { "error" } else { "info" };
    let always = [time(row).into(), format!("site {}", row / 12_000).into(), level.into()];
    let filled = [user(row).into(), price(row).into()].into_iter().chain(PATTERNS.map(|(_, code)| code(row).into()));
    let few = (row < 4).then(|| {
        let decimal = Value::Decimal { units: i128::from(row) * 125 - 200, scale: 2 };
        let odd = [f64::NEG_INFINITY, 1e-300, 0.1 + 0.2, 1e300][row as usize];
        [(row % 2 == 0).into(), (u64::MAX - row as u64).into(), decimal, odd.into(), Value::Bytes(image(row))]
    });
    let filled = filled.map(|value| if row < FILLED { value } else { Value::Null });
    always.into_iter().chain(filled).chain(few.unwrap_or([const { Value::Null }; 5])).collect()
}

/// Each metric, with what it gives over `rows` and the relative error that it may have.
fn metrics(rows: &[i64]) -> Vec<(Metric, f64, f64)> {
    let filled: Vec<_> = rows.iter().copied().filter(|&row| row < FILLED).collect();
    let mut prices: Vec<_> = filled.iter().map(|&row| price(row)).collect();
    let (first, last, count) = (prices[0], prices[prices.len() - 1], prices.len() as f64);
    prices.sort_by(f64::total_cmp);
    let sum: f64 = prices.iter().sum();
    let squares: f64 = prices.iter().map(|price| (price - sum / count).powi(2)).sum();
    let users = filled.iter().map(|&row| user(row)).collect::<BTreeSet<_>>().len() as f64;
    let errors = rows.iter().filter(|&row| row % 5_000 == 3).count() as f64;
    vec![
        (Metric::count(), rows.len() as f64, 0.0),
        (Metric::count().filter(col("level").eq("error")), errors, 0.0),
        (Metric::count_values("price"), count, 0.0),
        (Metric::count_distinct("site"), 3.0, 0.0),
        (Metric::sum("frame"), filled.iter().map(|&row| noise(row) % 16).sum::<i64>() as f64, 0.0),
        (Metric::sum("price"), sum, 1e-12),
        (Metric::avg("price"), sum / count, 1e-12),
        (Metric::min("price"), prices[0], 0.0),
        (Metric::max("price"), prices[prices.len() - 1], 0.0),
        (Metric::first("price"), first, 0.0),
        (Metric::last("price"), last, 0.0),
        (Metric::variance("price"), squares / (count - 1.0), 1e-9),
        (Metric::quantile("price", 0.5), prices[(prices.len() - 1) / 2], 0.01),
        (Metric::approx_distinct("user"), users, 0.03),
        (Metric::approx_distinct("user").precision(8), users, 0.2),
        (Metric::approx_distinct("image"), 300.0, 0.1),
        (Metric::might_contain("user", user(1)).bloom_size(100, 0.1), 1.0, 0.0),
        (Metric::might_contain("level", "warning"), 0.0, 0.0),
    ]
}

fn table() -> TableDef {
    let texts = ["site", "level", "user"].into_iter().map(|name| (name, ColumnType::String));
    let integers = PATTERNS.map(|(name, _)| (name, ColumnType::Int64));
    let money = ColumnType::Decimal { precision: 9, scale: 2 };
    let few =
        [("flag", ColumnType::Boolean), ("big", ColumnType::UInt64), ("money", money), ("odd", ColumnType::Float64)];
    let columns = texts.chain([("price", ColumnType::Float64)]).chain(integers).chain(few);
    let kept =
        metrics(&[0, 1]).into_iter().map(|(metric, ..)| metric).chain([Metric::max("user"), Metric::sum("money")]);
    columns
        .fold(TableDef::new("events", "ts"), |table, (name, column_type)| table.column(name, column_type))
        .hll_column("image", 10)
        .order_by(["site"])
        .bloom("user")
        .index("frame", IndexKind::INVERTED)
        .index("runs", IndexKind::VALUE_SET)
        .index("delta", IndexKind::MIN_MAX)
        .rollup(Rollup::new("daily").by(["site"]).every(Grain::Day).in_zone("America/New_York").metrics(kept))
        .rollup(Rollup::new("errors").filter(col("level").eq("error")).metric(Metric::count()))
        .covering_index(CoveringIndex::new("by_level", ["level"]).include(["runs"]))
        .event_key(["delta"], hours(1))
}

fn commit(database: &Database, rows: std::ops::Range<i64>) {
    let mut transaction = database.transaction();
    rows.clone().for_each(|row| transaction.insert_values("events", &values(row)).unwrap());
    transaction.add_positions("feed", rows.start as u64..rows.end as u64).unwrap();
    transaction.commit().unwrap();
}

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for name in std::fs::read_dir(from).unwrap().map(|entry| entry.unwrap().file_name()) {
        if name != "furl.lock" && name != "furl.reserve" {
            std::fs::copy(from.join(&name), to.join(&name)).unwrap();
        }
    }
}

/// Writes the fixture as a crash would leave it: with a log after its checkpoint, and with a deleted row.
fn write(folder: &Path) {
    let scratch = tempfile::tempdir().unwrap();
    let options = || furldb::Options::default().background_merges(false);
    let database = Database::open_with(&scratch, options()).unwrap();
    database.declare(table()).unwrap();
    commit(&database, 0..MERGED_ROWS - 1);
    database.close().unwrap();
    // With so little memory the manifest is full, and the merged segments get files.
    let database = Database::open_with(&scratch, options().memory(1 << 20)).unwrap();
    crate::support::add_ballast(&database);
    commit(&database, MERGED_ROWS - 1..MERGED_ROWS);
    database.compact().and_then(|()| database.drop_table("ballast")).and_then(|()| database.compact()).unwrap();
    commit(&database, MERGED_ROWS..ROWS);
    database.table("events").unwrap().delete(col("ts").eq(time(DELETED))).unwrap();
    copy(scratch.path(), folder);
}

fn assert_answers(database: &Database, rows: i64) {
    let rows: Vec<_> = (0..rows).filter(|&row| row != DELETED).collect();
    let listed = database.query(&Query::on("events").order_by("ts")).unwrap().values();
    assert_eq!(listed.len(), rows.len());
    listed.iter().zip(&rows).for_each(|(listed, &row)| assert_eq!(*listed, values(row)));
    for (metric, expected, error) in metrics(&rows) {
        let query = Query::on("events").metric(metric.clone()).routing(Routing::Only("daily".into()));
        let answer = database.query(&query).unwrap();
        assert!(answer.reads().iter().any(|reads| reads.source.as_deref() == Some("daily")), "{metric}");
        let found = match answer.values()[0][0] {
            Value::Float64(float) => float,
            Value::Int64(integer) => integer as f64,
            Value::Boolean(truth) => f64::from(truth),
            ref other => panic!("{metric} is {other}"),
        };
        assert!((found - expected).abs() <= error * expected, "{metric} is {found}, and not {expected}");
    }
    for (name, at) in [("level", 2), ("user", 3), ("frame", 5), ("delta", 8), ("runs", 9)] {
        let wanted = &listed[3][at];
        let query = Query::on("events").filter(col(name).eq(wanted.clone())).metric(Metric::count());
        let expected = listed.iter().filter(|row| row[at] == *wanted).count() as i64;
        for routing in [Routing::ForbidRollups, Routing::ForceRollups] {
            assert_eq!(
                database.query(&query.clone().routing(routing)).unwrap().rows::<(i64,)>().unwrap(),
                [(expected,)]
            );
        }
    }
    assert_eq!(database.position("feed").unwrap(), Some(rows.len() as u64 + 1));
    assert_sound(database);
}

fn assert_opens_and_merges(fixture: &Path) {
    let folder = tempfile::tempdir().unwrap();
    copy(fixture, folder.path());
    let read_only = furldb::Options::default().access(Access::ReadOnly);
    assert_answers(&Database::open_with(&folder, read_only).unwrap(), ROWS);
    let database = Database::open(&folder).unwrap();
    let stats = database.declare(table()).unwrap().stats().unwrap();
    let indexes = stats.raw.columns.iter().flat_map(|column| &column.indexes).map(|(kind, _)| kind.name());
    assert_eq!(indexes.collect::<BTreeSet<_>>().len(), 4, "each kind that stores something");
    assert_answers(&database, ROWS);
    commit(&database, ROWS..ROWS + 5);
    database.compact().unwrap();
    assert_answers(&database, ROWS + 5);
}

/// The stored database of format 1, durably.
pub fn on_simulated_disk() -> SimulatedDisk {
    let disk = SimulatedDisk::default();
    disk.create_folder(FOLDER.as_ref()).unwrap();
    for file in std::fs::read_dir(FORMAT_1).unwrap().map(Result::unwrap) {
        disk.put(&path_of(file.file_name().to_str().unwrap()), std::fs::read(file.path()).unwrap());
    }
    disk.sync_folder("/".as_ref()).and_then(|()| disk.sync_folder(FOLDER.as_ref())).unwrap();
    disk
}

pub fn commit_one_more(database: &Database) {
    commit(database, ROWS..ROWS + 1);
}

/// Asserts that it has the fixture's rows, with or without one more, as its position says. Returns that.
pub fn assert_has_its_rows(database: &Database) -> u64 {
    let position = database.position("feed").unwrap().unwrap();
    assert!([ROWS, ROWS + 1].contains(&(position as i64)));
    for routing in [Routing::ForbidRollups, Routing::ForceRollups] {
        let count = database.query(&Query::on("events").metric(Metric::count()).routing(routing)).unwrap();
        assert_eq!(count.rows::<(u64,)>().unwrap(), [(position - 1,)]);
    }
    position
}

#[test]
fn the_rows_of_the_fixture_call_for_every_encoding() {
    let tag = |floats, code: &dyn Fn(i64) -> i64| {
        let mut block = Vec::new();
        Encoder::new(floats, true).encode(&(0..FILLED).map(code).collect::<Vec<_>>(), &mut block).unwrap();
        block[0]
    };
    let tags = PATTERNS.iter().map(|(_, code)| tag(false, code)).chain([tag(true, &|row| float_to_code(price(row)))]);
    assert_eq!(tags.collect::<BTreeSet<_>>(), (0..7).collect());
}

#[test]
fn the_stored_fixture_of_version_1_opens_and_merges() {
    assert_opens_and_merges(FORMAT_1.as_ref());
}

#[test]
fn a_fixture_written_now_opens_and_merges() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = std::env::var_os("FURL_WRITE_FIXTURE").map_or(scratch.path().into(), std::path::PathBuf::from);
    write(&folder);
    assert_opens_and_merges(&folder);
}
