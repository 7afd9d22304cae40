//! Decides which nodes of a plan the workers run, and cuts it into stages.
//!
//! A node that would not [arrive as it is](super::round_trip) stays on the coordinator, with all that is above it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, ExecutionPlan, ExecutionPlanProperties, Partitioning, ReplaceChildrenOptions,
};
use datafusion_distributed::SessionStateBuilderExt;

use super::round_trip::RoundTrip;
use super::seam::Seam;
use super::{has_scan, is_furl_node};
use crate::error::failure;
use crate::settings::Settings;

type Plan = Arc<dyn ExecutionPlan>;

/// Says whether the top node of a plan may be sent, given that all below it may.
type Travels<'a> = &'a (dyn Fn(&Plan) -> bool + Sync);

/// The stages of `plan`, which is the physical plan of `query`.
pub(super) async fn into_stages(plan: Plan, query: &LogicalPlan, session: &dyn Session) -> Result<Plan> {
    let trip = RoundTrip::new(&Settings::of(session.config_options()))?;
    // Cutting adds nodes, and hides from each stage what is known of its inputs. So it is the stages that are checked,
    // and the last try leaves to the workers only what furl itself encodes.
    let tries: [Travels; 3] = [&|_| true, &|node| trip.keeps_top(node), &is_furl_node];
    for travels in tries {
        let stages = cut(pin(plan.clone(), travels)?.plan, query, session).await?;
        if trip.keeps_stages(&stages)? {
            return Ok(stages);
        }
    }
    Err(failure("the query is too large to be sent to the workers; shorten its filters, or ask in several parts"))
}

struct Placed {
    plan: Plan,
    /// Whether its top is to run on the coordinator.
    is_pinned: bool,
}

/// Puts seams around each node that stays, which keep its stage to one task. datafusion-distributed joins a chain of
/// such stages to the top one, which is the coordinator's.
fn pin(node: Plan, travels: Travels) -> Result<Placed> {
    let inputs = node.children().into_iter().map(|input| pin(input.clone(), travels)).collect::<Result<Vec<_>>>()?;
    if inputs.iter().all(|input| !input.is_pinned) && travels(&node) {
        return Ok(Placed { plan: node, is_pinned: false });
    }
    let inputs = inputs.into_iter().map(|input| if input.is_pinned { Ok(input.plan) } else { gathered(input.plan) });
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let node = if inputs.is_empty() {
        node
    } else {
        node.replace_children(inputs, ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute))?
    };
    Ok(Placed { plan: Seam::over(node), is_pinned: true })
}

/// The input of a node that stays. Where that node relies on neither its order nor its partitions, it gets a stage of
/// its own, so that the workers run all of it.
fn gathered(input: Plan) -> Result<Plan> {
    let is_unarranged = input.output_ordering().is_none()
        && matches!(
            input.output_partitioning(),
            Partitioning::UnknownPartitioning(_) | Partitioning::RoundRobinBatch(_)
        );
    if is_unarranged && has_scan(&input)? {
        return Ok(Seam::over(Arc::new(CoalescePartitionsExec::new(input))));
    }
    Ok(Seam::over(input))
}

async fn cut(plan: Plan, query: &LogicalPlan, session: &dyn Session) -> Result<Plan> {
    // datafusion-distributed offers its planner only as a wrapper around another.
    let mut builder = SessionStateBuilder::new().with_query_planner(Arc::new(Planned(plan))).with_distributed_planner();
    let planner = builder.query_planner().take().ok_or_else(|| failure("there is no distributed planner"))?;
    let stages = planner.create_physical_plan(query, session).await?;
    let without_seams = stages.transform_up(|node| match node.downcast_ref::<Seam>() {
        Some(Seam(input)) => Ok(Transformed::yes(input.clone())),
        None => Ok(Transformed::no(node)),
    })?;
    Ok(without_seams.data)
}

#[derive(Debug)]
struct Planned(Plan);

#[async_trait]
impl QueryPlanner for Planned {
    async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> Result<Plan> {
        Ok(self.0.clone())
    }
}
