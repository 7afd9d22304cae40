//! Checks an Arrow batch against a table, and copies it into a buffer.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, LargeBinaryArray, RecordBatch, downcast_dictionary_array};
use arrow_buffer::{ArrowNativeType, NullBuffer, ScalarBuffer};
use arrow_schema::{DataType, TimeUnit};
use furldb_codecs::dictionary::Interner;
use furldb_codecs::json::Json;
use furldb_codecs::value::{float_to_code, unsigned_to_code};
use furldb_codecs::{ColumnType, Strings, Value, kernels, vectorized};
use furldb_merge::{Buffer, BufferColumn};

use super::cell::{micros, raw_times, value_at};
use super::closed::ClosedTimes;
use super::json::Converter;
use super::rules::{Cell, Rules};
use crate::catalog::Schema;
use crate::define::{ColumnDef, ColumnDefault};
use crate::error::{Rejection, Result, invalid};
use crate::limits;

/// A batch whose values have been checked, with a column for each of the table's.
pub(crate) struct Incoming {
    columns: Vec<(Values, Option<NullBuffer>)>,
    /// One for each row that does not fit, in order.
    pub rejections: Vec<Rejection>,
}

enum Values {
    Codes(ScalarBuffer<i64>),
    Floats(ScalarBuffer<f64>),
    Text(ArrayRef),
    /// Canonical texts. That of a row without one is empty.
    Json(Strings),
    Nulls,
}

/// The buffer's ids for the strings of the dictionary that each column's last batch had. Batches often share one.
#[derive(Default)]
pub(crate) struct KnownStrings(Vec<Option<(ArrayRef, Vec<u32>)>>);

const UNKNOWN: u32 = u32::MAX;

/// Whether arrays of `data_type` can hold values for a column of type `of`.
fn is_convertible(data_type: &DataType, of: ColumnType) -> bool {
    use DataType::*;
    match (data_type, of) {
        (Dictionary(_, values), _) => !matches!(**values, Dictionary(..)) && is_convertible(values, of),
        (Null, _)
        | (Boolean, ColumnType::Boolean)
        | (Timestamp(..) | Date32 | Date64, ColumnType::Timestamp | ColumnType::Date) => true,
        (Utf8 | LargeUtf8 | Utf8View, _) => of.is_text() || of.held_as() == ColumnType::Timestamp,
        (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _) => of.held_as() == ColumnType::Bytes,
        _ => data_type.is_numeric() && of.is_number(),
    }
}

/// The values of `array` where its type alone shows what they become. Their range is still to be checked.
fn convert_whole(array: &ArrayRef, of: ColumnType) -> Option<Values> {
    fn each<T: ArrowPrimitiveType>(array: &dyn Array, code: impl Fn(T::Native) -> i64) -> Values {
        Values::Codes(array.as_primitive::<T>().values().iter().map(|&value| code(value)).collect())
    }
    Some(match (array.data_type(), of) {
        (DataType::Null, _) => Values::Nulls,
        (_, ColumnType::String | ColumnType::Bytes) | (DataType::FixedSizeBinary(16), ColumnType::Uuid) => {
            Values::Text(array.clone())
        }
        (DataType::Date32, _) => each::<Date32Type>(array, |days| i64::from(days).saturating_mul(super::DAY_MICROS)),
        (_, ColumnType::Date) => return None,
        (DataType::Boolean, _) => Values::Codes(array.as_boolean().values().iter().map(i64::from).collect()),
        (DataType::Timestamp(unit @ TimeUnit::Microsecond, _), _) => Values::Codes(raw_times(array, *unit).clone()),
        (DataType::Timestamp(unit, _), _) => {
            Values::Codes(raw_times(array, *unit).iter().map(|&time| micros(time, *unit)).collect())
        }
        (DataType::Int64, ColumnType::Int64) => Values::Codes(array.as_primitive::<Int64Type>().values().clone()),
        (DataType::Int32, ColumnType::Int64) => each::<Int32Type>(array, i64::from),
        (DataType::Int16, ColumnType::Int64) => each::<Int16Type>(array, i64::from),
        (DataType::Int8, ColumnType::Int64) => each::<Int8Type>(array, i64::from),
        (DataType::UInt32, ColumnType::Int64) => each::<UInt32Type>(array, i64::from),
        (DataType::UInt16, ColumnType::Int64) => each::<UInt16Type>(array, i64::from),
        (DataType::UInt8, ColumnType::Int64) => each::<UInt8Type>(array, i64::from),
        (DataType::UInt64, ColumnType::UInt64) => each::<UInt64Type>(array, unsigned_to_code),
        (DataType::Float64, ColumnType::Float64) => {
            Values::Floats(array.as_primitive::<Float64Type>().values().clone())
        }
        (DataType::Float32, ColumnType::Float64) => each::<Float32Type>(array, |value| float_to_code(value.into())),
        (&DataType::Decimal128(_, given), ColumnType::Decimal { scale, .. }) if given == scale as i8 => {
            each::<Decimal128Type>(array, |units| units.try_into().unwrap_or(i64::MAX))
        }
        _ => return None,
    })
}

