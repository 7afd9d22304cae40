//! Refuses plans that do more than read this worker's tables, and guards those that it accepts.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::object_store::ObjectStore;
use datafusion::physical_plan::metrics::{Count, Metric, MetricValue, MetricsSet};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, ReplaceChildrenOptions,
};
use datafusion_distributed::{BroadcastExec, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse};
use furldb_sql::Budget;
use futures::StreamExt;
use url::Url;

use crate::error::failure;
use crate::plan::{no_expressions, only_child};

/// The metric of all that a worker has sent for a query.
pub(crate) const BYTES_SENT: &str = "bytes_sent";

/// The nodes that only compute from their inputs. The coordinator runs any other itself.
const HARMLESS: &[&str] = &[
    "AggregateExec",
    "BoundedWindowAggExec",
    "BroadcastExec",
    "BufferExec",
    "CoalesceBatchesExec",
    "CoalescePartitionsExec",
    "CooperativeExec",
    "CrossJoinExec",
    "EmptyExec",
    "FilterExec",
    "FoldExec",
    "GlobalLimitExec",
    "HashJoinExec",
    "InterleaveExec",
    "LazyMemoryExec",
    "LocalLimitExec",
    "NestedLoopJoinExec",
    "NetworkBroadcastExec",
    "NetworkCoalesceExec",
    "NetworkShuffleExec",
    "PlaceholderRowExec",
    "ProjectionExec",
    "RepartitionExec",
    "ShapeExec",
    "ShardScanExec",
    "SortExec",
    "SortExec(TopK)",
    "SortMergeJoinExec",
    "SortPreservingMergeExec",
    "UnionExec",
    "UnnestExec",
    "WindowAggExec",
];

const REFUSAL: &str = "it refused the plan: a worker only reads its own tables, and never another file";

/// Refuses a plan that names a file while it is still being decoded.
#[derive(Debug)]
pub(super) struct NoFiles;

impl ObjectStoreRegistry for NoFiles {
    fn register_store(&self, _: &Url, _: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        None
    }

    fn get_store(&self, _: &Url) -> Result<Arc<dyn ObjectStore>> {
        Err(failure(REFUSAL))
    }
}

/// Whether a worker runs this node.
pub(crate) fn is_harmless(node: &Arc<dyn ExecutionPlan>) -> bool {
    let source = node.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
    source.is_some_and(|source| source.is::<MemorySourceConfig>()) || HARMLESS.contains(&node.name())
}

pub(super) fn screen(task: WorkerPlanRewriteEvent, bytes_sent: &Count) -> Result<WorkerPlanRewriteEventResponse> {
    task.plan.apply(|node| {
        if is_harmless(node) {
            Ok(TreeNodeRecursion::Continue)
        } else {
            Err(failure(format!("{REFUSAL} ({})", node.name())))
        }
    })?;
    let plan = match task.session_config.get_extension::<Budget>() {
        Some(budget) => budget.pace(task.plan, |_| false)?,
        None => task.plan,
    };
    let guarded = |input| Arc::new(GuardExec { input, bytes_sent: bytes_sent.clone() }) as Arc<dyn ExecutionPlan>;
    // datafusion-distributed replaces these heads by its own, and must still find them on top.
    let plan = if plan.is::<RepartitionExec>() || plan.is::<BroadcastExec>() {
        let children = plan.children().into_iter().cloned().map(guarded).collect();
        plan.replace_children(children, ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute))?
    } else {
        guarded(plan)
    };
    Ok(WorkerPlanRewriteEventResponse::new(plan))
}

/// Turns a panic into an error. datafusion-distributed would end the stream as if it were complete.
#[derive(Debug)]
struct GuardExec {
    input: Arc<dyn ExecutionPlan>,
    bytes_sent: Count,
}

impl DisplayAs for GuardExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for GuardExec {
    no_expressions!("GuardExec");

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: only_child(children)?, bytes_sent: self.bytes_sent.clone() }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = AssertUnwindSafe(self.input.execute(partition, context)?).catch_unwind();
        let batches = batches.map(|batch| batch.unwrap_or_else(|_| Err(failure("it panicked, which is a bug"))));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let mut metrics = MetricsSet::new();
        let sent = MetricValue::Count { name: BYTES_SENT.into(), count: self.bytes_sent.clone() };
        metrics.push(Arc::new(Metric::new(sent, None)));
        Some(metrics)
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
    use datafusion::arrow::datatypes::DataType;
    use datafusion::logical_expr::{Volatility, create_udf};
    use datafusion::prelude::SessionContext;

    use super::*;

    #[tokio::test]
    async fn a_panic_fails_the_stream() -> Result<()> {
        let (context, body) = (SessionContext::new(), Arc::new(|_: &[_]| panic!("on purpose")));
        context.register_udf(create_udf("fail", vec![DataType::Int64], DataType::Int64, Volatility::Volatile, body));
        context.register_batch(
            "t",
            RecordBatch::try_from_iter([("v", Arc::new(Int64Array::from(vec![1])) as ArrayRef)])?,
        )?;
        let plan = context.sql("SELECT fail(v) FROM t").await?.create_physical_plan().await?;
        let task = WorkerPlanRewriteEvent { plan, session_config: &context.copied_config() };
        let first = screen(task, &Count::new())?.plan.execute(0, context.task_ctx())?.next().await;
        assert!(first.unwrap().unwrap_err().to_string().contains("it panicked"));
        Ok(())
    }
}
