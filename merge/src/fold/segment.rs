//! Plans the fold of the rows of one segment, or of several together.

use furldb_codecs::dictionary::Words;
use furldb_codecs::filter::Predicate;
use furldb_codecs::{ColumnId, LiveRows, Result, ScanPlan, Segment};

use super::{Expected, FoldPlan};
use crate::calendar::Buckets;
use crate::key::KeyRange;
use crate::state::{Heap, Input, State, StatePlan};

/// Something to group by.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupKey {
    /// The column.
    pub column: ColumnId,
    /// For the time column, the buckets to floor it to.
    pub buckets: Option<Buckets>,
}

/// Where a state gets its input.
#[derive(Clone, Debug, PartialEq)]
pub enum Feed {
    /// Events: no column for a count, time and value for first and last, otherwise the value.
    Rows(Vec<ColumnId>),
    /// The columns of the same state, as a partial has them.
    States(Vec<ColumnId>),
    /// Nowhere: it stays empty, because another source feeds it.
    Nothing,
}

/// A state and its input from one segment.
#[derive(Clone, Debug, PartialEq)]
pub struct StateFeed {
    /// The state.
    pub state: State,
    /// Its input.
    pub feed: Feed,
    /// Only rows that pass this feed it.
    pub filter: Predicate,
}

impl StateFeed {
    fn columns(&self) -> &[ColumnId] {
        match &self.feed {
            Feed::Nothing => &[],
            Feed::Rows(columns) | Feed::States(columns) => columns,
        }
    }

    fn plan(&self, inputs: Vec<Input>, condition: impl FnOnce() -> Result<Option<usize>>) -> Result<StatePlan> {
        match self.feed {
            Feed::Nothing => Ok(StatePlan::unfed(self.state)),
            _ => StatePlan::new(self.state, matches!(self.feed, Feed::States(_)), inputs, condition()?),
        }
    }
}

/// The plans to read and fold one segment.
pub struct SegmentFold {
    /// What to read.
    pub scan: ScanPlan,
    /// The blocks that may have rows.
    pub blocks: Vec<u32>,
    /// How to fold what was read.
    pub fold: FoldPlan,
}

/// One plan to fold several segments, so that a [`Folder`](super::Folder) keeps its groups from one to the next.
pub struct JointFold {
    /// The [outputs](ScanPlan::with_outputs) of each segment's scan.
    pub columns: Vec<ColumnId>,
    /// How to fold what was read.
    pub fold: FoldPlan,
}

pub(crate) fn range_in(segment: &Segment, column: ColumnId) -> KeyRange {
    let stats = segment.stats(column);
    KeyRange { bounds: stats.and_then(|stats| stats.bounds()), nullable: stats.is_none_or(|stats| stats.nulls() > 0) }
}

/// The part of the `range` of a column of numbers that rows which pass `predicate` can have.
fn narrowed(range: KeyRange, column: ColumnId, predicate: &Predicate) -> KeyRange {
    let within = |(min, max)| {
        let possible = predicate.possible_codes(column);
        possible.ranges_within(min, max).reduce(|all, next| (all.0, next.1))
    };
    KeyRange { bounds: range.bounds.and_then(within), ..range }
}

fn input(scan: &mut ScanPlan, column: ColumnId) -> Result<Input> {
    let (lane, segment) = (scan.output(column)?, scan.segment());
    let words = segment.dictionary(column)?.map(Words::Stored);
    Ok(Input { lane, range: range_in(segment, column), words, heaps: vec![Heap::Segment(segment.clone())] })
}

/// Whether the segment's order keeps rows with equal keys together: the keys are its leading columns, and only the
/// last of those is bucketed.
fn keys_are_adjacent(segment: &Segment, keys: &[GroupKey]) -> bool {
    segment.order().get(..keys.len()).is_some_and(|leading| {
        let is_key = |(at, column): (usize, &ColumnId)| {
            keys.iter().any(|key| key.column == *column && (key.buckets.is_none() || at + 1 == keys.len()))
        };
        leading.iter().enumerate().all(is_key)
    })
}

impl SegmentFold {
    /// Plans to fold the `rows` that pass `predicate`, in dense arrays of no more than `memory`. `None` if no row does.
    pub fn new(
        rows: LiveRows,
        predicate: &Predicate,
        use_indexes: bool,
        keys: &[GroupKey],
        states: &[StateFeed],
        memory: usize,
    ) -> Result<Option<Self>> {
        let mut scan = ScanPlan::new(rows, predicate, use_indexes)?;
        let blocks = scan.blocks();
        if blocks.is_empty() {
            return Ok(None);
        }
        let mut key_inputs = Vec::new();
        for key in keys {
            let mut input = input(&mut scan, key.column)?;
            if input.words.is_none() {
                input.range = narrowed(input.range, key.column, predicate);
            }
            key_inputs.push((input, key.buckets.as_ref()));
        }
        let mut plans = Vec::new();
        for state in states {
            let inputs = state.columns().iter().map(|&column| input(&mut scan, column)).collect::<Result<_>>()?;
            plans.push(state.plan(inputs, || scan.condition(&state.filter))?);
        }
        let most_rows = blocks.iter().map(|&block| scan.block_rows(block)).sum();
        let expected = Expected { rows: most_rows, adjacent: keys_are_adjacent(scan.segment(), keys), memory };
        Ok(Some(Self { fold: FoldPlan::new(key_inputs, plans, expected), scan, blocks }))
    }
}

impl JointFold {
    /// Plans to fold the rows of `sources` that pass their predicates, about `rows`, in no larger an array than `memory`.
    /// `None` if a state has a filter, or codes differ in meaning between segments, as those of strings and sketches do.
    pub fn new(
        sources: &[(&Segment, &Predicate)],
        rows: usize,
        keys: &[GroupKey],
        states: &[StateFeed],
        memory: usize,
    ) -> Result<Option<Self>> {
        let mut columns: Vec<_> = keys.iter().map(|key| key.column).collect();
        columns.extend(states.iter().flat_map(StateFeed::columns));
        columns.sort_unstable();
        columns.dedup();
        let has_strings = |segment: &Segment| {
            columns.iter().filter_map(|&column| segment.stats(column)).any(|stats| stats.strings().0 > 0)
        };
        if states.iter().any(|state| state.state.is_sketch() || state.filter != Predicate::TRUE)
            || sources.iter().any(|(segment, _)| has_strings(segment))
        {
            return Ok(None);
        }
        let input = |column: ColumnId| {
            let each = sources.iter().map(|(segment, passing)| narrowed(range_in(segment, column), column, passing));
            let (lane, range) =
                (columns.partition_point(|&id| id < column), each.fold(KeyRange::default(), KeyRange::union));
            Input { lane, range, words: None, heaps: Vec::new() }
        };
        let plan = |state: &StateFeed| state.plan(state.columns().iter().copied().map(input).collect(), || Ok(None));
        let keys = keys.iter().map(|key| (input(key.column), key.buckets.as_ref())).collect();
        let expected = Expected { rows, adjacent: false, memory };
        let fold = FoldPlan::new(keys, states.iter().map(plan).collect::<Result<_>>()?, expected);
        Ok(Some(Self { columns, fold }))
    }
}
