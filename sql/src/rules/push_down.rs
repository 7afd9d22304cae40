//! Hands aggregates, top-k sorts and paths into JSON to the engine, wherever they are in a plan.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, Sort};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::fold_first::fold_first;
use super::read_paths::read_paths;
use super::scan_name;
use crate::FurlTable;
use crate::setup::pushes_down;
use crate::translate::{Translation, translate};

#[derive(Debug)]
pub(crate) struct PushDownQueries;

impl OptimizerRule for PushDownQueries {
    fn name(&self) -> &str {
        "furl_push_down"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let pushed = match &plan {
            _ if !pushes_down(&config.options()) => None,
            LogicalPlan::Aggregate(aggregate) => match as_scan(&plan)? {
                // Whatever that cannot plan, DataFusion still can.
                None => filtered_afterwards(aggregate)?.or_else(|| fold_first(aggregate).ok()?),
                scan => scan,
            },
            // The sort stays, since only it tells the rest of the plan that the few rows are in order.
            LogicalPlan::Sort(sort) if sort.fetch.is_some() => {
                as_scan(&plan)?.map(|scan| LogicalPlan::Sort(Sort { input: Arc::new(scan), ..sort.clone() }))
            }
            LogicalPlan::Projection(projection) => read_paths(projection)?,
            _ => None,
        };
        Ok(pushed.map_or(Transformed::no(plan), Transformed::yes))
    }
}

/// A scan of the engine's answer to `plan`, with the same columns.
pub(super) fn as_scan(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let Ok(Translation { source, request }) = translate(plan, None) else { return Ok(None) };
    // An aggregate that stands for a subquery is about the rows that a listing has, not those that only views still hold.
    if request.groups.is_some() && !request.in_full && (request.table.retention.is_some() || !request.table.keep_raw) {
        return Ok(None);
    }
    let (table, name) = (request.table.name.clone(), |at: usize| format!("#{at}"));
    let fields = plan.schema().fields().iter().enumerate().map(|(at, field)| (**field).clone().with_name(name(at)));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let provider = provider_as_source(Arc::new(FurlTable { source, request, schema, pushdown: true }));
    let columns = plan.schema().iter().enumerate().map(|(at, (qualifier, field))| {
        Expr::Column(Column::from_name(name(at))).alias_qualified(qualifier.cloned(), field.name())
    });
    let scan = LogicalPlanBuilder::scan(scan_name(&table, plan), provider, None)?;
    scan.project(columns)?.build().map(Some)
}

/// An aggregate whose filter the engine cannot run, but which tests only the groups, such as `lower(k) = 'a'`: the
/// engine makes all the groups, and they are filtered then. So any filter on a view still reads its rollup.
fn filtered_afterwards(aggregate: &Aggregate) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Filter(filter) = &*aggregate.input else { return Ok(None) };
    let mut reads_rows = aggregate.group_expr.is_empty() || filter.predicate.is_volatile();
    let on_groups = filter.predicate.clone().transform_down(|expr| {
        match aggregate.group_expr.iter().position(|group| group.clone().unalias() == expr) {
            Some(at) => {
                let group = Expr::from(aggregate.schema.qualified_field(at));
                Ok(Transformed::new(group, true, TreeNodeRecursion::Jump))
            }
            None => {
                reads_rows |= matches!(
                    expr,
                    Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::Exists(_) | Expr::InSubquery(_)
                ) || matches!(&expr, Expr::ScalarSubquery(query) if !query.outer_ref_columns.is_empty());
                Ok(Transformed::no(expr))
            }
        }
    })?;
    if reads_rows {
        return Ok(None);
    }
    let mut unfiltered = aggregate.clone();
    unfiltered.input = filter.input.clone();
    let scan = as_scan(&LogicalPlan::Aggregate(unfiltered))?;
    scan.map(|scan| LogicalPlanBuilder::from(scan).filter(on_groups.data)?.build()).transpose()
}
