//! Names for scans whose rows depend on more than a table's name.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use datafusion::common::TableReference;

/// A name of `table` that differs wherever `definition` does. DataFusion compares scans without their providers, and
/// runs only one of two subqueries that it finds equal.
pub(crate) fn scan_name(table: &str, definition: &impl Hash) -> TableReference {
    let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(definition);
    TableReference::partial(format!("#{digest:x}"), table)
}
