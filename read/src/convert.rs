//! A column of cells as an Arrow array of the table's type.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, NullArray, NullBufferBuilder, PrimitiveArray, StringArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{
    DataType, Decimal128Type, Field, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType, UInt64Type,
};
use furldb::plumbing::is_json_field;

use super::Options;
use super::value::{self, Cell, Kind, Mark, Marks, NOT_WHOLE, Problem, REPEATED, RepeatedHour, TimeRules};
use crate::error::{Result, fail};
use crate::text::nested;

const MISSING: Problem = Problem::Invalid("is no value, and the column cannot be NULL");
const HAS_FRACTION: Problem =
    Problem::Invalid("is not a whole number, as those were that the column was inferred from; declare it as DOUBLE");
const CHANGED: Problem =
    Problem::Invalid("would be changed by a column that was inferred as numbers (--as-numbers allows that)");

/// How the rest of a file says that one of its columns is to be read.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub marks: Marks,
    pub times: TimeRules,
    /// The writer put all text in quotes, as R does, so `NA` without them is not text.
    pub bare_na_is_null: bool,
    /// The writer puts `""` for a missing number, so that is what it means in text too.
    pub empty_is_null: bool,
    /// The format has `-` for no value.
    pub dash_is_null: bool,
}

impl Rules {
    /// The rules for a column of which nothing is known.
    pub fn from_flags(options: &Options) -> Self {
        let marks = options.decimal.map_or(Marks::LikelyPoint, Marks::Known);
        Self { marks, times: TimeRules::default(), bare_na_is_null: false, empty_is_null: false, dash_is_null: false }
    }
}

/// Whether `--null` names this cell.
#[inline]
pub fn is_stated_null(cell: &Cell, options: &Options) -> bool {
    options.null.iter().any(|null| *cell.text == *null.as_bytes())
}

/// A column of the table's type, in which a bad cell is NULL.
pub struct Converted {
    pub array: ArrayRef,
    /// The row and the problem of each bad cell.
    pub problems: Vec<(usize, Problem)>,
}

/// For a row whose local time occurs twice, the pass that it is in, if that is known.
pub type PassOf<'a> = &'a dyn Fn(usize) -> Option<RepeatedHour>;

/// Converts `cells` to the type of `field`.
pub fn convert(cells: &[Cell], field: &Field, rules: Rules, options: &Options, pass_of: PassOf) -> Result<Converted> {
    let as_json: Vec<_>;
    let mut cells = cells;
    if is_json_field(field) {
        as_json = cells.iter().map(Cell::as_json).collect();
        cells = &as_json;
    }
    let mut column = Converter { cells, field, rules, options, problems: Vec::new() };
    let array: ArrayRef = match *field.data_type() {
        DataType::Int64 if options.keeps_digits => column.primitive::<Int64Type>(|_, text, marks| {
            let integer = value::integer(text, marks)
                .map_err(|problem| if problem == NOT_WHOLE { HAS_FRACTION } else { problem })?;
            if value::looks_like_code(text) { Err(CHANGED) } else { Ok(integer) }
        }),
        DataType::Float64 if options.keeps_digits => column.primitive::<Float64Type>(|_, text, marks| {
            let float = value::float(text, marks)?;
            if value::looks_like_code(text) || !value::fits_float(text) { Err(CHANGED) } else { Ok(float) }
        }),
        DataType::Int64 => column.primitive::<Int64Type>(|_, text, marks| value::integer(text, marks)),
        DataType::UInt64 => column.primitive::<UInt64Type>(|_, text, marks| value::integer(text, marks)),
        DataType::Float64 => column.primitive::<Float64Type>(|_, text, marks| value::float(text, marks)),
        DataType::Decimal128(precision, scale) => {
            column.primitive::<Decimal128Type>(|_, text, marks| value::decimal(text, marks, precision, scale))
        }
        DataType::Timestamp(TimeUnit::Microsecond, None) => {
            let in_no_zone = Options { timezone: None, ..options.clone() };
            column.primitive::<TimestampMicrosecondType>(|_, text, _| value::timestamp(text, rules.times, &in_no_zone))
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            column.primitive::<TimestampMicrosecondType>(|row, text, _| {
                match value::timestamp(text, rules.times, options) {
                    Err(REPEATED) => {
                        value::timestamp(text, rules.times, &Options { repeated_hour: pass_of(row), ..options.clone() })
                    }
                    other => other,
                }
            })
        }
        DataType::Boolean => {
            let values = (0..cells.len()).map(|row| column.parse(row, |_, text, _| value::boolean(text)));
            Arc::new(values.collect::<BooleanArray>())
        }
        DataType::Null => {
            for row in 0..cells.len() {
                column.parse::<()>(row, |_, _, _| Err(Problem::Invalid("is a value, where the type has only NULL")));
            }
            Arc::new(NullArray::new(cells.len()))
        }
        DataType::Struct(ref members) => return nested::structs(cells, members, options),
        DataType::List(ref element) => return nested::lists(cells, element, options),
        DataType::Binary => Arc::new(column.bytes(|_| true)?),
        DataType::Utf8 => match StringArray::try_from_binary(column.bytes(|_| true)?) {
            Ok(strings) => Arc::new(strings),
            Err(_) => {
                column.problems.clear();
                Arc::new(StringArray::try_from_binary(column.bytes(|text| simdutf8::basic::from_utf8(text).is_ok())?)?)
            }
        },
        ref other => fail!("column {:?} has the type {other}, which files cannot fill", field.name()),
    };
    Ok(Converted { array, problems: column.problems })
}