/// Calls `visit` with the bytes of each of `rows` of an array of strings or bytes that is no dictionary.
#[inline]
fn for_each_string<'a>(
    array: &'a dyn Array,
    rows: impl Iterator<Item = usize>,
    mut visit: impl FnMut(usize, &'a [u8]),
) {
    macro_rules! each {
        ($array:expr) => {{
            let array = $array;
            rows.for_each(|row| visit(row, array.value(row).as_ref()))
        }};
    }
    match array.data_type() {
        DataType::Utf8 => each!(array.as_string::<i32>()),
        DataType::LargeUtf8 => each!(array.as_string::<i64>()),
        DataType::Utf8View => each!(array.as_string_view()),
        DataType::Binary => each!(array.as_binary::<i32>()),
        DataType::LargeBinary => each!(array.as_binary::<i64>()),
        DataType::BinaryView => each!(array.as_binary_view()),
        DataType::FixedSizeBinary(_) => each!(array.as_fixed_size_binary()),
        _ => {}
    }
}

/// False only if no string of `array` is over the limit.
fn may_have_long_string(array: &dyn Array) -> bool {
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        return may_have_long_string(dictionary.values());
    }
    let mut longest = 0;
    if array.get_buffer_memory_size() > limits::VALUE_BYTES {
        for_each_string(array, 0..array.len(), |_, string| longest = longest.max(string.len()));
    }
    longest > limits::VALUE_BYTES
}

impl Values {
    /// True only if all of them keep the `rules`.
    fn surely_fit(&self, rules: &Rules) -> bool {
        match self {
            Self::Codes(codes) if rules.codes != (i64::MIN..=i64::MAX) => {
                let (min, max) = kernels::bounds(codes);
                rules.codes.contains(&min)
                    && rules.codes.contains(&max)
                    && !rules.closed.is_some_and(|closed| closed.touch(min, max))
            }
            Self::Text(array) => rules.column.hll_precision.is_none() && !may_have_long_string(array),
            _ => true,
        }
    }
}

