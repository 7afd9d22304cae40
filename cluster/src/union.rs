//! The workers' tables taken together, as a source for SQL.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use furldb::plumbing::Extent;
use furldb::{ColumnDef, Rollup, SplitQuery, TableDef, Timestamp};
use furldb_sql::Source;
use furldb_sql::translate::Request;

use crate::description::{Description, Shard};
use crate::error::failure;
use crate::plan::{FoldExec, ShapeExec, ShardScanExec};

#[derive(Debug)]
pub(crate) struct Union {
    tables: Vec<Table>,
    /// The identity of each worker's database.
    databases: Arc<[u128]>,
    gather_bytes: usize,
}

#[derive(Debug)]
struct Table {
    /// Every column that a worker has, and every rollup that no two of them define differently.
    def: Arc<TableDef>,
    /// Each with the address of its worker.
    shards: Vec<(String, Shard)>,
}

impl Union {
    /// Fails if two of the workers serve one database.
    pub fn new(workers: Vec<(String, Description)>, gather_bytes: usize) -> Result<Self> {
        let databases: Arc<[u128]> = workers.iter().map(|(_, description)| description.identity).collect();
        for (at, identity) in databases.iter().enumerate().filter(|(_, identity)| **identity != 0) {
            if let Some(first) = databases[..at].iter().position(|other| other == identity) {
                return Err(failure(format!(
                    "workers {} and {} serve the same database, or copies of it, so its rows would count twice; list only one",
                    workers[first].0, workers[at].0
                )));
            }
        }
        let mut tables: Vec<Vec<(String, Shard)>> = Vec::new();
        for (address, description) in workers {
            for shard in description.tables {
                match tables.iter_mut().find(|shards| shards[0].1.table.name == shard.table.name) {
                    Some(shards) => shards.push((address.clone(), shard)),
                    None => tables.push(vec![(address.clone(), shard)]),
                }
            }
        }
        Ok(Self { tables: tables.into_iter().map(Table::new).collect(), databases, gather_bytes })
    }

    fn table(&self, name: &str) -> Result<&Table> {
        let table = self.tables.iter().find(|table| table.def.name == name);
        table.ok_or_else(|| failure(format!("no worker has a table {name:?}")))
    }
}

impl Table {
    fn new(shards: Vec<(String, Shard)>) -> Self {
        let defs = || shards.iter().map(|(_, shard)| &*shard.table);
        let mut def = TableDef::clone(&shards[0].1.table);
        for other in defs().skip(1) {
            let new: Vec<_> = other.columns.iter().filter(|column| def.find_column(&column.name).is_none()).collect();
            def.columns.extend(new.into_iter().cloned());
            let is_new = |rollup: &&Rollup| def.rollups.iter().all(|known| known.name != rollup.name);
            let new: Vec<_> = other.rollups.iter().filter(is_new).collect();
            def.rollups.extend(new.into_iter().cloned());
            def.retention = def.retention.into_iter().chain(other.retention).min();
            def.keep_raw &= other.keep_raw;
            if def.series_columns() != other.series_columns() {
                // Steps would mean something else on each worker.
                def.series = None;
                def.order_by.clear();
            }
        }
        for column in def.columns.iter_mut().filter(|column| column.name != def.time) {
            column.nullable = defs().any(|other| other.find_column(&column.name).is_none_or(|other| other.nullable));
        }
        def.rollups.retain(|rollup| {
            defs().flat_map(|other| &other.rollups).all(|other| other.name != rollup.name || same_view(rollup, other))
        });
        Self { def: Arc::new(def), shards }
    }

