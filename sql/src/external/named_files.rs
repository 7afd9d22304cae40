//! Files that a query names in `FROM`: an external table for the time of one statement.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;

use super::definition::ExternalTable;
use super::format::{Format, named_compression};
use super::scan::ExternalProvider;
use super::{Result, fail};
use crate::Source;
use crate::error::refuse;
use crate::provider::unblock;

/// Starts the name that such a table has inside a statement. Its format, its path and its options follow, as JSON.
pub(crate) const FILE_PREFIX: &str = "furl:file:";

/// With no `format`, the path's extension shows it.
pub(crate) fn file_table_name(format: Option<&str>, path: &str, options: &[(String, String)]) -> String {
    format!("{FILE_PREFIX}{}", serde_json::json!([format.unwrap_or_default(), path, options]))
}

fn define(format: &str, path: &str, options: Vec<(String, String)>) -> Result<ExternalTable> {
    let stem = named_compression(path).map_or(path, |(stem, _)| stem);
    let extension = stem.rsplit_once('.').map_or("", |(_, extension)| extension).to_ascii_uppercase();
    let format = match (format, &*extension) {
        ("", "CSV" | "TSV") => "CSV",
        ("", known @ ("PARQUET" | "JSON" | "JSONL" | "NDJSON")) => known,
        ("", _) => fail!("the name {path:?} shows no format; write read_csv, read_json or read_parquet of it"),
        (stated, _) => stated,
    };
    let mut format = Format::new(format, &HashMap::from_iter(options))?;
    format.is_named_in_query = true;
    ExternalTable::inferred(path, path, format, &Schema::empty(), &[])
}

/// The table whose name has `files` after its prefix.
pub(crate) async fn of_files(source: &dyn Source, files: &str) -> crate::Result<Arc<dyn TableProvider>> {
    let Some(local) = source.as_local() else {
        refuse!("files can be read only beside a database, not through workers")
    };
    let Ok((format, path, options)) = serde_json::from_str::<(String, String, _)>(files) else {
        refuse!("names that start with {FILE_PREFIX} are reserved")
    };
    let table = unblock(move || define(&format, &path, options)).await??;
    Ok(Arc::new(ExternalProvider::new(local.snapshot.clone(), table)))
}
