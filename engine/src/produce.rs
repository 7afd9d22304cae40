//! Makes new segments: any one, and those that a sidecar derives from others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{LiveRows, ScanPlan, Scanner, SegmentWriter, Shape};
use furldb_merge::fold::{GroupKey, StateFeed};
use furldb_merge::policy::Size;
use furldb_merge::{Buffer, Collector, Frame, Merge, Sorter};
use roaring::RoaringBitmap;

use crate::catalog::{RollupPart, Schema, Sidecar, SourceId};
use crate::control::Cancel;
use crate::error::{Error, Result};
use crate::fold::{Folding, MOST_PARTIALS};
use crate::limits;
use crate::options::Options;
use crate::storage::manifest::Entry;
use crate::storage::{SegmentId, SegmentSink, Store};

/// A segment of more rows gets a file even if it is small, since one commit may have very many such segments.
const MOST_INLINE_ROWS: usize = 64 << 10;

/// This many blocks are read between two looks at whether to stop.
const BLOCKS_AT_ONCE: usize = 4;

/// Where segments are written, and what stops that.
pub(crate) struct Producer<'a> {
    pub store: &'a Store,
    pub options: &'a Options,
    pub is_closing: &'a AtomicBool,
    pub cancel: Option<&'a Cancel>,
}

impl Producer<'_> {
    /// Long work calls this between blocks, so that neither closing nor a caller who has cancelled waits for it.
    pub fn check_open(&self) -> Result<()> {
        let is_stopped = self.is_closing.load(Relaxed) || self.cancel.is_some_and(Cancel::is_cancelled);
        if is_stopped { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// The numbers of the live rows of a segment that pass `predicate`.
    pub fn rows_passing(&self, entry: &Entry, predicate: &Predicate) -> Result<RoaringBitmap> {
        let plan = ScanPlan::new(entry.rows()?, predicate, true)?;
        let mut rows = RoaringBitmap::new();
        for blocks in plan.blocks().chunks(BLOCKS_AT_ONCE) {
            self.check_open()?;
            rows |= plan.row_numbers_in(blocks)?;
        }
        rows.optimize();
        Ok(rows)
    }

    /// The same for a predicate that only rows of these `times` can pass. Other segments are not opened.
    pub fn rows_within(&self, entry: &Entry, predicate: &Predicate, times: &Spans<i64>) -> Result<RoaringBitmap> {
        if entry.touches(times) { self.rows_passing(entry, predicate) } else { Ok(RoaringBitmap::new()) }
    }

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
        let held = folder.inline_bytes.load(Relaxed);
        let may_inline = rows <= MOST_INLINE_ROWS && held < self.options.inline_bytes();
        let inline_bytes = if may_inline { self.store.current().most_inline_bytes().saturating_sub(held) } else { 0 };
        let mut writer = SegmentWriter::new(SegmentSink::new(folder.clone(), id, inline_bytes), id.0, shape, rows)?;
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

    /// The segment of those rows of `inputs`, which are of `source`, that pass `keep`: about `rows`. A rollup's are folded.
    pub fn merge(
        &self,
        schema: &Schema,
        source: SourceId,
        inputs: &[LiveRows],
        keep: &Predicate,
        rows: usize,
    ) -> Result<Option<Entry>> {
        let shape = schema.shape_of(source);
        let states = schema.part_of(source).map(RollupPart::state_kinds);
        self.write_segment(schema, shape, rows, |writer| {
            let merge = Merge { inputs, keep, shape, states: states.as_deref() };
            if merge.run(writer, || self.check_open().is_ok())? { Ok(()) } else { Err(Error::Cancelled) }
        })
    }

    /// The segments that `sidecar` makes of those `raw` rows that pass `only`.
    pub fn derive(&self, schema: &Schema, sidecar: Sidecar, raw: &[&Entry], only: &Predicate) -> Result<Vec<Entry>> {
        match sidecar.part {
            Some(part) => self.roll_up_raw(schema, part, raw, only),
            None => self.copy_rows(schema, sidecar.shape, raw, only),
        }
    }

    /// As [`Self::derive`], for a part of a rollup.
    pub fn roll_up_raw(
        &self,
        schema: &Schema,
        part: RollupPart,
        raw: &[&Entry],
        only: &Predicate,
    ) -> Result<Vec<Entry>> {
        let predicate = Predicate::all([part.rollup.taken.clone(), only.clone()]);
        self.roll_up(schema, part, raw, &predicate, &part.rollup.keys, &part.raw_feeds())
    }

    /// Folds the `inputs` that pass `predicate` into segments of `part`: one for each time that memory fills.
    pub fn roll_up(
        &self,
        schema: &Schema,
        part: RollupPart,
        inputs: &[&Entry],
        predicate: &Predicate,
        keys: &[GroupKey],
        feeds: &[StateFeed],
    ) -> Result<Vec<Entry>> {
        let memory = self.options.fold_bytes();
        let check = || self.check_open();
        let folding =
            Folding { predicate, use_indexes: true, keys, feeds, memory, dense_bytes: memory / 2, check: &check };
        self.write_groups(schema, part, inputs, &folding)
    }

    /// As [`Self::roll_up_raw`], into one segment, whatever memory that takes.
    pub fn roll_up_at_once(&self, schema: &Schema, part: RollupPart, raw: &[&Entry]) -> Result<Vec<Entry>> {
        let folding = Folding {
            predicate: &part.rollup.taken,
            use_indexes: true,
            keys: &part.rollup.keys,
            feeds: &part.raw_feeds(),
            memory: usize::MAX,
            dense_bytes: self.options.fold_bytes() / 2,
            check: &|| self.check_open(),
        };
        self.write_groups(schema, part, raw, &folding)
    }

    fn write_groups(
        &self,
        schema: &Schema,
        part: RollupPart,
        inputs: &[&Entry],
        folding: &Folding,
    ) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut write = |groups: Frame| {
            if groups.rows > 0 {
                entries.extend(self.write_segment(schema, part.shape, groups.rows, |writer| {
                    let order = groups.order_by_keys(folding.keys.len());
                    for (at, column) in groups.columns.into_iter().enumerate() {
                        writer.write_column(at, column.take(&order))?;
                    }
                    Ok(())
                })?);
            }
            Ok(Frame::default())
        };
        let times = folding.predicate.possible_codes(schema.time);
        let rest = folding.run_through(inputs.iter().copied().filter(|input| input.touches(&times)), &mut write)?;
        write(rest)?;
        Ok(entries)
    }

    /// Sorts the columns of a covering index into its `shape`, a bounded run at a time.
    fn copy_rows(&self, schema: &Schema, shape: &Shape, raw: &[&Entry], only: &Predicate) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut runs = Vec::new();
        let columns: Vec<_> = shape.columns.iter().map(|column| column.id.into()).collect();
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
