//! One job: its reservation, its work and its commit.

use std::sync::Arc;
use std::time::Duration;

use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{Lane, LiveRows};

use super::board::{Board, BoardState};
use super::pick::{self, Asker, View, clock_of};
use crate::catalog::SourceId;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::storage::SegmentId;
use crate::storage::manifest::{Edit, Entry, TableId, TableState};
use crate::{seal, settle};

/// The blocks of each input that are read to find where to split a merge by time.
const SAMPLED_BLOCKS: usize = 64;
/// How long a background thread with nothing else to do waits for a table's turn, before it looks for work again.
const TURN_PATIENCE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug)]
pub(super) enum Work {
    RecordClock,
    /// Makes the sealed copies that are missing. It is all done in the table's turn.
    Seal,
    /// [Closes](settle) the rollups with traces that hold up a purge. It is all done in the table's turn.
    Close,
    /// Moves the horizons that a [cap](crate::cap) asks for.
    Cut,
    /// Removes the inputs, which have expired.
    Expire,
    /// Gives the inputs' rows to the sidecars that lack them.
    Cover,
    /// The same, and replaces the inputs by this many segments, split by time and without dead rows.
    Merge {
        outputs: usize,
    },
}

/// What a job does if a delete has changed its inputs while it worked.
#[derive(Clone, Copy, PartialEq)]
enum Overtaken {
    GiveUp,
    /// It does the work again in the table's turn, so that a stream of deletes cannot keep it from ever ending.
    Redo,
}

/// Dropping a job frees its inputs, on error and panic too.
pub(super) struct Job {
    engine: Arc<Engine>,
    board: Arc<Board>,
    /// Without its segments, so that the job keeps only its inputs on disk.
    table: TableState,
    source: SourceId,
    horizon: i64,
    work: Work,
    inputs: Vec<Arc<Entry>>,
    reserved: Vec<SegmentId>,
    pub(super) is_background: bool,
    /// Whether it seals the buckets that it cuts.
    seals: bool,
    has_failed: bool,
}

impl Job {
    /// `state` is that of `board`, which the caller has locked.
    pub(super) fn reserve(
        engine: &Arc<Engine>,
        board: &Arc<Board>,
        state: &mut BoardState,
        view: &View,
        work: Work,
        inputs: Vec<Arc<Entry>>,
    ) -> Self {
        let clock = inputs.is_empty().then_some(clock_of(view.table.id));
        let reserved: Vec<_> = inputs.iter().map(|entry| entry.id).chain(clock).collect();
        state.reserved.extend(reserved.iter().map(|&id| (id, view.table.id)));
        Self {
            engine: engine.clone(),
            board: board.clone(),
            table: view.table.without_segments(),
            source: view.source,
            horizon: view.horizon,
            work,
            inputs,
            reserved,
            is_background: false,
            seals: true,
            has_failed: false,
        }
    }

    pub fn table(&self) -> TableId {
        self.table.id
    }

    /// Does the work and commits it. Returns the segments that it added, none if it was overtaken.
    pub fn run(mut self) -> Result<Vec<SegmentId>> {
        match self.attempt() {
            // Making room comes before being able to correct a bucket.
            Err(error) if error.is_disk_full() && matches!(self.work, Work::Expire) => {
                self.seals = false;
                self.has_failed = false;
                self.attempt()
            }
            outcome => outcome,
        }
    }

    fn attempt(&mut self) -> Result<Vec<SegmentId>> {
        let edits = self.execute()?;
        Ok(self.conclude(edits, Overtaken::Redo)?.unwrap_or_default())
    }

