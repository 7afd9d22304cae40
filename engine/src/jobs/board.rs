//! Which segments jobs are working on, and which jobs have failed.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::started::Parked;
use crate::error::Error;
use crate::storage::SegmentId;
use crate::storage::manifest::TableId;

/// After a failure, a job's inputs are left alone for twice as long as the last time, within these bounds.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Board {
    pub(super) state: Mutex<BoardState>,
    /// Signalled whenever a job ends, for writers that wait for room.
    pub(super) job_ended: Condvar,
    /// Apart from `state`, so that no commit waits while a job is being picked.
    pub(super) last_commit: Mutex<Option<Instant>>,
    parked: Mutex<HashMap<u64, Parked>>,
    next_ticket: AtomicU64,
}

#[derive(Default)]
pub(super) struct BoardState {
    /// The inputs of the jobs under way, and their tables.
    pub reserved: HashMap<SegmentId, TableId>,
    /// When each input of a failed job may be tried again, and how long its pause is.
    pub paused: HashMap<SegmentId, (Instant, Duration)>,
    /// Segments with a lesser id were there when a caller last asked for all work to be done.
    pub eager_below: u64,
    pub failures: u64,
    pub last_failure: Option<Error>,
    pub jobs_ended: u64,
}

impl BoardState {
    pub fn pause(&mut self, id: SegmentId) {
        let pause = self.paused.get(&id).map_or(FIRST_PAUSE, |&(_, last)| (2 * last).min(LONGEST_PAUSE));
        self.paused.insert(id, (Instant::now() + pause, pause));
    }
}

impl Board {
    pub fn note_commit(&self) {
        *self.last_commit.lock() = Some(Instant::now());
    }

    /// Keeps a job's work until the result is given to [`Self::unpark`].
    pub(super) fn park(&self, work: Parked) -> u64 {
        let ticket = self.next_ticket.fetch_add(1, Relaxed);
        self.parked.lock().insert(ticket, work);
        ticket
    }

    pub(super) fn unpark(&self, ticket: u64) -> Option<Parked> {
        self.parked.lock().remove(&ticket)
    }

    pub(super) fn discard_parked(&self, table: TableId) {
        let discarded: Vec<_> = self.parked.lock().extract_if(|_, parked| parked.job.table() == table).collect();
        drop(discarded);
    }

    /// Makes eager picks take all that is due for segments with an id below `id`. Later ones wait as usual, so that
    /// a caller is not kept waiting for ever by other threads' commits.
    pub fn be_eager_below(&self, id: u64) {
        let mut state = self.state.lock();
        state.eager_below = state.eager_below.max(id);
    }

    pub fn record_failure(&self, error: Error) -> Error {
        tracing::error!(%error, "a background job failed");
        let mut state = self.state.lock();
        (state.failures, state.last_failure) = (state.failures + 1, Some(error.clone()));
        error
    }

    /// How many jobs have failed, and the latest one's error.
    pub fn failures(&self) -> (u64, Option<Error>) {
        let state = self.state.lock();
        (state.failures, state.last_failure.clone())
    }

    pub fn jobs_ended(&self) -> u64 {
        self.state.lock().jobs_ended
    }

    /// Waits until more than `seen` jobs have ended. Returns false if `deadline` passes first.
    pub fn wait_for_job(&self, seen: u64, deadline: Instant) -> bool {
        !self.job_ended.wait_while_until(&mut self.state.lock(), |state| state.jobs_ended == seen, deadline).timed_out()
    }

    /// Whether any job is under way.
    pub fn is_busy(&self) -> bool {
        !self.state.lock().reserved.is_empty()
    }
}
