//! furl's Rust API as an engine of the yardstick: `yardstick WORKLOAD PARQUET FOLDER [MEMORY_MB]`.
//!
//! It speaks [`furldb_benches::protocol`], and also answers `explain QUERY` and `bytes`.

use std::path::Path;

use furldb::arrow::array::RecordBatch;
use furldb::{Answer, Database, Options, SourceStats, Table, Value};
use furldb_benches::Result;
use furldb_benches::parquet_input::ParquetInput;
use furldb_benches::protocol::{Engine, TextRows, serve};
use furldb_benches::workload::Workload;
use serde_json::json;

struct Furl {
    workload: Workload,
    database: Database,
    table: Table,
}

fn cell(value: Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}

fn source_bytes(source: &SourceStats) -> serde_json::Value {
    let columns = source
        .columns
        .iter()
        .map(|column| json!([column.name, column.bytes, column.indexes.iter().map(|index| index.1).sum::<u64>()]));
    json!([source.name, source.segments.len(), source.rows, source.bytes, columns.collect::<Vec<_>>()])
}

impl Engine for Furl {
    type Answer = Answer;

    fn load(&mut self, input: &ParquetInput) -> Result {
        input.load(&self.database, self.table.name())
    }

    fn append(&mut self, batch: &RecordBatch) -> Result {
        Ok(self.table.append(batch).map(drop)?)
    }

    fn compact(&mut self) -> Result {
        Ok(self.table.compact()?)
    }

    fn answer(&self, query: &str) -> Result<Option<Answer>> {
        Ok(Some(self.database.query(&self.workload.query(query)?)?))
    }

    fn text(answer: Answer) -> TextRows {
        answer.values().into_iter().map(|row| row.into_iter().map(cell).collect()).collect()
    }

    fn inspect(&self, command: &[&str]) -> Result<Option<serde_json::Value>> {
        Ok(match command {
            ["explain", query] => self.answer(query)?.map(|rows| json!(rows.explain().to_string())),
            ["bytes"] => {
                let stats = self.table.stats()?;
                Some([&stats.raw].into_iter().chain(&stats.sidecars).map(source_bytes).collect())
            }
            _ => None,
        })
    }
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
    serve(Furl { workload, database, table }, parquet)
}
