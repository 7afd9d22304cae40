//! Counts distinct values as groups, which spill, where DataFusion would keep a set for each count, which does not.
//!
//! `SELECT k, sum(v), count(DISTINCT a), count(DISTINCT b) FROM t GROUP BY k` becomes one aggregate of three inputs:
//! the rows of `t`, its distinct `(k, a)` and its distinct `(k, b)`. Each has NULL in the columns of the others.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{AggregateFunction, Case};
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Union, ident, lit};

/// The value that `call` counts the distinct ones of, if it does that. It is NULL in rows that its filter refuses.
fn counted(call: &AggregateFunction) -> Option<Expr> {
    let [value] = &call.params.args[..] else { return None };
    if !call.params.distinct || call.func.name() != "count" {
        return None;
    }
    Some(match &call.params.filter {
        Some(filter) => Expr::Case(Case::new(None, vec![(filter.clone(), value.clone().into())], None)),
        None => value.clone(),
    })
}

fn has_expression(plan: &LogicalPlan, is_wanted: fn(&Expr) -> bool) -> bool {
    let mut is_found = false;
    // The visit cannot fail.
    let _ = plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            is_found = is_found || expr.exists(|expr| Ok(is_wanted(expr)))?;
            Ok(TreeNodeRecursion::Continue)
        })
    });
    is_found
}

/// Whether `plan` counts distinct values.
pub(crate) fn are_in(plan: &LogicalPlan) -> bool {
    has_expression(plan, |expr| matches!(expr, Expr::AggregateFunction(call) if counted(call).is_some()))
}

/// An optimised plan, with its distinct counts made from groups.
pub(crate) fn by_groups(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Aggregate(aggregate) = &node else { return Ok(Transformed::no(node)) };
        let calls = aggregate.aggr_expr.iter().map(|call| match call.clone().unalias_nested().data {
            Expr::AggregateFunction(call) => Some(call),
            _ => None,
        });
        let calls = calls.collect::<Option<Vec<_>>>().unwrap_or_default();
        // The input is read several times, and must be the same each time.
        let is_possible = calls.iter().any(|call| counted(call).is_some())
            && !matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)])
            && !has_expression(&node, Expr::is_volatile_node);
        Ok(if is_possible { Transformed::yes(rewrite(aggregate, calls)?) } else { Transformed::no(node) })
    })?;
    Ok(rewritten.data)
}

fn name(prefix: &str, at: usize) -> String {
    format!("{prefix}{at}")
}

fn named(prefix: &str, exprs: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
    exprs.into_iter().enumerate().map(|(at, expr)| expr.unalias().alias(name(prefix, at))).collect()
}

fn names(prefix: &str, count: usize) -> Vec<Expr> {
    (0..count).map(|at| ident(name(prefix, at))).collect()
}

const KEY: &str = "key";
const INPUT: &str = "input";
const VALUE: &str = "value";
const IS_ROW: &str = "is_row";

fn rewrite(aggregate: &Aggregate, calls: Vec<AggregateFunction>) -> Result<LogicalPlan> {
    let schema = aggregate.input.schema();
    let values: Vec<_> = calls.iter().filter_map(counted).collect();
    let mut inputs: Vec<Column> = Vec::new();
    let mut next_value = 0..;
    let mut outer_call = |mut call: AggregateFunction| {
        if counted(&call).is_some() {
            call.params.args = Vec::from_iter(next_value.next().map(|at| ident(name(VALUE, at))));
            call.params.distinct = false;
            call.params.filter = None;
            return Ok(Expr::AggregateFunction(call));
        }
        let mut call = Expr::AggregateFunction(call).transform_up(|expr| {
            let Expr::Column(column) = expr else { return Ok(Transformed::no(expr)) };
            inputs.push(column);
            Ok(Transformed::yes(ident(name(INPUT, inputs.len() - 1))))
        })?;
        if let Expr::AggregateFunction(AggregateFunction { params, .. }) = &mut call.data {
            params.filter = Some(params.filter.take().into_iter().fold(ident(IS_ROW), |all, own| all.and(*own)).into());
        }
        Ok(call.data)
    };
    let calls = calls.into_iter().map(&mut outer_call).collect::<Result<Vec<_>>>()?;
    let inputs: Vec<_> = inputs.into_iter().map(Expr::Column).collect();

    let null = |expr: &Expr| Ok(lit(ScalarValue::try_new_null(&expr.get_type(schema)?)?));
    let no_inputs = inputs.iter().map(null).collect::<Result<Vec<_>>>()?;
    let no_values = values.iter().map(null).collect::<Result<Vec<_>>>()?;
    let keys = named(KEY, aggregate.group_expr.clone());
    let source = || LogicalPlanBuilder::from(aggregate.input.clone());
    let rows = [keys.clone(), named(INPUT, inputs), named(VALUE, no_values.clone()), vec![lit(true).alias(IS_ROW)]];
    let mut parts = vec![Arc::new(source().project(rows.concat())?.build()?)];
    for (at, value) in values.into_iter().enumerate() {
        let pairs = source().project([keys.clone(), vec![value.alias(VALUE)]].concat())?.build()?;
        let columns = pairs.schema().columns().into_iter().map(Expr::Column).collect();
        let distinct = LogicalPlan::Aggregate(Aggregate::try_new(pairs.into(), columns, Vec::new())?);
        let mut own = no_values.clone();
        own[at] = ident(VALUE);
        let part = [
            names(KEY, keys.len()),
            named(INPUT, no_inputs.clone()),
            named(VALUE, own),
            vec![lit(false).alias(IS_ROW)],
        ];
        parts.push(LogicalPlanBuilder::from(distinct).project(part.concat())?.build()?.into());
    }
    let all = LogicalPlan::Union(Union::try_new_with_loose_types(parts)?);
    let counts = Aggregate::try_new(all.into(), names(KEY, keys.len()), named("call", calls))?;
    let outputs = counts.schema.columns().into_iter().zip(aggregate.schema.iter());
    let outputs =
        outputs.map(|(column, (table, field))| Expr::Column(column).alias_qualified(table.cloned(), field.name()));
    LogicalPlanBuilder::from(LogicalPlan::Aggregate(counts)).project(outputs)?.build()
}
