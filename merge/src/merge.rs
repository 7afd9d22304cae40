//! The streaming merge of sorted segments, which for rollups also folds equal keys.

use std::io::Write;

use furldb_codecs::dictionary::{self, Entries, Words};
use furldb_codecs::filter::Predicate;
use furldb_codecs::{
    BLOCK_ROWS, Column, ColumnId, Error, Layout, LiveRows, Result, ScanPlan, Scanner, SegmentWriter, Shape,
};

use crate::fold::{Expected, FoldPlan, Folder, range_in};
use crate::interleave::{Interleaver, Stream};
use crate::json::JsonMerge;
use crate::key::{KeyPacker, KeyRange};
use crate::state::{Heap, Input, State, StatePlan};

/// The rows that are folded at a time where each may be a sketch of many kilobytes.
const SKETCH_ROWS: usize = 128;

/// What to merge.
pub struct Merge<'a> {
    /// Segments that are all sorted as `shape` says. A column that one lacks is null there.
    pub inputs: &'a [LiveRows],
    /// Only rows that pass this are kept. The output has no trace of the others, not even in its dictionaries.
    pub keep: &'a Predicate,
    /// The output.
    pub shape: &'a Shape,
    /// For a rollup, the states whose columns follow its keys.
    pub states: Option<&'a [State]>,
}

