//! What PostgreSQL's clients expect to find: its types, its settings, and part of `pg_catalog` and `information_schema`.
//!
//! The catalog's tables are the views in `views.sql`, over a few tables of facts about the database.

mod facts;
pub(crate) mod settings;
mod types;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::ViewTable;

pub use self::types::{BaseType, PostgresType};
use crate::{Result, Source, plain_views, statements};

/// Starts the names that the catalog's tables have inside a statement, which no table of a user's can hide.
pub(crate) const PREFIX: &str = "furl:catalog:";

/// The query of one of the views. Those of `information_schema` have that before their names.
pub(crate) fn query_of(name: &str) -> Option<&'static str> {
    let after_name =
        |statement: &'static str| statement.strip_prefix("CREATE VIEW ")?.strip_prefix(name)?.strip_prefix(" AS");
    statements(include_str!("views.sql")).find_map(after_name)
}

/// Whether a view lists things that furl does not have, so that it never has a row.
pub(crate) fn is_always_empty(name: &str) -> bool {
    query_of(name).is_some_and(|query| query.ends_with("WHERE false"))
}

pub(crate) async fn provider(source: Arc<dyn Source>, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
    let own = name.strip_prefix(PREFIX);
    match own.or(name.starts_with("pg_").then_some(name)).and_then(query_of) {
        Some(query) => Ok(Some(Arc::new(ViewTable::new(plain_views::plan(source, query, "UTC").await?, None)))),
        None => facts::table(source, own.unwrap_or_default()).await,
    }
}
