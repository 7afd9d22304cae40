//! Aggregates that only the rows nearest to one edge of time decide. They read inward from that edge, a growing window
//! at a time, and stop as soon as the rest cannot change them.

use furldb_codecs::calendar::Buckets;
use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{Column, ColumnId, ColumnType};
use furldb_merge::fold::{combine, fold_again};
use furldb_merge::{Edge, Frame, State};

use super::{Aggregate, Pool};
use crate::catalog::RowSet;
use crate::control::{Control, Reads, WORKING_BYTES};
use crate::error::Result;
use crate::plan::{Task, Tasks};
use crate::storage::manifest::Entry;

/// About the rows of the first window. Each reaches [`GROWTH`] times as many as the one before.
const FIRST_ROWS: f64 = 16_384.0;
const GROWTH: f64 = 8.0;
/// With more keys than this, leaving them out costs more than reading their rows.
const MOST_KEYS: usize = 64 << 10;

/// When a walk has read enough.
pub(crate) enum Goal {
    /// Each state has a time as its first column, and only rows nearer to the edge than that can change it.
    EachKey {
        key_types: Vec<ColumnType>,
        /// The keys that are wanted, unless that is all there are. Others may be found too.
        sought: Option<Frame>,
    },
    /// The key at this place is a bucket, and only so many of the groups nearest to the edge are wanted.
    Groups { key: usize, count: usize },
}

pub(crate) struct Walk<'a> {
    /// Neither it nor the tasks' predicates can fail.
    pub aggregate: Aggregate,
    pub tasks: Tasks,
    pub time: ColumnId,
    /// The times that the tasks' predicates allow.
    pub times: Spans<i64>,
    pub edge: Edge,
    pub goal: Goal,
    pub pool: &'a Pool,
    pub control: &'a Control,
}

/// The keys that are still of interest.
enum Rest {
    Nothing,
    All,
    Only(RowSet),
    Except(RowSet),
}

/// A guess at the rows that a segment has from `time` on. Half of them lie on each side of its middle.
fn rows_from(entry: &Entry, time: i64) -> f64 {
    let share = |first: i64, last: i64| {
        ((last as f64 - time as f64 + 1.0) / (last as f64 - first as f64 + 1.0)).clamp(0.0, 1.0)
    };
    let middle = entry.middle.clamp(entry.times.0, entry.times.1.max(entry.times.0));
    entry.size.rows as f64 * (share(entry.times.0, middle) + share(middle, entry.times.1)) / 2.0
}

