//! Hands a file's columns to the table, and collects the rows that cannot be read or do not fit.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, TimestampMicrosecondArray,
};
use arrow::compute::{CastOptions, cast_with_options, filter_record_batch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use furldb::plumbing::is_json_field;

use super::binding::{Bound, Source};
use super::columnar::{held_type, logical, value_type};
use super::convert::{Converted, PassOf, Rules, convert};
use super::rejects::BadRow;
use super::value::{Cell, Kind, RepeatedHour};
use super::{Options, Sink};
use crate::error::{Context, Result, fail};

/// Some rows of one of a file's columns.
pub enum Column<'a> {
    Cells(&'a [Cell<'a>]),
    Array(FieldRef, ArrayRef),
}

/// One of the table's columns, with the rules by which this file's cells are read into it.
#[derive(Clone)]
pub struct Feed {
    pub bound: Bound,
    pub rules: Rules,
}

/// Turns the rows of one file into batches for the table.
pub struct Assembler<'a> {
    pub file: String,
    pub feeds: Vec<Feed>,
    pub options: &'a Options,
}

impl Assembler<'_> {
    /// Gives the good rows to `sink`, and returns the others with their positions. `column` gives a file's column, and
    /// `pass_of` the pass of a repeated hour that a feed's row is in.
    pub fn load<'c>(
        &self,
        rows: usize,
        column: impl Fn(usize) -> Column<'c>,
        pass_of: impl Fn(usize, usize) -> Option<RepeatedHour>,
        sink: &mut Sink,
    ) -> Result<Vec<(usize, BadRow)>> {
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        let mut bad = BTreeMap::new();
        for (position, feed) in self.feeds.iter().enumerate() {
            let array = self.array(feed, rows, &column, &|row| pass_of(position, row), &mut bad)?;
            let mut field = Field::new(feed.bound.field.name(), array.data_type().clone(), true);
            // The engine tells by it whether a string is JSON text.
            if let Source::Other(position) = feed.bound.source
                && let Column::Array(stored, _) = column(position)
                && is_json_field(&stored)
            {
                field.set_metadata(stored.metadata().clone());
            }
            fields.push(field);
            arrays.push(array);
        }
        let row_count = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &row_count)?;
        if bad.is_empty() {
            return Ok(sink(batch)?.into_iter().map(|rejection| (rejection.row, rejection.into())).collect());
        }
        let is_good: BooleanArray = (0..rows).map(|row| Some(!bad.contains_key(&row))).collect();
        let good: Vec<_> = is_good.values().set_indices().collect();
        let rejections = sink(filter_record_batch(&batch, &is_good)?)?;
        bad.extend(rejections.into_iter().map(|rejection| (good[rejection.row], rejection.into())));
        Ok(bad.into_iter().collect())
    }

    /// The values of one feed. A row that cannot be read is NULL, and is added to `bad`.
    pub fn array<'c>(
        &self,
        feed: &Feed,
        rows: usize,
        column: impl Fn(usize) -> Column<'c>,
        pass_of: PassOf,
        bad: &mut BTreeMap<usize, BadRow>,
    ) -> Result<ArrayRef> {
        let Bound { field, source } = &feed.bound;
        let columns: Vec<_> = source.columns().iter().map(|&position| column(position)).collect();
        match (source, &columns[..]) {
            (&Source::Instant(micros), _) => {
                Ok(Arc::new(TimestampMicrosecondArray::from_value(micros, rows).with_timezone("UTC")))
            }
            (Source::FileName, _) => {
                let names = vec![Cell::new(self.file.as_bytes(), Kind::Text); rows];
                self.parse(vec![Column::Cells(&names)], feed, pass_of, bad)
            }
            (_, [Column::Array(stored, array)]) if logical::is_uuid(stored) && field.data_type().is_string() => {
                Ok(logical::spelled(stored, array, field.data_type()))
            }
            (Source::Other(_), [Column::Array(stored, array)]) if !logical::is_text(stored) => Ok(array.clone()),
            (_, [Column::Array(_, array)]) if is_json_field(field) => Ok(array.clone()),
            (_, [Column::Array(_, array)]) if self.needs_no_parsing(array.data_type(), field)? => Ok(array.clone()),
            _ => self.parse(columns, feed, pass_of, bad),
        }
    }

    fn parse(
        &self,
        columns: Vec<Column>,
        feed: &Feed,
        pass_of: PassOf,
        bad: &mut BTreeMap<usize, BadRow>,
    ) -> Result<ArrayRef> {
        let field = &feed.bound.field;
        let texts = columns.into_iter().map(|column| Text::of(column, field)).collect::<Result<Vec<_>>>()?;
        let parts: Vec<_> = texts.iter().map(Text::cells).collect();
        let mut buffer = Vec::new();
        let cells = match &parts[..] {
            [cells] => Cow::Borrowed(&**cells),
            parts => join(parts, &mut buffer).into(),
        };
        let Converted { array, problems } = convert(&cells, field, feed.rules, self.options, pass_of)?;
        for (row, problem) in problems {
            bad.entry(row).or_insert_with(|| BadRow::cell(field.name(), &cells[row].text, problem));
        }
        Ok(array)
    }

    /// Whether the engine can judge values of this type by itself.
    fn needs_no_parsing(&self, data_type: &DataType, field: &Field) -> Result<bool> {
        use DataType::*;
        let from = value_type(data_type);
        let Some(held) = held_type(from) else {
            fail!("column {:?} has the type {from}, which furl holds only as JSONB, if at all", field.name());
        };
        Ok(match (from, field.data_type()) {
            (Time32(_) | Time64(_), _) => false,
            (Timestamp(_, None) | Date32 | Date64, _) if self.options.timezone.is_some() => false,
            _ if held == Utf8 && !self.options.null.is_empty() => false,
            (_, to) => held == *to || held.is_null() || (held.is_numeric() && to.is_numeric()),
        })
    }
}

/// A column as text. Typed values that are to become another kind, such as epoch numbers, are printed and parsed.
enum Text<'a> {
    Cells(&'a [Cell<'a>]),
    Printed(ArrayRef, Kind),
}

impl<'a> Text<'a> {
    fn of(column: Column<'a>, field: &Field) -> Result<Self> {
        let array = match column {
            Column::Cells(cells) => return Ok(Self::Cells(cells)),
            Column::Array(_, array) => array,
        };
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let cast =
            |array: &ArrayRef, to| cast_with_options(array, to, &strict).context(&format!("column {:?}", field.name()));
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
            // Spreadsheets and databases write a date with its midnight.
            if let Some([date @ .., b' ' | b'T']) = last.strip_suffix(b"00:00:00") {
                last = date;
            }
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
