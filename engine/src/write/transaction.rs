//! The handle that rows are written through.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use furldb_codecs::Value;
use serde::Serialize;

use super::budget::Lease;
use super::intake::Intake;
use super::pending::{Pending, check_accepts_rows};
use super::request::Request;
use super::{Commit, DroppedRows};
use crate::catalog::{Schema, check_name};
use crate::control::Cancel;
use crate::define::TableDef;
use crate::error::{Error, Rejection, Result, invalid};
use crate::rows::import::Incoming;
use crate::rows::serialize::row_values;
use crate::storage::manifest::{TableId, TableState};

/// A batch is copied in slices of no more than this many rows, with a look at the budget after each.
pub(super) const SLICE_ROWS: usize = 8192;
/// A commit of no more rows shares a segment with those that arrive with it.
const SHARED_ROWS: usize = 256;

/// Rows, deletes and positions that become visible together, in any number of tables, or not at all.
///
/// Each thread has its own. Rows that outgrow the memory budget spill to segments, so a transaction can be far larger
/// than memory. No failure takes rows out of it, and dropping it discards everything.
#[must_use = "rows are discarded unless the transaction is committed"]
pub struct Transaction {
    pub(super) request: Request,
    lease: Lease,
    /// Room for the values of one row.
    values: Vec<Value>,
    /// Set while it holds more than it may, because a spill has failed. It then takes no rows until one succeeds.
    is_overdrawn: bool,
    /// Set for the length of an upsert.
    pub(super) upserts: bool,
    /// Whether deletes take its own earlier rows too.
    pub(super) is_sequential: bool,
    /// Last, so that the files of what is discarded go while the database is still locked.
    pub(super) intake: Arc<Intake>,
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction")
            .field("rows", &self.request.rows())
            .field("deletes", &self.request.deletes.len())
            .field("positions", &self.request.positions)
            .finish_non_exhaustive()
    }
}

impl Transaction {
    pub(crate) fn new(intake: Arc<Intake>) -> Self {
        let lease = intake.budget.lease();
        Self {
            request: Request::default(),
            lease,
            values: Vec::new(),
            is_overdrawn: false,
            upserts: false,
            is_sequential: false,
            intake,
        }
    }

    /// The place in the request of the rows for the table `name`, once it may take more.
    fn pending(&mut self, name: &str) -> Result<usize> {
        let at = self.find_pending(name)?;
        let pending = &mut self.request.tables[at];
        if self.upserts && pending.schema.def().primary_key.is_empty() {
            invalid!("table {name:?} has no primary key, so its rows cannot be upserted");
        }
        pending.upserts = self.upserts;
        Ok(at)
    }

    fn find_pending(&mut self, name: &str) -> Result<usize> {
        if self.is_overdrawn {
            self.spill()?;
        }
        let is_begun = |pending: &Pending| pending.rows > 0 && pending.schema.def().name == name;
        if let Some(at) = self.request.tables.iter().rposition(is_begun) {
            return Ok(at);
        }
        let engine = self.intake.writable()?;
        let now = engine.options.now();
        let created = self.request.created.iter().find(|table| table.schema.def().name == name).cloned();
        let table = created.map_or_else(|| engine.store.current().table(name).cloned(), Ok)?;
        self.pending_for(&table, now)
    }

    /// The place of the rows for this very definition of a table.
    pub(super) fn pending_for(&mut self, table: &TableState, now: i64) -> Result<usize> {
        let tables = &mut self.request.tables;
        // One whose rows were all refused may be out of date on what the table refuses.
        tables.retain(|pending| pending.rows > 0);
        let is_it =
            |pending: &Pending| Arc::ptr_eq(&pending.schema, &table.schema) && !pending.lacks_room_for(SLICE_ROWS);
        if let Some(at) = tables.iter().rposition(is_it) {
            return Ok(at);
        }
        check_accepts_rows(table)?;
        tables.push(Pending::new(table, &self.intake.declared_columns(table.id), now));
        Ok(tables.len() - 1)
    }

    /// The clock, for a table that bounds its times by it or takes a default from it.
    fn now_for(&self, at: usize) -> i64 {
        let def = self.request.tables[at].schema.def();
        let has_default = || def.columns.iter().any(|column| column.default.is_some());
        if def.accept_past.or(def.accept_future).is_some() || has_default() {
            self.intake.engine().options.now()
        } else {
            0
        }
    }

