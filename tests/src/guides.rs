//! The Rust blocks of the README and the guides, which run as doctests, and the database that they start from.

use std::error::Error;
use std::time::Duration;

use furldb::{ColumnType, Database, Grain, Metric, Rollup, TableDef, Timestamp};
use tempfile::TempDir;

macro_rules! pages {
    ($($name:ident: $path:literal,)+) => {$(
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )+};
}

pages! {
    readme: "README.md",
    writing: "docs/writing.md",
    queries: "docs/queries.md",
    time_series: "docs/time-series.md",
    lookups: "docs/lookups.md",
    json: "docs/json.md",
    lifecycle: "docs/lifecycle.md",
    durability: "docs/durability.md",
    backup: "docs/backup.md",
    telemetry: "docs/telemetry.md",
}

#[cfg(feature = "sql")]
pages! {
    sql: "docs/sql.md",
    cluster: "docs/cluster.md",
    postgres: "docs/postgres.md",
}

/// A database whose table `readings` has three days of minute readings from three devices, and its folder.
pub fn sample() -> Result<(TempDir, Database), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let db = Database::open(&folder)?;
    let metrics = [Metric::count(), Metric::avg("temperature"), Metric::max("temperature")];
    db.declare(
        TableDef::new("readings", "ts")
            .column("city", ColumnType::String)
            .column("device", ColumnType::String)
            .column("temperature", ColumnType::Float64)
            .order_by(["city", "device"])
            .rollup(Rollup::new("hourly").by(["city", "device"]).every(Grain::HOUR).metrics(metrics.clone()))
            .rollup(Rollup::new("daily").by(["city"]).every(Grain::Day).metrics(metrics)),
    )?;
    let (start, mut transaction) = ("2024-05-06".parse::<Timestamp>()?, db.transaction());
    for minute in 0..3 * 24 * 60 {
        for (city, device, base) in [("Oslo", "roof", 12.0), ("Oslo", "cellar", 8.0), ("Rome", "garden", 19.0)] {
            let (time, temperature) = (start + Duration::from_mins(minute), base + (minute % 100) as f64 / 10.0);
            transaction.insert_values("readings", &[time.into(), city.into(), device.into(), temperature.into()])?;
        }
    }
    transaction.commit()?;
    db.wait_for_merges()?;
    Ok((folder, db))
}
