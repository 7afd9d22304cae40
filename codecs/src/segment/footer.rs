//! The footer: what a segment holds and where.
//!
//! ```text
//! rows, column count, columns, order count, order (positions), page CRCs (u32 each)
//! column   id, name, layout: u8, [id of its JSON column, field], nulls, min, max, bytes, block directory,
//!          strings, their total length, dictionary directory, index count, indexes
//! index    kind: u8, parameter: f64, blocks in a zone, bytes, zone directory
//! ```
//!
//! Untyped numbers are varints, zigzagged for min and max. A directory is named by its offset and length. The layout of a
//! column that is a field of a JSON column has 128 added.

use byteorder::{ByteOrder, LE};

use super::pages::PAGE_BYTES;
use super::{ColumnId, Extent, Layout, MAX_SEGMENT_ROWS};
use crate::json::Field;
use crate::wire::{self, Reader};
use crate::{Error, IndexKind, Result};

const IS_FIELD: u8 = 0x80;

pub(super) struct Footer {
    pub rows: usize,
    pub columns: Vec<ColumnEntry>,
    pub order: Vec<usize>,
    pub crcs: Vec<u32>,
}

pub(super) struct ColumnEntry {
    pub id: ColumnId,
    pub name: String,
    pub layout: Layout,
    pub field: Option<FieldEntry>,
    pub nulls: usize,
    pub min: i64,
    pub max: i64,
    /// Of blocks, dictionary and blobs.
    pub bytes: u64,
    pub blocks: Extent,
    pub strings: usize,
    pub string_bytes: u64,
    pub dictionary: Extent,
    pub indexes: Vec<IndexEntry>,
}

/// Which field of which JSON column a column is.
pub(super) struct FieldEntry {
    pub owner: ColumnId,
    pub bytes: Vec<u8>,
}

pub(super) struct IndexEntry {
    pub kind: IndexKind,
    pub zone_blocks: usize,
    pub bytes: u64,
    pub zones: Extent,
}

fn put_all(out: &mut Vec<u8>, numbers: &[u64]) {
    numbers.iter().for_each(|&number| wire::put_unsigned(out, number));
}

fn extent(reader: &mut Reader) -> Result<Extent> {
    Ok(Extent { offset: reader.unsigned()?, len: reader.unsigned()? })
}

fn column_id(reader: &mut Reader) -> Result<ColumnId> {
    Ok(ColumnId(reader.count(u32::MAX as usize)? as u32))
}

/// A count and that many items, each of at least a byte.
fn list<T>(reader: &mut Reader, mut item: impl FnMut(&mut Reader) -> Result<T>) -> Result<Vec<T>> {
    (0..reader.count(reader.0.len())?).map(|_| item(reader)).collect()
}

impl Footer {
    pub fn write(&self, out: &mut Vec<u8>) {
        put_all(out, &[self.rows as u64, self.columns.len() as u64]);
        for column in &self.columns {
            wire::put_unsigned(out, column.id.0.into());
            wire::put_slice(out, column.name.as_bytes());
            out.push(column.layout as u8 | if column.field.is_some() { IS_FIELD } else { 0 });
            if let Some(field) = &column.field {
                wire::put_unsigned(out, field.owner.0.into());
                wire::put_slice(out, &field.bytes);
            }
            wire::put_unsigned(out, column.nulls as u64);
            wire::put_signed(out, column.min);
            wire::put_signed(out, column.max);
            put_all(out, &[column.bytes, column.blocks.offset, column.blocks.len]);
            put_all(
                out,
                &[column.strings as u64, column.string_bytes, column.dictionary.offset, column.dictionary.len],
            );
            wire::put_unsigned(out, column.indexes.len() as u64);
            for index in &column.indexes {
                out.push(index.kind.tag());
                out.extend(index.kind.parameter().to_le_bytes());
                put_all(out, &[index.zone_blocks as u64, index.bytes, index.zones.offset, index.zones.len]);
            }
        }
        wire::put_unsigned(out, self.order.len() as u64);
        self.order.iter().for_each(|&position| wire::put_unsigned(out, position as u64));
        out.extend(self.crcs.iter().flat_map(|crc| crc.to_le_bytes()));
    }

    /// `body_len` is where the footer starts.
    pub fn read(bytes: &[u8], body_len: usize) -> Result<Self> {
        let reader = &mut Reader(bytes);
        let rows = reader.count(MAX_SEGMENT_ROWS)?;
        let columns = list(reader, |reader| ColumnEntry::read(reader, rows))?;
        let order = list(reader, |reader| reader.count(usize::MAX))?;
        if order.iter().any(|&position| position >= columns.len()) {
            return Err(Error::damaged("sorts by a column that is not there"));
        }
        let crcs = reader.take(body_len.div_ceil(PAGE_BYTES) * 4)?.chunks(4).map(LE::read_u32).collect();
        Ok(Self { rows, columns, order, crcs })
    }
}

impl ColumnEntry {
    fn read(reader: &mut Reader, rows: usize) -> Result<Self> {
        let id = column_id(reader)?;
        let name = String::from_utf8_lossy(reader.slice()?).into_owned();
        let tag = reader.byte()?;
        let layout = match tag & !IS_FIELD {
            0 => Layout::Integers,
            1 => Layout::Floats,
            2 => Layout::Text,
            3 => Layout::Blobs,
            4 => Layout::Json,
            _ => return Err(Error::Unsupported(format!("column layout {tag}"))),
        };
        let column = Self {
            id,
            name,
            layout,
            field: (tag & IS_FIELD != 0).then(|| FieldEntry::read(reader, layout)).transpose()?,
            nulls: reader.count(rows)?,
            min: reader.signed()?,
            max: reader.signed()?,
            bytes: reader.unsigned()?,
            blocks: extent(reader)?,
            strings: reader.count(if layout == Layout::Json { u32::MAX as usize } else { MAX_SEGMENT_ROWS })?,
            string_bytes: reader.unsigned()?,
            dictionary: extent(reader)?,
            indexes: list(reader, |reader| {
                Ok(IndexEntry {
                    kind: IndexKind::from_stored(reader.byte()?, LE::read_f64(reader.take(8)?))?,
                    zone_blocks: reader.count(MAX_SEGMENT_ROWS)?.max(1),
                    bytes: reader.unsigned()?,
                    zones: extent(reader)?,
                })
            })?,
        };
        if column.min > column.max {
            return Err(Error::damaged("gives a column impossible bounds"));
        }
        Ok(column)
    }
}

impl FieldEntry {
    fn read(reader: &mut Reader, layout: Layout) -> Result<Self> {
        let entry = Self { owner: column_id(reader)?, bytes: reader.slice()?.into() };
        match Field::parse(&entry.bytes) {
            Some((field, [])) if layout == field.kind.column_type().into() => Ok(entry),
            _ => Err(Error::damaged("describes an impossible field of a JSON column")),
        }
    }
}
