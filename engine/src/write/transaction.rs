//! The handle that rows are written through.

use std::ops::Range;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use serde::Serialize;

use super::budget::Lease;
use super::commit::{Request, check_accepts_rows};
use super::pending::Pending;
use crate::catalog::check_name;
use crate::error::invalid;
use crate::rows::import::Incoming;
use crate::rows::serialize::row_values;
use crate::storage::manifest::TableId;
use crate::{Commit, Database, Error, Filter, Rejection, Result, Value, limits};

/// A batch is copied in slices of no more than this many rows, with a look at the budget after each.
const SLICE_ROWS: usize = 8192;
/// A commit of no more rows shares a segment with those that arrive with it.
const SHARED_ROWS: usize = 256;

/// Rows, deletes and positions that become visible together, in any number of tables, or not at all.
///
/// Each thread has its own. Rows that outgrow the memory budget spill to segments, so a transaction can be far larger
/// than memory. Dropping it discards everything.
#[must_use = "rows are discarded unless the transaction is committed"]
pub struct Transaction {
    tables: Vec<Pending>,
    deletes: Vec<(TableId, Filter)>,
    positions: Vec<(String, Range<u64>)>,
    lease: Lease,
    /// Room for the values of one row.
    values: Vec<Value>,
    /// Set once rows have been lost to a failed spill. Nothing can be committed after that.
    failure: Option<Error>,
    /// Last, so that the files of what is discarded go while the database is still locked.
    pub(super) database: Database,
}

impl Transaction {
    pub(crate) fn new(database: Database) -> Self {
        let (tables, deletes, positions, values) = Default::default();
        Self { tables, deletes, positions, lease: database.engine().budget.lease(), values, failure: None, database }
    }

    /// The place in `tables` of the rows for the table `name`.
    fn pending(&mut self, name: &str) -> Result<usize> {
        self.check_healthy()?;
        if let Some(at) = self.tables.iter().position(|pending| pending.schema.def().name == name) {
            return Ok(at);
        }
        let engine = self.database.writable()?;
        let manifest = engine.store.current();
        let table = manifest.table(name)?;
        check_accepts_rows(table)?;
        self.tables.push(Pending::new(table, engine.options.now()));
        Ok(self.tables.len() - 1)
    }

    /// The rows that it has been given.
    pub(super) fn rows(&self) -> u64 {
        self.tables.iter().map(|pending| pending.rows).sum()
    }

