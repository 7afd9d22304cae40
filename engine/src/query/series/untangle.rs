//! Folds each segment into traces of its own, and replaces those that overlap by single samples from the raw rows.

use furldb_codecs::filter::{Predicate, Spans};
use furldb_merge::fold::{Folder, GroupKey, SegmentFold};
use furldb_merge::{Frame, Trace};
use parking_lot::Mutex;

use super::traces::Tracer;
use crate::catalog::RowSet;
use crate::control::WORKING_BYTES;
use crate::error::{Error, Result};
use crate::execute::{Open, Reader, Work, in_parallel};
use crate::plan::{Demand, Route, Task, Tasks};
use crate::query::runner::Runner;
use crate::timestamp::Timestamp;

/// The most memory for the samples that a thread has gathered and not yet made traces of.
const GATHERED_BYTES: usize = 4 << 20;

/// Traces of one series that overlap, or one that is tangled. The series has no other sample from `first` to `last`.
struct Knot {
    /// Places in the order of the traces.
    places: std::ops::Range<usize>,
    first: i64,
    last: i64,
    samples: u64,
}

impl Tracer<'_> {
    /// The traces of each of `tasks`. Those of different segments, or of different rows of a rollup, are not folded: a
    /// sample that lies between them would tangle them. Keys past the tracer's own only keep traces apart.
    pub fn fold_apart(&self, runner: &Runner, tasks: Tasks) -> Result<Frame> {
        let control = &runner.control;
        let held = Mutex::new(control.memory.reserve());
        let open = |task: &Task| {
            let mut keys = task.keys.to_vec();
            keys.extend(task.timing.buckets().map(|_| GroupKey::of(self.time)));
            let plan = SegmentFold::new(
                task.rows()?,
                &task.predicate,
                runner.use_indexes,
                &keys,
                &task.feeds,
                GATHERED_BYTES,
            )?;
            Ok(plan.and_then(|plan| Open::new(task, plan.scan, plan.blocks, plan.fold)))
        };
        let keep = |mut traces: Frame| {
            let states = traces.columns.len() - (self.width() - self.keys());
            traces.columns.drain(self.keys()..states);
            let traces = traces.filter(|row| traces.columns[self.keys()].get(row).is_some());
            let held = &mut *held.lock();
            held.try_resize(held.bytes() + WORKING_BYTES * traces.heap_bytes())?;
            Ok::<_, Error>(traces)
        };
        let fold = |task: Task| {
            let work = Work::new(Tasks { list: vec![task], sources: tasks.sources.clone() }, control.clone());
            let (mut reader, mut frames) = (Reader::default(), Vec::new());
            while let Some(open) = work.next(open)? {
                let mut folder = Folder::new(&open.prepared)?;
                let most_bytes = GATHERED_BYTES + open.prepared.dense_bytes().unwrap_or(0);
                while let Some(rows) = reader.next(&work, &open, |_| true)? {
                    folder.add(reader.lanes(), rows)?;
                    if folder.heap_bytes() > most_bytes {
                        frames.push(keep(folder.take()?)?);
                    }
                }
                frames.push(keep(folder.take()?)?);
            }
            runner.note(work.reads());
            Ok(frames)
        };
        let frames = in_parallel(runner.threads_for(&tasks), tasks.list.clone(), fold)?;
        Ok(Frame::concat(frames.concat(), self.width())?)
    }

    fn knots(&self, traces: &Frame, order: &[u32]) -> Vec<Knot> {
        let mut knots = Vec::new();
        let mut start = 0;
        while start < order.len() {
            let trace = self.trace_at(traces, order[start]);
            let mut knot = Knot {
                places: start..start + 1,
                first: trace.first.time,
                last: trace.last.time,
                samples: trace.samples,
            };
            let in_series = |&&row: &&u32| traces.are_alike(0..self.series_keys, row, order[start]);
            for next in order[start + 1..].iter().take_while(in_series).map(|&row| self.trace_at(traces, row)) {
                if next.first.time > knot.last {
                    break;
                }
                knot.places.end += 1;
                knot.last = knot.last.max(next.last.time);
                knot.samples = knot.samples.saturating_add(next.samples);
            }
            start = knot.places.end;
            if knot.places.len() > 1 || trace.total.is_none() {
                knots.push(knot);
            }
        }
        knots
    }

    /// The same samples, in traces of which none overlaps another.
    pub fn untangled(&self, runner: &Runner, traces: Frame) -> Result<Frame> {
        let order = self.in_order(&traces);
        let knots = self.knots(&traces, &order);
        if knots.is_empty() {
            return Ok(traces);
        }
        let firsts: Vec<_> = knots.iter().map(|knot| order[knot.places.start]).collect();
        let samples = self.samples_of(runner, &knots, traces.select(0..self.series_keys).take(&firsts))?;

        // Once both have the same codes, the samples of a knot are one stretch of those in order.
        let count = traces.rows;
        let both = Frame::concat(vec![traces, samples], self.width())?;
        let sorted: Vec<_> = self.in_order(&both).into_iter().filter(|&row| row as usize >= count).collect();
        let series_of = |row: u32| both.columns[..self.series_keys].iter().map(move |column| column.get(row as usize));
        let times = &both.columns[self.keys() + Trace::FIRST].codes;
        let mut kept = Vec::new();
        let mut next = 0;
        for (knot, &first) in knots.iter().zip(&firsts) {
            let up_to = |time: i64| {
                sorted.partition_point(|&row| {
                    series_of(row).cmp(series_of(first)).then(times[row as usize].cmp(&time)).is_lt()
                })
            };
            let own = &sorted[up_to(knot.first)..up_to(knot.last.saturating_add(1))];
            if own.iter().map(|&row| self.trace_at(&both, row).samples).sum::<u64>() != knot.samples {
                let time = Timestamp::from_micros(knot.last);
                let metric = &self.series.metric;
                return Err(Error::Expired(format!(
                    "{metric} needs raw rows up to {time}, which are gone; ask for later times"
                )));
            }
            kept.extend(&order[next..knot.places.start]);
            kept.extend(own);
            next = knot.places.end;
        }
        kept.extend(&order[next..]);
        Ok(both.take(&kept))
    }

    /// A trace for each different sample of the `knots`, which are of these `series`, and perhaps for other samples.
    fn samples_of(&self, runner: &Runner, knots: &[Knot], series: Frame) -> Result<Frame> {
        let mut ranges: Vec<_> = knots.iter().map(|knot| knot.first..knot.last.saturating_add(1)).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        let times = Spans::from_cuts(false, ranges.into_iter().flat_map(|range| [range.start, range.end]));
        let columns: Vec<_> = self.demand.keys[..self.series_keys].iter().map(|key| key.value.clone()).collect();
        let of_series = RowSet::new(series, self.key_types[..self.series_keys].to_vec())?.may_hold(&columns)?;
        let mut demand =
            Demand { predicate: Predicate::all([self.demand.predicate.clone(), of_series]), ..self.demand.clone() };
        demand.keys.extend(self.series.trace.inputs.iter().cloned().map(GroupKey::of));
        self.fold_apart(runner, Route::of_raw_rows(times).tasks(runner.table, &demand)?)
    }
}
