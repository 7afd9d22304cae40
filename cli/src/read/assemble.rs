//! A file's columns as a batch of the table's, with the bad rows taken out.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, TimestampMicrosecondArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Schema};

use super::Options;
use super::binding::{Binding, Source};
use super::columnar::{held_type, value_type};
use super::convert::{MISSING, Rules, convert};
use super::value::{Cell, Kind, Problem};
use crate::error::{Context, Result, fail};

/// Some rows of one of a file's columns.
pub enum Column<'a> {
    Cells(&'a [Cell<'a>]),
    Array(ArrayRef),
}

/// The first bad cell of a row.
pub struct Fault {
    /// The row's position in its batch.
    pub row: usize,
    pub column: String,
    pub text: Vec<u8>,
    pub problem: Problem,
}

/// Turns the rows of one file into batches for the table.
pub struct Assembler<'a> {
    pub binding: Binding,
    /// One for each bound column.
    pub rules: Vec<Rules>,
    pub options: &'a Options,
}

impl Assembler<'_> {
    /// Returns the good rows, and a fault for each other row in order. `column` gives a file's column by position.
    pub fn assemble<'c>(&self, rows: usize, column: impl Fn(usize) -> Column<'c>) -> Result<(RecordBatch, Vec<Fault>)> {
        let (mut fields, mut arrays, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for ((field, source), &rules) in self.binding.0.iter().zip(&self.rules) {
            let mut fault = |row, text: &[u8], problem| {
                faults.push(Fault { row, column: field.name().clone(), text: text.to_vec(), problem });
            };
            let columns: Vec<_> = source.columns().iter().map(|&position| column(position)).collect();
            let array = match (source, &columns[..]) {
                (&Source::Instant(micros), _) => {
                    Arc::new(TimestampMicrosecondArray::from_value(micros, rows).with_timezone("UTC"))
                }
                (_, [Column::Array(array)]) if let Some(array) = self.without_parsing(array, field)? => {
                    if let Some(nulls) =
                        array.logical_nulls().filter(|nulls| !field.is_nullable() && nulls.null_count() > 0)
                    {
                        (0..rows).filter(|&row| nulls.is_null(row)).for_each(|row| fault(row, b"", MISSING));
                    }
                    array
                }
                _ => {
                    let texts =
                        columns.into_iter().map(|column| Text::of(column, field)).collect::<Result<Vec<_>>>()?;
                    let parts: Vec<_> = texts.iter().map(Text::cells).collect();
                    let mut buffer = Vec::new();
                    let cells = if let [cells] = &parts[..] {
                        Cow::Borrowed(&**cells)
                    } else {
                        join(&parts, &mut buffer).into()
                    };
                    let (array, problems) = convert(&cells, field, rules, self.options)?;
                    problems.into_iter().for_each(|(row, problem)| fault(row, &cells[row].text, problem));
                    array
                }
            };
            fields.push(Field::new(field.name(), array.data_type().clone(), true));
            arrays.push(array);
        }
        let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?;
        if faults.is_empty() {
            return Ok((batch, faults));
        }
        faults.sort_by_key(|fault| fault.row);
        faults.dedup_by_key(|fault| fault.row);
        let mut good = vec![true; rows];
        faults.iter().for_each(|fault| good[fault.row] = false);
        Ok((filter_record_batch(&batch, &BooleanArray::from(good))?, faults))
    }

    /// The array as the engine takes it, if every value of its type has an exact counterpart in the column.
    fn without_parsing(&self, array: &ArrayRef, field: &Field) -> Result<Option<ArrayRef>> {
        use DataType::*;
        let (from, to) = (value_type(array.data_type()), field.data_type());
        let widened = || cast_with_options(array, to, &STRICT).context(&format!("column {:?}", field.name())).map(Some);
        match (from, to) {
            _ if held_type(from).is_none() => {
                fail!("column {:?} has the type {from}, which furl does not hold", field.name())
            }
            (Utf8 | LargeUtf8 | Utf8View, Utf8) if self.options.null.is_empty() => Ok(Some(array.clone())),
            (Timestamp(_, None) | Date32 | Date64, Timestamp(..)) if self.options.timezone.is_some() => Ok(None),
            (Timestamp(..) | Date32 | Date64, Timestamp(..)) => Ok(Some(cast_with_options(array, from, &STRICT)?)),
            (Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32, Int64 | Float64)
            | (UInt8 | UInt16 | UInt32 | UInt64, UInt64)
            | (Float16 | Float32 | Float64, Float64)
            | (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), Binary)
            | (Boolean, Boolean)
            | (Null, _) => widened(),
            (Decimal128(..), _) if from == to => widened(),
            _ => Ok(None),
        }
    }
}

const STRICT: CastOptions =
    CastOptions { safe: false, format_options: datafusion::arrow::util::display::FormatOptions::new() };

/// A column as text. Typed values that need checking one by one are printed, so that one parser judges them all.
enum Text<'a> {
    Cells(&'a [Cell<'a>]),
    Printed(ArrayRef, Kind),
}

impl<'a> Text<'a> {
    fn of(column: Column<'a>, field: &Field) -> Result<Self> {
        let array = match column {
            Column::Cells(cells) => return Ok(Self::Cells(cells)),
            Column::Array(array) => array,
        };
        let cast =
            |array: &ArrayRef, to| cast_with_options(array, to, &STRICT).context(&format!("column {:?}", field.name()));
        let (array, kind) = match held_type(array.data_type()) {
            Some(DataType::Binary | DataType::Utf8) if !array.data_type().is_temporal() => (array, Kind::Text),
            _ => (cast(&array, &DataType::LargeUtf8)?, Kind::Literal),
        };
        Ok(Self::Printed(cast(&array, &DataType::LargeBinary)?, kind))
    }

    fn cells(&self) -> Cow<'_, [Cell<'_>]> {
        match self {
            Self::Cells(cells) => Cow::Borrowed(cells),
            Self::Printed(array, kind) => array
                .as_binary::<i64>()
                .iter()
                .map(|text| text.map_or(Cell::NULL, |text| Cell::new(text, *kind)))
                .collect(),
        }
    }
}

/// Spells each row's parts as one time: `date time`, or `year-month-day hour:minute:second`.
fn join<'a>(parts: &[Cow<[Cell]>], buffer: &'a mut Vec<u8>) -> Vec<Cell<'a>> {
    let separators: &[&[u8]] = if parts.len() == 2 { &[b"", b" "] } else { &[b"", b"-", b"-", b" ", b":", b":"] };
    let mut ranges = Vec::new();
    for row in 0..parts.first().map_or(0, |cells| cells.len()) {
        let start = buffer.len();
        let mut last: &[u8] = b"";
        for (cells, separator) in parts.iter().zip(separators) {
            last = cells[row].text.trim_ascii();
            buffer.extend_from_slice(separator);
            buffer.extend_from_slice(if last.is_empty() { b"?" } else { last });
        }
        if matches!(parts.len(), 2 | 4) && last.len() <= 2 {
            buffer.extend_from_slice(b":00");
        }
        ranges.push(start..buffer.len());
    }
    ranges.into_iter().map(|range| Cell::new(&buffer[range], Kind::Text)).collect()
}