struct Converter<'a> {
    cells: &'a [Cell<'a>],
    field: &'a Field,
    rules: Rules,
    options: &'a Options,
    problems: Vec<(usize, Problem)>,
}

impl Converter<'_> {
    #[inline]
    fn parse<T>(&mut self, row: usize, parse: impl Fn(usize, &[u8], Marks) -> Result<T, Problem>) -> Option<T> {
        let cell = &self.cells[row];
        let Some(text) = cell.value().filter(|_| !is_stated_null(cell, self.options)) else {
            self.missing(row);
            return None;
        };
        let marks = if cell.kind == Kind::Literal { Marks::Known(Mark::Point) } else { self.rules.marks };
        parse(row, text, marks).map_err(|problem| self.problems.push((row, problem))).ok()
    }

    fn missing(&mut self, row: usize) {
        if !self.field.is_nullable() {
            self.problems.push((row, MISSING));
        }
    }

    fn primitive<T: ArrowPrimitiveType>(
        &mut self,
        parse: impl Fn(usize, &[u8], Marks) -> Result<T::Native, Problem>,
    ) -> ArrayRef {
        let mut nulls = NullBufferBuilder::new(self.cells.len());
        let values = (0..self.cells.len()).map(|row| {
            let value = self.parse(row, &parse);
            nulls.append(value.is_some());
            value.unwrap_or_default()
        });
        let values = values.collect::<Vec<_>>().into();
        Arc::new(PrimitiveArray::<T>::new(values, nulls.finish()).with_data_type(self.field.data_type().clone()))
    }

    fn bytes(&mut self, is_valid: impl Fn(&[u8]) -> bool) -> Result<BinaryArray> {
        let size: usize = self.cells.iter().map(|cell| cell.text.len()).sum();
        if i32::try_from(size).is_err() {
            fail!("column {:?} holds more than 2 GiB in {} rows", self.field.name(), self.cells.len());
        }
        let mut values = Vec::with_capacity(size);
        let mut offsets = Vec::with_capacity(self.cells.len() + 1);
        let mut nulls = NullBufferBuilder::new(self.cells.len());
        offsets.push(0);
        for (row, cell) in self.cells.iter().enumerate() {
            let is_na = self.rules.bare_na_is_null && cell.kind == Kind::Bare && *cell.text == *b"NA";
            let is_empty = self.rules.empty_is_null && cell.text.is_empty();
            let is_dash = self.rules.dash_is_null && *cell.text == *b"-";
            if cell.kind == Kind::Null || is_na || is_empty || is_dash || is_stated_null(cell, self.options) {
                self.missing(row);
                nulls.append_null();
            } else if is_valid(&cell.text) {
                values.extend_from_slice(&cell.text);
                nulls.append_non_null();
            } else {
                self.problems
                    .push((row, Problem::Invalid("is not UTF-8 (--encoding takes others, such as windows-1252)")));
                nulls.append_null();
            }
            offsets.push(values.len() as i32);
        }
        Ok(BinaryArray::try_new(OffsetBuffer::new(offsets.into()), values.into(), nulls.finish())?)
    }
}
