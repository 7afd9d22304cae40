//! Lets a join stop while its condition refuses pair after pair, which it can do for hours without a look outside.

use std::cell::Cell;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};

use super::Budget;
use crate::provider::in_place;

/// A thread that has not been back to its runtime for this long hands its other tasks to another.
const HOGGING: Duration = Duration::from_millis(100);
/// How long it then waits for that one to take them, which it would otherwise take back.
const HANDOVER: Duration = Duration::from_millis(1);

thread_local! {
    static BUSY_SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Notes that this thread is at a place where it can go back to its runtime.
pub(super) fn mark_free() {
    BUSY_SINCE.set(None);
}

/// The same node; if it is a join with a condition, one that stops with `budget`.
pub(super) fn stoppable(node: Arc<dyn ExecutionPlan>, budget: &Arc<Budget>) -> Result<Arc<dyn ExecutionPlan>> {
    let checked = |filter: &JoinFilter| {
        let condition = Arc::new(Checked { condition: filter.expression().clone(), budget: budget.clone() });
        Some(JoinFilter::new(condition, filter.column_indices().to_vec(), filter.schema().clone()))
    };
    if let Some(join) = node.downcast_ref::<HashJoinExec>()
        && let Some(filter) = join.filter()
    {
        return join.builder().with_filter(checked(filter)).build_exec();
    }
    if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>()
        && let Some(filter) = join.filter()
    {
        let (left, right) = (join.left().clone(), join.right().clone());
        let projection = join.projection().as_ref().map(|columns| columns.to_vec());
        return Ok(Arc::new(NestedLoopJoinExec::try_new(left, right, checked(filter), join.join_type(), projection)?));
    }
    Ok(node)
}

#[derive(Debug)]
struct Checked {
    condition: Arc<dyn PhysicalExpr>,
    budget: Arc<Budget>,
}

impl PartialEq for Checked {
    fn eq(&self, other: &Self) -> bool {
        self.condition.eq(&other.condition)
    }
}

impl Eq for Checked {}

impl Hash for Checked {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.condition.hash(state);
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.condition, f)
    }
}

impl PhysicalExpr for Checked {
    fn return_field(&self, input: &Schema) -> Result<FieldRef> {
        self.condition.return_field(input)
    }

    fn evaluate(&self, pairs: &RecordBatch) -> Result<ColumnarValue> {
        self.budget.check()?;
        // One of those tasks may be the one that hears that the statement should stop.
        match BUSY_SINCE.get() {
            Some(start) if start.elapsed() < HOGGING => {}
            Some(_) => {
                in_place(|| std::thread::sleep(HANDOVER));
                mark_free();
            }
            None => BUSY_SINCE.set(Some(Instant::now())),
        }
        self.condition.evaluate(pairs)
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.condition]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn PhysicalExpr>>) -> Result<Arc<dyn PhysicalExpr>> {
        let condition = children.pop().unwrap_or_else(|| self.condition.clone());
        Ok(Arc::new(Self { condition, budget: self.budget.clone() }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.condition.fmt_sql(f)
    }
}
