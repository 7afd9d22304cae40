//! furl's Rust API as an engine of the yardstick: `yardstick WORKLOAD PARQUET FOLDER [MEMORY_MB]`.
//!
//! It takes one command a line on standard input, and answers each with a line of JSON.

use std::path::Path;

use furldb::{Database, Options, Value};
use furldb_benches::Result;
use furldb_benches::measure::{median_seconds, peak_bytes, seconds};
use furldb_benches::parquet_input::ParquetInput;
use furldb_benches::workload::Workload;
use serde_json::json;

fn cell(value: Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}

/// The mean seconds of `count` durable commits of `rows` each, with merges running.
fn commit_seconds(database: &Database, table: &str, parquet: &Path, count: usize, rows: usize) -> Result<f64> {
    // The peers get plain strings, and so does furl.
    let reader = parquet::arrow::arrow_reader::ParquetRecordBatchReader::try_new(std::fs::File::open(parquet)?, rows)?;
    let (batches, table) = (reader.take(count).collect::<std::result::Result<Vec<_>, _>>()?, database.table(table)?);
    Ok(seconds(|| Ok(batches.iter().try_for_each(|batch| table.append(batch).map(drop))?))? / batches.len() as f64)
}

fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [workload, parquet, folder, memory @ ..] = &arguments[..] else {
        return Err("usage: yardstick WORKLOAD PARQUET FOLDER [MEMORY_MB]".into());
    };
    let (workload, parquet) = (Workload::read(workload.as_ref())?, Path::new(parquet));
    let options = match memory.first() {
        Some(megabytes) => Options::default().memory(megabytes.parse::<usize>()? * 1_000_000),
        None => Options::default(),
    };
    let database = Database::open_with(folder, options)?;
    let table = database.declare(workload.table_def(ParquetInput::open(parquet)?.schema())?)?;
    for line in std::io::stdin().lines() {
        let reply = match line?.split_whitespace().collect::<Vec<_>>()[..] {
            ["ready"] => json!(true),
            ["load"] => json!(peak_bytes(|| ParquetInput::open(parquet)?.load(&database, table.name()))?),
            ["compact"] => json!(peak_bytes(|| Ok(table.compact()?))?),
            ["rows", name] => {
                let rows = database.query(&workload.query(name)?)?.values().into_iter();
                json!(rows.map(|row| row.into_iter().map(cell).collect()).collect::<Vec<Vec<_>>>())
            }
            ["explain", name] => json!(database.query(&workload.query(name)?)?.explain().to_string()),
            ["latency", name] => json!(median_seconds(|| Ok(database.query(&workload.query(name)?)?))?),
            ["commits", count, rows] => {
                json!(commit_seconds(&database, table.name(), parquet, count.parse()?, rows.parse()?)?)
            }
            ["bytes"] => {
                let stats = table.stats()?;
                let columns = |source: &furldb::SourceStats| {
                    let bytes = source.columns.iter().map(|column| {
                        json!([column.name, column.bytes, column.indexes.iter().map(|index| index.1).sum::<u64>()])
                    });
                    json!([source.name, source.segments.len(), source.rows, source.bytes, bytes.collect::<Vec<_>>()])
                };
                json!([&stats.raw].into_iter().chain(&stats.sidecars).map(columns).collect::<Vec<_>>())
            }
            ref unknown => return Err(format!("unknown command {unknown:?}").into()),
        };
        println!("{reply}");
    }
    Ok(())
}