    /// The columns alone, once it is certain that the workers agree on their types.
    fn columns(&self) -> Result<TableDef> {
        let name = &self.def.name;
        let clash = |what: String, (left, one): (&str, String), (right, other): (&str, String)| {
            failure(format!(
                "{what} of table {name:?} is {one} on worker {left} and {other} on worker {right}; make them agree"
            ))
        };
        let (first, time) = (&self.shards[0].0, &self.def.time);
        if let Some((address, shard)) = self.shards.iter().find(|(_, shard)| shard.table.time != *time) {
            let (one, other) = (format!("{time:?}"), format!("{:?}", shard.table.time));
            return Err(clash("the time column".into(), (first, one), (address, other)));
        }
        for column in &self.def.columns {
            let mut theirs = self
                .shards
                .iter()
                .filter_map(|(address, shard)| Some((&**address, shard.table.find_column(&column.name)?)));
            if let Some((first, _)) = theirs.next()
                && let Some((address, other)) = theirs.find(|(_, other)| {
                    (other.column_type, other.hll_precision) != (column.column_type, column.hll_precision)
                })
            {
                return Err(clash(format!("column {:?}", column.name), (first, kind(column)), (address, kind(other))));
            }
        }
        Ok(self.def.bare())
    }
}

fn kind(column: &ColumnDef) -> String {
    column
        .hll_precision
        .map_or_else(|| column.column_type.to_string(), |bits| format!("HLL images of precision {bits}"))
}

/// Whether the views of two rollups are the same query.
fn same_view(one: &Rollup, other: &Rollup) -> bool {
    let mut other = other.clone();
    (other.retention, other.comment) = (one.retention, one.comment.clone());
    *one == other
}

/// Keeps the rows that one database would, ties included, of those that each worker has kept.
fn first_rows(plan: Arc<dyn ExecutionPlan>, split: &SplitQuery) -> Arc<dyn ExecutionPlan> {
    let schema = plan.schema();
    let keys = split.order().into_iter().map(|(at, direction)| {
        let options = SortOptions { descending: direction.descending, nulls_first: !direction.nulls_last };
        PhysicalSortExpr::new(Arc::new(Column::new(schema.field(at).name(), at)), options)
    });
    match split.limit().zip(LexOrdering::new(keys)) {
        Some((limit, order)) => Arc::new(SortExec::new(order, plan).with_fetch(Some(limit))),
        None => plan,
    }
}

impl Source for Union {
    fn tables(&self) -> Vec<Arc<TableDef>> {
        self.tables.iter().map(|table| table.def.clone()).collect()
    }

    fn view_start(&self, table: &str, rollup: &str) -> Result<Timestamp> {
        let starts = self.table(table)?.shards.iter().filter_map(|(_, shard)| shard.view_starts.get(rollup));
        Ok(starts.max().map_or(Timestamp::MIN, |&start| Timestamp::from_micros(start)))
    }

    fn may_lose_raw_rows(&self, table: &TableDef) -> bool {
        self.table(&table.name).is_ok_and(|table| table.shards.iter().any(|(_, shard)| shard.may_lose_raw_rows))
    }

    fn extents(&self, table: &str) -> Result<Vec<Extent>> {
        Ok(self.table(table)?.shards.iter().map(|(_, shard)| shard.extent.clone()).collect())
    }

    fn plan(&self, request: &Request, schema: SchemaRef, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let (table, asked) = (self.table(&request.table.name)?, request.to_query(schema));
        let split = Arc::new(SplitQuery::new(table.columns()?, asked.query).map_err(failure)?);
        let partitions = if ShardScanExec::streams(&split) { session.config().target_partitions() } else { 1 };
        let partitions = partitions.try_into().unwrap_or(u16::MAX);
        let scan = Arc::new(ShardScanExec::new(split.clone(), self.databases.clone(), partitions, request.to_string()));
        let bytes: f64 = table.shards.iter().map(|(_, shard)| split.expected_bytes(&shard.extent)).sum();
        let result = match split.group_columns() {
            None => first_rows(scan, &split),
            Some(1..) if bytes > self.gather_bytes as f64 => {
                first_rows(Arc::new(FoldExec::new(split.clone(), scan, true)), &split)
            }
            Some(_) => Arc::new(FoldExec::new(split, scan, false)),
        };
        Ok(Arc::new(ShapeExec::new(Arc::new(asked.shape), result)))
    }
}
