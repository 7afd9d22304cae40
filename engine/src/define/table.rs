//! The declaration of a table.

use std::time::Duration;

use furldb_codecs::{ColumnType, IndexKind, Value};
use serde::{Deserialize, Serialize};

use super::{CoveringIndex, Expr, Rollup, col, names};

/// A table as it is declared.
///
/// ```
/// use furldb::{ColumnType, Grain, Metric, Rollup, TableDef};
///
/// let readings = TableDef::new("readings", "ts")
///     .column("device", ColumnType::String)
///     .column("temperature", ColumnType::Float64)
///     .order_by(["device"])
///     .rollup(Rollup::new("hourly").by(["device"]).every(Grain::HOUR).metric(Metric::max("temperature")));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct TableDef {
    /// The table's name.
    pub name: String,
    /// The name of the time column. It is empty for a [lookup table](Self::lookup).
    pub time: String,
    /// All columns, the time among them.
    pub columns: Vec<ColumnDef>,
    /// The columns that rows are sorted by, before the time.
    pub order_by: Vec<String>,
    /// The skipping indexes. Rollups and covering indexes that have the column get them too.
    pub indexes: Vec<SkippingIndex>,
    /// The skipping indexes on paths of JSON columns.
    #[serde(default)]
    pub path_indexes: Vec<PathIndex>,
    /// The rollups.
    pub rollups: Vec<Rollup>,
    /// The covering indexes.
    pub covering_indexes: Vec<CoveringIndex>,
    /// How long raw rows are kept; `None` for ever.
    pub retention: Option<Duration>,
    /// Whether raw rows are kept at all once the rollups hold them.
    pub keep_raw: bool,
    /// The most bytes that it takes on disk, with its rollups and indexes.
    pub max_bytes: Option<u64>,
    /// How far before the clock a row's time may be.
    pub accept_past: Option<Duration>,
    /// How far after the clock a row's time may be.
    pub accept_future: Option<Duration>,
    /// What makes two rows the same event.
    pub event_key: Option<EventKey>,
    /// Whether a loader of files adds a column for a field that the table lacks. The engine only keeps this.
    #[serde(default)]
    pub add_columns: bool,
    /// The JSON column that takes the fields of a row which the table has no columns for.
    #[serde(default)]
    pub other_fields: Option<String>,
    /// The columns that tell one series from another, unless those are the sort order.
    #[serde(default)]
    pub series: Option<Vec<String>>,
    /// For a lookup table, the columns in which no two rows are alike; none if it has no key.
    #[serde(default)]
    pub primary_key: Vec<String>,
}

/// One column of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ColumnDef {
    /// Its name. Letter case matters.
    pub name: String,
    /// Its type.
    pub column_type: ColumnType,
    /// Whether it takes NULL.
    pub nullable: bool,
    /// Set for a column of DataSketches HLL images: the precision that they are unioned at.
    pub hll_precision: Option<u8>,
    /// What a new row gets that leaves the column out; `None` for NULL.
    #[serde(default)]
    pub default: Option<ColumnDefault>,
}

/// What a column gets where a row or a batch does not name it. One that gives it NULL keeps that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ColumnDefault {
    /// A constant.
    Value(Value),
    /// The time of the append. In a column of dates, that day in UTC.
    Now,
    /// A new random UUID for each row.
    RandomUuid,
}

impl ColumnDefault {
    /// Its value for one row of a column of type `of`.
    pub(crate) fn value(&self, of: ColumnType, now: i64) -> Value {
        match self {
            Self::Value(constant) => constant.clone(),
            Self::Now if of == ColumnType::Date => Value::Timestamp(now - now.rem_euclid(crate::rows::DAY_MICROS)),
            Self::Now => Value::Timestamp(now),
            Self::RandomUuid => uuid::Uuid::new_v4().to_string().into(),
        }
    }
}

/// A skipping index on one column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkippingIndex {
    /// The column.
    pub column: String,
    /// The kind of index.
    pub kind: IndexKind,
}

/// A skipping index on one path of a JSON column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PathIndex {
    /// The column.
    pub column: String,
    /// The keys that lead to the values, from the outermost.
    pub path: Vec<String>,
    /// The kind of index.
    pub kind: IndexKind,
}

impl PathIndex {
    /// An index on the values of `column` that the keys of `path` lead to.
    pub fn new<S: Into<String>>(column: impl Into<String>, path: impl IntoIterator<Item = S>, kind: IndexKind) -> Self {
        Self { column: column.into(), path: names(path), kind }
    }

