//! Plans the fold of one segment's rows.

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

/// The plans to read and fold one segment.
pub struct SegmentFold {
    /// What to read.
    pub scan: ScanPlan,
    /// The blocks that may have rows.
    pub blocks: Vec<u32>,
    /// How to fold what was read.
    pub fold: FoldPlan,
}

pub(crate) fn range_in(segment: &Segment, column: ColumnId) -> KeyRange {
    let stats = segment.stats(column);
    KeyRange { bounds: stats.and_then(|stats| stats.bounds()), nullable: stats.is_none_or(|stats| stats.nulls() > 0) }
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
            if let Some((min, max)) = input.range.bounds.filter(|_| input.words.is_none()) {
                let possible = predicate.possible_codes(key.column);
                input.range.bounds =
                    possible.ranges_within(min, max).reduce(|all, next| (all.0, next.1)).or(Some((min, min)));
            }
            key_inputs.push((input, key.buckets.as_ref()));
        }
        let mut plans = Vec::new();
        for StateFeed { state, feed, filter } in states {
            plans.push(match feed {
                Feed::Nothing => StatePlan::unfed(*state),
                Feed::Rows(columns) | Feed::States(columns) => {
                    let inputs = columns.iter().map(|&column| input(&mut scan, column)).collect::<Result<_>>()?;
                    StatePlan::new(*state, matches!(feed, Feed::States(_)), inputs, scan.condition(filter)?)?
                }
            });
        }
        let most_rows = blocks.iter().map(|&block| scan.block_rows(block)).sum();
        let expected = Expected { rows: most_rows, adjacent: keys_are_adjacent(scan.segment(), keys), memory };
        Ok(Some(Self { fold: FoldPlan::new(key_inputs, plans, expected), scan, blocks }))
    }
}
