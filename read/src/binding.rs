//! Which of a file's columns feeds each of a table's.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use furldb::plumbing::{arrow_field, is_json_field};
use furldb::{ColumnDef, ColumnType, TableDef};

use crate::Options;
use crate::error::{Result, fail};
use crate::names::{find, listed};

/// The columns of the table that is being loaded.
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) schema: SchemaRef,
    /// The position of the time column. What is only scanned has none.
    pub(crate) time: Option<usize>,
    /// The position of the JSON column that takes what no other does.
    pub(crate) other_fields: Option<usize>,
}

/// Marks the field of a column that the engine fills if a file lacks it.
const HAS_DEFAULT: &str = "furl.has_default";

/// A date is read as a time in no zone, and a UUID as text. The engine checks both.
fn field_of(column: &ColumnDef) -> Field {
    let mut field = match column.column_type {
        ColumnType::Date => Field::new(&column.name, DataType::Timestamp(TimeUnit::Microsecond, None), true),
        ColumnType::Uuid => arrow_field(&column.name, ColumnType::String),
        of => arrow_field(&column.name, of),
    };
    if column.default.is_some() {
        field.metadata_mut().insert(HAS_DEFAULT.into(), String::new());
    }
    field.with_nullable(column.nullable)
}

fn has_default(field: &Field) -> bool {
    field.metadata().contains_key(HAS_DEFAULT)
}

impl Target {
    /// The columns of a table.
    pub fn of(table: &TableDef) -> Self {
        let schema = Arc::new(Schema::new(table.columns.iter().map(field_of).collect::<Vec<_>>()));
        let place_of = |name: &String| table.columns.iter().position(|column| column.name == *name);
        Self { schema, time: place_of(&table.time), other_fields: table.other_fields.as_ref().and_then(place_of) }
    }

    /// The definition of a table with these columns, which takes those that later files bring too.
    pub fn define(&self, name: &str) -> TableDef {
        let table = TableDef::new(name, self.time_name().unwrap_or_default()).add_columns(true);
        let fields = self.schema.fields().iter();
        fields.fold(table, |table, field| table.column(field.name(), column_type(field)))
    }

    /// The columns, in Arrow's types. Only the time, and a column that the table requires, is not nullable.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    pub(crate) fn time_name(&self) -> Option<&str> {
        self.time.map(|time| self.schema.field(time).name().as_str())
    }

    /// The names that a file's header may have.
    pub(crate) fn expected(&self, options: &Options) -> Vec<String> {
        [self.names(), options.time.clone()].concat()
    }
}

/// The engine's type for an inferred one.
pub fn column_type(field: &Field) -> ColumnType {
    match *field.data_type() {
        _ if is_json_field(field) => ColumnType::Json,
        DataType::Boolean => ColumnType::Boolean,
        DataType::Int64 => ColumnType::Int64,
        DataType::UInt64 => ColumnType::UInt64,
        DataType::Float64 => ColumnType::Float64,
        DataType::Decimal128(precision, scale) => ColumnType::Decimal { precision, scale: scale.unsigned_abs() },
        DataType::Binary => ColumnType::Bytes,
        DataType::Timestamp(..) => ColumnType::Timestamp,
        _ => ColumnType::String,
    }
}

/// The columns that only a file has, and those that only the table has.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use = "the values of skipped columns were not loaded"]
pub struct Unmatched {
    /// The file's columns that were not loaded, apart from those that are to be [ignored](Options::ignore).
    pub skipped: Vec<String>,
    /// The table's columns that were left NULL.
    pub absent: Vec<String>,
    /// The names to [ignore](Options::ignore) that the file lacks.
    pub not_ignored: Vec<String>,
}

impl Unmatched {
    /// A sentence for each list that is not empty.
    pub fn notes(&self, file: &str) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.skipped.is_empty() {
            notes.push(format!("{file}: skipped {}, which the table lacks", listed(&self.skipped)));
        }
        if !self.absent.is_empty() {
            notes.push(format!("{file}: has no {}, left NULL", listed(&self.absent)));
        }
        if !self.not_ignored.is_empty() {
            notes.push(format!("{file}: --ignore names {}, which it does not have", listed(&self.not_ignored)));
        }
        notes
    }
}

/// Where a table column's values come from. Numbers are positions among the file's columns.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Column(usize),
    /// A time in pieces: a date and a time of day, or year, month, day and so on.
    Parts(Vec<usize>),
    /// One time for every row.
    Instant(i64),
    FileName,
    /// A column that the table lacks. The engine makes it a key of the column for other fields.
    Other(usize),
}

impl Source {
    pub fn columns(&self) -> &[usize] {
        match self {
            Self::Column(column) | Self::Other(column) => std::slice::from_ref(column),
            Self::Parts(columns) => columns,
            Self::Instant(_) | Self::FileName => &[],
        }
    }
}

/// One of the table's columns that a file feeds.
#[derive(Clone)]
pub struct Bound {
    pub field: FieldRef,
    pub source: Source,
}

/// The table's columns that a file feeds, in the table's order.
#[derive(Clone)]
pub struct Binding {
    pub columns: Vec<Bound>,
}

