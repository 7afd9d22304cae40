//! Finds tables and views by name.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::Result;
use furldb::Database;

use super::{FurlTable, Local, Source, copies};
use crate::error::{from_engine, refuse};
use crate::{Permissions, catalog, external, plain_views, view};

/// The tables and views of a database, as a schema to register in a DataFusion catalog. It follows the database, so
/// each statement sees the tables and rows that are there when it is planned.
pub struct FurlSchema {
    source: Box<dyn Fn() -> Result<Arc<dyn Source>> + Send + Sync>,
    /// Those of the session, where its statements can name files as tables.
    permissions: Option<Permissions>,
}

impl FurlSchema {
    /// The schema of a database.
    pub fn new(database: Database) -> Self {
        Self {
            source: Box::new(move || Ok(Arc::new(Local::new(database.clone()).map_err(from_engine)?))),
            permissions: None,
        }
    }

    /// The schema of one unchanging source.
    pub fn pinned(source: Arc<dyn Source>) -> Self {
        Self { source: Box::new(move || Ok(source.clone())), permissions: None }
    }

    pub(crate) fn with_files(self, permissions: Permissions) -> Self {
        Self { permissions: Some(permissions), ..self }
    }

    /// What is neither a table of the engine's nor one of its rollups.
    async fn other(&self, source: Arc<dyn Source>, name: &str) -> crate::Result<Option<Arc<dyn TableProvider>>> {
        if let Some(files) = name.strip_prefix(external::FILE_PREFIX) {
            let Some(permissions) = self.permissions else {
                refuse!("a view cannot name a file; write CREATE EXTERNAL TABLE")
            };
            permissions.check_files()?;
            return external::of_files(&*source, files).await.map(Some);
        }
        if let Some(table) = external::provider(&*source, name)? {
            return Ok(Some(table));
        }
        match plain_views::provider(source.clone(), name).await? {
            None => catalog::provider(source, name).await,
            view => Ok(view),
        }
    }
}

impl fmt::Debug for FurlSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FurlSchema").finish_non_exhaustive()
    }
}

#[async_trait]
impl SchemaProvider for FurlSchema {
    fn table_names(&self) -> Vec<String> {
        let Ok(source) = (self.source)() else { return Vec::new() };
        let (tables, external) = (source.tables(), external::names(&*source).unwrap_or_default());
        let plain = plain_views::all(&*source).unwrap_or_default().into_iter().map(|view| view.name);
        let views = view::all(&tables).map(|(table, rollup)| view::name(&tables, table, rollup));
        tables.iter().map(|table| table.name.clone()).chain(views).chain(external).chain(plain).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let source = (self.source)()?;
        let tables = source.tables();
        if let Some(table) = tables.iter().find(|table| table.name == name) {
            if copies::may_repeat_keys(&*source, table)? {
                return Ok(Some(Arc::new(copies::without_copies(source, table)?)));
            }
            return Ok(Some(Arc::new(FurlTable::new(source, table.clone()))));
        }
        let Some((table, rollup)) = view::find(&tables, name)? else { return Ok(self.other(source, name).await?) };
        Ok(Some(Arc::new(view::provider(source, table, rollup).await?)))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().iter().any(|other| other == name)
    }
}
