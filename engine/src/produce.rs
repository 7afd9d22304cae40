//! Makes new segments: any one, and those that a sidecar derives from others.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use furldb_codecs::filter::Predicate;
use furldb_codecs::{ScanPlan, Scanner, SegmentWriter, Shape};
use furldb_merge::fold::{self, Folder, SegmentFold, StateFeed};
use furldb_merge::policy::Size;
use furldb_merge::{Buffer, Collector, Frame, Sorter};

use crate::catalog::{Schema, Sidecar};
use crate::engine::Engine;
use crate::storage::manifest::Entry;
use crate::storage::{SegmentId, SegmentSink};
use crate::{Result, limits};

/// A segment of more rows gets a file even if it is small, since one commit may have very many such segments.
const MOST_INLINE_ROWS: usize = 64 << 10;
/// What was read of a segment keeps it mapped until it is folded with the others.
pub(crate) const MOST_PARTIALS: usize = 1 << 10;

impl Engine {
    /// The segment of about `rows` that `fill` writes, unless that turns out empty. It is covered by nothing, and its
    /// file goes with it unless it is committed.
    pub fn write_segment(
        &self,
        schema: &Schema,
        shape: &Shape,
        rows: usize,
        fill: impl FnOnce(&mut SegmentWriter<SegmentSink>) -> Result<()>,
    ) -> Result<Option<Entry>> {
        let (id, folder) = (SegmentId(self.store.fresh_id()), &self.store.folder);
        let may_inline = rows <= MOST_INLINE_ROWS && folder.inline_bytes.load(Relaxed) < self.options.inline_bytes();
        let mut writer = SegmentWriter::new(SegmentSink::new(folder.clone(), id, may_inline), id.0, shape, rows)?;
        fill(&mut writer)?;
        let file = Arc::new(writer.finish()?.finish()?);
        let segment = file.segment()?;
        let strings = segment.columns().map(|column| column.strings());
        let (strings, string_bytes) = strings.fold((0, 0), |all, (count, bytes)| (all.0 + count as u64, all.1 + bytes));
        Ok((segment.rows() > 0).then_some(Entry {
            id,
            inline: file.inline().is_some(),
            bytes: segment.stored().len() as u64,
            size: Size { rows: segment.rows() as u64, strings, string_bytes },
            times: segment.stats(schema.time).and_then(|time| time.bounds()).unwrap_or((i64::MIN, i64::MAX)),
            middle: segment.reopen()?.column(schema.time)?.map_or(0, |time| time.typical_code()),
            covered_by: Vec::new(),
            deleted: None,
            index_revision: schema.numbered.index_revision,
            file,
        }))
    }

    /// The raw segment of the rows in `buffer`, unless it has none. It is emptied, or after a failure left as it was.
    pub fn write_buffer(&self, schema: &Schema, buffer: &mut Buffer) -> Result<Option<Entry>> {
        let shape = &schema.shape;
        if buffer.rows() == 0 {
            return Ok(None);
        }
        let raw =
            self.write_segment(schema, shape, buffer.rows(), |writer| Ok(buffer.write_into(&shape.order, writer)?));
        if raw.is_ok() {
            buffer.clear()
        } else {
            buffer.keep()
        }
        raw
    }

    /// The segments that `sidecar` makes of those `raw` rows that pass `only`.
    pub fn derive(&self, schema: &Schema, sidecar: &Sidecar, raw: &[&Entry], only: &Predicate) -> Result<Vec<Entry>> {
        if !sidecar.folds {
            return self.copy_rows(schema, sidecar, raw, only);
        }
        let feeds: Vec<_> = sidecar.states.iter().map(|(need, _)| need.feed_from_rows()).collect();
        self.roll_up(schema, sidecar, raw, &Predicate::all([sidecar.filter.clone(), only.clone()]), &feeds)
    }

