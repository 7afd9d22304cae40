//! The segment: an immutable run of sorted rows, as columns in blocks.
//!
//! ```text
//! header   "furl.seg", version: u32, id: u64
//! body     blocks, dictionary pages, index zones, blobs and directories, in any order
//! footer   see `footer`
//! trailer  footer length: u32, CRC-32 of header, footer and that length: u32
//! ```
//!
//! Header and body are cut into pages, whose CRCs are in the footer and are checked on first use.

mod column;
mod directory;
mod footer;
pub(crate) mod json;
mod pages;
mod reader;
mod verify;
mod writer;

pub use column::ColumnReader;
pub(crate) use directory::{Block, Extent};
pub use reader::{Bytes, ColumnStats, Segment};
pub use writer::SegmentWriter;

use crate::json::Path;
use crate::{ColumnType, IndexKind};

/// The version of the segment format that this release writes.
pub const FORMAT_VERSION: u32 = 1;
/// The most rows that the format allows in one segment.
pub const MAX_SEGMENT_ROWS: usize = 1 << 24;

const MAGIC: &[u8; 8] = b"furl.seg";
const HEADER_BYTES: usize = 20;
const TRAILER_BYTES: usize = 8;

/// Names a column for good: a name may be used again, an id never.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnId(pub u32);

impl ColumnId {
    /// From here on a segment numbers the fields of its JSON columns. A table's columns stay below it. On disk.
    pub const FIRST_FIELD: Self = Self(0x4000_0000);
}

/// What a column's codes are. The numbers are on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// The codes of booleans, integers, decimals or timestamps.
    Integers = 0,
    /// The codes of floats.
    Floats = 1,
    /// Ordinals in a sorted dictionary.
    Text = 2,
    /// Where in the segment each row's bytes are. Sketches are stored so.
    Blobs = 3,
    /// The sizes of JSON values, which are [split into fields](crate::Documents). Only raw rows are stored so.
    Json = 4,
}

impl From<ColumnType> for Layout {
    fn from(column_type: ColumnType) -> Self {
        match column_type {
            ColumnType::Float64 => Self::Floats,
            _ if column_type.is_text() => Self::Text,
            _ => Self::Integers,
        }
    }
}

/// A column that a segment is to have.
#[derive(Clone, Debug)]
pub struct ColumnSpec {
    /// Its id.
    pub id: ColumnId,
    /// Its name, for messages.
    pub name: String,
    /// What its codes are.
    pub layout: Layout,
    /// The indexes to build on it.
    pub indexes: Vec<IndexKind>,
    /// Those to build on paths of it, if it is JSON.
    pub path_indexes: Vec<PathIndexSpec>,
}

/// An index on the values at one path of a JSON column.
#[derive(Clone, Debug)]
pub struct PathIndexSpec {
    /// The path.
    pub path: Path,
    /// The kind of index.
    pub kind: IndexKind,
}

impl ColumnSpec {
    /// A column with no indexes.
    pub fn new(id: ColumnId, name: impl Into<String>, layout: Layout) -> Self {
        Self { id, name: name.into(), layout, indexes: Vec::new(), path_indexes: Vec::new() }
    }

    /// The indexes that the column of one of its fields is to have.
    pub fn indexes_of(&self, field: crate::json::Field) -> Vec<IndexKind> {
        let wanted = self.path_indexes.iter().filter(|index| field.kind.has_values() && index.path.0 == field.path());
        wanted.map(|index| index.kind).collect()
    }
}

/// The columns of a segment, and the order of its rows.
#[derive(Clone, Debug)]
pub struct Shape {
    /// The columns.
    pub columns: Vec<ColumnSpec>,
    /// The positions in `columns` that rows ascend by, nulls first.
    pub order: Vec<usize>,
}
