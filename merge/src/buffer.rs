//! Rows that have arrived and are not yet a segment.

use std::io::Write;

use furldb_codecs::dictionary::{Interner, remap};
use furldb_codecs::json::Json;
use furldb_codecs::{Column, Result, SegmentWriter, Strings, size_class};

use crate::json::Fields;
use crate::sort::{self, Sorter};

const GATHERED_STRINGS: usize = 128;

/// One column of a [`Buffer`].
#[derive(Default)]
pub struct BufferColumn {
    /// For strings, the codes are ids from `interner`.
    pub values: Column,
    /// The strings.
    pub interner: Interner,
    /// The values of a JSON column.
    pub fields: Fields,
    /// While the codes are ordinals, because the rows have been written, the id of each.
    ids: Vec<u32>,
}

impl BufferColumn {
    /// Adds a row to a JSON column.
    #[inline]
    pub fn push_json(&mut self, value: Json) {
        self.fields.push(self.values.rows(), value);
        self.values.push(Some(size_class(value.0.len())));
    }
}

/// Unsorted rows. It keeps its memory from one segment to the next: touching new pages costs more than sorting.
pub struct Buffer {
    /// The columns. The caller keeps them equally long.
    pub columns: Vec<BufferColumn>,
    sorter: Sorter,
}

impl Buffer {
    /// A buffer of this many columns.
    pub fn new(columns: usize) -> Self {
        Self { columns: (0..columns).map(|_| BufferColumn::default()).collect(), sorter: Sorter::default() }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, |column| column.values.rows())
    }

    /// The memory that one row of this many columns needs until it is written, strings aside.
    pub fn row_bytes(columns: usize) -> usize {
        columns * size_of::<i64>() + sort::BYTES_PER_ROW
    }

    /// The memory that its strings and JSON values need until they are written.
    pub fn string_bytes(&self) -> usize {
        self.columns.iter().map(|column| column.interner.heap_bytes() + column.fields.heap_bytes()).sum()
    }

    /// Lets the buffer grow to this many rows without moving.
    pub fn make_room_for(&mut self, rows: usize) {
        let more = rows.saturating_sub(self.rows());
        self.columns.iter_mut().for_each(|column| column.values.codes.reserve_exact(more));
    }

    /// Lets the strings of each column that has a good start on it grow to this many bytes without moving.
    pub fn make_room_for_strings(&mut self, bytes: usize) {
        for column in self.columns.iter_mut().filter(|column| column.interner.strings().heap_bytes() >= bytes / 32) {
            column.interner.make_room_for(bytes);
        }
    }

    /// Adds the rows of a buffer with the same columns.
    pub fn absorb(&mut self, other: &Self) {
        for (column, part) in self.columns.iter_mut().zip(&other.columns) {
            let ids: Vec<u32> = part.interner.strings().iter().map(|string| column.interner.intern(string)).collect();
            let start = column.values.rows();
            column.values.append(&part.values);
            column.fields.absorb(&part.fields, |row| Some(start as u32 + row));
            if !ids.is_empty() {
                remap(&mut column.values.codes[start..], &ids);
            }
        }
    }

    /// Writes the rows in the `order` of the writer's shape. Whether or not that succeeds, the next call must be
    /// [`Self::clear`] or [`Self::keep`].
    pub fn write_into(&mut self, order: &[usize], writer: &mut SegmentWriter<impl Write>) -> Result<()> {
        let mut gathered = Strings::default();
        for (position, column) in self.columns.iter_mut().enumerate() {
            let strings = column.interner.strings();
            if !strings.is_empty() {
                let (distinct, ordinals) = column.interner.sorted();
                for ids in distinct.chunks(GATHERED_STRINGS) {
                    // In a loop that does nothing else, the cache misses of many strings overlap.
                    gathered.clear();
                    ids.iter().for_each(|&id| gathered.push(strings.get(id as usize)));
                    gathered.iter().try_for_each(|string| writer.push_string(position, string))?;
                }
                column.values.remap(&ordinals);
                column.ids = distinct;
            }
        }
        let columns: Vec<_> = self.columns.iter().map(|column| &column.values).collect();
        self.sorter.write(&columns, order, writer)?;
        let mut places = None;
        for (position, column) in self.columns.iter().enumerate().filter(|(_, column)| !column.fields.is_empty()) {
            column.fields.write(
                position,
                places.get_or_insert_with(|| self.sorter.final_places(self.rows())),
                writer,
            )?;
        }
        Ok(())
    }

    /// Empties the buffer.
    pub fn clear(&mut self) {
        for column in &mut self.columns {
            column.values.clear();
            column.interner.clear();
            column.ids = Vec::new();
            column.fields = Fields::default();
        }
    }

    /// Keeps the rows that could not be written, so that more can be added and all be written again.
    pub fn keep(&mut self) {
        for column in self.columns.iter_mut().filter(|column| !column.ids.is_empty()) {
            column.values.remap(&std::mem::take(&mut column.ids));
        }
    }
}
