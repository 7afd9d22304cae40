//! Sealed copies, which let a bucket be rebuilt after some of its raw rows were purged.
//!
//! From the time that its sealed copy is complete, each bucket of a rollup is the fold of two things: its rows in that
//! copy, and its rows in the raw segments that the rollup covers. A purge keeps that true by sealing the rows that it
//! takes from the one bucket that it cuts. The copies of earlier buckets have no further use, and expire.

use furldb_codecs::filter::{Predicate, Spans};

use crate::Result;
use crate::catalog::{Sidecar, SourceId};
use crate::engine::Engine;
use crate::storage::manifest::{Edit, Entry, TableState};

impl TableState {
    /// The start of the first row of `sidecar` that [`Engine::rebuild`] can give; `i64::MAX` for none.
    pub fn rebuildable_from(&self, sidecar: Sidecar) -> i64 {
        if sidecar.part.is_some() && self.schema.def().keep_raw {
            self.source(SourceId::Sealed(sidecar.id)).complete_from
        } else {
            sidecar.timing().ceil(self.source(SourceId::Raw).complete_from)
        }
    }

    /// The condition that a row's time is one of `times`. A rollup with no grain has no time column, so its rows pass no
    /// test of the time, not even one for all times.
    pub fn during(&self, times: Spans<i64>) -> Predicate {
        if times.as_constant() == Some(true) { Predicate::TRUE } else { Predicate::codes(self.schema.time, times) }
    }
}

impl Engine {
    /// The edits that go with purging the rows of the raw `inputs` that lie before `purged_before`.
    pub fn seal(&self, table: &TableState, inputs: &[&Entry], purged_before: i64) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        for part in table.schema.rollup_parts() {
            let sealed = SourceId::Sealed(part.id);
            let from = part.rollup.timing.floor(purged_before).max(table.source(sealed).complete_from);
            if from < purged_before {
                let copies =
                    self.roll_up_raw(&table.schema, part, inputs, &table.during(Spans::range(from, purged_before)))?;
                edits.extend(copies.into_iter().map(|entry| entry.into_edit(table.id, sealed)));
            }
            edits.push(Edit::CompleteFrom(table.id, sealed, from));
        }
        Ok(edits)
    }

    /// New segments for the rows of `sidecar` that pass `keys`, which holds for all or none of the raw rows of each.
    /// `raw` are the segments that it covers.
    pub fn rebuild(
        &self,
        table: &TableState,
        sidecar: Sidecar,
        raw: &[&Entry],
        keys: &Predicate,
    ) -> Result<Vec<Entry>> {
        let mut entries = self.derive(&table.schema, sidecar, raw, keys)?;
        if let Some(part) = sidecar.part {
            let sealed: Vec<_> =
                table.source(SourceId::Sealed(part.id)).segments.iter().map(|entry| &**entry).collect();
            entries.extend(self.roll_up(&table.schema, part, &sealed, keys, &part.stored_feeds())?);
        }
        Ok(entries)
    }
}

/// The edits that give up rebuilding the buckets that a purge up to `purged_before` cuts, where they cannot be sealed.
pub(crate) fn forgo_sealing(table: &TableState, purged_before: i64) -> impl Iterator<Item = Edit> {
    let sealed = table.schema.rollup_parts().map(|part| SourceId::Sealed(part.id));
    sealed.map(move |sealed| Edit::CompleteFrom(table.id, sealed, table.ceil(sealed, purged_before)))
}
