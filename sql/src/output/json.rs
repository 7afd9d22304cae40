//! JSON lines.

use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, Float64Array, IntervalMonthDayNanoArray, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::WriterBuilder;
use datafusion::arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, LineDelimited, NullableEncoder};
use furldb::plumbing::is_json_field;

use super::Result;
use super::is_unsafe;
use super::values::{Times, Uuids};

/// Appends the rows of a batch that has some.
pub fn rows(batch: &RecordBatch, out: &mut String) -> Result<()> {
    out.push_str(&json_text(batch)?);
    out.push('\n');
    Ok(())
}

/// The rows as lines of JSON, with no line end after the last.
pub fn json_text(batch: &RecordBatch) -> Result<String> {
    let builder = WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(Encoders));
    let mut writer = builder.build::<_, LineDelimited>(Vec::new());
    writer.write(batch)?;
    let bytes = writer.into_inner();
    let lines = String::from_utf8_lossy(bytes.trim_ascii_end());
    if lines.bytes().fold(0, u8::max) < 0x7f {
        return Ok(lines.into_owned());
    }
    // JSON escapes only the first 32 control characters. The others can occur only in strings, where an escape is the same value.
    let mut text = String::with_capacity(lines.len());
    for character in lines.chars() {
        if character >= '\u{7f}' && is_unsafe(character) {
            text.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            text.push(character);
        }
    }
    Ok(text)
}

/// Replaces Arrow's encoders of times, of intervals, of JSON text, and of floats, which would write NaN as null.
#[derive(Debug)]
struct Encoders;

impl EncoderFactory for Encoders {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder + 'a> = match Times::of(array)? {
            Some(times) => Box::new(QuotedTimes(times, String::new())),
            None if let Some(texts) = array.as_string_opt().filter(|_| is_json_field(field)) => Box::new(Nested(texts)),
            None if let Some(intervals) = array.as_primitive_opt() => Box::new(Intervals(intervals)),
            None if let Some(ids) = Uuids::of(array) => Box::new(ids),
            None if array.data_type().is_floating() => {
                Box::new(Floats(cast(array, &DataType::Float64)?.as_primitive().clone()))
            }
            None => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

impl Encoder for Uuids<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        _ = write!(out, "\"{}\"", self.at(row));
    }
}

/// With room for the text of one.
struct QuotedTimes(Times, String);

impl Encoder for QuotedTimes {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let Self(times, text) = self;
        text.clear();
        text.push('"');
        times.print(row, text).ok();
        text.push('"');
        out.extend_from_slice(text.as_bytes());
    }
}

/// JSON text, which is written as it is.
struct Nested<'a>(&'a StringArray);

impl Encoder for Nested<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0.value(row).as_bytes());
    }
}

struct Intervals<'a>(&'a IntervalMonthDayNanoArray);

impl Encoder for Intervals<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        write!(out, "\"{}\"", crate::print::interval(self.0.value(row))).ok();
    }
}

struct Floats(Float64Array);

impl Encoder for Floats {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        match self.0.value(row) {
            value if value.is_finite() => serde_json::to_writer(out, &value).ok(),
            value => write!(out, "\"{value}\"").ok(),
        };
    }
}
