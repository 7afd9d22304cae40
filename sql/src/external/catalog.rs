//! The engine tables that hold external tables' definitions and indexes.
//!
//! `furl:external` has a row for each external table: its name, its definition as JSON, and its schema as an Arrow IPC
//! stream. The tables of its indexes have names that start with `furl:external:NAME:`. They are made before the
//! definition that names them is committed and dropped after, so a crash leaves at most tables that nothing reads.

use std::collections::BTreeSet;

use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use furldb::{ColumnType, Database, Query, Snapshot, TableDef, Timestamp, Value, col};
use parking_lot::Mutex;

use super::definition::ExternalTable;
use super::index::Index;
use super::{Result, fail};

const CATALOG: &str = "furl:external";

/// The external tables that statements of this process are changing, each with the identity of its database.
static CHANGING: Mutex<BTreeSet<(u128, String)>> = Mutex::new(BTreeSet::new());

/// Whether an engine table of this name belongs to external tables or plain views. SQL neither shows nor changes those.
pub fn is_reserved(table: &str) -> bool {
    table == crate::plain_views::TABLE
        || table.strip_prefix(CATALOG).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
}

/// The start of the names of the engine tables under `names`.
pub fn prefix(names: &[&str]) -> String {
    let escaped = names.iter().map(|name| name.replace('%', "%25").replace(':', "%3A") + ":");
    format!("{CATALOG}:{}", escaped.collect::<String>())
}

fn rows(snapshot: &Snapshot, query: impl FnOnce(Query) -> Query) -> Result<Vec<Vec<Value>>> {
    match snapshot.table(CATALOG) {
        Ok(_) => Ok(snapshot.query(&query(Query::on(CATALOG).select(["name", "definition", "schema"])))?.values()),
        Err(_) => Ok(Vec::new()),
    }
}

fn decode(row: &[Value]) -> Result<ExternalTable> {
    let [name, Value::String(definition), Value::Bytes(schema)] = row else {
        fail!("table {CATALOG:?} was not made by furl")
    };
    let table = serde_json::from_str(definition)
        .map_err(|error| format!("this version of furl cannot read the definition of table {name}: {error}"))?;
    Ok(ExternalTable { schema: StreamReader::try_new(&schema[..], None)?.schema(), ..table })
}

/// All external tables, by name.
pub fn all(snapshot: &Snapshot) -> Result<Vec<ExternalTable>> {
    rows(snapshot, |query| query.order_by("name"))?.iter().map(|row| decode(row)).collect()
}

pub fn find(snapshot: &Snapshot, name: &str) -> Result<Option<ExternalTable>> {
    rows(snapshot, |query| query.filter(col("name").eq(name)))?.first().map(|row| decode(row)).transpose()
}

/// The right to change one external table and its indexes. Dropping it gives that up.
pub struct Change {
    pub database: Database,
    key: (u128, String),
}

impl Change {
    /// Fails if another process is writing to the database, or another statement is changing this table.
    pub fn start(database: Database, name: &str) -> Result<Self> {
        // The write lock comes first, so that what is read from here on is the latest.
        database.transaction().commit()?;
        let key = (database.snapshot()?.identity(), name.to_owned());
        if !CHANGING.lock().insert(key.clone()) {
            fail!("table {name:?} is being refreshed or changed by another statement; try again when that has ended");
        }
        Ok(Self { database, key })
    }

    /// The table as it is now.
    pub fn current(&self) -> Result<Option<ExternalTable>> {
        find(&self.database.snapshot()?, &self.key.1)
    }

    /// Gives the table a new definition, or with `None` drops it. Indexes that are new to it start empty.
    pub fn save(&self, table: Option<&ExternalTable>) -> Result<()> {
        self.drop_leftovers()?;
        let catalog = TableDef::new(CATALOG, "changed")
            .required_column("name", ColumnType::String)
            .required_column("definition", ColumnType::String)
            .required_column("schema", ColumnType::Bytes);
        let saved = self.database.declare(catalog).map_err(Into::into).and_then(|_| self.commit(table));
        saved.and(self.drop_leftovers())
    }

    fn commit(&self, table: Option<&ExternalTable>) -> Result<()> {
        let (name, mut transaction) = (self.key.1.as_str(), self.database.transaction());
        transaction.delete(CATALOG, col("name").eq(name))?;
        if let Some(table) = table {
            for needed in storage(table)? {
                self.database.declare(needed)?;
            }
            let schema = StreamWriter::try_new(Vec::new(), &table.schema)?.into_inner()?;
            let row = [Timestamp::now().into(), name.into(), serde_json::to_string(table)?.into(), schema.into()];
            transaction.insert_values(CATALOG, &row)?;
        }
        Ok(transaction.commit().map(drop)?)
    }

    /// Drops the engine tables of indexes that the table does not have.
    pub fn drop_leftovers(&self) -> Result<()> {
        let (owned, needed) = (prefix(&[&self.key.1]), self.current()?.as_ref().map_or(Ok(Vec::new()), storage)?);
        for table in self.database.tables()? {
            if table.name.starts_with(&owned) && needed.iter().all(|needed| needed.name != table.name) {
                self.database.drop_table(&table.name)?;
            }
        }
        Ok(())
    }
}

fn storage(table: &ExternalTable) -> Result<Vec<TableDef>> {
    Ok(Index::all(table)?.iter().flat_map(Index::tables).collect())
}

impl Drop for Change {
    fn drop(&mut self) {
        CHANGING.lock().remove(&self.key);
    }
}
