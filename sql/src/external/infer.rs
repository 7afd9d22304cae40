//! Finds the columns of a new external table in a sample of its files.

use std::io::{Cursor, Read};
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::json::reader::infer_json_schema;
use furldb::ColumnType;
use furldb::plumbing::arrow_type;

use super::files::Listing;
use super::format::Encoding;
use super::read::{OpenFile, guarded, text, widened};
use super::{Result, fail};

/// The sample is this many files, spread evenly from the first path to the last, and this much of each one's text.
const SAMPLE_FILES: usize = 32;
const SAMPLE_BYTES: u64 = 64 << 10;
/// The line that the sample ends in is read to its end, up to this much further.
const LINE_BYTES: u64 = 16 << 20;

/// The columns of a new table: those in its files, then its partitions. Also the names of the partitions.
pub fn columns(listing: &Listing, declared: &Schema, partitioned_by: &[String]) -> Result<(Schema, Vec<String>)> {
    let mut in_paths = Vec::new();
    for (key, value) in listing.files.iter().flat_map(|file| file.partitions()) {
        merge(&mut in_paths, Field::new(key, value.map_or(DataType::Null, |text| type_of_text(&text)), true));
    }
    let found = sample(listing);
    let mut fields = match declared.fields().is_empty() {
        true => found?,
        false => {
            check_declared(listing, declared, &found.unwrap_or_default(), &in_paths)?;
            declared.fields().iter().map(|field| field.as_ref().clone()).collect()
        }
    };
    for name in partitioned_by.iter().filter(|name| find(&in_paths, name).is_none()) {
        if !listing.files.is_empty() || find(&fields, name).is_none() {
            fail!("no file under {} has a folder {name}=... in its path", listing.table.location);
        }
    }
    let mut partitions = partitioned_by.to_vec();
    for field in in_paths {
        if !partitions.contains(field.name()) {
            partitions.push(field.name().clone());
        }
        if find(&fields, field.name()).is_none() {
            fields.push(field);
        }
    }
    let settle = |field: Field| match field.data_type() {
        DataType::Null => Field::new(field.name(), DataType::Utf8, true),
        other => Field::new(field.name(), widened(other), true),
    };
    Ok((Schema::new(fields.into_iter().map(settle).collect::<Vec<_>>()), partitions))
}

fn find<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    fields.iter().find(|field| field.name() == name)
}

/// Columns are matched by name, so a misspelt one would be all NULL.
fn check_declared(listing: &Listing, declared: &Schema, found: &[Field], in_paths: &[Field]) -> Result<()> {
    let names = declared.fields().iter().map(|field| field.name());
    for name in names.filter(|name| find(found, name).or(find(in_paths, name)).is_none()) {
        let alike = found.iter().map(Field::name).find(|other| other.eq_ignore_ascii_case(name));
        match (alike, listing.table.format.encoding) {
            (_, Encoding::Csv(options)) if !options.has_header => {}
            (Some(spelling), _) => {
                fail!("the files spell column {name:?} as {spelling:?}; declare it so, in double quotes")
            }
            (None, Encoding::Csv(_)) if !found.is_empty() => {
                let header: Vec<_> = found.iter().take(20).map(Field::name).collect();
                fail!(
                    "the files have no column {name:?}; their headers name {header:?}. If they have no header, add OPTIONS (has_header false)"
                )
            }
            _ => {}
        }
    }
    Ok(())
}

