//! Files that carry their own types: Parquet and Arrow.

mod digits;
mod ipc;
pub mod logical;
mod parquet;
mod staged;

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use furldb::plumbing::is_json_field;
use serde_json::{Value, json};

pub use self::digits::Digits;
use self::digits::PRECISION;
use self::ipc::IpcFile;
use self::parquet::ParquetFile;
use crate::assemble::{Assembler, Column, Feed};
use crate::binding::Binding;
use crate::convert::Rules;
use crate::error::{Context, Result, fail};
use crate::infer::{Guess, timestamp_type};
use crate::rejects::Place;
use crate::{Input, Reader, Sink, Target, Unmatched};

#[derive(Clone, Copy)]
pub enum Format {
    Parquet,
    ArrowFile,
    ArrowStream,
}

impl Format {
    /// `None` for text.
    pub fn of(input: &Input) -> Result<Option<Self>> {
        let mut magic = Vec::new();
        input.peek()?.take(8).read_to_end(&mut magic).context(&input.name)?;
        Ok(match &magic[..] {
            // Thrift follows the magic, where a header such as PAR1,PAR2 has text.
            [b'P', b'A', b'R', b'1', next, ..] if !next.is_ascii_graphic() && !b" \t\r\n".contains(next) => {
                Some(Self::Parquet)
            }
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0, ..] => Some(Self::ArrowFile),
            [0xff, 0xff, 0xff, 0xff, ..] => Some(Self::ArrowStream),
            _ => None,
        })
    }
}

enum File<'a> {
    Parquet(ParquetFile),
    Ipc(IpcFile<'a>),
}

impl<'a> File<'a> {
    fn open(format: Format, input: &mut Input, reader: &Reader<'a>) -> Result<Self> {
        match format {
            Format::Parquet => ParquetFile::open(input, reader.parquet_memory).map(Self::Parquet),
            _ => IpcFile::open(format, input, reader.progress).map(Self::Ipc),
        }
    }

    fn schema(&self) -> SchemaRef {
        match self {
            Self::Parquet(file) => file.schema().clone(),
            Self::Ipc(file) => file.schema(),
        }
    }

    /// Gives all rows of the columns at these positions to `take`.
    fn for_each_batch(
        self,
        name: &str,
        projection: &[usize],
        mut take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Parquet(file) => file.for_each_batch(name, projection, take),
            Self::Ipc(mut file) => {
                while let Some(batch) = file.next(name)? {
                    take(batch.project(projection)?)?;
                }
                Ok(())
            }
        }
    }
}

/// The type of the values, behind any dictionary.
pub fn value_type(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

/// The kind of column for values of an Arrow type, if there is one. A decimal may be wider than the engine's.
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
            if scale >= 0 =>
        {
            Decimal128(precision, scale)
        }
        Utf8 | LargeUtf8 | Utf8View | Time32(_) | Time64(_) => Utf8,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Timestamp(..) | Date32 | Date64 => timestamp_type(),
        _ => return None,
    })
}

pub fn guess(reader: &Reader, format: Format, input: &mut Input) -> Result<Vec<Guess>> {
    let file = File::open(format, input, reader)?;
    let schema = file.schema();
    let mut guesses = Vec::new();
    // The positions of the wide decimals, in the file and among the guesses.
    let mut projection = Vec::new();
    let mut measured = Vec::new();
    for (position, field) in schema.fields().iter().enumerate() {
        if reader.options.ignores(field.name()) {
            continue;
        }
        let guess = guess_by_type(field).context(&input.name)?;
        if guess.digits.are_measured() {
            projection.push(position);
            measured.push(guesses.len());
        }
        guesses.push(guess);
    }
    if !projection.is_empty() {
        file.for_each_batch(&input.name, &projection, |batch| {
            measured.iter().zip(batch.columns()).try_for_each(|(&at, values)| guesses[at].digits.measure(values))
        })?;
    }
    for at in measured {
        let guess = &mut guesses[at];
        guess.data_type = guess.digits.data_type();
        if guess.data_type == DataType::Utf8 {
            let reason = format!("its values need more than {PRECISION} digits");
            guess.why_text = Some(format!("{}: column {:?} is taken as text because {reason}", input.name, guess.name));
        }
    }
    Ok(guesses)
}

