//! Files that carry their own types: Parquet and Arrow.

mod ipc;
mod parquet;

use std::panic::{AssertUnwindSafe, catch_unwind};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Schema};

use super::assemble::{Assembler, Column};
use super::binding::{Binding, ignores};
use super::convert::Rules;
use super::infer::{Guess, timestamp_type};
use super::rejects::Place;
use super::{Input, Reader, Sink, Target};
use crate::error::{Context, Result, fail};

#[derive(Clone, Copy)]
pub enum Format {
    Parquet,
    ArrowFile,
    ArrowStream,
}

impl Format {
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            // Thrift follows the magic, where a header such as PAR1,PAR2 has text.
            [b'P', b'A', b'R', b'1', next, ..] if !next.is_ascii_graphic() && !b" \t\r\n".contains(next) => {
                Some(Self::Parquet)
            }
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0, ..] => Some(Self::ArrowFile),
            [0xff, 0xff, 0xff, 0xff, ..] => Some(Self::ArrowStream),
            _ => None,
        }
    }
}

/// The type of the values, behind any dictionary.
pub fn value_type(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

/// The column type for values of an Arrow type, if there is one.
pub fn held_type(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match *value_type(data_type) {
        Null => Null,
        Boolean => Boolean,
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 => Int64,
        UInt64 => UInt64,
        Float16 | Float32 | Float64 => Float64,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale)
            if (0..=18).contains(&scale) =>
        {
            Decimal128(precision.min(18), scale)
        }
        Utf8 | LargeUtf8 | Utf8View | Time32(_) | Time64(_) => Utf8,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Timestamp(..) | Date32 | Date64 => timestamp_type(),
        _ => return None,
    })
}

pub fn guess(reader: &Reader, format: Format, input: &mut Input) -> Result<Vec<Guess>> {
    let schema = match format {
        Format::Parquet => parquet::ParquetFile::open(input)?.schema().clone(),
        _ => ipc::IpcFile::open(format, input, reader.progress)?.schema(),
    };
    let mut guesses = Vec::new();
    for field in schema.fields().iter().filter(|field| !ignores(reader.options, field.name())) {
        let (name, from) = (field.name().trim(), field.data_type());
        let Some(data_type) = held_type(from) else {
            fail!(
                "{}: column {name:?} has the type {from}, which furl does not hold: leave it out with --ignore",
                input.name
            );
        };
        let (times, signed) = (data_type.is_temporal(), from.is_signed_integer());
        guesses.push(Guess { name: name.into(), data_type, times, epochs: false, has_nulls: false, signed });
    }
    Ok(guesses)
}

pub fn read(reader: &Reader, format: Format, input: &mut Input, target: &Target, sinks: &mut [Sink]) -> Result<()> {
    match format {
        Format::Parquet => {
            let file = parquet::ParquetFile::open(input)?;
            file.read(&Loader::new(reader, &input.name, file.schema(), target)?, input.size, sinks)
        }
        _ => {
            let file = ipc::IpcFile::open(format, input, reader.progress)?;
            let loader = Loader::new(reader, &input.name, &file.schema(), target)?;
            file.read(&loader, sinks)
        }
    }
}

/// Takes the batches of one file to the table.
struct Loader<'a> {
    reader: &'a Reader<'a>,
    name: &'a str,
    assembler: Assembler<'a>,
    /// The positions of the file's columns that are used, in order. Batches hold these and no others.
    projection: Vec<usize>,
}

impl<'a> Loader<'a> {
    fn new(reader: &'a Reader<'a>, name: &'a str, schema: &Schema, target: &Target) -> Result<Self> {
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
        reader.note_unmatched(name, &names, target)?;
        let binding = Binding::new(&names, target, reader.options).context(name)?;
        let projection = (0..names.len()).filter(|&column| binding.uses(column)).collect();
        let rules = vec![Rules::from_flags(reader.options); binding.0.len()];
        Ok(Self { reader, name, assembler: Assembler { binding, rules, options: reader.options }, projection })
    }

    /// Loads a batch that has `rows_before` rows before it in the file.
    fn load(&self, batch: &RecordBatch, rows_before: u64, sink: &mut Sink) -> Result<()> {
        let column =
            |position| Column::Array(batch.column(self.projection.partition_point(|&used| used < position)).clone());
        for (row, bad) in self.assembler.load(batch.num_rows(), column, sink).context(self.name)? {
            let place = Place::Row(rows_before + row as u64 + 1);
            self.reader
                .rejects
                .reject(self.name, place, bad, || Ok(crate::output::json_text(&batch.slice(row, 1))?))?;
        }
        Ok(())
    }
}

/// Runs a decoder. Arrow's and Parquet's panic on some damaged files, which must be an error like any other.
fn decode<T, E: std::fmt::Display>(file: &str, decoder: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(decoder)) {
        Ok(Ok(decoded)) => Ok(decoded),
        Ok(Err(error)) => fail!("{file} is damaged or cut short: {error}"),
        Err(_) => fail!("{file} is damaged: it cannot be decoded"),
    }
}
