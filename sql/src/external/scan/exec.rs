//! The step of a physical plan that reads an external table.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use furldb::{RowStream, Snapshot};
use parking_lot::Mutex;
use tokio::sync::mpsc::Sender;

use super::route::{CopyRead, Route};
use crate::external::Result;
use crate::external::files::Listing;
use crate::external::index::part_numbers;
use crate::external::read::{Columns, Needles, Queue, Shortcuts};

/// All that is needed to read the rows.
pub struct Scan {
    pub snapshot: Snapshot,
    pub listing: Listing,
    pub columns: Columns,
    pub needles: Needles,
    pub shortcuts: Shortcuts,
    pub route: Route,
}

/// It has one partition, which its own threads fill. So nothing is shared between partitions or executions.
pub struct ExternalExec {
    scan: Arc<Scan>,
    properties: Arc<PlanProperties>,
    /// Of the latest execution.
    counts: Mutex<Option<Arc<Counts>>>,
}

#[derive(Default)]
struct Counts {
    files: AtomicUsize,
    row_groups: AtomicUsize,
    row_groups_skipped: AtomicUsize,
    index_rows: AtomicUsize,
}

type Output = Sender<PlanResult<RecordBatch>>;

impl Scan {
    /// Both readers stop once nobody takes their rows.
    fn read_files(&self, queue: &Queue, counts: &Counts, output: &Output) -> Result<()> {
        for part in queue.parts(&self.listing).take_while(|_| !output.is_closed()) {
            let part = part.map_err(|(_, failure)| failure)?;
            if part.is_first {
                counts.files.fetch_add(1, Relaxed);
                counts.row_groups_skipped.fetch_add(part.open.parts() - part.out_of, Relaxed);
            }
            if !part.may_have(&self.listing, &self.needles)? {
                counts.row_groups_skipped.fetch_add(1, Relaxed);
                continue;
            }
            counts.row_groups.fetch_add(part.open.footer().is_some().into(), Relaxed);
            for batch in part.read(&self.listing, &self.columns, &self.shortcuts)? {
                if output.blocking_send(Ok(batch?)).is_err() {
                    break;
                }
            }
        }
        Ok(())
    }

    fn read_copy(&self, copy: &CopyRead, rows: RowStream, counts: &Counts, output: &Output) -> Result<()> {
        for batch in rows {
            let batch = batch?;
            counts.index_rows.fetch_add(batch.num_rows(), Relaxed);
            let files = || part_numbers(&batch).map(|part| copy.file_of_part.get(&part).copied()).collect();
            if output.blocking_send(Ok(self.columns.complete(&batch, files)?)).is_err() {
                break;
            }
        }
        Ok(())
    }
}

impl ExternalExec {
    pub fn new(scan: Scan) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(scan.columns.schema.clone()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { scan: Arc::new(scan), properties: Arc::new(properties), counts: Mutex::default() }
    }
}

impl fmt::Debug for ExternalExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = &self.scan.listing.table;
        write!(f, "ExternalExec: {:?} in {:?}", table.name, table.location.to_string())
    }
}

impl DisplayAs for ExternalExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")?;
        self.scan.route.explanation.iter().try_for_each(|line| write!(f, "\n    {line}"))?;
        let Some(counts) = &*self.counts.lock() else { return Ok(()) };
        let [read, row_groups, row_groups_skipped, index_rows] =
            [&counts.files, &counts.row_groups, &counts.row_groups_skipped, &counts.index_rows]
                .map(|count| count.load(Relaxed));
        write!(f, "\n    files_read={read} files_skipped={} ", self.scan.listing.files.len() - read)?;
        write!(f, "row_groups_read={row_groups} row_groups_skipped={row_groups_skipped} index_rows={index_rows} ")
    }
}

impl ExecutionPlan for ExternalExec {
    fn name(&self) -> &str {
        "ExternalExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> PlanResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let (cores, counts) = (context.session_config().target_partitions(), Arc::<Counts>::default());
        *self.counts.lock() = Some(counts.clone());
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema(), 2 * cores);
        let queue = Arc::new(Queue::new(&self.scan.listing, self.scan.route.wanted.clone(), cores));
        for _ in 0..queue.threads {
            let (scan, queue, counts, output) = (self.scan.clone(), queue.clone(), counts.clone(), stream.tx());
            stream.spawn_blocking(move || Ok(scan.read_files(&queue, &counts, &output)?));
        }
        if let Some(copy) = &self.scan.route.copy {
            let rows =
                self.scan.snapshot.stream(&copy.query).map_err(|error| DataFusionError::External(error.into()))?;
            for _ in 0..cores {
                let (copy, rows) = (copy.clone(), rows.share());
                let (scan, counts, output) = (self.scan.clone(), counts.clone(), stream.tx());
                stream.spawn_blocking(move || Ok(scan.read_copy(&copy, rows, &counts, &output)?));
            }
        }
        Ok(stream.build())
    }
}