    /// The text of what it is on.
    pub fn value(&self) -> Expr {
        self.path.iter().fold(col(&self.column), Expr::get).json_text()
    }

    /// Whether `other` is on the same path and of the same kind, whatever its parameter.
    pub fn is_like(&self, other: &Self) -> bool {
        self.column == other.column && self.path == other.path && self.kind.name() == other.kind.name()
    }
}

/// What makes two rows the same event. See [`TableDef::event_key`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventKey {
    /// The columns of the key.
    pub columns: Vec<String>,
    /// How far apart the times of an event and its repeat can be.
    pub window: Duration,
}

impl ColumnDef {
    /// A nullable column.
    pub fn new(name: impl Into<String>, column_type: ColumnType) -> Self {
        Self { name: name.into(), column_type, nullable: true, hll_precision: None, default: None }
    }
}

impl TableDef {
    /// A table whose only column so far is the time, a timestamp that is never null.
    pub fn new(name: impl Into<String>, time: impl Into<String>) -> Self {
        let time = time.into();
        Self {
            name: name.into(),
            columns: vec![ColumnDef { nullable: false, ..ColumnDef::new(&time, ColumnType::Timestamp) }],
            time,
            order_by: Vec::new(),
            indexes: Vec::new(),
            path_indexes: Vec::new(),
            rollups: Vec::new(),
            covering_indexes: Vec::new(),
            retention: None,
            keep_raw: true,
            accept_past: None,
            accept_future: None,
            max_bytes: None,
            event_key: None,
            add_columns: false,
            other_fields: None,
            series: None,
            primary_key: Vec::new(),
        }
    }

    /// A table with no time column, for what events refer to, such as devices or plans. It has no rollups or retention.
    ///
    /// ```
    /// use furldb::{ColumnType, TableDef};
    ///
    /// let devices =
    ///     TableDef::lookup("devices").column("id", ColumnType::String).column("site", ColumnType::String).primary_key(["id"]);
    /// ```
    pub fn lookup(name: impl Into<String>) -> Self {
        Self { columns: Vec::new(), ..Self::new(name, "") }
    }

    /// Whether it has no time column.
    pub fn is_lookup(&self) -> bool {
        self.time.is_empty()
    }

    /// Gives a lookup table a key, whose columns then refuse NULL. A commit fails if it inserts a key that is there; an
    /// [upsert](crate::Transaction::upsert) replaces its row.
    pub fn primary_key<S: Into<String>>(mut self, columns: impl IntoIterator<Item = S>) -> Self {
        self.primary_key = names(columns);
        for column in self.columns.iter_mut().filter(|column| self.primary_key.contains(&column.name)) {
            column.nullable = false;
        }
        self
    }

    /// Names the columns that tell apart the series of [`Metric::increase`](crate::Metric::increase) and
    /// [`Metric::time_weighted_avg`](crate::Metric::time_weighted_avg), in place of the sort order. With none, all rows are
    /// one series.
    pub fn series<S: Into<String>>(self, columns: impl IntoIterator<Item = S>) -> Self {
        Self { series: Some(names(columns)), ..self }
    }

    /// The columns that tell its series apart; `None` if it names none and has no sort order.
    pub fn series_columns(&self) -> Option<&[String]> {
        let sorted = self.order_by.split(|column| *column == self.time).next();
        self.series.as_deref().or(sorted.filter(|columns| !columns.is_empty()))
    }

    /// Its columns, its time and its series, and nothing else. That is what [`SplitQuery`](crate::SplitQuery) needs.
    pub fn bare(&self) -> Self {
        let series = self.series_columns().filter(|_| !self.is_lookup()).map(Vec::from);
        Self { columns: self.columns.clone(), series, ..Self::new(&self.name, &self.time) }
    }

    fn push(mut self, mut column: ColumnDef) -> Self {
        if column.name == self.time {
            self.columns.retain(|other| other.name != column.name);
            column.nullable = false;
        }
        column.nullable &= !self.primary_key.contains(&column.name);
        self.columns.push(column);
        self
    }

    /// Adds a nullable column. Naming the time column moves it here.
    pub fn column(self, name: impl Into<String>, column_type: ColumnType) -> Self {
        self.push(ColumnDef::new(name, column_type))
    }

    /// Adds a column that refuses NULL.
    pub fn required_column(self, name: impl Into<String>, column_type: ColumnType) -> Self {
        self.push(ColumnDef { nullable: false, ..ColumnDef::new(name, column_type) })
    }

