//! furl is an embedded storage engine for time-stamped events, with rollups that queries find by themselves.
//!
//! Open a [`Database`], [declare](Database::evolve) a [`TableDef`] with its [`Rollup`]s, write through a
//! [`Transaction`], and ask with a [`Query`].

mod alter;
mod cap;
mod catalog;
mod check;
mod clock;
mod control;
mod database;
mod define;
mod donor;
mod draft;
mod engine;
mod error;
mod execute;
mod fold;
mod horizon;
mod jobs;
pub mod limits;
mod options;
mod paths;
mod plan;
pub mod plumbing;
mod produce;
mod query;
mod rows;
mod seal;
mod settle;
mod ship;
mod spill;
mod stats;
mod storage;
mod stretches;
mod table;
mod timestamp;
mod turns;
mod way_out;
mod words;
mod write;

/// The Arrow crates whose types the API shows.
pub mod arrow {
    pub use {arrow_array as array, arrow_buffer as buffer, arrow_schema as schema};
}

pub use furldb_codecs::calendar::{Grain, Part};
/// The sketches behind the approximate metrics, for use by themselves.
pub use furldb_codecs::sketch;
pub use furldb_codecs::sketch::BloomFilter;
pub use furldb_codecs::{ColumnType, IndexKind, Value};
pub use furldb_merge::Direction;

pub use self::check::{CheckReport, Fault, Repair, RepairStep};
pub use self::control::{Cancel, Memory, Reads, Reservation};
pub use self::database::Database;
pub use self::define::{
    ColumnDef, ColumnDefault, CoveringIndex, EventKey, Expr, Filter, Metric, Operand, PathIndex, Rollup, SkippingIndex,
    TableDef, When, col, lit, when,
};
pub use self::error::{Error, Rejection, Result};
pub use self::options::Options;
pub use self::paths::PathStats;
pub use self::plan::{Check, Explanation, Routing, SourceKind, Step, Suggestion, Unused};
pub use self::query::{Answer, Combiner, Cursor, Fill, Page, Query, RowStream, Snapshot, SplitQuery};
pub use self::rows::rows_of;
pub use self::ship::{Archive, ShipOptions, ShipStats, Shipper};
pub use self::stats::{ColumnStats, SegmentStats, SourceStats, Stats, TableStats};
pub use self::storage::Access;
pub use self::table::Table;
pub use self::timestamp::Timestamp;
pub use self::write::{Appender, Commit, DropReason, DroppedRow, DroppedRows, Transaction};
