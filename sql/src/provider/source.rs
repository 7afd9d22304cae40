//! Where tables and their rows come from.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use furldb::plumbing::Extent;
use furldb::{Database, Snapshot, TableDef, Timestamp};

use super::exec::FurlExec;
use crate::error::from_engine;
use crate::translate::Request;

/// One state of something that holds furl tables and answers engine queries: a [`Local`] snapshot, or many databases
/// taken together. Whatever implements it gets tables, views, pushdown and `SHOW`.
pub trait Source: Any + fmt::Debug + Send + Sync {
    /// The definitions of its tables.
    fn tables(&self) -> Vec<Arc<TableDef>>;

    /// The time from which a rollup has buckets, which is where its view starts.
    fn view_start(&self, table: &str, rollup: &str) -> Result<Timestamp>;

    /// Whether a table may lack raw rows that its rollups count.
    fn may_lose_raw_rows(&self, table: &TableDef) -> bool;

    /// How much of a table each of its databases has.
    fn extents(&self, table: &str) -> Result<Vec<Extent>>;

    /// The plan that gives the [outputs](Request::outputs) of `request` as batches of `schema`. It need not keep the
    /// request's order, and may give more rows than its limit.
    fn plan(&self, request: &Request, schema: SchemaRef, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>>;
}

impl dyn Source {
    pub(crate) fn as_local(&self) -> Option<&Local> {
        (self as &dyn Any).downcast_ref()
    }
}

/// A snapshot of a database in this process.
#[derive(Clone)]
pub struct Local {
    pub(crate) database: Database,
    pub(crate) snapshot: Snapshot,
}

impl Local {
    /// The database as it is now.
    pub fn new(database: Database) -> furldb::Result<Self> {
        Ok(Self { snapshot: database.snapshot()?, database })
    }
}

impl fmt::Debug for Local {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Local").finish_non_exhaustive()
    }
}

impl Source for Local {
    fn tables(&self) -> Vec<Arc<TableDef>> {
        self.snapshot.tables().into_iter().filter(|table| !crate::external::is_reserved(&table.name)).collect()
    }

    fn view_start(&self, table: &str, rollup: &str) -> Result<Timestamp> {
        self.snapshot.rollup_start(table, rollup).map_err(from_engine)
    }

    fn may_lose_raw_rows(&self, table: &TableDef) -> bool {
        self.snapshot.may_lose_raw_rows(table)
    }

    fn extents(&self, table: &str) -> Result<Vec<Extent>> {
        Ok(vec![self.snapshot.extent(table).map_err(from_engine)?])
    }

    fn plan(&self, request: &Request, schema: SchemaRef, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let is_plain_scan = request.groups.is_none() && request.order.is_empty() && request.limit.is_none();
        let partitions = if is_plain_scan { session.config().target_partitions() } else { 1 };
        Ok(Arc::new(FurlExec::new(self.snapshot.clone(), request, schema, partitions)))
    }
}
