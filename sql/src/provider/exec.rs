//! The step of a physical plan that runs one engine query.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::StatisticsArgs;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use furldb::{Cancel, Explanation, RowStream, Snapshot, TableDef};
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::size::statistics;
use super::unblock;
use crate::error::from_engine;
use crate::translate::{EngineQuery, Request};
use crate::{Budget, MemoryLimit};

/// A trip to a blocking thread costs more than reading a batch of numbers, so each but the first brings back several.
const LOAD_BYTES: usize = 2 << 20;
const LOAD_TIME: Duration = Duration::from_millis(2);

pub(super) struct FurlExec {
    snapshot: Snapshot,
    table: Arc<TableDef>,
    description: String,
    query: Arc<EngineQuery>,
    statistics: Statistics,
    properties: Arc<PlanProperties>,
    run: Mutex<Run>,
}

/// One execution, whose rows the partitions share out among them.
#[derive(Default)]
struct Run {
    /// One for each partition that has not started. A partition that starts twice begins another run.
    tickets: Vec<Option<Arc<Ticket>>>,
    shared: Arc<Shared>,
}

/// The partitions have their own handles of it. This one is kept to tell what they read.
type Shared = OnceLock<furldb::Result<Mutex<RowStream>>>;

/// Stops the engine once every partition has been dropped.
#[derive(Default)]
struct Ticket(Cancel);

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// One batch or more, until they have `bytes` or have taken [`LOAD_TIME`]; none at the end.
fn load(next: &mut impl FnMut() -> Result<Option<RecordBatch>>, bytes: usize) -> Result<Vec<RecordBatch>> {
    let (start, mut batches, mut held) = (Instant::now(), Vec::new(), 0);
    while let Some(batch) = next()? {
        held += batch.get_array_memory_size().max(batch.num_rows());
        batches.push(batch);
        if held >= bytes || start.elapsed() >= LOAD_TIME {
            break;
        }
    }
    Ok(batches)
}

impl FurlExec {
    pub fn new(snapshot: Snapshot, request: &Request, schema: SchemaRef, partitions: usize) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema.clone()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            statistics: statistics(request, &snapshot.extent(&request.table.name).unwrap_or_default(), &schema),
            snapshot,
            table: request.table.clone(),
            description: request.to_string(),
            query: Arc::new(request.to_query(schema)),
            properties: Arc::new(properties),
            run: Mutex::default(),
        }
    }

    fn join_run(&self, partition: usize) -> (Arc<Ticket>, Arc<Shared>) {
        let mut run = self.run.lock();
        let ticket = run.tickets.get_mut(partition).and_then(Option::take).unwrap_or_else(|| {
            let ticket = Arc::new(Ticket::default());
            let others = (0..self.properties.partitioning.partition_count()).map(|other| other != partition);
            *run = Run { tickets: others.map(|waits| waits.then(|| ticket.clone())).collect(), shared: Arc::default() };
            ticket
        });
        (ticket, run.shared.clone())
    }
}

/// The line of `EXPLAIN ANALYZE` that sums up what a query read of `table`.
pub fn rows_read(table: &TableDef, explanation: &Explanation) -> String {
    let mut totals = [0; 3];
    for reads in &explanation.reads {
        let is_rollup = |name: &str| table.rollups.iter().any(|rollup| rollup.name == name);
        totals[reads.source.as_deref().map_or(0, |name| if is_rollup(name) { 1 } else { 2 })] += reads.rows_read;
    }
    format!("raw_rows_read={} rollup_rows_read={} index_rows_read={}", totals[0], totals[1], totals[2])
}

impl fmt::Debug for FurlExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FurlExec: {}", self.description)
    }
}

impl DisplayAs for FurlExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")?;
        let run = self.run.lock();
        let mut explained = self.snapshot.explain(&self.query.query);
        if let (Ok(explanation), Some(Ok(stream))) = (&mut explained, run.shared.get()) {
            explanation.reads = stream.lock().reads();
        }
        match explained {
            Ok(explanation) => {
                explanation.to_string().lines().try_for_each(|line| write!(f, "\n    {line}"))?;
                if run.tickets.is_empty() {
                    Ok(())
                } else {
                    write!(f, "\n    {} ", rows_read(&self.table, &explanation))
                }
            }
            Err(error) => write!(f, "\n    this query fails: {error}"),
        }
    }
}

impl ExecutionPlan for FurlExec {
    fn name(&self) -> &str {
        "FurlExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], asked: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let parts = asked.partition().map_or(1, |_| self.properties.partitioning.partition_count());
        Ok(Arc::new(self.statistics.clone().with_num_rows(self.statistics.num_rows.map(|rows| rows.div_ceil(parts)))))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (ticket, shared) = self.join_run(partition);
        let (snapshot, query, cancel) = (self.snapshot.clone(), self.query.clone(), ticket.0.clone());
        let (config, cancellable) = (context.session_config(), query.query.clone().cancel_with(&cancel));
        let limit = MemoryLimit::of(config.options()).bytes();
        let cancellable = match config.get_extension::<Budget>() {
            Some(budget) => budget.confine(cancellable),
            None => cancellable.memory_limit(limit),
        };
        let load_bytes = LOAD_BYTES.min(limit / 64 / config.target_partitions());
        // A finished result stays with the handle that ran the query, so that one goes to the partition.
        let mut own: Option<RowStream> = None;
        let next = move || {
            let start = || snapshot.stream(&cancellable).map(|stream| Mutex::new(own.insert(stream).share()));
            let shared = shared.get_or_init(start).as_ref().map_err(|error| from_engine(error.clone()))?;
            let batch = own.get_or_insert_with(|| shared.lock().share()).next().transpose().map_err(from_engine)?;
            batch.map(|batch| query.shape.conform(&batch)).transpose()
        };
        let loads = futures::stream::try_unfold((next, ticket, 0), move |(mut next, ticket, bytes)| async move {
            let (load, next) = unblock(move || (load(&mut next, bytes), next)).await?;
            let batches = Some(load?).filter(|batches| !batches.is_empty());
            let batches = batches.map(|batches| futures::stream::iter(batches.into_iter().map(Ok)));
            Result::<_>::Ok(batches.map(|batches| (batches, (next, ticket, load_bytes))))
        });
        let batches = loads.try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