impl Binding {
    pub fn new(names: &[String], target: &Target, options: &Options) -> Result<Self> {
        let wanted = target.names();
        let owners: Vec<_> = names.iter().map(|name| find(&wanted, name).filter(|_| !options.ignores(name))).collect();
        let file_column = options.file_column.as_ref().and_then(|name| find(&wanted, name));
        let mut columns = Vec::new();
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
            let is_time = Some(position) == target.time;
            let source = if Some(position) == file_column {
                Some(Source::FileName)
            } else if is_time {
                stated_time(names, options)?.or(by_name).or_else(|| time_parts(names))
            } else {
                by_name
            };
            match source {
                Some(source) => columns.push(Bound { field: field.clone(), source }),
                None if has_default(field) => {}
                None if is_time => fail!(
                    "no column is named {:?}, the table's time: name one of {} with --time, or pass --at \
                     (a file without a header needs --columns, and one whose rows are in an array --rows)",
                    field.name(),
                    listed(names)
                ),
                None if !field.is_nullable() && Some(position) != target.other_fields => {
                    fail!("no column is named {:?}, which cannot be NULL", field.name())
                }
                None => {}
            }
        }
        Ok(Self { columns })
    }

    /// Adds the columns that are left over, if the table has a column for other fields.
    pub fn with_others(mut self, names: &[String], target: &Target, options: &Options) -> Self {
        let own = target.names();
        for (column, name) in names.iter().enumerate().filter(|_| target.other_fields.is_some()) {
            if !self.uses(column) && !name.is_empty() && !options.ignores(name) && !own.contains(name) {
                let field = Arc::new(Field::new(name, DataType::Utf8, true));
                self.columns.push(Bound { field, source: Source::Other(column) });
            }
        }
        self
    }

    pub fn uses(&self, column: usize) -> bool {
        self.columns.iter().any(|bound| bound.source.columns().contains(&column))
    }

    /// What is left over of a file that has columns with these `names`, as they were bound.
    pub fn unmatched(&self, names: &[String], target: &Target, options: &Options) -> Result<Unmatched> {
        let unused = (0..names.len()).filter(|&column| !self.uses(column) && !names[column].is_empty());
        self.unmatched_by(unused.map(|column| names[column].clone()).collect(), |_| true, target, options)
    }

    /// The same, given the names of the file's `unused` columns, and which of the bound ones it really `has`.
    pub fn unmatched_by(
        &self,
        unused: Vec<String>,
        has: impl Fn(usize) -> bool,
        target: &Target,
        options: &Options,
    ) -> Result<Unmatched> {
        let not_ignored: Vec<_> = options
            .ignore
            .iter()
            .filter(|name| find(&unused, name).is_none() && find(&options.time, name).is_none())
            .cloned()
            .collect();
        let columns = [target.names(), unused.clone()].concat();
        let is_path = |name: &&String| name.split_once('.').is_some_and(|(first, _)| find(&columns, first).is_some());
        if let Some(path) = not_ignored.iter().find(is_path) {
            fail!(
                "--ignore leaves out whole columns, and {path:?} lies inside one; ignore that, or take the key out first"
            );
        }
        let mut skipped = unused;
        skipped.retain(|name| !options.ignores(name));
        let without_default = target.schema.fields().iter().filter(|field| !has_default(field));
        let mut absent: Vec<_> = without_default.map(|field| field.name().clone()).collect();
        if let Some(name) = &options.file_column {
            if find(&skipped, name).is_some() {
                fail!("it has a column {name:?} of its own: give --file-column another name");
            }
            if find(&absent, name).is_none() {
                skipped.push(name.clone());
            }
        }
        if let Some(position) = target.other_fields {
            absent.remove(position);
        }
        let is_fed = |bound: &Bound| bound.source.columns().iter().all(|&column| has(column));
        absent.retain(|name| !self.columns.iter().any(|bound| bound.field.name() == name && is_fed(bound)));
        Ok(Unmatched { skipped, absent, not_ignored })
    }
}

/// The source of the time that `--time` or `--at` gives.
pub fn stated_time(names: &[String], options: &Options) -> Result<Option<Source>> {
    let column = |name: &String| match find(names, name) {
        Some(column) => Ok(column),
        None if name.split_once('.').is_some_and(|(first, _)| find(names, first).is_some()) => {
            fail!("--time takes a path such as {name:?} only in JSON files; load this one through an external table")
        }
        None => fail!("--time names {name:?}, but the columns are {}", listed(names)),
    };
    let columns = options.time.iter().map(column).collect::<Result<Vec<_>>>()?;
    Ok(match columns[..] {
        [] => options.at.map(|at| Source::Instant(at.micros())),
        [column] => Some(Source::Column(column)),
        _ if columns.len() <= 6 => Some(Source::Parts(columns)),
        _ => fail!("--time takes at most six columns: year, month, day, hour, minute and second"),
    })
}

/// Columns whose names say that together they are a time. The order of the columns makes no difference.
pub fn time_parts(names: &[String]) -> Option<Source> {
    let leading = |parts: &[&str], least| {
        let found: Vec<_> = parts.iter().map_while(|part| find(names, part)).collect();
        (found.len() >= least).then_some(Source::Parts(found))
    };
    let plain = leading(&["date", "time"], 2);
    plain.or_else(|| leading(&["year", "month", "day", "hour", "minute", "second"], 3)).or_else(|| named_pair(names))
}

/// A pair such as `Start date` and `Start time`: the only one, or the only one that names a start.
fn named_pair(names: &[String]) -> Option<Source> {
    let pair = |(date, name): (usize, &String)| {
        let name = name.to_lowercase();
        let (before, after) = name.rsplit_once("date")?;
        Some([date, find(names, &format!("{before}time{after}"))?])
    };
    let mut pairs: Vec<_> = names.iter().enumerate().filter_map(pair).collect();
    if pairs.len() > 1 {
        pairs.retain(|&[date, _]| ["start", "begin"].iter().any(|word| names[date].to_lowercase().contains(word)));
    }
    (pairs.len() == 1).then(|| Source::Parts(pairs[0].to_vec()))
}
