//! Rows that are committed on an interval, for callers that do not wait for each.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use crossbeam::channel::{self, RecvTimeoutError, Sender};
use furldb_codecs::Value;
use parking_lot::{Condvar, Mutex, MutexGuard, ReentrantMutex};
use serde::Serialize;

use super::intake::Intake;
use super::transaction::SLICE_ROWS;
use super::{Commit, DroppedRows, Transaction};
use crate::error::{Error, Result, invalid};
use crate::rows::import::Incoming;
use crate::rows::serialize::row_values;
use crate::storage::manifest::TableState;

/// After a failed commit, the next waits at least this many times as long as that took: it encodes every row again.
const RETRY_PAUSE_FACTOR: u32 = 4;

/// Takes rows from any number of threads, and commits them on an interval. See
/// [`Database::appender`](crate::Database::appender).
///
/// A row is not durable, and no query sees it, until the next commit. If that fails, as on a full disk, the rows are
/// kept for the one after. Once they would fill the memory budget, new rows are refused with the same error. Dropping the
/// appender commits the rest, but can only log a failure: [`Self::close`] returns it.
///
/// Adding a row never waits for a commit, and runs none of the caller's code under a lock, so a `tracing` layer can
/// feed an appender.
pub struct Appender {
    shared: Arc<Shared>,
    /// The thread ends when the sender is dropped.
    timer: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Shared {
    state: Mutex<State>,
    spill_ended: Condvar,
    /// Held through a commit, and taken before `state`. A subscriber to that commit's spans may flush.
    committing: ReentrantMutex<()>,
    intake: Arc<Intake>,
}

struct State {
    open: Transaction,
    /// A ticket for each thread that has taken rows out of `open` to spill them, and will bring them back.
    spills: BTreeSet<u64>,
    /// What they have brought back. It stays out of `open`, where a later spill would take it away from a flush.
    spilled: Vec<Transaction>,
    next_ticket: u64,
    /// Why rows that fill the budget cannot be written. No more are taken meanwhile.
    stalled: Option<Error>,
    /// The same for each table whose rows can be spilled but not committed, and would fill the budget by themselves.
    stalled_tables: HashMap<String, Error>,
    /// The rows that were given up since the caller was last told.
    lost: Option<Loss>,
    totals: Commit,
}

struct Loss {
    rows: u64,
    first_cause: Error,
}

impl State {
    /// Takes the rows so far, and leaves room for more.
    fn take(&mut self) -> Transaction {
        let next = self.open.fork();
        std::mem::replace(&mut self.open, next)
    }

    fn give_up(&mut self, rows: u64, cause: Error) {
        self.lost.get_or_insert(Loss { rows: 0, first_cause: cause }).rows += rows;
    }

    fn report_loss(&mut self) -> Result<()> {
        self.lost.take().map_or(Ok(()), |loss| Err(Error::Lost { rows: loss.rows, cause: Arc::new(loss.first_cause) }))
    }
}

fn caught<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::Panicked("in an appender".into())))
}

impl Shared {
    /// Adds rows of `table` with `push`, which is given the open transaction and must run none of the caller's code.
    fn add(&self, table: &str, push: impl FnOnce(&mut Transaction) -> Result<()>) -> Result<()> {
        let mut state = self.state.lock();
        if let Some(error) = state.stalled.as_ref().or_else(|| state.stalled_tables.get(table)) {
            return Err(error.clone());
        }
        push(&mut state.open)?;
        if state.open.must_spill() {
            let mut full = state.take();
            let ticket = state.next_ticket;
            state.next_ticket += 1;
            state.spills.insert(ticket);
            let spilled = MutexGuard::unlocked(&mut state, || caught(|| full.spill_untraced()));
            state.spilled.push(full);
            state.stalled = spilled.err().or(state.stalled.take());
            state.spills.remove(&ticket);
            self.spill_ended.notify_all();
        }
        Ok(())
    }

