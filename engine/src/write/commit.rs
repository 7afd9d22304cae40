//! Commits. Those that arrive while another is being synced share the next sync, and if they are small, a segment.
//!
//! 1. The caller's thread works out any deletes, and holds the turns of their tables to the end.
//! 2. The commit joins the [queue](super::queue), whose leader takes all that wait as one *group*.
//! 3. The group is written as one record. If that fails, each commit is tried alone.
//! 4. Each caller gets its outcome, and its request back to try again with.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_channel::oneshot;

use super::batch::{Batch, Report};
use super::delete::{self, Deletes};
use super::outcome::Commit;
use super::queue::{Lead, Queue};
use super::request::Request;
use crate::engine::Engine;
use crate::error::{Error, Result, invalid};
use crate::storage::Writer;
use crate::storage::manifest::Manifest;

/// A commit that has been made or refused, and what it was made from.
pub(super) struct Ended {
    pub request: Request,
    pub outcome: Result<Commit>,
}

struct Queued {
    request: Request,
    /// An error here counts only if the commit is no repeat, which is known under the writer.
    deletes: Result<Deletes>,
    /// The clock when it was queued.
    now: i64,
    caller: oneshot::Sender<Ended>,
}

#[derive(Default)]
pub(super) struct Commits {
    queue: Queue<Queued>,
    /// The bytes of the raw segments that they have added.
    pub raw_bytes: AtomicU64,
}

impl Commits {
    /// Commits `requests`, together with any that other threads bring meanwhile. If one deletes, it is the only one.
    pub(super) fn make(&self, engine: &Engine, requests: Vec<Request>) -> Vec<Ended> {
        let now = engine.options.now();
        // The span begins before the turns and ends after them, since a subscriber may call into furl.
        let _span = requests.iter().flat_map(Request::deleted_tables).next().map(|table| {
            let name = engine.store.current().tables.get(&table).map(|table| table.schema.def().name.clone());
            tracing::debug_span!("delete", table = name).entered()
        });
        let mut turns = Vec::new();
        let mut queued = Vec::new();
        let mut answers = Vec::new();
        for request in requests {
            let deletes = if request.deletes.is_empty() {
                Ok(Deletes::default())
            } else {
                delete::plan(engine, &request, now).map(|(deletes, turn)| {
                    turns.push(turn);
                    deletes
                })
            };
            let (caller, answer) = oneshot::channel();
            queued.push(Queued { request, deletes, now, caller });
            answers.push(answer);
        }
        self.queue.push(queued);
        answers.into_iter().map(|answer| self.wait_for(engine, answer)).collect()
    }

    fn wait_for(&self, engine: &Engine, answer: oneshot::Receiver<Ended>) -> Ended {
        self.queue.wait_for(answer, |lead| self.write_group(engine, lead)).unwrap_or_else(|_| {
            // The rows went with the thread that panicked, so no retry may seem to succeed.
            let error = engine.store.folder.poison(Error::Panicked("while committing".into()));
            Ended { request: Request::default(), outcome: Err(error) }
        })
    }

    fn write_group(&self, engine: &Engine, lead: &Lead<Queued>) {
        // The writer is taken first, so that the group has all that came while a job had it.
        let writer = engine.store.writer();
        let group = lead.take_all();
        let reports = match writer {
            Ok(mut writer) => {
                // A delete has a record of its own, or a replay beside it could take the place of its correction.
                let runs = group.chunk_by(|a, b| a.request.deletes.is_empty() && b.request.deletes.is_empty());
                runs.flat_map(|run| self.write_together_or_apart(engine, &mut writer, run)).collect()
            }
            Err(error) => fail_all(&group, &error),
        };
        for (queued, report) in group.into_iter().zip(reports) {
            queued.answer(report);
        }
    }

    /// One report for each of `commits`. None fails for another's sake.
    fn write_together_or_apart(&self, engine: &Engine, writer: &mut Writer, commits: &[Queued]) -> Vec<Result<Report>> {
        match self.write_record(engine, writer, commits) {
            Ok(reports) => reports,
            Err(_) if commits.len() > 1 && engine.store.folder.check_healthy().is_ok() => {
                commits.chunks(1).flat_map(|alone| self.write_together_or_apart(engine, writer, alone)).collect()
            }
            Err(error) => fail_all(commits, &error),
        }
    }

    /// An overlap may be with a commit of the same record, so no report counts unless the record is written.
    fn write_record(&self, engine: &Engine, writer: &mut Writer, commits: &[Queued]) -> Result<Vec<Result<Report>>> {
        engine.store.folder.check_healthy()?;
        let mut batch = Batch::new(engine, commits.last().map_or(0, |queued| queued.now));
        for queued in commits {
            batch.add(&queued.request, &queued.deletes)?;
        }
        let record = batch.finish()?;
        for (queued, report) in commits.iter().zip(&record.reports) {
            if let Ok(report) = report {
                check_correction(&queued.request, report.commit)?;
            }
        }
        if !record.edits.is_empty() {
            writer.commit(&record.edits)?;
        }
        self.raw_bytes.fetch_add(record.raw_bytes, Relaxed);
        Ok(record.reports)
    }
}

/// A row that is corrected must not be deleted and then left out.
fn check_correction(request: &Request, commit: Commit) -> Result<()> {
    if request.corrects() && !commit.repeat && commit.stored() < commit.rows {
        invalid!("the correction would have {}; nothing was changed", commit.omissions().join(" and "));
    }
    Ok(())
}

/// The database as it would be if `request` were committed now.
pub(super) fn preview(engine: &Engine, request: &Request, now: i64) -> Result<Manifest> {
    let (deletes, _turn) = delete::plan(engine, request, now)?;
    let mut batch = Batch::new(engine, now);
    let mut manifest = batch.manifest().clone();
    batch.add(request, &Ok(deletes))?;
    let record = batch.finish()?;
    for report in record.reports {
        check_correction(request, report?.commit)?;
    }
    record.edits.iter().try_for_each(|edit| manifest.apply(edit))?;
    Ok(manifest)
}

fn fail_all(commits: &[Queued], error: &Error) -> Vec<Result<Report>> {
    commits.iter().map(|_| Err(error.clone())).collect()
}

impl Queued {
    fn answer(self, report: Result<Report>) {
        // The drafts hold the files of the segments that the commit has freed.
        drop(self.deletes);
        if let Ok(report) = &report {
            for watcher in &self.request.watchers {
                watcher.extend(&report.dropped);
            }
        }
        // The caller is gone only if its thread has panicked.
        let _ = self.caller.send(Ended { request: self.request, outcome: report.map(|report| report.commit) });
    }
}
