//! CSV and JSON lines, compressed or not.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::{csv, json};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;

use super::{BATCH_ROWS, Batches, Sieve};
use crate::external::files::Contents;
use crate::external::format::CsvOptions;
use crate::external::{Result, fail};

/// The longest header line.
const HEADER_BYTES: u64 = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The text of a file.
pub type Text = Box<dyn BufRead>;

struct Sequential {
    contents: Arc<dyn Contents>,
    at: u64,
}

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (self.contents.size() - self.at).min(buffer.len() as u64);
        if length > 0 {
            let bytes = self.contents.read(self.at..self.at + length).map_err(io::Error::other)?;
            bytes.as_ref().read_exact(&mut buffer[..length as usize])?;
            self.at += length;
        }
        Ok(length as usize)
    }
}

pub fn open(contents: Arc<dyn Contents>, compression: FileCompressionType) -> Result<Text> {
    let chunk = contents.chunk_bytes().min(contents.size()) as usize;
    let stored = BufReader::with_capacity(chunk, Sequential { contents, at: 0 });
    let mut text = BufReader::with_capacity(32 << 10, compression.convert_read(stored)?);
    if text.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        text.consume(BYTE_ORDER_MARK.len());
    }
    Ok(Box::new(text))
}

pub fn sieved(text: Text, sieve: Option<&Sieve>) -> Text {
    match sieve {
        Some(sieve) => sieve.apply(text),
        None => text,
    }
}

fn dialect(options: CsvOptions) -> csv::reader::Format {
    csv::reader::Format::default().with_header(options.has_header).with_delimiter(options.delimiter)
}

/// The names of the columns of CSV that starts with `start`; with no header, `column_1` and so on.
pub fn csv_names(start: &[u8], options: CsvOptions) -> Result<Vec<String>> {
    let (schema, _) = dialect(options).infer_schema(start, Some(0))?;
    Ok(schema.fields().iter().map(|field| field.name().trim().to_owned()).collect())
}

/// The `wanted` columns that CSV has. They are found by its header, or with none, by their place in `declared`.
pub fn csv_batches(
    mut text: Text,
    options: CsvOptions,
    declared: &Schema,
    wanted: &Schema,
    sieve: Option<&Sieve>,
) -> Result<Batches<'static>> {
    let mut start = Vec::new();
    while start.trim_ascii().is_empty()
        && (&mut text).take(HEADER_BYTES - start.len() as u64).read_until(b'\n', &mut start)? > 0
    {}
    let names = match options.has_header {
        true => csv_names(&start, options)?,
        false => declared.fields().iter().map(|field| field.name().clone()).collect(),
    };
    if !names.is_empty() && names.iter().all(|name| declared.index_of(name).is_err()) {
        fail!(
            "its first line names none of the table's columns; if it is no part of the table, use a pattern as LOCATION"
        );
    }
    let type_of = |name| wanted.field_with_name(name).map_or(DataType::Utf8, |field| field.data_type().clone());
    let fields: Vec<_> = names.iter().map(|name| Field::new(name, type_of(name), true)).collect();
    let projection = wanted.fields().iter().filter_map(|field| names.iter().position(|name| name == field.name()));
    let text = sieved(text, sieve.filter(|sieve| sieve.can_follow(&start)));
    // The reader takes room for a whole batch at once, which a small file would pay for in vain.
    let reader = csv::ReaderBuilder::new(Arc::new(Schema::new(fields)))
        .with_format(dialect(options))
        .with_projection(projection.collect())
        .with_batch_size(BATCH_ROWS / 8)
        .build_buffered(Cursor::new(start).chain(text))?;
    Ok(Box::new(reader.map(|batch| Ok(batch?))))
}

/// The `wanted` columns of JSON lines. Integers come as text, since Arrow's reader would take 1.5 for 1.
pub fn json_batches(text: Text, wanted: &Schema) -> Result<Batches<'static>> {
    let fields = wanted.fields().iter().map(|field| match field.data_type() {
        // It would also take any number for a time in microseconds.
        DataType::Int64 | DataType::UInt64 | DataType::Timestamp(..) => Field::new(field.name(), DataType::Utf8, true),
        _ => field.as_ref().clone(),
    });
    let reader = json::ReaderBuilder::new(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
        .with_coerce_primitive(true)
        .with_batch_size(BATCH_ROWS / 8)
        .build(text)?;
    Ok(Box::new(reader.map(|batch| Ok(batch?))))
}
