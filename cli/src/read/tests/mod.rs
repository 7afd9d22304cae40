//! Whole files through the reader, with what comes out printed as CSV.

mod columnar;
mod delimited;
mod json;

use std::sync::Arc;

use clap::Parser;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use parking_lot::Mutex;

use super::*;
use crate::output::Format;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: Options,
}

#[derive(Debug)]
struct Loaded {
    /// The table, as `name type, ...`.
    columns: String,
    /// Sorted, since threads finish in any order.
    rows: Vec<String>,
    notes: Vec<String>,
}

/// The table `(ts, k, v, x)`.
fn table() -> Option<Target> {
    let fields = vec![
        Field::new("ts", infer::timestamp_type(), false),
        Field::new("k", DataType::Utf8, true),
        Field::new("v", DataType::Int64, true),
        Field::new("x", DataType::Float64, true),
    ];
    Some(Target { schema: Arc::new(Schema::new(fields)), time: 0 })
}

/// Loads a file called `f` on two threads, inferring the table if there is none.
fn load_with(bytes: &[u8], target: Option<Target>, flags: &str, rejects: &Rejects) -> Result<Loaded> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let mut inputs = [Input::open(file.path())?];
    inputs[0].name = "f".into();
    let options = Flags::parse_from(["furl"].into_iter().chain(flags.split_whitespace())).options;
    let (notes, rows) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let note = |note| notes.lock().push(note);
    let reader = Reader { options: &options, rejects, progress: &ProgressBar::hidden(), note: &note };
    let target = target.map_or_else(|| reader.infer(&mut inputs, 2), Ok)?;
    let print = |batch: RecordBatch| {
        for row in 0..batch.num_rows() {
            let mut out = Vec::new();
            let mut printer = Format::Csv.printer(&batch.schema(), &mut out, None)?;
            printer.batch(&batch.slice(row, 1))?;
            printer.finish()?;
            rows.lock().push(String::from_utf8(out).unwrap().split_once('\n').unwrap().1.trim_end().to_owned());
        }
        Ok(Vec::new())
    };
    reader.read(&mut inputs[0], &target, &mut [Box::new(print), Box::new(print)])?;
    let column = |field: &Arc<Field>| match field.data_type() {
        DataType::Timestamp(..) => {
            format!("{} {}", field.name(), if field.is_nullable() { "Timestamp" } else { "Time" })
        }
        other => format!("{} {other}", field.name()),
    };
    let columns = target.schema.fields().iter().map(column).collect::<Vec<_>>().join(", ");
    let mut rows = rows.into_inner();
    rows.sort();
    Ok(Loaded { columns, rows, notes: notes.into_inner() })
}

fn load(bytes: impl AsRef<[u8]>, target: Option<Target>, flags: &str) -> Loaded {
    load_with(bytes.as_ref(), target, flags, &Rejects::default()).unwrap()
}

fn refusal(bytes: impl AsRef<[u8]>, target: Option<Target>, flags: &str) -> String {
    load_with(bytes.as_ref(), target, flags, &Rejects::default()).unwrap_err().to_string()
}
