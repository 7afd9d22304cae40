//! Folds the rows of all tasks into one partial.

use std::sync::{Arc, OnceLock};

use furldb_merge::fold::{self, FoldPlan, Folder, GroupKey, SegmentFold};
use furldb_merge::{Frame, State};

use super::Open;
use super::parallel::{Operator, Thread};
use crate::plan::Task;
use crate::{Error, Result};

/// With more groups than this, a hash table is out of the fastest caches.
const CROWDED_GROUPS: usize = 128 << 10;
/// With fewer groups than this for each row, reading the rows again would cost more than the table does.
const CROWDED_SHARE: f64 = 0.2;

#[derive(Clone)]
pub(crate) struct Aggregate {
    pub keys: Vec<GroupKey>,
    pub states: Vec<State>,
    pub use_indexes: bool,
    /// The most memory for one thread's dense array of groups.
    pub dense_bytes: usize,
    /// If given, the run is cancelled once it has very many groups, and this is set to their number for each row.
    pub crowding: Option<Arc<OnceLock<f64>>>,
    /// Whether a segment's rows are left to be folded with all the others', and not hashed by themselves first.
    pub folds_later: bool,
}

impl Aggregate {
    /// What one of its groups costs to hold and to fold again, where one of plain numbers costs 1.
    pub fn weight(&self) -> usize {
        if self.states.iter().any(State::is_sketch) { 16 } else { 1 }
    }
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
        Ok(plan.and_then(|plan| {
            let fold = if self.folds_later { plan.fold.without_hashing() } else { plan.fold };
            Open::new(task, plan.scan, plan.blocks, fold)
        }))
    }

    fn consume(&self, open: &Open<FoldPlan>, thread: &mut Thread<Self>) -> Result<()> {
        let (mut folder, mut folded, weight) = (Folder::new(&open.prepared)?, 0, self.weight());
        while let Some(rows) = thread.reader.next(thread.work, open, |_| true)? {
            folder.add(thread.reader.lanes(), rows)?;
            folded += rows;
            thread.hold(folder.heap_bytes().next_multiple_of(16 << 10))?;
            if let Some(crowding) = self.crowding.as_ref().filter(|_| folder.listed_groups() * weight > CROWDED_GROUPS)
            {
                let share = folder.listed_groups() as f64 / folded as f64;
                if share * weight as f64 > CROWDED_SHARE {
                    crowding.get_or_init(|| share);
                    return Err(Error::Cancelled);
                }
            }
        }
        thread.keep(folder.take(false))
    }

    fn reduce(&self, partials: Vec<Frame>) -> Result<Frame> {
        let combine = if self.folds_later { fold::fold_again } else { fold::combine };
        Ok(combine(partials, self.keys.len(), &self.states)?)
    }
}
