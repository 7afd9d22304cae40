//! A table with a primary key that several databases hold. Each may have some of its rows or a copy of all.

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, ExprFunctionExt, LogicalPlanBuilder, ident, lit};
use furldb::TableDef;

use super::{FurlTable, Source};
use crate::functions::ONE_VERSION;

/// The name of the column that counts the different rows of a key.
const VERSIONS: &str = "furl versions";

/// Whether a key of `table` could be in more than one of the source's databases.
pub(super) fn may_repeat_keys(source: &dyn Source, table: &TableDef) -> Result<bool> {
    Ok(!table.primary_key.is_empty() && source.as_local().is_none() && source.extents(&table.name)?.len() > 1)
}

/// The table with one row for each key. Reading it fails where the copies of a row differ.
pub(super) fn without_copies(source: Arc<dyn Source>, table: &Arc<TableDef>) -> Result<ViewTable> {
    let rows = provider_as_source(Arc::new(FurlTable::new(source, table.clone())));
    let key = table.primary_key.iter().map(ident).collect();
    let versions = Expr::from(WindowFunction::new(count_udaf(), vec![lit(1_i64)])).partition_by(key).build()?;
    let plan = LogicalPlanBuilder::scan(TableReference::bare(&*table.name), rows, None)?
        .distinct()?
        .window([versions.alias(VERSIONS)])?
        .filter(ONE_VERSION.call(vec![ident(VERSIONS), lit(&table.name)]))?
        .project(table.columns.iter().map(|column| ident(&column.name)))?
        .build()?;
    Ok(ViewTable::new(plan, None))
}
