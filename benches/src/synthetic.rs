//! Events made up in memory, for benchmarks that need no file.

use std::ops::Range;
use std::sync::Arc;

use furldb::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use furldb::{ColumnType, TableDef};

use crate::Result;

/// The time of the first event: 2026-01-01.
pub const START_SECONDS: i64 = 1_767_225_600;

/// A number that looks random, the same for the same `row` and `salt`.
pub fn scramble(row: u64, salt: u64) -> u64 {
    let mixed = (row ^ salt << 48).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed ^ mixed >> 29
}

/// A table of one event a second, sorted by `zone` (8 values), with `user` (50,000), `code` (100) and `value`.
pub fn table() -> TableDef {
    TableDef::new("events", "ts")
        .column("zone", ColumnType::String)
        .column("user", ColumnType::String)
        .column("code", ColumnType::Int64)
        .column("value", ColumnType::Float64)
        .order_by(["zone"])
}

/// These events of [`table`]. One code in fifty is null.
pub fn batch(rows: Range<u64>) -> Result<RecordBatch> {
    let text = |name: &str, count: u64| {
        StringArray::from_iter_values(rows.clone().map(|row| format!("{name}-{}", scramble(row, count) % count)))
    };
    let code = |row| (!scramble(row, 1).is_multiple_of(50)).then(|| (scramble(row, 2) % 100) as i64);
    let columns: [(&str, ArrayRef); 5] = [
        (
            "ts",
            Arc::new(TimestampMicrosecondArray::from_iter_values(
                rows.clone().map(|row| (START_SECONDS + row as i64) * 1_000_000),
            )),
        ),
        ("zone", Arc::new(text("zone", 8))),
        ("user", Arc::new(text("user", 50_000))),
        ("code", Arc::new(rows.clone().map(code).collect::<Int64Array>())),
        (
            "value",
            Arc::new(Float64Array::from_iter_values(
                rows.clone().map(|row| (scramble(row, 3) % 100_000) as f64 / 100.0),
            )),
        ),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}
