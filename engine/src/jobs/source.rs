//! The engine as the scheduler sees it.

use std::sync::Arc;

use furldb_merge::scheduler::Jobs;

use super::board::Board;
use super::job::Job;
use super::pick::{self, Asker};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::storage::manifest::TableId;

/// Unlike a [`Runner`](super::Runner), it does not keep the database open.
pub(super) struct JobSource {
    pub engine: Arc<Engine>,
    pub board: Arc<Board>,
}

impl Jobs for JobSource {
    type Job = Job;
    type Error = Error;
    /// One table, so that its callers never get the failures of another, or all.
    type Focus = Option<TableId>;

    fn now(&self) -> i64 {
        self.engine.options.now()
    }

    fn next(&self, waiting: Option<Self::Focus>, now: i64) -> Option<Job> {
        pick::next(&self.engine, &self.board, waiting.map_or(Asker::Background, Asker::Caller), now)
    }

    fn run(&self, job: Job) -> Result<()> {
        job.run().map(drop)
    }

    fn panicked(&self, message: &str) -> Error {
        self.board.record_failure(Error::Panicked(message.into()))
    }
}
