//! What a transaction can do beyond appending: deletes, upserts, and reading what it holds.

use std::sync::Arc;

use arrow_array::RecordBatch;
use serde::Serialize;

use super::deletion::{Chosen, Deletion, Purpose};
use super::{Transaction, commit};
use crate::catalog::Schema;
use crate::define::Filter;
use crate::error::{Error, Result};
use crate::query::Snapshot;

impl Transaction {
    /// Deletes the rows that pass `filter` from the table, its rollups and its indexes. It takes the rows that were
    /// committed before, never this transaction's own, so a delete and an append together replace a range.
    ///
    /// Any row that can be listed can be deleted. The commit fails, and changes nothing, if the filter also reaches
    /// times whose raw rows are gone, in a rollup that cannot drop whole groups for it.
    pub fn delete(&mut self, table: impl AsRef<str>, mut filter: Filter) -> Result<()> {
        if filter.looks_up() {
            let snapshot = if self.is_sequential { self.snapshot()? } else { Snapshot::of(self.intake.writable()?)? };
            filter = snapshot.resolved_filter(filter)?;
        }
        self.add_deletion(table.as_ref(), Purpose::Delete, |_| Ok(Chosen::Passing(filter)))
    }

    /// [Deletes](Self::delete) the rows that equal one of `rows` in the columns that those have. NULL equals NULL.
    pub fn delete_matching(&mut self, table: impl AsRef<str>, rows: &[RecordBatch]) -> Result<()> {
        self.add_deletion(table.as_ref(), Purpose::Delete, |schema| Chosen::equal_to(schema, rows))
    }

    /// As [`Self::delete_matching`], for rows that were read in order to append them in another form. The commit fails with
    /// [`Error::Conflict`] unless it finds just so many, and fails too if it would leave out a row that it was given.
    pub fn delete_exactly(&mut self, table: impl AsRef<str>, rows: &[RecordBatch]) -> Result<()> {
        let count = rows.iter().map(|batch| batch.num_rows() as u64).sum();
        self.add_deletion(table.as_ref(), Purpose::Correct(count), |schema| Chosen::equal_to(schema, rows))
    }

    fn add_deletion(
        &mut self,
        name: &str,
        mut purpose: Purpose,
        choose: impl FnOnce(&Schema) -> Result<Chosen>,
    ) -> Result<()> {
        let intake = self.intake.clone();
        let engine = intake.writable()?;
        let table = engine.store.current().table(name)?.clone();
        let rows = choose(&table.schema)?;
        let predicate = rows.bind(&table.schema)?;
        if self.is_sequential {
            self.spill()?;
            self.request.settle_keys(&engine.producer())?;
            // A row that an upsert has replaced stays gone, even if this takes the new one.
            for deletion in self.request.deletes.iter_mut().filter(|deletion| deletion.purpose == Purpose::Upsert) {
                deletion.purpose = Purpose::Delete;
            }
            let own = self.request.tables.iter_mut().filter(|pending| pending.table == table.id);
            let segments: Vec<_> = own.flat_map(|pending| &mut pending.flushed).collect();
            let taken = segments.iter().map(|segment| engine.producer().rows_passing(&segment.raw, &predicate));
            let taken = taken.collect::<Result<Vec<_>>>()?;
            if let Purpose::Correct(count) = &mut purpose {
                let own = taken.iter().map(|rows| rows.len()).sum();
                *count = count.checked_sub(own).ok_or_else(|| Error::Conflict(name.into()))?;
            }
            segments.into_iter().zip(taken).for_each(|(segment, rows)| segment.remove(rows));
        }
        self.request.deletes.push(Deletion { table: table.id, rows, purpose });
        Ok(())
    }

    /// Makes each later delete take the rows that this transaction has appended before it too, as statements of SQL do.
    pub fn sequential(mut self) -> Self {
        self.is_sequential = true;
        self
    }

    /// As [`Self::insert`], for a table with a [primary key](crate::TableDef::primary_key). The row replaces, whole, any with
    /// the same key: a stored one, or an earlier one of this transaction.
    pub fn upsert(&mut self, table: impl AsRef<str>, row: &(impl Serialize + ?Sized)) -> Result<()> {
        self.upserting(|transaction| transaction.insert(table, row))
    }

    /// [Upserts](Self::upsert) the rows of an Arrow batch, in their order.
    pub fn upsert_batch(&mut self, table: impl AsRef<str>, batch: &RecordBatch) -> Result<()> {
        self.upserting(|transaction| transaction.append(table, batch))
    }

    fn upserting(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.upserts = true;
        let outcome = write(self);
        self.upserts = false;
        outcome
    }

    /// The database as it would be if this were committed now. It fails where that commit would, and costs about as much,
    /// but changes nothing.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        self.prepare(None)?;
        let engine = self.intake.engine().clone();
        let now = engine.options.now();
        Ok(Snapshot { manifest: Arc::new(commit::preview(&engine, &self.request, now)?), now, engine })
    }
}