impl Walk<'_> {
    /// The partial of the groups that the goal asks for, and perhaps of others.
    pub fn run(&self) -> Result<(Frame, Vec<Reads>)> {
        let (keys, states) = (self.aggregate.keys.len(), &self.aggregate.states);
        let mut held = self.control.memory.reserve();
        let mut found = combine(Vec::new(), keys, states)?;
        let mut reads = Vec::new();
        let mut read = Spans::constant(false);
        let mut rest = self.rest(&found, &read)?;
        let mut rows = FIRST_ROWS;
        loop {
            let has_many_keys = matches!(self.goal, Goal::EachKey { .. }) && found.rows > MOST_KEYS;
            let reached = if has_many_keys { Spans::constant(true) } else { self.window(rows).or(&read) };
            let tasks = self.tasks_between(&read, &reached, &rest)?;
            let (mut pieces, pass) = self.aggregate.clone().run(self.pool, tasks, self.control, &Ok)?;
            reads.push(pass);
            pieces.push(found);
            held.try_resize(WORKING_BYTES * pieces.iter().map(Frame::heap_bytes).sum::<usize>())?;
            found = combine(pieces, keys, states)?;
            read = reached;
            rest = self.rest(&found, &read)?;
            if matches!(rest, Rest::Nothing) {
                return Ok((found, Reads::sum(reads)));
            }
            rows *= GROWTH;
        }
    }

    /// The times from the edge up to where about so many `rows` lie between.
    fn window(&self, rows: f64) -> Spans<i64> {
        let entries = || self.tasks.list.iter().filter(|task| task.timing.has_time()).map(|task| &*task.entry);
        let first = entries().map(|entry| entry.times.0).min().unwrap_or(0);
        let last = entries().map(|entry| entry.times.1).max().unwrap_or(0);
        let Some((first, last)) = self.times.ranges_within(first, last).reduce(|all, next| (all.0, next.1)) else {
            return Spans::constant(true);
        };
        let from = |time: i64| entries().map(|entry| rows_from(entry, time)).sum::<f64>();
        let (all, after) = (from(first), from(last.saturating_add(1)));
        if all - after <= 4.0 * rows {
            return Spans::constant(true);
        }
        let wanted = if self.edge == Edge::Latest { after + rows } else { all - rows };
        let (mut low, mut high) = (first, last);
        while high.abs_diff(low) > 1 {
            let middle = low.midpoint(high);
            if from(middle) >= wanted { low = middle } else { high = middle }
        }
        match (self.edge, self.bucket_reach(first, last)) {
            (Edge::Latest, None) => Spans::range(low, i64::MAX),
            (Edge::Earliest, None) => Spans::range(i64::MIN, high),
            (Edge::Latest, Some((buckets, reach))) => Spans::range(buckets.floor(low.min(reach)), i64::MAX),
            (Edge::Earliest, Some((buckets, reach))) => Spans::range(i64::MIN, buckets.next(high.max(reach))),
        }
    }

    /// For a goal of groups, their buckets, and a time in the nearest bucket that can be the last one wanted.
    fn bucket_reach(&self, first: i64, last: i64) -> Option<(&Buckets, i64)> {
        let Goal::Groups { key, count } = self.goal else { return None };
        let buckets = self.aggregate.keys[key].buckets.as_ref()?;
        let further = if self.aggregate.keys.len() == 1 { count.saturating_sub(1).min(1 << 32) } else { 0 };
        let length = buckets.typical_micros().saturating_mul(further as i64);
        Some((
            buckets,
            if self.edge == Edge::Latest { last.saturating_sub(length) } else { first.saturating_add(length) },
        ))
    }

    /// The tasks that make the times which are `read` grow to those `reached`. A rollup gives whole buckets.
    fn tasks_between(&self, read: &Spans<i64>, reached: &Spans<i64>, rest: &Rest) -> Result<Tasks> {
        let mut list = Vec::new();
        for task in &self.tasks.list {
            let whole = |times: &Spans<i64>| match times.ranges().next() {
                Some((first, last)) => Spans::range(task.timing.floor(first), task.timing.ceil(last.saturating_add(1))),
                None => Spans::constant(false),
            };
            let times = whole(reached).minus(&whole(read));
            if !task.entry.touches(&times) {
                continue;
            }
            let in_time = if task.timing.has_time() { Predicate::codes(self.time, times) } else { Predicate::TRUE };
            list.push(task.narrowed(Predicate::all([in_time, rest.predicate(task)?])));
        }
        Ok(Tasks { list, sources: self.tasks.sources.clone() })
    }

    /// What is left to find, once the rows of the times that are `read` have given the groups `found`.
    fn rest(&self, found: &Frame, read: &Spans<i64>) -> Result<Rest> {
        let (key_types, sought) = match &self.goal {
            _ if read.as_constant() == Some(true) => return Ok(Rest::Nothing),
            Goal::Groups { count, .. } => return Ok(if found.rows >= *count { Rest::Nothing } else { Rest::All }),
            Goal::EachKey { key_types, sought } => (key_types.clone(), sought),
        };
        let settled = self.settled(found, read);
        Ok(match sought {
            Some(sought) => match without(sought, settled)? {
                missing if missing.rows == 0 => Rest::Nothing,
                missing if missing.rows > MOST_KEYS => Rest::All,
                missing => Rest::Only(RowSet::new(missing, key_types)?),
            },
            None if settled.rows == 0 || settled.rows > MOST_KEYS => Rest::All,
            None if key_types.is_empty() => Rest::Nothing,
            None => Rest::Except(RowSet::new(settled, key_types)?),
        })
    }

    /// The keys of the groups that no other row can change.
    fn settled(&self, found: &Frame, read: &Spans<i64>) -> Frame {
        let keys = self.aggregate.keys.len();
        let mut times = Vec::new();
        let mut place = keys;
        for state in &self.aggregate.states {
            times.push(&found.columns[place]);
            place += state.layouts().len();
        }
        let is_settled = |row| times.iter().all(|times| times.get(row).is_some_and(|time| read.contains(&time)));
        found.select(0..keys).filter(is_settled)
    }
}

impl Rest {
    fn predicate(&self, task: &Task) -> Result<Predicate> {
        let keys = || Vec::from_iter(task.keys.iter().map(|key| key.value.clone()));
        Ok(match self {
            Self::Nothing => Predicate::FALSE,
            Self::All => Predicate::TRUE,
            Self::Only(set) => set.may_hold(&keys())?,
            Self::Except(set) => set.holds(&keys())?.complement(),
        })
    }
}

/// The different rows of `all` that `some` lacks.
pub(crate) fn without(all: &Frame, mut some: Frame) -> Result<Frame> {
    let keys = all.columns.len();
    let mut all = all.clone();
    all.columns.push(Column::from(vec![0; all.rows]));
    some.columns.push(Column::from(vec![1; some.rows]));
    let mut both = fold_again(vec![all, some], keys, &[State::Count])?;
    let counts = both.columns.pop().unwrap_or_default();
    Ok(both.filter(|row| counts.codes[row] == 0))
}
