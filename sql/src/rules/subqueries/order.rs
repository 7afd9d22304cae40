//! Hands the order of a sorted subquery to the aggregates and windows that read it, as in
//! `SELECT array_agg(x) FROM (SELECT x FROM t ORDER BY ts)`. DataFusion drops a sort that nothing above it asks for.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Aggregate, Expr, LogicalPlan, SortExpr, Window, WindowFrameUnits, WindowFunctionDefinition,
};

use super::build::{Names, columns, only, project};

const LISTS: [&str; 5] = ["array_agg", "string_agg", "first_value", "last_value", "nth_value"];
/// Without an order of their own, all rows are peers to these.
const RANKS: [&str; 4] = ["rank", "dense_rank", "percent_rank", "cume_dist"];

/// The empty `ORDER BY` of a call whose result depends on the order of its rows.
fn open_order(call: &mut Expr) -> Option<&mut Vec<SortExpr>> {
    let order = match call {
        Expr::Alias(alias) => return open_order(&mut alias.expr),
        Expr::AggregateFunction(call) if LISTS.contains(&call.func.name()) && !call.params.distinct => {
            &mut call.params.order_by
        }
        Expr::WindowFunction(call) if call.params.window_frame.units == WindowFrameUnits::Rows => {
            let frame = &call.params.window_frame;
            let depends = match &call.fun {
                WindowFunctionDefinition::WindowUDF(function) => !RANKS.contains(&function.name()),
                WindowFunctionDefinition::AggregateUDF(function) => {
                    LISTS.contains(&function.name())
                        || !frame.start_bound.is_unbounded()
                        || !frame.end_bound.is_unbounded()
                }
            };
            depends.then_some(&mut call.params.order_by)?
        }
        _ => return None,
    };
    order.is_empty().then_some(order)
}

pub(super) fn hand_over(plan: LogicalPlan, names: &Names) -> Result<Transformed<LogicalPlan>> {
    let (input, calls) = match &plan {
        LogicalPlan::Aggregate(node) => (&node.input, &node.aggr_expr),
        LogicalPlan::Window(node) => (&node.input, &node.window_expr),
        _ => return Ok(Transformed::no(plan)),
    };
    if !calls.iter().any(|call| open_order(&mut call.clone()).is_some()) {
        return Ok(Transformed::no(plan));
    }
    let Some(Sorted { rows, keys }) = with_keys(input, names)? else { return Ok(Transformed::no(plan)) };
    let (mut ordered, mut others) = (Vec::new(), Vec::new());
    for call in calls {
        let (table, name) = call.qualified_name();
        let mut call = call.clone().unalias().alias_qualified(table, name);
        if let Some(order) = open_order(&mut call) {
            order.clone_from(&keys);
            ordered.push(call);
        } else {
            others.push(call);
        }
    }
    let rows = Arc::new(rows);
    let replaced = match &plan {
        LogicalPlan::Aggregate(node) => {
            LogicalPlan::Aggregate(Aggregate::try_new(rows, node.group_expr.clone(), [ordered, others].concat())?)
        }
        // The calls of one node share an order.
        _ if others.is_empty() => LogicalPlan::Window(Window::try_new(ordered, rows)?),
        _ => LogicalPlan::Window(Window::try_new(others, LogicalPlan::Window(Window::try_new(ordered, rows)?).into())?),
    };
    only(replaced, plan.schema()).map(Transformed::yes)
}

struct Sorted {
    rows: LogicalPlan,
    /// Columns that the rows have beyond their own.
    keys: Vec<SortExpr>,
}

fn with_keys(plan: &LogicalPlan, names: &Names) -> Result<Option<Sorted>> {
    let input = match plan {
        LogicalPlan::Sort(node) => {
            let mut list = columns(plan.schema());
            let keys = node.expr.iter().map(|key| key.with_expr(names.add(&mut list, key.expr.clone()))).collect();
            return Ok(Some(Sorted { rows: project(plan.clone(), list)?, keys }));
        }
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Filter(_) | LogicalPlan::Limit(_) => {
            plan.inputs()[0]
        }
        _ => return Ok(None),
    };
    let Some(Sorted { rows, keys }) = with_keys(input, names)? else { return Ok(None) };
    let mut list = match plan {
        LogicalPlan::Projection(node) => node.expr.clone(),
        LogicalPlan::SubqueryAlias(node) => {
            let rename = |(value, name): (Expr, Column)| value.alias_qualified(name.relation, name.name);
            columns(input.schema()).into_iter().zip(node.schema.columns()).map(rename).collect()
        }
        _ => {
            let rows = plan.clone().map_children(|_| Ok(Transformed::yes(rows.clone())))?.data;
            return Ok(Some(Sorted { rows, keys }));
        }
    };
    list.extend(keys.iter().map(|key| key.expr.clone()));
    Ok(Some(Sorted { rows: project(rows, list)?, keys }))
}
