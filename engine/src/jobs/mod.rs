//! Background work: merges, rolling up what merges have left, and expiry.
//!
//! A job reserves its input segments, works from the state in which it found them, and commits only if they and the
//! table's definition are still the same. Otherwise it is thrown away, and picked again later.

mod board;
mod compact;
mod job;
mod pick;

use std::sync::Arc;

pub(crate) use board::Board;
use furldb_merge::scheduler::Jobs;
pub(crate) use job::Job;
pub(crate) use pick::backlog;

use crate::engine::Engine;
use crate::storage::manifest::{Edit, TableId};
use crate::{Database, Error, Result};

/// The engine as the scheduler sees it.
pub(crate) struct EngineJobs(pub Arc<Engine>);

impl Jobs for EngineJobs {
    type Job = Job;
    type Error = Error;
    /// One table, so that its callers never get the failures of another, or all.
    type Focus = Option<TableId>;

    fn next(&self, waiting: Option<Self::Focus>) -> Option<Job> {
        pick::next(&self.0, waiting.is_some(), waiting.flatten())
    }

    fn run(&self, job: Job) -> Result<()> {
        job.run().map(drop)
    }

    fn panicked(&self, message: &str) -> Error {
        self.0.board.record_failure(Error::Panicked(message.into()))
    }
}

/// A background job whose work is done and not yet visible. See [`Database::start_job`]. Dropping it discards the work.
#[must_use = "the work is discarded unless the job is committed"]
pub struct StartedJob {
    pub(crate) edits: Vec<Edit>,
    pub(crate) job: Job,
    /// Last, so that discarded files go while the database is still locked.
    pub(crate) _database: Database,
}

impl StartedJob {
    /// Commits the work. Returns false, having changed nothing, if its inputs have changed since it started.
    pub fn commit(self) -> Result<bool> {
        self.job.commit(self.edits)
    }
}
