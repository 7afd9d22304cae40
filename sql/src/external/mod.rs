//! Tables whose rows stay in Parquet, CSV or JSON files, with skipping and covering indexes kept in the database.
//!
//! They are made and used through SQL. This module has what a program needs beside that.

mod catalog;
mod definition;
mod files;
pub(crate) mod format;
mod index;
mod infer;
mod named_files;
mod read;
mod refresh;
mod scan;
pub(crate) mod statement;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use furldb::Snapshot;

pub use self::catalog::is_reserved;
pub(crate) use self::files::NULL_PARTITION;
use self::index::Index;
pub(crate) use self::named_files::{FILE_PREFIX, file_table_name, of_files};
pub(crate) use self::refresh::Observer;
pub use self::refresh::{Progress, Refreshed};
pub(crate) use self::scan::BindFileNames;
use crate::Source;

/// Errors come from the engine, Arrow, Parquet, the file system and S3, and are only ever passed on.
type Failure = Box<dyn std::error::Error + Send + Sync>;
type Result<T, E = Failure> = std::result::Result<T, E>;

macro_rules! fail {
    ($($message:tt)+) => {
        return Err(format!($($message)+).into())
    };
}
use fail;

/// An external table, in brief.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Overview {
    /// Its name.
    pub name: String,
    /// `PARQUET`, `CSV` or `JSON`.
    pub format: &'static str,
    /// Where its files are.
    pub location: String,
    /// The engine tables that hold its indexes.
    pub storage: Vec<String>,
}

/// The external tables of a database, by name. No file is looked at.
pub fn tables(snapshot: &Snapshot) -> crate::Result<Vec<Overview>> {
    let overview = |table: definition::ExternalTable| {
        let storage = Index::all(&table)?.iter().flat_map(Index::tables).map(|table| table.name).collect();
        Ok(Overview { format: table.format.name(), location: table.location.to_string(), name: table.name, storage })
    };
    Ok(catalog::all(snapshot)?.into_iter().map(overview).collect::<Result<_>>()?)
}

/// Only a database in this process has external tables.
pub(crate) fn names(source: &dyn Source) -> crate::Result<Vec<String>> {
    let tables = source.as_local().map(|local| catalog::all(&local.snapshot)).transpose()?;
    Ok(tables.into_iter().flatten().map(|table| table.name).collect())
}

pub(crate) fn provider(source: &dyn Source, name: &str) -> crate::Result<Option<Arc<dyn TableProvider>>> {
    let Some(local) = source.as_local() else { return Ok(None) };
    let table = catalog::find(&local.snapshot, name)?;
    Ok(table.map(|table| Arc::new(scan::ExternalProvider::new(local.snapshot.clone(), table)) as _))
}

impl From<Failure> for crate::Error {
    fn from(failure: Failure) -> Self {
        datafusion::error::DataFusionError::from(failure).into()
    }
}
