//! Keeps a window's constant partition keys in the sort below it.
//!
//! DataFusion leaves them out, since it knows that they are constant. A worker that is sent the window does not know.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

#[derive(Debug)]
pub(super) struct SortByConstants;

impl PhysicalOptimizerRule for SortByConstants {
    fn name(&self) -> &str {
        "furl_sort_by_constants"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(plan.transform_up(sort_by_constants)?.data)
    }
}

fn sort_by_constants(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let (calls, input) = if let Some(window) = plan.downcast_ref::<BoundedWindowAggExec>() {
        (window.window_expr(), window.input())
    } else if let Some(window) = plan.downcast_ref::<WindowAggExec>() {
        (window.window_expr(), window.input())
    } else {
        return Ok(Transformed::no(plan));
    };
    let keys = calls.first().map_or(&[][..], |call| call.partition_by());
    let constants = keys.iter().filter(|key| input.equivalence_properties().is_expr_constant(key).is_some());
    let constants: Vec<_> = constants.cloned().map(PhysicalSortExpr::new_default).collect();
    if constants.is_empty() {
        return Ok(Transformed::no(plan));
    }
    let (unsorted, order) = match input.downcast_ref::<SortExec>() {
        Some(sort) if sort.fetch().is_none() => (sort.input(), Some(sort.expr())),
        _ => (input, input.output_ordering()),
    };
    let Some(order) = LexOrdering::new(constants.into_iter().chain(order.into_iter().flatten().cloned())) else {
        return Ok(Transformed::no(plan));
    };
    let sorted: Arc<dyn ExecutionPlan> =
        Arc::new(SortExec::new(order, unsorted.clone()).with_preserve_partitioning(true));
    plan.map_children(|_| Ok(Transformed::yes(sorted.clone())))
}
