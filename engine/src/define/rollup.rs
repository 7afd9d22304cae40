//! The declarations of rollups and covering indexes.

use std::collections::BTreeMap;
use std::time::Duration;

use furldb_codecs::calendar::Grain;
use serde::{Deserialize, Serialize};

use super::{Expr, Filter, Metric, col, names};
use crate::limits;

/// Metrics kept for each time bucket and combination of dimensions. Queries on the table use it where they can.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Rollup {
    /// Its name, unique in its table.
    pub name: String,
    /// The names of what it keeps apart, in the order that it is sorted by: columns, unless they are `computed`.
    pub dimensions: Vec<String>,
    /// The dimensions that are expressions, by their names.
    #[serde(default)]
    pub computed: BTreeMap<String, Expr>,
    /// Its time buckets; `None` for one row for all time.
    pub grain: Option<Grain>,
    /// The IANA zone of the buckets; `None` for UTC.
    pub zone: Option<String>,
    /// What it keeps of each group.
    pub metrics: Vec<Metric>,
    /// The rows that it takes; `None` for all.
    pub filter: Option<Filter>,
    /// How long buckets are kept after they end; `None` for ever.
    pub retention: Option<Duration>,
    /// Any text, which the engine stores and ignores. SQL keeps a view's definition here.
    pub comment: Option<String>,
    /// The columns that have been renamed since it got its comment: their names then, and now.
    #[serde(default)]
    pub renamed_columns: BTreeMap<String, String>,
}

impl Rollup {
    /// A rollup with no dimensions, buckets or metrics yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            dimensions: Vec::new(),
            computed: BTreeMap::new(),
            grain: None,
            zone: None,
            metrics: Vec::new(),
            filter: None,
            retention: None,
            comment: None,
            renamed_columns: BTreeMap::new(),
        }
    }

    /// Keeps these columns or [expressions](Expr) apart.
    pub fn by<E: Into<Expr>>(mut self, dimensions: impl IntoIterator<Item = E>) -> Self {
        self.dimensions.clear();
        self.computed.clear();
        for dimension in dimensions.into_iter().map(Into::into) {
            let name = short_name(&dimension);
            if dimension.as_column() != Some(&name) {
                self.computed.insert(name.clone(), dimension.unnamed());
            }
            self.dimensions.push(name);
        }
        self
    }

    /// The dimension that has this name.
    pub(crate) fn dimension(&self, name: &str) -> Expr {
        self.computed.get(name).cloned().unwrap_or_else(|| col(name))
    }

    /// Keeps buckets of this grain apart.
    pub fn every(self, grain: Grain) -> Self {
        Self { grain: Some(grain), ..self }
    }

    /// Makes the buckets those of an IANA zone, such as `"Asia/Kolkata"`.
    pub fn in_zone(self, zone: impl Into<String>) -> Self {
        Self { zone: Some(zone.into()), ..self }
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

    /// Takes only the rows that pass `filter`. It then serves only queries whose filter implies this one.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter: Some(filter.and_maybe(self.filter)), ..self }
    }

    /// Keeps each bucket for this long after it ends.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention: Some(retention), ..self }
    }

    /// Stores a text with it.
    pub fn comment(self, comment: impl Into<String>) -> Self {
        Self { comment: Some(comment.into()), ..self }
    }
}

/// The name of an expression, cut to one that a column may have unless it was given.
pub(crate) fn short_name(expr: &Expr) -> String {
    let mut name = expr.name();
    if expr.alias.is_none() && expr.as_column().is_none() && name.len() > limits::NAME_BYTES {
        let checksum = format!("...{:08x}", crc32fast::hash(name.as_bytes()));
        name.truncate(name.floor_char_boundary(limits::NAME_BYTES - checksum.len()));
        name += &checksum;
    }
    name
}

/// A copy of some columns of every row, with the time, in another sort order. It expires with the raw rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct CoveringIndex {
    /// Its name, unique in its table.
    pub name: String,
    /// The columns that it is sorted by, before the time.
    pub order_by: Vec<String>,
    /// Its other columns.
    pub include: Vec<String>,
}

impl CoveringIndex {
    /// An index sorted by these columns.
    pub fn new<S: Into<String>>(name: impl Into<String>, order_by: impl IntoIterator<Item = S>) -> Self {
        Self { name: name.into(), order_by: names(order_by), include: Vec::new() }
    }

    /// Keeps these columns too.
    pub fn include<S: Into<String>>(self, columns: impl IntoIterator<Item = S>) -> Self {
        Self { include: names(columns), ..self }
    }
}
