//! Which of a file's columns feeds each of a table's.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use furldb::plumbing::arrow_type;
use furldb::{ColumnDef, ColumnType, TableDef};

use super::Options;
use crate::error::{Result, fail};

/// The columns of the table that is being loaded.
#[derive(Clone, Debug)]
pub struct Target {
    pub schema: SchemaRef,
    /// The position of the time column.
    pub time: usize,
}

impl Target {
    pub fn of(table: &TableDef) -> Self {
        let field = |column: &ColumnDef| Field::new(&column.name, arrow_type(column.column_type), column.nullable);
        let schema = Arc::new(Schema::new(table.columns.iter().map(field).collect::<Vec<_>>()));
        Self { schema, time: table.columns.iter().position(|column| column.name == table.time).unwrap_or(0) }
    }

    /// The definition of a table with these columns.
    pub fn define(&self, name: &str) -> TableDef {
        let column_type = |data_type: &DataType| match *data_type {
            DataType::Boolean => ColumnType::Boolean,
            DataType::Int64 => ColumnType::Int64,
            DataType::UInt64 => ColumnType::UInt64,
            DataType::Float64 => ColumnType::Float64,
            DataType::Decimal128(precision, scale) => ColumnType::Decimal { precision, scale: scale.unsigned_abs() },
            DataType::Binary => ColumnType::Bytes,
            DataType::Timestamp(..) => ColumnType::Timestamp,
            _ => ColumnType::String,
        };
        let table = TableDef::new(name, self.schema.field(self.time).name());
        self.schema
            .fields()
            .iter()
            .fold(table, |table, field| table.column(field.name(), column_type(field.data_type())))
    }

    pub fn names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }
}

/// Where a table column's values come from. Numbers are positions among the file's columns.
#[derive(Debug, PartialEq)]
pub enum Source {
    Column(usize),
    /// A time in pieces: a date and a time of day, or year, month, day and so on.
    Parts(Vec<usize>),
    /// One time for every row.
    Instant(i64),
}

impl Source {
    pub fn columns(&self) -> &[usize] {
        match self {
            Self::Column(column) => std::slice::from_ref(column),
            Self::Parts(columns) => columns,
            Self::Instant(_) => &[],
        }
    }
}

/// The table's columns that a file feeds, each with its source.
pub struct Binding(pub Vec<(FieldRef, Source)>);

impl Binding {
    pub fn new(names: &[String], target: &Target, options: &Options) -> Result<Self> {
        let wanted = target.names();
        let owners: Vec<_> = names.iter().map(|name| find(&wanted, name).filter(|_| !ignores(options, name))).collect();
        let mut bound = Vec::new();
        for (position, field) in target.schema.fields().iter().enumerate() {
            let mut matches: Vec<_> = (0..names.len()).filter(|&column| owners[column] == Some(position)).collect();
            if matches.iter().any(|&column| names[column] == *field.name()) {
                matches.retain(|&column| names[column] == *field.name());
            }
            let by_name = match matches[..] {
                [] => None,
                [column] => Some(Source::Column(column)),
                _ => fail!("{} columns are named {:?}: rename all but one", matches.len(), field.name()),
            };
            let is_time = position == target.time;
            let source = if is_time { stated_time(names, options)?.or(by_name).or(time_parts(names)) } else { by_name };
            match source {
                Some(source) => bound.push((field.clone(), source)),
                None if is_time => fail!(
                    "no column is named {:?}, the table's time: name one of {} with --time, or pass --at \
                     (a file without a header needs --columns)",
                    field.name(),
                    listed(names)
                ),
                None if !field.is_nullable() => fail!("no column is named {:?}, which cannot be NULL", field.name()),
                None => {}
            }
        }
        Ok(Self(bound))
    }

    pub fn uses(&self, column: usize) -> bool {
        self.0.iter().any(|(_, source)| source.columns().contains(&column))
    }
}

/// The position of `name` among `names`: spelled the same, or else the same apart from case and padding.
pub fn find(names: &[String], name: &str) -> Option<usize> {
    let folded = |text| str::trim(text).chars().flat_map(char::to_lowercase);
    let exact = names.iter().position(|known| known == name);
    exact.or_else(|| names.iter().position(|known| folded(known).eq(folded(name))))
}

pub fn ignores(options: &Options, name: &str) -> bool {
    find(&options.ignore, name).is_some()
}

/// The source of the time that `--time` or `--at` gives.
pub fn stated_time(names: &[String], options: &Options) -> Result<Option<Source>> {
    let column = |name: &String| match find(names, name) {
        Some(column) => Ok(column),
        None => fail!("--time names {name:?}, but the columns are {}", listed(names)),
    };
    let columns = options.time.iter().map(column).collect::<Result<Vec<_>>>()?;
    Ok(match columns[..] {
        [] => options.at.map(Source::Instant),
        [column] => Some(Source::Column(column)),
        _ if columns.len() <= 6 => Some(Source::Parts(columns)),
        _ => fail!("--time takes at most six columns: year, month, day, hour, minute and second"),
    })
}

/// Columns whose names say that together they are a time.
pub fn time_parts(names: &[String]) -> Option<Source> {
    let leading = |parts: &[&str], least| {
        let found: Vec<_> = parts.iter().map_while(|part| find(names, part)).collect();
        (found.len() >= least).then_some(Source::Parts(found))
    };
    leading(&["date", "time"], 2).or_else(|| leading(&["year", "month", "day", "hour", "minute", "second"], 3))
}

/// Names in quotes for a message, cut short if there are many.
pub fn listed(names: &[String]) -> String {
    const SHOWN: usize = 20;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| super::excerpt(name.as_bytes())).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
