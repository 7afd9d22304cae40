//! Runs an aggregate or a sorted listing: in memory and on all threads, and if that does not fit, over again on disk.

use std::sync::Arc;

use arrow_array::RecordBatch;
use furldb_merge::Frame;
use furldb_merge::fold::join_disjoint;

use super::answer::Origin;
use super::batches::{Batches, Columns};
use super::bind::Bound;
use super::spilled::Frames;
use super::{Query, Snapshot};
use crate::control::{Control, Reads, WORKING_BYTES};
use crate::error::{Error, Result};
use crate::execute::{self, Aggregate, Narrow, SortedListing};
use crate::plan::Tasks;
use crate::spill::{Room, compact};

/// The most memory for one thread's dense array of groups.
const DENSE_BYTES: usize = 16 << 20;

/// The rows of a sorted listing or the groups of an aggregate.
pub(super) enum Gathered {
    InMemory(Frame),
    OnDisk(Frames),
}

/// One run of a query.
pub(super) struct Gathering<'a> {
    snapshot: &'a Snapshot,
    origin: &'a Origin,
    query: &'a Query,
    pub control: Control,
}

type Found = (Gathered, Vec<Reads>);

/// What `in_memory` found, or if it did not fit, what `on_disk` finds.
fn or_spill(in_memory: Result<(Frame, Vec<Reads>)>, on_disk: impl FnOnce() -> Result<Found>) -> Result<Found> {
    match in_memory {
        Ok((frame, reads)) => Ok((Gathered::InMemory(frame), reads)),
        Err(Error::OutOfMemory(_)) => on_disk(),
        Err(error) => Err(error),
    }
}

impl<'a> Gathering<'a> {
    pub fn new(snapshot: &'a Snapshot, origin: &'a Origin, query: &'a Query) -> Self {
        Self { snapshot, origin, query, control: query.control() }
    }

    /// The rows or groups of the result.
    pub fn result(&self) -> Result<Found> {
        let _span = tracing::debug_span!("query", table = self.query.table).entered();
        let bound = &self.origin.bound;
        if let Some(columns) = &bound.demand.listed {
            return self.rows(|| {
                SortedListing::new(
                    columns.clone(),
                    bound.row_order(),
                    bound.limit,
                    self.query.use_indexes,
                    self.thread_bytes(),
                )
            });
        }
        or_spill(self.fold(&|piece| bound.narrow(piece), Bound::join), || {
            let room = bound.room_to_spill(&self.control);
            let mut sorter = bound.partial_sorter(&room);
            let reads = self.aggregate().spill(self.tasks()?, &self.control, &mut sorter)?;
            Ok((Gathered::OnDisk(bound.sorted_groups(sorter, &room)?), reads))
        })
    }

    /// The partial of an aggregate, with all its keys.
    pub fn partial(&self) -> Result<Found> {
        let _span = tracing::debug_span!("query", table = self.query.table).entered();
        let join = |bound: &Bound, pieces| Ok(join_disjoint(pieces, bound.demand.keys.len(), &bound.states())?);
        or_spill(self.fold(&Ok, join), || {
            let bound = &self.origin.bound;
            let mut sorter = bound.partial_sorter(&Room::new(&self.control, 1));
            let reads = self.aggregate().spill(self.tasks()?, &self.control, &mut sorter)?;
            Ok((Gathered::OnDisk(Box::new(sorter.finish()?)), reads))
        })
    }

    fn rows(&self, listing: impl Fn() -> SortedListing) -> Result<Found> {
        let first = listing();
        let mut tasks = self.tasks()?;
        first.arrange(&mut tasks.list);
        or_spill(execute::run(&self.snapshot.engine.pool, first, tasks, self.control.clone()), || {
            let bound = &self.origin.bound;
            let mut sorter = bound.row_sorter(&bound.room_to_spill(&self.control));
            let reads = listing().spill(self.tasks()?, &self.control, &mut sorter)?;
            Ok((Gathered::OnDisk(Box::new(sorter.finish()?)), reads))
        })
    }

    /// Folds in memory, into pieces that go through `narrow` and then together through `join`.
    fn fold(&self, narrow: Narrow, join: fn(&Bound, Vec<Frame>) -> Result<Frame>) -> Result<(Frame, Vec<Reads>)> {
        let control = &self.control;
        let (mut pieces, reads) = self.aggregate().run(&self.snapshot.engine.pool, self.tasks()?, control, narrow)?;
        let _room = control.room_to_join(&mut pieces)?;
        let bound = self.origin.bound.clone();
        let rows = pieces.iter().map(|piece| piece.rows).sum();
        Ok((control.step(rows, move || join(&bound, pieces))?, reads))
    }

    fn tasks(&self) -> Result<Tasks> {
        self.origin.route.tasks(&self.origin.table, &self.origin.bound.demand)
    }

    fn aggregate(&self) -> Aggregate {
        let bound = &self.origin.bound;
        Aggregate::new(bound.demand.keys.clone(), bound.states(), self.query.use_indexes, self.thread_bytes())
    }

    /// The most memory for one thread's dense array of groups, and for the texts of each expression that it computes.
    fn thread_bytes(&self) -> usize {
        DENSE_BYTES.min(self.query.memory_limit / 2 / WORKING_BYTES / self.snapshot.engine.options.threads)
    }
}

impl Gathered {
    /// The whole result, if it fits in memory.
    pub fn into_batch(self, bound: &Arc<Bound>, control: &Control) -> Result<RecordBatch> {
        let frame = match self {
            Self::InMemory(frame) => frame,
            Self::OnDisk(frames) => join_all(frames, bound, control)?,
        };
        let finishing = bound.clone();
        control.step(frame.rows, move || finishing.columns(frame))?.into_batch_within(&bound.names(), control)
    }

    /// The result, a batch at a time.
    pub fn into_result_batches(self, bound: &Arc<Bound>, control: Control) -> Batches {
        let finishing = bound.clone();
        self.into_batches(bound.names(), bound.empty_frame(), control, move |frame| finishing.columns(frame))
    }

    /// The batches of what `finish` makes of each frame, or of the `empty` one if there is none.
    pub fn into_batches(
        self,
        names: Vec<String>,
        empty: Frame,
        control: Control,
        finish: impl Fn(Frame) -> Result<Columns> + Clone + Send + Sync + 'static,
    ) -> Batches {
        let mut frames = match self {
            Self::InMemory(frame) => Box::new(std::iter::once(Ok(frame))),
            Self::OnDisk(frames) => frames,
        };
        let mut empty = Some(empty);
        let steps = control.clone();
        let supply = move || {
            let Some(frame) = frames.next().transpose()?.or(empty.take()) else { return Ok(None) };
            let finish = finish.clone();
            steps.step(frame.rows, move || finish(frame))?.into_batches(None, &steps).map(Some)
        };
        Batches::new(names, control, Box::new(supply))
    }
}

fn join_all(frames: Frames, bound: &Bound, control: &Control) -> Result<Frame> {
    let mut held = control.memory.reserve();
    let mut all = vec![bound.empty_frame()];
    let mut bytes = 0;
    for frame in frames {
        let frame = compact(frame?)?;
        bytes += frame.heap_bytes();
        // The sorter's own memory is free again by the time that the frames are joined.
        if bytes > control.memory.limit() / WORKING_BYTES {
            return Err(Error::OutOfMemory(control.memory.limit()));
        }
        held.resize(bytes);
        all.push(frame);
    }
    let keys = bound.demand.listed.as_ref().map_or(bound.groups, Vec::len);
    Ok(join_disjoint(all, keys, &bound.counted_states())?)
}
