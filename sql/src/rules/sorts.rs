//! Puts back the sorts that DataFusion left out for a reason that a later step does not know.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::{
    AcrossPartitions, ConstExpr, LexOrdering, OrderingRequirements, PhysicalExpr, PhysicalSortExpr,
};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

#[derive(Debug)]
pub(super) struct RestoreSorts;

impl PhysicalOptimizerRule for RestoreSorts {
    fn name(&self) -> &str {
        "furl_restore_sorts"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let restore = |plan| sort_as_required(plan)?.transform_data(sort_by_implied_keys)?.transform_data(limit_apart);
        Ok(plan.transform_up(restore)?.data)
    }
}

/// The partitions of a sort with a limit tell each other which rows are too late. That is wrong if the sort lacks a key
/// of the merge above, which is constant in each side of a union. Each partition is then sorted and cut by itself.
fn limit_apart(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>() else { return Ok(Transformed::no(plan)) };
    let keys = merge.expr().len();
    let differs = |constant: &ConstExpr| constant.across_partitions == AcrossPartitions::Heterogeneous;
    plan.transform_down(|node| {
        let Some(sort) = node.downcast_ref::<SortExec>() else { return Ok(Transformed::no(node)) };
        let is_at_risk = sort.preserve_partitioning()
            && sort.expr().len() < keys
            && sort.input().equivalence_properties().constants().iter().any(differs);
        Ok(match sort.fetch() {
            Some(rows) if is_at_risk => {
                let whole = sorted(sort.input().clone(), sort.expr().clone());
                Transformed::new(Arc::new(LocalLimitExec::new(whole, rows)) as _, true, TreeNodeRecursion::Jump)
            }
            _ => Transformed::new(node, false, TreeNodeRecursion::Jump),
        })
    })
    // How this walk ended must not steer the one that it is a part of.
    .map(|walked| Transformed::new_transformed(walked.data, walked.transformed))
}

/// Each side of a union may be in order for a reason of its own, such as two equal columns. The union is then not known
/// to be, and the plan would be refused.
fn sort_as_required(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let mut required = plan.required_input_ordering().into_iter();
    plan.map_children(|input| match required.next().flatten().map(OrderingRequirements::into_single) {
        Some(order) if !input.equivalence_properties().ordering_satisfy_requirement(order.clone())? => {
            Ok(Transformed::yes(sorted(input, order.into())))
        }
        _ => Ok(Transformed::no(input)),
    })
}

fn sorted(plan: Arc<dyn ExecutionPlan>, order: LexOrdering) -> Arc<dyn ExecutionPlan> {
    Arc::new(SortExec::new(order, plan).with_preserve_partitioning(true))
}

/// A worker that is sent a window does not know which of its partition keys are constant, or equal to another column.
fn sort_by_implied_keys(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let (calls, input) = if let Some(window) = plan.downcast_ref::<BoundedWindowAggExec>() {
        (window.window_expr(), window.input())
    } else if let Some(window) = plan.downcast_ref::<WindowAggExec>() {
        (window.window_expr(), window.input())
    } else {
        return Ok(Transformed::no(plan));
    };
    let keys = calls.first().map_or(&[][..], |call| call.partition_by());
    let known = input.equivalence_properties();
    let is_implied = |key: &&Arc<dyn PhysicalExpr>| {
        let sorted_by = input.output_ordering().into_iter().flatten().map(|key| &key.expr);
        let is_twin = |other: &Arc<dyn PhysicalExpr>| other != *key && known.eq_group().exprs_equal(other, key);
        known.is_expr_constant(key).is_some() || keys.iter().chain(sorted_by).any(is_twin)
    };
    let implied: Vec<_> = keys.iter().filter(is_implied).cloned().map(PhysicalSortExpr::new_default).collect();
    if implied.is_empty() {
        return Ok(Transformed::no(plan));
    }
    let (unsorted, order) = match input.downcast_ref::<SortExec>() {
        Some(sort) if sort.fetch().is_none() => (sort.input(), Some(sort.expr())),
        _ => (input, input.output_ordering()),
    };
    let Some(order) = LexOrdering::new(implied.into_iter().chain(order.into_iter().flatten().cloned())) else {
        return Ok(Transformed::no(plan));
    };
    let input = sorted(unsorted.clone(), order);
    plan.map_children(|_| Ok(Transformed::yes(input.clone())))
}
