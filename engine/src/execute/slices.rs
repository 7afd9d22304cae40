//! Aggregates with very many groups, a range of one key at a time.
//!
//! Threads take whole slices. Each reads only its own part of the key's dictionaries and, if segments are sorted by the
//! key, only its own blocks. A range of numbers may also be narrow enough for a dense array where the whole is not.

use std::sync::Arc;

use furldb_codecs::dictionary::Words;
use furldb_codecs::filter::{Predicate, Spans, Test, Values};
use furldb_codecs::{Column, ColumnId, Lane, ScanPlan, Segment};
use furldb_merge::Frame;
use furldb_merge::fold::{Folder, JointFold, combine};

use super::aggregate::Pieces;
use super::{Aggregate, Open, Pool, Reader, Work, in_parallel, run};
use crate::control::{Control, Reads};
use crate::error::Result;
use crate::plan::{Task, Tasks};

/// The rows of a slice where segments are sorted by the key, and each block is still read only once.
const SORTED_ROWS: usize = 128 << 10;
const MOST_SORTED: usize = 512;
/// The groups of a slice where they are not, and each slice reads every block.
const UNSORTED_GROUPS: usize = 512 << 10;
const MOST_UNSORTED: usize = 24;
/// The most slices with a dense array each that are still faster than partitions.
const MOST_DENSE: usize = 6;

/// A key to slice by.
pub(super) struct Axis {
    /// Whether nearly all rows are sorted by it.
    is_sorted: bool,
    distinct: usize,
    /// Its place among the keys.
    key: usize,
    sample: Column,
}

impl Pieces<'_> {
    /// How many slices to cut, if no other way is cheaper: segments are sorted by the key, or each slice is dense.
    pub fn cheap_slices(&self, axis: &Axis) -> Result<Option<usize>> {
        if axis.is_sorted {
            return Ok(Some((self.aggregate.weight() * self.tasks.rows() / SORTED_ROWS).min(MOST_SORTED)));
        }
        // Slices are cut by a sample, so they are not quite alike.
        let each = (self.aggregate.dense_bytes / 4 * 3).max(1);
        let whole = self.dense_fold(&self.tasks.list, 1, MOST_DENSE * each)?;
        Ok(whole.and_then(|whole| whole.fold.dense_bytes()).map(|bytes| bytes.div_ceil(each)))
    }

    /// How many slices to cut if each must read every block.
    pub fn slices_for(&self, groups_per_row: f64) -> usize {
        let rows = self.aggregate.weight() * self.tasks.rows();
        ((rows as f64 * groups_per_row) as usize / UNSORTED_GROUPS).min(MOST_UNSORTED)
    }

    /// A plan with one dense array for one of as many `slices` of `tasks`, if there is any.
    fn dense_fold(&self, tasks: &[Task], slices: usize, memory: usize) -> Result<Option<JointFold>> {
        let Some(largest) = tasks.iter().max_by_key(|task| task.row_count()) else { return Ok(None) };
        let segments = Task::segments(tasks)?;
        let sources: Vec<_> =
            segments.iter().zip(tasks).map(|(segment, task)| (&**segment, &*task.predicate)).collect();
        let rows = tasks.iter().map(Task::row_count).sum::<usize>() / slices;
        let joint = JointFold::new(&sources, rows, &self.aggregate.keys, &largest.feeds, memory)?;
        Ok(joint.filter(|joint| joint.fold.dense_bytes().is_some()))
    }

    pub fn by_slices(&self, axis: Axis, count: usize) -> Result<(Vec<Frame>, Vec<Reads>)> {
        let threads = self.pool.threads() + 1;
        let slices = cut(&self.aggregate, axis.key, axis.sample, count.max(1).next_multiple_of(threads))?;
        let count = slices.len();
        let held = parking_lot::Mutex::new(self.control.memory.reserve());
        let parts = in_parallel(threads, slices, |Test { nulls, values }| {
            let narrow = |task: &Task| {
                let slice = Predicate::column(task.keys[axis.key].value.clone(), nulls, values.clone());
                task.narrowed(slice)
            };
            let (partial, reads) = self.fold_slice(self.tasks.list.iter().map(narrow).collect(), count)?;
            Ok((self.keep(partial, &held, Frame::heap_bytes)?, reads))
        })?;
        let (partials, reads): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        Ok((partials, Reads::sum(reads)))
    }

    /// Folds one of as many `slices` on this thread. Segments that feed the states alike share a dense array.
    fn fold_slice(&self, list: Vec<Task>, slices: usize) -> Result<(Frame, Vec<Reads>)> {
        let tasks = |list| Tasks { list, sources: self.tasks.sources.clone() };
        let (mut partials, mut reads, mut apart) = (Vec::new(), Vec::new(), Vec::new());
        for alike in list.chunk_by(|left, right| left.feeds == right.feeds) {
            let Some(joint) = self.dense_fold(alike, slices, self.aggregate.dense_bytes)?.filter(|_| alike.len() > 1)
            else {
                apart.extend_from_slice(alike);
                continue;
            };
            let open = |task: &Task| {
                let use_indexes = self.aggregate.use_indexes;
                let scan = ScanPlan::with_outputs(task.rows()?, &joint.columns, &task.predicate, use_indexes)?;
                let blocks = scan.blocks();
                Ok(Open::new(task, scan, blocks, ()))
            };
            let work = Work::new(tasks(alike.to_vec()), self.control.clone());
            let (mut folder, mut reader) = (Folder::new(&joint.fold)?, Reader::default());
            while let Some(open) = work.next(open)? {
                while let Some(rows) = reader.next(&work, &open, |_| true)? {
                    folder.add(reader.lanes(), rows)?;
                }
            }
            partials.push(folder.take()?);
            reads.push(work.reads());
        }
        let (partial, read) = run(&Pool::new(0, 0), self.aggregate.clone(), tasks(apart), self.control.clone())?;
        partials.push(partial);
        reads.push(read);
        Ok((combine(partials, self.aggregate.keys.len(), &self.aggregate.states)?, Reads::sum(reads)))
    }

    /// The key that segments are sorted by, or else the one with the most values. `None` if no key is stored.
    pub fn axis(&self) -> Result<Option<Axis>> {
        let (tasks, rows) = (&self.tasks.list, self.tasks.rows());
        let mut best: Option<Axis> = None;
        let segments = Task::segments(tasks)?;
        for (at, key) in self.aggregate.keys.iter().enumerate() {
            let mut stored = Vec::new();
            for (task, segment) in tasks.iter().zip(&segments) {
                stored.extend(task.key_column(at)?.map(|column| (segment, column)));
            }
            if 2 * stored.iter().map(|(segment, _)| segment.rows()).sum::<usize>() < rows {
                continue;
            }
            let mut sample = sample(&stored, rows, self.control)?;
            key.buckets.iter().for_each(|buckets| buckets.floor_all(&mut sample.codes));
            let mut codes = Vec::new();
            sample.for_each_valid(|_, code| codes.push(code));
            codes.sort_unstable();
            let distinct = codes.chunk_by(i64::eq).count();
            let leads =
                |task: &Task, segment: &Segment| segment.order().first().is_some_and(|&it| task.keys[at].value == it);
            let unsorted = tasks.iter().zip(&segments).filter(|(task, segment)| !leads(task, segment));
            let unsorted: usize = unsorted.map(|(task, _)| task.row_count()).sum();
            let is_sorted = distinct >= MOST_UNSORTED && unsorted * MOST_SORTED < rows;
            if best.as_ref().is_none_or(|best| (best.is_sorted, best.distinct) < (is_sorted, distinct)) {
                best =
                    Some(Axis { is_sorted, distinct, key: at, sample: Column::from(codes).with_words(sample.words) });
            }
        }
        Ok(best)
    }
}

