//! Has the engine find the latest or earliest row of each key, in a plan that does more with those rows.

use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Distinct, DistinctOn, Expr, Filter, LogicalPlan, LogicalPlanBuilder, Projection};

use super::push_down::as_scan;

/// A plan with the rows of a `DISTINCT ON`, which the engine chooses.
pub(super) fn distinct_on(on: &DistinctOn) -> Result<Option<LogicalPlan>> {
    let Some(order) = &on.sort_expr else { return Ok(None) };
    let columns = on.input.schema().iter().map(Expr::from).collect();
    let whole = DistinctOn::try_new(on.on_expr.clone(), columns, Some(order.clone()), on.input.clone())?;
    let Some(rows) = as_scan(&LogicalPlan::Distinct(Distinct::On(whole)))? else { return Ok(None) };
    let sorted = LogicalPlanBuilder::from(rows).sort(order.iter().take(on.on_expr.len()).cloned())?.build()?;
    let named = on.select_expr.iter().zip(on.schema.iter());
    let named =
        named.map(|(expr, (table, field))| expr.clone().unalias().alias_qualified(table.cloned(), field.name()));
    Ok(Some(LogicalPlan::Projection(Projection::try_new(named.collect(), sorted.into())?)))
}

/// The same for a filter over a window, if one of its conditions is `row_number() = 1`.
pub(super) fn numbered(filter: &Filter) -> Result<Option<LogicalPlan>> {
    let conditions = split_conjunction(&filter.predicate);
    for &condition in &conditions {
        if let Some(rows) = as_scan(&LogicalPlan::Filter(Filter::try_new(condition.clone(), filter.input.clone())?))? {
            let others =
                conjunction(conditions.iter().filter(|other| **other != condition).map(|&other| other.clone()));
            return others
                .into_iter()
                .try_fold(LogicalPlanBuilder::from(rows), LogicalPlanBuilder::filter)?
                .build()
                .map(Some);
        }
    }
    Ok(None)
}
