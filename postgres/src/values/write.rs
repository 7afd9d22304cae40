//! The rows of results.

use bytes::{BufMut, BytesMut};
use datafusion::arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, RecordBatch};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::*;
use furldb_sql::catalog::PostgresType;
use furldb_sql::output::{converted, postgres_texts};

use super::{EPOCH_DAYS, EPOCH_MICROS, JSONB_VERSION, numeric};
use crate::error::Result;
use crate::messages::Formats;
use crate::wire::with_length;

/// Writes the value of a row that has one.
type Write = Box<dyn Fn(usize, &mut BytesMut) + Send>;

struct Column {
    nulls: Option<NullBuffer>,
    write: Write,
}

/// Writes the rows of one batch.
pub(crate) struct RowWriter(Vec<Column>);

impl RowWriter {
    pub fn new(batch: &RecordBatch, types: &[PostgresType], formats: &Formats) -> Result<Self> {
        let column = |(place, (values, &of))| Column::new(values, of, formats.is_binary(place));
        batch.columns().iter().zip(types).enumerate().map(column).collect::<Result<_>>().map(Self)
    }

    /// The number of columns, and then each value after its length.
    pub fn write(&self, row: usize, output: &mut BytesMut) {
        output.put_u16(self.0.len() as u16);
        self.0.iter().for_each(|column| column.put(row, output));
    }
}

impl Column {
    fn new(values: &ArrayRef, of: PostgresType, is_binary: bool) -> Result<Self> {
        Ok(Self { nulls: values.logical_nulls(), write: if is_binary { binary(values, of)? } else { text(values)? } })
    }

    #[inline]
    fn put(&self, row: usize, output: &mut BytesMut) {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            output.put_i32(-1);
        } else {
            with_length(output, 0, |output| (self.write)(row, output));
        }
    }
}

fn each<T: ArrowPrimitiveType>(values: &ArrayRef, write: impl Fn(T::Native, &mut BytesMut) + Send + 'static) -> Write {
    let values = values.as_primitive::<T>().values().clone();
    Box::new(move |row, output| write(values[row], output))
}

fn each_text(values: &ArrayRef, write: impl Fn(&str, &mut BytesMut) + Send + 'static) -> Result<Write> {
    let texts = postgres_texts(values)?;
    Ok(Box::new(move |row, output| write(texts.value(row), output)))
}

fn text(values: &ArrayRef) -> Result<Write> {
    if *values.data_type() == DataType::Int64 {
        return Ok(each::<Int64Type>(values, |number, output| {
            output.put_slice(itoa::Buffer::new().format(number).as_bytes())
        }));
    }
    each_text(values, |text, output| output.put_slice(text.as_bytes()))
}

fn binary(values: &ArrayRef, of: PostgresType) -> Result<Write> {
    if let Some(lists) = values.as_list_opt::<i32>().filter(|_| of.is_array) {
        return Ok(array(lists.offsets().to_vec(), Column::new(lists.values(), of.item(), true)?, of));
    }
    let typed = || converted(values, &of.data_type());
    Ok(match of.base.name {
        "bool" => {
            let truths = typed()?.as_boolean().clone();
            Box::new(move |row, output| output.put_u8(truths.value(row).into()))
        }
        "bytea" | "uuid" => {
            let bytes = converted(values, &DataType::Binary)?.as_binary::<i32>().clone();
            Box::new(move |row, output| output.put_slice(bytes.value(row)))
        }
        "int2" => each::<Int16Type>(&typed()?, |number, output| output.put_i16(number)),
        "int4" => each::<Int32Type>(&typed()?, |number, output| output.put_i32(number)),
        "int8" => each::<Int64Type>(&typed()?, |number, output| output.put_i64(number)),
        "float4" => each::<Float32Type>(&typed()?, |number, output| output.put_f32(number)),
        "float8" => each::<Float64Type>(&typed()?, |number, output| output.put_f64(number)),
        "date" => each::<Date32Type>(&typed()?, |days, output| output.put_i32(days.saturating_sub(EPOCH_DAYS))),
        "time" => each::<Time64MicrosecondType>(&typed()?, |micros, output| output.put_i64(micros)),
        "timestamp" | "timestamptz" => each::<TimestampMicrosecondType>(&typed()?, |micros, output| {
            output.put_i64(micros.saturating_sub(EPOCH_MICROS))
        }),
        "interval" => each::<IntervalMonthDayNanoType>(&typed()?, |interval, output| {
            output.put_i64(interval.nanoseconds / 1_000);
            output.put_i32(interval.days);
            output.put_i32(interval.months);
        }),
        "numeric" => each_text(values, numeric::write)?,
        "jsonb" => each_text(values, |text, output| {
            output.put_u8(JSONB_VERSION);
            output.put_slice(text.as_bytes());
        })?,
        _ => text(values)?,
    })
}

/// Its dimensions, whether it has NULLs, the type of its items, its length and first subscript unless it is empty, and the items.
fn array(offsets: Vec<i32>, items: Column, of: PostgresType) -> Write {
    Box::new(move |row, output| {
        let rows = offsets[row] as usize..offsets[row + 1] as usize;
        let has_nulls = items.nulls.as_ref().is_some_and(|nulls| rows.clone().any(|item| nulls.is_null(item)));
        output.put_i32((!rows.is_empty()).into());
        output.put_i32(has_nulls.into());
        output.put_u32(of.base.oid);
        if !rows.is_empty() {
            output.put_u32(rows.len() as u32);
            output.put_u32(1);
        }
        rows.for_each(|item| items.put(item, output));
    })
}
