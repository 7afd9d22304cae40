//! Creates tables and changes their definitions, each in one commit.

use std::sync::Arc;

use furldb_codecs::filter::{Predicate, Spans};
use furldb_merge::fold::StateFeed;

use crate::catalog::{Need, RollupPart, Schema, Sidecar, SourceId};
use crate::engine::Engine;
use crate::error::invalid;
use crate::plan::Demand;
use crate::plan::checks;
use crate::storage::manifest::{Edit, Entry, TableId, TableState};
use crate::{Database, Error, Result, Routing, Table, TableDef};

impl Database {
    /// Creates the table `declared`, or lets `reconcile` change the stored definition and list what still differs.
    pub(crate) fn define(
        &self,
        declared: &TableDef,
        reconcile: impl Fn(&mut TableDef, &TableDef) -> Vec<String>,
    ) -> Result<Table> {
        let name = &declared.name;
        let change = |def: &mut TableDef| match reconcile(def, declared) {
            differences if differences.is_empty() => Ok(()),
            differences => Err(Error::Mismatch { table: name.clone(), differences }),
        };
        loop {
            // A declaration that changes nothing needs no write lock, and one that is invalid creates no database.
            let Ok(table) = self.snapshot()?.manifest.table(name).cloned() else {
                self.create_unless_there(Schema::revise(None, declared.clone())?)?;
                continue;
            };
            let mut def = table.schema.def().clone();
            change(&mut def)?;
            let handle = Table::new(self.clone(), &table);
            if !table.schema.def().differences(&def).is_empty() {
                let id = table.id;
                drop(table);
                self.finish_purges(id)?;
                handle.alter(change)?;
            }
            return Ok(handle);
        }
    }

    fn create_unless_there(&self, schema: Schema) -> Result<()> {
        let engine = self.writable()?;
        let now = engine.options.now();
        let mut writer = engine.store.writer()?;
        if writer.manifest().table(&schema.def().name).is_ok() {
            return Ok(());
        }
        let id = TableId(engine.store.fresh_id());
        writer.commit(&[Edit::Define(id, schema.numbered), Edit::Clock(id, now)])
    }

    /// Gives `table` the definition `def`. The caller has the table's turn.
    pub(crate) fn redefine(&self, table: &TableState, def: TableDef, now: i64) -> Result<()> {
        let engine = self.engine();
        let new = Schema::revise(Some(&table.schema), def)?;
        let mut change = Redefinition {
            engine,
            table,
            new: &new,
            now,
            raw: table.raw().iter().map(|entry| (**entry).clone()).collect(),
            edits: vec![Edit::Define(table.id, new.numbered.clone())],
        };
        for entry in &mut change.raw {
            entry.covered_by.retain(|&id| new.sidecar(id).is_some());
        }
        for sidecar in new.sidecars().filter(|sidecar| table.schema.sidecar(sidecar.id).is_none()) {
            change.start_sidecar(sidecar)?;
        }
        let Redefinition { raw, mut edits, .. } = change;
        let changed = raw.into_iter().zip(table.raw()).filter(|(after, before)| after.covered_by != before.covered_by);
        edits.extend(changed.map(|(entry, _)| Edit::Put(table.id, SourceId::Raw, Arc::new(entry))));
        let mut writer = engine.store.writer()?;
        // Rows may have been committed since `table` was read.
        if let Some(current) = writer.manifest().tables.get(&table.id) {
            if !new.def().keep_raw && new.derived.is_empty() && current.entries().next().is_some() {
                invalid!(
                    "table {:?} keeps no raw rows, so its last rollup is all that it has; drop the table instead",
                    new.def().name
                );
            }
            edits.extend(engine.clock_edits(current, now));
        }
        writer.commit(&edits)?;
        self.scheduler().map(|scheduler| scheduler.wake())
    }
}

/// A change of definition that is being worked out.
struct Redefinition<'a> {
    engine: &'a Engine,
    table: &'a TableState,
    new: &'a Schema,
    now: i64,
    /// The raw segments, with their coverage after the change.
    raw: Vec<Entry>,
    edits: Vec<Edit>,
}

/// Part of a rollup that can give a new sidecar its rows.
struct Donor<'a> {
    sidecar: Sidecar<'a>,
    /// The rows of it that count.
    predicate: Predicate,
    feeds: Vec<StateFeed>,
    /// The time from which it is complete.
    horizon: i64,
}

impl<'a> Redefinition<'a> {
    /// Says from when a new sidecar is complete. Where raw rows are gone and a rollup reaches further back, the new one
    /// takes that one's rows and coverage; otherwise the background fills it from the raw rows.
    fn start_sidecar(&mut self, sidecar: Sidecar) -> Result<()> {
        let raw_from = self.table.raw_is_whole_from(self.now);
        let complete_from = match sidecar.part {
            Some(part) => self.start_part(part, raw_from)?,
            None => raw_from,
        };
        match sidecar.timing().ceil(complete_from) {
            i64::MAX => invalid!(
                "{} has no grain, so it could never be complete now that rows have expired; give it one",
                sidecar.owner.describe()
            ),
            from => self.edits.push(Edit::CompleteFrom(self.table.id, sidecar.source(), from)),
        }
        Ok(())
    }

    /// Returns the time from which it is complete. The raw rows could fill it from `raw_from`.
    fn start_part(&mut self, part: RollupPart, raw_from: i64) -> Result<i64> {
        match self.own_rollup(part).or_else(|| self.finer_rollup(part)) {
            Some(donor) if donor.horizon < raw_from => self.take_rows(part, &donor),
            _ if self.table.schema.def().keep_raw => Ok(raw_from),
            _ => Ok(self.start_without_raw_rows(part)),
        }
    }

