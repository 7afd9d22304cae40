//! Times what the yardstick does not, on its sensors workload: `features SENSORS_TOML PARQUET`.

use std::path::Path;
use std::time::Duration;

use furldb::{Access, Database, Grain, Metric, Options, Query, Rollup, TableDef, Timestamp, col};
use furldb_benches::measure::{median_within, seconds};
use furldb_benches::parquet_input::ParquetInput;
use furldb_benches::workload::Workload;
use furldb_benches::{Result, synthetic};

const TABLE: &str = "readings";
const PATIENCE: Duration = Duration::from_millis(200);

fn report(what: &str, seconds: f64) {
    println!("{what:64}{:>10.3} ms", seconds * 1e3);
}

fn time_query(database: &Database, what: &str, query: &Query) -> Result {
    report(what, median_within(PATIENCE, || Ok(database.query(query)?))?);
    Ok(())
}

#[derive(serde::Serialize)]
struct Reading<'a> {
    ts: Timestamp,
    city: &'a str,
    device: &'a str,
    temperature: f64,
    humidity: i64,
}

/// Commits `commits` transactions of `rows` single rows each.
fn insert_rows(database: &Database, commits: usize, rows: usize) -> Result {
    let names: Vec<_> =
        (0..1_000).map(|device| (format!("city-{:03}", device % 200), format!("dev-{device:05}"))).collect();
    let start: Timestamp = "2026-03-03".parse()?;
    for commit in 0..commits {
        let mut transaction = database.transaction();
        for row in commit * rows..(commit + 1) * rows {
            let ((city, device), noise) = (&names[row % names.len()], synthetic::scramble(row as u64, 0));
            let ts = start + Duration::from_millis(row as u64 * 60);
            transaction.insert(
                TABLE,
                &Reading { ts, city, device, temperature: (noise % 3_000) as f64 / 100.0, humidity: 40 },
            )?;
        }
        transaction.commit()?;
    }
    Ok(())
}

fn reading(database: &Database) -> Result {
    let readings = || Query::on(TABLE);
    time_query(
        database,
        "99th percentile by city, raw rows",
        &readings().group_by("city").metric(Metric::quantile("temperature", 0.99)),
    )?;
    time_query(
        database,
        "deviation by city, raw rows",
        &readings().group_by("city").metric(Metric::stddev("temperature")),
    )?;
    time_query(
        database,
        "last reading of each device, raw rows",
        &readings().group_by("device").metric(Metric::last("temperature")),
    )?;
    time_query(
        database,
        "exact distinct devices by city, rollup",
        &readings().group_by("city").metric(Metric::count_distinct("device")),
    )?;
    let by_day = |zone| readings().bucket_in(Grain::Day, zone).metric(Metric::avg("temperature"));
    time_query(database, "mean by New York day, rollup", &by_day("America/New_York"))?;
    time_query(database, "mean by Kolkata day, rollup and raw rows", &by_day("Asia/Kolkata"))?;
    time_query(database, "latest 100 rows", &readings().order_by_desc("ts").limit(100))?;
    report(
        "all rows as Arrow batches, one thread",
        seconds(|| Ok(database.stream(&readings())?.try_for_each(|batch| batch.map(drop))?))?,
    );
    report("check", seconds(|| Ok(database.check()?))?);
    Ok(())
}

fn changing(database: &Database, workload: &Workload, def: &TableDef) -> Result {
    let table = database.table(TABLE)?;
    def.rollups.iter().try_for_each(|rollup| table.drop_rollup(&rollup.name))?;
    let backfill = || -> Result {
        def.rollups.iter().map(Rollup::clone).try_for_each(|rollup| table.add_rollup(rollup))?;
        Ok(database.wait_for_merges()?)
    };
    report("backfill of both rollups", seconds(backfill)?);
    table.compact()?;
    report("delete of one device", seconds(|| Ok(table.delete(col("device").eq("dev-00007"))?))?);
    report("delete by a column that no rollup has", seconds(|| Ok(table.delete(col("temperature").gt(31.2))?))?);
    report("compaction after both", seconds(|| Ok(table.compact()?))?);
    report("one commit of a single row", seconds(|| insert_rows(database, 3_000, 1))? / 3_000.0);
    time_query(database, "device_by_hour straight after those 3,000 commits", &workload.query("device_by_hour")?)?;
    time_query(database, "hottest_devices straight after them", &workload.query("hottest_devices")?)?;
    report("a million rows, one by one from structs, in one commit", seconds(|| insert_rows(database, 1, 1_000_000))?);
    Ok(())
}

/// Loads the rows into a table that keeps only its rollups.
fn without_raw_rows(input: &ParquetInput, def: TableDef) -> Result {
    let folder = tempfile::tempdir()?;
    let database = Database::open(&folder)?;
    database.declare(def.keep_raw(false))?;
    input.load(&database, TABLE)?;
    database.compact()?;
    let bytes: u64 = std::fs::read_dir(&folder)?.map(|file| Ok(file?.metadata()?.len())).sum::<Result<u64>>()?;
    println!("{:64}{:>10.3} MB", "disk with keep_raw = false", bytes as f64 / 1e6);
    Ok(())
}

fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [workload, parquet] = &arguments[..] else { return Err("usage: features SENSORS_TOML PARQUET".into()) };
    let (workload, input, folder) =
        (Workload::read(Path::new(workload))?, ParquetInput::open(Path::new(parquet))?, tempfile::tempdir()?);
    let (database, def) = (Database::open(&folder)?, workload.table_def(input.schema())?);
    database.declare(def.clone())?;
    report("load", seconds(|| input.load(&database, TABLE))?);
    database.compact()?;
    let open = || -> Result<_> {
        Ok(Database::open_with(&folder, Options::default().access(Access::ReadOnly))?
            .query(&workload.query("device_by_hour")?)?)
    };
    report("open and answer device_by_hour, files in the page cache", median_within(PATIENCE, open)?);
    reading(&database)?;
    changing(&database, &workload, &def)?;
    without_raw_rows(&input, def)
}
