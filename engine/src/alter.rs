//! Creates tables and changes their definitions, each in one commit.

use std::sync::Arc;

use furldb_codecs::filter::Spans;

use crate::catalog::{Schema, Sidecar};
use crate::engine::Engine;
use crate::error::invalid;
use crate::plan::Demand;
use crate::plan::checks::{self, Admitted};
use crate::storage::manifest::{Edit, Entry, TableId, TableState};
use crate::{Database, Error, Result, Routing, Table, TableDef};

impl Database {
    /// Creates the table `declared`, or lets `reconcile` change the stored definition and list what still differs.
    pub(crate) fn define(
        &self,
        declared: TableDef,
        reconcile: impl Fn(&mut TableDef, &TableDef) -> Vec<String>,
    ) -> Result<Table> {
        let name = declared.name.clone();
        let reconciled = |table: &TableState| {
            let mut def = table.schema.def().clone();
            match reconcile(&mut def, &declared) {
                differences if differences.is_empty() => Ok(def),
                differences => Err(Error::Mismatch { table: name.clone(), differences }),
            }
        };
        // A declaration that changes nothing needs no write lock, and one that is invalid creates no database.
        match self.snapshot()?.manifest.table(&name) {
            Ok(table) if table.schema.def().differences(&reconciled(table)?).is_empty() => return self.table(&name),
            Ok(_) => {}
            Err(_) => drop(Schema::revise(None, declared.clone())?),
        }
        let engine = self.writable()?;
        let _structure = engine.structure.lock();
        match engine.store.current().table(&name) {
            Ok(table) => self.redefine(table, reconciled(table)?)?,
            Err(_) => {
                let (id, schema) = (TableId(engine.store.fresh_id()), Schema::revise(None, declared)?);
                engine
                    .store
                    .writer()?
                    .commit(&[Edit::Define(id, schema.stored), Edit::Clock(id, engine.options.now())])?;
            }
        }
        self.table(&name)
    }

    /// Gives `table` the definition `def`. The caller holds the structure lock.
    pub(crate) fn redefine(&self, table: &TableState, def: TableDef) -> Result<()> {
        let (engine, old) = (self.engine(), &*table.schema);
        let (new, now) = (Schema::revise(Some(old), def)?, engine.options.now());
        let mut edits = vec![Edit::Define(table.id, new.stored.clone())];
        if !table.clock_has_jumped(now) {
            edits.push(Edit::Clock(table.id, now));
        }
        let mut raw: Vec<Entry> = table.raw().iter().map(|entry| (**entry).clone()).collect();
        raw.iter_mut().for_each(|entry| entry.covered_by.retain(|&id| new.sidecar(id).is_some()));
        for sidecar in new.sidecars.iter().filter(|sidecar| old.sidecar(sidecar.id).is_none()) {
            start_sidecar(engine, table, &new, sidecar, &mut raw, &mut edits)?;
        }
        let changed = raw.into_iter().zip(table.raw()).filter(|(after, before)| after.covered_by != before.covered_by);
        edits.extend(changed.map(|(entry, _)| Edit::Put(table.id, None, Arc::new(entry))));
        let mut writer = engine.store.writer()?;
        // Rows may have been committed since `table` was read.
        let holds_rows = writer
            .manifest()
            .tables
            .get(&table.id)
            .is_some_and(|table| table.sources().any(|(_, source)| !source.segments.is_empty()));
        if !new.def().keep_raw && new.sidecars.is_empty() && holds_rows {
            invalid!(
                "table {:?} keeps no raw rows, so its last rollup is all that it has; drop the table instead",
                new.def().name
            );
        }
        writer.commit(&edits)?;
        self.scheduler().map(|scheduler| scheduler.wake())
    }
}

/// Says from when a new sidecar is complete. Where raw rows have expired and a finer rollup reaches further back, the
/// new one takes that one's rows and coverage; otherwise the background fills it from the raw rows.
fn start_sidecar(
    engine: &Engine,
    table: &TableState,
    new: &Schema,
    sidecar: &Sidecar,
    raw: &mut [Entry],
    edits: &mut Vec<Edit>,
) -> Result<()> {
    let now = table.purge_clock(engine.options.now());
    let mut complete_from = table.raw_is_whole_from(now);
    if let Some((finer, horizon)) = finer_rollup(table, sidecar, now).filter(|&(_, horizon)| horizon < complete_from) {
        let (part, feeds) = &finer.parts[0];
        let source = table.schema.sidecars[*part].id;
        let inputs =
            table.source(Some(source)).segments.iter().map(|entry| entry.rows()).collect::<Result<Vec<_>>>()?;
        let derived = engine.roll_up(new, sidecar, &inputs, &finer.predicate, feeds)?;
        edits.extend(derived.into_iter().map(|entry| Edit::Put(table.id, Some(sidecar.id), Arc::new(entry))));
        raw.iter_mut().filter(|entry| entry.is_covered_by(source)).for_each(|entry| entry.covered_by.push(sidecar.id));
        complete_from = if table.times.is_some_and(|(earliest, _)| earliest < horizon) { horizon } else { i64::MIN };
    }
    match sidecar.ceil(complete_from) {
        i64::MAX => invalid!(
            "{} has no grain, so it could never be complete now that rows have expired; give it one",
            sidecar.describe()
        ),
        from => edits.push(Edit::CompleteFrom(table.id, Some(sidecar.id), from)),
    }
    Ok(())
}

/// The rollup that reaches furthest back of those that can give `sidecar` all it needs, with its horizon.
fn finer_rollup(table: &TableState, sidecar: &Sidecar, now: i64) -> Option<(Admitted, i64)> {
    let schema = &table.schema;
    let demand = Demand {
        predicate: sidecar.filter.clone(),
        keys: sidecar.keys(schema.time),
        needs: sidecar.states.iter().map(|(need, _)| need.clone()).collect(),
        listed: None,
        in_full: true,
        routing: Routing::Cheapest,
    };
    let admitted = schema.families().filter_map(|family| checks::admit(schema, family, &demand).ok());
    let usable = admitted
        .filter(|finer| sidecar.folds && finer.parts.len() == 1 && schema.sidecars[finer.first].folds)
        .filter_map(|finer| {
            let horizon = finer.horizon(table, now);
            // One that serves nothing will still do if the table has no rows past its horizon.
            let served = finer.servable(table, &demand, &Spans::constant(true), now).unwrap_or(Spans::constant(false));
            table.extent().and(&Spans::starting_at(horizon)).minus(&served).is_empty().then_some((finer, horizon))
        });
    usable.min_by_key(|&(_, horizon)| horizon)
}
