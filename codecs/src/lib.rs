//! Values and their bytes in the furl storage engine: columns, dictionaries, sketches, the calendar, JSON, expressions,
//! filters, indexes and the segment layout. Nothing here knows of files, threads or tables. Applications use the `furldb` crate.

pub mod calendar;
mod column;
pub mod dictionary;
pub mod encoding;
mod error;
pub mod expression;
pub mod filter;
mod index;
pub mod json;
pub mod kernels;
mod lane;
mod mask;
pub mod number;
mod rust_types;
mod scan;
mod segment;
pub mod sketch;
mod strings;
pub mod text;
pub mod tuple;
pub mod value;
mod wire;

pub use column::Column;
pub use error::{Error, Result};
pub use expression::Expression;
pub use index::IndexKind;
pub use lane::Lane;
pub use mask::Mask;
pub use scan::{LiveRows, ScanPlan, Scanner};
pub use segment::json::{Documents, Entry as RareEntry, FieldReader, Remainder, size_class};
pub use segment::{
    Bytes, ColumnId, ColumnReader, ColumnSpec, ColumnStats, Layout, MAX_SEGMENT_ROWS, PathIndexSpec, Segment,
    SegmentWriter, Shape,
};
pub use strings::Strings;
pub use value::{ColumnType, Value};

/// The rows of every block but a segment's last: the unit of encoding, skipping and execution. On disk.
pub const BLOCK_ROWS: usize = 1024;
