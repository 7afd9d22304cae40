//! A query as a value.

use std::ops::{Bound, Range, RangeBounds};
use std::time::{Duration, Instant};

use furldb_codecs::calendar::Grain;
use furldb_merge::{Direction, Edge};
use serde::{Deserialize, Serialize};

use super::Fill;
use crate::control::{Cancel, Control, Memory};
use crate::define::{Expr, Filter, Metric};
use crate::limits;
use crate::plan::Routing;
use crate::timestamp::Timestamp;

/// SQL's order: nulls come after all values.
pub(crate) const ASCENDING: Direction = Direction { descending: false, nulls_last: true };

/// A question about one table. With a group, a bucket or a metric it is an aggregate, whose columns are the groups in
/// the order given and then the metrics. With none of them it lists rows.
///
/// ```
/// use furldb::{Grain, Metric, Query, col};
///
/// let hottest = Query::on("readings")
///     .filter(col("city").eq("Oslo"))
///     .group_by("device")
///     .bucket(Grain::Day)
///     .metric(Metric::max("temperature").named("high"))
///     .order_by_desc("high")
///     .limit(10);
/// ```
///
/// Groups come in the order of their keys, which also breaks the ties of a given order. Listed rows come in no fixed
/// order unless one is given; ties are then broken by the other listed columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Query {
    pub(super) table: String,
    pub(super) filter: Option<Filter>,
    pub(super) times: Range<i64>,
    pub(super) widen: bool,
    pub(super) groups: Vec<Group>,
    pub(super) metrics: Vec<Metric>,
    pub(super) columns: Option<Vec<Expr>>,
    /// The keys of a query for the latest or earliest row of each.
    pub(super) edge: Option<(Edge, Vec<Expr>)>,
    /// How gaps are filled: in the column with this name, or in all others.
    pub(super) fills: Vec<(Option<String>, Fill)>,
    pub(super) looks_back: bool,
    pub(super) order: Vec<(Expr, Direction)>,
    pub(super) limit: usize,
    pub(super) routing: Routing,
    pub(super) use_indexes: bool,
    pub(super) in_full: bool,
    pub(super) memory_limit: usize,
    pub(super) timeout: Option<Duration>,
    #[serde(skip)]
    pub(super) cancel: Option<Cancel>,
    #[serde(skip)]
    shared_memory: Option<Memory>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Group {
    Value(Expr),
    Bucket { grain: Grain, zone: Option<String>, name: Option<String> },
}

impl Query {
    /// Lists every row of `table`, until told otherwise.
    pub fn on(table: impl AsRef<str>) -> Self {
        Self {
            table: table.as_ref().into(),
            filter: None,
            times: i64::MIN..i64::MAX,
            widen: false,
            groups: Vec::new(),
            metrics: Vec::new(),
            columns: None,
            edge: None,
            fills: Vec::new(),
            looks_back: false,
            order: Vec::new(),
            limit: usize::MAX,
            routing: Routing::default(),
            use_indexes: true,
            in_full: false,
            memory_limit: limits::QUERY_BYTES,
            timeout: None,
            cancel: None,
            shared_memory: None,
        }
    }

    /// The table that it asks about.
    pub fn table(&self) -> &str {
        &self.table
    }