/// Files that cannot be read are passed over, unless none can.
fn sample(listing: &Listing) -> Result<Vec<Field>> {
    let (count, mut fields, mut failure) = (listing.files.len(), Vec::new(), None);
    let taken = count.min(SAMPLE_FILES);
    for file in (0..taken).map(|at| at * (count - 1) / (taken - 1).max(1)) {
        match fields_of(listing, file) {
            Ok(found) => found.into_iter().for_each(|field| merge(&mut fields, field)),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    let table = &listing.table;
    match failure {
        _ if !fields.is_empty() => Ok(fields),
        Some(error) => Err(error),
        None => fail!("{} has no {} rows to take the columns from; declare them", table.location, table.format.name()),
    }
}

fn fields_of(listing: &Listing, file: usize) -> Result<Vec<Field>> {
    let Some(open) = OpenFile::open(listing, file)? else { return Ok(Vec::new()) };
    if let Some(footer) = open.footer() {
        let fields = footer.schema().fields().iter();
        return Ok(fields.map(|field| Field::new(field.name(), widened(field.data_type()), true)).collect());
    }
    guarded(listing, file, || {
        let format = &listing.table.format;
        let mut text = text::open(open.contents.clone(), format.compression_of(&listing.name_of(file)))?;
        let mut start = Vec::new();
        (&mut text).take(SAMPLE_BYTES).read_to_end(&mut start)?;
        std::io::BufRead::read_until(&mut text.take(LINE_BYTES), b'\n', &mut start)?;
        match format.encoding {
            Encoding::Csv(options) => {
                let names = text::csv_names(&start, options)?;
                if let Some(twice) = names.iter().enumerate().find(|&(at, name)| names[..at].contains(name)) {
                    fail!("its header names {:?} twice", twice.1);
                }
                let schema =
                    Schema::new(names.iter().map(|name| Field::new(name, DataType::Utf8, true)).collect::<Vec<_>>());
                // The sample may end inside a quoted value, so the rows are read from the file itself.
                let text = text::open(open.contents.clone(), format.compression_of(&listing.name_of(file)))?;
                let first = text::csv_batches(text, options, &schema, &schema, None)?.next().transpose()?;
                Ok(refine(&first.unwrap_or_else(|| RecordBatch::new_empty(Arc::new(schema))), |_| true))
            }
            _ => {
                let (schema, _) = infer_json_schema(&start[..], None)?;
                let strings = schema.fields().iter().filter(|field| *field.data_type() == DataType::Utf8).cloned();
                let first =
                    text::json_batches(Box::new(Cursor::new(start)), &Schema::new(Vec::from_iter(strings)))?.next();
                let times = first.transpose()?.map(|batch| refine(&batch, DataType::is_temporal)).unwrap_or_default();
                Ok(schema.fields().iter().map(|field| find(&times, field.name()).unwrap_or(field).clone()).collect())
            }
        }
    })
}

/// The fields for a batch of text, with the types that its values spell where those are `allowed`.
fn refine(batch: &RecordBatch, allowed: impl Fn(&DataType) -> bool) -> Vec<Field> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let fields = columns.map(|(field, texts)| {
        let mut spelt = DataType::Null;
        for text in texts.as_string::<i32>().iter().flatten() {
            spelt = wider(&spelt, &Some(type_of_text(text)).filter(&allowed).unwrap_or(DataType::Utf8));
            if spelt == DataType::Utf8 {
                break;
            }
        }
        Field::new(field.name(), spelt, true)
    });
    fields.collect()
}

/// Text that a number would not give back, such as `007` or twenty digits, stays text.
fn type_of_text(text: &str) -> DataType {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    match digits {
        _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => DataType::Boolean,
        [_, _, _, _, b'-', _, _, b'-', ..] if string_to_timestamp_nanos(text).is_ok() => {
            arrow_type(ColumnType::Timestamp)
        }
        [b'0', b'0'..=b'9', ..] | [b'+', ..] => DataType::Utf8,
        _ if text.parse::<i64>().is_ok() => DataType::Int64,
        _ if digits.iter().all(u8::is_ascii_digit) => DataType::Utf8,
        _ if digits.iter().any(u8::is_ascii_digit) && text.parse::<f64>().is_ok() => DataType::Float64,
        _ => DataType::Utf8,
    }
}

/// A type for the values of both.
fn wider(left: &DataType, right: &DataType) -> DataType {
    use DataType::*;
    match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Int64, UInt64) | (UInt64, Int64) => Int64,
        (&Decimal128(digits, scale), &Decimal128(other, same)) if scale == same => Decimal128(digits.max(other), scale),
        _ if left.is_numeric() && right.is_numeric() => Float64,
        _ if left.is_nested() => {
            let mut merged = Field::new("", left.clone(), true);
            let outcome = merged.try_merge(&Field::new("", right.clone(), true));
            outcome.map_or_else(|_| left.clone(), |()| merged.data_type().clone())
        }
        _ => Utf8,
    }
}

fn merge(fields: &mut Vec<Field>, new: Field) {
    match fields.iter_mut().find(|field| field.name() == new.name()) {
        Some(field) => field.set_data_type(wider(field.data_type(), new.data_type())),
        None => fields.push(new),
    }
}
