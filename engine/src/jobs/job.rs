//! One job: its reservation, its work and its commit.

use std::sync::Arc;

use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{Lane, LiveRows};
use furldb_merge::Merge;

use super::board::BoardState;
use super::pick::{CLOCK, View};
use crate::engine::Engine;
use crate::storage::SegmentId;
use crate::storage::manifest::{Edit, Entry, SourceId, TableState};
use crate::{Error, Result};

/// The blocks of each input that are read to find where to split a merge by time.
const SAMPLED_BLOCKS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(super) enum Work {
    RecordClock,
    /// Removes the inputs, which have expired.
    Expire,
    /// Gives the inputs' rows to the sidecars that lack them.
    Cover,
    /// The same, and replaces the inputs by this many segments, split by time and without dead rows.
    Merge {
        outputs: usize,
    },
}

/// Dropping a job frees its inputs, on error and panic too.
pub(crate) struct Job {
    engine: Arc<Engine>,
    table: Arc<TableState>,
    source: SourceId,
    horizon: i64,
    work: Work,
    inputs: Vec<Arc<Entry>>,
    has_failed: bool,
}

impl Job {
    pub(super) fn reserve(
        engine: &Arc<Engine>,
        board: &mut BoardState,
        view: &View,
        work: Work,
        inputs: Vec<Arc<Entry>>,
    ) -> Self {
        let (engine, table) = (engine.clone(), view.table.clone());
        let job = Self { engine, table, source: view.source, horizon: view.horizon, work, inputs, has_failed: false };
        board.reserved.extend(job.reserved());
        job
    }

    fn reserved(&self) -> impl Iterator<Item = SegmentId> {
        self.inputs.iter().map(|entry| entry.id).chain(self.inputs.is_empty().then_some(CLOCK))
    }

    /// Does the work and commits it. Returns the segments that it added, none if it was overtaken.
    pub fn run(mut self) -> Result<Vec<SegmentId>> {
        let edits = self.execute()?;
        let added = edits.iter().filter_map(Edit::entry).map(|entry| entry.id).collect();
        Ok(if self.commit(edits)? { added } else { Vec::new() })
    }

