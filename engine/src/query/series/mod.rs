//! Increases and time-weighted averages, which depend on the samples before and after a group's own.
//!
//! The query's own aggregate only holds a place for each: sums that nothing feeds. Their totals are worked out apart, as a
//! partial with the same keys, and folded into it.
//!
//! 1. [`traces`] reads a trace for each series and group in each segment, and the nearest sample on either side.
//! 2. [`untangle`] replaces the traces that overlap by their single samples.
//! 3. [`stitch`] adds what lies between each trace and the next.

mod stitch;
mod traces;
mod untangle;

use std::ops::Range;

use furldb_codecs::calendar::Buckets;
use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::value::code_to_float;
use furldb_codecs::{Column, ColumnType, Expression};
use furldb_merge::fold::fold_again;
use furldb_merge::{Finished, Frame, Measure, Reading, State};

use self::traces::Tracer;
use super::bind::{Bound, Output, Times};
use super::runner::Runner;
use crate::catalog::{Need, Schema};
use crate::define::Metric;
use crate::define::metric::Function;
use crate::error::{Error, Result, invalid};
use crate::plan::Demand;

/// One metric of a query that follows series.
pub(super) struct SeriesMetric {
    metric: Metric,
    measure: Measure,
    trace: Need,
    /// The rows whose steps count, beyond those that the query takes.
    filter: Predicate,
    /// The sum of its totals. A mean also has that of the time covered, and the count of the group's rows.
    pub needs: Vec<usize>,
    per: Option<Per>,
}

/// The time that a rate is divided by.
enum Per {
    /// The bucket of the key at this place.
    Bucket(usize, Buckets),
    Micros(u64),
}

/// Which buckets a value that is held for long gives its area to.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    /// Those in which the query has a group.
    OwnGroups,
    /// All, since other databases may have such groups.
    AllBuckets,
}

impl SeriesMetric {
    fn is_mean(&self) -> bool {
        matches!(self.measure, Measure::Area(_))
    }

    /// Its result, from the `columns` of its needs.
    pub fn read(&self, partial: &Frame, columns: &[&Column]) -> furldb_codecs::Result<Finished> {
        let sum = State::Sum(self.measure.total_type());
        let float = |column: &Column, row| column.get(row).map(code_to_float);
        if self.is_mean() {
            let covered = |row| float(columns[1], row).filter(|&micros| micros > 0.0);
            return Ok(Finished::floats(partial.rows, |row| Some(float(columns[0], row)? / covered(row)?)));
        }
        let Some(per) = &self.per else { return sum.finish(Reading::Value, columns) };
        let ones = Column::from(vec![1; partial.rows]);
        let totals = sum.finish(Reading::Mean, &[columns, &[&ones]].concat())?;
        let micros = |row: usize| match per {
            Per::Bucket(key, buckets) => {
                partial.columns[*key].get(row).map(|start| buckets.next(start).abs_diff(start))
            }
            Per::Micros(micros) => Some(*micros),
        };
        Ok(Finished::floats(partial.rows, |row| Some(float(totals.columns()[0], row)? / (micros(row)? as f64 / 1e6))))
    }
}

impl Bound {
    pub(super) fn add_series(&mut self, schema: &Schema, metric: &Metric) -> Result<()> {
        schema.series()?;
        let trace = schema.bind_state(&schema.bind_metric(metric)?.states[0])?;
        let State::Trace(measure) = trace.state else { invalid!("{metric} follows no series") };
        let unfed = |of| Need::of(State::Sum(of), vec![Expression::constant(None)]);
        let first = self.demand.needs.len();
        self.demand.needs.push(unfed(measure.total_type()));
        if let Measure::Area(_) = measure {
            self.demand.needs.extend([unfed(ColumnType::Float64), Need::of(State::Count, Vec::new())]);
        }
        self.outputs.push((metric.name(), Output::Series(self.series.len())));
        self.series.push(SeriesMetric {
            metric: metric.clone(),
            measure,
            trace,
            filter: schema.bind_filter(metric.filter.as_ref())?,
            needs: (first..self.demand.needs.len()).collect(),
            per: None,
        });
        Ok(())
    }

