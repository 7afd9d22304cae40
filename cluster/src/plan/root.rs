//! The top of a distributed plan: it names each run, keeps its deadline, and fails it as soon as any worker does.

use std::fmt::{self, Write};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_distributed::{DistributedExt, display_plan_ascii};
use futures::{Stream, TryStreamExt, stream};
use http::HeaderValue;
use tokio::time::Instant;

use super::scan::REPORT;
use super::{no_expressions, only_child, unordered};
use crate::Cluster;
use crate::error::{failure, late};
use crate::link::Link;
use crate::network::address;
use crate::worker::BYTES_SENT;

#[derive(Debug)]
pub(super) struct ClusterExec {
    input: Arc<dyn ExecutionPlan>,
    cluster: Cluster,
    /// For `EXPLAIN ANALYZE`, the schema of the report that takes the place of the rows.
    report: Option<SchemaRef>,
    properties: Arc<PlanProperties>,
}

impl ClusterExec {
    pub fn new(input: Arc<dyn ExecutionPlan>, cluster: Cluster, report: Option<SchemaRef>) -> Self {
        let properties = match &report {
            Some(schema) => unordered(schema.clone(), 1, EmissionType::Final),
            None => input.properties().clone(),
        };
        Self { input, cluster, report, properties }
    }

    fn rows(&self, link: Link, context: &TaskContext) -> Result<impl Stream<Item = Result<RecordBatch>> + use<>> {
        let context = TaskContext::new(
            context.task_id(),
            context.session_id(),
            context.session_config().clone().with_distributed_channel_resolver(link.clone()),
            context.scalar_functions().clone(),
            context.higher_order_functions().clone(),
            context.aggregate_functions().clone(),
            context.window_functions().clone(),
            context.runtime_env(),
        );
        let (start, timeout) = (Instant::now(), self.cluster.timeout());
        let batches = self.input.execute(0, Arc::new(context))?;
        Ok(stream::try_unfold((batches, link), move |(mut batches, link)| async move {
            let batch = tokio::select! {
                biased;
                error = link.failure() => Err(error),
                batch = batches.try_next() => batch,
                () = tokio::time::sleep(timeout.saturating_sub(start.elapsed())) => Err(late(&link.awaited(), timeout)),
            };
            Ok(batch?.map(|batch| (batch, (batches, link))))
        }))
    }
}

/// The stages, and then what each worker read and sent.
fn report(plan: &dyn ExecutionPlan, cluster: &Cluster, link: &Link, schema: SchemaRef) -> Result<RecordBatch> {
    let mut lines = vec![("stages".to_string(), display_plan_ascii(plan, false))];
    for address in cluster.workers().iter().map(address) {
        let (metrics, mut text, mut bytes_sent) = (link.take_metrics(&address), String::new(), 0);
        for metric in metrics.iter().flat_map(|node| node.iter()) {
            if metric.value().name() == BYTES_SENT {
                bytes_sent = metric.value().as_usize().max(bytes_sent);
            }
            for report in metric.labels().iter().filter(|label| label.name() == REPORT) {
                writeln!(text, "{}", report.value())?;
            }
        }
        lines.push((format!("worker {address}"), format!("{text}{BYTES_SENT}={bytes_sent}")));
    }
    let (names, texts): (Vec<_>, Vec<_>) = lines.into_iter().unzip();
    let columns = [names, texts].map(|column| Arc::new(StringArray::from(column)) as ArrayRef);
    Ok(RecordBatch::try_new(schema, columns.into())?)
}

impl DisplayAs for ClusterExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: workers={}", self.name(), self.cluster.workers().len())
    }
}

impl ExecutionPlan for ClusterExec {
    no_expressions!("ClusterExec");

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(only_child(children)?, self.cluster.clone(), self.report.clone())))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let run = HeaderValue::try_from(uuid::Uuid::new_v4().to_string()).map_err(failure)?;
        let link = Link::new(self.cluster.network().clone(), run, self.report.is_some());
        let rows = self.rows(link.clone(), &context)?;
        let Some(schema) = self.report.clone() else {
            return Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)));
        };
        let (plan, cluster) = (self.input.clone(), self.cluster.clone());
        let analysis = async move {
            rows.try_for_each(async |_| Ok(())).await?;
            report(&*plan, &cluster, &link, schema)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(analysis))))
    }
}
