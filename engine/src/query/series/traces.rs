//! Reads the traces that a series metric is made of.

use std::ops::Range;

use furldb_codecs::expression::Typed;
use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::sketch::BloomFilter;
use furldb_codecs::{Column, ColumnId, ColumnType, Expression, tuple};
use furldb_merge::fold::{GroupKey, regroup};
use furldb_merge::{Edge, Frame, Sample, State, Trace, sorted_rows};

use super::SeriesMetric;
use crate::catalog::{Need, Schema, SourceId};
use crate::error::{Error, Result};
use crate::execute::without;
use crate::plan::{Demand, Route};
use crate::query::bind::{Bound, Times};
use crate::query::runner::Runner;
use crate::timestamp::Timestamp;

/// How one metric of a query reads its series. Its *traces* are frames of its demand's keys, and then a [`Trace`].
pub(super) struct Tracer<'a> {
    pub series: &'a SeriesMetric,
    pub time: ColumnId,
    /// For all times. Its keys are the columns of the series, and then what else the query tells apart. It takes whole
    /// series, since a row that the query leaves out is still the sample before the next.
    pub demand: Demand,
    pub key_types: Vec<ColumnType>,
    /// How many of the keys are those columns.
    pub series_keys: usize,
    /// The place among the keys of each of the query's.
    pub places: Vec<usize>,
    /// The place of a key that is not NULL in the rows that the query takes, unless it takes all of a series.
    pub passing: Option<usize>,
    pub times: Spans<i64>,
}

impl<'a> Tracer<'a> {
    pub fn new(schema: &Schema, bound: &Bound, series: &'a SeriesMetric) -> Result<Self> {
        let columns = schema.series()?;
        let Times { spans, others } =
            Times::of(&Predicate::all([bound.demand.predicate.clone(), series.filter.clone()]), schema.time);
        let is_other = |read: ColumnId| columns.iter().all(|column| column.expression != read);
        let (of_series, of_rows): (Vec<_>, Vec<_>) =
            others.conjuncts().iter().cloned().partition(|condition| condition.find_column(&is_other).is_none());
        let mut tracer = Self {
            series,
            time: schema.time,
            demand: Demand {
                predicate: Predicate::all(of_series),
                keys: columns.iter().map(|column| GroupKey::of(column.expression.clone())).collect(),
                needs: vec![series.trace.clone()],
                ..bound.demand.clone()
            },
            key_types: columns.iter().map(|column| column.of).collect(),
            series_keys: columns.len(),
            places: Vec::new(),
            passing: None,
            times: spans,
        };
        let passes = (!of_rows.is_empty()).then(|| Predicate::all(of_rows));
        for (key, &of) in bound.demand.keys.iter().zip(&bound.key_types) {
            let mut key = key.clone();
            if let Some(passes) = passes.clone().filter(|_| key.value.can_fail()) {
                key.value = only_where(passes, Typed::any(key.value, of))?;
            }
            let place = tracer.place_of(key, of);
            tracer.places.push(place);
        }
        if let Some(passes) = passes {
            let flag = only_where(passes, Typed::literal(&true.into())?)?;
            tracer.passing = Some(tracer.place_of(GroupKey::of(flag), ColumnType::Boolean));
        }
        Ok(tracer)
    }

