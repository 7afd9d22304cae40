//! A database in a temporary folder, and the three ways to run a query on it.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use furldb::Database;
use furldb_sql::{FurlSchema, Outcome, Result, Session, statements, with_furl};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    /// A session as it comes, which takes whole queries straight to the engine.
    Direct,
    /// A service's own DataFusion session, where only the optimiser rule pushes down.
    Embedded,
    /// DataFusion does everything, on raw rows.
    NoPushdown,
}

pub const WAYS: [Way; 3] = [Way::Direct, Way::Embedded, Way::NoPushdown];

pub struct Harness {
    pub session: Session,
    pub database: Database,
    way: Way,
    folder: TempDir,
}

pub fn embedded(database: &Database) -> SessionContext {
    let context = SessionContext::from(with_furl(SessionStateBuilder::new().with_default_features()).build());
    let tables = Arc::new(FurlSchema::new(database.clone()));
    context.catalog("datafusion").unwrap().register_schema("public", tables).unwrap();
    context
}

pub fn cells(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in batches {
        let columns: Vec<_> =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
        rows.extend(
            (0..batch.num_rows()).map(|row| columns.iter().map(|column| column.value(row).to_string()).collect()),
        );
    }
    rows
}

impl Harness {
    pub fn new(way: Way) -> Self {
        Self::open(way, TempDir::new().unwrap())
    }

    fn open(way: Way, folder: TempDir) -> Self {
        let database = Database::open(folder.path().join("db")).unwrap();
        let mut session = Session::new(database.clone());
        let set = format!("SET furl.pushdown = {}", way != Way::NoPushdown);
        futures::executor::block_on(session.execute(&set)).unwrap();
        Self { session, database, way, folder }
    }

    pub fn reopened(self) -> Self {
        drop(self.session);
        self.database.close().unwrap();
        Self::open(self.way, self.folder)
    }

    /// A path for a file outside the database.
    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// The rows of a statement as text, or its count.
    pub async fn execute(&mut self, sql: &str) -> Result<Result<Vec<Vec<String>>, u64>> {
        if self.way == Way::Embedded && ["SELECT", "WITH"].iter().any(|start| sql.starts_with(start)) {
            return Ok(Ok(cells(&embedded(&self.database).sql(sql).await?.collect().await?)));
        }
        Ok(match self.session.execute(sql).await? {
            Outcome::Rows(rows) => Ok(cells(&rows.collect().await?)),
            Outcome::Count(count) => Err(count),
            Outcome::Done | Outcome::Refreshed(_) => Err(0),
            other => panic!("the tests lack {other:?}"),
        })
    }

    /// Runs a script, and gives the rows of its last statement.
    pub async fn run(&mut self, script: &str) -> Vec<Vec<String>> {
        let mut rows = Vec::new();
        for sql in statements(script) {
            rows = self.execute(sql).await.unwrap_or_else(|error| panic!("{sql:.300}: {error}")).unwrap_or_default();
        }
        rows
    }

    /// The rows of a script's last statement, a line each.
    pub async fn text(&mut self, script: &str) -> String {
        self.run(script).await.iter().map(|row| row.join(" ")).collect::<Vec<_>>().join("\n")
    }

    pub async fn error(&mut self, sql: &str) -> String {
        self.execute(sql).await.expect_err(sql).to_string()
    }
}
