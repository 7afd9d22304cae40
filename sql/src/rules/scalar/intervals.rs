//! Sorts, groups and tells apart intervals by their length, so that `1 day` is the same as `24 hours`.

use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Aggregate, Distinct, Expr, LogicalPlan, LogicalPlanBuilder, SortExpr, ident};

use super::{replace, type_of};
use crate::error::refuse;
use crate::functions::{INTERVAL_LENGTH, min};
use crate::value::types::INTERVAL;

fn is_interval(expr: &Expr, schema: &DFSchema) -> bool {
    type_of(expr, schema) == INTERVAL
}

fn use_lengths<'a>(keys: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) {
    for key in keys.into_iter().filter(|key| is_interval(key, schema)) {
        replace(key, |key| INTERVAL_LENGTH.call(vec![key.unalias()]));
    }
}

fn sorted(order: &mut [SortExpr]) -> impl Iterator<Item = &mut Expr> {
    order.iter_mut().map(|key| &mut key.expr)
}

/// The keys inside a call of an aggregate or a window function.
pub(super) fn in_call(expr: &mut Expr, schema: &DFSchema) {
    match expr {
        Expr::WindowFunction(call) => {
            use_lengths(call.params.partition_by.iter_mut().chain(sorted(&mut call.params.order_by)), schema)
        }
        Expr::AggregateFunction(call) if call.params.distinct && call.func.name() == "count" => {
            use_lengths(&mut call.params.args, schema)
        }
        // With `DISTINCT` the order must be by the argument itself.
        Expr::AggregateFunction(call) if !call.params.distinct && !call.func.supports_within_group_clause() => {
            use_lengths(sorted(&mut call.params.order_by), schema)
        }
        _ => {}
    }
}

/// The keys of a plan's top node.
pub(super) fn by_length(mut plan: LogicalPlan) -> Result<LogicalPlan> {
    let has_intervals = |schema: &DFSchema| schema.fields().iter().any(|field| *field.data_type() == INTERVAL);
    match &mut plan {
        LogicalPlan::Sort(sort) => use_lengths(sorted(&mut sort.expr), sort.input.schema()),
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            let order = distinct.sort_expr.iter_mut().flat_map(|order| sorted(order));
            use_lengths(distinct.on_expr.iter_mut().chain(order), distinct.input.schema());
        }
        LogicalPlan::Distinct(Distinct::All(input)) if has_intervals(input.schema()) => {
            let columns = input.schema().columns().into_iter().map(Expr::Column).collect();
            return grouped(&Aggregate::try_new(input.clone(), columns, Vec::new())?);
        }
        LogicalPlan::Aggregate(aggregate) if has_intervals(&aggregate.schema) => {
            let groups = grouping_set_to_exprlist(&aggregate.group_expr)?;
            if groups.iter().any(|group| is_interval(group, aggregate.input.schema())) {
                return grouped(aggregate);
            }
        }
        _ => {}
    }
    Ok(plan)
}

/// Groups by the length of each interval, and gives one of the intervals that have it.
fn grouped(aggregate: &Aggregate) -> Result<LogicalPlan> {
    if matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]) {
        refuse!("ROLLUP, CUBE and GROUPING SETS cannot group by an interval; group by extract(epoch FROM it)");
    }
    let mut groups = aggregate.group_expr.clone();
    let mut aggregates = aggregate.aggr_expr.clone();
    let mut outputs: Vec<_> = aggregate.schema.columns().into_iter().map(Expr::Column).collect();
    for (at, group) in groups.iter_mut().enumerate() {
        if is_interval(group, aggregate.input.schema()) {
            let interval = std::mem::take(group).unalias();
            let (table, field) = aggregate.schema.qualified_field(at);
            let name = format!("#interval{at}");
            *group = INTERVAL_LENGTH.call(vec![interval.clone()]).alias(format!("#length{at}"));
            aggregates.push(min(interval).alias(&name));
            outputs[at] = ident(name).alias_qualified(table.cloned(), field.name());
        }
    }
    let by_lengths = Aggregate::try_new(aggregate.input.clone(), groups, aggregates)?;
    LogicalPlanBuilder::from(LogicalPlan::Aggregate(by_lengths)).project(outputs)?.build()
}
