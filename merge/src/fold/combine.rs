//! Folds partials again.

use std::time::Duration;

use furldb_codecs::kernels::gcd;
use furldb_codecs::{BLOCK_ROWS, Column, Lane, Layout, Result};

use super::{Expected, FoldPlan, Folder};
use crate::Frame;
use crate::key::KeyRange;
use crate::state::{Heap, Input, State, StatePlan};
use furldb_codecs::calendar::{Buckets, Grain};

/// The rows of partials are mostly groups of their own, but no hash table starts out larger than this.
const MOST_RESERVED: usize = 1 << 20;

/// One partial from many with the same number of `keys` and the same `states`.
pub fn combine(mut partials: Vec<Frame>, keys: usize, states: &[State]) -> Result<Frame> {
    partials.retain(|partial| partial.rows > 0);
    match partials.len() {
        0 => Ok(Frame::empty(keys + states.iter().flat_map(State::layouts).count())),
        1 => Ok(partials.swap_remove(0)),
        _ => fold_again(partials, keys, states),
    }
}

/// As [`combine`], for partials of which no two have a key in common.
pub fn join_disjoint(partials: Vec<Frame>, keys: usize, states: &[State]) -> Result<Frame> {
    if partials.len() <= 1 {
        return combine(partials, keys, states);
    }
    let layouts: Vec<_> = states.iter().flat_map(State::layouts).collect();
    let rows = partials.iter().map(|partial| partial.rows).sum();
    let join = |(at, parts): (usize, Vec<Column>)| match at.checked_sub(keys).map(|at| layouts[at]) {
        Some(Layout::Blobs) => Heap::copy_together(parts),
        _ => Column::concat(parts),
    };
    Ok(Frame {
        columns: Frame::by_column(partials, keys + layouts.len()).enumerate().map(join).collect::<Result<_>>()?,
        rows,
    })
}

/// As [`combine`], for partials that may have a key more than once.
pub fn fold_again(partials: Vec<Frame>, keys: usize, states: &[State]) -> Result<Frame> {
    if partials.iter().all(|partial| partial.rows == 0) {
        return combine(partials, keys, states);
    }
    let layouts: Vec<_> = states.iter().flat_map(State::layouts).collect();
    let rows = partials.iter().map(|partial| partial.rows).sum();
    let mut sources = Vec::new();
    for (at, parts) in Frame::by_column(partials, keys + layouts.len()).enumerate() {
        let is_blobs = at.checked_sub(keys).is_some_and(|at| layouts[at] == Layout::Blobs);
        sources.push(if is_blobs { Heap::join(parts) } else { (Column::concat(parts)?, Vec::new()) });
    }
    let mut next = keys;
    let feeds = states.iter().map(|&state| {
        let start = next;
        next += state.layouts().len();
        (state, true, start..next)
    });
    fold_columns(&sources, rows, &(0..keys).collect::<Vec<_>>(), feeds.collect())
}

/// Folds a partial by the columns at `keys`. The result has the `kept` states, each given with the position of its
/// first column, and then a count of the rows that are not null in each of the `counted` columns.
pub fn regroup(partial: &Frame, keys: &[usize], kept: &[(State, usize)], counted: &[usize]) -> Result<Frame> {
    let sources: Vec<_> = partial.columns.iter().map(|column| (column.clone(), Heap::of(column))).collect();
    let kept = kept.iter().map(|&(state, first)| (state, true, first..first + state.layouts().len()));
    let counted = counted.iter().map(|&column| (State::Count, false, column..column + 1));
    fold_columns(&sources, partial.rows, keys, kept.chain(counted).collect())
}

/// Buckets that every code of `key` is a start of. Counted in these, the times of a partial fit a dense array again.
fn common_step(key: &Column) -> Option<Buckets> {
    let mut step = 0;
    for code in key.codes.iter().take_while(|_| !key.has_nulls()) {
        step = gcd(code.unsigned_abs(), step);
        if step == 1 {
            return None;
        }
    }
    let buckets = Buckets::new(Grain::Every(Duration::from_micros(step)), None).ok();
    buckets.filter(|buckets| buckets.uniform() == Some((0, step as i64)))
}

/// Each feed is a state, whether its input is stored states, and the sources of that input.
fn fold_columns(
    sources: &[(Column, Vec<Heap>)],
    rows: usize,
    keys: &[usize],
    feeds: Vec<(State, bool, std::ops::Range<usize>)>,
) -> Result<Frame> {
    let input = |lane: usize| {
        let (column, heaps) = &sources[lane];
        Input { lane, range: KeyRange::of(column), words: column.words.clone(), heaps: heaps.clone() }
    };
    let states =
        feeds.into_iter().map(|(state, stored, lanes)| StatePlan::new(state, stored, lanes.map(input).collect(), None));
    let steps: Vec<_> = keys.iter().map(|&key| common_step(&sources[key].0)).collect();
    let expected = Expected { rows, adjacent: false, memory: usize::MAX };
    let plan = FoldPlan::new(
        keys.iter().zip(&steps).map(|(&key, step)| (input(key), step.as_ref())).collect(),
        states.collect::<Result<_>>()?,
        expected,
    );
    let plan = FoldPlan { reserve: rows.min(MOST_RESERVED), ..plan };
    let (mut folder, mut lanes) = (Folder::new(&plan)?, vec![Lane::default(); sources.len()]);
    for block in 0..rows.div_ceil(BLOCK_ROWS) {
        sources.iter().zip(&mut lanes).for_each(|((column, _), lane)| column.load(block, lane));
        folder.add(&lanes, (rows - block * BLOCK_ROWS).min(BLOCK_ROWS))?;
    }
    folder.take()
}
