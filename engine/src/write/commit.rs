//! Commits. Those that arrive while another is being synced share the next sync, and if they are small, a segment.

use std::ops::Range;

use futures_channel::oneshot;
use parking_lot::{Condvar, Mutex};

use super::batch::Batch;
use super::pending::Pending;
use crate::engine::Engine;
use crate::error::invalid;
use crate::storage::Writer;
use crate::storage::manifest::{Edit, TableId, TableState};
use crate::{Error, Filter, Result};

/// What a commit did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Commit {
    /// The rows that it was given.
    pub rows: u64,
    /// Those of them that are older than anything the table keeps, which no query sees.
    pub too_old: u64,
    /// The others of them that were dropped as repeats of an [event key](crate::TableDef::event_key).
    pub duplicates: u64,
    /// The raw rows that it deleted, not counting those that had expired.
    pub deleted: u64,
    /// Whether its [positions](crate::Transaction::add_positions) were stored already, so that it changed nothing.
    pub repeat: bool,
}

/// A transaction that is ready to commit.
pub(crate) struct Request {
    pub(super) tables: Vec<Pending>,
    pub(super) deletes: Vec<(TableId, Filter)>,
    pub(super) positions: Vec<(String, Range<u64>)>,
}

struct Queued {
    request: Request,
    /// What its deletes do, and how many raw rows they take.
    deletion: Result<(Vec<Edit>, u64)>,
    outcome: oneshot::Sender<Result<Commit>>,
}

#[derive(Default)]
pub(crate) struct CommitQueue {
    /// The commits that wait, and whether some thread is writing a group.
    state: Mutex<(Vec<Queued>, bool)>,
    group_done: Condvar,
}

/// Lets the next thread write a group, also after a panic.
struct Lead<'a>(&'a CommitQueue);

impl Drop for Lead<'_> {
    fn drop(&mut self) {
        self.0.state.lock().1 = false;
        self.0.group_done.notify_all();
    }
}

pub(super) fn check_accepts_rows(table: &TableState) -> Result<()> {
    let def = table.schema.def();
    if !def.keep_raw && def.rollups.is_empty() {
        invalid!(
            "table {:?} keeps no raw rows and has no rollup, so it would keep nothing; add a rollup first",
            def.name
        );
    }
    Ok(())
}

impl Engine {
    /// Commits `requests`, together with any that other threads bring meanwhile, and returns the outcome of each.
    pub fn commit(&self, requests: Vec<Request>) -> Vec<Result<Commit>> {
        // A delete is worked out on one state, so it is alone in its turn and nothing else may remove rows meanwhile.
        if requests.len() > 1 && requests.iter().any(|request| !request.deletes.is_empty()) {
            return requests.into_iter().flat_map(|request| self.commit(vec![request])).collect();
        }
        let _structure = requests.iter().any(|request| !request.deletes.is_empty()).then(|| self.structure.lock());
        let queue = |request: Request| {
            let (outcome, receiver) = oneshot::channel();
            (Queued { deletion: self.plan_deletes(&request.deletes), request, outcome }, receiver)
        };
        let (queued, receivers): (Vec<_>, Vec<_>) = requests.into_iter().map(queue).unzip();
        self.commits.state.lock().0.extend(queued);
        receivers.into_iter().map(|receiver| self.await_outcome(receiver)).collect()
    }

    /// Waits for another thread to write the group that has this commit, or writes it.
    fn await_outcome(&self, mut receiver: oneshot::Receiver<Result<Commit>>) -> Result<Commit> {
        loop {
            let mut state = self.commits.state.lock();
            if let Some(outcome) = receiver.try_recv().map_err(|_| Error::Panicked("while committing".into()))? {
                return outcome;
            }
            if state.1 {
                self.commits.group_done.wait(&mut state);
                continue;
            }
            state.1 = true;
            drop(state);
            let _lead = Lead(&self.commits);
            let writer = self.store.writer();
            let group = std::mem::take(&mut self.commits.state.lock().0);
            self.write_group(writer, group);
        }
    }

    fn write_group(&self, writer: Result<Writer>, group: Vec<Queued>) {
        let (mut batch, mut senders) = (Batch::new(self), Vec::new());
        for queued in group {
            batch.add(queued.request, queued.deletion);
            senders.push(queued.outcome);
        }
        let written = writer.and_then(|mut writer| match batch.finish()? {
            edits if edits.is_empty() => Ok(()),
            edits => writer.commit(&edits),
        });
        for (outcome, sender) in std::mem::take(&mut batch.outcomes).into_iter().zip(senders) {
            // An overlap may be with a commit of this group, whose position counts only if that is written. The receiver
            // is gone only if its thread has panicked.
            let _ = sender.send(written.clone().and(outcome));
        }
    }
}
