//! Folds the rows of all tasks into groups.
//!
//! Hash tables that outgrow the cache are slow, and so is folding one thread's into another's. So once an aggregate
//! shows that it has very many groups, it starts over in pieces that have no group in common: [slices](super::slices)
//! or [partitions](super::partitions).

use std::sync::{Arc, OnceLock};

use furldb_codecs::dictionary::Words;
use furldb_merge::fold::{self, FoldPlan, Folder, GroupKey, SegmentFold};
use furldb_merge::{Frame, State};
use parking_lot::Mutex;

use super::crowding::{Census, MANY};
use super::parallel::{Operator, Thread};
use super::{Open, Pool, Reader, Work, run};
use crate::control::{Control, Reads, Reservation, WORKING_BYTES};
use crate::error::{Error, Result};
use crate::plan::{Task, Tasks};
use crate::spill::Sorter;

/// Cutting into pieces has all segments mapped at once.
const MOST_SEGMENTS_IN_PIECES: usize = 8 << 10;
/// Above this many groups for each row, hashing a segment's rows only to hash them again with the others' is wasted.
const BARELY_FOLDS: f64 = 0.5;

#[derive(Clone)]
pub(crate) struct Aggregate {
    pub keys: Vec<GroupKey>,
    pub states: Vec<State>,
    pub use_indexes: bool,
    /// The most memory for one thread's dense array of groups.
    pub dense_bytes: usize,
    /// If given, the run stops once it has very many groups, and reports here their number for each row.
    crowding: Option<Arc<OnceLock<f64>>>,
    /// Whether a segment's rows are left to be folded with all the others', and not hashed by themselves first.
    folds_later: bool,
}

enum Attempt {
    Finished(Frame, Vec<Reads>),
    Crowded { groups_per_row: f64 },
}

/// Drops from a partial with whole groups what the result does not need.
pub(crate) type Narrow<'a> = &'a (dyn Fn(Frame) -> Result<Frame> + Sync);

/// An aggregate that is run in pieces.
pub(super) struct Pieces<'a> {
    pub aggregate: Aggregate,
    pub tasks: Tasks,
    pub pool: &'a Pool,
    pub control: &'a Control,
    narrow: Narrow<'a>,
}

impl Pieces<'_> {
    /// Narrows a finished piece, and adds its `size` to the memory that is `held`.
    pub fn keep(&self, partial: Frame, held: &Mutex<Reservation>, size: fn(&Frame) -> usize) -> Result<Frame> {
        let rows = partial.rows;
        let mut partial = (self.narrow)(partial)?;
        // The few groups that can still win need not keep the strings of all the others.
        if partial.rows < rows / 16 {
            for column in &mut partial.columns {
                if matches!(&column.words, Some(Words::Listed(strings)) if strings.len() <= rows) {
                    column.list_words()?;
                }
            }
        }
        let held = &mut *held.lock();
        held.try_resize(held.bytes() + WORKING_BYTES * size(&partial))?;
        Ok(partial)
    }
}

impl Aggregate {
    pub fn new(keys: Vec<GroupKey>, states: Vec<State>, use_indexes: bool, dense_bytes: usize) -> Self {
        Self { keys, states, use_indexes, dense_bytes, crowding: None, folds_later: false }
    }

    /// Partials that have no group in common, each through `narrow`, and what was read.
    pub fn run(self, pool: &Pool, tasks: Tasks, control: &Control, narrow: Narrow) -> Result<(Vec<Frame>, Vec<Reads>)> {
        let as_one_piece = |(partial, reads)| Ok((vec![narrow(partial)?], reads));
        let is_small = self.weight() * tasks.rows() < MANY;
        if is_small || tasks.list.len() > MOST_SEGMENTS_IN_PIECES || !self.can_be_cut(&tasks)? {
            return as_one_piece(run(pool, self, tasks, control.clone())?);
        }
        let groups_per_row = match self.try_one_table(pool, tasks.clone(), control)? {
            Attempt::Finished(partial, reads) => return as_one_piece((partial, reads)),
            Attempt::Crowded { groups_per_row } => groups_per_row,
        };
        let aggregate = Self { folds_later: groups_per_row > BARELY_FOLDS, ..self };
        let pieces = Pieces { aggregate, tasks, pool, control, narrow };

        // The first of these that is possible: slices that cost little, partitions, any slices, one table after all.
        let axis = pieces.axis()?;
        let cheap_slices = match &axis {
            Some(axis) => pieces.cheap_slices(axis)?,
            None => None,
        };
        if cheap_slices.is_none()
            && let Some(dealer) = pieces.dealer()?
        {
            return pieces.by_partitions(dealer);
        }
        match axis {
            Some(axis) => pieces.by_slices(axis, cheap_slices.unwrap_or_else(|| pieces.slices_for(groups_per_row))),
            None => as_one_piece(run(pool, pieces.aggregate, pieces.tasks, control.clone())?),
        }
    }