    fn check_healthy(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// The clock, for a table that bounds its times by it.
    fn now_for(&self, at: usize) -> i64 {
        let def = self.tables[at].schema.def();
        if def.accept_past.or(def.accept_future).is_some() { self.database.engine().options.now() } else { 0 }
    }

    /// Appends an Arrow batch, or fails and appends nothing. Columns are matched by name, and absent ones are null.
    ///
    /// Strings may be plain, views or dictionaries; times may be in any unit, dates, or RFC 3339 text. A number is taken
    /// if its column holds it exactly.
    pub fn append(&mut self, table: impl AsRef<str>, batch: &RecordBatch) -> Result<()> {
        self.append_batch(table.as_ref(), batch, false).map(drop)
    }

    /// Appends the rows of a batch that fit the table, and returns the others with their reasons. It still fails if
    /// a whole column does not suit.
    pub fn append_valid(&mut self, table: impl AsRef<str>, batch: &RecordBatch) -> Result<Vec<Rejection>> {
        self.append_batch(table.as_ref(), batch, true)
    }

    fn append_batch(&mut self, table: &str, batch: &RecordBatch, keep_good_rows: bool) -> Result<Vec<Rejection>> {
        let (at, rows) = (self.pending(table)?, batch.num_rows());
        let mut incoming = Incoming::new(&self.tables[at].schema, batch, self.now_for(at))?;
        if !keep_good_rows && !incoming.rejections.is_empty() {
            return Err(Error::Rejected(incoming.rejections.swap_remove(0)));
        }
        let row_bytes =
            batch.get_array_memory_size() / rows.max(1) + self.tables[at].buffer.columns.len() * size_of::<i64>();
        let slice_rows = (self.database.engine().options.memory / 32 / row_bytes).clamp(64, SLICE_ROWS);
        let mut start = 0;
        for end in incoming.rejections.iter().map(|rejection| rejection.row).chain([rows]) {
            for first in (start..end).step_by(slice_rows) {
                self.tables[at].push_batch(
                    &incoming,
                    first..end.min(first + slice_rows),
                    self.database.engine().options.buffer_bytes(),
                );
                self.spill_if_due()?;
            }
            start = end + 1;
        }
        Ok(incoming.rejections)
    }

    /// Appends one row, or fails and appends nothing. It is a struct or map whose fields are named as the columns;
    /// absent ones are null. A time is a [`Timestamp`](crate::Timestamp), or any type that gives RFC 3339 text.
    pub fn insert(&mut self, table: impl AsRef<str>, row: &(impl Serialize + ?Sized)) -> Result<()> {
        let at = self.pending(table.as_ref())?;
        let (now, pending) = (self.now_for(at), &mut self.tables[at]);
        let misfit = row_values(&pending.schema, row, &mut self.values).err();
        if let Some(misfit) = misfit {
            return Err(Error::Rejected(Rejection {
                row: pending.rows as usize,
                column: misfit.column,
                reason: misfit.reason,
            }));
        }
        pending.push_row(&self.values, now).map_err(Error::Rejected)?;
        self.spill_if_due()
    }

    /// Appends one row that has a value for each column of the table, in their order.
    pub fn insert_values(&mut self, table: impl AsRef<str>, values: &[Value]) -> Result<()> {
        let at = self.pending(table.as_ref())?;
        let (now, pending) = (self.now_for(at), &mut self.tables[at]);
        if values.len() != pending.buffer.columns.len() {
            invalid!(
                "table {:?} has {} columns, and the row has {} values",
                table.as_ref(),
                pending.buffer.columns.len(),
                values.len()
            );
        }
        pending.push_row(values, now).map_err(Error::Rejected)?;
        self.spill_if_due()
    }

    fn spill_if_due(&mut self) -> Result<()> {
        let is_full = self.tables.iter().any(|pending| pending.buffer.rows() + SLICE_ROWS > limits::SEGMENT_ROWS);
        if self.lease.allows(self.tables.iter().map(Pending::bytes).sum()) && !is_full {
            return Ok(());
        }
        // With several tables, the one that fills the budget next may not be the one that has the memory.
        self.flush(0, self.tables.len() == 1 && !self.lease.should_give_way())
    }

    /// Writes the buffers that have more than `above` rows.
    fn flush(&mut self, above: usize, keep_memory: bool) -> Result<()> {
        let mut due = self.tables.iter_mut().filter(|pending| pending.buffer.rows() > above);
        self.failure = due.try_for_each(|pending| pending.flush(self.database.engine(), keep_memory)).err();
        if !keep_memory {
            self.lease.release();
        }
        self.check_healthy()
    }

    /// Deletes the rows that pass `filter` from the table, its rollups and its indexes. It takes the rows that were
    /// committed before, never this transaction's own, so a delete and an append together replace a range.
    ///
    /// The commit fails, and changes nothing, if a rollup holds such rows but can neither drop whole groups for them
    /// nor be rebuilt from raw rows that are still kept.
    pub fn delete(&mut self, table: impl AsRef<str>, filter: Filter) -> Result<()> {
        let manifest = self.database.writable()?.store.current();
        let table = manifest.table(table.as_ref())?;
        table.schema.bind_filter(Some(&filter))?;
        self.deletes.push((table.id, filter));
        Ok(())
    }

    /// Says that this transaction holds the `positions` of a source, such as offsets of a Kafka partition. They are
    /// stored with it. If all its positions are stored already, the commit is [acknowledged and skipped](Commit::repeat);
    /// if some are, it fails with [`Error::Overlap`].
    pub fn add_positions(&mut self, source: impl Into<String>, positions: Range<u64>) -> Result<()> {
        let source = source.into();
        check_name("source", &source)?;
        if !positions.is_empty() {
            self.positions.push((source, positions));
        }
        Ok(())
    }

    /// An empty transaction for another thread to fill, which [`Self::join`] then makes part of this one.
    pub fn fork(&self) -> Self {
        Self::new(self.database.clone())
    }

    /// Writes the rows that are in memory to a segment now. A thread that has filled a [fork](Self::fork) calls this
    /// last, so that the work is not left to the thread that commits.
    pub fn spill(&mut self) -> Result<()> {
        self.check_healthy()?;
        self.flush(0, false)
    }

    /// Takes over all that `other` holds.
    pub fn join(&mut self, mut other: Self) -> Result<()> {
        if !self.database.is_same_as(&other.database) {
            invalid!("transactions of two databases cannot be joined");
        }
        if let Err(error) = other.spill() {
            return Err(self.failure.insert(error).clone());
        }
        self.tables.append(&mut other.tables);
        self.deletes.append(&mut other.deletes);
        self.positions.append(&mut other.positions);
        Ok(())
    }

    /// Commits. When this returns, the transaction is durable and every query sees it.
    ///
    /// If merges have fallen [far behind](limits::BACKLOG_SEGMENTS), it first waits for them.
    pub fn commit(mut self) -> Result<Commit> {
        let request = self.prepare(None)?;
        self.database.commit(request)
    }

    /// As [`Self::commit`], but it waits no longer than `patience` for merges, and then fails with [`Error::Busy`]. The
    /// transaction then still holds everything and can be tried again. After a commit it is empty and can be used
    /// again. With [`Duration::ZERO`] it never waits. [With no background](crate::Options::background_merges) it runs
    /// merges itself while time is left, and finishes one that it has begun.
    pub fn commit_within(&mut self, patience: Duration) -> Result<Commit> {
        let request = self.prepare(Instant::now().checked_add(patience))?;
        self.database.commit(request).inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// Commits on one of furl's threads, so that an async caller does not block its runtime. The commit starts at
    /// once, and goes on if the future is dropped.
    pub fn commit_async(self) -> impl Future<Output = Result<Commit>> + Send + 'static {
        let database = self.database.clone();
        database.committer().submit(self)
    }

    /// Does all that can be done before the turn to commit, and leaves the transaction empty.
    pub(super) fn prepare(&mut self, deadline: Option<Instant>) -> Result<Request> {
        self.check_healthy()?;
        self.database.writable()?;
        for pending in self.tables.iter().filter(|pending| pending.rows > 0) {
            self.database.wait_for_room(pending.table, deadline)?;
        }
        self.flush(SHARED_ROWS, false)?;
        // The commit would wait too, but in its turn, where it holds up others.
        self.tables.iter().try_for_each(Pending::wait_for_sync)?;
        Ok(Request {
            tables: std::mem::take(&mut self.tables).into_iter().filter(|pending| pending.rows > 0).collect(),
            deletes: std::mem::take(&mut self.deletes),
            positions: std::mem::take(&mut self.positions),
        })
    }
}
