//! Runs an engine's jobs, on threads of its own and on those of callers that wait for them.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use furldb_merge::scheduler::Scheduler;

use super::board::Board;
use super::pick::backlog;
use super::source::JobSource;
use crate::cap::Cap;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::limits;
use crate::storage::manifest::TableId;
use crate::storage::mappings;

/// How long a writer waits for others' jobs, before it looks again for one that it can do itself.
const JOB_PATIENCE: Duration = Duration::from_secs(1);

/// The database is open for as long as this lives. Dropping it gives up the jobs under way, and closes the store.
pub(crate) struct Runner {
    pub engine: Arc<Engine>,
    pub board: Arc<Board>,
    /// Started with the first write.
    scheduler: OnceLock<Result<Scheduler<JobSource>>>,
}

impl Runner {
    pub fn new(engine: Engine) -> Self {
        Self { engine: Arc::new(engine), board: Arc::default(), scheduler: OnceLock::new() }
    }

    /// The engine, once it holds the write lock and its jobs are being run.
    pub fn writable(&self) -> Result<&Arc<Engine>> {
        self.scheduler().map(|_| &self.engine)
    }

    pub(super) fn source(&self) -> JobSource {
        JobSource { engine: self.engine.clone(), board: self.board.clone() }
    }

    fn scheduler(&self) -> Result<&Scheduler<JobSource>> {
        self.engine.store.start_writing()?;
        let start = || {
            let options = &self.engine.options;
            let threads = if options.background { options.merge_threads().div_ceil(2) } else { 0 };
            Scheduler::start(self.source(), threads).map_err(Error::io("start", Path::new("a thread for merges")))
        };
        self.scheduler.get_or_init(start).as_ref().map_err(Error::clone)
    }

    /// Says that there may be new work.
    pub fn wake(&self) {
        if let Some(Ok(scheduler)) = self.scheduler.get() {
            scheduler.wake();
        }
    }

    pub fn note_commit(&self) {
        self.board.note_commit();
        self.wake();
    }

    /// Makes all work on what is committed so far due at once, for callers that wait.
    pub(super) fn hurry(&self) -> Result<()> {
        self.board.be_eager_below(self.writable()?.store.next_id());
        self.wake();
        Ok(())
    }

    /// Runs the jobs of one table or of all, on this thread too, until none is due.
    pub fn run_until_idle(&self, table: Option<TableId>) -> Result<()> {
        self.hurry()?;
        self.scheduler()?.run_until_idle(table)
    }

    /// Holds a writer back while a cap over `table` is full, and fails if no job can change that.
    fn wait_for_cap(&self, table: TableId, deadline: Option<Instant>) -> Result<()> {
        // One job for each commit keeps pace with the writer, and does not make it wait for a whole backfill.
        let is_behind = |cap: &Cap| cap.covers(table) && cap.could_fill();
        let behind = self.engine.store.current().caps().find(is_behind).map(|cap| cap.owner());
        if let Some(owner) = behind {
            self.scheduler()?.run_one(owner).transpose()?;
        }
        loop {
            let seen = self.board.jobs_ended();
            let manifest = self.engine.store.current();
            let full = manifest.caps().find(|cap| cap.covers(table) && cap.is_full());
            let Some((owner, refusal)) = full.map(|cap| (cap.owner(), cap.refusal())) else { return Ok(()) };
            let name = manifest.tables.get(&table).map(|table| table.schema.def().name.clone());
            let tables: Vec<_> = manifest.tables.keys().copied().collect();
            // It would keep on disk what the jobs free.
            drop(manifest);
            match self.scheduler()?.run_one(owner) {
                Some(outcome) => outcome?,
                None if self.board.is_busy() => {
                    tables.into_iter().for_each(|table| self.board.discard_parked(table));
                    self.board.wait_for_job(seen, deadline.unwrap_or_else(|| Instant::now() + JOB_PATIENCE));
                }
                None if self.board.jobs_ended() == seen => return Err(refusal),
                None => {}
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(Error::Busy(name.unwrap_or_default()));
            }
        }
    }

    /// Holds a writer back while `table` has no room under a cap, or too many segments that await merging.
    pub fn wait_for_room(&self, table: TableId, deadline: Option<Instant>) -> Result<()> {
        self.wait_for_cap(table, deadline)?;
        let options = &self.engine.options;
        loop {
            let seen = self.board.jobs_ended();
            let Some(state) = self.engine.store.current().tables.get(&table).cloned() else { return Ok(()) };
            if backlog(&state, options) <= limits::BACKLOG_SEGMENTS {
                return Ok(());
            }
            match deadline {
                Some(deadline) if Instant::now() >= deadline => {
                    return Err(Error::Busy(state.schema.def().name.clone()));
                }
                Some(deadline) if options.background => {
                    if !self.board.wait_for_job(seen, deadline) {
                        return Err(Error::Busy(state.schema.def().name.clone()));
                    }
                }
                // A writer that may wait does a job itself, and so learns if jobs are failing.
                _ => match self.scheduler()?.run_one(Some(table)) {
                    Some(outcome) => outcome?,
                    None if self.board.is_busy() && options.background => {
                        self.board.wait_for_job(seen, Instant::now() + JOB_PATIENCE);
                    }
                    None => return Ok(()),
                },
            }
        }
    }

    /// Fails if the final checkpoint could not be written.
    pub fn close(&mut self) -> Result<()> {
        self.engine.is_closing.store(true, Relaxed);
        self.scheduler.take();
        // Snapshots may outlive the lock, and the next writer does not know of them.
        if Arc::strong_count(&self.engine) > 1 {
            mappings::hold_newest(&self.engine.store.current());
        }
        let outcome = self.engine.store.close();
        self.engine.store.folder.log_warnings();
        outcome
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::warn!(%error, "the database closed without a checkpoint; all commits are still durable");
        }
    }
}