    /// Folds into one table, and gives up as soon as that is crowded.
    fn try_one_table(&self, pool: &Pool, tasks: Tasks, control: &Control) -> Result<Attempt> {
        let report = Arc::new(OnceLock::new());
        let outcome = run(pool, Self { crowding: Some(report.clone()), ..self.clone() }, tasks, control.clone());
        match report.get() {
            Some(&groups_per_row) => Ok(Attempt::Crowded { groups_per_row }),
            None => outcome.map(|(partial, reads)| Attempt::Finished(partial, reads)),
        }
    }

    /// Slices need a key that is stored, and partitions need to know every string of their keys beforehand.
    fn can_be_cut(&self, tasks: &Tasks) -> Result<bool> {
        let Some(largest) = tasks.largest().filter(|_| !self.keys.is_empty()) else { return Ok(false) };
        for key in 0..self.keys.len() {
            if largest.key_column(key)?.is_some() {
                return Ok(true);
            }
        }
        Ok(!self.keys.iter().any(|key| key.value.is_computed_text()))
    }

    /// Folds on this thread alone, and hands `sorter` the groups whenever they fill its buffer.
    pub fn spill(mut self, tasks: Tasks, control: &Control, sorter: &mut Sorter) -> Result<Vec<Reads>> {
        self.dense_bytes = self.dense_bytes.min(sorter.buffer_bytes() / 4);
        let work = Work::new(tasks, control.clone());
        let mut reader = Reader::default();
        while let Some(open) = work.next(|task| self.open(task))? {
            let mut folder = Folder::new(&open.prepared)?;
            let mut texts = None;
            while let Some(rows) = reader.next(&work, &open, |_| true)? {
                folder.add(reader.lanes(), rows)?;
                if folder.heap_bytes() > sorter.buffer_bytes() {
                    sorter.push_early(folder.take()?, &mut texts)?;
                }
            }
            sorter.push_last(folder.take()?, texts)?;
        }
        Ok(work.reads())
    }

    /// What one of its groups costs to hold and to fold again, where one of plain numbers costs 1.
    pub fn weight(&self) -> usize {
        if self.states.iter().any(State::is_sketch) { 16 } else { 1 }
    }
}

impl Operator for Aggregate {
    type Prepared = FoldPlan;

    fn open(&self, task: &Task) -> Result<Option<Open<FoldPlan>>> {
        let plan = SegmentFold::new(
            task.rows()?,
            &task.predicate,
            self.use_indexes,
            &task.keys,
            &task.feeds,
            self.dense_bytes,
        )?;
        Ok(plan.and_then(|plan| {
            let fold = if self.folds_later { plan.fold.without_hashing() } else { plan.fold };
            Open::new(task, plan.scan, plan.blocks, fold)
        }))
    }

    fn consume(&self, open: &Open<FoldPlan>, thread: &mut Thread<Self>) -> Result<()> {
        let mut folder = Folder::new(&open.prepared)?;
        // A dense array is quick to fill. It costs much only if it has to be folded into those of other segments.
        let is_dense = open.prepared.dense_bytes().is_some();
        let report = self.crowding.as_ref().filter(|_| !is_dense || thread.work.segments() > 1);
        let mut census = Census::new(self.weight(), is_dense);
        while let Some(rows) = thread.reader.next(thread.work, open, |_| true)? {
            folder.add(thread.reader.lanes(), rows)?;
            thread.hold(folder.heap_bytes().next_multiple_of(16 << 10))?;
            if let Some(report) = report
                && let Some(groups_per_row) = census.crowding(&folder, rows)
            {
                // The error stops the other threads. `try_one_table` sees the report, and drops the error.
                report.get_or_init(|| groups_per_row);
                return Err(Error::Cancelled);
            }
        }
        thread.keep(folder.take()?)
    }

    fn reduce(&self, partials: Vec<Frame>) -> Result<Frame> {
        let combine = if self.folds_later { fold::fold_again } else { fold::combine };
        Ok(combine(partials, self.keys.len(), &self.states)?)
    }
}