    /// Creates a table with the commit, so that it is never seen without its first rows. This transaction and its
    /// [forks](Self::fork) can append to it at once. The commit fails if the name is taken by then.
    pub fn create_table(&mut self, table: TableDef) -> Result<()> {
        let schema = Arc::new(Schema::revise(None, table)?);
        let name = &schema.def().name;
        let engine = self.intake.writable()?;
        let is_created = self.request.created.iter().any(|table| table.schema.def().name == *name);
        if is_created || engine.store.current().table(name).is_ok() {
            invalid!("there is a table {name:?} already");
        }
        let mut table = TableState::new(TableId(engine.store.fresh_id()), schema);
        table.clock.set_latest(engine.options.now());
        self.request.created.push(Arc::new(table));
        Ok(())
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
        let mut at = self.pending(table)?;
        let pending = &self.request.tables[at];
        let mut incoming = Incoming::new(&pending.schema, batch, self.now_for(at), &pending.closed)?;
        if !keep_good_rows && !incoming.rejections.is_empty() {
            return Err(Error::Rejected(incoming.rejections.swap_remove(0)));
        }
        let options = &self.intake.engine().options;
        let rows = batch.num_rows();
        let row_bytes = batch.get_array_memory_size() / rows.max(1) + pending.buffer.columns.len() * size_of::<i64>();
        let slice_rows = (options.memory / 32 / row_bytes).clamp(64, SLICE_ROWS);
        let budget = options.buffer_bytes();
        let mut start = 0;
        for end in incoming.rejections.iter().map(|rejection| rejection.row).chain([rows]) {
            for first in (start..end).step_by(slice_rows) {
                if self.request.tables[at].lacks_room_for(SLICE_ROWS) {
                    // The spill has failed, and the rest of the batch must be taken all the same.
                    self.request.tables.push(self.request.tables[at].emptied());
                    at = self.request.tables.len() - 1;
                }
                self.request.tables[at].push_batch(&incoming, first..end.min(first + slice_rows), budget);
                self.spill_if_due();
            }
            start = end + 1;
        }
        Ok(incoming.rejections)
    }

    /// Appends one row, or fails and appends nothing. It is a struct or map whose fields are named as the columns;
    /// absent ones get their defaults. A time is a [`Timestamp`](crate::Timestamp), or any type that gives RFC 3339 text.
    pub fn insert(&mut self, table: impl AsRef<str>, row: &(impl Serialize + ?Sized)) -> Result<()> {
        let at = self.pending(table.as_ref())?;
        let now = self.now_for(at);
        let pending = &mut self.request.tables[at];
        row_values(&pending.schema, row, now, &mut self.values).map_err(|misfit| misfit.of_row(pending.rows))?;
        pending.push_row(&self.values, now).map_err(Error::Rejected)?;
        self.spill_if_due();
        Ok(())
    }

    /// Appends one row that has a value for each column of the table, in their order. Columns that a later version of
    /// the service has added, and that this one's [declaration](crate::Database::evolve) lacks, may be left out. It fails if
    /// that declaration has the columns in another order than the table, which puts new ones last.
    pub fn insert_values(&mut self, table: impl AsRef<str>, values: &[Value]) -> Result<()> {
        let at = self.pending(table.as_ref())?;
        self.push_values(at, values, self.now_for(at))?;
        self.spill_if_due();
        Ok(())
    }

    /// Adds a row to the rows `at` this place, whatever the budget says.
    pub(super) fn push_values(&mut self, at: usize, values: &[Value], now: i64) -> Result<()> {
        let pending = &mut self.request.tables[at];
        let columns = &pending.schema.def().columns;
        let name = &pending.schema.def().name;
        if !pending.declared.is_sorted() {
            invalid!(
                "table {name:?} has its columns in another order than they are declared in, so values without names \
                 could be swapped; declare new columns last, or insert a struct"
            );
        }
        if values.len() == columns.len() {
            return pending.push_row(values, now).map_err(Error::Rejected);
        }
        if values.is_empty() || pending.declared.len() != values.len() {
            invalid!("table {name:?} has {} columns, and the row has {} values", columns.len(), values.len());
        }
        let mut row = vec![Value::Null; columns.len()];
        for (&place, value) in pending.declared.iter().zip(values) {
            row[place] = value.clone();
        }
        pending.push_row(&row, now).map_err(Error::Rejected)
    }

    /// Whether it holds more than it may.
    pub(super) fn must_spill(&mut self) -> bool {
        !self.lease.allows(self.request.bytes())
            || self.request.tables.iter().any(|pending| pending.lacks_room_for(SLICE_ROWS))
    }

    /// The rows so far are taken either way. A failure is met again, and returned, by the call that brings more.
    fn spill_if_due(&mut self) {
        if !self.is_overdrawn && self.must_spill() {
            // With several tables, the one that fills the budget next may not be the one that has the memory.
            let keep_memory = self.request.tables.len() == 1 && !self.lease.should_give_way();
            self.is_overdrawn = self.flush(0, keep_memory).is_err();
        }
    }

    /// Writes the buffers that have more than `above` rows.
    fn flush(&mut self, above: usize, keep_memory: bool) -> Result<()> {
        for pending in self.request.tables.iter_mut().filter(|pending| pending.buffer.rows() > above) {
            let rows = pending.buffer.rows();
            let _span = tracing::debug_span!("flush", table = pending.schema.def().name, rows).entered();
            pending.flush(&self.intake.engine().producer(), keep_memory)?;
        }
        if !keep_memory {
            self.lease.release();
        }
        self.is_overdrawn = false;
        Ok(())
    }

