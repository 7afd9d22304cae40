//! Runs queries on one state of a database.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::SchemaRef;

use super::answer::Origin;
use super::bind::Bound;
use super::gather::Gathering;
use super::runner::Runner;
use super::suggestion::suggest;
use super::{Answer, Query, RowStream};
use crate::catalog::{Derived, SourceId};
use crate::define::TableDef;
use crate::engine::Engine;
use crate::error::Result;
use crate::plan::{Explanation, Route};
use crate::storage::manifest::{Manifest, TableState};
use crate::timestamp::Timestamp;

/// The database as it was at one moment, with the clock's reading then. Later commits and merges do not change it,
/// and it holds none of them up; the files that it needs stay until it is dropped. Cheap to clone.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) engine: Arc<Engine>,
    pub(crate) manifest: Arc<Manifest>,
    pub(crate) now: i64,
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Snapshot")
            .field("folder", &self.engine.store.folder.path)
            .field("now", &Timestamp::from_micros(self.now))
            .finish_non_exhaustive()
    }
}

impl Snapshot {
    pub(crate) fn of(engine: &Arc<Engine>) -> Result<Self> {
        Ok(Self { manifest: engine.store.snapshot()?, now: engine.options.now(), engine: engine.clone() })
    }

    /// Whether it has a segment that `newer` does not, and that can no longer be opened.
    pub(crate) fn may_have_lost_files_to(&self, newer: &Self) -> bool {
        let kept: std::collections::HashSet<_> = newer.manifest.entries().map(|entry| entry.id).collect();
        self.manifest.entries().any(|entry| !kept.contains(&entry.id) && entry.file.segment().is_err())
    }

    /// Tells this database from every other, its own backups aside.
    pub fn identity(&self) -> u128 {
        self.manifest.identity
    }

    /// The [cap](crate::Database::set_max_bytes) of all its tables together.
    pub fn max_bytes(&self) -> Option<u64> {
        self.manifest.max_bytes
    }

    /// Whether a table may lack raw rows that its rollups count, now or later: by its definition or under the database's cap.
    pub fn may_lose_raw_rows(&self, table: &TableDef) -> bool {
        let has_lost = || self.complete_from(&table.name, None).is_ok_and(|start| start > Timestamp::MIN);
        table.may_lose_raw_rows() || self.max_bytes().is_some() || has_lost()
    }

    /// The definitions of all tables, in the order that they were made.
    pub fn tables(&self) -> Vec<Arc<TableDef>> {
        self.manifest.tables.values().map(|table| table.schema.numbered.def.clone()).collect()
    }

    /// The definition of a table.
    pub fn table(&self, name: &str) -> Result<Arc<TableDef>> {
        Ok(self.manifest.table(name)?.schema.numbered.def.clone())
    }

    /// The time from which a rollup or covering index, or with `None` the raw rows, is complete and unexpired.
    pub fn complete_from(&self, table: &str, source: Option<&str>) -> Result<Timestamp> {
        self.horizon(table, source, i64::max)
    }

    /// The time from which a rollup has any of its metrics. That is before it is [complete](Self::complete_from) if a
    /// metric was added after raw rows had expired.
    pub fn rollup_start(&self, table: &str, rollup: &str) -> Result<Timestamp> {
        self.horizon(table, Some(rollup), i64::min)
    }

    fn horizon(&self, table: &str, source: Option<&str>, pick: fn(i64, i64) -> i64) -> Result<Timestamp> {
        let table = self.manifest.table(table)?;
        let sidecars = table.schema.sidecars().filter(|sidecar| Some(sidecar.owner.name()) == source);
        let horizon = sidecars
            .map(|sidecar| sidecar.source())
            .chain(source.is_none().then_some(SourceId::Raw))
            .map(|source| table.horizon(source, self.now))
            .reduce(pick);
        horizon.map(Timestamp::from_micros).ok_or_else(|| table.schema.no_sidecar(source.unwrap_or_default()))
    }

    /// The time before which neither the raw rows nor any rollup keeps anything. Queries leave out what lies before it.
    pub fn kept_from(&self, table: &str) -> Result<Timestamp> {
        Ok(Timestamp::from_micros(self.manifest.table(table)?.earliest_horizon(self.now)))
    }

    /// The committed [positions](crate::Transaction::add_positions) of a source, ascending and with gaps between them.
    pub fn positions(&self, source: &str) -> Vec<Range<u64>> {
        self.manifest.positions.of(source).to_vec()
    }

    fn plan(&self, query: &Query) -> Result<Origin> {
        self.plan_on(self.manifest.table(&query.table)?, query)
    }

    pub(super) fn plan_on(&self, table: &Arc<TableState>, query: &Query) -> Result<Origin> {
        let mut bound = Bound::new(&table.schema, &*self.resolved(query)?)?;
        if query.looks_back {
            bound.demand = Runner::new(self, table, query).looking_back(&bound)?;
        }
        let route = Route::plan(table, &bound.demand, self.now)?;
        Ok(Origin { table: table.clone(), bound: bound.into(), route: route.into(), now: self.now })
    }

    /// How `query` would be answered, without running it.
    pub fn explain(&self, query: &Query) -> Result<Explanation> {
        let origin = self.plan(query)?;
        let tables = self.manifest.tables.values().map(|table| &table.schema);
        let names =
            tables.flat_map(|schema| schema.derived.iter().map(Derived::name).chain([schema.def().name.as_str()]));
        let suggestion = suggest(&origin.table, &*self.resolved(query)?, &origin.bound, &names.collect::<Vec<_>>())?;
        Ok(Explanation { suggestion, ..origin.explain(Vec::new()) })
    }

    /// What the planner expects `query` to cost, in values decoded. This reads only footers.
    pub fn cost(&self, query: &Query) -> Result<f64> {
        let origin = self.plan(query)?;
        Ok(origin.route.cost(&origin.table, &origin.bound.demand))
    }

    /// The schema that the result of `query` has. This checks the query's names and types, and reads nothing.
    pub fn result_schema(&self, query: &Query) -> Result<SchemaRef> {
        Ok(Bound::new(&self.manifest.table(&query.table)?.schema, &*self.resolved(query)?)?.empty_batch()?.schema())
    }

    /// Runs a query and returns its whole result, which must fit in [its memory](Query::memory_limit).
    pub fn query(&self, query: &Query) -> Result<Answer> {
        let origin = self.plan(query)?;
        if origin.bound.can_stream() {
            return RowStream::listing(origin, query)?.into_answer(&query.control().memory);
        }
        let gathering = Gathering::new(self, &origin, query);
        let (gathered, reads) = gathering.result()?;
        Ok(Answer::new(vec![gathered.into_batch(&origin.bound, &gathering.runner.control)?], reads, &origin))
    }

    /// Runs a query and returns its result in batches, within [its memory](Query::memory_limit) whatever its size. A
    /// listing with no order is read as the batches are asked for.
    pub fn stream(&self, query: &Query) -> Result<RowStream> {
        self.stream_planned(self.plan(query)?, query)
    }

    pub(super) fn stream_planned(&self, origin: Origin, query: &Query) -> Result<RowStream> {
        if origin.bound.can_stream() {
            let _span = tracing::debug_span!("query", table = query.table).entered();
            RowStream::listing(origin, query)
        } else {
            let gathering = Gathering::new(self, &origin, query);
            let (gathered, reads) = gathering.result()?;
            RowStream::gathered(gathered.into_result_batches(&origin.bound, gathering.runner.control), reads, &origin)
        }
    }
}
