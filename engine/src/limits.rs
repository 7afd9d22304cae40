//! The limits past which furl refuses a definition, a value or a query.

/// The most columns of a table.
pub const COLUMNS: usize = 1_000;
/// The most rollups and covering indexes of a table, together.
pub const ROLLUPS: usize = 64;
/// The most metrics of a rollup or query.
pub const METRICS: usize = 1_000;
/// The longest name of a table, column, rollup, index or source of positions, in bytes.
pub const NAME_BYTES: usize = 255;
/// The longest string, bytes or JSON value: 1 MiB. JSON is measured as results print it.
pub const VALUE_BYTES: usize = furldb_codecs::dictionary::MAX_VALUE_BYTES;
/// The most arrays and objects of a JSON value that lie inside one another.
pub const JSON_DEPTH: usize = furldb_codecs::json::MAX_DEPTH;
/// The greatest exponent of a JSON number, of either sign.
pub const JSON_EXPONENT: usize = furldb_codecs::json::MAX_EXPONENT;
/// The most paths that [`Table::json_paths`](crate::Table::json_paths) lists.
pub const LISTED_PATHS: usize = 1_000;
/// The deepest nesting of a filter or an expression. A chain of ANDs, or of ORs, is a single level.
pub const FILTER_DEPTH: usize = 64;
/// The most columns, constants and operations in one expression.
pub const EXPRESSION_PARTS: usize = 10_000;
/// The memory that a query may use unless it [says otherwise](crate::Query::memory_limit): 2 GiB.
pub const QUERY_BYTES: usize = 2 << 30;
/// The most rows of a result whose gaps are [filled](crate::Query::fill).
pub const FILLED_ROWS: usize = 10_000_000;
/// The most rows that a flush or merge puts in one segment.
pub const SEGMENT_ROWS: usize = 1 << 22;
/// The segments of a table or rollup that may await merging before commits to it wait.
pub const BACKLOG_SEGMENTS: usize = 200;
/// The most gaps between the stored positions of one source.
pub const POSITION_GAPS: usize = 1 << 16;
/// The most [async commits](crate::Transaction::commit_async) that may wait for their turn.
pub const QUEUED_COMMITS: usize = 100_000;
/// The most [async queries](crate::Database::query_async) that may wait for a thread.
pub const QUEUED_QUERIES: usize = 10_000;
/// The least [cap on the disk](crate::TableDef::max_bytes).
pub const LEAST_MAX_BYTES: u64 = 1_000_000;
/// The segments that stay mapped after their last use, in the whole process.
pub const MAPPED_SEGMENTS: usize = 8 << 10;
/// The newest segments that a snapshot keeps readable while another process removes their files.
pub const HELD_SEGMENTS: usize = 4 << 10;
