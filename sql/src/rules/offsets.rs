//! Keeps the order under an `OFFSET` that has no `LIMIT`.
//!
//! When DataFusion places sorts, it knows that a limit depends on its input's order only if the limit has a number of
//! rows. Without one it drops that sort, or puts another after it. So for that step each such offset, and its sort, get
//! a number that no result reaches. They lose it afterwards, since a sort with a limit does not spill.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;

type Plan = Arc<dyn ExecutionPlan>;

/// It leaves room for offsets to be added to it.
const ALL_ROWS: usize = usize::MAX / 8;

/// The rule that places sorts.
#[derive(Debug)]
pub(super) struct MindingOffsets(pub Arc<dyn PhysicalOptimizerRule + Send + Sync>);

impl PhysicalOptimizerRule for MindingOffsets {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let limited = plan.transform_up(add_limit)?;
        let placed = self.0.optimize(limited.data, config)?;
        if limited.transformed { Ok(placed.transform_up(|plan| Ok(remove_limit(plan)))?.data) } else { Ok(placed) }
    }
}

fn add_limit(plan: Plan) -> Result<Transformed<Plan>> {
    let Some(offset) = plan.downcast_ref::<GlobalLimitExec>().filter(|limit| limit.fetch().is_none()) else {
        return Ok(Transformed::no(plan));
    };
    let input = offset.input().clone().transform_down(|step| {
        Ok(match step.downcast_ref::<SortExec>() {
            Some(sort) if sort.fetch().is_none() => {
                Transformed::new(Arc::new(sort.with_fetch(Some(ALL_ROWS))) as Plan, true, TreeNodeRecursion::Stop)
            }
            _ if step.is::<ProjectionExec>() => Transformed::no(step),
            _ => Transformed::new(step, false, TreeNodeRecursion::Stop),
        })
    })?;
    Ok(Transformed::yes(with_fetch(offset, input.data, Some(ALL_ROWS))))
}

fn remove_limit(plan: Plan) -> Transformed<Plan> {
    // An offset may have been taken from the number.
    if plan.fetch().is_none_or(|rows| rows < ALL_ROWS / 2) {
        return Transformed::no(plan);
    }
    match plan.downcast_ref::<GlobalLimitExec>() {
        Some(offset) => Transformed::yes(with_fetch(offset, offset.input().clone(), None)),
        None => plan.with_fetch(None).map_or(Transformed::no(plan), Transformed::yes),
    }
}

fn with_fetch(offset: &GlobalLimitExec, input: Plan, fetch: Option<usize>) -> Plan {
    let mut limit = GlobalLimitExec::new(input, offset.skip(), fetch);
    limit.set_required_ordering(offset.required_ordering().clone());
    Arc::new(limit)
}