    /// As [`Self::spill`], with no span, for a caller that a subscriber could make wait for itself.
    pub(super) fn spill_untraced(&mut self) -> Result<()> {
        self.request
            .tables
            .iter_mut()
            .try_for_each(|pending| pending.flush(&self.intake.engine().producer(), false))?;
        self.lease.release();
        Ok(())
    }

    /// Lets `cancel` stop the next commit while it waits for its deletes or works them out. It then fails with
    /// [`Error::Cancelled`] and changes nothing. Once it has begun to write its record, it goes through.
    pub fn cancel_with(&mut self, cancel: &Cancel) {
        self.request.cancel = Some(cancel.clone());
    }

    /// Says that this transaction holds the `positions` of a source, such as offsets of a Kafka partition. They are
    /// stored with it. If all its positions are stored already, the commit is [acknowledged and skipped](Commit::repeat);
    /// if some are, it fails with [`Error::Overlap`].
    pub fn add_positions(&mut self, source: impl Into<String>, positions: Range<u64>) -> Result<()> {
        let source = source.into();
        check_name("source", &source)?;
        if positions.start > positions.end {
            invalid!("the positions {positions:?} of source {source:?} end before they start");
        }
        if !positions.is_empty() {
            self.request.positions.push((source, positions));
        }
        Ok(())
    }

    /// Has the rows that its commits drop for an [event key](TableDef::event_key) listed in the result.
    pub fn watch_dropped(&mut self) -> DroppedRows {
        let watcher = DroppedRows::default();
        self.request.watchers.push(watcher.clone());
        watcher
    }

    /// An empty transaction for another thread to fill, which [`Self::join`] then makes part of this one.
    pub fn fork(&self) -> Self {
        let mut fork = Self::new(self.intake.clone());
        fork.request.created = self.request.created.clone();
        fork.request.watchers = self.request.watchers.clone();
        fork
    }

    /// Writes the rows that are in memory to a segment now. A thread that has filled a [fork](Self::fork) calls this
    /// last, so that the work is not left to the thread that commits.
    pub fn spill(&mut self) -> Result<()> {
        self.flush(0, false)
    }

    /// Takes over all that `other` holds, and spills its rows. If that fails, this transaction has them all the same.
    pub fn join(&mut self, mut other: Self) -> Result<()> {
        if !Arc::ptr_eq(&self.intake, &other.intake) {
            invalid!("transactions of two databases cannot be joined");
        }
        let spilled = other.spill();
        self.absorb(other);
        self.is_overdrawn |= spilled.is_err();
        spilled
    }

    /// Takes over all that `other` holds, as it is.
    pub(super) fn absorb(&mut self, other: Self) {
        self.request.absorb(other.request);
        self.lease.absorb(other.lease);
    }

    /// Commits. When this returns, the transaction is durable and every query sees it.
    ///
    /// If merges have fallen [far behind](crate::limits::BACKLOG_SEGMENTS), it first waits for them.
    pub fn commit(mut self) -> Result<Commit> {
        self.try_commit()
    }

    /// As [`Self::commit`], but after a failure, such as a full disk, the transaction still holds everything and can be
    /// tried again. After a commit it is empty and can be used again.
    pub fn try_commit(&mut self) -> Result<Commit> {
        self.commit_by(None)
    }

    /// As [`Self::try_commit`], but it waits no longer than `patience` for merges, and then fails with [`Error::Busy`].
    /// With [`Duration::ZERO`] it never waits. [With no background](crate::Options::background_merges) it runs merges
    /// itself while time is left, and finishes one that it has begun.
    pub fn commit_within(&mut self, patience: Duration) -> Result<Commit> {
        self.commit_by(Instant::now().checked_add(patience))
    }

    fn commit_by(&mut self, deadline: Option<Instant>) -> Result<Commit> {
        self.prepare(deadline)?;
        let ended = self.intake.commit_all(vec![std::mem::take(&mut self.request)]).swap_remove(0);
        if ended.outcome.is_ok() {
            self.request.watchers = ended.request.watchers;
        } else {
            self.request = ended.request;
        }
        ended.outcome
    }

    /// Commits on one of furl's threads, so that an async caller does not block its runtime. The commit starts at
    /// once, and goes on if the future is dropped. Those that write to the same tables are made in order, and so are a
    /// delete and any other write to its table.
    pub fn commit_async(self) -> impl Future<Output = Result<Commit>> + Send + 'static {
        let intake = self.intake.clone();
        intake.committer.submit(self)
    }

    /// Does all that can be done before the turn to commit.
    pub(super) fn prepare(&mut self, deadline: Option<Instant>) -> Result<()> {
        self.intake.writable()?;
        self.request.tables.retain(|pending| pending.rows > 0);
        for pending in &self.request.tables {
            self.intake.runner.wait_for_room(pending.table, deadline)?;
        }
        self.flush(SHARED_ROWS, false)?;
        self.request.settle_keys(&self.intake.engine().producer())?;
        // The commit would wait too, but in its turn, where it holds up others.
        self.request.tables.iter().try_for_each(Pending::wait_for_sync)
    }
}
