//! Compares a rollup with what its raw rows give, a *slice* of its keys at a time. A slice whose groups outgrow the
//! memory is cut in two.

use std::ops::ControlFlow;

use furldb_codecs::filter::{Predicate, Spans, Values};
use furldb_codecs::value::code_to_float;
use furldb_codecs::{Column, ColumnType, Layout, Strings};
use furldb_merge::fold::{Feed, GroupKey, StateFeed};
use furldb_merge::{Frame, State, Trace};

use crate::catalog::{HeldState, RollupPart, SourceId};
use crate::error::{Error, Result};
use crate::fold::Folding;
use crate::storage::manifest::{Entry, TableState};
use crate::timestamp::Timestamp;

/// Segments, and how to fold them into the rollup's groups.
struct Side<'a> {
    inputs: Vec<&'a Entry>,
    filter: Predicate,
    keys: Vec<GroupKey>,
    feeds: Vec<StateFeed>,
}

/// Two slices that make up one.
type Halves = [Predicate; 2];

/// Fails unless `part` holds, from the time `from`, what the raw segments that it covers give.
pub(super) fn compare(table: &TableState, part: RollupPart, from: i64, memory: usize) -> Result<()> {
    let raw = Side {
        inputs: table.covered_by(part.id).map(|entry| &**entry).collect(),
        filter: part.rollup.taken.clone(),
        keys: part.rollup.keys.clone(),
        feeds: part.raw_feeds().into_iter().chain(part.states.iter().flat_map(scale_of)).collect(),
    };
    let stored = Side {
        inputs: table.source(SourceId::Sidecar(part.id)).segments.iter().map(|entry| &**entry).collect(),
        filter: Predicate::TRUE,
        keys: raw.keys.iter().map(|key| GroupKey::of(key.value.clone())).collect(),
        feeds: part.stored_feeds(),
    };
    let mut slices = vec![table.during(Spans::starting_at(from))];
    while let Some(slice) = slices.pop() {
        let halves = match stored.fold(&slice, memory)? {
            ControlFlow::Break(halves) => halves,
            ControlFlow::Continue(stored) => match raw.fold(&slice, memory)? {
                ControlFlow::Break(halves) => halves,
                ControlFlow::Continue(expected) => {
                    compare_groups(part, stored, expected)?;
                    continue;
                }
            },
        };
        slices.extend(halves.map(|half| Predicate::all([slice.clone(), half])));
    }
    Ok(())
}

/// The type of the values of a state that depends on the order in which they were added.
fn rounded(state: State) -> Option<ColumnType> {
    match state {
        State::Sum(of @ ColumnType::Float64) | State::Moments(of) => Some(of),
        _ => None,
    }
}

/// For a state that is rounded, the count, least and greatest value, which bound its error.
fn scale_of(held: &HeldState) -> Vec<StateFeed> {
    let own = held.raw_feed();
    let Some(of) = rounded(own.state) else { return Vec::new() };
    let count = StateFeed { state: State::Count, feed: Feed::Rows(Vec::new()), ..own.clone() };
    vec![count, StateFeed { state: State::Min(of), ..own.clone() }, StateFeed { state: State::Max(of), ..own }]
}

impl Side<'_> {
    /// All groups of a slice in the order of their keys or, if they are too many, its halves.
    fn fold(&self, slice: &Predicate, memory: usize) -> Result<ControlFlow<Halves, Frame>> {
        let folding = Folding {
            predicate: &Predicate::all([self.filter.clone(), slice.clone()]),
            use_indexes: false,
            keys: &self.keys,
            feeds: &self.feeds,
            memory,
            dense_bytes: memory / 4,
            check: &|| Ok(()),
        };
        let cut_if_large = |groups: Frame| match self.halves(&groups) {
            Some(halves) if groups.heap_bytes() > memory / 2 => halves.map(ControlFlow::Break),
            _ => Ok(ControlFlow::Continue(groups)),
        };
        let groups = folding.run(self.inputs.iter().copied(), cut_if_large)?;
        Ok(groups.map_continue(|groups| groups.take(&groups.order_by_keys(self.keys.len()))))
    }

    /// Two conditions that each hold for some of `groups`, unless there is just one. The time is cut if it can be,
    /// because that skips whole segments.
    fn halves(&self, groups: &Frame) -> Option<Result<Halves>> {
        self.keys.iter().zip(&groups.columns).rev().find_map(|(key, column)| {
            let mut codes: Vec<_> = (0..groups.rows).map(|row| column.get(row)).collect();
            codes.sort_unstable();
            codes.dedup();
            let middle = codes.get(codes.len() / 2).copied().flatten().filter(|_| codes.len() > 1)?;
            let upper = match &column.words {
                Some(words) => {
                    words.select(&[middle as u32]).map(|word| Values::Text(Spans::starting_at(word.get(0).into())))
                }
                None => Ok(Values::Codes(Spans::starting_at(middle))),
            };
            let both = |upper: Values| {
                [
                    Predicate::column(key.value.clone(), false, upper.clone()),
                    Predicate::column(key.value.clone(), true, upper.complement()),
                ]
            };
            Some(upper.map(both).map_err(Error::from))
        })
    }
}

