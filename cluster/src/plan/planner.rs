//! Has datafusion-distributed cut a plan into stages, such that every scan runs once on every worker.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::display::{PlanType, StringifiedPlan};
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::explain::ExplainExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedConfig, DistributedExt, NetworkBoundaryExt,
    NetworkCoalesceExec, RouteTasksEvent, RouteTasksEventResponse, ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse,
    SessionStateBuilderExt, display_plan_ascii,
};
use furldb_sql::Budget;

use super::placement::into_stages;
use super::root::ClusterExec;
use super::seam::Seam;
use super::{ShardScanExec, has_scan, tasks};
use crate::Cluster;
use crate::codec::Codec;
use crate::error::failure;

/// Makes the sessions of `builder` run scans of `cluster`'s tables on its workers.
pub(crate) fn with_planner(mut builder: SessionStateBuilder, cluster: &Cluster) -> SessionStateBuilder {
    let (workers, tasks) = (cluster.workers().to_vec(), tasks(cluster.workers().len()));
    let mut distributed = DistributedConfig::default();
    distributed.max_tasks_per_stage = tasks;
    // This would give each side of a union only some of the workers.
    distributed.children_isolator_unions = false;
    let options = builder.config().get_or_insert_default().options_mut();
    options.extensions.insert(distributed);
    options.execution.target_partitions = options.execution.target_partitions.max(2);
    // These filters are shared through memory, which two stages do not have in common.
    let optimizer = &mut options.optimizer;
    optimizer.enable_dynamic_filter_pushdown = false;
    optimizer.enable_join_dynamic_filter_pushdown = false;
    optimizer.enable_topk_dynamic_filter_pushdown = false;
    optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    let local = builder.query_planner().take();
    builder
        .with_distributed_planner()
        .with_query_planner(Arc::new(Planner { local, cluster: cluster.clone() }))
        .with_distributed_user_codec(Codec)
        .with_distributed_desired_task_count_handler(desired_tasks)
        .with_distributed_scale_up_leaf_node_handler(reach_every_worker)
        .with_distributed_route_tasks_handler(move |stage: RouteTasksEvent| {
            Some(Ok(RouteTasksEventResponse::new(workers.iter().cycle().take(stage.task_count).cloned().collect())))
        })
}

fn desired_tasks(node: DesiredTaskCountEvent) -> Option<Result<DesiredTaskCountEventResponse>> {
    match node.plan.downcast_ref::<ShardScanExec>() {
        Some(scan) => Some(Ok(DesiredTaskCountEventResponse::desired(tasks(scan.databases.len())))),
        None if node.plan.is::<Seam>() => Some(Ok(DesiredTaskCountEventResponse::maximum(1))),
        None => node.plan.children().is_empty().then(|| Ok(DesiredTaskCountEventResponse::maximum(1))),
    }
}

/// A scan whose stage must run in fewer tasks, as some joins and unions do, becomes a stage of its own.
fn reach_every_worker(leaf: ScaleUpLeafNodeEvent) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
    let tasks = tasks(leaf.plan.downcast_ref::<ShardScanExec>()?.databases.len());
    (leaf.task_count != tasks).then(|| {
        let gathered = NetworkCoalesceExec::try_new(leaf.plan.clone(), tasks, leaf.task_count)?;
        Ok(ScaleUpLeafNodeEventResponse::new(Arc::new(gathered)))
    })
}

#[derive(Debug)]
struct Planner {
    /// What plans for one machine, if not DataFusion's default.
    local: Option<Arc<dyn QueryPlanner + Send + Sync>>,
    cluster: Cluster,
}

impl Planner {
    async fn plan_locally(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        match &self.local {
            Some(planner) => planner.create_physical_plan(plan, session).await,
            None => DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await,
        }
    }
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, whole: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let (query, schema) = match whole {
            LogicalPlan::Explain(explain) if explain.logical_optimization_succeeded => {
                (&*explain.plan, Some(explain.schema.inner().clone()))
            }
            LogicalPlan::Analyze(analyze) => (&*analyze.input, Some(analyze.schema.inner().clone())),
            query => (query, None),
        };
        let plan = self.plan_locally(query, session).await?;
        if !has_scan(&plan)? {
            return paced(if schema.is_some() { self.plan_locally(whole, session).await? } else { plan }, session);
        }
        let plan = distribute(plan, query, session).await?;
        Ok(match (whole, schema) {
            (LogicalPlan::Explain(_), Some(schema)) => {
                let stages = StringifiedPlan::new(PlanType::FinalPhysicalPlan, display_plan_ascii(&*plan, false));
                Arc::new(ExplainExec::new(schema, vec![stages], false))
            }
            (_, report) => Arc::new(ClusterExec::new(paced(plan, session)?, self.cluster.clone(), report)),
        })
    }
}

/// Keeps the coordinator's part of `plan` to the statement's budget. A service's own session has none.
fn paced(plan: Arc<dyn ExecutionPlan>, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
    match session.config().get_extension::<Budget>() {
        Some(budget) => budget.pace(plan, |node| node.is_network_boundary()),
        None => Ok(plan),
    }
}

async fn distribute(
    plan: Arc<dyn ExecutionPlan>,
    query: &LogicalPlan,
    session: &dyn Session,
) -> Result<Arc<dyn ExecutionPlan>> {
    if session.config().target_partitions() < 2 {
        return Err(failure("a query over a cluster needs datafusion.execution.target_partitions of 2 or more"));
    }
    let repeats_scan = |node: &Arc<dyn ExecutionPlan>| match node.downcast_ref::<RecursiveQueryExec>() {
        Some(recursive) => has_scan(recursive.recursive_term()),
        None => Ok(false),
    };
    if plan.exists(repeats_scan)? {
        return Err(failure("the recursive part of WITH RECURSIVE cannot read a table of a cluster"));
    }
    into_stages(plan, query, session).await
}
