//! Foresees the batches of nodes that repeat a row of their input, as joins and `unnest` do.
//!
//! Such a batch has a fixed number of rows, and all of them can be copies of the widest. It would be too late to measure it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::unnest::UnnestExec;

use super::Budget;
use super::paced_rows::too_wide;
use super::pool::exhausted;
use super::widths::{add_widths, has_any_size};

/// The keys of a join are counted by their hashes in this many counters, which can only overstate how often one comes.
const COUNTERS: usize = 1 << 16;

/// How often the node above can put one row into a batch.
#[derive(Clone)]
pub(super) enum Repeats {
    /// It can fill the batch with it.
    Freely,
    /// The same, and the other side of the join needs to know the `most` rows of this one that have equal `keys`.
    Counted { keys: Vec<Arc<dyn PhysicalExpr>>, most: Arc<AtomicUsize> },
    /// Once for each row that it matches. A join has read all of those before it asks for the first of these.
    AtMost(Arc<AtomicUsize>),
    /// Once for each item of the longest of these columns, even if those are more than a batch.
    ForItems(Vec<usize>),
}

impl Repeats {
    /// One for each input of `node`, or none if it repeats no value that can be large.
    pub fn of_inputs(node: &Arc<dyn ExecutionPlan>) -> Vec<Self> {
        let can_be_wide = |input: &Arc<dyn ExecutionPlan>| {
            input.schema().fields().iter().any(|field| has_any_size(field.data_type()))
        };
        let inputs = node.children();
        if !inputs.iter().copied().any(can_be_wide) {
            return Vec::new();
        }
        let by_matches = |keys| {
            let most = Arc::new(AtomicUsize::new(1));
            let first = if can_be_wide(inputs[1]) { Self::Counted { keys, most: most.clone() } } else { Self::Freely };
            vec![first, Self::AtMost(most)]
        };
        if let Some(join) = node.downcast_ref::<HashJoinExec>() {
            if !makes_pairs(join) {
                return Vec::new();
            }
            by_matches(join.on().iter().map(|(key, _)| key.clone()).collect())
        } else if node.is::<NestedLoopJoinExec>() {
            by_matches(Vec::new())
        } else if node.is::<CrossJoinExec>() {
            vec![Self::Freely, Self::AtMost(Arc::new(1.into()))]
        } else if let Some(unnest) = node.downcast_ref::<UnnestExec>() {
            vec![Self::ForItems(unnest.list_column_indices().iter().map(|list| list.index_in_input_schema).collect())]
        } else if node.name().contains("Join") {
            vec![Self::Freely; inputs.len()]
        } else {
            Vec::new()
        }
    }
}

/// Whether it puts rows of both sides together, for its result or for its condition.
pub(super) fn makes_pairs(join: &HashJoinExec) -> bool {
    join.join_type().is_outer() || *join.join_type() == datafusion::common::JoinType::Inner || join.filter().is_some()
}

/// Watches one partition of an input.
pub(super) struct Forecast {
    pub repeats: Repeats,
    batch_rows: usize,
    /// Empty until keys are counted.
    counters: Vec<u16>,
}

impl Forecast {
    pub fn new(repeats: Repeats, batch_rows: usize) -> Self {
        Self { repeats, batch_rows, counters: Vec::new() }
    }

    /// Fails if the node could make more of `batch` than there is room for.
    pub fn check(&mut self, batch: &RecordBatch, budget: &Budget) -> Result<()> {
        self.count_keys(batch)?;
        let lists = if let Repeats::ForItems(lists) = &self.repeats { &lists[..] } else { &[] };
        let mut widths = vec![0; batch.num_rows()];
        for (at, column) in batch.columns().iter().enumerate() {
            if has_any_size(column.data_type()) && !lists.contains(&at) {
                add_widths(column, &mut widths);
            }
        }
        let limit = budget.memory.limit();
        let aim = (limit / 8 / budget.partitions).max(budget.batch_bytes());
        let mut widest = 0;
        let mut all_copies = 0usize;
        // A batch of nothing but rows that are narrower does no harm.
        let harmless = aim / self.batch_rows;
        for (row, &width) in widths.iter().enumerate().filter(|(_, width)| **width > harmless) {
            widest = widest.max(width);
            all_copies = all_copies.saturating_add(width.saturating_mul(self.copies(batch, row)));
        }
        let at_once = |(row, width): (usize, &usize)| width.saturating_mul(self.copies(batch, row));
        if widest > limit / 16 || (!lists.is_empty() && widths.iter().enumerate().any(|row| at_once(row) > limit / 4)) {
            return Err(exhausted(&budget.memory));
        }
        if all_copies.min(widest.saturating_mul(self.batch_rows)) > budget.tolerated(aim) && self.batch_rows > 1 {
            return Err(too_wide(widest, self.batch_rows, aim / 4));
        }
        Ok(())
    }

    fn copies(&self, batch: &RecordBatch, row: usize) -> usize {
        match &self.repeats {
            Repeats::Freely | Repeats::Counted { .. } => self.batch_rows,
            Repeats::AtMost(most) => most.load(Relaxed),
            Repeats::ForItems(lists) => {
                let items = |&at: &usize| Some(batch.column(at).as_list_opt::<i32>()?.value_length(row) as usize);
                lists.iter().filter_map(items).max().unwrap_or(1)
            }
        }
    }

    fn count_keys(&mut self, batch: &RecordBatch) -> Result<()> {
        let Repeats::Counted { keys, most } = &self.repeats else { return Ok(()) };
        if most.load(Relaxed) >= self.batch_rows {
            return Ok(());
        }
        let columns = keys.iter().map(|key| key.evaluate(batch)?.into_array(batch.num_rows()));
        let mut hashes = vec![0; batch.num_rows()];
        create_hashes(&columns.collect::<Result<Vec<_>>>()?, &RandomState::default(), &mut hashes)?;
        self.counters.resize(COUNTERS, 0);
        let mut largest = 0;
        for hash in hashes {
            // The lowest bits may have chosen the partition.
            let counter = &mut self.counters[(hash >> 32) as usize % COUNTERS];
            *counter = counter.saturating_add(1);
            largest = largest.max(*counter);
        }
        most.fetch_max(largest.into(), Relaxed);
        Ok(())
    }
}
