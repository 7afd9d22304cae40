//! The rows that a delete's filter takes, segment by segment. Nothing else in a delete runs the filter.

use std::collections::HashMap;
use std::sync::Arc;

use furldb_codecs::ScanPlan;
use furldb_codecs::filter::Predicate;
use roaring::RoaringBitmap;

use super::method::mixed_times;
use crate::define::Filter;
use crate::error::{Error, Result};
use crate::produce::Producer;
use crate::storage::SegmentId;
use crate::storage::manifest::{Entry, Manifest, TableId, TableState};

/// This many blocks are read between two looks at whether to stop.
const BLOCKS_AT_ONCE: usize = 4;

pub(super) struct Selection {
    pub table: Arc<TableState>,
    /// Holds for the rows that any of the transaction's filters takes.
    pub predicate: Predicate,
    /// Whether one of them holds a predicate of the caller's.
    calls_caller: bool,
    /// The rows that pass, of each segment that has been tested. Some may have been deleted by others since.
    passed: HashMap<SegmentId, RoaringBitmap>,
}

impl Selection {
    /// For those of `deletes` that are from the table `id`. No row is tested yet.
    pub fn new(manifest: &Manifest, id: TableId, deletes: &[(TableId, Filter)]) -> Result<Self> {
        let dropped = || Error::NotFound("a table to delete from was dropped before the commit".into());
        let table = manifest.tables.get(&id).cloned().ok_or_else(dropped)?;
        let filters = deletes.iter().filter(|(table, _)| *table == id);
        let calls_caller = filters.clone().any(|(_, filter)| filter.has_custom_test());
        let predicates = filters.map(|(_, filter)| table.schema.bind_filter(Some(filter)));
        let predicate = Predicate::any(predicates.collect::<Result<Vec<_>>>()?);
        Ok(Self { table, predicate, calls_caller, passed: HashMap::new() })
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
                self.passed.insert(entry.id, rows_passing(producer, &entry, &predicate)?);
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

/// The numbers of the live rows of a segment that pass `predicate`.
pub(super) fn rows_passing(producer: &Producer, entry: &Entry, predicate: &Predicate) -> Result<RoaringBitmap> {
    let plan = ScanPlan::new(entry.rows()?, predicate, true)?;
    let mut rows = RoaringBitmap::new();
    for blocks in plan.blocks().chunks(BLOCKS_AT_ONCE) {
        producer.check_open()?;
        rows |= plan.row_numbers_in(blocks)?;
    }
    rows.optimize();
    Ok(rows)
}
