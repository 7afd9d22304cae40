//! How the yardstick drives a Rust engine: one command a line on standard input, each answered with a line of JSON.

use std::fs::File;
use std::path::Path;

use furldb::arrow::array::RecordBatch;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use serde_json::json;

use crate::Result;
use crate::measure::{median_seconds, peak_bytes, seconds};
use crate::parquet_input::ParquetInput;

/// The rows of an answer as text, with `None` for NULL.
pub type TextRows = Vec<Vec<Option<String>>>;

/// An engine that holds one workload's table.
pub trait Engine {
    /// An answer in the engine's own form.
    type Answer;

    /// Loads the whole file as one durable commit.
    fn load(&mut self, input: &ParquetInput) -> Result;

    /// Adds a batch as one durable commit, with merges running.
    fn append(&mut self, batch: &RecordBatch) -> Result;

    /// Merges what was loaded, and waits for that.
    fn compact(&mut self) -> Result;

    /// Builds and runs the workload's query of this name. `None` if the engine cannot express it.
    fn answer(&self, query: &str) -> Result<Option<Self::Answer>>;

    /// Prints an answer. This is not timed.
    fn text(answer: Self::Answer) -> TextRows;

    /// Answers a command that only this engine has. `None` if it is unknown.
    fn inspect(&self, _command: &[&str]) -> Result<Option<serde_json::Value>> {
        Ok(None)
    }
}

/// The mean seconds of `count` commits of `rows` each.
fn commit_seconds(engine: &mut impl Engine, parquet: &Path, count: usize, rows: usize) -> Result<f64> {
    // Every engine gets plain strings.
    let reader = ParquetRecordBatchReader::try_new(File::open(parquet)?, rows)?;
    let batches = reader.take(count).collect::<std::result::Result<Vec<_>, _>>()?;
    Ok(seconds(|| batches.iter().try_for_each(|batch| engine.append(batch)))? / batches.len() as f64)
}

/// Answers commands until standard input ends.
pub fn serve<E: Engine>(mut engine: E, parquet: &Path) -> Result {
    for line in std::io::stdin().lines() {
        let reply = match line?.split_whitespace().collect::<Vec<_>>()[..] {
            ["ready"] => json!(true),
            ["load"] => json!(peak_bytes(|| engine.load(&ParquetInput::open(parquet)?))?),
            ["compact"] => json!(peak_bytes(|| engine.compact())?),
            ["rows", query] => json!(engine.answer(query)?.map(E::text)),
            ["latency", query] => json!(median_seconds(|| Ok(engine.answer(query)?.ok_or("no answer to time")?))?),
            ["commits", count, rows] => json!(commit_seconds(&mut engine, parquet, count.parse()?, rows.parse()?)?),
            ref other => engine.inspect(other)?.ok_or_else(|| format!("unknown command {other:?}"))?,
        };
        println!("{reply}");
    }
    Ok(())
}