/// A value of a column: its string or blob, if it has these, or else its code.
fn value_at<'a>(column: &Column, words: &'a Strings, row: usize) -> Option<Result<&'a [u8], i64>> {
    column.get(row).map(|code| if words.is_empty() { Err(code) } else { Ok(words.get(code as usize)) })
}

/// How far each column of a rounded state can be from itself when the same values are added in another order.
fn tolerances(state: State, of: ColumnType, scale: &[Column], row: usize) -> [f64; 3] {
    let count = scale[0].get(row).unwrap_or(0) as f64;
    let size = |column: &Column| column.get(row).map_or(0.0, |code| of.to_float(code).abs());
    let largest = [size(&scale[1]), size(&scale[2])].into_iter().max_by(f64::total_cmp).unwrap_or(0.0);
    // The size comes first, so that where a sum can overflow, this does too.
    let slack = |size: f64| size * 16.0 * count * f64::EPSILON + f64::MIN_POSITIVE;
    match state {
        State::Moments(_) => [0.0, slack(largest), slack(largest * largest * count)],
        _ => [slack(largest * count); 3],
    }
}

fn compare_groups(part: RollupPart, mut stored: Frame, mut expected: Frame) -> Result<()> {
    if stored.rows != expected.rows {
        let (stored, expected) = (stored.rows, expected.rows);
        return Err(Error::Damaged(format!("it holds {stored} groups where the raw rows give {expected}")));
    }
    let keys = part.shape.order.len();
    let mut next_scale = part.shape.columns.len();
    // For each column of a rounded state: the state, the type of its values, its scale and the column's place in it.
    let mut rounding = vec![None; keys];
    for held @ HeldState { need, columns, .. } in part.states {
        let of = rounded(need.state);
        rounding.extend((0..columns.len()).map(|place| of.map(|of| (need.state, of, next_scale, place))));
        next_scale += scale_of(held).len();
    }
    // Whether a trace is tangled, and so its count and total, depends on the order of folds. Queries check its count.
    let depends_on_order = |id| part.traces().any(|held| held.columns[Trace::COUNT..].contains(&id));
    for (at, spec) in part.shape.columns.iter().enumerate().filter(|(_, spec)| !depends_on_order(spec.id)) {
        let words = (stored.columns[at].list_words()?, expected.columns[at].list_words()?);
        let agrees = |row: usize| {
            let left = value_at(&stored.columns[at], &words.0, row);
            match (left, value_at(&expected.columns[at], &words.1, row), rounding[at]) {
                (left, right, _) if left == right => true,
                (Some(Err(left)), Some(Err(right)), Some((state, of, scale, place)))
                    if spec.layout == Layout::Floats =>
                {
                    let tolerance = tolerances(state, of, &expected.columns[scale..], row)[place];
                    !tolerance.is_finite() || (code_to_float(left) - code_to_float(right)).abs() <= tolerance
                }
                _ => false,
            }
        };
        if let Some(row) = (0..stored.rows).find(|&row| !agrees(row)) {
            let start = part.rollup.timing.buckets().and_then(|_| expected.columns[keys - 1].get(row));
            let place = start.map(|start| format!(" in the bucket of {}", Timestamp::from_micros(start)));
            let (name, place) = (&spec.name, place.unwrap_or_default());
            return Err(Error::Damaged(format!("{name:?} differs from what the raw rows give{place}")));
        }
    }
    Ok(())
}