    /// Commits the rows so far, while others go on appending. Fails if some are kept to be tried again.
    fn commit(&self) -> Result<()> {
        let _committing = self.committing.lock();
        let mut state = self.state.lock();
        let newest = state.take();
        let later = state.next_ticket;
        self.spill_ended.wait_while(&mut state, |state| state.spills.first().is_some_and(|&ticket| ticket < later));
        let spilled = std::mem::take(&mut state.spilled);
        drop(state);
        let mut transaction = newest.fork();
        spilled.into_iter().chain([newest]).for_each(|part| transaction.absorb(part));
        let mut stalled_tables = HashMap::new();
        let kept = self.commit_or_keep(transaction, &mut stalled_tables);
        let mut state = self.state.lock();
        state.stalled_tables = stalled_tables;
        let is_full = kept.is_err() && state.open.must_spill();
        state.stalled = kept.clone().err().filter(|_| is_full);
        kept
    }

    /// If the tables cannot be committed together, each is tried alone. Those whose kept rows would fill the
    /// budget go into `stalled_tables`.
    fn commit_or_keep(&self, mut transaction: Transaction, stalled_tables: &mut HashMap<String, Error>) -> Result<()> {
        let rows = transaction.request.rows();
        if rows == 0 {
            return Ok(());
        }
        let error = match caught(|| transaction.try_commit()) {
            Ok(commit) => {
                self.state.lock().totals.add(commit);
                return Ok(());
            }
            Err(error) => error,
        };
        let may_pass = self.intake.writable().is_ok() && !matches!(error, Error::Panicked(_));
        if may_pass && transaction.request.tables.len() > 1 {
            let mut outcome = Ok(());
            for pending in std::mem::take(&mut transaction.request.tables) {
                let mut alone = transaction.fork();
                alone.request.tables.push(pending);
                outcome = outcome.and(self.commit_or_keep(alone, stalled_tables));
            }
            outcome
        } else if may_pass && !matches!(error, Error::NotFound(_) | Error::Invalid(_)) {
            let budget = self.intake.engine().options.buffer_bytes();
            for pending in transaction.request.tables.iter().filter(|pending| pending.bytes_with_spills() > budget) {
                stalled_tables.insert(pending.schema.def().name.clone(), error.clone());
            }
            self.state.lock().open.absorb(transaction);
            Err(error)
        } else {
            tracing::error!(%error, rows, "an appender has given up rows that can never be committed");
            self.state.lock().give_up(rows, error);
            Ok(())
        }
    }
}

