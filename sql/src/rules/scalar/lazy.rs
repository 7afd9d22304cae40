//! Keeps the right side of `AND` and `OR` from failing on the rows that the left side has settled.
//!
//! `WHERE a + b <> 0 AND c / (a + b) > 1` is a common guard, but DataFusion evaluates both sides for a whole batch.
//! This comes after the optimiser, which needs the conditions apart.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, case, lit};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};

use crate::functions::{CAST, CHAIN, operator_of};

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

/// Whether a condition has one of the operations that people guard: a division, a cast, a root or a logarithm.
fn needs_guard(condition: &Arc<dyn PhysicalExpr>) -> bool {
    let is_guarded = |name: &str| {
        name == CHAIN
            || matches!(operator_of(name), Some(Operator::Divide | Operator::Modulo))
            || [CAST.name, "mod", "div", "sqrt", "ln", "log", "log10", "to_date", "to_timestamp"].contains(&name)
    };
    let is_call = |part: &Arc<dyn PhysicalExpr>| {
        part.downcast_ref::<ScalarFunctionExpr>().is_some_and(|call| is_guarded(call.name()))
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