    fn note<T>(&mut self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| match error {
            Error::Cancelled => error,
            _ => {
                self.has_failed = true;
                self.engine.board.record_failure(error)
            }
        })
    }

    /// Writes the job's segments, and returns the edits that make them visible.
    pub fn execute(&mut self) -> Result<Vec<Edit>> {
        let _span = tracing::debug_span!("merge", table = self.table.schema.def().name, work = ?self.work, inputs = self.inputs.len()).entered();
        let edits = self.engine.store.folder.check_healthy().and_then(|()| self.edits());
        self.note(edits)
    }

    fn edits(&self) -> Result<Vec<Edit>> {
        let (table, mut edits) = (self.table.id, Vec::new());
        let covered = |entry: &Entry| {
            let sidecars = self.table.schema.sidecars.iter().filter(|_| self.source.is_none());
            Edit::Put(
                table,
                self.source,
                Arc::new(Entry { covered_by: sidecars.map(|sidecar| sidecar.id).collect(), ..entry.clone() }),
            )
        };
        let outputs = match self.work {
            Work::RecordClock => return Ok(edits),
            Work::Cover => {
                self.feed_sidecars(None, &mut edits)?;
                edits.extend(self.inputs.iter().map(|entry| covered(entry)));
                return Ok(edits);
            }
            Work::Expire => Vec::new(),
            Work::Merge { outputs } => self.merge(outputs)?,
        };
        let purges = self.inputs.iter().any(|entry| entry.times.0 < self.horizon);
        self.feed_sidecars(Some(&outputs[..]).filter(|_| !purges), &mut edits)?;
        edits.extend(self.inputs.iter().map(|entry| Edit::Remove(table, self.source, entry.id)));
        edits.extend(outputs.iter().map(covered));
        if purges {
            // A table that keeps no raw rows has no horizon but what it has purged.
            let latest = self
                .inputs
                .iter()
                .map(|entry| entry.times.1.saturating_add(1))
                .max()
                .filter(|_| self.horizon == i64::MAX);
            edits.push(Edit::CompleteFrom(table, self.source, latest.unwrap_or(self.horizon)));
        }
        Ok(edits)
    }

    /// Gives each sidecar the rows of the raw inputs that it does not cover, and only those. `merged` holds the rows
    /// of all inputs, if there is such a thing: being one sorted run, it is the cheaper to read.
    fn feed_sidecars(&self, merged: Option<&[Entry]>, edits: &mut Vec<Edit>) -> Result<()> {
        let schema = &self.table.schema;
        for sidecar in schema.sidecars.iter().filter(|_| self.source.is_none()) {
            let mut lacking: Vec<&Entry> =
                self.inputs.iter().map(|entry| &**entry).filter(|entry| !entry.is_covered_by(sidecar.id)).collect();
            if let Some(merged) = merged.filter(|_| lacking.len() == self.inputs.len()) {
                lacking = merged.iter().collect();
            }
            let rows = lacking.into_iter().map(Entry::rows_once).collect::<Result<Vec<_>>>()?;
            let derived = self.engine.derive(schema, sidecar, &rows, &Predicate::TRUE)?;
            edits.extend(derived.into_iter().map(|entry| Edit::Put(self.table.id, Some(sidecar.id), Arc::new(entry))));
        }
        Ok(())
    }

    fn merge(&self, outputs: usize) -> Result<Vec<Entry>> {
        let (schema, inputs) =
            (&self.table.schema, self.inputs.iter().map(|entry| entry.rows_once()).collect::<Result<Vec<_>>>()?);
        let (shape, rollup) = (
            schema.shape_of(self.source),
            self.source.and_then(|id| schema.sidecar(id)).filter(|sidecar| sidecar.folds),
        );
        let states = rollup.map(|rollup| rollup.state_kinds());
        let mut starts = vec![self.horizon];
        starts.extend(self.time_cuts(&inputs, outputs)?.into_iter().filter(|&cut| cut > self.horizon));
        let rows = inputs.iter().map(LiveRows::count).sum::<usize>() / starts.len();
        let mut merged = Vec::new();
        for (at, &start) in starts.iter().enumerate() {
            let times = Spans::range(start, starts.get(at + 1).copied().unwrap_or(i64::MAX));
            let keep =
                if times.as_constant() == Some(true) { Predicate::TRUE } else { Predicate::codes(schema.time, times) };
            merged.extend(self.engine.write_segment(schema, shape, rows, |writer| {
                let merge = Merge { inputs: &inputs, keep: &keep, shape, states: states.as_deref() };
                if merge.run(writer, || self.engine.check_open().is_ok())? { Ok(()) } else { Err(Error::Cancelled) }
            })?);
        }
        Ok(merged)
    }

    /// Ascending times that cut the rows of `inputs` into about equal `parts`.
    fn time_cuts(&self, inputs: &[LiveRows], parts: usize) -> Result<Vec<i64>> {
        let (mut sample, mut lane) = (Vec::new(), Box::<Lane>::default());
        let step = inputs.iter().map(|input| input.segment.blocks()).max().unwrap_or(0) / SAMPLED_BLOCKS + 1;
        for input in inputs.iter().filter(|_| parts > 1) {
            let Some(times) = input.segment.column(self.table.schema.time)? else { continue };
            for block in (0..input.segment.blocks()).step_by(step) {
                times.read(block, None, &mut lane)?;
                sample.extend(lane.codes().iter().step_by(31));
            }
        }
        sample.sort_unstable();
        let mut cuts: Vec<i64> =
            (1..parts).filter_map(|part| sample.get(part * sample.len() / parts).copied()).collect();
        cuts.dedup();
        Ok(cuts)
    }

    /// Returns false, having changed nothing, if the inputs or the definition are no longer as the job found them.
    pub fn commit(mut self, mut edits: Vec<Edit>) -> Result<bool> {
        let commit = || {
            // The commit would wait too, but in its turn, where it holds up others.
            edits.iter().filter_map(Edit::entry).try_for_each(|entry| entry.file.wait_for_sync())?;
            let _structure = self.engine.structure.lock();
            let mut writer = self.engine.store.writer()?;
            let manifest = writer.manifest();
            let Some(table) =
                manifest.tables.get(&self.table.id).filter(|table| Arc::ptr_eq(&table.schema, &self.table.schema))
            else {
                return Ok(false);
            };
            let current = &table.source(self.source).segments;
            if !self.inputs.iter().all(|input| current.iter().any(|entry| Arc::ptr_eq(entry, input))) {
                return Ok(false);
            }
            edits.extend(table.clock_edit(self.engine.options.now()));
            writer.commit(&edits).map(|()| true)
        };
        let outcome = { commit }();
        self.note(outcome)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let mut board = self.engine.board.state.lock();
        for id in self.reserved() {
            board.reserved.remove(&id);
            if self.has_failed || std::thread::panicking() { board.pause(id) } else { _ = board.paused.remove(&id) }
        }
        board.jobs_ended += 1;
        self.engine.board.job_ended.notify_all();
    }
}
