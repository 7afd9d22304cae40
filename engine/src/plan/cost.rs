//! What reading a source would cost, from footers alone. The unit is decoding one value.

use std::sync::Arc;

use furldb_codecs::filter::{Predicate, Spans, Values};
use furldb_codecs::{BLOCK_ROWS, ColumnId, Expression, Segment};
use furldb_merge::fold::{Feed, StateFeed};

use super::Demand;
use super::checks::{Admitted, SidecarRead};
use crate::catalog::{Need, SourceId};
use crate::storage::manifest::{Entry, TableState};

/// Resolving a filter against a segment and folding its partial into the others.
const PER_SEGMENT: f64 = 20_000.0;
/// Adding a value to a number, and to a sketch.
const PER_STATE: f64 = 2.0;
const PER_SKETCH_VALUE: f64 = 15.0;
/// Folding a stored sketch, and each byte of it.
const PER_STORED_SKETCH: f64 = 60.0;
const PER_SKETCH_BYTE: f64 = 1.0;

/// The cost of each row of a source for one query; for a candidate, of each of its sidecars that is read.
pub(super) struct Estimate(Vec<(SourceId, RowCost)>);

#[derive(Clone, Copy)]
struct RowCost {
    /// Of a row in the time range.
    inside: f64,
    /// Of a row outside it whose block is read all the same.
    outside: f64,
    /// Rows are in time order only among those with the same dimensions. These are the rows of a segment that are read
    /// in vain at each edge of the range: a block for each such stretch.
    edge_rows: f64,
}

/// The share of a segment's rows that is expected to pass a test of one column, and the column's distinct values.
fn selectivity(segment: &Segment, column: ColumnId, values: &Values) -> (f64, f64) {
    let Some((min, max)) = segment.stats(column).and_then(|stats| stats.bounds()) else { return (0.0, 1.0) };
    let distinct = (max.abs_diff(min) as f64 + 1.0).min(segment.rows() as f64);
    let share = match values {
        Values::Codes(codes) => codes
            .ranges_within(min, max)
            .map(|(first, last)| {
                ((last.abs_diff(first) as f64 + 1.0) / (max.abs_diff(min) as f64 + 1.0)).max(1.0 / distinct)
            })
            .sum(),
        Values::Text(strings) => {
            let (pairs, open_end) = strings.cuts().as_chunks::<2>();
            let is_one = |[start, end]: &[Vec<u8>; 2]| end.strip_suffix(&[0]) == Some(start);
            let inside = pairs.iter().map(|pair| if is_one(pair) { 1.0 / distinct } else { 0.1 }).sum::<f64>()
                + open_end.len() as f64 / 2.0;
            if strings.starts_inside() { 1.0 - inside } else { inside }
        }
        Values::Checked(..) => 0.25,
    };
    (f64::clamp(share, 0.0, 1.0), distinct)
}

