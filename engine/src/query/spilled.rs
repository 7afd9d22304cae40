//! Aggregates and sorted listings that do not fit in memory, as chains of [sorters](crate::spill).
//!
//! An aggregate's partials are sorted and folded by all their keys. Distinct values are then counted by a second
//! sorter, and an order by anything but the keys takes a third.

use std::sync::Arc;

use furldb_merge::{Frame, State};

use super::ASCENDING;
use super::bind::Bound;
use super::distinct::Counted;
use crate::control::Control;
use crate::error::Result;
use crate::spill::{Arrangement, Merge, Room, Sorter};

/// The rows or groups of a result, in frames that follow each other in its order.
pub(super) type Frames = Box<dyn Iterator<Item = Result<Frame>> + Send + Sync>;

fn by_keys(keys: usize, states: Vec<State>, limit: usize) -> Arrangement {
    Arrangement { keys, states, folds: true, order: (0..keys).map(|key| (key, ASCENDING)).collect(), limit }
}

impl Bound {
    /// The memory for all the sorters of this query that hold rows at the same time.
    pub fn room_to_spill(&self, control: &Control) -> Arc<Room> {
        let counters = match self.counted().len() {
            0 => 0,
            _ if self.counts_add_up() => 1,
            counts => 1 + counts,
        };
        let is_sorted_again = self.demand.listed.is_none() && !self.order.is_empty();
        Room::new(control, 1 + counters.max(is_sorted_again.into()))
    }

    /// The sorter for a listing's rows.
    pub fn row_sorter(&self, room: &Arc<Room>) -> Sorter {
        let keys = self.demand.listed.as_ref().map_or(0, Vec::len);
        Sorter::new(
            Arrangement { keys, states: Vec::new(), folds: false, order: self.row_order(), limit: self.limit },
            room,
        )
    }

    /// The sorter for an aggregate's partials.
    pub fn partial_sorter(&self, room: &Arc<Room>) -> Sorter {
        Sorter::new(by_keys(self.demand.keys.len(), self.states(), usize::MAX), room)
    }

    /// The groups of the result, from the [sorter of partials](Self::partial_sorter).
    pub fn sorted_groups(&self, partials: Sorter, room: &Arc<Room>) -> Result<Frames> {
        let mut groups = partials.finish()?;
        if !self.counted().is_empty() {
            groups = self.count_sorted(groups, room)?;
        }
        if self.order.is_empty() {
            return Ok(Box::new(groups.limited(self.limit)));
        }
        let empty = self.empty_frame();
        let order = self
            .sort_keys(&empty, &self.read(&empty)?)?
            .into_iter()
            .map(|(_, direction)| direction)
            .enumerate()
            .collect::<Vec<_>>();
        // What the groups are sorted by goes in front of them for as long as they are sorted.
        let added = order.len();
        let keys = added + self.groups;
        let arrangement = Arrangement { keys, states: self.counted_states(), folds: false, order, limit: self.limit };
        let mut sorter = Sorter::new(arrangement, room);
        for frame in groups {
            let mut frame = frame?;
            let read = self.read(&frame)?;
            let front: Vec<_> = self.sort_keys(&frame, &read)?.into_iter().map(|(column, _)| column.clone()).collect();
            frame.columns.splice(..0, front);
            sorter.push(frame)?;
        }
        Ok(Box::new(sorter.finish()?.map(move |frame| {
            let mut frame = frame?;
            frame.columns.drain(..added);
            Ok(frame)
        })))
    }

    /// Does what [`Self::count_distinct`] does.
    fn count_sorted(&self, partials: Merge, room: &Arc<Room>) -> Result<Merge> {
        let mut groups = Sorter::new(by_keys(self.groups, self.counted_states(), usize::MAX), room);
        if self.counts_add_up() {
            for partial in partials {
                groups.push(self.count_distinct(partial?)?)?;
            }
            return groups.finish();
        }
        let sorter = |count: Counted| {
            let passed = Vec::from_iter(count.passing.map(|need| self.demand.needs[need].state));
            Sorter::new(by_keys(self.groups + 1, passed, usize::MAX), room)
        };
        let mut pairs: Vec<_> = self.counted().into_iter().map(sorter).collect();
        for partial in partials {
            let partial = partial?;
            groups.push(self.uncounted_part(&partial)?)?;
            for (at, sorter) in pairs.iter_mut().enumerate() {
                sorter.push(self.pairs(&partial, at)?)?;
            }
        }
        for (at, sorter) in pairs.into_iter().enumerate() {
            for frame in sorter.finish()? {
                groups.push(self.counted_part(&frame?, at)?)?;
            }
        }
        groups.finish()
    }
}
