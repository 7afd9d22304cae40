//! Finds the columns of a new external table in a sample of its files.

use std::sync::Arc;

use datafusion::arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use furldb::ColumnType;
use furldb::plumbing::{arrow_type, is_json_field};
use furldb_read::Sample;
use furldb_read::logical::is_text;

use super::definition::{ExternalTable, no_columns};
use super::files::{Listing, Location};
use super::format::{Encoding, Format};
use super::read::{OpenFile, text, widened};
use super::{Result, fail};
use crate::value::json::json_type;

/// The sample is this many files, spread evenly from the first path to the last.
const SAMPLE_FILES: usize = 32;
/// Files that a query names have no declaration to put a wrong type right, so this much of them is read in all.
const NAMED_SAMPLE_BYTES: usize = 32 << 20;

impl ExternalTable {
    /// A new table, with the `declared` columns, or if there are none with those that its files have.
    pub fn inferred(
        name: &str,
        location: &str,
        format: Format,
        declared: &Schema,
        partitioned_by: &[String],
    ) -> Result<Self> {
        let table = Self {
            name: name.into(),
            location: Location::parse(location)?,
            format,
            schema: no_columns(),
            partitions: Vec::new(),
            skipping: Vec::new(),
            covering: Vec::new(),
        };
        let (schema, partitions) = columns(&Listing::of(Arc::new(table.clone()))?, declared, partitioned_by)?;
        if let Some(field) = schema.fields().iter().find(|field| field.name().starts_with("furl:")) {
            fail!("the column name {:?} is reserved; declare the other columns", field.name());
        }
        let mut table = Self { schema: Arc::new(schema), partitions, ..table };
        table.format.is_sampled = declared.fields().is_empty();
        Ok(table)
    }
}

/// The columns of a new table: those in its files, then its partitions. Also the names of the partitions.
fn columns(listing: &Listing, declared: &Schema, partitioned_by: &[String]) -> Result<(Schema, Vec<String>)> {
    let in_paths = partitions_in_paths(listing);
    let found = sample(listing, declared);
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
    let spellings: Vec<_> = found.iter().map(|field| field.name().clone()).collect();
    for name in names.filter(|name| find(found, name).or(find(in_paths, name)).is_none()) {
        let alike = furldb_read::find(&spellings, name).map(|at| &spellings[at]);
        match (alike, listing.table.format.encoding) {
            (_, Encoding::Csv(options)) if !options.has_header => {}
            (Some(spelling), Encoding::Parquet) => {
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
fn sample(listing: &Listing, declared: &Schema) -> Result<Vec<Field>> {
    let expected: Vec<_> = declared.fields().iter().map(|field| field.name().clone()).collect();
    let count = listing.files.len();
    let taken = count.min(SAMPLE_FILES);
    let further_bytes = if listing.table.format.is_named_in_query { NAMED_SAMPLE_BYTES / taken.max(1) } else { 0 };
    let mut texts = Sample::new(&listing.text_options).reading_on(further_bytes);
    let mut fields = Vec::new();
    let mut add = |file| -> Result<()> {
        let Some(open) = OpenFile::open(listing, file)? else { return Ok(()) };
        let Some(footer) = open.footer() else {
            return texts.add(&text::input(listing, file, open.contents), &expected).map_err(text::explained);
        };
        for field in footer.schema().fields() {
            let data_type = if is_text(field) { DataType::Utf8 } else { widened(field.data_type()) };
            merge(&mut fields, Field::new(field.name(), data_type, true));
        }
        Ok(())
    };
    let mut failure = None;
    for file in (0..taken).map(|at| at * (count - 1) / (taken - 1).max(1)) {
        failure = failure.or(add(file).err());
    }
    let planned =
        |field: Field| if is_json_field(&field) { Field::new(field.name(), json_type(), true) } else { field };
    fields.extend(texts.fields().into_iter().map(planned));
    let table = &listing.table;
    match failure {
        _ if !fields.is_empty() => Ok(fields),
        Some(error) => Err(error),
        None => fail!("{} has no {} rows to take the columns from; declare them", table.location, table.format.name()),
    }
}

/// The type of a partition with these values.
///
/// Those that a number would not give back, such as `007` or `1.10`, are text.
fn partition_type(values: &[String]) -> DataType {
    let all = |is: fn(&str) -> bool| values.iter().all(|text| is(text));
    if values.is_empty() {
        DataType::Null
    } else if all(|text| text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")) {
        DataType::Boolean
    } else if all(|text| {
        matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', ..]) && string_to_timestamp_nanos(text).is_ok()
    }) {
        arrow_type(ColumnType::Timestamp)
    } else if all(|text| text.parse::<i64>().is_ok_and(|number| number.to_string() == text)) {
        DataType::Int64
    } else if all(|text| fraction(text).is_some_and(|number| number.to_string() == text))
        || all(|text| fraction(text).is_some_and(|number| format!("{number:?}") == text))
    {
        DataType::Float64
    } else {
        DataType::Utf8
    }
}

fn fraction(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.abs() < 1e15)
}

/// The partitions that the paths have, in the order in which they first do.
fn partitions_in_paths(listing: &Listing) -> Vec<Field> {
    let mut partitions: Vec<(String, Vec<String>)> = Vec::new();
    for (key, value) in listing.files.iter().flat_map(|file| file.partitions()) {
        match partitions.iter_mut().find(|(known, _)| *known == key) {
            Some((_, values)) => values.extend(value),
            None => partitions.push((key, Vec::from_iter(value))),
        }
    }
    partitions.into_iter().map(|(key, values)| Field::new(key, partition_type(&values), true)).collect()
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