    /// Takes only the rows that pass `filter`, and any given before.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter: Some(filter.and_maybe(self.filter)), ..self }
    }

    /// Takes only the rows whose time is in `range`, and in any given before.
    pub fn time_range(self, range: impl RangeBounds<Timestamp>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(start) => start.micros(),
            Bound::Excluded(start) => start.micros().saturating_add(1),
            Bound::Unbounded => i64::MIN,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.micros().saturating_add(1),
            Bound::Excluded(end) => end.micros(),
            Bound::Unbounded => i64::MAX,
        };
        Self { times: start.max(self.times.start)..end.min(self.times.end), ..self }
    }

    /// Widens the [time range](Self::time_range) to whole buckets: the query's own or, if it has none, those of the
    /// finest rollup that can serve it. [`Answer::time_range`](crate::Answer::time_range) gives the range used.
    pub fn widen_to_buckets(self) -> Self {
        Self { widen: true, ..self }
    }

    /// Groups by a column or an [expression](Expr).
    pub fn group_by(mut self, value: impl Into<Expr>) -> Self {
        self.groups.push(Group::Value(value.into()));
        self
    }

    /// Groups by UTC time buckets. Their column has the name of the time column, and holds their starts.
    pub fn bucket(self, grain: Grain) -> Self {
        self.bucket_as(grain, None, None)
    }

    /// Groups by the time buckets of an IANA zone, such as `"America/New_York"`.
    pub fn bucket_in(self, grain: Grain, zone: &str) -> Self {
        self.bucket_as(grain, Some(zone), None)
    }

    /// Groups by time buckets, in a zone or in UTC, and names their column. A query can have several.
    pub fn bucket_as(mut self, grain: Grain, zone: Option<&str>, name: Option<&str>) -> Self {
        self.groups.push(Group::Bucket { grain, zone: zone.map(Into::into), name: name.map(Into::into) });
        self
    }

    /// Adds a metric.
    pub fn metric(self, metric: Metric) -> Self {
        self.metrics([metric])
    }

    /// Adds metrics.
    pub fn metrics(mut self, metrics: impl IntoIterator<Item = Metric>) -> Self {
        self.metrics.extend(metrics);
        self
    }

    /// Lists only these columns or [expressions](Expr), in this order.
    pub fn select<E: Into<Expr>>(self, columns: impl IntoIterator<Item = E>) -> Self {
        Self { columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Lists only the latest row of each combination of these columns or [expressions](Expr), in their order. Of rows with
    /// the same time it takes the greatest, by the [selected](Self::select) columns in turn, with NULL as the least.
    ///
    /// The newest rows are read first, and older ones only for keys that are still missing. A rollup that keeps the
    /// [latest row](Metric::latest_row) serves it too, and so has keys whose raw rows have all expired.
    pub fn latest_by<E: Into<Expr>>(self, keys: impl IntoIterator<Item = E>) -> Self {
        Self { edge: Some((Edge::Latest, keys.into_iter().map(Into::into).collect())), ..self }
    }

    /// As [`Self::latest_by`], for the earliest row.
    pub fn earliest_by<E: Into<Expr>>(self, keys: impl IntoIterator<Item = E>) -> Self {
        Self { edge: Some((Edge::Earliest, keys.into_iter().map(Into::into).collect())), ..self }
    }

    /// Gives each group a row for every bucket of the time range, and fills the metrics of those that it lacks. The query
    /// needs one bucket, and a start and an end. It fails past [`limits::FILLED_ROWS`].
    pub fn fill(mut self, fill: Fill) -> Self {
        self.fills.push((None, fill));
        self
    }

    /// As [`Self::fill`], for the metric with this name. Others are filled as that says, or with NULL.
    pub fn fill_column(mut self, name: impl Into<String>, fill: Fill) -> Self {
        self.fills.push((Some(name.into()), fill));
        self
    }

    /// Also reads each group's last bucket before the time range, which then starts at a whole bucket. [Fills](Self::fill)
    /// start from that bucket, even for a group with no row in the range. Without a fill, it is a row of the result.
    pub fn look_back(self) -> Self {
        Self { looks_back: true, ..self }
    }

    /// Sorts by a column of the result, least first and nulls last, after any order given before. A listing can also be
    /// sorted by any column of the table or [expression](Expr), and an aggregate by an expression that it is grouped by.
    pub fn order_by(self, column: impl Into<Expr>) -> Self {
        self.order_with(column, ASCENDING)
    }

    /// Sorts by a column of the result, greatest first and nulls last, after any order given before.
    pub fn order_by_desc(self, column: impl Into<Expr>) -> Self {
        self.order_with(column, Direction { descending: true, nulls_last: true })
    }

    /// Sorts by a column of the result in any direction, after any order given before.
    pub fn order_with(mut self, column: impl Into<Expr>, direction: Direction) -> Self {
        self.order.push((column.into(), direction));
        self
    }

    /// Returns at most this many rows.
    pub fn limit(self, rows: usize) -> Self {
        Self { limit: rows, ..self }
    }

    /// Forces or forbids rollups and covering indexes.
    pub fn routing(self, routing: Routing) -> Self {
        Self { routing, ..self }
    }

    /// With `false`, bloom filters, value sets and postings are not consulted.
    pub fn skipping_indexes(self, use_indexes: bool) -> Self {
        Self { use_indexes, ..self }
    }

    /// Makes a listing fail as an aggregate does, where it reaches rows that have expired but that a rollup still
    /// stands for. This is for callers who aggregate the rows themselves.
    pub fn in_full(self) -> Self {
        Self { in_full: true, ..self }
    }

    /// Keeps the query within this many bytes; the default is [`limits::QUERY_BYTES`]. Groups, distinct values and
    /// sorted rows that do not fit go to the system's temporary folder. A result that does not fit fails, unless it is
    /// [streamed](crate::Snapshot::stream).
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: bytes, shared_memory: None, ..self }
    }

    /// Puts the query under a [limit](Self::memory_limit) that it shares with others.
    pub fn share_memory(self, memory: &Memory) -> Self {
        Self { memory_limit: memory.limit(), shared_memory: Some(memory.clone()), ..self }
    }

    /// Fails the query if it runs for longer than this.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Lets `cancel` stop the query.
    pub fn cancel_with(self, cancel: &Cancel) -> Self {
        Self { cancel: Some(cancel.clone()), ..self }
    }
}

impl Query {
    /// The limits of one run that starts now.
    pub(super) fn control(&self) -> Control {
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let memory = self.shared_memory.clone().unwrap_or_else(|| Memory::new(self.memory_limit));
        Control { cancel: self.cancel.clone(), deadline, memory }
    }
}