/// Some values from blocks that are spread evenly over the `rows` of all `columns`.
fn sample(columns: &[(&Arc<Segment>, ColumnId)], rows: usize, control: &Control) -> Result<Column> {
    // Strings are sampled more thinly, since each costs a page of a dictionary.
    let is_text =
        columns.iter().any(|&(segment, column)| segment.stats(column).is_some_and(|stats| stats.strings().0 > 0));
    let (step, each) = (rows / furldb_codecs::BLOCK_ROWS / MOST_SORTED + 1, if is_text { 1 } else { 4 });
    let (mut parts, mut lane) = (Vec::new(), Box::<Lane>::default());
    for &(segment, column) in columns {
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
    let _room = control.room_to_join_parts(&mut parts)?;
    Ok(Column::concat(parts)?)
}

/// About `count` tests of the key at this place, of which every row passes exactly one. `sample` ascends; for a time it
/// holds starts of buckets, so that none is cut through.
fn cut(aggregate: &Aggregate, key: usize, mut sample: Column, count: usize) -> Result<Vec<Test>> {
    let has_one_grain = aggregate.keys.iter().filter(|other| other.value == aggregate.keys[key].value).count() == 1;
    // Where numbers are rare, a slice also ends once it is wider than a dense array allows.
    let span = sample.bounds().filter(|_| sample.words.is_none()).map_or(u64::MAX, |(min, max)| max.abs_diff(min));
    let (mut places, mut start) = (Vec::new(), 0);
    for at in (1..sample.rows()).filter(|_| has_one_grain) {
        let is_wide = sample.codes[at].abs_diff(sample.codes[start]) > (span / count as u64).saturating_mul(2);
        if is_wide || at * count / sample.rows() > start * count / sample.rows() {
            places.push(at as u32);
            start = at;
        }
    }
    sample = sample.take(&places);
    sample.codes.dedup();
    let strings = sample.list_words()?;
    let slice = |at: usize| {
        let ends = (at.saturating_sub(1)..(at + 1).min(sample.rows())).map(|end| sample.codes[end]);
        let values = match sample.words {
            Some(_) => Values::Text(Spans::from_cuts(at == 0, ends.map(|end| strings.get(end as usize).to_vec()))),
            None => Values::Codes(Spans::from_cuts(at == 0, ends)),
        };
        Test { nulls: at == 0, values }
    };
    Ok((0..=sample.rows()).map(slice).collect())
}
