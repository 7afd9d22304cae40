//! Four million minute readings, rolled up to hours and days.
//!
//! ```text
//! cargo run --release -p furldb --example sensors
//! ```

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use furldb::arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampSecondArray};
use furldb::{ColumnType, Database, Grain, Metric, Query, Rollup, Routing, TableDef, TableStats, Timestamp, col};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const DEVICES: i64 = 100;
const DAYS: i64 = 28;
const DAY_MINUTES: i64 = 24 * 60;
/// 2024-05-06T00:00:00Z, in seconds.
const START: i64 = 1_714_953_600;

#[derive(serde::Serialize)]
struct Reading {
    ts: Timestamp,
    device: &'static str,
    temperature: f64,
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let db = Database::open(folder.path())?;
    let metrics = [Metric::count(), Metric::avg("temperature"), Metric::max("temperature")];
    let readings = db.evolve(
        TableDef::new("readings", "ts")
            .column("device", ColumnType::String)
            .column("temperature", ColumnType::Float64)
            .order_by(["device"])
            .rollup(Rollup::new("hourly").by(["device"]).every(Grain::HOUR).metrics(metrics.clone()))
            .rollup(Rollup::new("daily").by(["device"]).every(Grain::Day).metrics(metrics)),
    )?;

    let days = (0..DAYS).map(one_day).collect::<Result<Vec<_>>>()?;
    let started = Instant::now();
    for day in &days {
        readings.append(day)?;
    }
    println!("Wrote {DAYS} days of minute readings from {DEVICES} devices in {:.0?}.\n", started.elapsed());

    readings.compact()?;
    show_sizes(&readings.stats()?);
    show_speed(&db)?;
    show_late_reading(&db)
}

/// One day's readings from every device: a daily swing, an offset for each device, and noise.
fn one_day(day: i64) -> Result<RecordBatch> {
    let names: Vec<_> = (0..DEVICES).map(|device| format!("sensor-{device:03}")).collect();
    let rows = || (0..DAY_MINUTES * DEVICES).map(|row| (day * DAY_MINUTES + row / DEVICES, row % DEVICES));
    let temperature = |(minute, device): (i64, i64)| {
        let swing = (minute as f64 / DAY_MINUTES as f64 * std::f64::consts::TAU).sin();
        let noise = ((minute * DEVICES + device) as u64).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60;
        (150.0 + 60.0 * swing + device as f64 + noise as f64).round() / 10.0
    };
    let columns: [(_, ArrayRef); 3] = [
        ("ts", Arc::new(TimestampSecondArray::from_iter_values(rows().map(|(minute, _)| START + minute * 60)))),
        ("device", Arc::new(StringArray::from_iter_values(rows().map(|(_, device)| &names[device as usize])))),
        ("temperature", Arc::new(Float64Array::from_iter_values(rows().map(temperature)))),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

fn show_sizes(stats: &TableStats) {
    let raw = &stats.raw;
    println!("{:<10}{:>10}{:>10}", "", "rows", "bytes");
    println!("{:<10}{:>10}{:>10}", "raw", raw.rows, raw.bytes);
    for rollup in &stats.sidecars {
        let (rows, bytes) = (raw.rows as f64 / rollup.rows as f64, raw.bytes as f64 / rollup.bytes as f64);
        print!("{:<10}{:>10}{:>10}", rollup.name, rollup.rows, rollup.bytes);
        println!("   {rows:.0}x fewer rows, {bytes:.0}x fewer bytes");
    }
}

/// Queries name the table. The engine finds the rollup, unless it is told not to.
fn show_speed(db: &Database) -> Result<()> {
    let mean = Query::on("readings").metric(Metric::avg("temperature"));
    let high = Query::on("readings").metric(Metric::max("temperature").named("high"));
    let queries = [
        ("mean by day", mean.clone().bucket(Grain::Day)),
        ("mean by New York day", mean.clone().bucket_in(Grain::Day, "America/New_York")),
        ("hottest devices", high.group_by("device").order_by_desc("high").limit(5)),
        ("one device by hour", mean.filter(col("device").eq("sensor-042")).bucket(Grain::HOUR)),
    ];
    println!("\n{:<22}{:>12}{:>12}   (best of five runs)", "", "raw rows", "rollup");
    for (name, query) in queries {
        let raw = best_time(db, &query.clone().routing(Routing::ForbidRollups))?;
        let (rolled_up, source) = (best_time(db, &query)?, db.explain(&query)?.steps.swap_remove(0).name);
        println!("{name:<22}{raw:>12.1?}{rolled_up:>12.1?}   from {source:?}");
    }
    Ok(())
}

fn best_time(db: &Database, query: &Query) -> Result<Duration> {
    (0..5).try_fold(Duration::MAX, |best, _| {
        let started = Instant::now();
        db.query(query)?;
        Ok(best.min(started.elapsed()))
    })
}

fn show_late_reading(db: &Database) -> Result<()> {
    let start = Timestamp::from_seconds(START);
    let first_day = Query::on("readings")
        .time_range(start..start + Duration::from_hours(24))
        .filter(col("device").eq("sensor-042"))
        .bucket(Grain::Day)
        .metrics([Metric::count(), Metric::max("temperature")]);
    println!("\nThe first day of sensor-042:\n\n{}", db.query(&first_day)?);

    let mut transaction = db.transaction();
    let late = Reading { ts: start + Duration::from_secs(90), device: "sensor-042", temperature: 48.5 };
    transaction.insert("readings", &late)?;
    transaction.commit()?;

    let answer = db.query(&first_day)?;
    println!("A reading that arrives {DAYS} days late counts at once:\n\n{answer}\n{}", answer.explain());
    Ok(())
}
