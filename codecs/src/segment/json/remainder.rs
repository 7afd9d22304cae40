//! The values of a JSON column's rare paths, as the strings of a sorted dictionary.
//!
//! ```text
//! entry   zone: u16, field, row: u24, value
//! value   the bytes of a text; or a code, as a zigzagged varint
//! ```
//!
//! Numbers are big-endian. A *zone* is a run of blocks that has about a megabyte of entries, and is named by its last
//! block. So one path is read by a search in each zone, and one row from a single zone.

use std::io::Write;

use super::Documents;
use crate::json::{Field, Leaf};
use crate::wire::{self, Reader};
use crate::{Result, SegmentWriter, Strings};

const ZONE_BYTES: usize = 1 << 20;

/// One value of a rare path.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// Its field.
    pub field: Field<'a>,
    /// Its row.
    pub row: u32,
    /// The value.
    pub value: Leaf<'a>,
}

impl<'a> Entry<'a> {
    /// Appends all of it but its zone.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.field.bytes);
        out.extend_from_slice(&self.row.to_be_bytes()[1..]);
        match self.value {
            Leaf::Code(code) => wire::put_signed(out, code),
            Leaf::Text(text) => out.extend_from_slice(text),
        }
    }

    /// The reverse of [`Self::write`].
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (field, &[high, middle, low, ref value @ ..]) = Field::parse(bytes)? else { return None };
        let is_text = field.kind.column_type().is_text();
        let value = if is_text { Leaf::Text(value) } else { Leaf::Code(Reader(value).signed().ok()?) };
        Some(Self { field, row: u32::from_be_bytes([0, high, middle, low]), value })
    }
}

/// Writes the entries of one column, a block of rows after another.
pub struct Remainder {
    /// The column's place in the writer's shape.
    position: usize,
    /// Those of the open zone, in any order.
    entries: Strings,
}

impl Remainder {
    /// For the column at this place in a writer's shape.
    pub fn new(position: usize) -> Self {
        Self { position, entries: Strings::default() }
    }

    /// Adds an entry of the current block.
    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.entries.push_with(|bytes| entry.write(bytes));
    }

    /// Says that `block` has all its entries.
    pub fn end_block(&mut self, block: usize, is_last: bool, writer: &mut SegmentWriter<impl Write>) -> Result<()> {
        if !is_last && self.entries.heap_bytes() < ZONE_BYTES {
            return Ok(());
        }
        let mut sorted: Vec<_> = self.entries.iter().collect();
        sorted.sort_unstable();
        let mut string = zone_name(block).to_vec();
        for entry in sorted {
            string.truncate(size_of::<u16>());
            string.extend_from_slice(entry);
            writer.push_string(self.position, &string)?;
        }
        self.entries.clear();
        Ok(())
    }
}

fn zone_name(last_block: usize) -> [u8; 2] {
    (last_block as u16).to_be_bytes()
}

impl Documents {
    /// Calls `visit` with each entry whose field starts with `prefix`, a zone after another.
    pub fn for_each_rare(&self, prefix: &[u8], mut visit: impl FnMut(Entry)) -> Result<()> {
        let mut block = 0;
        while block < self.segment.blocks() {
            block = self.visit_zone(block, prefix, &mut visit)?;
        }
        Ok(())
    }

    /// The same for just the zone that has `block`. Returns the first block after that zone.
    pub fn visit_zone(&self, block: usize, prefix: &[u8], mut visit: impl FnMut(Entry)) -> Result<usize> {
        let mut found = None;
        self.remainder.walk_from(&zone_name(block), |entry| {
            found = entry.first_chunk().copied();
            false
        })?;
        let Some(zone) = found else { return Ok(self.segment.blocks().max(block + 1)) };
        let start = [&zone, prefix].concat();
        let mut is_sound = true;
        self.remainder.walk_from(&start, |string| {
            let is_wanted = string.starts_with(&start);
            if is_wanted {
                match Entry::parse(&string[zone.len()..]) {
                    Some(entry) if (entry.row as usize) < self.segment.rows() => visit(entry),
                    _ => is_sound = false,
                }
            }
            is_wanted
        })?;
        if is_sound { Ok(usize::from(u16::from_be_bytes(zone)).max(block) + 1) } else { Err(self.malformed()) }
    }
}
