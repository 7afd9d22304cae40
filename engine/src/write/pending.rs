//! One transaction's rows for one table: those still in memory, and the segments that the others have become.

use std::ops::Range;
use std::sync::Arc;

use furldb_codecs::filter::Predicate;
use furldb_codecs::json::Json;
use furldb_codecs::{ColumnId, Value};
use furldb_merge::Buffer;
use roaring::RoaringBitmap;

use super::primary_key::Arrival;
use crate::catalog::{Schema, SidecarId};
use crate::error::{Rejection, Result, invalid};
use crate::limits;
use crate::produce::Producer;
use crate::rows::closed::ClosedTimes;
use crate::rows::import::{Incoming, KnownStrings};
use crate::rows::rules::{Cell, Rules};
use crate::storage::manifest::{Entry, TableId, TableState};

/// A segment of this many rows is rolled up at once. A smaller one waits for the merge that first takes it.
const ROLL_UP_ROWS: usize = 64 << 10;

/// The most room that is set aside for one column's strings, since a budget may be more than the machine has.
const STRING_ROOM: usize = 1 << 30;

/// A new raw segment, with those that the sidecars which cover it made of it.
#[derive(Clone)]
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
    /// No query sees rows before this time, by the present reading of the clock.
    seen_from: i64,
    pub closed: ClosedTimes,
    /// The places of the columns that this process has [declared](crate::Database::evolve), in the order declared.
    pub declared: Vec<usize>,
    pub buffer: Buffer,
    known: KnownStrings,
    pub flushed: Vec<Flushed>,
    pub rows: u64,
    pub too_old: u64,
    pub in_doubt: u64,
    /// Whether the rows that it takes now replace those with the same primary key.
    pub upserts: bool,
}

pub(super) fn check_accepts_rows(table: &TableState) -> Result<()> {
    let def = table.schema.def();
    if !def.keep_raw && def.rollups.is_empty() {
        invalid!(
            "table {:?} keeps no raw rows and has no rollup, so it would keep nothing; add a rollup first",
            def.name
        );
    }
    Ok(())
}

impl Pending {
    pub fn new(table: &TableState, declared: &[ColumnId], now: i64) -> Self {
        let place_of = |id: &ColumnId| table.schema.shape.columns.iter().position(|column| column.id == *id);
        Self {
            table: table.id,
            schema: table.schema.clone(),
            horizon: table.too_old_before(now),
            seen_from: table.earliest_horizon(now),
            closed: ClosedTimes::of(table, now),
            declared: declared.iter().filter_map(place_of).collect(),
            buffer: Buffer::new(table.schema.shape.columns.len()),
            known: KnownStrings::default(),
            flushed: Vec::new(),
            rows: 0,
            too_old: 0,
            in_doubt: 0,
            upserts: false,
        }
    }

    /// Another for the same table and definition, with no rows.
    pub fn emptied(&self) -> Self {
        Self {
            schema: self.schema.clone(),
            closed: self.closed.clone(),
            declared: self.declared.clone(),
            buffer: Buffer::new(self.buffer.columns.len()),
            known: KnownStrings::default(),
            flushed: Vec::new(),
            rows: 0,
            too_old: 0,
            in_doubt: 0,
            ..*self
        }
    }

    /// Whether its buffer must be written before it takes `rows` more.
    pub fn lacks_room_for(&self, rows: usize) -> bool {
        self.buffer.rows() + rows > limits::SEGMENT_ROWS
    }

    /// Whether `other` has rows of the same table, that were held against the same definition.
    pub fn can_absorb(&self, other: &Self) -> bool {
        self.table == other.table
            && Arc::ptr_eq(&self.schema, &other.schema)
            && !self.lacks_room_for(other.buffer.rows())
    }

    pub fn absorb(&mut self, mut other: Self) {
        if other.buffer.rows() > self.buffer.rows() {
            std::mem::swap(&mut self.buffer, &mut other.buffer);
            self.known = KnownStrings::default();
        }
        self.buffer.absorb(&other.buffer);
        self.flushed.append(&mut other.flushed);
        self.rows += other.rows;
        self.too_old += other.too_old;
        self.in_doubt += other.in_doubt;
        self.horizon = self.horizon.max(other.horizon);
    }

    /// The memory that the rows in the buffer need until they are written.
    pub fn bytes(&self) -> usize {
        self.buffer.rows() * Buffer::row_bytes(self.buffer.columns.len()) + self.buffer.string_bytes()
    }

