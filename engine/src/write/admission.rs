//! Where commits enter: past the back-pressure of merges, and on to the queue.

use std::time::{Duration, Instant};

use super::commit::Ended;
use super::request::Request;
use crate::storage::manifest::TableId;
use crate::{Database, Error, Result, jobs, limits};

impl Database {
    /// Commits each of `requests`. If one deletes, it is the only one.
    pub(super) fn commit_all(&self, requests: Vec<Request>) -> Vec<Ended> {
        let engine = self.engine();
        let ended = engine.commits.make(engine, requests);
        engine.board.note_commit();
        if let Ok(scheduler) = self.scheduler() {
            scheduler.wake();
        }
        engine.store.folder.log_warnings();
        ended
    }

    /// Holds a writer back while `table` has too many segments that await merging.
    pub(crate) fn wait_for_room(&self, table: TableId, deadline: Option<Instant>) -> Result<()> {
        let engine = self.engine();
        loop {
            let (seen, manifest) = (engine.board.jobs_ended(), engine.store.current());
            let Some(table) = manifest
                .tables
                .get(&table)
                .filter(|table| jobs::backlog(table, &engine.options) > limits::BACKLOG_SEGMENTS)
            else {
                return Ok(());
            };
            let busy = || Error::Busy(table.schema.def().name.clone());
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(busy());
            }
            // A writer that may wait does a job itself, and so learns if jobs are failing.
            if deadline.is_none() || !engine.options.background {
                match self.scheduler()?.run_one(Some(table.id)) {
                    Some(outcome) => outcome?,
                    None if engine.board.is_busy() && engine.options.background => {
                        _ = engine.board.wait_for_job(seen, Instant::now() + Duration::from_secs(1))
                    }
                    None => return Ok(()),
                }
            } else if deadline.is_some_and(|deadline| !engine.board.wait_for_job(seen, deadline)) {
                return Err(busy());
            }
        }
    }
}
