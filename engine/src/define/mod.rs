//! What users declare: tables, rollups, indexes, metrics, filters and expressions. These are plain values that name columns.

mod difference;
pub(crate) mod expr;
pub(crate) mod filter;
mod json;
pub(crate) mod look_up;
pub(crate) mod metric;
mod rename;
mod rollup;
mod size;
mod spelling;
pub(crate) mod sql;
mod table;

pub use expr::{Expr, Operand, When, col, lit, when};
pub use filter::Filter;
pub use metric::Metric;
pub(crate) use rename::Renaming;
pub(crate) use rollup::short_name;
pub use rollup::{CoveringIndex, Rollup};
pub use table::{ColumnDef, ColumnDefault, EventKey, PathIndex, SkippingIndex, TableDef};

fn names<S: Into<String>>(names: impl IntoIterator<Item = S>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}
