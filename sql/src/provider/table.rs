//! A table, or the result of an engine query, as something to scan.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::{DefaultTableSource, TableType, provider_as_source};
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableScan, TableSource};
use datafusion::physical_plan::ExecutionPlan;
use furldb::{ColumnDef, TableDef};

use super::Source;
use super::insert::Sink;
use crate::error::refuse;
use crate::translate::{Request, Scope};
use crate::value::json::planned_type;

/// The key of a field's metadata that marks a column of HLL images, and gives their precision.
pub(crate) const HLL_PRECISION: &str = "furl.hll_precision";

/// A furl table in one state of its [`Source`].
#[derive(Clone, Debug)]
pub struct FurlTable {
    pub(crate) source: Arc<dyn Source>,
    /// All rows and columns, until a rule puts an aggregate or an order here.
    pub(crate) request: Request,
    pub(crate) schema: SchemaRef,
    pub(crate) pushdown: bool,
}

/// Every field but the time is nullable, so that it is the engine that refuses a NULL, naming its row and column.
pub(crate) fn field(table: &TableDef, column: &ColumnDef) -> Field {
    let metadata = column.hll_precision.map(|bits| (HLL_PRECISION.to_string(), bits.to_string()));
    let field = Field::new(&column.name, planned_type(column.column_type), column.name != table.time);
    field.with_metadata(HashMap::from_iter(metadata))
}

impl FurlTable {
    /// One of the [tables](Source::tables) of `source`.
    pub fn new(source: Arc<dyn Source>, table: Arc<TableDef>) -> Self {
        let schema =
            Arc::new(Schema::new(table.columns.iter().map(|column| field(&table, column)).collect::<Vec<_>>()));
        Self { source, request: Request::all_of(table), schema, pushdown: true }
    }

    /// The furl table that a plan's scan or write names, if it is one.
    pub fn behind(source: &dyn TableSource) -> Option<&Self> {
        let provider = &(source as &dyn Any).downcast_ref::<DefaultTableSource>()?.table_provider;
        (&**provider as &dyn Any).downcast_ref()
    }

    /// `plan`, with a `change` to the request of each furl table that it scans outside its subqueries.
    pub(crate) fn change_scans(plan: LogicalPlan, mut change: impl FnMut(&mut Request)) -> Result<LogicalPlan> {
        let changed = plan.transform_down(|plan| match plan {
            LogicalPlan::TableScan(ref scan) if let Some(table) = Self::behind(&*scan.source) => {
                let mut table = table.clone();
                change(&mut table.request);
                let source = provider_as_source(Arc::new(table));
                Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan.clone() })))
            }
            other => Ok(Transformed::no(other)),
        })?;
        Ok(changed.data)
    }

    /// The request for a scan with these arguments, if the engine can run all the filters.
    pub(crate) fn narrowed(
        &self,
        columns: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Option<Request> {
        let mut request = self.request.clone();
        if !filters.is_empty() {
            let schema = DFSchema::try_from(self.schema.clone()).ok()?;
            for filter in filters {
                request.filters.push(Scope::new(&self.request, &schema).filter(filter).ok()?);
            }
        }
        if let Some(columns) = columns {
            request.outputs = columns.iter().map(|&at| request.outputs[at].clone()).collect();
        }
        Some(request.limited(limit))
    }

    /// Without pushdown the engine still needs the time range, to tell whether that reaches expired rows.
    fn bounds_expiry(&self, filter: &Expr) -> bool {
        let table = &self.request.table;
        self.source.may_lose_raw_rows(table) && filter.column_refs().iter().all(|column| column.name == table.time)
    }
}

#[async_trait]
impl TableProvider for FurlTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let schema = DFSchema::try_from(self.schema.clone())?;
        let scope = Scope::new(&self.request, &schema);
        let translated: Vec<_> = filters.iter().map(|filter| scope.filter(filter).ok()).collect();
        // A condition that stays with DataFusion may be what keeps another from failing.
        let leaves_one = translated.iter().any(Option::is_none);
        let support = |(filter, translated): (&&Expr, &Option<_>)| match translated {
            Some(translated) if leaves_one && scope.can_fail(translated) => TableProviderFilterPushDown::Unsupported,
            Some(_) if self.pushdown => TableProviderFilterPushDown::Exact,
            Some(_) if self.bounds_expiry(filter) => TableProviderFilterPushDown::Inexact,
            _ => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().zip(&translated).map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(request) = self.narrowed(projection.map(Vec::as_slice), filters, limit.filter(|_| self.pushdown))
        else {
            refuse!("table {:?} was given a filter that it had not accepted", self.request.table.name)
        };
        self.source.plan(&request, datafusion::common::project_schema(&self.schema, projection)?, session)
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(Sink::new(self, operation)?), None)))
    }
}