impl Incoming {
    /// Fails if the batch's columns do not suit the table. Columns are matched by name, and absent ones get their defaults.
    pub fn new(schema: &Schema, batch: &RecordBatch, now: i64, closed: &ClosedTimes) -> Result<Self> {
        let (def, rows) = (schema.def(), batch.num_rows());
        let mut arrays = vec![None; def.columns.len()];
        let mut others = Vec::new();
        let mut other_names = HashSet::new();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let is_repeat = match schema.position(field.name()) {
                Ok(position) => arrays[position].replace(array).is_some(),
                Err(_) if def.other_fields.is_some() => {
                    others.push((field, array));
                    !other_names.insert(field.name())
                }
                Err(error) => return Err(error),
            };
            if is_repeat {
                invalid!("the batch has two columns named {:?}", field.name());
            }
        }
        let mut incoming = Self { columns: Vec::new(), rejections: Vec::new() };
        for (column, array) in def.columns.iter().zip(arrays) {
            let (name, of) = (&column.name, column.column_type);
            let others = if def.other_fields.as_ref() == Some(name) { &others[..] } else { &[] };
            match array {
                _ if of == ColumnType::Json && (array.is_some() || !others.is_empty()) => {
                    incoming.add_json(Converter::new(array, others), rows, column)
                }
                None if let Some(default) = &column.default => {
                    let values = incoming
                        .one_by_one(rows, &Rules::new(def, column, now, closed), |_| Some(default.value(of, now)));
                    let is_null = *default == ColumnDefault::Value(Value::Null);
                    incoming.columns.push((if is_null { Values::Nulls } else { values }, None));
                }
                None if column.nullable => incoming.columns.push((Values::Nulls, None)),
                None => invalid!("the batch lacks column {name:?}, which cannot be null"),
                Some(array) if is_convertible(array.data_type(), of) => {
                    incoming.add_column(array, rows, &Rules::new(def, column, now, closed))
                }
                Some(array) => invalid!(
                    "column {name:?} has type {of}, and from row 0 on the batch has {} for it",
                    array.data_type()
                ),
            }
        }
        incoming.rejections.sort_by_key(|rejection| rejection.row);
        incoming.rejections.dedup_by_key(|rejection| rejection.row);
        Ok(incoming)
    }

    fn add_column(&mut self, array: &ArrayRef, rows: usize, rules: &Rules) {
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let may_have_nulls = nulls.is_none() || rules.column.nullable;
        let values = match convert_whole(array, rules.column.column_type) {
            Some(whole) if may_have_nulls && whole.surely_fit(rules) => whole,
            whole => {
                let checked = self.one_by_one(rows, rules, |row| value_at(array, row));
                whole.unwrap_or(checked)
            }
        };
        self.columns.push((values, nulls));
    }

    /// Checks and converts the value of each row, and rejects the rows whose values do not fit.
    fn one_by_one(&mut self, rows: usize, rules: &Rules, value_of: impl Fn(usize) -> Option<Value>) -> Values {
        let of = rules.column.column_type;
        let mut codes = Vec::new();
        let mut texts = Strings::default();
        for row in 0..rows {
            let value = value_of(row);
            let cell =
                value.as_ref().map_or_else(|| Err("a number of more than 38 digits".into()), |value| rules.cell(value));
            let cell = cell.unwrap_or_else(|reason| {
                self.rejections.push(Rejection { row, column: rules.column.name.clone(), reason });
                Cell::Null
            });
            match cell {
                Cell::Code(code) => codes.push(code),
                Cell::Bytes(bytes) => texts.push(bytes),
                Cell::Json(bytes) | Cell::Made(bytes) => texts.push(&bytes),
                Cell::Null if of.is_text() => texts.push(&[]),
                Cell::Null => codes.push(0),
            }
        }
        match of {
            ColumnType::Json => Values::Json(texts),
            _ if of.is_text() => {
                Values::Text(Arc::new(LargeBinaryArray::from_iter_values((0..rows).map(|row| texts.get(row)))))
            }
            _ => Values::Codes(codes.into()),
        }
    }

    fn add_json(&mut self, mut converter: Converter, rows: usize, column: &ColumnDef) {
        let mut texts = converter.room(rows);
        for row in 0..rows {
            let reason = match converter.row(row) {
                Ok(Some(text)) => {
                    texts.push(text);
                    continue;
                }
                Ok(None) => (!column.nullable).then(|| "it cannot be null".into()),
                Err(reason) => Some(reason),
            };
            texts.push(&[]);
            self.rejections.extend(reason.map(|reason| Rejection { row, column: column.name.clone(), reason }));
        }
        self.columns.push((Values::Json(texts), None));
    }

    /// Adds `rows`, none of which is rejected, to `buffer`.
    pub fn copy(&self, rows: Range<usize>, buffer: &mut Buffer, known: &mut KnownStrings) {
        known.0.resize(self.columns.len(), None);
        for (((values, nulls), column), known) in self.columns.iter().zip(&mut buffer.columns).zip(&mut known.0) {
            let (start, nulls) =
                (column.values.rows(), nulls.as_ref().map(|nulls| nulls.slice(rows.start, rows.len())));
            let codes = &mut column.values.codes;
            match values {
                Values::Nulls => column.values.push_nulls(rows.len()),
                Values::Codes(all) => codes.extend_from_slice(&all[rows.clone()]),
                Values::Floats(all) => {
                    codes.resize(start + rows.len(), 0);
                    vectorized!(
                        codes[start..]
                            .iter_mut()
                            .zip(&all[rows.clone()])
                            .for_each(|(code, &value)| *code = float_to_code(value))
                    );
                }
                Values::Json(texts) => rows.clone().for_each(|row| match texts.get(row) {
                    [] => column.values.push(None),
                    text => column.push_json(Json(text)),
                }),
                Values::Text(array) => {
                    column.interner.expect(rows.len());
                    codes.resize(start + rows.len(), 0);
                    match &nulls {
                        None => intern(array, rows.clone(), rows.start, start, column, known),
                        Some(nulls) => {
                            let valid: Vec<_> = nulls.valid_indices().map(|row| row + rows.start).collect();
                            intern(array, valid.iter().copied(), rows.start, start, column, known);
                        }
                    }
                }
            }
            if let Some(nulls) = nulls {
                (!nulls.inner()).set_indices().for_each(|row| column.values.set_null(start + row));
            }
        }
    }
}