    fn note<T>(&mut self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| match error {
            Error::Cancelled => error,
            _ => {
                self.has_failed = true;
                self.board.record_failure(error)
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
            let sidecars = self.table.schema.sidecars().filter(|_| self.source == SourceId::Raw);
            Edit::Put(
                table,
                self.source,
                Arc::new(Entry { covered_by: sidecars.map(|sidecar| sidecar.id).collect(), ..entry.clone() }),
            )
        };
        let outputs = match self.work {
            Work::RecordClock | Work::Seal | Work::Close | Work::Cut => return Ok(edits),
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
            edits.extend(self.purge_edits()?);
        }
        Ok(edits)
    }

    /// What goes with destroying the inputs' rows before the horizon.
    fn purge_edits(&self) -> Result<Vec<Edit>> {
        let complete_from = self.table.complete_after_purge(self.source, self.horizon);
        let mut edits = vec![Edit::CompleteFrom(self.table.id, self.source, complete_from)];
        if self.source == SourceId::Raw && self.table.schema.def().keep_raw {
            if self.seals {
                let inputs: Vec<_> = self.inputs.iter().map(|entry| &**entry).collect();
                edits.extend(seal::on_purge(&self.engine.producer(), &self.table, &inputs, complete_from)?);
            } else {
                let parts = self.table.schema.rollup_parts().filter(|part| !part.has_traces());
                edits.extend(parts.map(|part| seal::give_up(&self.table, part.id, complete_from)));
            }
        }
        Ok(edits)
    }

    /// Gives each sidecar the rows of the raw inputs that it does not cover, and only those. `merged` holds the rows
    /// of all inputs, if there is such a thing: being one sorted run, it is the cheaper to read.
    fn feed_sidecars(&self, merged: Option<&[Entry]>, edits: &mut Vec<Edit>) -> Result<()> {
        if self.source != SourceId::Raw {
            return Ok(());
        }
        let schema = &self.table.schema;
        let producer = self.engine.producer();
        for sidecar in schema.sidecars() {
            let mut lacking: Vec<&Entry> =
                self.inputs.iter().map(|entry| &**entry).filter(|entry| !entry.is_covered_by(sidecar.id)).collect();
            if let Some(merged) = merged.filter(|_| lacking.len() == self.inputs.len()) {
                lacking = merged.iter().collect();
            }
            let derived = producer.derive(schema, sidecar, &lacking, &Predicate::TRUE)?;
            edits.extend(derived.into_iter().map(|entry| entry.into_edit(self.table.id, sidecar.source())));
            if let Some(part) = sidecar.part {
                edits.extend(seal::add_rows(&producer, &self.table, part, &lacking, self.table.sealed_times(part.id))?);
            }
        }
        Ok(())
    }

    fn merge(&self, outputs: usize) -> Result<Vec<Entry>> {
        let inputs = self.inputs.iter().map(|entry| entry.rows_once()).collect::<Result<Vec<_>>>()?;
        let mut starts = vec![self.horizon];
        starts.extend(self.time_cuts(&inputs, outputs)?.into_iter().filter(|&cut| cut > self.horizon));
        let rows = inputs.iter().map(LiveRows::count).sum::<usize>() / starts.len();
        let mut merged = Vec::new();
        for (at, &start) in starts.iter().enumerate() {
            let keep = self.table.during(Spans::range(start, starts.get(at + 1).copied().unwrap_or(i64::MAX)));
            merged.extend(self.engine.producer().merge(&self.table.schema, self.source, &inputs, &keep, rows)?);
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
    pub fn commit(&mut self, edits: Vec<Edit>) -> Result<bool> {
        self.conclude(edits, Overtaken::GiveUp).map(|added| added.is_some())
    }

    /// Commits, and returns the segments that were added. `None` if nothing was changed.
    fn conclude(&mut self, edits: Vec<Edit>, overtaken: Overtaken) -> Result<Option<Vec<SegmentId>>> {
        let outcome = self.commit_in_turn(edits, overtaken);
        self.engine.store.folder.log_warnings();
        self.note(outcome)
    }

    fn commit_in_turn(&mut self, mut edits: Vec<Edit>, overtaken: Overtaken) -> Result<Option<Vec<SegmentId>>> {
        let engine = &self.engine.clone();
        // The commit would wait too, but in its turn, where it holds up others.
        let wait_for_sync =
            |edits: &[Edit]| edits.iter().filter_map(Edit::entry).try_for_each(|entry| entry.file.wait_for_sync());
        wait_for_sync(&edits)?;
        let mut now = engine.options.now();
        let _turn = loop {
            if !self.is_background {
                break engine.turns.take([self.table.id]);
            }
            if let Some(turn) = engine.turns.take_within(self.table.id, Duration::ZERO) {
                break turn;
            }
            // A long delete has the turn. There may be no other thread to merge the other tables meanwhile.
            if let Some(other) = pick::next(engine, &self.board, Asker::WaitingBackground, now) {
                // Its failure is on the board.
                let _ = other.run();
            } else if let Some(turn) = engine.turns.take_within(self.table.id, TURN_PATIENCE) {
                break turn;
            }
            now = engine.options.now();
        };
        if matches!(self.work, Work::Seal) {
            return engine.make_sealed_copies(&engine.producer(), self.table.id, now).map(|()| Some(Vec::new()));
        }
        if matches!(self.work, Work::Close) {
            return engine.close_series(self.table.id, now).map(|()| Some(Vec::new()));
        }
        if matches!(self.work, Work::Cut) {
            return engine.cut_for_caps(now).map(|()| Some(Vec::new()));
        }
        if overtaken == Overtaken::Redo && self.catch_up_with_deletes() {
            edits.clear();
            edits = self.edits()?;
            wait_for_sync(&edits)?;
        }
        let mut writer = engine.store.writer()?;
        let manifest = writer.manifest();
        let Some(table) = manifest.tables.get(&self.table.id).filter(|table| self.still_fits(table)) else {
            return Ok(None);
        };
        let mut leads_to_room = edits.iter().any(Edit::may_free);
        if table.retentions().is_some() {
            edits.extend(engine.clock_edits(table, now));
            // Purges go on only some time after a leap, or the reading that they go by, is recorded.
            leads_to_room |= edits.iter().any(|edit| match edit {
                Edit::Marks(..) => table.awaits_purge(now),
                edit => matches!(edit, Edit::Leaps(..)),
            });
        }
        writer.commit_as(&edits, leads_to_room)?;
        drop(writer);
        let is_tangled =
            |edit: &Edit| matches!(edit, Edit::Put(_, source, entry) if settle::has_tangles(table, *source, entry));
        if edits.iter().any(is_tangled) {
            edits.extend(engine.untangle(self.table.id)?);
        }
        Ok(Some(edits.iter().filter_map(Edit::entry).map(|entry| entry.id).collect()))
    }

    /// Takes the inputs as they are now. Returns whether they have changed, and there is still work to do on them.
    fn catch_up_with_deletes(&mut self) -> bool {
        let manifest = self.engine.store.current();
        let is_overtaken = |table: &&Arc<TableState>| self.has_same_definition(table) && !self.still_fits(table);
        let Some(table) = manifest.tables.get(&self.table.id).filter(is_overtaken) else { return false };
        let source = table.source(self.source);
        let left: Vec<_> = self.inputs.iter().filter_map(|input| source.find(input.id).cloned()).collect();
        if left.is_empty() {
            return false;
        }
        self.inputs = left;
        true
    }

    fn has_same_definition(&self, table: &TableState) -> bool {
        Arc::ptr_eq(&table.schema, &self.table.schema) && table.rewinds == self.table.rewinds
    }

    fn still_fits(&self, table: &TableState) -> bool {
        let source = table.source(self.source);
        self.has_same_definition(table)
            && self.inputs.iter().all(|input| source.find(input.id).is_some_and(|entry| Arc::ptr_eq(entry, input)))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // Their files must be gone by the time that `compact` sees the job end.
        self.inputs.clear();
        let mut board = self.board.state.lock();
        for &id in &self.reserved {
            board.reserved.remove(&id);
            if self.has_failed || std::thread::panicking() { board.pause(id) } else { _ = board.paused.remove(&id) }
        }
        board.jobs_ended += 1;
        self.board.job_ended.notify_all();
    }
}