    /// Fails unless its series metrics suit the rest of the query, which allows these `times`.
    pub(super) fn check_series(&mut self, schema: &Schema, times: Range<i64>) -> Result<()> {
        let is_time = |column| column == schema.time;
        let keys = &self.demand.keys;
        for series in &mut self.series {
            let metric = &series.metric;
            if keys.len() > self.groups {
                invalid!("{metric} cannot be in one query with an exact distinct count");
            }
            let others =
                Times::of(&Predicate::all([self.demand.predicate.clone(), series.filter.clone()]), schema.time).others;
            let reads_time = others.find_column(&is_time).is_some()
                || keys.iter().any(|key| key.buckets.is_none() && key.value.find_column(&is_time).is_some());
            if series.is_mean() && reads_time {
                invalid!(
                    "{metric} holds values between rows, so its query can use the time only in buckets and plain ranges"
                );
            }
            if metric.function == Function::Rate {
                let buckets = keys.iter().enumerate().filter_map(|(place, key)| Some((place, key.buckets.clone()?)));
                series.per = Some(match buckets.min_by_key(|(_, buckets)| buckets.typical_micros()) {
                    Some((key, buckets)) => Per::Bucket(key, buckets),
                    None if times.start > i64::MIN && times.end < i64::MAX => {
                        Per::Micros(times.end.abs_diff(times.start))
                    }
                    None => invalid!("{metric} needs a bucket of the time, or a time range with a start and an end"),
                });
            }
        }
        Ok(())
    }

    /// A value that is held across a bucket makes no group there by itself.
    pub(super) fn without_groups_of_no_rows(&self, partial: Frame) -> Frame {
        let Some(mean) = self.series.iter().find(|series| series.is_mean() && self.groups > 0) else { return partial };
        let counts = &partial.columns[self.starts(self.groups)[mean.needs[2]]];
        partial.filter(|row| counts.get(row).is_some())
    }

    /// What its series metrics need of a source, to explain that.
    pub(super) fn series_demands(&self, schema: &Schema) -> Vec<Demand> {
        let demand = |series| Tracer::new(schema, self, series).ok().map(|tracer| tracer.whole_demand());
        self.series.iter().filter_map(demand).collect()
    }
}

impl Runner<'_> {
    /// The query's `partial`, with the totals of its series metrics.
    pub fn add_series_totals(&self, bound: &Bound, partial: Frame, reach: Reach) -> Result<Frame> {
        let keys = bound.demand.keys.len();
        let starts = bound.starts(keys);
        let mut parts = Vec::new();
        for series in &bound.series {
            let tracer = Tracer::new(&self.table.schema, bound, series)?;
            let own_groups = matches!(reach, Reach::OwnGroups).then_some(&partial);
            let mut ranges: Vec<_> = tracer.times.ranges().map(|(first, last)| first..last.saturating_add(1)).collect();
            while let Some(range) = ranges.pop() {
                let totals = match tracer.read(self, range.clone()) {
                    Err(error @ Error::OutOfMemory(_)) => {
                        ranges.extend(self.halves(&range).ok_or(error)?);
                        continue;
                    }
                    traces => stitch::totals(&tracer, &traces?, range, own_groups, &self.control)?,
                };
                let mut part =
                    Frame { columns: vec![Column::of_nulls(totals.rows); starts[bound.demand.needs.len()]], ..totals };
                let places = (0..keys).chain(starts[series.needs[0]]..);
                places.zip(totals.columns).for_each(|(place, column)| part.columns[place] = column);
                parts.push(part);
                parts = vec![fold_again(parts, keys, &bound.states())?];
            }
        }
        parts.push(partial);
        Ok(fold_again(parts, keys, &bound.states())?)
    }

    /// Two ranges that make up `range`, each with some of the table's times. They cut no bucket of a rollup with traces.
    fn halves(&self, range: &Range<i64>) -> Option<[Range<i64>; 2]> {
        let (first, last) = self.table.extent().and(&Spans::range(range.start, range.end)).ranges().next()?;
        let timings = self.table.schema.series_parts().map(|part| &part.rollup.timing);
        let middle = timings.fold(first.midpoint(last + 1), |time, timing| timing.floor(time));
        (middle > first).then_some([range.start..middle, middle..range.end])
    }

    /// A hash of each series that this database has for the query. Steps are right only if no other has it too.
    pub fn series_census(&self, bound: &Bound) -> Result<Vec<u8>> {
        let mut hashes = Vec::new();
        for series in &bound.series {
            hashes.extend(Tracer::new(&self.table.schema, bound, series)?.census(self)?);
        }
        hashes.sort_unstable();
        hashes.dedup();
        Ok(hashes.into_iter().flat_map(u64::to_le_bytes).collect())
    }
}
