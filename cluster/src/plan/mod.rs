//! The physical plan of a query over a cluster.
//!
//! A request to a table becomes a scan on every worker, for an aggregate a fold of their partial states, and a step
//! that gives the columns their SQL types. DataFusion plans the rest around these, and datafusion-distributed cuts the
//! whole into stages.

mod fold;
mod placement;
mod planner;
mod root;
mod round_trip;
mod scan;
mod seam;
mod shape;

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{ExecutionPlan, Partitioning, PlanProperties};

pub(crate) use self::fold::FoldExec;
pub(crate) use self::planner::with_planner;
pub(crate) use self::scan::ShardScanExec;
pub(crate) use self::shape::ShapeExec;
use crate::error::failure;

/// datafusion-distributed runs a stage of one task on the coordinator, so a lone worker gets a second, idle one.
pub(crate) fn tasks(workers: usize) -> usize {
    workers.max(2)
}

fn has_scan(plan: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    plan.exists(|node| Ok(node.is::<ShardScanExec>()))
}

/// Whether it is furl's own [codec](crate::codec) that encodes the node.
fn is_furl_node(node: &Arc<dyn ExecutionPlan>) -> bool {
    node.is::<ShardScanExec>() || node.is::<FoldExec>() || node.is::<ShapeExec>()
}

/// Those of a node whose rows are in no order, and spread over its partitions in no way that others can use.
fn unordered(schema: SchemaRef, partitions: usize, emission: EmissionType) -> Arc<PlanProperties> {
    let partitioning = Partitioning::UnknownPartitioning(partitions);
    Arc::new(PlanProperties::new(EquivalenceProperties::new(schema), partitioning, emission, Boundedness::Bounded))
}

pub(crate) fn only_child(children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
    let [child] = children.try_into().map_err(|_| failure("a plan is malformed: a node needs just one input"))?;
    Ok(child)
}

/// The methods of [`ExecutionPlan`] for a node with this name that evaluates no expressions.
macro_rules! no_expressions {
    ($name:literal) => {
        fn name(&self) -> &str {
            $name
        }

        fn apply_expressions(
            &self,
            _: &mut dyn FnMut(&Arc<dyn datafusion::physical_expr::PhysicalExpr>) -> Result<TreeNodeRecursion>,
        ) -> Result<TreeNodeRecursion> {
            Ok(TreeNodeRecursion::Continue)
        }
    };
}
pub(crate) use no_expressions;
