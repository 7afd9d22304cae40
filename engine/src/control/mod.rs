//! What stops a query, and the account of what it read.

mod memory;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub(crate) use self::memory::WORKING_BYTES;
pub use self::memory::{Memory, Reservation};
use crate::error::{Error, Result};
use crate::words::counted;

/// Cancels the [queries](crate::Query::cancel_with) and [deletes](crate::Transaction::cancel_with) that it was given to,
/// from any thread.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Makes them fail with [`Error::Cancelled`], now or when they start.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Whether [`Self::cancel`] was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// A step over fewer rows than this is over in a moment.
const LONG_STEP_ROWS: usize = 1 << 20;
/// How often a thread that waits for a long step looks whether it should stop.
const CHECKS: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(crate) struct Control {
    pub cancel: Option<Cancel>,
    pub deadline: Option<Instant>,
    pub memory: Memory,
}

impl Control {
    pub fn check(&self) -> Result<()> {
        if self.cancel.as_ref().is_some_and(Cancel::is_cancelled) {
            return Err(Error::Cancelled);
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) { Err(Error::TimedOut) } else { Ok(()) }
    }

    /// Runs a step over this many `rows` that does not check for itself. A long one gets a thread of its own, which is
    /// left to finish alone if the query stops.
    pub fn step<T: Send + 'static>(&self, rows: usize, step: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        if rows < LONG_STEP_ROWS || (self.cancel.is_none() && self.deadline.is_none()) {
            return step();
        }
        let (sender, outcome) = crossbeam::channel::bounded(1);
        let thread = std::thread::Builder::new().name("furl-query".into());
        thread.spawn(move || drop(sender.send(step()))).map_err(Error::io("start a thread for", "a query".as_ref()))?;
        loop {
            match outcome.recv_timeout(CHECKS) {
                Ok(outcome) => return outcome,
                Err(error) if error.is_timeout() => self.check()?,
                Err(_) => return Err(Error::Panicked("in a thread of a query".into())),
            }
        }
    }
}

/// What a query read of one source. A row counts as read each time that its block is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reads {
    /// The rollup or covering index; `None` for raw rows.
    pub source: Option<String>,
    /// Segments of which a block was read.
    pub segments_read: u64,
    /// The source's other segments.
    pub segments_skipped: u64,
    /// Blocks that were read.
    pub blocks_read: u64,
    /// The source's other blocks.
    pub blocks_skipped: u64,
    /// The rows of the blocks that were read.
    pub rows_read: u64,
    /// The source's other rows.
    pub rows_skipped: u64,
    /// The rows that passed the filter.
    pub rows_matched: u64,
}

impl Reads {
    /// What several passes over a table read together.
    pub(super) fn sum(passes: Vec<Vec<Self>>) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for reads in passes.into_iter().flatten() {
            match all.iter_mut().find(|known| known.source == reads.source) {
                Some(known) => *known = known.plus(&reads),
                None => all.push(reads),
            }
        }
        all
    }

    fn plus(&self, other: &Self) -> Self {
        Self {
            source: self.source.clone(),
            segments_read: self.segments_read.max(other.segments_read),
            segments_skipped: self.segments_skipped.min(other.segments_skipped),
            blocks_read: self.blocks_read + other.blocks_read,
            blocks_skipped: self.blocks_skipped.saturating_sub(other.blocks_read),
            rows_read: self.rows_read + other.rows_read,
            rows_skipped: self.rows_skipped.saturating_sub(other.rows_read),
            rows_matched: self.rows_matched + other.rows_matched,
        }
    }
}

/// The running count for one source.
#[derive(Default)]
pub(crate) struct Tally {
    pub name: Option<String>,
    /// All its segments, blocks and rows.
    pub totals: [u64; 3],
    pub segments: AtomicU64,
    pub blocks: AtomicU64,
    pub rows: AtomicU64,
    pub matched: AtomicU64,
}

impl Tally {
    pub fn reads(&self) -> Reads {
        let [segments_read, blocks_read, rows_read, rows_matched] =
            [&self.segments, &self.blocks, &self.rows, &self.matched].map(|count| count.load(Relaxed));
        Reads {
            source: self.name.clone(),
            segments_read,
            segments_skipped: self.totals[0].saturating_sub(segments_read),
            blocks_read,
            blocks_skipped: self.totals[1].saturating_sub(blocks_read),
            rows_read,
            rows_skipped: self.totals[2].saturating_sub(rows_read),
            rows_matched,
        }
    }
}

impl fmt::Display for Reads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Some(name) => write!(f, "{name:?}: ")?,
            None => f.write_str("raw rows: ")?,
        }
        let amounts = |rows, blocks, segments| {
            format!("{}, {}, {}", counted(rows, "row"), counted(blocks, "block"), counted(segments, "segment"))
        };
        let read = amounts(self.rows_read, self.blocks_read, self.segments_read);
        let skipped = amounts(self.rows_skipped, self.blocks_skipped, self.segments_skipped);
        write!(f, "read {read}; matched {}; skipped {skipped}", counted(self.rows_matched, "row"))
    }
}