    fn place_of(&mut self, key: GroupKey, of: ColumnType) -> usize {
        self.demand.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.demand.keys.push(key);
            self.key_types.push(of);
            self.key_types.len() - 1
        })
    }

    pub fn keys(&self) -> usize {
        self.demand.keys.len()
    }

    /// The columns of its traces.
    pub fn width(&self) -> usize {
        self.keys() + self.series.trace.state.layouts().len()
    }

    #[inline]
    pub fn trace_at(&self, traces: &Frame, row: u32) -> Trace {
        Trace::read(self.series.measure, |column| traces.columns[self.keys() + column].codes[row as usize])
    }

    /// The rows of `traces` by series, and then in the order of their samples. Equal samples go by their keys.
    pub fn in_order(&self, traces: &Frame) -> Vec<u32> {
        let ends = self.keys()..self.keys() + Trace::COUNT;
        let order = (0..self.series_keys).chain(ends).chain(self.series_keys..self.keys());
        let order: Vec<_> = order.map(|place| (&traces.columns[place], Default::default())).collect();
        sorted_rows(&order, traces.rows, usize::MAX)
    }

    pub fn whole_demand(&self) -> Demand {
        let times = Predicate::codes(self.time, self.times.clone());
        let times = if self.times.as_constant() == Some(true) { Predicate::TRUE } else { times };
        Demand { predicate: Predicate::all([self.demand.predicate.clone(), times]), ..self.demand.clone() }
    }

    /// The traces in `range`, of which none overlaps another, and the nearest samples outside it that bear on them.
    pub fn read(&self, runner: &Runner, range: Range<i64>) -> Result<Frame> {
        let table = runner.table;
        let demand = self.demand.during(table, &self.demand.predicate, Spans::range(range.start, range.end));
        let tasks = Route::plan(table, &demand, runner.now)?.tasks(table, &demand)?;
        let mut traces = self.untangled(runner, self.fold_apart(runner, tasks)?)?;
        for (edge, times) in [(Edge::Latest, i64::MIN..range.start), (Edge::Earliest, range.end..i64::MAX)] {
            let is_needed = edge == Edge::Latest || self.series.is_mean();
            if is_needed && !table.extent().and(&Spans::range(times.start, times.end)).is_empty() {
                let neighbours = self.neighbours(runner, &traces, edge, times)?;
                traces = Frame::concat(vec![traces, neighbours], self.width())?;
            }
        }
        Ok(traces)
    }

    /// The last sample of each series at `times` before the traces, or the first at times after them.
    fn neighbours(&self, runner: &Runner, traces: &Frame, edge: Edge, times: Range<i64>) -> Result<Frame> {
        // A value from before the range is held into it, under its own keys, even if its series has no sample there.
        let is_held = edge == Edge::Latest && self.series.is_mean();
        let is_kept =
            |&place: &usize| place < self.series_keys || (is_held && self.demand.keys[place].buckets.is_none());
        let kept: Vec<_> = (0..self.keys()).filter(is_kept).collect();
        let sought = (!is_held).then(|| regroup(traces, &kept, &[], &[])).transpose()?;
        let found = self.nearest(runner, &kept, edge, times.clone(), sought)?;
        if kept.len() > self.series_keys {
            self.check_holds_are_known(runner, found.select(0..self.series_keys), times.end)?;
        }

        let (times, codes) = (&found.columns[kept.len()], &found.columns[kept.len() + 1]);
        let single = |row: usize| {
            let sample = Sample { time: times.codes[row], code: codes.codes[row] };
            Trace { first: sample, last: sample, samples: 1, total: Some(Default::default()) }
        };
        let mut columns = vec![Column::of_nulls(found.rows); self.keys()];
        for (&place, column) in kept.iter().zip(&found.columns) {
            columns[place] = column.clone();
        }
        columns.extend(Trace::columns(&Vec::from_iter((0..found.rows).map(single)), self.series.measure));
        Ok(Frame { columns, rows: found.rows })
    }

    /// Fails if a series holds a value past `start` that only a rollup has, which does not say what group it counts for.
    /// The others are the `known` ones.
    fn check_holds_are_known(&self, runner: &Runner, known: Frame, start: i64) -> Result<()> {
        if runner.table.horizon(SourceId::Raw, runner.now) == i64::MIN {
            return Ok(());
        }
        let series: Vec<_> = (0..self.series_keys).collect();
        let earlier = self.nearest(runner, &series, Edge::Latest, i64::MIN..start, None)?;
        let lost = without(&earlier.select(series.clone()), known)?;
        let later = self.nearest(runner, &series, Edge::Earliest, start..i64::MAX, Some(lost.clone()))?;
        if without(&lost, later.select(series))?.rows < lost.rows {
            return Err(Error::Expired(format!(
                "{} needs the raw row before {} of a series, which is gone; group and filter only by the series, or ask for later times",
                self.series.metric,
                Timestamp::from_micros(start)
            )));
        }
        Ok(())
    }

    /// The sample nearest to `edge` among `times`, for each combination of the keys at the places `kept`. It looks as far
    /// back as anything that keeps such samples does.
    fn nearest(
        &self,
        runner: &Runner,
        kept: &[usize],
        edge: Edge,
        times: Range<i64>,
        sought: Option<Frame>,
    ) -> Result<Frame> {
        let table = runner.table;
        let of = self.series.measure.value_type();
        let state = if edge == Edge::Latest { State::Last(of) } else { State::First(of) };
        let samples = Demand {
            keys: kept.iter().map(|&place| self.demand.keys[place].clone()).collect(),
            needs: vec![Need { state, ..self.series.trace.clone() }],
            ..self.demand.clone()
        };
        let key_types: Vec<_> = kept.iter().map(|&place| self.key_types[place]).collect();
        let from =
            |start: i64| samples.during(table, &samples.predicate, Spans::range(start.max(times.start), times.end));
        let horizons = samples.horizons(table, runner.now);
        let found = match runner.nearest(&from(horizons[0]), edge, key_types.clone(), sought.clone()) {
            // A bucket that the range cuts has lost some raw rows. Those that are left may have all that is sought.
            Err(error @ Error::Expired(_)) => {
                let mut recent = from(table.horizon(SourceId::Raw, runner.now));
                recent.in_full = false;
                let found = runner.nearest(&recent, edge, key_types, sought.clone())?;
                let found = found.filter(|row| found.columns[kept.len()].get(row).is_some());
                match sought {
                    Some(sought) if without(&sought, found.select(0..kept.len()))?.rows == 0 => found,
                    _ => return Err(error),
                }
            }
            found => found?,
        };
        Ok(found.filter(|row| found.columns[kept.len()].get(row).is_some()))
    }

    /// A hash of each series that has a sample.
    pub fn census(&self, runner: &Runner) -> Result<Vec<u64>> {
        let series: Vec<_> = (0..self.series_keys).collect();
        let found = self.nearest(runner, &series, Edge::Latest, i64::MIN..i64::MAX, None)?;
        let rows = tuple::Rows::new(found.select(series).columns)?;
        let hash = |row| {
            let mut key = Vec::new();
            rows.push_row(row, &mut key);
            BloomFilter::hash(&key)
        };
        Ok((0..found.rows).map(hash).collect())
    }
}

fn only_where(rows: Predicate, value: Typed) -> Result<Expression> {
    let null = Typed::any(Expression::constant(None), value.of);
    Ok(Typed::case(vec![(rows, value)], null)?.expression)
}
