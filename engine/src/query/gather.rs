//! Runs an aggregate or a sorted listing: in memory and on all threads, and if that does not fit, over again on disk.

use std::sync::Arc;

use arrow_array::RecordBatch;
use furldb_merge::fold::join_disjoint;
use furldb_merge::{Edge, Frame, State};

use super::answer::Origin;
use super::batches::{Batches, Columns};
use super::bind::Bound;
use super::runner::Runner;
use super::series::Reach;
use super::spilled::Frames;
use super::{ASCENDING, Query, Snapshot};
use crate::control::{Control, Reads, WORKING_BYTES};
use crate::error::{Error, Result};
use crate::execute::{self, Aggregate, Goal, Narrow, SortedListing};
use crate::plan::{Demand, Tasks};
use crate::spill::{Room, compact};

/// The rows of a sorted listing or the groups of an aggregate.
pub(super) enum Gathered {
    InMemory(Frame),
    OnDisk(Frames),
}

/// One run of a query.
pub(super) struct Gathering<'a> {
    origin: &'a Origin,
    pub runner: Runner<'a>,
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
        Self { origin, runner: Runner::new(snapshot, &origin.table, query) }
    }

    /// The rows or groups of the result.
    pub fn result(&self) -> Result<Found> {
        let _span = tracing::debug_span!("query", table = self.origin.table.schema.def().name).entered();
        let bound = &self.origin.bound;
        if let Some(columns) = &bound.demand.listed {
            return self.rows(|| {
                SortedListing::new(
                    columns.clone(),
                    bound.row_order(),
                    bound.limit,
                    self.runner.use_indexes,
                    self.runner.thread_bytes,
                )
            });
        }
        let in_memory = self.fold(&|piece| bound.narrow(piece), Bound::join);
        if bound.needs_all_groups() {
            return self.with_series(in_memory?, Reach::OwnGroups);
        }
        or_spill(in_memory, || {
            let room = bound.room_to_spill(&self.runner.control);
            let mut sorter = bound.partial_sorter(&room);
            let reads = self.aggregate().spill(self.tasks()?, &self.runner.control, &mut sorter)?;
            Ok((Gathered::OnDisk(bound.sorted_groups(sorter, &room)?), reads))
        })
    }

    /// The partial of an aggregate, with all its keys.
    pub fn partial(&self) -> Result<Found> {
        let _span = tracing::debug_span!("query", table = self.origin.table.schema.def().name).entered();
        let join = |bound: &Bound, pieces| Ok(join_disjoint(pieces, bound.demand.keys.len(), &bound.states())?);
        let in_memory = self.fold(&Ok, join);
        if self.origin.bound.needs_all_groups() {
            return self.with_series(in_memory?, Reach::AllBuckets);
        }
        or_spill(in_memory, || {
            let bound = &self.origin.bound;
            let mut sorter = bound.partial_sorter(&Room::new(&self.runner.control, 1));
            let reads = self.aggregate().spill(self.tasks()?, &self.runner.control, &mut sorter)?;
            Ok((Gathered::OnDisk(Box::new(sorter.finish()?)), reads))
        })
    }

    fn with_series(&self, (mut partial, reads): (Frame, Vec<Reads>), reach: Reach) -> Result<Found> {
        self.runner.note(reads);
        if !self.origin.bound.series.is_empty() {
            partial = self.runner.add_series_totals(&self.origin.bound, partial, reach)?;
        }
        Ok((Gathered::InMemory(partial), self.runner.reads()))
    }

    /// What lets the aggregate stop early, if it is decided at one edge of time.
    fn goal(&self) -> Option<(Edge, Goal)> {
        let bound = &self.origin.bound;
        let Demand { keys, needs, .. } = &bound.demand;
        let time = self.origin.table.schema.time;
        if !bound.counted().is_empty() || !bound.series.is_empty() {
            return None;
        }
        let (first, direction) =
            bound.order.first().map_or((None, ASCENDING), |&(at, way)| (bound.outputs[at].1.places().pop(), way));
        if let Some(key) =
            first.filter(|&key| keys[key].buckets.is_some() && bound.limit < usize::MAX && bound.filling.is_none())
        {
            let edge = if direction.descending { Edge::Latest } else { Edge::Earliest };
            return Some((edge, Goal::Groups { key, count: bound.limit }));
        }
        let edge = needs.first()?.edge(time)?;
        // Leaving out combinations of several keys skips no block. It pays only where it spares whole rows.
        let pays = keys.len() <= 1 || matches!(needs[0].state, State::Row(_));
        let is_decided = needs.iter().all(|need| need.edge(time) == Some(edge));
        (pays && is_decided).then(|| (edge, Goal::EachKey { key_types: bound.key_types.clone(), sought: None }))
    }

    fn rows(&self, listing: impl Fn() -> SortedListing) -> Result<Found> {
        let first = listing();
        let mut tasks = self.tasks()?;
        first.arrange(&mut tasks.list);
        or_spill(execute::run(self.runner.pool, first, tasks, self.runner.control.clone()), || {
            let bound = &self.origin.bound;
            let mut sorter = bound.row_sorter(&bound.room_to_spill(&self.runner.control));
            let reads = listing().spill(self.tasks()?, &self.runner.control, &mut sorter)?;
            Ok((Gathered::OnDisk(Box::new(sorter.finish()?)), reads))
        })
    }

    /// Folds in memory, into pieces that go through `narrow` and then together through `join`.
    fn fold(&self, narrow: Narrow, join: fn(&Bound, Vec<Frame>) -> Result<Frame>) -> Result<(Frame, Vec<Reads>)> {
        let control = &self.runner.control;
        let (mut pieces, reads) = self.runner.fold(&self.origin.bound.demand, self.tasks()?, self.goal(), narrow)?;
        let _room = control.room_to_join(&mut pieces)?;
        let bound = self.origin.bound.clone();
        let rows = pieces.iter().map(|piece| piece.rows).sum();
        Ok((control.step(rows, move || join(&bound, pieces))?, reads))
    }

    fn tasks(&self) -> Result<Tasks> {
        self.origin.route.tasks(&self.origin.table, &self.origin.bound.demand)
    }

    fn aggregate(&self) -> Aggregate {
        self.runner.aggregate(&self.origin.bound.demand)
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