/// The cost of each row of a source, judged by its largest segment.
fn row_cost(
    segments: &[Arc<Entry>],
    time: ColumnId,
    predicate: &Predicate,
    keys: usize,
    feeds: &[StateFeed],
) -> RowCost {
    let Some(Ok(segment)) = segments.iter().max_by_key(|entry| entry.size.rows).map(|entry| entry.file.segment())
    else {
        return RowCost { inside: 1.0, outside: 0.0, edge_rows: 0.0 };
    };
    let (rows, mut passing, mut read, mut tests) = (segment.rows() as f64, 1.0, 1.0f64, 0.0);
    let test_of = |column: ColumnId| {
        predicate.conjuncts().iter().find_map(|part| match part {
            Predicate::Test(tested, test) if *tested == column && column != time => Some(&test.values),
            _ => None,
        })
    };
    // Rows that pass a test of a sort column lie in one stretch for each combination of the columns before it.
    let (mut stretches, mut sorted_share) = (1.0, 1.0);
    for &column in segment.order().iter().filter(|&&column| column != time) {
        let (share, distinct) =
            selectivity(&segment, column, test_of(column).unwrap_or(&Values::Codes(Spans::constant(true))));
        sorted_share *= share;
        read = read.min(sorted_share + stretches * BLOCK_ROWS as f64 / rows);
        stretches *= (share * distinct).max(1.0);
    }
    for part in predicate.conjuncts() {
        tests += 1.0;
        let Predicate::Test(Expression::Column(column), test) = part else { continue };
        if *column != time {
            let (share, _) = selectivity(&segment, *column, &test.values);
            passing *= share;
            if segment.stats(*column).is_some_and(|stats| stats.indexes().next().is_some()) {
                read = read.min(share * BLOCK_ROWS as f64 + 0.01);
            }
        }
    }
    let state_cost = |feed: &StateFeed| match &feed.feed {
        Feed::Nothing => 0.0,
        Feed::States(columns) if feed.state.is_sketch() => {
            PER_STORED_SKETCH
                + PER_SKETCH_BYTE
                    * columns[feed.state.layouts().len() - 1]
                        .as_column()
                        .and_then(|blobs| segment.stats(blobs))
                        .map_or(0.0, |stats| stats.bytes() as f64 / rows)
        }
        Feed::Rows(_) if feed.state.is_sketch() => PER_SKETCH_VALUE,
        Feed::Rows(columns) | Feed::States(columns) => PER_STATE * columns.len() as f64,
    };
    RowCost {
        // Every block's summary is looked at, whether or not it is then read.
        inside: 0.02
            + read * tests
            + f64::min(passing, read) * (1.0 + keys as f64 + feeds.iter().map(state_cost).sum::<f64>()),
        outside: read * (1.0 + tests + feeds.len() as f64),
        edge_rows: stretches / sorted_share.max(1.0 / rows) * BLOCK_ROWS as f64 / 2.0,
    }
}

fn cost_of<'a>(segments: impl IntoIterator<Item = &'a Arc<Entry>>, row: RowCost, times: &Spans<i64>) -> f64 {
    let cost = |entry: &Arc<Entry>| {
        let ((first, last), rows) = (entry.times, entry.size.rows as f64);
        match times.covers(first, last) {
            Some(false) => 0.0,
            Some(true) => PER_SEGMENT + rows * row.inside,
            None => {
                let inside = rows * times.count_within(first, last) as f64 / (last.abs_diff(first) as f64 + 1.0);
                let edges = 2.0 * times.ranges_within(first, last).count() as f64;
                PER_SEGMENT + inside * row.inside + (edges * row.edge_rows).min(rows - inside) * row.outside
            }
        }
    };
    segments.into_iter().map(cost).sum()
}

impl Estimate {
    pub fn of_raw(table: &TableState, demand: &Demand) -> Self {
        let feeds: Vec<_> = demand.needs.iter().map(Need::feed_from_rows).collect();
        Self(vec![(SourceId::Raw, row_cost(table.raw(), table.schema.time, &demand.predicate, demand.width(), &feeds))])
    }

    pub fn of_sidecars(table: &TableState, demand: &Demand, source: &Admitted) -> Self {
        let estimate = |read: &SidecarRead| {
            let segments = &table.source(read.source()).segments;
            (read.source(), row_cost(segments, table.schema.time, &source.predicate, demand.width(), &read.feeds))
        };
        Self(source.reads.iter().map(estimate).collect())
    }

    /// The cost of reading `times` from the source's own segments.
    pub fn cost(&self, table: &TableState, times: &Spans<i64>) -> f64 {
        self.0.iter().map(|&(source, row_cost)| cost_of(&table.source(source).segments, row_cost, times)).sum()
    }

    /// The same, with the raw segments that it does not cover yet.
    pub fn cost_with_stand_ins(&self, table: &TableState, raw: &Self, times: &Spans<i64>) -> f64 {
        let is_uncovered = |entry: &&Arc<Entry>| {
            self.0.iter().any(|(source, _)| source.sidecar().is_some_and(|id| !entry.is_covered_by(id)))
        };
        let stand_ins = raw.0.iter().map(|&(_, row)| cost_of(table.raw().iter().filter(is_uncovered), row, times));
        self.cost(table, times) + stand_ins.sum::<f64>()
    }
}

impl Demand {
    /// The columns that are read for each row, those of states aside.
    fn width(&self) -> usize {
        self.keys.len() + self.listed.as_ref().map_or(0, Vec::len)
    }
}
