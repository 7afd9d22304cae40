//! The top of a distributed plan: it names each run, keeps its deadline, and fails it as soon as any worker does.

use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_distributed::display_plan_ascii;
use futures::{Stream, TryStreamExt, stream};
use http::{HeaderMap, HeaderValue};
use tokio::time::Instant;

use super::scan::REPORT;
use super::{no_expressions, only_child, unordered};
use crate::Cluster;
use crate::error::{failure, late};
use crate::link::{ANALYZE, Link, QUERY, SETTINGS};
use crate::network::address;
use crate::settings::Settings;
use crate::worker::BYTES_SENT;

/// How often workers are told that a query's rows are still wanted.
const REMINDERS: Duration = Duration::from_millis(500);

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
            link.install(context.session_config().clone(), self.cluster.workers().len())?,
            context.scalar_functions().clone(),
            context.higher_order_functions().clone(),
            context.aggregate_functions().clone(),
            context.window_functions().clone(),
            context.runtime_env(),
        );
        let start = Instant::now();
        let run = Run {
            batches: self.input.execute(0, Arc::new(context))?,
            link,
            cluster: self.cluster.clone(),
            start,
            next_reminder: start + REMINDERS,
        };
        Ok(stream::try_unfold(run, |mut run| async move { Ok(run.next().await?.map(|batch| (batch, run))) }))
    }
}

/// A query under way.
struct Run {
    batches: SendableRecordBatchStream,
    link: Link,
    cluster: Cluster,
    start: Instant,
    next_reminder: Instant,
}

impl Run {
    /// Workers are reminded only from here, so they stop hearing of a query whose rows nobody asks for.
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let timeout = self.cluster.timeout();
        loop {
            if self.start.elapsed() >= timeout {
                return Err(late(&self.link.awaited(), timeout));
            }
            if Instant::now() >= self.next_reminder {
                self.link.remind(self.cluster.workers());
                self.next_reminder = Instant::now() + REMINDERS;
            }
            tokio::select! {
                biased;
                error = self.link.failure() => return Err(error),
                batch = self.batches.try_next() => return batch,
                () = tokio::time::sleep(timeout.saturating_sub(self.start.elapsed()).min(REMINDERS)) => {}
            }
        }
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
        let settings = Settings::of(context.session_config().options()).to_header()?;
        let mut headers = HeaderMap::from_iter([(QUERY, run), (SETTINGS, settings)]);
        if self.report.is_some() {
            headers.insert(ANALYZE, HeaderValue::from(1));
        }
        let link = Link::new(self.cluster.network().clone(), &headers);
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
