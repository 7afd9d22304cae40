//! The rows that a delete's filter takes, segment by segment. Nothing else in a delete runs the filter.

use std::collections::HashMap;
use std::sync::Arc;

use furldb_codecs::filter::{Predicate, Spans};
use roaring::RoaringBitmap;

use super::method::mixed_times;
use crate::catalog::SourceId;
use crate::error::{Error, Result, invalid};
use crate::produce::Producer;
use crate::storage::SegmentId;
use crate::storage::manifest::{Entry, Manifest, TableId, TableState};
use crate::write::deletion::{Deletion, Purpose};
use crate::write::primary_key::duplicate_of_stored;

pub(super) struct Selection {
    pub table: Arc<TableState>,
    /// Holds for the rows that any of the transaction's filters takes.
    pub predicate: Predicate,
    /// Each of those, in order.
    deletes: Vec<(Predicate, Purpose)>,
    /// Whether one of them holds a predicate of the caller's.
    calls_caller: bool,
    /// The rows that pass, of each segment that has been tested. Some may have been deleted by others since.
    passed: HashMap<SegmentId, RoaringBitmap>,
}

impl Selection {
    /// For those of `deletes` that are from the table `id`. No row is tested yet.
    pub fn new(manifest: &Manifest, id: TableId, deletes: &[Deletion]) -> Result<Self> {
        let dropped = || Error::NotFound("a table to delete from was dropped before the commit".into());
        let table = manifest.tables.get(&id).cloned().ok_or_else(dropped)?;
        let own = || deletes.iter().filter(|deletion| deletion.table == id);
        let calls_caller = own().any(|deletion| deletion.rows.calls_caller());
        let bound = own().map(|deletion| Ok((deletion.rows.bind(&table.schema)?, deletion.purpose)));
        let deletes = bound.collect::<Result<Vec<_>>>()?;
        if calls_caller && own().any(|deletion| matches!(deletion.purpose, Purpose::Correct(_) | Purpose::Insert)) {
            invalid!(
                "a delete by a caller's predicate cannot be in one commit with a correction, or an insert by primary key"
            );
        }
        let predicate = Predicate::any(deletes.iter().map(|(predicate, _)| predicate.clone()));
        Ok(Self { table, predicate, deletes, calls_caller, passed: HashMap::new() })
    }

    /// Takes over what was found in an `earlier` state of the table, unless its definition has changed.
    pub fn with_results_of(mut self, earlier: &mut Self) -> Self {
        if Arc::ptr_eq(&self.table.schema, &earlier.table.schema) {
            self.passed = std::mem::take(&mut earlier.passed);
        }
        self
    }

    /// The segments that are still to be tested, by source, each with its predicate. The row of a rollup is taken only
    /// where the filter holds for all its events or none.
    fn untested(&self) -> Vec<(Predicate, Vec<Arc<Entry>>)> {
        let table = &self.table;
        let of_source = table.sources().map(|(id, source)| {
            let predicate = match table.schema.sidecar_of(id) {
                Some(sidecar) => {
                    let unmixed = mixed_times(table, sidecar, &self.predicate).complement();
                    Predicate::all([sidecar.owner.own_predicate(&self.predicate), table.during(unmixed)])
                }
                None => self.predicate.clone(),
            };
            let times = predicate.possible_codes(table.schema.time);
            let is_due = |entry: &&Arc<Entry>| entry.touches(&times) && !self.passed.contains_key(&entry.id);
            (predicate, source.segments.iter().filter(is_due).cloned().collect())
        });
        of_source.collect()
    }

    /// The rows that [`Self::test_rows`] could give to a function of the caller's.
    pub fn rows_for_caller(&self) -> u64 {
        if !self.calls_caller {
            return 0;
        }
        self.untested().iter().flat_map(|(_, entries)| entries).map(|entry| entry.size.rows).sum()
    }

    pub fn test_rows(&mut self, producer: &Producer) -> Result<()> {
        for (predicate, entries) in self.untested() {
            for entry in entries {
                self.passed.insert(entry.id, producer.rows_passing(&entry, &predicate)?);
            }
        }
        Ok(())
    }

    /// Fails unless each delete finds what its purpose expects, among the rows that have not expired.
    pub fn check_purposes(&self, producer: &Producer, now: i64) -> Result<()> {
        let table = &self.table;
        let expects = |(_, purpose): &(Predicate, Purpose)| matches!(purpose, Purpose::Correct(_) | Purpose::Insert);
        let Some(last) = self.deletes.iter().rposition(expects) else { return Ok(()) };
        let unexpired = table.during(Spans::starting_at(table.horizon(SourceId::Raw, now)));
        let mut left: Vec<Entry> = table.raw().iter().map(|entry| Entry::clone(entry)).collect();
        for (predicate, purpose) in &self.deletes[..=last] {
            let predicate = Predicate::all([predicate.clone(), unexpired.clone()]);
            let times = predicate.possible_codes(table.schema.time);
            let mut found = 0;
            for entry in &mut left {
                let rows = producer.rows_within(entry, &predicate, &times)?;
                if *purpose == Purpose::Insert && !rows.is_empty() {
                    return Err(duplicate_of_stored(&table.schema, entry, &rows)?);
                }
                found += rows.len();
                *entry = entry.without(rows);
            }
            if matches!(*purpose, Purpose::Correct(read) if read != found) {
                return Err(Error::Conflict(table.schema.def().name.clone()));
            }
        }
        Ok(())
    }

    /// The live rows of a segment that the filter takes, once all are tested.
    pub fn rows_of(&self, entry: &Entry) -> RoaringBitmap {
        match (self.passed.get(&entry.id), &entry.deleted) {
            (Some(passed), Some(deleted)) => passed - &**deleted,
            (Some(passed), None) => passed.clone(),
            (None, _) => RoaringBitmap::new(),
        }
    }
}
