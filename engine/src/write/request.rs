//! All that one commit is to do.

use std::ops::Range;
use std::sync::Arc;

use super::DroppedRows;
use super::deletion::{Deletion, Purpose};
use super::pending::Pending;
use crate::control::Cancel;
use crate::storage::manifest::{TableId, TableState};

/// The contents of a transaction. A commit only reads it, so one that fails can be tried again.
#[derive(Default)]
pub(crate) struct Request {
    /// The tables that it creates.
    pub(super) created: Vec<Arc<TableState>>,
    /// A table may have several, of which the last takes new rows.
    pub(super) tables: Vec<Pending>,
    pub(super) deletes: Vec<Deletion>,
    pub(super) positions: Vec<(String, Range<u64>)>,
    pub(super) watchers: Vec<DroppedRows>,
    pub(super) cancel: Option<Cancel>,
}

impl Request {
    /// The rows that it has been given.
    pub(super) fn rows(&self) -> u64 {
        self.tables.iter().map(|pending| pending.rows).sum()
    }

    /// The memory that its rows need until they are written.
    pub(super) fn bytes(&self) -> usize {
        self.tables.iter().map(Pending::bytes).sum()
    }

    /// The tables with a primary key that it has rows for.
    pub(super) fn keyed_tables(&self) -> impl Iterator<Item = TableId> {
        self.tables.iter().filter(|pending| !pending.schema.def().primary_key.is_empty()).map(|pending| pending.table)
    }

    /// Whether it replaces rows that were read, so that none of its own may be left out.
    pub(super) fn corrects(&self) -> bool {
        self.deletes.iter().any(|deletion| matches!(deletion.purpose, Purpose::Correct(_)))
    }

    pub(super) fn deleted_tables(&self) -> impl Iterator<Item = TableId> {
        self.deletes.iter().map(|deletion| deletion.table)
    }

    /// Takes over all that `other` holds.
    pub(super) fn absorb(&mut self, other: Self) {
        for table in other.created {
            if self.created.iter().all(|known| known.id != table.id) {
                self.created.push(table);
            }
        }
        for pending in other.tables {
            match self.tables.iter_mut().rfind(|known| known.can_absorb(&pending)) {
                Some(known) => known.absorb(pending),
                None => self.tables.push(pending),
            }
        }
        self.deletes.extend(other.deletes);
        self.cancel = self.cancel.take().or(other.cancel);
        self.positions.extend(other.positions);
        for watcher in other.watchers {
            if !self.watchers.iter().any(|known| known.is_same_as(&watcher)) {
                self.watchers.push(watcher);
            }
        }
    }
}
