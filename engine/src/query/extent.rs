//! Guesses at the size of a query's work, for planners that are not where the rows are.

use std::collections::BTreeMap;

use furldb_codecs::calendar::Buckets;
use furldb_codecs::{ColumnType, Layout};
use serde::{Deserialize, Serialize};

use super::{Snapshot, SplitQuery};
use crate::error::Result;
use crate::timestamp::Timestamp;

/// A column whose values repeat less often than this within a segment is taken to have other values in each.
const FEW_REPEATS: u64 = 32;

/// How much of a table one database has, roughly. It is read from a few footers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extent {
    rows: u64,
    times: Option<(i64, i64)>,
    /// Judged by the largest segment.
    distinct: BTreeMap<String, u64>,
    /// Of the columns of signed integers, judged likewise.
    #[serde(default)]
    bounds: BTreeMap<String, (i64, i64)>,
}

impl Extent {
    /// The rows of the table's largest source: its raw rows, or a rollup.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// About how many different values a column has.
    pub fn distinct(&self, column: &str) -> Option<u64> {
        self.distinct.get(column).copied()
    }

    /// About the least and the greatest value of a column of signed integers.
    pub fn bounds(&self, column: &str) -> Option<(i64, i64)> {
        self.bounds.get(column).copied()
    }

    /// The earliest and latest time that was ever committed.
    pub fn times(&self) -> Option<(Timestamp, Timestamp)> {
        self.times.map(|(first, last)| (Timestamp::from_micros(first), Timestamp::from_micros(last)))
    }
}

impl SplitQuery {
    /// A guess at the rows that it reads in a database with this extent. It takes no account of filters but the time.
    pub fn expected_rows(&self, extent: &Extent) -> f64 {
        let whole = extent.times.map_or(1.0, |(first, last)| last.abs_diff(first) as f64 + 1.0);
        extent.rows as f64 * self.span_in(extent) / whole
    }

    /// A guess at the groups that those rows have.
    pub fn expected_groups(&self, extent: &Extent) -> f64 {
        let count = |buckets: &Buckets| (self.span_in(extent) / buckets.typical_micros() as f64).ceil();
        let values = self.bound.demand.keys.iter().map(|key| match &key.buckets {
            Some(buckets) => count(buckets),
            None => {
                let (mut columns, mut steps) = (Vec::new(), Vec::new());
                key.value.list_columns(&mut columns);
                let is_stepwise = key.value.list_time_steps(self.schema.time, &mut steps);
                columns.retain(|&column| column != self.schema.time || !is_stepwise);
                let of_column =
                    |&column| extent.distinct.get(self.schema.name_of(column)).map_or(1.0, |&values| values as f64);
                columns.iter().map(of_column).chain(steps.iter().map(count)).product()
            }
        });
        values.product::<f64>().min(self.expected_rows(extent))
    }

    /// A guess at the bytes of their partial.
    pub fn expected_bytes(&self, extent: &Extent) -> f64 {
        /// Most are far smaller, and a full HLL is far larger.
        const SKETCH_BYTES: f64 = 512.0;
        let bytes = self.layouts.iter().map(|&layout| if layout == Layout::Blobs { SKETCH_BYTES } else { 8.0 });
        self.expected_groups(extent) * bytes.sum::<f64>()
    }

    /// The microseconds of the extent that it asks for.
    fn span_in(&self, extent: &Extent) -> f64 {
        let wanted = self.bound.demand.predicate.possible_codes(self.schema.time);
        let times = extent.times.filter(|(first, last)| first <= last);
        times.map_or(0.0, |(first, last)| wanted.count_within(first, last) as f64)
    }
}

impl Snapshot {
    /// How much of a table this database has, for [`SplitQuery::expected_groups`] and its kin.
    pub fn extent(&self, table: &str) -> Result<Extent> {
        let table = self.manifest.table(table)?;
        let mut extent = Extent { times: table.times, ..Extent::default() };
        for (_, source) in table.sources() {
            let rows = source.segments.iter().map(|entry| entry.size.rows).sum();
            extent.rows = extent.rows.max(rows);
            let largest = source.segments.iter().max_by_key(|entry| entry.size.rows);
            let Some(Ok(segment)) = largest.map(|entry| entry.file.segment()) else { continue };
            for column in &table.schema.shape.columns {
                let Some((min, max)) = segment.stats(column.id).and_then(|stats| stats.bounds()) else { continue };
                if table.schema.def().find_column(&column.name).is_some_and(|it| it.column_type == ColumnType::Int64) {
                    extent.bounds.entry(column.name.clone()).or_insert((min, max));
                }
                let sampled = segment.rows().max(1) as u64;
                let values = max.abs_diff(min).saturating_add(1).min(sampled);
                let segments = if sampled / values < FEW_REPEATS { rows.div_ceil(sampled) } else { 1 };
                let distinct = extent.distinct.entry(column.name.clone()).or_default();
                *distinct = values.saturating_mul(segments).max(*distinct);
            }
        }
        Ok(extent)
    }
}
