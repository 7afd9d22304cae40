//! The tables, with their rollups.

use furldb::{ColumnType, Database, Error, Grain, Metric, Result, Rollup, TableDef, limits};

use crate::Options;

/// `ts`, `name`, `labels`, and the `increment` since the last row of that series.
pub const COUNTERS: &str = "telemetry_counters";
/// `ts`, `name`, `labels`, and the `value`, whenever that has changed and once a minute.
pub const GAUGES: &str = "telemetry_gauges";
/// `ts`, `name`, `labels`, and the `value` of each sample.
pub const HISTOGRAMS: &str = "telemetry_histograms";
/// `ts`, `level`, `target`, the `span` that it was in, `message` and `fields`.
pub const EVENTS: &str = "telemetry_events";
/// `ts` of its start, `level`, `target`, `name`, `seconds` until it closed, and `fields`.
pub const SPANS: &str = "telemetry_spans";

/// The smallest table has a tenth of the cap.
const TENTHS: u64 = 10;

struct Layout {
    table: TableDef,
    dimensions: [&'static str; 2],
    metrics: Vec<Metric>,
    tenths_of_cap: u64,
}

fn of_series(name: &str, column: &str, of: ColumnType, metrics: Vec<Metric>, tenths_of_cap: u64) -> Layout {
    let table = TableDef::new(name, "ts").column("name", ColumnType::String).column("labels", ColumnType::Json);
    Layout {
        table: table.column(column, of).order_by(["name"]),
        dimensions: ["name", "labels"],
        metrics,
        tenths_of_cap,
    }
}

fn traced(name: &str) -> TableDef {
    TableDef::new(name, "ts").column("level", ColumnType::String).column("target", ColumnType::String)
}

fn summary(column: &str) -> Vec<Metric> {
    vec![Metric::count(), Metric::avg(column), Metric::min(column), Metric::max(column)]
}

fn distribution(column: &str) -> Vec<Metric> {
    [summary(column), vec![Metric::quantile(column, 0.99).named("p99")]].concat()
}

fn layouts() -> [Layout; 5] {
    let events = traced(EVENTS).column("span", ColumnType::String).column("message", ColumnType::String);
    let spans = traced(SPANS).column("name", ColumnType::String).column("seconds", ColumnType::Float64);
    [
        of_series(COUNTERS, "increment", ColumnType::UInt64, vec![Metric::sum("increment")], 1),
        of_series(GAUGES, "value", ColumnType::Float64, [summary("value"), vec![Metric::last("value")]].concat(), 1),
        of_series(HISTOGRAMS, "value", ColumnType::Float64, distribution("value"), 2),
        Layout {
            table: events.column("fields", ColumnType::Json).order_by(["level", "target"]),
            dimensions: ["level", "target"],
            metrics: vec![Metric::count()],
            tenths_of_cap: 4,
        },
        Layout {
            table: spans.column("fields", ColumnType::Json).order_by(["target", "name"]),
            dimensions: ["target", "name"],
            metrics: distribution("seconds"),
            tenths_of_cap: 2,
        },
    ]
}

pub(crate) fn declare(database: &Database, options: &Options) -> Result<()> {
    if options.max_bytes < TENTHS * limits::LEAST_MAX_BYTES {
        return Err(Error::Invalid(format!(
            "the cap of telemetry is {} bytes, and must be 10 MB or more",
            options.max_bytes
        )));
    }
    let minutes_kept = options.raw_retention.saturating_mul(10).min(options.rollup_retention);
    let grains = [("minutely", Grain::MINUTE, minutes_kept), ("hourly", Grain::HOUR, options.rollup_retention)];
    for Layout { table, dimensions, metrics, tenths_of_cap } in layouts() {
        let rollups = grains.map(|(suffix, grain, kept)| {
            Rollup::new(format!("{}_{suffix}", table.name))
                .by(dimensions)
                .every(grain)
                .metrics(metrics.clone())
                .retention(kept)
        });
        let capped = table.retention(options.raw_retention).max_bytes(options.max_bytes / TENTHS * tenths_of_cap);
        let wanted = rollups.into_iter().fold(capped, TableDef::rollup);
        // `evolve` shortens nothing.
        let table = database.evolve(wanted.clone())?;
        table.set_retention(wanted.retention)?;
        table.set_max_bytes(wanted.max_bytes)?;
        wanted.rollups.iter().try_for_each(|rollup| table.set_rollup_retention(&rollup.name, rollup.retention))?;
    }
    Ok(())
}
