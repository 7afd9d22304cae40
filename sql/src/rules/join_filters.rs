//! Keeps the physical plan's filters from being moved through joins.
//!
//! DataFusion finds a filter's columns below a projection by their names, and after a join two columns can have one
//! name. A filter on `a.k` then tests `b.k`. The logical plan's filters are already as low as they can be, so nothing is
//! lost if the rule sees only the parts of a plan that have no join. The same goes wrong for the dynamic filters that
//! sorts and joins make as they run, and which only DataFusion's own scans of files take.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::union::UnionExec;

type Plan = Arc<dyn ExecutionPlan>;

/// The rule that moves filters towards scans.
#[derive(Debug)]
pub(super) struct BelowJoins(pub Arc<dyn PhysicalOptimizerRule + Send + Sync>);

impl PhysicalOptimizerRule for BelowJoins {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let moved = plan.transform_down(|part| {
            if part.exists(|step| Ok(step.children().len() > 1 && !step.is::<UnionExec>()))? {
                return Ok(Transformed::no(part));
            }
            Ok(Transformed::new(self.0.optimize(part, config)?, true, TreeNodeRecursion::Jump))
        })?;
        Ok(moved.data)
    }
}
