//! A small database with a little of everything, and all that can be done to it once its bytes are forged. The fuzz
//! targets use it too.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use furldb::plumbing::FileSystem;
use furldb::{
    ColumnType, CoveringIndex, Database, Error, Grain, IndexKind, Metric, Options, Query, Result, Rollup, Routing,
    TableDef, Timestamp, Value, col,
};

use crate::disk::SimulatedDisk;

const FOLDER: &str = "/specimen";

pub fn open(disk: &SimulatedDisk) -> Result<Database> {
    let options = Options::default().memory(1 << 20).threads(1).background_merges(false);
    Database::open_with(FOLDER, options.clock(|| Timestamp::from_seconds(90_000)).file_system(Arc::new(disk.clone())))
}

fn metrics() -> Vec<Metric> {
    let numbers = [Metric::sum, Metric::min, Metric::variance, Metric::last].map(|metric| metric("price"));
    let sketches =
        [Metric::approx_distinct("user"), Metric::quantile("id", 0.5), Metric::bloom("id").bloom_size(8, 0.1)];
    [Metric::count(), Metric::sum("id"), Metric::max("user")].into_iter().chain(numbers).chain(sketches).collect()
}

fn commit(database: &Database, rows: std::ops::Range<i64>) -> Result<()> {
    let mut transaction = database.transaction();
    for row in rows.clone() {
        let price = (row % 5 > 0 && row < 60).then_some((row * row % 97) as f64 / 10.0);
        let (site, user) = (format!("site {}", row / 600), (row < 40).then(|| format!("user {}", row * 7 % 20)));
        let id = (row < 30).then_some(row * row);
        let attrs = match row {
            0..2 => Some(format!(r#"{{"n": "{row}", "rare": [{row}]}}"#)),
            _ => (row < 12).then(|| format!(r#"{{"n": {row}, "in": {{"s": "x{}"}}}}"#, row % 3)),
        };
        let time = Timestamp::from_seconds(row * 60);
        let values = [time.into(), site.into(), user.into(), id.into(), price.into(), attrs.into()];
        transaction.insert_values("events", &values)?;
    }
    transaction.add_positions("feed", rows.start as u64..rows.end as u64)?;
    transaction.commit().map(drop)
}

/// With `in_files`, the merged segments have files. The others are in the manifest, after its checkpoint.
pub fn specimen(in_files: bool) -> Result<SimulatedDisk> {
    let disk = SimulatedDisk::default();
    let database = open(&disk)?;
    let table = TableDef::new("events", "ts")
        .column("site", ColumnType::String)
        .column("user", ColumnType::String)
        .column("id", ColumnType::Int64)
        .column("price", ColumnType::Float64)
        .column("attrs", ColumnType::Json)
        .order_by(["site"])
        .index_path("attrs", ["in", "s"], IndexKind::INVERTED)
        .bloom("id")
        .index("user", IndexKind::INVERTED)
        .index("price", IndexKind::VALUE_SET)
        .retention(Duration::from_secs(100_000))
        .event_key(["id"], Duration::from_secs(60))
        .rollup(Rollup::new("daily").by(["site"]).every(Grain::Day).in_zone("Asia/Kolkata").metrics(metrics()))
        .rollup(Rollup::new("dear").every(Grain::HOUR).filter(col("price").gt(5.0)).metric(Metric::count()))
        .covering_index(CoveringIndex::new("by_user", ["user"]).include(["id"]));
    let table = database.declare(table)?;
    database.declare(TableDef::new("ballast", "ts").column("bytes", ColumnType::Bytes))?;
    let mut ballast = database.transaction();
    ballast
        .insert_values("ballast", &[Value::Timestamp(0), Value::Bytes(vec![0; if in_files { 66_000 } else { 0 }])])?;
    ballast.commit()?;
    commit(&database, 0..if in_files { 1_030 } else { 20 })?;
    database.wait_for_merges()?;
    database.drop_table("ballast")?;
    database.compact()?;
    commit(&database, 1_030..1_032)?;
    if !in_files {
        table.delete(col("id").eq(9))?;
    }
    Ok(disk.after_kill())
}

/// The path and bytes of each file whose name ends so.
pub fn files(disk: &SimulatedDisk, ending: &str) -> Vec<(PathBuf, Vec<u8>)> {
    let names = disk.list(FOLDER.as_ref()).unwrap().into_iter().filter(|name| name.ends_with(ending));
    names.map(|name| Path::new(FOLDER).join(name)).map(|path| (path.clone(), disk.read(&path).unwrap())).collect()
}

/// Checks, queries, writes, merges and repairs. Any of it may fail, but nothing may panic.
pub fn exercise(disk: &SimulatedDisk) {
    let Ok(database) = open(disk) else { return };
    let all = Query::on("events").memory_limit(64 << 20);
    let some = col("user").starts_with("user 1").or(col("id").eq(49)).or(col("price").eq(0.4));
    let queries = [
        all.clone().order_by_desc("ts").limit(3),
        all.clone().filter(some),
        all.clone().filter(col("attrs").path("in.s").eq("x1").or(col("attrs").has_key("rare"))),
        all.clone().group_by(col("attrs").get_text("n")).metric(Metric::count_values(col("attrs").path("rare.0"))),
        all.clone().filter(col("user").eq("user 7")).select(["id"]),
        all.clone().group_by("user").bucket(Grain::HOUR).metric(Metric::count_distinct("id")),
        all.clone().group_by("site").metrics(metrics()).routing(Routing::ForbidRollups),
        all.clone().group_by("site").metrics(metrics()).routing(Routing::ForceRollups),
        all.filter(col("price").gt(5.0)).bucket(Grain::Month).metric(Metric::count()).routing(Routing::ForceRollups),
    ];
    let mut outcomes: Vec<_> = queries.iter().map(|query| database.query(query).map(drop)).collect();
    outcomes.extend([
        database.stats().map(drop),
        database.table("events").and_then(|table| table.json_paths("attrs")).map(drop),
        database.plan_repair().and_then(|repair| if repair.lost_rows() > 0 { Ok(()) } else { repair.apply() }),
        commit(&database, 2_000..2_001),
        database.table("events").and_then(|table| table.delete(col("id").eq(4))).map(drop),
        database.compact(),
    ]);
    assert!(!outcomes.iter().any(|outcome| matches!(outcome, Err(Error::Panicked(_)))), "{outcomes:?}");
}
