//! Jobs that a caller takes through their two steps.

use std::fmt;
use std::sync::Arc;

use super::Runner;
use super::job::Job;
use super::pick::{self, Asker};
use crate::error::Result;
use crate::storage::manifest::Edit;

/// A job's finished work. The board keeps it, so that a compaction can discard it with all the files that it holds.
pub(super) struct Parked {
    pub job: Job,
    edits: Vec<Edit>,
}

/// A background job whose work is done and not yet visible. See
/// [`Database::start_job`](crate::Database::start_job). Dropping it discards the work.
#[must_use = "the work is discarded unless the job is committed"]
pub struct StartedJob {
    ticket: u64,
    runner: Arc<Runner>,
}

impl StartedJob {
    /// Does the work of the next job, if one is due.
    pub(crate) fn next(runner: &Arc<Runner>) -> Result<Option<Self>> {
        runner.hurry()?;
        let Runner { engine, board, .. } = &**runner;
        let Some(mut job) = pick::next(engine, board, Asker::Caller(None), engine.options.now()) else {
            return Ok(None);
        };
        let edits = job.execute()?;
        Ok(Some(Self { ticket: board.park(Parked { job, edits }), runner: runner.clone() }))
    }

    /// Commits the work. Returns false, having changed nothing, if its inputs have changed since it started, or if its
    /// table has been compacted.
    pub fn commit(self) -> Result<bool> {
        match self.runner.board.unpark(self.ticket) {
            Some(Parked { mut job, edits }) => job.commit(edits),
            None => Ok(false),
        }
    }
}

impl Drop for StartedJob {
    fn drop(&mut self) {
        self.runner.board.unpark(self.ticket);
    }
}

impl fmt::Debug for StartedJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StartedJob").field("database", &self.runner.engine).finish_non_exhaustive()
    }
}
