//! Aggregates with very many groups, a range of one key at a time.
//!
//! Hash tables that outgrow the cache are slow, and so is folding one thread's into another's. Reading a column again is
//! cheap. So once an aggregate shows that it has many groups, it starts over as several smaller ones, whose groups are
//! disjoint. Threads take whole slices, and keep of each only the groups that can be in the result.

use std::sync::{Arc, OnceLock};

use furldb_codecs::dictionary::Words;
use furldb_codecs::filter::{Predicate, Spans, Values};
use furldb_codecs::{Column, ColumnId, Lane};
use furldb_merge::{Frame, fold};

use super::{Aggregate, Control, Pool, Reads, in_parallel, run};
use crate::Result;
use crate::plan::{Task, Tasks};

/// The rows of a slice where segments are sorted by the key, and each block is still read only once.
const SORTED_ROWS: usize = 128 << 10;
const MOST_SORTED: usize = 512;
/// The groups of a slice where they are not, and each slice reads every block.
const UNSORTED_GROUPS: usize = 512 << 10;
const MOST_UNSORTED: usize = 24;
/// Above this many groups for each row, hashing a segment's rows only to hash them again with the others' is wasted.
const BARELY_FOLDS: f64 = 0.8;

/// Runs `aggregate`. `thin` may drop groups, which are then complete, from a partial that has only some of them.
pub(crate) fn run_aggregate(
    pool: &Pool,
    aggregate: Aggregate,
    tasks: Tasks,
    control: &Control,
    thin: impl Fn(Frame) -> Result<Frame> + Sync,
) -> Result<(Frame, Vec<Reads>)> {
    let rows = aggregate.weight() * tasks.list.iter().map(|task| task.rows.count()).sum::<usize>();
    if aggregate.keys.is_empty() || rows < UNSORTED_GROUPS {
        return run(pool, aggregate, tasks, control.part(1));
    }
    let crowding = Arc::new(OnceLock::new());
    let whole =
        run(pool, Aggregate { crowding: Some(crowding.clone()), ..aggregate.clone() }, tasks.clone(), control.part(1));
    let Some(&groups_per_row) = crowding.get() else { return whole };

    let (threads, (column, is_sorted, sample)) = (pool.threads() + 1, choose_key(&aggregate, &tasks.list)?);
    let count = match is_sorted {
        true => (rows / SORTED_ROWS).min(MOST_SORTED),
        false => ((rows as f64 * groups_per_row) as usize / UNSORTED_GROUPS).min(MOST_UNSORTED),
    };
    let slices = cut(&aggregate, column, sample, count.max(1).next_multiple_of(threads))?;
    let aggregate = Aggregate { folds_later: groups_per_row > BARELY_FOLDS, ..aggregate };
    let held = parking_lot::Mutex::new(0);
    let parts = in_parallel(threads, slices, |slice| {
        let narrow = |task: &Task| Task {
            predicate: Predicate::all([(*task.predicate).clone(), slice.clone()]).into(),
            ..task.clone()
        };
        let tasks = Tasks { list: tasks.list.iter().map(narrow).collect(), sources: tasks.sources.clone() };
        let (partial, reads) = run(&Pool::new(0), aggregate.clone(), tasks, control.part(threads))?;
        let (partial, mut held) = (thin(partial)?, held.lock());
        let bytes = *held + partial.heap_bytes();
        control.account(&mut held, bytes).map(|()| (partial, reads))
    })?;
    let (partials, reads): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    let reads = reads.into_iter().reduce(|all, part| all.iter().zip(&part).map(|(all, part)| all.plus(part)).collect());
    Ok((fold::join_disjoint(partials, aggregate.keys.len(), &aggregate.states)?, reads.unwrap_or_default()))
}

/// The key to slice by, whether nearly all rows are sorted by it, and a sample of its values.
fn choose_key(aggregate: &Aggregate, tasks: &[Task]) -> Result<(ColumnId, bool, Column)> {
    let rows = |is_counted: &dyn Fn(&Task) -> bool| {
        tasks.iter().filter(|task| is_counted(task)).map(|task| task.rows.count()).sum::<usize>()
    };
    let mut best: Option<((bool, usize), ColumnId, Column)> = None;
    for key in &aggregate.keys {
        let mut sample = sample(tasks, key.column, rows(&|_| true))?;
        key.buckets.iter().for_each(|buckets| buckets.floor_all(&mut sample.codes));
        let mut codes = Vec::new();
        sample.for_each_valid(|_, code| codes.push(code));
        codes.sort_unstable();
        let distinct = codes.chunk_by(i64::eq).count();
        let unsorted = rows(&|task| task.rows.segment.order().first() != Some(&key.column));
        let is_sorted = distinct >= MOST_UNSORTED && unsorted * MOST_SORTED < rows(&|_| true);
        if best.as_ref().is_none_or(|(merit, ..)| *merit < (is_sorted, distinct)) {
            best = Some(((is_sorted, distinct), key.column, Column::from(codes).with_words(sample.words)));
        }
    }
    Ok(best.map_or((ColumnId(0), false, Column::default()), |((is_sorted, _), column, sample)| {
        (column, is_sorted, sample)
    }))
}

/// Some values of `column` from blocks that are spread evenly over the `rows` of all `tasks`.
fn sample(tasks: &[Task], column: ColumnId, rows: usize) -> Result<Column> {
    // Strings are sampled more thinly, since each costs a page of a dictionary.
    let is_text = tasks.iter().any(|task| task.rows.segment.stats(column).is_some_and(|stats| stats.strings().0 > 0));
    let (step, each) = (rows / furldb_codecs::BLOCK_ROWS / MOST_SORTED + 1, if is_text { 1 } else { 4 });
    let (mut parts, mut lane) = (Vec::new(), Box::<Lane>::default());
    for segment in tasks.iter().map(|task| &task.rows.segment) {
        let Some(reader) = segment.column(column)? else { continue };
        let mut part = Column::default().with_words(segment.dictionary(column)?.map(Words::Stored));
        for block in (step / 2..segment.blocks()).step_by(step) {
            reader.read(block, None, &mut lane)?;
            let rows = (0..each).map(|at| (block * 31 + at * 257) % lane.codes().len());
            rows.filter(|&row| lane.valid.is_none_or(|valid| valid.get(row)))
                .for_each(|row| part.push(Some(lane.codes()[row])));
        }
        parts.push(part);
    }
    Ok(Column::concat(parts)?)
}

/// At most `count` conditions on `column`, of which every row meets exactly one. `sample` ascends; for a time it
/// holds starts of buckets, so that none is cut through.
fn cut(aggregate: &Aggregate, column: ColumnId, mut sample: Column, count: usize) -> Result<Vec<Predicate>> {
    let has_one_grain = aggregate.keys.iter().filter(|key| key.column == column).count() == 1;
    let places: Vec<_> = (1..count)
        .filter(|_| has_one_grain && sample.rows() > 0)
        .map(|at| (at * sample.rows() / count) as u32)
        .collect();
    sample = sample.take(&places);
    sample.codes.dedup();
    let strings = sample.list_words()?;
    let slice = |at: usize| {
        let ends = (at.saturating_sub(1)..(at + 1).min(sample.rows())).map(|end| sample.codes[end]);
        let values = match sample.words {
            Some(_) => Values::Text(Spans::from_cuts(at == 0, ends.map(|end| strings.get(end as usize).to_vec()))),
            None => Values::Codes(Spans::from_cuts(at == 0, ends)),
        };
        Predicate::column(column, at == 0, values)
    };
    Ok((0..=sample.rows()).map(slice).collect())
}
