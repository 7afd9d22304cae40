//! The distinct values that a subquery is given, for where equal keys do not say which of its rows an outer row gets.
//!
//! They come from a second run of the outer query, which must not miss any value that the first run has.

use std::sync::Arc;

use datafusion::common::{Column, DFSchema, JoinType};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprSchemable, LogicalPlan, Window, WindowFrame, WindowFrameUnits, lit,
};

use super::build::{Names, columns, join_conditions, substitute_all};
use crate::error::refuse;

pub(super) struct Domain {
    pub rows: LogicalPlan,
    /// Their columns.
    pub values: Vec<Expr>,
}

impl Domain {
    pub fn of(outer: &LogicalPlan, used: &[Column], names: &Names) -> Result<Self> {
        let Some((rows, mut exprs)) = steady_source(outer, used.iter().cloned().map(Expr::Column).collect())? else {
            refuse!(
                "this subquery uses an outer value that can differ from run to run, such as a sum of floats, \
                 row_number() or random(); match it only with =, or write a join"
            )
        };
        if exprs.is_empty() {
            exprs.push(lit(true));
        }
        let mut groups = Vec::new();
        let mut values = names.add_all(&mut groups, exprs);
        values.truncate(used.len());
        let rows = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(rows.clone()), groups, Vec::new())?);
        Ok(Self { rows, values })
    }
}

fn has_all(schema: &DFSchema, exprs: &[Expr]) -> bool {
    exprs.iter().flat_map(Expr::column_refs).all(|column| schema.has_column(column))
}

/// A part of `plan` that gives all values of `exprs` on every run, and perhaps more, with `exprs` written over it.
fn steady_source(plan: &LogicalPlan, exprs: Vec<Expr>) -> Result<Option<(&LogicalPlan, Vec<Expr>)>> {
    if is_steady(plan, &exprs) {
        return Ok(Some((plan, exprs)));
    }
    let through = |input, values: &[Expr]| steady_source(input, substitute_all(&exprs, plan.schema(), values)?);
    let inputs: Vec<&LogicalPlan> = match plan {
        LogicalPlan::Projection(node) => return through(&node.input, &node.expr),
        LogicalPlan::Distinct(Distinct::On(node)) => return through(&node.input, &node.select_expr),
        LogicalPlan::SubqueryAlias(node) => return through(&node.input, &columns(node.input.schema())),
        LogicalPlan::Join(node) => match node.join_type {
            JoinType::Inner => plan.inputs(),
            JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => vec![&node.left],
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => vec![&node.right],
            JoinType::Full => Vec::new(),
        },
        LogicalPlan::Limit(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Distinct(Distinct::All(_)) => plan.inputs(),
        _ => Vec::new(),
    };
    match inputs.into_iter().find(|input| has_all(input.schema(), &exprs)) {
        Some(input) => steady_source(input, exprs),
        None => Ok(None),
    }
}

/// Whether every run of `plan` gives the same values of `exprs`. Columns of other plans in them are passed over.
fn is_steady(plan: &LogicalPlan, exprs: &[Expr]) -> bool {
    let used = exprs.iter().flat_map(Expr::column_refs);
    let mut places: Vec<_> = used.filter_map(|column| plan.schema().maybe_index_of_column(column)).collect();
    places.sort_unstable();
    places.dedup();
    let pick = |list: &[Expr]| Vec::from_iter(places.iter().filter_map(|&at| list.get(at).cloned()));
    let passed = pick(&columns(plan.schema()));
    let read = match plan {
        _ if exprs.iter().any(Expr::is_volatile) => return false,
        LogicalPlan::Limit(_) | LogicalPlan::Distinct(Distinct::On(_)) => return false,
        LogicalPlan::Sort(_) => passed,
        LogicalPlan::Projection(node) => pick(&node.expr),
        LogicalPlan::Filter(node) => [passed, vec![node.predicate.clone()]].concat(),
        LogicalPlan::Join(node) => [passed, join_conditions(node)].concat(),
        LogicalPlan::Aggregate(Aggregate { input, aggr_expr: calls, .. })
        | LogicalPlan::Window(Window { input, window_expr: calls, .. }) => {
            let first_call = plan.schema().fields().len() - calls.len();
            let calls = places.iter().filter_map(|at| calls.get(at.checked_sub(first_call)?));
            if calls.clone().any(|call| depends_on_order(call, input.schema())) {
                return false;
            }
            let keys = if let LogicalPlan::Aggregate(node) = plan { &node.group_expr } else { &passed };
            calls.chain(keys).cloned().collect()
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            return plan.inputs().iter().all(|input| is_steady(input, &pick(&columns(input.schema()))));
        }
        _ => plan.inputs().iter().flat_map(|input| columns(input.schema())).collect(),
    };
    plan.inputs().iter().all(|input| is_steady(input, &read))
}

/// Whether a call's result can depend on the order of its rows, if only by rounding.
fn depends_on_order(call: &Expr, input: &DFSchema) -> bool {
    let (name, arguments) = match call {
        Expr::Alias(alias) => return depends_on_order(&alias.expr, input),
        Expr::AggregateFunction(call) => (call.func.name(), &call.params.args),
        // A frame of ROWS can end among rows that are tied.
        Expr::WindowFunction(call)
            if call.params.window_frame.units != WindowFrameUnits::Rows
                || call.params.window_frame == WindowFrame::new(None) =>
        {
            (call.fun.name(), &call.params.args)
        }
        _ => return true,
    };
    match name {
        "rank" | "dense_rank" | "percent_rank" | "cume_dist" => false,
        "sum" | "avg" => arguments.iter().any(|value| !value.get_type(input).is_ok_and(|of| !of.is_floating())),
        "count" | "min" | "max" | "first" | "last" | "bool_and" | "bool_or" | "median" | "mode" => false,
        "percentile_cont" | "percentile_disc" | "approx_count_distinct" | "approx_quantile" => false,
        _ => true,
    }
}
