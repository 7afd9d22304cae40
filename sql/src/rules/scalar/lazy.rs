//! Keeps an expression from failing on the rows that a condition has ruled out.
//!
//! `WHERE a + b <> 0 AND c / (a + b) > 1` and `sum(c / a) FILTER (WHERE a <> 0)` are common guards, but DataFusion
//! evaluates the division for a whole batch.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{Case, Expr, LogicalPlan, Operator};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_expr::expressions::{BinaryExpr, case, lit};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};

use super::rewrite_keeping_names;
use crate::functions::{CAST, CHAIN, operator_of};

/// Guards the arguments of an aggregate by its `FILTER`. It must run before they are moved into a projection.
#[derive(Debug)]
pub(crate) struct GuardAggregates;

impl OptimizerRule for GuardAggregates {
    fn name(&self) -> &str {
        "furl_guard_aggregates"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if !matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
            return Ok(Transformed::no(plan));
        }
        rewrite_keeping_names(plan, |expr| expr.transform_up(guard_arguments))
    }
}

fn guard_arguments(mut call: Expr) -> Result<Transformed<Expr>> {
    let (arguments, filter) = match &mut call {
        Expr::AggregateFunction(call) => (&mut call.params.args, &call.params.filter),
        Expr::WindowFunction(call) => (&mut call.params.args, &call.params.filter),
        _ => return Ok(Transformed::no(call)),
    };
    let Some(filter) = filter.as_ref().filter(|filter| !filter.is_volatile()) else { return Ok(Transformed::no(call)) };
    let mut is_changed = false;
    for argument in arguments {
        let has_guard = matches!(argument, Expr::Case(case) if case.when_then_expr[0].0 == *filter);
        let is_risky = |part: &Expr| Ok(matches!(part, Expr::ScalarFunction(call) if is_often_guarded(call.name())));
        if !has_guard && argument.any_column_refs() && argument.exists(is_risky)? {
            let branch = (filter.clone(), Box::new(std::mem::take(argument)));
            *argument = Expr::Case(Case::new(None, vec![branch], None));
            is_changed = true;
        }
    }
    Ok(Transformed::new_transformed(call, is_changed))
}

/// Guards the right side of `AND` and `OR`. This comes after the optimiser, which needs the conditions apart.
#[derive(Debug)]
pub(super) struct GuardFilters;

impl PhysicalOptimizerRule for GuardFilters {
    fn name(&self) -> &str {
        "furl_guard_filters"
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let guard = |node: Arc<dyn ExecutionPlan>| {
            let Some(filter) = node.downcast_ref::<FilterExec>().filter(|filter| needs_guard(filter.predicate()))
            else {
                return Ok(Transformed::no(node));
            };
            let filter = FilterExecBuilder::from(filter).with_predicate(guarded(filter.predicate())?).build()?;
            Ok(Transformed::yes(Arc::new(filter) as Arc<dyn ExecutionPlan>))
        };
        Ok(plan.transform_up(guard)?.data)
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Whether a function is one of those that people guard: a division, a cast, a root or a logarithm.
fn is_often_guarded(name: &str) -> bool {
    name == CHAIN
        || matches!(operator_of(name), Some(Operator::Divide | Operator::Modulo))
        || [CAST.name, "mod", "div", "sqrt", "ln", "log", "log10", "to_date", "to_timestamp"].contains(&name)
}

fn needs_guard(condition: &Arc<dyn PhysicalExpr>) -> bool {
    let is_call = |part: &Arc<dyn PhysicalExpr>| {
        part.downcast_ref::<ScalarFunctionExpr>().is_some_and(|call| is_often_guarded(call.name()))
    };
    condition.exists(|part| Ok(is_call(part))).unwrap_or(true)
}

/// A condition that is true for the same rows. It may be false where the other is NULL.
fn guarded(condition: &Arc<dyn PhysicalExpr>) -> Result<Arc<dyn PhysicalExpr>> {
    let is_connective = |pair: &&BinaryExpr| matches!(pair.op(), Operator::And | Operator::Or);
    let Some(pair) = condition.downcast_ref::<BinaryExpr>().filter(is_connective) else { return Ok(condition.clone()) };
    let left = guarded(pair.left())?;
    let right = guarded(pair.right())?;
    match pair.op() {
        operator if !needs_guard(&right) => Ok(Arc::new(BinaryExpr::new(left, *operator, right))),
        Operator::And => case(None, vec![(left, right)], Some(lit(false))),
        _ => case(None, vec![(left, lit(true))], Some(right)),
    }
}
