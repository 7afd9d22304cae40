//! Whole files through the reader, with what comes out printed as CSV.

mod columnar;
mod delimited;
mod headers;
mod json;
mod logs;
mod scan;
mod streams;
mod times;

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, Field};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use clap::Parser;
use furldb::{ColumnType, TableDef};
use furldb_read::{Input, Options, Reader, Rejects, Result, Target};
use parking_lot::Mutex;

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
    table_of(&[("k", ColumnType::String), ("v", ColumnType::Int64), ("x", ColumnType::Float64)])
}

/// A table with these columns after `ts`.
fn table_of(columns: &[(&str, ColumnType)]) -> Option<Target> {
    Some(Target::of(&columns.iter().fold(TableDef::new("t", "ts"), |table, &(name, of)| table.column(name, of))))
}

fn options(flags: &str) -> Options {
    Flags::parse_from(["furl"].into_iter().chain(flags.split_whitespace())).options
}

/// Rows as CSV, in which NULL is an empty field and the empty string is `""`.
fn lines(batch: &RecordBatch) -> Vec<String> {
    let cell = |array: &dyn Array, row| {
        let text = ArrayFormatter::try_new(array, &FormatOptions::new()).expect("printable").value(row).to_string();
        let needs_quotes = array.logical_nulls().is_none_or(|nulls| nulls.is_valid(row))
            && !array.data_type().is_nested()
            && (text.is_empty() || text.contains([',', '"', '\n']));
        if needs_quotes { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
    };
    let line = |row| batch.columns().iter().map(|array| cell(array, row)).collect::<Vec<_>>().join(",");
    (0..batch.num_rows()).map(line).collect()
}

/// Loads a file called `f` on two threads, inferring the table if there is none.
fn load_with(bytes: &[u8], target: Option<Target>, flags: &str, rejects: &Rejects) -> Result<Loaded> {
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, bytes).expect("its content");
    let mut input = Input::open(file.path())?;
    input.name = "f".into();
    load_inputs(&mut [input], target, flags, rejects)
}

fn load_inputs(inputs: &mut [Input], target: Option<Target>, flags: &str, rejects: &Rejects) -> Result<Loaded> {
    let options = options(flags);
    let notes = Mutex::new(Vec::new());
    let rows = Mutex::new(Vec::new());
    let note = |note| notes.lock().push(note);
    let reader = Reader::new(&options).rejects(rejects).on_note(&note);
    let target = target.map_or_else(|| reader.infer(inputs, 2), Ok)?;
    let print = |batch: RecordBatch| {
        rows.lock().extend(lines(&batch));
        Ok(Vec::new())
    };
    for input in inputs {
        let unmatched = reader.read(input, &target, &mut [Box::new(print), Box::new(print)])?;
        notes.lock().extend(unmatched.notes(&input.name));
    }
    let column = |field: &Arc<Field>| match field.data_type() {
        DataType::Timestamp(..) => {
            format!("{} {}", field.name(), if field.is_nullable() { "Timestamp" } else { "Time" })
        }
        _ if furldb::plumbing::is_json_field(field) => format!("{} Json", field.name()),
        other => format!("{} {other}", field.name()),
    };
    let columns = target.schema().fields().iter().map(column).collect::<Vec<_>>().join(", ");
    let mut rows = rows.into_inner();
    rows.sort();
    Ok(Loaded { columns, rows, notes: notes.into_inner() })
}

#[track_caller]
fn load(bytes: impl AsRef<[u8]>, target: Option<Target>, flags: &str) -> Loaded {
    load_with(bytes.as_ref(), target, flags, &Rejects::default()).expect("a load")
}

#[track_caller]
fn refusal(bytes: impl AsRef<[u8]>, target: Option<Target>, flags: &str) -> String {
    load_with(bytes.as_ref(), target, flags, &Rejects::default()).expect_err("a refusal").to_string()
}