fn guess_by_type(field: &Field) -> Result<Guess> {
    let from = value_type(field.data_type());
    let nested = is_json_field(field) || (from.is_nested() && !matches!(from, DataType::Union(..)));
    let data_type = match held_type(from) {
        _ if logical::is_text(field) || nested => DataType::Utf8,
        Some(held) => held,
        None => fail!(
            "column {:?} has the type {from}, which furl does not hold: leave it out with --ignore",
            field.name().trim()
        ),
    };
    Ok(Guess {
        times: data_type.is_temporal(),
        within_day: matches!(from, DataType::Timestamp(..)),
        clocks: matches!(from, DataType::Time32(_) | DataType::Time64(_)),
        signed: from.is_signed_integer(),
        nested,
        digits: match data_type {
            DataType::Decimal128(..=PRECISION, scale) => Digits::declared(scale.unsigned_abs()),
            DataType::Decimal128(_, scale) => Digits::to_measure(scale.unsigned_abs()),
            _ => Digits::default(),
        },
        ..Guess::new(field.name(), data_type)
    })
}

pub fn read(
    reader: &Reader,
    format: Format,
    input: &mut Input,
    target: &Target,
    sinks: &mut [Sink],
) -> Result<Unmatched> {
    let file = File::open(format, input, reader)?;
    let loader = Loader::new(reader, &input.name, &file.schema(), target)?;
    match file {
        File::Parquet(file) => file.read(&loader, input.size, sinks)?,
        File::Ipc(file) => file.read(&loader, input.size, sinks)?,
    }
    Ok(loader.unmatched)
}

/// Takes the batches of one file to the table.
struct Loader<'a> {
    reader: &'a Reader<'a>,
    name: &'a str,
    assembler: Assembler<'a>,
    /// The positions of the file's columns that are used, in order. Batches hold these and no others.
    projection: Vec<usize>,
    unmatched: Unmatched,
}

impl<'a> Loader<'a> {
    fn new(reader: &'a Reader<'a>, name: &'a str, schema: &Schema, target: &Target) -> Result<Self> {
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
        let options = reader.options;
        let binding = Binding::new(&names, target, options).context(name)?.with_others(&names, target, options);
        let unmatched = binding.unmatched(&names, target, options).context(name)?;
        let projection = (0..names.len()).filter(|&column| binding.uses(column)).collect();
        let feeds = binding.columns.into_iter().map(|bound| Feed { bound, rules: Rules::from_flags(options) });
        let assembler = Assembler { file: name.into(), feeds: feeds.collect(), options };
        Ok(Self { reader, name, assembler, projection, unmatched })
    }

    /// Loads a batch that has `rows_before` rows before it in the file.
    fn load(&self, batch: &RecordBatch, rows_before: u64, sink: &mut Sink) -> Result<()> {
        let column = |position| {
            let at = self.projection.partition_point(|&used| used < position);
            Column::Array(batch.schema_ref().fields()[at].clone(), batch.column(at).clone())
        };
        for (row, bad) in self.assembler.load(batch.num_rows(), column, |_, _| None, sink).context(self.name)? {
            let place = Place::Row(rows_before + row as u64 + 1);
            self.reader.rejects.reject(self.name, place, bad, || json_object(&batch.slice(row, 1)))?;
        }
        Ok(())
    }
}

/// A batch's one row as JSON. Arrow's own writer turns NaN into null, and fails on the times for which rows are refused.
fn json_object(row: &RecordBatch) -> Result<String> {
    let mut members = Vec::new();
    for (field, array) in row.schema_ref().fields().iter().zip(row.columns()) {
        let text = ArrayFormatter::try_new(array, &FormatOptions::new())?.value(0).to_string();
        let is_literal = field.data_type().is_numeric() || *field.data_type() == DataType::Boolean;
        let value = if array.logical_null_count() > 0 {
            "null".into()
        } else if is_literal && text.parse::<Value>().is_ok() {
            text
        } else {
            json!(text).to_string()
        };
        members.push(format!("{}:{value}", json!(field.name())));
    }
    Ok(format!("{{{}}}", members.join(",")))
}

/// Runs a decoder. Arrow's and Parquet's panic on some damaged files, which must be an error like any other.
fn decode<T, E: std::fmt::Display>(file: &str, decoder: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(decoder)) {
        Ok(Ok(decoded)) => Ok(decoded),
        Ok(Err(error)) => fail!("{file} is damaged or cut short: {error}"),
        Err(_) => fail!("{file} is damaged: it cannot be decoded"),
    }
}