impl Appender {
    pub(crate) fn start(intake: &Arc<Intake>, interval: Duration) -> Result<Self> {
        if interval.is_zero() {
            invalid!("an appender needs an interval above zero; to commit each row, use a transaction");
        }
        intake.writable()?;
        let state = State {
            open: Transaction::new(intake.clone()),
            spills: BTreeSet::new(),
            spilled: Vec::new(),
            next_ticket: 0,
            stalled: None,
            stalled_tables: HashMap::new(),
            lost: None,
            totals: Commit::default(),
        };
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            spill_ended: Condvar::new(),
            committing: ReentrantMutex::new(()),
            intake: intake.clone(),
        });
        let (stop, stopped) = channel::bounded(0);
        let timed = shared.clone();
        let thread = std::thread::Builder::new().name("furl-append".into()).spawn(move || {
            let mut pause = interval;
            let mut was_failing = false;
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let start = Instant::now();
                let failure = timed.commit().err();
                pause = if failure.is_some() { interval.max(start.elapsed() * RETRY_PAUSE_FACTOR) } else { interval };
                if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
                    tracing::warn!(%error, "an appender could not commit, and keeps its rows to try again");
                }
                was_failing = failure.is_some();
            }
        });
        let thread = thread.map_err(Error::io("start", Path::new("the thread of an appender")))?;
        Ok(Self { shared, timer: Some((stop, thread)) })
    }

    /// The table as it is now, and the clock.
    fn find(&self, table: &str) -> Result<(Arc<TableState>, i64)> {
        let engine = self.shared.intake.writable()?;
        let state = engine.store.current().table(table)?.clone();
        if !state.schema.def().primary_key.is_empty() {
            invalid!("table {table:?} has a primary key, which only a commit can check; write to it in a transaction");
        }
        Ok((state, engine.options.now()))
    }

    /// As [`Transaction::append`].
    pub fn append(&self, table: impl AsRef<str>, batch: &RecordBatch) -> Result<()> {
        let (table, now) = self.find(table.as_ref())?;
        if batch.num_rows() > SLICE_ROWS {
            // It may have to spill on its way in.
            let mut own = Transaction::new(self.shared.intake.clone());
            own.append(&table.schema.def().name, batch)?;
            return self.shared.add(&table.schema.def().name, |open| {
                open.absorb(own);
                Ok(())
            });
        }
        self.shared.add(&table.schema.def().name, |open| {
            let at = open.pending_for(&table, now)?;
            let pending = &mut open.request.tables[at];
            let mut incoming = Incoming::new(&pending.schema, batch, now, &pending.closed)?;
            if !incoming.rejections.is_empty() {
                return Err(Error::Rejected(incoming.rejections.swap_remove(0)));
            }
            pending.push_batch(&incoming, 0..batch.num_rows(), self.shared.intake.engine().options.buffer_bytes());
            Ok(())
        })
    }

    /// As [`Transaction::insert`].
    pub fn insert(&self, table: impl AsRef<str>, row: &(impl Serialize + ?Sized)) -> Result<()> {
        let (table, now) = self.find(table.as_ref())?;
        let mut values = Vec::new();
        row_values(&table.schema, row, now, &mut values).map_err(|misfit| misfit.of_row(0))?;
        self.push(&table, &values, now)
    }

    /// As [`Transaction::insert_values`].
    pub fn insert_values(&self, table: impl AsRef<str>, values: &[Value]) -> Result<()> {
        let (table, now) = self.find(table.as_ref())?;
        self.push(&table, values, now)
    }

    fn push(&self, table: &TableState, values: &[Value], now: i64) -> Result<()> {
        self.shared.add(&table.schema.def().name, |open| {
            let at = open.pending_for(table, now)?;
            open.push_values(at, values, now)
        })
    }

    /// As [`Transaction::watch_dropped`], for all its commits from the next on.
    pub fn watch_dropped(&self) -> DroppedRows {
        self.shared.state.lock().open.watch_dropped()
    }

    /// Commits now. If that succeeds, every row so far is durable, and the result is the sum of what all the appender's
    /// commits did. [`Error::Lost`] tells of rows that were given up, because their table was dropped or the database
    /// must be reopened. After any other error the rows are kept.
    pub fn flush(&self) -> Result<Commit> {
        let kept = self.shared.commit();
        let mut state = self.shared.state.lock();
        state.report_loss().and(kept).map(|()| state.totals)
    }

    /// [Flushes](Self::flush) and stops. Rows that cannot be committed now are [lost](Error::Lost).
    pub fn close(mut self) -> Result<Commit> {
        self.stop()
    }

    fn stop(&mut self) -> Result<Commit> {
        if let Some((stop, thread)) = self.timer.take() {
            drop(stop);
            // The thread catches the panics of its commits.
            let _ = thread.join();
        }
        let kept = self.shared.commit();
        let mut state = self.shared.state.lock();
        if let Err(error) = kept {
            let rows = state.take().request.rows();
            state.give_up(rows, error);
        }
        state.report_loss().map(|()| state.totals)
    }
}

impl Drop for Appender {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            tracing::error!(%error, "an appender was dropped; close it to be told of such a failure");
        }
    }
}

impl fmt::Debug for Appender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Appender").field("database", self.shared.intake.engine()).finish_non_exhaustive()
    }
}
