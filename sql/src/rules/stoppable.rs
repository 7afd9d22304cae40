//! Has the optimisers give up once their statement is stopped.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizerContext;
use datafusion::physical_plan::ExecutionPlan;

use crate::interrupt::check_planning;

type Plan = Arc<dyn ExecutionPlan>;

/// Changes all rules that the builder has by now.
pub(crate) fn make_stoppable(builder: &mut SessionStateBuilder) {
    for rule in &mut builder.optimizer().get_or_insert_default().rules {
        *rule = Arc::new(Stoppable(rule.clone()));
    }
    for rule in &mut builder.physical_optimizers().get_or_insert_default().rules {
        *rule = Arc::new(Stoppable(rule.clone()));
    }
}

#[derive(Debug)]
struct Stoppable<Rule>(Rule);

impl OptimizerRule for Stoppable<Arc<dyn OptimizerRule + Send + Sync>> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        check_planning()?;
        self.0.rewrite(plan, config)
    }
}

impl PhysicalOptimizerRule for Stoppable<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        check_planning()?;
        self.0.optimize(plan, config)
    }

    fn optimize_with_context(&self, plan: Plan, context: &dyn PhysicalOptimizerContext) -> Result<Plan> {
        check_planning()?;
        self.0.optimize_with_context(plan, context)
    }
}
