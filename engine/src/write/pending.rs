//! One transaction's rows for one table: those still in memory, and the segments that the others have become.

use std::ops::Range;
use std::sync::Arc;

use furldb_codecs::filter::Predicate;
use furldb_merge::Buffer;

use crate::catalog::{Schema, SidecarId};
use crate::engine::Engine;
use crate::rows::import::{Incoming, KnownStrings};
use crate::rows::rules::{Cell, Rules};
use crate::storage::manifest::{Entry, TableId, TableState};
use crate::{Rejection, Result, Value, limits};

/// A segment of this many rows is rolled up at once. A smaller one waits for the merge that first takes it.
const ROLL_UP_ROWS: usize = 64 << 10;

/// A new raw segment, with those that the sidecars which cover it made of it.
pub(super) struct Flushed {
    pub raw: Entry,
    pub derived: Vec<(SidecarId, Entry)>,
}

pub(super) struct Pending {
    pub table: TableId,
    /// As it was when the first row came.
    pub schema: Arc<Schema>,
    /// Nothing keeps rows before this time.
    pub horizon: i64,
    pub buffer: Buffer,
    known: KnownStrings,
    pub flushed: Vec<Flushed>,
    pub rows: u64,
    pub too_old: u64,
}

impl Pending {
    pub fn new(table: &TableState, now: i64) -> Self {
        let (schema, horizon) = (table.schema.clone(), table.earliest_horizon(now));
        let (buffer, known) = (Buffer::new(schema.shape.columns.len()), KnownStrings::default());
        Self { table: table.id, schema, horizon, buffer, known, flushed: Vec::new(), rows: 0, too_old: 0 }
    }

    /// The memory that the rows in the buffer need until they are written.
    pub fn bytes(&self) -> usize {
        self.buffer.rows() * Buffer::row_bytes(self.buffer.columns.len()) + self.buffer.string_bytes()
    }

    /// `budget` is the most memory that the buffer could get.
    pub fn push_batch(&mut self, batch: &Incoming, rows: Range<usize>, budget: usize) {
        // Growing step by step copies, and leaves the old pages with the allocator. Room that is never used costs nothing.
        if self.buffer.rows() >= ROLL_UP_ROWS {
            self.buffer
                .make_room_for((budget / Buffer::row_bytes(self.buffer.columns.len())).min(limits::SEGMENT_ROWS));
        }
        batch.copy(rows.clone(), &mut self.buffer, &mut self.known);
        self.count_last(rows.len());
    }

    /// Adds a row with a value for each column, or else nothing.
    pub fn push_row(&mut self, values: &[Value], now: i64) -> Result<(), Rejection> {
        let def = self.schema.def();
        let mut cells = Vec::with_capacity(values.len());
        for (column, value) in def.columns.iter().zip(values) {
            let rejection = |reason| Rejection { row: self.rows as usize, column: column.name.clone(), reason };
            cells.push(Rules::new(def, column, now).cell(value).map_err(rejection)?);
        }
        for (column, cell) in self.buffer.columns.iter_mut().zip(cells) {
            column.values.push(match cell {
                Cell::Null => None,
                Cell::Code(code) => Some(code),
                Cell::Bytes(bytes) => Some(column.interner.intern(bytes).into()),
            });
        }
        self.count_last(1);
        Ok(())
    }

    fn count_last(&mut self, rows: usize) {
        self.rows += rows as u64;
        if let Some(&time) = self.schema.shape.order.last().filter(|_| self.horizon > i64::MIN) {
            let times = &self.buffer.columns[time].values.codes;
            self.too_old += times[times.len() - rows..].iter().filter(|&&time| time < self.horizon).count() as u64;
        }
    }

    /// Returns once the files of the last flush are durable.
    pub fn wait_for_sync(&self) -> Result<()> {
        let mut entries = self
            .flushed
            .last()
            .into_iter()
            .flat_map(|last| last.derived.iter().map(|(_, entry)| entry).chain([&last.raw]));
        entries.try_for_each(|entry| entry.file.wait_for_sync())
    }

    /// Turns the rows in the buffer into a segment. Unless `keep_memory` is set, the buffer's memory is freed.
    pub fn flush(&mut self, engine: &Engine, keep_memory: bool) -> Result<()> {
        let (schema, rows) = (&*self.schema, self.buffer.rows());
        if rows == 0 {
            return Ok(());
        }
        let _span = tracing::debug_span!("flush", table = schema.def().name, rows).entered();
        self.known = KnownStrings::default();
        let raw = engine.write_segment(schema, &schema.shape, rows, |writer| {
            Ok(self.buffer.drain_into(&schema.shape.order, writer)?)
        })?;
        if !keep_memory {
            self.buffer = Buffer::new(self.buffer.columns.len());
        }
        let Some(mut raw) = raw else { return Ok(()) };
        let mut derived = Vec::new();
        // With an event key, it is not known before the commit which rows count.
        if rows >= ROLL_UP_ROWS && schema.def().event_key.is_none() {
            for sidecar in &schema.sidecars {
                derived.extend(
                    engine
                        .derive(schema, sidecar, &[raw.rows_once()?], &Predicate::TRUE)?
                        .into_iter()
                        .map(|entry| (sidecar.id, entry)),
                );
                raw.covered_by.push(sidecar.id);
            }
        }
        // One flush at a time is left syncing, so a slow disk holds the writer back.
        self.wait_for_sync()?;
        self.flushed.push(Flushed { raw, derived });
        Ok(())
    }
}
