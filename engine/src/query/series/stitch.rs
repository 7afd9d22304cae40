//! Gives each group the totals of its traces, and of what lies between those and their neighbours.

use std::ops::Range;

use furldb_codecs::calendar::Buckets;
use furldb_codecs::{Column, ColumnType};
use furldb_merge::{Amount, Frame, Sample};

use super::traces::Tracer;
use crate::control::{Control, Reservation, WORKING_BYTES};
use crate::error::Result;

/// A part of one group's total.
struct Share {
    /// The trace that has the group's keys.
    row: u32,
    /// A time in the group's buckets.
    time: i64,
    amount: Amount,
    micros: i64,
}

struct Stitcher<'a> {
    tracer: &'a Tracer<'a>,
    traces: &'a Frame,
    range: Range<i64>,
    buckets: Vec<&'a Buckets>,
    /// If given, only buckets that start at these times, of the first of `buckets`, have groups.
    starts: Option<Vec<i64>>,
    shares: Vec<Share>,
    held: Reservation,
}

/// The query's keys and then the sums of the metric's needs, for the `traces` in `range`. A key may come more than once.
/// `own_groups` is the query's partial, if no other groups are of interest.
pub(super) fn totals(
    tracer: &Tracer,
    traces: &Frame,
    range: Range<i64>,
    own_groups: Option<&Frame>,
    control: &Control,
) -> Result<Frame> {
    let buckets_of = |&place: &usize| tracer.demand.keys[place].buckets.as_ref();
    let first_bucket = tracer.places.iter().position(|place| buckets_of(place).is_some());
    let starts = own_groups.zip(first_bucket).map(|(groups, key)| {
        let mut starts = groups.columns[key].codes.clone();
        starts.sort_unstable();
        starts.dedup();
        starts
    });
    let buckets = tracer.places.iter().filter_map(buckets_of).collect();
    let mut stitcher =
        Stitcher { tracer, traces, range, buckets, starts, shares: Vec::new(), held: control.memory.reserve() };
    for series in tracer.in_order(traces).chunk_by(|&left, &right| traces.are_alike(0..tracer.series_keys, left, right))
    {
        control.check()?;
        stitcher.add_series(series)?;
    }

    let shares = stitcher.shares;
    let rows: Vec<_> = shares.iter().map(|share| share.row).collect();
    let key = |place: &usize| match buckets_of(place) {
        Some(buckets) => {
            let mut starts: Vec<_> = shares.iter().map(|share| share.time).collect();
            buckets.floor_all(&mut starts);
            Column::from(starts)
        }
        None => traces.columns[*place].take(&rows),
    };
    let mut columns: Vec<_> = tracer.places.iter().map(key).collect();
    columns.extend(Amount::columns(shares.iter().map(|share| share.amount), tracer.series.measure.total_type()));
    if tracer.series.is_mean() {
        let covered = shares.iter().map(|share| Amount { exact: 0, float: share.micros as f64 });
        columns.extend(Amount::columns(covered, ColumnType::Float64));
    }
    Ok(Frame { columns, rows: shares.len() })
}

impl Stitcher<'_> {
    fn passes(&self, row: u32) -> bool {
        self.tracer.passing.is_none_or(|key| self.traces.columns[key].get(row as usize).is_some())
    }

    /// `rows` are the traces of one series, in order.
    fn add_series(&mut self, rows: &[u32]) -> Result<()> {
        let measure = self.tracer.series.measure;
        let is_mean = self.tracer.series.is_mean();
        let mut before: Option<(u32, Sample)> = None;
        for &row in rows {
            let trace = self.tracer.trace_at(self.traces, row);
            let mut total = trace.total.filter(|_| trace.samples > 1);
            match before {
                Some((earlier, sample)) if is_mean => self.hold(earlier, sample, trace.first.time)?,
                Some((_, sample)) => total = Some(total.unwrap_or_default() + measure.between(sample, trace.first)),
                None => {}
            }
            if let Some(amount) = total.filter(|_| self.range.contains(&trace.first.time) && self.passes(row)) {
                self.shares.push(Share {
                    row,
                    time: trace.first.time,
                    amount,
                    micros: trace.last.time - trace.first.time,
                });
            }
            before = Some((row, trace.last));
        }
        Ok(())
    }

    /// Holds the last `sample` of a trace until a time, and cuts that at each bucket.
    fn hold(&mut self, row: u32, sample: Sample, until: i64) -> Result<()> {
        let mut time = sample.time.max(self.range.start);
        let until = until.min(self.range.end);
        while time < until && self.passes(row) {
            if let (Some(starts), Some(buckets)) = (&self.starts, self.buckets.first()) {
                let start = buckets.floor(time);
                time = starts
                    .get(starts.partition_point(|&other| other < start))
                    .map_or(until, |&next| next.clamp(time, until));
            }
            let end = self.buckets.iter().fold(until, |end, buckets| end.min(buckets.next(time)));
            let amount = self.tracer.series.measure.between(Sample { time, ..sample }, Sample { time: end, ..sample });
            if end > time {
                self.shares.push(Share { row, time, amount, micros: end - time });
            }
            self.held.hold(WORKING_BYTES * self.shares.capacity() * size_of::<Share>())?;
            time = end;
        }
        Ok(())
    }
}
