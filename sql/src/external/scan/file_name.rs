//! Turns `input_file_name()` into a column of the external table that a query reads.
//!
//! DataFusion's own handling works only where the call can be moved into one of its file readers, which a covering
//! index is not.

use std::any::Any;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableScan, ident};
use datafusion::optimizer::AnalyzerRule;

use super::ExternalProvider;
use crate::error::refuse;
use crate::external::definition::FILE_COLUMN;

#[derive(Debug)]
pub(crate) struct BindFileNames;

fn is_call(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == "input_file_name")
}

impl AnalyzerRule for BindFileNames {
    fn name(&self) -> &str {
        "furl_bind_file_names"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(bind)?.data)
    }
}

fn bind(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let stop_at_call = |expr: &Expr| {
        Ok(if expr.exists(|expr| Ok(is_call(expr)))? { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    if plan.apply_expressions(stop_at_call)? != TreeNodeRecursion::Stop {
        return Ok(Transformed::no(plan));
    }
    let plan = plan.map_children(with_file_column)?.data;
    let columns = plan.inputs().into_iter().flat_map(|input| input.schema().columns());
    let column = match &columns.filter(|column| column.name == FILE_COLUMN).collect::<Vec<_>>()[..] {
        // It may be meant for one of DataFusion's own tables.
        [] => return Ok(Transformed::no(plan)),
        [column] => Expr::Column(column.clone()),
        _ => {
            refuse!("input_file_name() could mean either of two external tables; call it in a subquery on one of them")
        }
    };
    let names = NamePreserver::new(&plan);
    let replace =
        |expr: Expr| Ok(if is_call(&expr) { Transformed::yes(column.clone()) } else { Transformed::no(expr) });
    let bound = plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(replace)?.update_data(|expr| name.restore(expr)))
    })?;
    bound.map_data(LogicalPlan::recompute_schema)
}

/// Gives the column to the external tables whose rows reach the top of `plan` with all their columns.
fn with_file_column(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    use LogicalPlan::*;
    match plan {
        TableScan(ref scan) => Ok(widened(scan)?.map_or(Transformed::no(plan), Transformed::yes)),
        Filter(_) | SubqueryAlias(_) | Join(_) | Window(_) | Sort(_) | Limit(_) => {
            plan.map_children(with_file_column)?.map_data(LogicalPlan::recompute_schema)
        }
        // A session in another zone than UTC reads the table through casts of its times.
        Projection(ref shown)
            if let TableScan(scan) = &*shown.input
                && shown.schema.fields().iter().map(|field| field.name()).eq(scan
                    .projected_schema
                    .fields()
                    .iter()
                    .map(|field| field.name()))
                && let Some(rows) = widened(scan)? =>
        {
            let columns = shown.expr.iter().cloned().chain([ident(FILE_COLUMN)]);
            LogicalPlanBuilder::from(rows).project(columns)?.build().map(Transformed::yes)
        }
        other => Ok(Transformed::no(other)),
    }
}

fn widened(scan: &TableScan) -> Result<Option<LogicalPlan>> {
    let Ok(provider) = source_as_provider(&scan.source) else { return Ok(None) };
    let Some(external) = (&*provider as &dyn Any).downcast_ref::<ExternalProvider>() else { return Ok(None) };
    let fields = external.table.schema.fields().iter().cloned();
    let schema = Schema::new(Vec::from_iter(fields.chain([Arc::new(Field::new(FILE_COLUMN, DataType::Utf8, true))])));
    let source = provider_as_source(Arc::new(ExternalProvider { schema: Arc::new(schema), ..external.clone() }));
    LogicalPlanBuilder::scan(scan.table_name.clone(), source, None)?.build().map(Some)
}