/// Gives the `valid` rows of `array` their ids, where its row `first` is the column's row `start`.
fn intern(
    array: &dyn Array,
    valid: impl Iterator<Item = usize> + Clone,
    first: usize,
    start: usize,
    column: &mut BufferColumn,
    known: &mut Option<(ArrayRef, Vec<u32>)>,
) {
    let (codes, interner) = (&mut column.values.codes[start..], &mut column.interner);
    downcast_dictionary_array!(
        array => {
            let (keys, strings) = (array.keys().values(), array.values());
            *known = known.take().filter(|(last, _)| last.to_data().ptr_eq(&strings.to_data()));
            let (_, ids) = known.get_or_insert_with(|| (strings.clone(), vec![UNKNOWN; strings.len()]));
            // New strings are listed first and interned together: with no branch to guess, their cache misses overlap.
            let (mut new, mut count) = (vec![0; codes.len() + 1], 0);
            valid.clone().for_each(|row| {
                let key = keys[row].as_usize();
                new[count] = key;
                count += usize::from(ids[key] == UNKNOWN);
                ids[key] = ids[key].min(UNKNOWN - 1);
            });
            intern_rows(strings, new[..count].iter().copied(), interner, |key, id| ids[key] = id);
            valid.for_each(|row| codes[row - first] = ids[keys[row].as_usize()].into());
        }
        _ => intern_rows(array, valid, interner, |row, id| codes[row - first] = id.into()),
    );
}

/// Calls `found` with each of `rows` of an array that is no dictionary, and an id for its string.
fn intern_rows(
    array: &dyn Array,
    rows: impl Iterator<Item = usize>,
    interner: &mut Interner,
    mut found: impl FnMut(usize, u32),
) {
    if !interner.is_out_of_cache() {
        return for_each_string(array, rows, |row, string| found(row, interner.intern(string)));
    }
    let rows = Vec::from_iter(rows);
    let mut strings = Vec::with_capacity(rows.len());
    for_each_string(array, rows.iter().copied(), |_, string| strings.push(string));
    interner.intern_all(&strings, |at, id| found(rows[at], id));
}
