//! A change to one table that is worked out in its turn, while appends go on.

use std::sync::Arc;

use roaring::RoaringBitmap;

use crate::catalog::SourceId;
use crate::error::Result;
use crate::seal;
use crate::storage::manifest::{Edit, Entry, Manifest, TableState};

pub(crate) struct Draft {
    /// The table as the work found it.
    base: Arc<TableState>,
    /// Holds only that table, with the edits applied.
    edited: Manifest,
    edits: Vec<Edit>,
}

impl Draft {
    pub fn of(table: &Arc<TableState>) -> Self {
        let edited = Manifest { tables: [(table.id, table.clone())].into(), ..Manifest::default() };
        Self { base: table.clone(), edited, edits: Vec::new() }
    }

    /// The table with the edits so far.
    pub fn table(&self) -> &Arc<TableState> {
        &self.edited.tables[&self.base.id]
    }

    pub fn apply(&mut self, edits: impl IntoIterator<Item = Edit>) -> Result<()> {
        for edit in edits {
            self.edited.apply(&edit)?;
            self.edits.push(edit);
        }
        Ok(())
    }

    /// Marks as deleted the `rows_of` each segment of a source.
    pub fn mark(&mut self, source: SourceId, rows_of: impl Fn(&Entry) -> Result<RoaringBitmap>) -> Result<()> {
        let table = self.table();
        let mut edits = Vec::new();
        for entry in &table.source(source).segments {
            let rows = rows_of(entry)?;
            if !rows.is_empty() {
                edits.push(entry.without(rows).into_edit(table.id, source));
            }
        }
        self.apply(edits)
    }

    /// The edits to commit on `current`, in which the table may have gained raw segments since the work began.
    pub fn edits_on(&self, current: &Manifest) -> Vec<Edit> {
        let table = self.table();
        let mut edits = self.edits.clone();
        let Some(current) = current.tables.get(&table.id).filter(|_| table.rewinds != self.base.rewinds) else {
            return edits;
        };
        for gained in current.raw().iter().filter(|entry| self.base.source(SourceId::Raw).find(entry.id).is_none()) {
            if table.end() < self.base.end() {
                edits.push(Edit::Seen(table.id, gained.times));
            }
            // A sealed copy that was made meanwhile lacks these rows.
            for &part in gained.covered_by.iter().filter(|&&part| gained.touches(&table.sealed_times(part))) {
                edits.push(seal::give_up(table, part, table.purged_before()));
            }
        }
        edits
    }
}
