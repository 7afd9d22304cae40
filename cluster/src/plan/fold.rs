//! The node that folds the workers' partial states into the result of an aggregate.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties, InputDistributionRequirements,
    PlanProperties,
};
use furldb::{Combiner, SplitQuery};
use furldb_sql::Budget;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::{no_expressions, only_child, unordered};
use crate::error::failure;

/// A combiner with less than this to do is done sooner than another thread could take it over.
const INLINE_BYTES: usize = 64 << 10;

pub(crate) struct FoldExec {
    pub split: Arc<SplitQuery>,
    /// Whether the groups are shuffled among the workers, each of which finishes its own. If not, they are gathered.
    pub shuffled: bool,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl FoldExec {
    pub fn new(split: Arc<SplitQuery>, input: Arc<dyn ExecutionPlan>, shuffled: bool) -> Self {
        let partitions = if shuffled { input.output_partitioning().partition_count() } else { 1 };
        let properties = unordered(split.result_schema(), partitions, EmissionType::Final);
        Self { split, shuffled, input, properties }
    }
}

async fn compute<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> furldb::Result<T> + Send + 'static,
) -> Result<T> {
    let done = if bytes < INLINE_BYTES { work() } else { tokio::task::spawn_blocking(work).await.map_err(failure)? };
    done.map_err(failure)
}

async fn fold(
    mut combiner: Combiner,
    mut partials: SendableRecordBatchStream,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let load = |combiner: &Combiner| if combiner.has_spilled() { usize::MAX } else { combiner.heap_bytes() };
    while let Some(batch) = partials.try_next().await? {
        combiner = compute(load(&combiner), move || combiner.add(&batch).map(|()| combiner)).await?;
    }
    let bytes = load(&combiner);
    let batches = compute(bytes, move || combiner.finish_in_batches()).await?;
    let next = move |mut batches| {
        compute(bytes, move || Ok(Iterator::next(&mut batches).transpose()?.map(|batch| (batch, batches))))
    };
    Ok(stream::try_unfold(batches, next).boxed())
}

impl fmt::Debug for FoldExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: partial states, {}", self.name(), if self.shuffled { "shuffled by group" } else { "gathered" })
    }
}

impl DisplayAs for FoldExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl ExecutionPlan for FoldExec {
    no_expressions!("FoldExec");

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let schema = self.split.partial_schema();
        let groups = schema.fields().iter().take(self.split.group_columns().unwrap_or(0)).enumerate();
        let keys = groups.map(|(at, field)| Arc::new(Column::new(field.name(), at)) as _).collect();
        let distribution =
            if self.shuffled { Distribution::KeyPartitioned(keys) } else { Distribution::SinglePartition };
        InputDistributionRequirements::new(vec![distribution])
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(self.split.clone(), only_child(children)?, self.shuffled)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let combiner = match context.session_config().get_extension::<Budget>() {
            Some(budget) => SplitQuery::new(self.split.table().clone(), budget.confine(self.split.query().clone()))
                .and_then(|split| split.combiner()),
            None => self.split.combiner(),
        };
        let batches = stream::once(fold(combiner.map_err(failure)?, self.input.execute(partition, context)?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten())))
    }
}