    /// Folds the `inputs` that pass `predicate` into segments of `rollup`: one for each time that memory fills.
    pub fn roll_up(
        &self,
        schema: &Schema,
        rollup: &Sidecar,
        inputs: &[&Entry],
        predicate: &Predicate,
        feeds: &[StateFeed],
    ) -> Result<Vec<Entry>> {
        let (keys, states, memory) = (rollup.keys(schema.time), rollup.state_kinds(), self.options.fold_bytes());
        let (mut entries, mut partials, mut scanner) = (Vec::new(), Vec::new(), Scanner::default());
        let times = predicate.possible_codes(schema.time);
        let mut write = |partials: &mut Vec<Frame>| {
            let folded = fold::combine(std::mem::take(partials), keys.len(), &states)?;
            if folded.rows > 0 {
                entries.extend(self.write_segment(schema, &rollup.shape, folded.rows, |writer| {
                    let order = folded.order_by_keys(keys.len());
                    Ok(folded
                        .columns
                        .into_iter()
                        .enumerate()
                        .try_for_each(|(at, column)| writer.write_column(at, column.take(&order)))?)
                })?);
            }
            Result::<()>::Ok(())
        };
        for input in inputs.iter().filter(|input| input.touches(&times)) {
            if partials.len() >= MOST_PARTIALS {
                write(&mut partials)?;
            }
            let Some(plan) = SegmentFold::new(input.rows_once()?, predicate, true, &keys, feeds, memory / 2)? else {
                continue;
            };
            let mut folder = Folder::new(&plan.fold)?;
            let held = partials.iter().map(Frame::heap_bytes).sum::<usize>();
            let mut room = memory.saturating_sub(held);
            for &block in &plan.blocks {
                self.check_open()?;
                folder.read(&mut scanner, &plan.scan, block)?;
                if folder.heap_bytes() > room {
                    partials.push(folder.take());
                    write(&mut partials)?;
                    room = memory;
                }
            }
            partials.push(folder.take());
        }
        write(&mut partials)?;
        Ok(entries)
    }

    /// Sorts the columns of a covering index, a bounded run at a time.
    fn copy_rows(&self, schema: &Schema, index: &Sidecar, raw: &[&Entry], only: &Predicate) -> Result<Vec<Entry>> {
        let (shape, mut entries, mut runs) = (&index.shape, Vec::new(), Vec::new());
        let columns: Vec<_> = shape.columns.iter().map(|column| column.id).collect();
        let most_rows = (2 * self.options.fold_bytes() / Buffer::row_bytes(columns.len())).min(limits::SEGMENT_ROWS);
        let (mut scanner, mut sorter) = (Scanner::default(), Sorter::default());
        let times = only.possible_codes(schema.time);
        let mut write = |runs: &mut Vec<Frame>| {
            let mut frame = Frame::concat(std::mem::take(runs), columns.len())?;
            if frame.rows > 0 {
                entries.extend(self.write_segment(schema, shape, frame.rows, |writer| {
                    frame
                        .columns
                        .iter_mut()
                        .enumerate()
                        .try_for_each(|(at, column)| writer.place_strings(at, column))?;
                    Ok(sorter.write(&frame.columns.iter().collect::<Vec<_>>(), &shape.order, writer)?)
                })?);
            }
            Result::<()>::Ok(())
        };
        for input in raw.iter().filter(|input| input.touches(&times)) {
            if runs.len() >= MOST_PARTIALS {
                write(&mut runs)?;
            }
            let mut plan = ScanPlan::new(input.rows_once()?, only, true)?;
            let collector = Collector::new(&mut plan, &columns)?;
            runs.push(collector.empty());
            for block in plan.blocks() {
                self.check_open()?;
                let (rows, last) = (scanner.read(&plan, block)?, runs.len() - 1);
                collector.push(scanner.lanes(), rows, &mut runs[last]);
                if runs.iter().map(|run| run.rows).sum::<usize>() >= most_rows {
                    write(&mut runs)?;
                    runs.push(collector.empty());
                }
            }
        }
        write(&mut runs)?;
        Ok(entries)
    }
}
