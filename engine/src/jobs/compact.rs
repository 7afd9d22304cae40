//! Full compaction: as few segments as their greatest size allows, with nothing dead in them.

use std::collections::HashSet;
use std::sync::Arc;

use furldb_codecs::Shape;
use furldb_merge::policy;
use furldb_merge::scheduler::Jobs;

use super::EngineJobs;
use super::job::{Job, Work};
use super::pick::{View, lacks_index};
use crate::engine::Engine;
use crate::execute::in_parallel;
use crate::storage::SegmentId;
use crate::storage::manifest::{Entry, TableId};
use crate::{Database, Result};

/// Whether a segment holds a column, or an index, that was dropped.
fn has_leftovers(entry: &Entry, shape: &Shape) -> bool {
    entry.file.segment().is_ok_and(|segment| {
        segment.columns().any(|stored| match shape.columns.iter().find(|column| column.id == stored.id()) {
            Some(column) => stored.indexes().any(|(kind, _)| !kind.is_unasked() && !column.indexes.contains(&kind)),
            None => true,
        })
    })
}

/// Reserves the merges of one round, among the segments that `is_included` accepts.
fn round(
    engine: &Arc<Engine>,
    table: TableId,
    now: i64,
    untangle: bool,
    is_included: impl Fn(SegmentId) -> bool,
) -> Vec<Job> {
    let mut board = engine.board.state.lock();
    let (manifest, mut jobs) = (engine.store.current(), Vec::new());
    let Some(table) = manifest.tables.get(&table) else { return jobs };
    for (source, _) in table.sources() {
        let view = View::new(engine, table, source, now, |id| is_included(id) && !board.reserved.contains(&id));
        let shape = table.schema.shape_of(source);
        let is_dirty = |entry: &Entry| {
            entry.deleted.is_some()
                || entry.times.0 < view.horizon
                || lacks_index(entry, shape)
                || has_leftovers(entry, shape)
        };
        let has_time = shape.columns.iter().any(|column| column.id == table.schema.time);
        let candidates: Vec<_> = view.free.iter().map(|entry| entry.candidate()).collect();
        for pick in policy::compaction_round(&candidates, &view.limits, untangle && has_time) {
            let inputs: Vec<_> = pick.inputs.iter().map(|&at| view.free[at].clone()).collect();
            if inputs.len() > 1 || is_dirty(&inputs[0]) {
                jobs.push(Job::reserve(engine, &mut board, &view, Work::Merge { outputs: pick.outputs }, inputs));
            }
        }
    }
    jobs
}

impl Database {
    /// Compacts what a table holds when this is called. What other threads commit meanwhile is left to the background.
    pub(crate) fn compact_table(&self, table: TableId) -> Result<()> {
        self.eager_scheduler()?.run_until_idle(Some(table))?;
        let engine = self.engine();
        let (now, newer, mut made) = (engine.options.now(), engine.store.next_id(), HashSet::new());
        for untangle in [true].into_iter().chain(std::iter::repeat(false)) {
            let jobs = round(engine, table, now, untangle, |id| id.0 < newer || made.contains(&id));
            if jobs.is_empty() {
                break;
            }
            let run = |job: Job| EngineJobs(engine.clone()).caught(|| job.run());
            made.extend(in_parallel(engine.options.merge_threads(), jobs, run)?.concat());
            self.eager_scheduler()?.run_until_idle(Some(table))?;
        }
        // The manifest file still has the bytes of the small segments that are gone.
        engine.store.writer()?.checkpoint()
    }
}
