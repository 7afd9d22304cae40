//! The leaf that each worker answers from its own database.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::metrics::{Count, Label, Metric, MetricValue, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, EmptyRecordBatchStream, ExecutionPlan, PlanProperties};
use datafusion_distributed::DistributedTaskContext;
use furldb::{RowStream, SplitQuery, TableDef};
use parking_lot::Mutex;

use super::{no_expressions, tasks, unordered};
use crate::error::{failure, words};
use crate::worker::Lease;

/// The name of the metric, and of its label, in which a worker says what a scan did.
pub(super) const REPORT: &str = "report";

/// One worker's [part](furldb::Snapshot::partial) of a query. Task `n` of its stage must run on worker `n`.
pub(crate) struct ShardScanExec {
    pub split: Arc<SplitQuery>,
    /// The identity of each worker's database.
    pub databases: Arc<[u128]>,
    pub partitions: u16,
    /// The request, in words.
    pub description: String,
    properties: Arc<PlanProperties>,
    started: Mutex<Vec<usize>>,
    run: Arc<Run>,
}

/// `None` if the worker has no such table.
type Run = OnceLock<Result<Option<Started>, String>>;

struct Started {
    /// The partitions have their own handles of it.
    rows: Mutex<RowStream>,
    /// The worker's own definition, if it is to report.
    reported: Option<Arc<TableDef>>,
}

impl ShardScanExec {
    /// It has two partitions at least, because DataFusion takes a single one to hold all rows there are.
    pub fn new(split: Arc<SplitQuery>, databases: Arc<[u128]>, partitions: u16, description: String) -> Self {
        let partitions = partitions.max(2);
        let properties = unordered(split.partial_schema(), partitions.into(), EmissionType::Incremental);
        Self { split, databases, partitions, description, properties, started: Mutex::default(), run: Arc::default() }
    }

    /// Whether its rows are read as they are asked for, by all partitions. Otherwise the first has them all.
    pub fn streams(split: &SplitQuery) -> bool {
        split.group_columns().is_none() && split.order().is_empty()
    }
}

/// One partition's part in the run.
struct Reader {
    run: Arc<Run>,
    split: Arc<SplitQuery>,
    lease: Arc<Lease>,
    database: u128,
    rows: Option<RowStream>,
}

impl Reader {
    /// Blocks while the engine works.
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let run = self.run.clone();
        let started = run.get_or_init(|| self.start().map_err(|error| words(&error)));
        let Some(started) = started.as_ref().map_err(failure)? else { return Ok(None) };
        self.rows.get_or_insert_with(|| started.rows.lock().share()).next().transpose().map_err(failure)
    }

    fn start(&mut self) -> Result<Option<Started>> {
        let snapshot = self.lease.snapshot()?;
        if snapshot.identity() != self.database {
            return Err(failure("it serves another database than when the query was planned; try again"));
        }
        let Ok(table) = snapshot.table(&self.split.table().name) else { return Ok(None) };
        let rows = self.rows.insert(snapshot.partial(&self.split).map_err(failure)?);
        Ok(Some(Started { rows: Mutex::new(rows.share()), reported: self.lease.analyze.then_some(table) }))
    }
}

impl fmt::Debug for ShardScanExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.description)
    }
}

impl DisplayAs for ShardScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl ExecutionPlan for ShardScanExec {
    no_expressions!("ShardScanExec");

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (task, lease) = (DistributedTaskContext::from_ctx(&context), context.session_config().get_extension());
        let Some(lease) = lease.filter(|_| task.task_count == tasks(self.databases.len())) else {
            return Err(failure("a scan was not placed on every worker; build the session with Cluster::configure"));
        };
        let mut started = self.started.lock();
        if started.contains(&partition) {
            return Err(failure("a table of a cluster cannot be scanned twice by one step of a plan"));
        }
        started.push(partition);
        let has_rows = partition == 0 || Self::streams(&self.split);
        let Some(&database) = self.databases.get(task.task_index).filter(|_| has_rows) else {
            return Ok(Box::pin(EmptyRecordBatchStream::new(self.schema())));
        };
        let reader = Reader { run: self.run.clone(), split: self.split.clone(), lease, database, rows: None };
        let batches = futures::stream::try_unfold(reader, |mut reader| async move {
            let (batch, reader) =
                tokio::task::spawn_blocking(move || (reader.next(), reader)).await.map_err(failure)?;
            Ok(batch?.map(|batch| (batch, reader)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let Started { rows, reported } = self.run.get()?.as_ref().ok()?.as_ref()?;
        let (table, explanation) = (reported.as_ref()?, rows.lock().explain());
        let report = format!("{}\n{explanation}\n{}", self.description, furldb_sql::rows_read(table, &explanation));
        let report = report.replace('\n', "\n    ");
        let mut metrics = MetricsSet::new();
        let value = MetricValue::Count { name: REPORT.into(), count: Count::new() };
        metrics.push(Arc::new(Metric::new_with_labels(value, None, vec![Label::new(REPORT, report)])));
        Some(metrics)
    }
}
