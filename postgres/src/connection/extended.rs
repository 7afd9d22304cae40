//! The extended protocol: statements are parsed, bound to values as portals, and executed.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use furldb_sql::catalog::PostgresType;
use furldb_sql::{Parameter, statements};
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{BindComplete, CloseComplete, ParseComplete};
use pgwire::messages::response::EmptyQueryResponse;

use super::Connection;
use super::results::{Reply, types_of};
use super::statement::Call;
use crate::error::{Result, refusal};
use crate::messages::{Bind, Formats, Named};
use crate::options::limits;
use crate::values::parameter;

/// The type of a literal in quotes, which like 0 says nothing.
const UNKNOWN: u32 = 705;

/// How asyncpg starts to ask what some types are made of, by a recursion over domains, ranges and records.
const TYPE_LOOKUP: &str = "WITH RECURSIVE typeinfo_tree(";
/// The same question where the only such types are arrays.
const ARRAY_LOOKUP: &str = "
    SELECT list.oid, 'pg_catalog' AS ns, list.typname AS name, CAST('b' AS BYTEA) AS kind, NULL AS basetype,
        item.oid AS elemtype, CAST(',' AS BYTEA) AS elemdelim, NULL AS range_subtype, NULL AS attrtypoids, NULL AS attrnames,
        0 AS depth, NULL AS basetype_name, item.typname AS elemtype_name, NULL AS range_subtype_name
    FROM pg_catalog.pg_type AS list JOIN pg_catalog.pg_type AS item ON item.oid = list.typelem WHERE list.oid = ANY($1)";
/// The type `oid[]`, of its parameter.
const OID_ARRAY: u32 = 1028;

#[derive(Clone, Default)]
pub(super) struct Prepared {
    sql: Arc<str>,
    /// The numbers of the types of its parameters.
    types: Arc<[u32]>,
    /// The columns that the client has been told of.
    promised: Option<SchemaRef>,
}

#[derive(Default)]
pub(super) struct Portal {
    statement: Prepared,
    parameters: Vec<Parameter>,
    formats: Formats,
    /// `None` until it has been started.
    pub reply: Option<Reply>,
    /// Whether it outlives its transaction.
    pub is_held: bool,
}

impl Portal {
    pub fn of_cursor(reply: Reply, is_held: bool) -> Self {
        Self { reply: Some(reply), is_held, ..Self::default() }
    }
}

fn data_types(oids: &[u32]) -> Vec<Option<DataType>> {
    let data_type = |oid: u32| PostgresType::with_oid(oid).map_or(DataType::Utf8, PostgresType::data_type);
    oids.iter().map(|&oid| (oid != 0 && oid != UNKNOWN).then(|| data_type(oid))).collect()
}

impl Connection {
    pub(super) async fn parse(&mut self, name: String, mut text: String, mut types: Vec<u32>) -> Result<()> {
        if text.starts_with(TYPE_LOOKUP) {
            (text, types) = (ARRAY_LOOKUP.into(), vec![OID_ARRAY]);
        }
        let mut all = statements(&text);
        let sql: Arc<str> = all.next().unwrap_or_default().into();
        if all.next().is_some() {
            return refusal("42601", "a prepared statement is one statement; send the others by themselves");
        }
        if !name.is_empty() {
            if self.statements.contains_key(&name) {
                return refusal("42P05", format!("there is already a prepared statement {name:?}"));
            }
            let bytes: usize =
                self.statements.iter().map(|(name, kept)| name.len() + kept.sql.len() + 4 * kept.types.len()).sum();
            if self.statements.len() >= limits::STATEMENTS || bytes > limits::STATEMENT_BYTES {
                return refusal(
                    "54000",
                    format!("a connection keeps at most {} statements, of 64 MiB in all", limits::STATEMENTS),
                );
            }
        }
        self.latest_sql = sql.clone();
        if sql.contains('$') {
            let given = data_types(&types);
            let found = self.session.parameter_types_on(self.shared.backend.tables().await?, &sql, &given).await?;
            types.resize(found.len(), 0);
            for (oid, of) in types.iter_mut().zip(found).filter(|(oid, _)| [0, UNKNOWN].contains(oid)) {
                *oid = PostgresType::of(&Field::new("", of, true)).oid();
            }
        }
        self.statements.insert(name, Prepared { sql, types: types.into(), promised: None });
        self.wire.push(ParseComplete::new())
    }

