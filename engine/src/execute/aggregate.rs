//! Folds the rows of all tasks into one partial.

use furldb_merge::fold::{self, FoldPlan, Folder, GroupKey, SegmentFold};
use furldb_merge::{Frame, State};

use super::Open;
use super::parallel::{Operator, Thread};
use crate::Result;
use crate::plan::Task;

pub(crate) struct Aggregate {
    pub keys: Vec<GroupKey>,
    pub states: Vec<State>,
    pub use_indexes: bool,
    /// The most memory for one thread's dense array of groups.
    pub dense_bytes: usize,
}

impl Operator for Aggregate {
    type Prepared = FoldPlan;

    fn open(&self, task: &Task) -> Result<Option<Open<FoldPlan>>> {
        let plan = SegmentFold::new(
            task.rows.clone(),
            &task.predicate,
            self.use_indexes,
            &self.keys,
            &task.feeds,
            self.dense_bytes,
        )?;
        Ok(plan.and_then(|plan| Open::new(task, plan.scan, plan.blocks, plan.fold)))
    }

    fn consume(&self, open: &Open<FoldPlan>, thread: &mut Thread<Self>) -> Result<()> {
        let mut folder = Folder::new(&open.prepared)?;
        while let Some(rows) = thread.reader.next(thread.work, open, |_| true)? {
            folder.add(thread.reader.lanes(), rows)?;
            thread.hold(folder.heap_bytes().next_multiple_of(16 << 10))?;
        }
        thread.keep(folder.take(false))
    }

    fn reduce(&self, partials: Vec<Frame>) -> Result<Frame> {
        Ok(fold::combine(partials, self.keys.len(), &self.states)?)
    }
}
