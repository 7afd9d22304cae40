//! The whole result of a query.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use furldb_codecs::Value;
use serde::de::DeserializeOwned;

use super::bind::Bound;
use crate::control::Reads;
use crate::error::Result;
use crate::plan::{Explanation, Route};
use crate::rows;
use crate::storage::manifest::TableState;
use crate::timestamp::Timestamp;

/// A planned query.
pub(super) struct Origin {
    pub table: Arc<TableState>,
    pub bound: Arc<Bound>,
    pub route: Arc<Route>,
    pub now: i64,
}

impl Origin {
    /// The same plan, which can still be explained but keeps no file on disk.
    pub fn without_segments(&self) -> Arc<Self> {
        let table = Arc::new(self.table.without_segments());
        Arc::new(Self { table, bound: self.bound.clone(), route: self.route.clone(), now: self.now })
    }

    pub fn explain(&self, reads: Vec<Reads>) -> Explanation {
        let mut explanation = Explanation { reads, ..self.route.explain(&self.table, &self.bound.demand, self.now) };
        for demand in self.bound.series_demands(&self.table.schema) {
            if let Ok(route) = Route::plan(&self.table, &demand, self.now) {
                explanation.absorb(route.explain(&self.table, &demand, self.now));
            }
        }
        explanation
    }
}

/// The result of a query. Printing it gives a table. It holds only its own rows, and keeps no file on disk.
///
/// Its columns are Arrow's `Boolean`, `Int64`, `UInt64`, `Decimal128`, `Float64`, `Utf8`, `Binary`, and `Timestamp` in
/// microseconds with the zone `+00:00`.
#[derive(Clone)]
pub struct Answer {
    /// Never none.
    pub(super) batches: Vec<RecordBatch>,
    pub(super) reads: Vec<Reads>,
    pub(super) origin: Arc<Origin>,
}

impl Answer {
    pub(super) fn new(batches: Vec<RecordBatch>, reads: Vec<Reads>, origin: &Origin) -> Self {
        Self { batches, reads, origin: origin.without_segments() }
    }

    /// The rows. There is always a batch, which may be empty; an aggregate or a sorted listing has just one.
    pub fn batches(&self) -> &[RecordBatch] {
        &self.batches
    }

    /// The names and types of the columns.
    pub fn schema(&self) -> SchemaRef {
        self.batches[0].schema()
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// The rows as structs, whose fields are matched to columns by name, or as tuples. See [`rows_of`](crate::rows_of).
    pub fn rows<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let mut all = Vec::with_capacity(self.row_count());
        self.batches.iter().try_for_each(|batch| rows::rows_of(batch).map(|rows| all.extend(rows)))?;
        Ok(all)
    }

    /// The rows as lists of values.
    pub fn values(&self) -> Vec<Vec<Value>> {
        self.batches.iter().flat_map(|batch| (0..batch.num_rows()).map(|row| rows::values_at(batch, row))).collect()
    }

    /// What was read of each source. The raw rows come first.
    pub fn reads(&self) -> &[Reads] {
        &self.reads
    }

    /// The plan that was followed, with what it read.
    pub fn explain(&self) -> Explanation {
        self.origin.explain(self.reads.clone())
    }

    /// The query's [time range](crate::Query::time_range), after any [widening](crate::Query::widen_to_buckets).
    pub fn time_range(&self) -> Range<Timestamp> {
        let times = &self.origin.bound.times;
        Timestamp::from_micros(times.start)..Timestamp::from_micros(times.end)
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = self.schema();
        // Control characters are escaped, so that a value cannot drive a terminal.
        let plain = |text: &str| {
            text.chars()
                .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() })
                .collect::<String>()
        };
        let cell = |(value, field): (&Value, &arrow_schema::FieldRef)| match value {
            Value::String(text) => plain(text),
            _ => crate::rows::usual_text(value, field.data_type()).unwrap_or_else(|| value.to_string()),
        };
        let mut lines = vec![schema.fields().iter().map(|field| plain(field.name())).collect::<Vec<_>>()];
        lines.extend(self.values().iter().map(|row| row.iter().zip(schema.fields()).map(cell).collect()));
        let widths: Vec<_> = (0..schema.fields().len())
            .map(|at| lines.iter().map(|line| line[at].chars().count()).max().unwrap_or(0))
            .collect();
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        for line in lines {
            let cells = line.iter().zip(&widths).zip(schema.fields()).map(|((cell, width), field)| {
                let padding = " ".repeat(width - cell.chars().count());
                if field.data_type().is_numeric() { padding + cell } else { format!("{cell}{padding}") }
            });
            writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
