//! Full compaction, which a caller waits for.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use furldb_codecs::Shape;
use furldb_merge::policy;
use furldb_merge::scheduler::Jobs;

use super::Runner;
use super::job::{Job, Work};
use super::pick::{View, clock_of, lacks_index};
use crate::error::Result;
use crate::execute::in_parallel;
use crate::storage::SegmentId;
use crate::storage::manifest::{Entry, TableId};

/// How long to wait for another job to give up a segment, before looking again whether it has only been parked.
const JOB_PATIENCE: Duration = Duration::from_millis(100);

/// Whether a segment holds a column, or an index, that was dropped.
fn has_leftovers(entry: &Entry, shape: &Shape) -> bool {
    entry.file.segment().is_ok_and(|segment| {
        segment.columns().any(|stored| {
            let id = stored.owner().unwrap_or(stored.id());
            let Some(column) = shape.columns.iter().find(|column| column.id == id) else { return true };
            let wanted = stored.field().map_or_else(|| column.indexes.clone(), |field| column.indexes_of(field));
            stored.indexes().any(|(kind, _)| !kind.is_unasked() && !wanted.contains(&kind))
        })
    })
}

/// A merge to run.
struct Rewrite {
    inputs: Vec<Arc<Entry>>,
    outputs: usize,
}

/// Where a rewrite stands.
#[derive(Clone, Copy)]
struct Round {
    is_first: bool,
    /// Segments with this id or a greater one were written since it began, so they have no row that was deleted before.
    newer: u64,
}

/// The merges that leave as few segments as their greatest size allows, with nothing dead in them.
fn compaction(view: &View, round: Round) -> Vec<Rewrite> {
    let shape = view.table.schema.shape_of(view.source);
    let is_dirty = |entry: &Entry| {
        (entry.deleted.is_some() && entry.id.0 < round.newer)
            || entry.times.0 < view.horizon
            || lacks_index(entry, view.table, view.source)
            || has_leftovers(entry, shape)
    };
    let has_time = shape.columns.iter().any(|column| column.id == view.table.schema.time);
    let candidates: Vec<_> = view.free.iter().map(|entry| entry.candidate()).collect();
    let picks = policy::compaction_round(&candidates, &view.limits, round.is_first && has_time).into_iter();
    let rewrites = picks.map(|pick| Rewrite {
        inputs: pick.inputs.iter().map(|&at| view.free[at].clone()).collect(),
        outputs: pick.outputs,
    });
    rewrites.filter(|rewrite| rewrite.inputs.len() > 1 || is_dirty(&rewrite.inputs[0])).collect()
}

/// Compacts what a table holds when this is called. What other threads commit meanwhile is left to the background.
pub(crate) fn compact(runner: &Runner, table: TableId) -> Result<()> {
    runner.writable()?;
    runner.board.discard_parked(table);
    runner.run_until_idle(Some(table))?;
    rewrite(runner, table)?;
    // The manifest file still has the bytes of the small segments that are gone.
    runner.engine.store.writer()?.checkpoint()
}

/// Runs the merges of a [`compaction`] for each source, round after round, until none is left. It sees every segment
/// that the table has now, and those made from them; where another job has one that it wants, this waits.
fn rewrite(runner: &Runner, table: TableId) -> Result<()> {
    let Runner { engine, board, .. } = runner;
    let now = engine.options.now();
    let newer = engine.store.next_id();
    let mut made = HashSet::new();
    let mut round = Round { is_first: true, newer };
    loop {
        let mut locked = board.state.lock();
        let Some(state) = engine.store.current().tables.get(&table).cloned() else { return Ok(()) };
        let is_included = |id: SegmentId| id.0 < newer || made.contains(&id);
        let mut jobs = Vec::new();
        // A segment that a delete has emptied is in no manifest, and stays on disk while a job has it.
        let is_emptied = |id: SegmentId| state.sources().all(|(_, source)| source.find(id).is_none());
        let mut older = locked.reserved.iter().filter(|&(id, of)| *of == table && id.0 < newer);
        let mut is_blocked = older.any(|(&id, _)| id != clock_of(table) && is_emptied(id));
        for (source, _) in state.sources() {
            let view = View::new(engine, &state, source, now, is_included);
            for Rewrite { inputs, outputs } in compaction(&view, round) {
                if inputs.iter().any(|input| locked.reserved.contains_key(&input.id)) {
                    is_blocked = true;
                } else {
                    jobs.push(Job::reserve(engine, board, &mut locked, &view, Work::Merge { outputs }, inputs));
                }
            }
        }
        let seen = locked.jobs_ended;
        drop((locked, state));
        if !jobs.is_empty() {
            let run = |job: Job| runner.source().caught(|| job.run());
            made.extend(in_parallel(engine.options.merge_threads(), jobs, run)?.concat());
            round.is_first = false;
            runner.run_until_idle(Some(table))?;
        } else if is_blocked {
            board.discard_parked(table);
            board.wait_for_job(seen, Instant::now() + JOB_PATIENCE);
        } else {
            return Ok(());
        }
    }
}
