//! Rows that are committed on an interval, for callers that do not wait for each.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use arrow_array::RecordBatch;
use crossbeam::channel::{self, RecvTimeoutError, Sender};
use parking_lot::Mutex;
use serde::Serialize;

use crate::error::invalid;
use crate::{Commit, Database, Error, Result, Transaction, Value};

/// Takes rows from any number of threads, and commits them on an interval. See [`Database::appender`].
///
/// A row is not durable, and no query sees it, until the next commit. If a commit fails, its rows are gone, and the next
/// call of any method fails with [`Error::Lost`] and appends nothing. Dropping the appender commits the rest, but can
/// only log a failure: [`Self::close`] returns it.
pub struct Appender {
    shared: Arc<Shared>,
    /// The thread ends when the sender is dropped.
    timer: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Shared {
    open: Mutex<Open>,
    /// What the commits so far did. It is held while one is made, and taken before `open`.
    totals: Mutex<Commit>,
}

struct Open {
    transaction: Transaction,
    /// The rows that were lost since the caller was last told, and the first cause.
    lost: Option<(u64, Error)>,
}

impl Database {
    /// Starts an appender that commits what it was given every `interval`. This is for events whose writer cannot wait
    /// for the disk, and can lose the last interval to a crash.
    ///
    /// ```
    /// # use furldb::{ColumnType, Database, TableDef, Timestamp};
    /// # use std::time::Duration;
    /// # let folder = tempfile::tempdir()?;
    /// # let database = Database::open(&folder)?;
    /// database.declare(TableDef::new("clicks", "ts").column("page", ColumnType::String))?;
    /// let appender = database.appender(Duration::from_millis(200))?;
    /// appender.insert_values("clicks", &[Timestamp::now().into(), "/home".into()])?;
    /// assert_eq!(appender.close()?.rows, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn appender(&self, interval: Duration) -> Result<Appender> {
        if interval.is_zero() {
            invalid!("an appender needs an interval above zero; to commit each row, use a transaction");
        }
        self.writable()?;
        let open = Mutex::new(Open { transaction: self.transaction(), lost: None });
        let shared = Arc::new(Shared { open, totals: Mutex::default() });
        let ((stop, stopped), timed) = (channel::bounded(0), shared.clone());
        let thread = std::thread::Builder::new().name("furl-append".into()).spawn(move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                timed.commit();
            }
        });
        let thread = thread.map_err(Error::io("start", Path::new("the thread of an appender")))?;
        Ok(Appender { shared, timer: Some((stop, thread)) })
    }
}

impl Open {
    fn report_loss(&mut self) -> Result<()> {
        self.lost.take().map_or(Ok(()), |(rows, cause)| Err(Error::Lost { rows, cause: Arc::new(cause) }))
    }
}

impl Shared {
    /// Commits the rows so far, while others go on appending. Returns what all commits have done.
    fn commit(&self) -> Commit {
        let (mut totals, mut open) = (self.totals.lock(), self.open.lock());
        let (rows, next) = (open.transaction.rows(), open.transaction.fork());
        let transaction = std::mem::replace(&mut open.transaction, next);
        drop(open);
        if rows == 0 {
            return *totals;
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| transaction.commit()));
        match outcome.unwrap_or_else(|_| Err(Error::Panicked("while committing".into()))) {
            Ok(commit) => {
                totals.rows += commit.rows;
                totals.too_old += commit.too_old;
                totals.duplicates += commit.duplicates;
            }
            Err(error) => self.open.lock().lost.get_or_insert((0, error)).0 += rows,
        }
        *totals
    }
}

impl Appender {
    fn add(&self, add: impl FnOnce(&mut Transaction) -> Result<()>) -> Result<()> {
        let mut open = self.shared.open.lock();
        open.report_loss()?;
        add(&mut open.transaction)
    }

    /// As [`Transaction::append`].
    pub fn append(&self, table: impl AsRef<str>, batch: &RecordBatch) -> Result<()> {
        self.add(|transaction| transaction.append(table, batch))
    }

    /// As [`Transaction::insert`].
    pub fn insert(&self, table: impl AsRef<str>, row: &(impl Serialize + ?Sized)) -> Result<()> {
        self.add(|transaction| transaction.insert(table, row))
    }

    /// As [`Transaction::insert_values`].
    pub fn insert_values(&self, table: impl AsRef<str>, values: &[Value]) -> Result<()> {
        self.add(|transaction| transaction.insert_values(table, values))
    }

    /// Commits now, and then reports any loss. If it succeeds, every row so far is durable or was reported lost before.
    /// Returns the sum of what all the appender's commits did.
    pub fn flush(&self) -> Result<Commit> {
        let totals = self.shared.commit();
        self.shared.open.lock().report_loss().map(|()| totals)
    }

    /// [Flushes](Self::flush) and stops.
    pub fn close(self) -> Result<Commit> {
        self.flush()
    }
}

impl Drop for Appender {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.timer.take() {
            drop(stop);
            // The thread catches the panics of its commits.
            let _ = thread.join();
        }
        if let Err(error) = self.flush() {
            tracing::error!(%error, "an appender was dropped; close it to be told of such a failure");
        }
    }
}
