//! `SHOW TABLES`, `SHOW CREATE` and `DESCRIBE`.

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::sqlparser::ast;
use furldb::ColumnDef;

use super::syntax::name;
use super::{Command, Context, command, words};
use crate::error::refuse;
use crate::external::statement as external;
use crate::functions::stored_type;
use crate::value::json::planned_type;
use crate::{Outcome, Result, print, view, zone};

fn immediate(run: impl FnOnce(&Context) -> Result<Outcome> + Send + 'static) -> Command {
    command(|context| Box::pin(std::future::ready(run(&context))))
}

pub(super) fn tables(_: &mut DFParser) -> Result<Command> {
    Ok(immediate(|context| {
        let tables = context.source.tables();
        let views = view::all(&tables).map(|(table, rollup)| [view::name(&tables, table, rollup), "view".into()]);
        let mut rows: Vec<_> = tables.iter().map(|table| [table.name.clone(), "table".into()]).chain(views).collect();
        rows.extend(crate::external::names(&*context.source)?.into_iter().map(|name| [name, "external".into()]));
        rows.sort_unstable();
        Outcome::text(["name", "kind"], rows)
    }))
}

/// `[TABLE | [MATERIALIZED] VIEW] name`. A table comes with its indexes and views, a statement to a row.
pub(super) fn create(parser: &mut DFParser) -> Result<Command> {
    _ = ["TABLE", "MATERIALIZED VIEW", "VIEW"].iter().any(|kind| words(parser, kind));
    let name = name(parser)?;
    Ok(external::show_create(&name).or(immediate(move |context| {
        let tables = context.source.tables();
        let session_zone = zone::of(context.state);
        let create_view = |table, rollup| {
            let create = print::create_view(&view::name(&tables, table, rollup), table, rollup);
            match view::zone(table, rollup) {
                own if own == session_zone => vec![create],
                own => vec![zone::setting(&own), create, zone::setting(&session_zone)],
            }
        };
        let mut statements = Vec::new();
        if let Some(table) = tables.iter().find(|table| table.name == name) {
            statements.push(print::create_table(table));
            statements.extend(print::create_indexes(table));
            statements.extend(table.rollups.iter().flat_map(|rollup| create_view(table, rollup)));
        } else if let Some((table, rollup)) = view::find(&tables, &name)? {
            statements.extend(create_view(table, rollup));
        } else {
            refuse!("there is no table or view {name:?}");
        }
        Outcome::text(["statement"], statements.into_iter().map(|statement| [statement + ";"]).collect())
    })))
}

/// A type by the name that `CREATE TABLE` gives it, or else by Arrow's.
fn describe_field(field: &Field) -> (String, String, bool) {
    let column = ColumnDef::new(field.name(), stored_type(field.data_type()));
    let sql_type = match field.data_type() {
        DataType::Decimal128(precision, scale) => format!("DECIMAL({precision}, {scale})"),
        stored if *stored == planned_type(column.column_type) => print::column_type(&column),
        other => other.to_string(),
    };
    (column.name, sql_type, field.is_nullable())
}

fn description(columns: impl Iterator<Item = (String, String, bool)>) -> Result<Outcome> {
    let rows = columns.map(|(name, sql_type, nullable)| [name, sql_type, if nullable { "YES" } else { "NO" }.into()]);
    Outcome::text(["column_name", "data_type", "is_nullable"], rows.collect())
}

/// `[TABLE] name`, or a query
pub(super) fn describe(parser: &mut DFParser) -> Result<Command> {
    let is_query = words(parser, "SELECT") || words(parser, "WITH");
    let (table, query) = if is_query {
        parser.parser.prev_token();
        (None, Statement::Statement(Box::new(ast::Statement::Query(parser.parser.parse_query()?))))
    } else {
        words(parser, "TABLE");
        let name = name(parser)?;
        let query = super::parser(&format!("SELECT * FROM {}", print::identifier(&name)))?.parse_statement()?;
        (Some(name), query)
    };
    Ok(command(|context| {
        Box::pin(async move {
            match context.source.tables().iter().find(|other| Some(&other.name) == table.as_ref()) {
                Some(table) => description(
                    table
                        .columns
                        .iter()
                        .map(|column| (column.name.clone(), print::column_type(column), column.nullable)),
                ),
                None => {
                    let plan = super::planning::plan(context.state, query).await?;
                    description(super::names::shown_schema(&plan).fields().iter().map(|field| describe_field(field)))
                }
            }
        })
    }))
}
