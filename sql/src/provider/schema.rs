//! Finds tables and views by name.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::Result;
use furldb::Database;

use super::{FurlTable, Local, Source, copies};
use crate::error::from_engine;
use crate::{external, view};

/// The tables and views of a database, as a schema to register in a DataFusion catalog. It follows the database, so
/// each statement sees the tables and rows that are there when it is planned.
pub struct FurlSchema(Box<dyn Fn() -> Result<Arc<dyn Source>> + Send + Sync>);

impl FurlSchema {
    /// The schema of a database.
    pub fn new(database: Database) -> Self {
        Self(Box::new(move || Ok(Arc::new(Local::new(database.clone()).map_err(from_engine)?))))
    }

    /// The schema of one unchanging source.
    pub fn pinned(source: Arc<dyn Source>) -> Self {
        Self(Box::new(move || Ok(source.clone())))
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
        let Ok(source) = self.0() else { return Vec::new() };
        let (tables, external) = (source.tables(), external::names(&*source).unwrap_or_default());
        let views = view::all(&tables).map(|(table, rollup)| view::name(&tables, table, rollup));
        tables.iter().map(|table| table.name.clone()).chain(views).chain(external).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let source = self.0()?;
        let tables = source.tables();
        if let Some(table) = tables.iter().find(|table| table.name == name) {
            if copies::may_repeat_keys(&*source, table)? {
                return Ok(Some(Arc::new(copies::without_copies(source, table)?)));
            }
            return Ok(Some(Arc::new(FurlTable::new(source, table.clone()))));
        }
        let Some((table, rollup)) = view::find(&tables, name)? else { return Ok(external::provider(&*source, name)?) };
        Ok(Some(Arc::new(view::provider(source, table, rollup).await?)))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().iter().any(|other| other == name)
    }
}
