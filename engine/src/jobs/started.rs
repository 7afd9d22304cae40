//! Jobs that a caller takes through their two steps.

use std::fmt;

use super::Job;
use super::pick::{self, Asker};
use crate::storage::manifest::Edit;
use crate::{Database, Result};

/// A job's finished work. The board keeps it, so that a compaction can discard it with all the files that it holds.
pub(super) struct Parked {
    pub job: Job,
    edits: Vec<Edit>,
}

/// A background job whose work is done and not yet visible. See [`Database::start_job`]. Dropping it discards the work.
#[must_use = "the work is discarded unless the job is committed"]
pub struct StartedJob {
    ticket: u64,
    database: Database,
}

impl Database {
    /// Does the work of the next background job on this thread, if one is due, and leaves it to be committed. This is
    /// for driving a database that has [no threads of its own](crate::Options::background_merges) step by step.
    pub fn start_job(&self) -> Result<Option<StartedJob>> {
        self.eager_scheduler()?;
        let engine = self.engine();
        let Some(mut job) = pick::next(engine, Asker::Caller(None), engine.options.now()) else { return Ok(None) };
        let edits = job.execute()?;
        let ticket = engine.board.park(Parked { job, edits });
        Ok(Some(StartedJob { ticket, database: self.clone() }))
    }
}

impl StartedJob {
    /// Commits the work. Returns false, having changed nothing, if its inputs have changed since it started, or if its
    /// table has been compacted.
    pub fn commit(self) -> Result<bool> {
        match self.database.engine().board.unpark(self.ticket) {
            Some(Parked { mut job, edits }) => job.commit(edits),
            None => Ok(false),
        }
    }
}

impl Drop for StartedJob {
    fn drop(&mut self) {
        self.database.engine().board.unpark(self.ticket);
    }
}

impl fmt::Debug for StartedJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StartedJob").field("database", &self.database).finish_non_exhaustive()
    }
}
