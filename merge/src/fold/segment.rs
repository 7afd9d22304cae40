//! Plans the fold of the rows of one segment, or of several together.

use furldb_codecs::calendar::{Buckets, MAX_TIME, MIN_TIME};
use furldb_codecs::filter::Predicate;
use furldb_codecs::{ColumnId, Expression, LiveRows, Result, ScanPlan, Segment};

use super::{Expected, FoldPlan};
use crate::key::KeyRange;
use crate::state::{Heap, Input, State, StatePlan};

/// Something to group by.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupKey {
    /// A column, or another expression.
    pub value: Expression,
    /// For the time column, the buckets to floor it to.
    pub buckets: Option<Buckets>,
}

impl GroupKey {
    /// Groups by the value as it is.
    pub fn of(value: impl Into<Expression>) -> Self {
        Self { value: value.into(), buckets: None }
    }
}

/// Where a state gets its input.
#[derive(Clone, Debug, PartialEq)]
pub enum Feed {
    /// Events: nothing for a count, the value for most, and otherwise as the [`State`] says. A decimal that passes 64 bits
    /// comes as its halves: the low one first for a sum, and the high one for an extreme.
    Rows(Vec<Expression>),
    /// The columns of the same state, as a partial has them.
    States(Vec<Expression>),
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
    /// How a source that has nothing for `state` feeds it.
    pub fn nothing(state: State) -> Self {
        Self { state, feed: Feed::Nothing, filter: Predicate::TRUE }
    }

    /// What it reads, its filter aside.
    pub fn inputs(&self) -> &[Expression] {
        match &self.feed {
            Feed::Nothing => &[],
            Feed::Rows(inputs) | Feed::States(inputs) => inputs,
        }
    }

    /// The same for a rollup, which takes a row on which something fails as best it can, and marks it.
    pub fn tolerant(&self) -> Self {
        let inputs = self.inputs().iter().map(Expression::or_null).collect();
        let feed = match self.feed {
            Feed::Rows(_) => Feed::Rows(inputs),
            Feed::States(_) => Feed::States(inputs),
            Feed::Nothing => Feed::Nothing,
        };
        Self { state: self.state, feed, filter: self.filter.or_failing() }
    }

    fn plan(&self, inputs: Vec<Input>, condition: Option<usize>) -> Result<StatePlan> {
        let stored = matches!(self.feed, Feed::States(_));
        let mut required = inputs.iter().take(self.state.required_inputs(stored));
        if self.feed == Feed::Nothing || required.any(|input| input.range.bounds.is_none()) {
            return Ok(StatePlan::unfed(self.state));
        }
        StatePlan::new(self.state, stored, inputs, condition)
    }
}

/// The plans to read and fold one segment.
pub struct SegmentFold {
    /// What to read. It may leave a [rest](ScanPlan::rest), which needs a fold of its own.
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

fn input(scan: &mut ScanPlan, value: &Expression, condition: Option<usize>) -> Result<Input> {
    let lane = scan.output_where(value, condition)?;
    let bounds = scan.bounds(lane);
    let range = KeyRange { bounds: bounds.narrow_codes(), nullable: bounds.nullable || bounds.fallible };
    Ok(Input { lane, range, words: scan.words(lane)?, heaps: vec![Heap::Segment(scan.segment().clone())] })
}

/// The input of a key, and the buckets to floor it to. Those of any column are numbered, so that an array can hold them.
fn key_input<'k>(
    scan: &mut ScanPlan,
    key: &'k GroupKey,
    predicate: &Predicate,
) -> Result<(Input, Option<&'k Buckets>)> {
    let has_usual_times =
        |column| range_in(scan.segment(), column).bounds.is_some_and(|(min, max)| MIN_TIME <= min && max <= MAX_TIME);
    let (value, buckets) = match key.value.as_bucket() {
        Some((times, buckets)) if times.as_column().is_some_and(has_usual_times) => (times, Some(buckets)),
        _ => (&key.value, key.buckets.as_ref()),
    };
    let mut input = input(scan, value, None)?;
    if let (Some(column), None) = (value.as_column(), &input.words) {
        input.range = narrowed(input.range, column, predicate);
    }
    Ok((input, buckets))
}

/// Whether the segment's order keeps rows with equal keys together: the keys are its leading columns, and only the
/// last of those is bucketed.
fn keys_are_adjacent(segment: &Segment, keys: &[GroupKey]) -> bool {
    segment.order().get(..keys.len()).is_some_and(|leading| {
        let is_key = |(at, column): (usize, &ColumnId)| {
            keys.iter().any(|key| key.value == *column && (key.buckets.is_none() || at + 1 == keys.len()))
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
        scan.limit_texts(memory);
        let key_inputs = keys.iter().map(|key| key_input(&mut scan, key, predicate)).collect::<Result<_>>()?;
        let mut plans = Vec::new();
        for state in states {
            let condition = scan.condition(&state.filter)?;
            let inputs = state.inputs().iter().map(|value| input(&mut scan, value, condition));
            plans.push(state.plan(inputs.collect::<Result<_>>()?, condition)?);
        }
        let most_rows = blocks.iter().map(|&block| scan.block_rows(block)).sum();
        let expected = Expected { rows: most_rows, adjacent: keys_are_adjacent(scan.segment(), keys), memory };
        Ok(Some(Self { fold: FoldPlan::new(key_inputs, plans, expected), scan, blocks }))
    }
}

impl JointFold {
    /// Plans to fold the rows of `sources` that pass their predicates, about `rows`, in no larger an array than `memory`.
    /// `None` if anything is computed or filtered for a state, or codes differ in meaning between segments, as those of
    /// strings and sketches do.
    pub fn new(
        sources: &[(&Segment, &Predicate)],
        rows: usize,
        keys: &[GroupKey],
        states: &[StateFeed],
        memory: usize,
    ) -> Result<Option<Self>> {
        let values = keys.iter().map(|key| &key.value).chain(states.iter().flat_map(StateFeed::inputs));
        let Some(mut columns) = values.map(Expression::as_column).collect::<Option<Vec<_>>>() else { return Ok(None) };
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
        let input = |value: &Expression| {
            let lane = columns.iter().position(|&column| *value == column).unwrap_or_default();
            let column = columns[lane];
            let each = sources.iter().map(|(segment, passing)| narrowed(range_in(segment, column), column, passing));
            Input { lane, range: each.fold(KeyRange::default(), KeyRange::union), words: None, heaps: Vec::new() }
        };
        let plan = |state: &StateFeed| state.plan(state.inputs().iter().map(input).collect(), None);
        let keys = keys.iter().map(|key| (input(&key.value), key.buckets.as_ref())).collect();
        let expected = Expected { rows, adjacent: false, memory };
        let fold = FoldPlan::new(keys, states.iter().map(plan).collect::<Result<_>>()?, expected);
        Ok(Some(Self { columns, fold }))
    }
}
