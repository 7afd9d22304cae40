//! Creates tables and changes their definitions, each in one commit.

use std::sync::Arc;

use furldb_codecs::filter::Spans;

use crate::catalog::{RollupPart, Schema, Sidecar, SourceId};
use crate::define::TableDef;
use crate::donor::{Donor, Recipient};
use crate::engine::Engine;
use crate::error::{Error, Result, invalid};
use crate::jobs::Runner;
use crate::produce::Producer;
use crate::storage::manifest::{Edit, Entry, TableId, TableState};
use crate::{seal, stretches};

/// Creates the table `declared`, or lets `reconcile` change the stored definition and list what still differs. It is
/// also given the names of the columns that were dropped.
pub(crate) fn define(
    runner: &Runner,
    declared: &TableDef,
    reconcile: impl Fn(&mut TableDef, &[String]) -> Vec<String>,
) -> Result<TableId> {
    let name = &declared.name;
    // A declaration that changes nothing needs no write lock, and one that is invalid creates no database.
    let (id, schema) = loop {
        match runner.engine.store.snapshot()?.table(name) {
            Ok(table) => break (table.id, table.schema.clone()),
            Err(_) => create_unless_there(runner, Schema::revise(None, declared.clone())?)?,
        }
    };
    let change = |def: &mut TableDef| match reconcile(def, &schema.numbered.dropped_columns) {
        differences if differences.is_empty() => Ok(()),
        differences => Err(Error::Mismatch { table: name.clone(), differences }),
    };
    let mut def = schema.def().clone();
    change(&mut def)?;
    if !schema.def().differences(&def).is_empty() {
        alter(runner, id, name, change)?;
    }
    Ok(id)
}

fn create_unless_there(runner: &Runner, schema: Schema) -> Result<()> {
    let engine = runner.writable()?;
    let now = engine.options.now();
    let mut writer = engine.store.writer()?;
    if writer.manifest().table(&schema.def().name).is_ok() {
        return Ok(());
    }
    let id = TableId(engine.store.fresh_id());
    writer.commit(&[Edit::Define(id, schema.numbered), Edit::Clock(id, now)])
}

/// Changes the definition of a table. `change` runs in the table's turn.
pub(crate) fn alter(
    runner: &Runner,
    id: TableId,
    name: &str,
    change: impl FnOnce(&mut TableDef) -> Result<()>,
) -> Result<()> {
    change_schema(runner, id, name, |old| {
        let mut def = old.def().clone();
        change(&mut def)?;
        Schema::revise(Some(old), def)
    })
}

/// Gives a table the schema that `change` makes of its own, in the table's turn.
pub(crate) fn change_schema(
    runner: &Runner,
    id: TableId,
    name: &str,
    change: impl FnOnce(&Schema) -> Result<Schema>,
) -> Result<()> {
    let engine = runner.writable()?;
    let now = engine.options.now();
    let outcome = engine.turns.during([id], || {
        let table = engine.store.current().table_with_id(id, name)?;
        redefine(engine, &table, change(&table.schema)?, now)
    });
    runner.wake();
    engine.store.folder.log_warnings();
    outcome
}

/// Renames a table. With `replaces`, any table that has the new name is dropped in the same commit.
pub(crate) fn rename(runner: &Runner, id: TableId, name: &str, new_name: &str, replaces: bool) -> Result<()> {
    let engine = runner.writable()?;
    let replaced =
        engine.store.current().table(new_name).ok().map(|other| other.id).filter(|&other| replaces && other != id);
    engine.turns.during([id].into_iter().chain(replaced), || {
        let mut writer = engine.store.writer()?;
        let schema = writer.manifest().table_with_id(id, name)?.schema.with_name(new_name)?;
        let mut edits = Vec::new();
        match writer.manifest().table(new_name).ok().map(|other| other.id) {
            None => {}
            Some(other) if Some(other) == replaced => edits.push(Edit::Drop(other)),
            Some(_) => invalid!("there is a table {new_name:?} already"),
        }
        edits.push(Edit::Define(id, schema.numbered));
        writer.commit(&edits)
    })
}

