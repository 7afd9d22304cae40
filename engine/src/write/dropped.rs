//! Tells a caller which of its rows an event key kept out.

use std::sync::Arc;

use furldb_codecs::Value;
use parking_lot::Mutex;

use crate::timestamp::Timestamp;

/// A row that a commit left out because of its table's [event key](crate::TableDef::event_key).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DroppedRow {
    /// Its table.
    pub table: String,
    /// Its values in the key's columns.
    pub key: Vec<Value>,
    /// Its time.
    pub time: Timestamp,
    /// Why it was left out.
    pub reason: DropReason,
}

/// Why a row was [dropped](DroppedRow).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DropReason {
    /// It repeats an event. [`Commit::duplicates`](crate::Commit::duplicates) counts these.
    Repeat,
    /// The rows that it might repeat were purged before the commit. [`Commit::unchecked`](crate::Commit::unchecked)
    /// counts these.
    Unchecked,
}

/// Collects the rows that commits drop. See [`Transaction::watch_dropped`](crate::Transaction::watch_dropped).
#[derive(Clone, Debug, Default)]
pub struct DroppedRows(Arc<Mutex<Vec<DroppedRow>>>);

impl DroppedRows {
    /// The rows that were dropped since this was last called, by commits that have succeeded. They are kept until then.
    pub fn take(&self) -> Vec<DroppedRow> {
        std::mem::take(&mut self.0.lock())
    }

    pub(super) fn extend(&self, rows: &[DroppedRow]) {
        self.0.lock().extend_from_slice(rows);
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
