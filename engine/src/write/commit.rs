//! Commits. Those that arrive while another is being synced share the next sync, and if they are small, a segment.

use futures_channel::oneshot;
use parking_lot::{Condvar, Mutex};

use super::batch::{Batch, Report};
use super::delete::Deletes;
use super::request::Request;
use crate::engine::Engine;
use crate::error::invalid;
use crate::storage::Writer;
use crate::storage::manifest::TableState;
use crate::words::counted;
use crate::{Error, Result};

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
    /// Those that were dropped because the rows that they might repeat were purged between their append and the commit.
    pub unchecked: u64,
    /// The raw rows that it deleted, not counting those that had expired.
    pub deleted: u64,
    /// Whether its [positions](crate::Transaction::add_positions) were stored already, so that it changed nothing.
    pub repeat: bool,
}

impl Commit {
    /// The rows that it stored.
    pub fn stored(&self) -> u64 {
        if self.repeat { 0 } else { self.rows.saturating_sub(self.too_old + self.duplicates + self.unchecked) }
    }

    /// A line for people about each kind of row that it left out.
    pub fn omissions(&self) -> Vec<String> {
        let kinds = [
            (self.too_old, "older than anything the table keeps"),
            (self.duplicates, "with a repeated event key"),
            (self.unchecked, "too old to be checked against the event key"),
        ];
        let present = kinds.into_iter().filter(|&(rows, _)| rows > 0);
        present.map(|(rows, what)| format!("dropped {} {what}", counted(rows, "row"))).collect()
    }

    pub(super) fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.too_old += other.too_old;
        self.duplicates += other.duplicates;
        self.unchecked += other.unchecked;
        self.deleted += other.deleted;
    }
}

/// A commit that has been made or refused, and what it was made from.
pub(super) struct Ended {
    pub request: Request,
    pub outcome: Result<Commit>,
}

struct Queued {
    request: Request,
    deletes: Result<Deletes>,
    /// The clock when it was queued.
    now: i64,
    ended: oneshot::Sender<Ended>,
}

#[derive(Default)]
struct QueueState {
    waiting: Vec<Queued>,
    /// Whether some thread is writing a group.
    has_leader: bool,
}

#[derive(Default)]
pub(crate) struct CommitQueue {
    state: Mutex<QueueState>,
    group_done: Condvar,
}

/// Lets the next thread write a group, also after a panic.
struct Lead<'a>(&'a CommitQueue);

impl Drop for Lead<'_> {
    fn drop(&mut self) {
        self.0.state.lock().has_leader = false;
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
    /// Commits `requests`, together with any that other threads bring meanwhile. If one deletes, it is the only one.
    pub(super) fn commit(&self, requests: Vec<Request>) -> Vec<Ended> {
        let now = self.options.now();
        let deleted_tables: Vec<_> = requests.iter().flat_map(Request::deleted_tables).collect();
        let _span = deleted_tables.first().map(|table| {
            let name = self.store.current().tables.get(table).map(|table| table.schema.def().name.clone());
            tracing::debug_span!("delete", table = name).entered()
        });
        // A delete is worked out on one state, so nothing else may remove rows of its tables until it is made.
        self.turns.during(deleted_tables, || {
            let queue = |request: Request| {
                let (ended, receiver) = oneshot::channel();
                (Queued { deletes: self.plan_deletes(&request.deletes, now), request, now, ended }, receiver)
            };
            let (queued, receivers): (Vec<_>, Vec<_>) = requests.into_iter().map(queue).unzip();
            self.commits.state.lock().waiting.extend(queued);
            receivers.into_iter().map(|receiver| self.await_end(receiver)).collect()
        })
    }

    /// Waits for another thread to write the group that has this commit, or writes it.
    fn await_end(&self, mut receiver: oneshot::Receiver<Ended>) -> Ended {
        loop {
            let mut state = self.commits.state.lock();
            match receiver.try_recv() {
                Ok(Some(ended)) => return ended,
                Ok(None) if state.has_leader => self.commits.group_done.wait(&mut state),
                Ok(None) => {
                    state.has_leader = true;
                    drop(state);
                    let _lead = Lead(&self.commits);
                    let writer = self.store.writer();
                    let group = std::mem::take(&mut self.commits.state.lock().waiting);
                    self.write_group(writer, group);
                }
                Err(oneshot::Canceled) => {
                    // The rows went with the thread that panicked, so no retry may seem to succeed.
                    let outcome = Err(self.store.folder.poison(Error::Panicked("while committing".into())));
                    return Ended { request: Request::default(), outcome };
                }
            }
        }
    }

    fn write_group(&self, writer: Result<Writer>, group: Vec<Queued>) {
        let reports = match writer {
            Ok(mut writer) => {
                // A delete has a record of its own, or a replay beside it could take the place of its correction.
                let parts = group.chunk_by(|a, b| a.request.deletes.is_empty() && b.request.deletes.is_empty());
                parts.flat_map(|part| self.write_together_or_apart(&mut writer, part)).collect::<Vec<_>>()
            }
            Err(error) => group.iter().map(|_| Err(error.clone())).collect(),
        };
        for (Queued { request, ended, .. }, report) in group.into_iter().zip(reports) {
            if let Ok(report) = &report {
                request.watchers.iter().for_each(|watcher| watcher.extend(&report.dropped));
            }
            // The receiver is gone only if its thread has panicked.
            let _ = ended.send(Ended { request, outcome: report.map(|report| report.commit) });
        }
    }

    /// If the group cannot be written as one, each commit is tried alone, so that none fails for another's sake.
    fn write_together_or_apart(&self, writer: &mut Writer, group: &[Queued]) -> Vec<Result<Report>> {
        match self.write_record(writer, group) {
            Ok(reports) => reports,
            Err(_) if group.len() > 1 && self.store.folder.check_healthy().is_ok() => {
                group.chunks(1).flat_map(|alone| self.write_together_or_apart(writer, alone)).collect()
            }
            Err(error) => group.iter().map(|_| Err(error.clone())).collect(),
        }
    }

    /// An overlap may be with a commit of the same group, so no outcome counts unless the record is written.
    fn write_record(&self, writer: &mut Writer, group: &[Queued]) -> Result<Vec<Result<Report>>> {
        self.store.folder.check_healthy()?;
        let mut batch = Batch::new(self, group.last().map_or(0, |queued| queued.now));
        for queued in group {
            batch.add(&queued.request, &queued.deletes)?;
        }
        let (edits, reports) = batch.finish()?;
        if !edits.is_empty() {
            writer.commit(&edits)?;
        }
        Ok(reports)
    }
}