    /// Gives a default to a column that has been added already.
    ///
    /// # Panics
    /// If it has no such column.
    pub fn default_for(mut self, column: &str, default: ColumnDefault) -> Self {
        let found = self.columns.iter_mut().find(|other| other.name == column);
        found.unwrap_or_else(|| panic!("add the column {column:?} before its default")).default = Some(default);
        self
    }

    /// Adds a column of ready-made DataSketches HLL images, which [`Metric::approx_distinct`](crate::Metric::approx_distinct)
    /// unions at `precision`. An image that is damaged, or too coarse for that, is refused when it is appended.
    pub fn hll_column(self, name: impl Into<String>, precision: u8) -> Self {
        self.push(ColumnDef { hll_precision: Some(precision), ..ColumnDef::new(name, ColumnType::Bytes) })
    }

    /// Sorts rows by these columns and then by time. Put first those with few values that queries filter or group by.
    pub fn order_by<S: Into<String>>(mut self, columns: impl IntoIterator<Item = S>) -> Self {
        self.order_by = names(columns);
        self.order_by.pop_if(|last| *last == self.time);
        self
    }

    /// Adds a skipping index.
    pub fn index(mut self, column: impl Into<String>, kind: IndexKind) -> Self {
        self.indexes.push(SkippingIndex { column: column.into(), kind });
        self
    }

    /// Adds a skipping index on the values of a JSON column that the keys of `path` lead to.
    pub fn index_path<S: Into<String>>(
        mut self,
        column: impl Into<String>,
        path: impl IntoIterator<Item = S>,
        kind: IndexKind,
    ) -> Self {
        self.path_indexes.push(PathIndex::new(column, path, kind));
        self
    }

    /// Makes a JSON column take each field of a row that the table has no column for, as one of its keys.
    pub fn other_fields(self, column: impl Into<String>) -> Self {
        Self { other_fields: Some(column.into()), ..self }
    }

    /// Adds a bloom filter with 1% false positives, for finding the few rows that have a value.
    pub fn bloom(self, column: impl Into<String>) -> Self {
        self.index(column, IndexKind::BLOOM)
    }

    /// Adds a rollup.
    pub fn rollup(mut self, rollup: Rollup) -> Self {
        self.rollups.push(rollup);
        self
    }

    /// Adds a covering index.
    pub fn covering_index(mut self, index: CoveringIndex) -> Self {
        self.covering_indexes.push(index);
        self
    }

    /// Keeps raw rows for this long after their time. Rollups have retentions of their own.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention: Some(retention), ..self }
    }

    /// With `false`, raw rows go as soon as the rollups hold them, and queries are answered only from rollups.
    pub fn keep_raw(self, keep_raw: bool) -> Self {
        Self { keep_raw, ..self }
    }

    /// With `true`, `furl ingest` adds a column for each new field of a file, where it would skip that field.
    pub fn add_columns(self, add_columns: bool) -> Self {
        Self { add_columns, ..self }
    }

    /// Refuses rows whose time is more than this before the clock.
    pub fn accept_past(self, most: Duration) -> Self {
        Self { accept_past: Some(most), ..self }
    }

    /// Refuses rows whose time is more than this after the clock.
    pub fn accept_future(self, most: Duration) -> Self {
        Self { accept_future: Some(most), ..self }
    }

    /// Caps its bytes on disk. The oldest raw rows go first, and then the oldest buckets of the finest rollup, as if they had
    /// expired. If only what must be kept is left, commits fail with [`Error::Full`](crate::Error::Full).
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes: Some(max_bytes), ..self }
    }

    /// Whether its own definition lets raw rows go that its rollups still count.
    pub fn may_lose_raw_rows(&self) -> bool {
        self.retention.is_some() || self.max_bytes.is_some() || !self.keep_raw
    }

    /// Drops a row if the table has one with the same values in `columns` and a time no more than `window` from its.
    /// A row with a null there is never a repeat. Inside one commit, the earliest row of an event stays.
    ///
    /// Raw rows are purged `window` later than their retention says. A row is [rejected](crate::Error::Rejected) if it
    /// is so old that what it might repeat has been purged, and a rollup would still count it.
    pub fn event_key<S: Into<String>>(self, columns: impl IntoIterator<Item = S>, window: Duration) -> Self {
        Self { event_key: Some(EventKey { columns: names(columns), window }), ..self }
    }

    /// The column with this name.
    pub fn find_column(&self, name: &str) -> Option<&ColumnDef> {
        self.columns.iter().find(|column| column.name == name)
    }
}
