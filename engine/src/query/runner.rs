//! Runs the aggregates of one query within its limits: its own, and those that it needs on the way.

use furldb_codecs::ColumnType;
use furldb_merge::fold::join_disjoint;
use furldb_merge::{Edge, Frame};
use parking_lot::Mutex;

use super::{Query, Snapshot};
use crate::control::{Control, Reads, WORKING_BYTES};
use crate::error::Result;
use crate::execute::{Aggregate, Goal, Narrow, Pool, Walk};
use crate::plan::{Demand, Route, Tasks};
use crate::storage::manifest::TableState;

/// The most memory for one thread's dense array of groups.
const DENSE_BYTES: usize = 16 << 20;
/// Fewer rows than this are read sooner than a thread starts, or than they are read in several passes.
const FEW_ROWS: usize = 64 << 10;

pub(super) struct Runner<'a> {
    pub table: &'a TableState,
    pub now: i64,
    pub pool: &'a Pool,
    pub control: Control,
    pub use_indexes: bool,
    /// The most memory for one thread's dense array of groups, and for the texts of each expression that it computes.
    pub thread_bytes: usize,
    passes: Mutex<Vec<Vec<Reads>>>,
}

impl<'a> Runner<'a> {
    pub fn new(snapshot: &'a Snapshot, table: &'a TableState, query: &Query) -> Self {
        Self {
            table,
            now: snapshot.now,
            pool: &snapshot.engine.pool,
            control: query.control(),
            use_indexes: query.use_indexes,
            thread_bytes: DENSE_BYTES.min(query.memory_limit / 2 / WORKING_BYTES / snapshot.engine.options.threads),
            passes: Mutex::default(),
        }
    }

    /// Notes what one pass has read.
    pub fn note(&self, reads: Vec<Reads>) {
        self.passes.lock().push(reads);
    }

    /// What the passes that were noted have read together.
    pub fn reads(&self) -> Vec<Reads> {
        Reads::sum(self.passes.lock().clone())
    }

    pub fn threads_for(&self, tasks: &Tasks) -> usize {
        if tasks.rows() < FEW_ROWS { 1 } else { self.pool.threads() + 1 }
    }

    pub fn aggregate(&self, demand: &Demand) -> Aggregate {
        let states = demand.needs.iter().map(|need| need.state).collect();
        Aggregate::new(demand.keys.clone(), states, self.use_indexes, self.thread_bytes)
    }

    /// Partials that have no group in common, each through `narrow`. With a goal, it may stop once that is reached.
    pub fn fold(
        &self,
        demand: &Demand,
        tasks: Tasks,
        goal: Option<(Edge, Goal)>,
        narrow: Narrow,
    ) -> Result<(Vec<Frame>, Vec<Reads>)> {
        let time = self.table.schema.time;
        let aggregate = self.aggregate(demand);
        let has_time_in_keys =
            || demand.keys.iter().any(|key| key.value.find_column(&|column| column == time).is_some());
        // Whether a query fails must not depend on where it stops.
        let can_fail = || {
            let mut values =
                demand.keys.iter().map(|key| &key.value).chain(demand.needs.iter().flat_map(|need| &need.inputs));
            values.any(|value| value.can_fail())
                || demand.predicate.can_fail()
                || demand.needs.iter().any(|need| need.filter.can_fail())
        };
        match goal {
            Some((edge, goal))
                if tasks.rows() >= FEW_ROWS
                    && !can_fail()
                    && (matches!(goal, Goal::Groups { .. }) || !has_time_in_keys()) =>
            {
                let times = demand.predicate.possible_codes(time);
                let walk = Walk { aggregate, tasks, time, times, edge, goal, pool: self.pool, control: &self.control };
                let (partial, reads) = walk.run()?;
                Ok((vec![narrow(partial)?], reads))
            }
            _ => aggregate.run(self.pool, tasks, &self.control, narrow),
        }
    }

    /// The partial of a `demand` whose states are all decided at `edge`. It has at least the keys that are `sought`.
    pub fn nearest(
        &self,
        demand: &Demand,
        edge: Edge,
        key_types: Vec<ColumnType>,
        sought: Option<Frame>,
    ) -> Result<Frame> {
        let states = self.aggregate(demand).states;
        if sought.as_ref().is_some_and(|sought| sought.rows == 0) {
            return Ok(join_disjoint(Vec::new(), demand.keys.len(), &states)?);
        }
        let tasks = Route::plan(self.table, demand, self.now)?.tasks(self.table, demand)?;
        let (pieces, reads) = self.fold(demand, tasks, Some((edge, Goal::EachKey { key_types, sought })), &Ok)?;
        self.note(reads);
        Ok(join_disjoint(pieces, demand.keys.len(), &states)?)
    }
}