    fn statement(&self, name: &str) -> Result<Prepared> {
        self.statements
            .get(name)
            .cloned()
            .map_or_else(|| refusal("26000", format!("there is no prepared statement {name:?}")), Ok)
    }

    pub(super) fn bind(&mut self, bind: Bind) -> Result<()> {
        let statement = self.statement(&bind.statement)?;
        let count = statement.types.len();
        if bind.parameters.len() != count {
            return refusal("08P01", format!("the statement takes {count} parameters, not {}", bind.parameters.len()));
        }
        bind.parameter_formats.check_count(count)?;
        let read = |(place, bytes)| parameter(bytes, statement.types[place], bind.parameter_formats.is_binary(place));
        let parameters = bind.parameters.into_iter().enumerate().map(read).collect::<Result<_>>()?;
        self.open(
            bind.portal,
            Portal { statement, parameters, formats: bind.result_formats, reply: None, is_held: false },
        )?;
        self.wire.push(BindComplete::new())
    }

    /// Only the portal with no name takes the place of another.
    pub(super) fn open(&mut self, name: String, portal: Portal) -> Result<()> {
        if !name.is_empty() && self.portals.contains_key(&name) {
            return refusal("42P03", format!("there is already a cursor {name:?}"));
        }
        if !name.is_empty() && self.portals.keys().filter(|name| !name.is_empty()).count() >= limits::CURSORS {
            return refusal("54000", format!("a connection has at most {} cursors open; close some", limits::CURSORS));
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    pub(super) async fn describe(&mut self, named: Named) -> Result<()> {
        match named {
            Named::Statement(name) => self.describe_statement(name).await,
            Named::Portal(name) => {
                let mut portal = self.take_cursor(&name)?;
                // Only running a query shows its types for certain.
                if self.words_of(&portal.statement.sql).is_query() {
                    self.start(&mut portal).await?;
                }
                match &portal.reply {
                    Some(reply) => self.describe_reply(reply, Some(&portal.formats))?,
                    None => self.wire.push(NoData::new())?,
                }
                self.portals.insert(name, portal);
                Ok(())
            }
        }
    }

    async fn describe_statement(&mut self, name: String) -> Result<()> {
        let mut statement = self.statement(&name)?;
        self.latest_sql = statement.sql.clone();
        let words = self.words_of(&statement.sql);
        if words.is_query() && words.at(0) != "FETCH" {
            let tables = self.shared.backend.tables().await?;
            statement.promised =
                self.session.prepare_on(tables, &statement.sql, &data_types(&statement.types)).await?.columns;
        }
        self.wire.push(ParameterDescription::new(statement.types.to_vec()))?;
        match &statement.promised {
            Some(columns) => self.describe_columns(columns, &types_of(columns), &Formats::default())?,
            None if words.at(0) == "FETCH" => {
                self.describe_reply(&super::cursors::fetch(&statement.sql)?, Some(&Formats::default()))?
            }
            None => self.wire.push(NoData::new())?,
        }
        self.statements.insert(name, statement);
        Ok(())
    }

    async fn start(&mut self, portal: &mut Portal) -> Result<()> {
        if portal.reply.is_none() {
            let Prepared { sql, promised, .. } = &portal.statement;
            self.latest_sql = sql.clone();
            let call = Call { sql, parameters: &portal.parameters, is_last: self.wire.next_kind() == Some(b'S') };
            let mut reply = self.run(call).await?;
            if let (Reply::Rows(cursor, _), Some(promised)) = (&mut reply, promised) {
                cursor.keep_promise(promised)?;
            }
            portal.reply = Some(reply);
        }
        Ok(())
    }

    pub(super) async fn execute(&mut self, name: &str, most_rows: Option<usize>) -> Result<()> {
        let mut portal = self.take_cursor(name)?;
        if portal.reply.is_none() && portal.statement.sql.is_empty() {
            return self.wire.push(EmptyQueryResponse::new());
        }
        self.start(&mut portal).await?;
        if let Some(reply) = &mut portal.reply {
            self.send_reply(reply, &portal.formats, most_rows).await?;
        }
        self.portals.insert(name.into(), portal);
        Ok(())
    }

    pub(super) fn close(&mut self, named: Named) -> Result<()> {
        match named {
            Named::Statement(name) => drop(self.statements.remove(&name)),
            Named::Portal(name) => drop(self.portals.remove(&name)),
        }
        self.wire.push(CloseComplete::new())
    }
}
