//! What users declare: tables, rollups, indexes, metrics and filters. These are plain values that name columns.

mod difference;
pub(crate) mod filter;
pub(crate) mod metric;
mod rollup;
mod table;

pub use filter::{ColumnFilter, Filter, col};
pub use metric::Metric;
pub use rollup::{CoveringIndex, Rollup};
pub use table::{ColumnDef, EventKey, SkippingIndex, TableDef};

fn names<S: Into<String>>(names: impl IntoIterator<Item = S>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}
