//! Background work: merges, rolling up what merges have left, and expiry.
//!
//! A job reserves its input segments, works from the state in which it found them, and commits only if they and the
//! table's definition are still the same. Otherwise it is thrown away, and picked again later.

mod board;
mod compact;
mod job;
mod pick;
mod started;

use std::sync::Arc;

pub(crate) use board::Board;
use furldb_merge::scheduler::Jobs;
pub(crate) use job::Job;
use pick::Asker;
pub(crate) use pick::backlog;
pub use started::StartedJob;

use crate::engine::Engine;
use crate::storage::manifest::TableId;
use crate::{Error, Result};

/// The engine as the scheduler sees it.
pub(crate) struct EngineJobs(pub Arc<Engine>);

impl Jobs for EngineJobs {
    type Job = Job;
    type Error = Error;
    /// One table, so that its callers never get the failures of another, or all.
    type Focus = Option<TableId>;

    fn now(&self) -> i64 {
        self.0.options.now()
    }

    fn next(&self, waiting: Option<Self::Focus>, now: i64) -> Option<Job> {
        pick::next(&self.0, waiting.map_or(Asker::Background, Asker::Caller), now)
    }

    fn run(&self, job: Job) -> Result<()> {
        job.run().map(drop)
    }

    fn panicked(&self, message: &str) -> Error {
        self.0.board.record_failure(Error::Panicked(message.into()))
    }
}