    /// The same, and what the rows that were spilled needed.
    pub fn bytes_with_spills(&self) -> usize {
        let row_bytes = Buffer::row_bytes(self.buffer.columns.len()) as u64;
        let sizes = self.flushed.iter().map(|flushed| flushed.raw.size);
        self.bytes() + sizes.map(|size| size.rows * row_bytes + size.string_bytes).sum::<u64>() as usize
    }

    /// `budget` is the most memory that the buffer could get.
    pub fn push_batch(&mut self, batch: &Incoming, rows: Range<usize>, budget: usize) {
        // Growing step by step copies, and leaves the old pages with the allocator. Room that is never used costs nothing.
        if self.buffer.rows() >= ROLL_UP_ROWS || self.bytes() >= budget / 16 {
            // The rows that pass the budget are taken before they are spilled.
            let room = budget.saturating_add(budget / 8);
            self.buffer.make_room_for((room / Buffer::row_bytes(self.buffer.columns.len())).min(limits::SEGMENT_ROWS));
            self.buffer.make_room_for_strings(room.min(STRING_ROOM));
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
            cells.push(Rules::new(def, column, now, &self.closed).cell(value).map_err(rejection)?);
        }
        for (column, cell) in self.buffer.columns.iter_mut().zip(cells) {
            match cell {
                Cell::Null => column.values.push(None),
                Cell::Code(code) => column.values.push(Some(code)),
                Cell::Bytes(bytes) => column.values.push(Some(column.interner.intern(bytes).into())),
                Cell::Made(bytes) => column.values.push(Some(column.interner.intern(&bytes).into())),
                Cell::Json(text) => column.push_json(Json(&text)),
            }
        }
        self.count_last(1);
        Ok(())
    }

    fn count_last(&mut self, rows: usize) {
        self.rows += rows as u64;
        if let Some(arrivals) = self.buffer.columns.get_mut(self.schema.def().columns.len()) {
            arrivals.values.codes.extend(Arrival::next(rows, self.upserts));
        }
        if let Some(&time) = self.schema.shape.order.last().filter(|_| self.seen_from > i64::MIN) {
            let times = &self.buffer.columns[time].values.codes;
            let before = |end: i64| times[times.len() - rows..].iter().filter(|&&time| time < end).count() as u64;
            let unseen = before(self.seen_from.max(self.horizon));
            let too_old = if unseen > 0 { before(self.horizon) } else { 0 };
            self.too_old += too_old;
            self.in_doubt += unseen - too_old;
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

    /// Turns the rows in the buffer into a segment. Unless `keep_memory` is set, the buffer's memory is freed. After a
    /// failure, every row is still in one or the other.
    pub fn flush(&mut self, producer: &Producer, keep_memory: bool) -> Result<()> {
        let schema = &*self.schema;
        let rows = self.buffer.rows();
        self.known = KnownStrings::default();
        let Some(raw) = producer.write_buffer(schema, &mut self.buffer)? else { return Ok(()) };
        if !keep_memory {
            self.buffer = Buffer::new(self.buffer.columns.len());
        }
        let mut flushed = Flushed { raw, derived: Vec::new() };
        // With an event key, it is not known before the commit which rows count.
        let rolls_up = rows >= ROLL_UP_ROWS && schema.def().event_key.is_none();
        let rolled_up = if rolls_up { flushed.roll_up(producer, schema) } else { Ok(()) };
        // One flush at a time is left syncing, so a slow disk holds the writer back.
        let synced = self.wait_for_sync();
        self.flushed.push(flushed);
        rolled_up.and(synced)
    }
}

impl Flushed {
    /// Leaves out some rows. A job then rolls up the others.
    pub fn remove(&mut self, rows: RoaringBitmap) {
        if !rows.is_empty() {
            self.raw = Entry { covered_by: Vec::new(), ..self.raw.without(rows) };
            self.derived.clear();
        }
    }

    fn roll_up(&mut self, producer: &Producer, schema: &Schema) -> Result<()> {
        for sidecar in schema.sidecars() {
            let entries = producer.derive(schema, sidecar, &[&self.raw], &Predicate::TRUE)?;
            self.derived.extend(entries.into_iter().map(|entry| (sidecar.id, entry)));
            self.raw.covered_by.push(sidecar.id);
        }
        Ok(())
    }
}