impl Merge<'_> {
    /// Writes the merged rows. `proceed` is asked before each block; once it says no, the result is `false` and the
    /// output is to be thrown away.
    pub fn run(&self, writer: &mut SegmentWriter<impl Write>, proceed: impl Fn() -> bool) -> Result<bool> {
        let mut streams = Vec::new();
        for input in self.inputs {
            streams.push(Stream { plan: ScanPlan::new(input.clone(), self.keep, false)?, ordinals: Vec::new() });
        }
        let mut ranges = Vec::new();
        for (position, column) in self.shape.columns.iter().enumerate() {
            let each = self.inputs.iter().map(|input| range_in(&input.segment, column.id));
            let mut range = each.fold(KeyRange::default(), KeyRange::union);
            let mut maps = vec![Vec::new(); streams.len()];
            if column.layout == Layout::Text {
                let (mut count, mut is_stopped) = (0, false);
                let merged = self.merge_dictionaries(column.id, |string| {
                    count += 1;
                    is_stopped = count % BLOCK_ROWS as i64 == 0 && !proceed();
                    if is_stopped {
                        Err(Error::Invalid("stopped".into()))
                    } else {
                        writer.push_string(position, string)
                    }
                });
                if is_stopped {
                    return Ok(false);
                }
                maps = merged?;
                range.bounds = (count > 0).then_some((0, count - 1));
            }
            streams.iter_mut().zip(maps).for_each(|(stream, map)| stream.ordinals.push(map));
            ranges.push(range);
            if !proceed() {
                return Ok(false);
            }
        }
        let packer = KeyPacker::ascending(self.shape.order.iter().map(|&key| ranges[key]));
        let mut rows = Interleaver::new(self.shape, packer, streams)?;
        if let Some(states) = self.states {
            return self.fold(&mut rows, states, &ranges, writer, proceed);
        }
        while rows.advance(BLOCK_ROWS)? > 0 {
            rows.lanes()
                .iter()
                .enumerate()
                .try_for_each(|(position, lane)| writer.push_block(position, lane.codes(), lane.valid))?;
            if !proceed() {
                return Ok(false);
            }
        }
        let origins = rows.origins.take();
        drop(rows);
        origins.map_or(Ok(true), |origins| self.merge_fields(&origins, writer, &proceed))
    }

    /// Writes the fields of the JSON columns. `origins` has the input of each row that was written.
    fn merge_fields(
        &self,
        origins: &[u16],
        writer: &mut SegmentWriter<impl Write>,
        proceed: &dyn Fn() -> bool,
    ) -> Result<bool> {
        let plans = self.inputs.iter().map(|input| ScanPlan::new(input.clone(), self.keep, false));
        let plans = plans.collect::<Result<Vec<_>>>()?;
        for position in (0..self.shape.columns.len()).filter(|&at| self.shape.columns[at].layout == Layout::Json) {
            if !JsonMerge::new(position, &plans, origins, writer, proceed)?.run(writer)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn merge_dictionaries(&self, column: ColumnId, emit: impl FnMut(&[u8]) -> Result<()>) -> Result<Vec<Vec<u32>>> {
        let mut inputs = Vec::new();
        for input in self.inputs {
            let words =
                input.segment.dictionary(column)?.map_or_else(|| Words::Listed(Default::default()), Words::Stored);
            let mut plan = ScanPlan::new(input.clone(), self.keep, false)?;
            let used =
                if plan.keeps_every_row() { None } else { Some(used_ordinals(&mut plan, column, words.count())?) };
            inputs.push((words, used));
        }
        let entries: Vec<_> = inputs.iter().map(|(words, used)| Entries { words, used: used.as_deref() }).collect();
        dictionary::merge(&entries, emit)
    }

    fn fold(
        &self,
        rows: &mut Interleaver,
        states: &[State],
        ranges: &[KeyRange],
        writer: &mut SegmentWriter<impl Write>,
        proceed: impl Fn() -> bool,
    ) -> Result<bool> {
        let heaps: Vec<_> = self.inputs.iter().map(|input| Heap::Segment(input.segment.clone())).collect();
        let mut inputs =
            ranges.iter().enumerate().map(|(lane, &range)| Input { lane, range, words: None, heaps: heaps.clone() });
        let keys = inputs.by_ref().take(self.shape.order.len()).map(|input| (input, None)).collect();
        let plans = states
            .iter()
            .map(|&state| StatePlan::new(state, true, inputs.by_ref().take(state.layouts().len()).collect(), None));
        let plan = FoldPlan::new(keys, plans.collect::<Result<_>>()?, Expected { rows: 0, adjacent: true, memory: 0 });
        let mut folder = Folder::new(&plan)?;
        // Each input has a key once, so the room that is left holds the last key's rows from all of them.
        let wanted = if states.iter().any(State::is_sketch) {
            SKETCH_ROWS
        } else {
            BLOCK_ROWS - self.inputs.len().min(BLOCK_ROWS / 2)
        };
        let mut unwritten = vec![Column::default(); ranges.len()];
        loop {
            let count = rows.advance(wanted)?;
            if count > 0 {
                folder.add(rows.lanes(), count)?;
            }
            for (position, (mut folded, unwritten)) in
                folder.take()?.columns.into_iter().zip(&mut unwritten).enumerate()
            {
                if self.shape.columns[position].layout == Layout::Blobs {
                    writer.place_blobs(position, &mut folded)?;
                }
                unwritten.append(&folded);
                if unwritten.rows() >= BLOCK_ROWS || (count == 0 && unwritten.rows() > 0) {
                    let full = std::mem::take(unwritten);
                    let (codes, valid) = full.block(0);
                    writer.push_block(position, codes, valid)?;
                    full.blocks().skip(1).for_each(|(codes, valid)| unwritten.push_block(codes, valid));
                }
            }
            if count == 0 || !proceed() {
                return Ok(count == 0);
            }
        }
    }
}

/// Which of a column's `count` strings the rows of `plan` use.
fn used_ordinals(plan: &mut ScanPlan, column: ColumnId, count: usize) -> Result<Vec<bool>> {
    let (slot, mut scanner, mut used) = (plan.output(&column.into())?, Scanner::default(), vec![false; count]);
    for block in plan.blocks() {
        let rows = scanner.read(plan, block)?;
        let lane = &scanner.lanes()[slot];
        for row in (0..rows).filter(|&row| lane.valid.is_none_or(|valid| valid.get(row))) {
            if let Some(used) = used.get_mut(lane.codes()[row] as usize) {
                *used = true;
            }
        }
    }
    Ok(used)
}