    /// The part lacks every row so far. Those dated ahead of the clock cost it only their own buckets. Returns the time
    /// after the others.
    fn start_without_raw_rows(&mut self, part: RollupPart) -> i64 {
        let mut complete_from = i64::MIN;
        for (first, last) in self.table.seen.ranges() {
            if first <= self.now || !part.rollup.timing.has_time() {
                complete_from = last.saturating_add(1);
            } else {
                self.lack(part, first, last);
            }
        }
        complete_from
    }

    fn lack(&mut self, part: RollupPart, first: i64, last: i64) {
        let timing = &part.rollup.timing;
        let buckets = (timing.floor(first), timing.ceil(last.saturating_add(1)) - 1);
        self.edits.push(Edit::Lacks(self.table.id, SourceId::Sidecar(part.id), buckets));
    }

    /// Gives `part` the rows and the coverage of `donor`, and returns the time from which it is then complete.
    fn take_rows(&mut self, part: RollupPart, donor: &Donor) -> Result<i64> {
        let table = self.table;
        let donated = donor.sidecar.source();
        self.copy(part, SourceId::Sidecar(part.id), donor, donated, Spans::constant(true))?;
        for (entry, before) in self.raw.iter_mut().zip(table.raw()) {
            if before.is_covered_by(donor.sidecar.id) {
                entry.covered_by.push(part.id);
            }
        }
        for (first, last) in table.source(donated).lacks.ranges() {
            self.lack(part, first, last);
        }
        if table.schema.def().keep_raw {
            self.seal_like(part, donor)?;
        }
        Ok(if table.times.is_some_and(|(earliest, _)| earliest < donor.horizon) { donor.horizon } else { i64::MIN })
    }

    /// Makes the [sealed copy](crate::seal) of `part` from the donor's, and from the donor's earlier buckets.
    fn seal_like(&mut self, part: RollupPart, donor: &Donor) -> Result<()> {
        let table = self.table;
        let sealed = SourceId::Sealed(part.id);
        let donor_from = table.rebuildable_from(donor.sidecar);
        let mut from = part.rollup.timing.floor(donor_from);
        let earlier = Spans::range(from, donor_from);
        // Those buckets must hold only purged rows, or a rebuild would count the others twice.
        if table.covered_by(donor.sidecar.id).any(|entry| entry.touches(&earlier)) {
            from = part.rollup.timing.ceil(table.source(SourceId::Raw).complete_from);
        } else {
            self.copy(part, sealed, donor, donor.sidecar.source(), earlier)?;
            self.copy(part, sealed, donor, SourceId::Sealed(donor.sidecar.id), Spans::starting_at(donor_from))?;
        }
        self.edits.push(Edit::CompleteFrom(table.id, sealed, from));
        Ok(())
    }

    /// Folds the rows that one of the donor's sources has at these `times` into one of the new part's.
    fn copy(&mut self, part: RollupPart, to: SourceId, donor: &Donor, from: SourceId, times: Spans<i64>) -> Result<()> {
        let table = self.table;
        let inputs: Vec<_> = table.source(from).segments.iter().map(|entry| &**entry).collect();
        let predicate = Predicate::all([donor.predicate.clone(), table.during(times)]);
        let entries = self.engine.roll_up(self.new, part, &inputs, &predicate, &donor.feeds)?;
        self.edits.extend(entries.into_iter().map(|entry| entry.into_edit(table.id, to)));
        Ok(())
    }

    /// For metrics of columns that are added with them, their own rollup: it has the groups, and no row so far has a value.
    fn own_rollup(&self, part: RollupPart) -> Option<Donor<'a>> {
        let old = &self.table.schema;
        let sidecar = old.sidecar(part.rollup.first_part())?;
        let is_new = |column| !old.numbered.column_ids.contains(&column);
        part.needs().all(|need| need.is_empty_without(&is_new)).then(|| Donor {
            sidecar,
            predicate: Predicate::TRUE,
            feeds: part.needs().map(Need::unfed).collect(),
            horizon: self.table.steady_horizon(sidecar.source(), self.now),
        })
    }

    /// The rollup that reaches furthest back of those that can give `part` all it needs.
    fn finer_rollup(&self, part: RollupPart) -> Option<Donor<'a>> {
        let table = self.table;
        let schema = &table.schema;
        let demand = Demand {
            predicate: part.rollup.filter.clone(),
            keys: part.rollup.keys.clone(),
            needs: part.needs().cloned().collect(),
            listed: None,
            in_full: true,
            routing: Routing::Cheapest,
        };
        let admitted = (0..schema.derived.len()).filter_map(|place| checks::admit(schema, place, &demand).ok());
        let donors = admitted.filter_map(|finer| {
            let [read] = &finer.reads[..] else { return None };
            let sidecar = schema.sidecar(read.sidecar).filter(|sidecar| sidecar.part.is_some())?;
            let now = table.purge_clock(sidecar.source(), self.now);
            let horizon = finer.horizon(table, now);
            // One that serves nothing will still do if the table has no rows past its horizon.
            let served = finer.servable(table, &demand, &Spans::constant(true), now).unwrap_or(Spans::constant(false));
            let unserved = table.extent().and(&Spans::starting_at(horizon)).minus(&served).minus(&finer.lacks(table));
            let donor = Donor { sidecar, predicate: finer.predicate.clone(), feeds: read.feeds.to_vec(), horizon };
            unserved.is_empty().then_some(donor)
        });
        donors.min_by_key(|donor| donor.horizon)
    }
}
