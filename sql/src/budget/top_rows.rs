//! A sort with a limit keeps its best rows in memory, however many they are. A whole sort can spill.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;

/// Whether a plan has a sort with a limit.
pub(crate) fn are_in(plan: &Arc<dyn ExecutionPlan>) -> bool {
    plan.exists(|node| Ok(node.downcast_ref::<SortExec>().is_some_and(|sort| sort.fetch().is_some()))).unwrap_or(false)
}

/// The same plan, in which each such sort sorts all its rows and is then cut.
pub(crate) fn by_whole_sorts(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let replace = |node: Arc<dyn ExecutionPlan>| {
        let Some((sort, rows)) = node.downcast_ref::<SortExec>().and_then(|sort| Some((sort, sort.fetch()?))) else {
            return Ok(Transformed::no(node));
        };
        let whole = SortExec::new(sort.expr().clone(), sort.input().clone());
        let whole = whole.with_preserve_partitioning(sort.preserve_partitioning());
        Ok(Transformed::yes(Arc::new(LocalLimitExec::new(Arc::new(whole), rows)) as _))
    };
    Ok(plan.transform_up(replace)?.data)
}