/// Gives `table` the schema `new`. The caller has the table's turn.
fn redefine(engine: &Engine, table: &TableState, new: Schema, now: i64) -> Result<()> {
    let mut change = Redefinition {
        producer: engine.producer(),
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
    writer.commit(&edits)
}

/// A change of definition that is being worked out.
struct Redefinition<'a> {
    producer: Producer<'a>,
    table: &'a TableState,
    new: &'a Schema,
    now: i64,
    /// The raw segments, with their coverage after the change.
    raw: Vec<Entry>,
    edits: Vec<Edit>,
}

impl<'a> Redefinition<'a> {
    /// Says from when a new sidecar is complete. Where raw rows are gone and a rollup reaches further back, the new one
    /// takes that one's rows and coverage; otherwise the background fills it from the raw rows.
    fn start_sidecar(&mut self, sidecar: Sidecar<'a>) -> Result<()> {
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
    fn start_part(&mut self, part: RollupPart<'a>, raw_from: i64) -> Result<i64> {
        if part.has_traces() {
            // Only raw rows can give traces, and its first bucket has them all.
            let from = part.rollup.timing.ceil(raw_from);
            self.edits.push(Edit::CompleteFrom(self.table.id, SourceId::Sealed(part.id), from));
            return Ok(raw_from);
        }
        let to = Recipient { schema: self.new, part };
        let furthest_back = || Donor::all(self.table, to, self.now).into_iter().min_by_key(|donor| donor.horizon);
        match self.own_rollup(to).or_else(furthest_back) {
            Some(donor) if donor.horizon < raw_from => self.take_rows(&donor),
            _ if self.table.schema.def().keep_raw => Ok(raw_from),
            _ => self.start_without_raw_rows(part),
        }
    }

    /// The part lacks every row so far. Those dated ahead of the clock cost it only their own buckets. Returns the time
    /// after the others.
    fn start_without_raw_rows(&mut self, part: RollupPart) -> Result<i64> {
        let mut complete_from = i64::MIN;
        for (first, last) in stretches::occupied(self.table, self.now)?.ranges() {
            if first <= self.now || !part.rollup.timing.has_time() {
                complete_from = last.saturating_add(1);
            } else {
                self.lack(part, first, last);
            }
        }
        Ok(complete_from)
    }

    fn lack(&mut self, part: RollupPart, first: i64, last: i64) {
        let timing = &part.rollup.timing;
        let buckets = (timing.floor(first), timing.ceil(last.saturating_add(1)) - 1);
        self.edits.push(Edit::Lacks(self.table.id, SourceId::Sidecar(part.id), buckets));
    }

    /// Gives the recipient the rows and the coverage of `donor`, and returns the time from which it is then complete.
    fn take_rows(&mut self, donor: &Donor) -> Result<i64> {
        let table = self.table;
        let part = donor.to.part;
        let donated = donor.sidecar.source();
        let entries = donor.give(&self.producer, donated, Spans::constant(true))?;
        self.edits.extend(entries.into_iter().map(|entry| entry.into_edit(table.id, SourceId::Sidecar(part.id))));
        for (entry, before) in self.raw.iter_mut().zip(table.raw()) {
            if before.is_covered_by(donor.sidecar.id) {
                entry.covered_by.push(part.id);
            }
        }
        for (first, last) in table.source(donated).lacks.ranges() {
            self.lack(part, first, last);
        }
        if table.schema.def().keep_raw {
            self.edits.extend(seal::make_from(&self.producer, donor)?);
        }
        Ok(donor.is_whole_from())
    }

    /// For metrics of columns that are added with them, their own rollup: it has the groups, and no row so far has a value.
    fn own_rollup(&self, to: Recipient<'a>) -> Option<Donor<'a>> {
        let old = &self.table.schema;
        let sidecar = old.sidecar(to.part.rollup.first_part())?;
        let is_new = |column| !old.numbered.column_ids.contains(&column);
        let feeds = to.part.feeds_without(&is_new)?;
        Some(Donor::of_same_rollup(self.table, sidecar, to, feeds, self.now))
    }
}
