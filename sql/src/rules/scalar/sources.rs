//! Follows a column back to the expressions that make it.

use datafusion::common::Column;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};

/// An expression, and the plans whose columns it names.
pub(super) struct Source<'a> {
    pub expr: Expr,
    pub inputs: Vec<&'a LogicalPlan>,
}

/// What gives a column of `plan` its values, one node further down. There is nothing for that of a table.
pub(super) fn sources_of<'a>(column: &Column, plan: &'a LogicalPlan) -> Vec<Source<'a>> {
    let Some(at) = plan.schema().maybe_index_of_column(column) else { return Vec::new() };
    let inputs = plan.inputs();
    let from_end = plan.schema().fields().len() - at;
    let among = |exprs: &[Expr]| exprs.len().checked_sub(from_end).map(|at| exprs[at].clone());
    let expr = match plan {
        LogicalPlan::Projection(projection) => among(&projection.expr),
        LogicalPlan::Distinct(Distinct::On(distinct)) => among(&distinct.select_expr),
        LogicalPlan::Aggregate(aggregate) => among(&aggregate.aggr_expr)
            .or_else(|| grouping_set_to_exprlist(&aggregate.group_expr).ok()?.get(at).copied().cloned()),
        LogicalPlan::Window(window) => among(&window.window_expr).or(Some(Expr::Column(column.clone()))),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            let own = |input: &'a LogicalPlan| Source {
                expr: Expr::from(input.schema().qualified_field(at)),
                inputs: vec![input],
            };
            return inputs.into_iter().map(own).collect();
        }
        _ => Some(Expr::Column(column.clone())).filter(|_| !inputs.is_empty()),
    };
    Vec::from_iter(expr.map(|expr| Source { expr, inputs }))
}
