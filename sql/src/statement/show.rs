//! `SHOW TABLES`, `SHOW FUNCTIONS`, `SHOW CREATE` and `DESCRIBE`.

use datafusion::arrow::array::StringArray;
use datafusion::arrow::compute::ilike;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Documentation;
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::sqlparser::ast;
use furldb::ColumnDef;

use super::syntax::name;
use super::{Command, command, immediate, words};
use crate::error::refuse;
use crate::external::statement as external;
use crate::functions::{INTERNAL, stored_type, usage_of};
use crate::value::json::planned_type;
use crate::value::types::{Kind, type_name};
use crate::{Outcome, Result, plain_views, print, view, zone};

/// The name, the kind and a call of each function, by name.
pub(crate) fn function_list(state: &SessionState) -> Vec<[String; 3]> {
    let documented = |found: Option<&Documentation>| {
        found.and_then(|found| found.syntax_example.lines().next()).unwrap_or_default().into()
    };
    let scalars = state.scalar_functions().iter().map(|(name, function)| {
        [
            name.clone(),
            "scalar".into(),
            usage_of(function).map_or_else(|| documented(function.documentation()), String::from),
        ]
    });
    let aggregates = state
        .aggregate_functions()
        .iter()
        .map(|(name, it)| [name.clone(), "aggregate".into(), documented(it.documentation())]);
    let windows = state
        .window_functions()
        .iter()
        .map(|(name, it)| [name.clone(), "window".into(), documented(it.documentation())]);
    let shorthands = super::clauses::macro_names().map(|name| [name.into(), "shorthand".into(), String::new()]);
    let mut all: Vec<_> = scalars
        .chain(aggregates)
        .chain(windows)
        .chain(shorthands)
        .filter(|[name, ..]| !name.starts_with(INTERNAL))
        .collect();
    all.sort_unstable();
    all.dedup_by(|[later, ..], [earlier, ..]| later == earlier);
    all
}

/// `[LIKE 'pattern']`
pub(super) fn functions(parser: &mut DFParser) -> Result<Command> {
    let pattern = if words(parser, "LIKE") { parser.parser.parse_literal_string()? } else { "%".into() };
    Ok(immediate(move |context| {
        let mut all = function_list(context.state);
        let names = StringArray::from_iter_values(all.iter().map(|[name, ..]| name));
        let are_wanted = ilike(&names, &StringArray::new_scalar(pattern))?;
        let mut are_wanted = are_wanted.values().iter();
        all.retain(|_| are_wanted.next() == Some(true));
        Outcome::text(["name", "kind", "usage"], all)
    }))
}

pub(super) fn tables(_: &mut DFParser) -> Result<Command> {
    Ok(immediate(|context| {
        let tables = context.source.tables();
        let views = view::all(&tables).map(|(table, rollup)| [view::name(&tables, table, rollup), "view".into()]);
        let mut rows: Vec<_> = tables.iter().map(|table| [table.name.clone(), "table".into()]).chain(views).collect();
        rows.extend(crate::external::names(&*context.source)?.into_iter().map(|name| [name, "external".into()]));
        rows.extend(plain_views::all(&*context.source)?.into_iter().map(|view| [view.name, "plain view".into()]));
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
        let in_zone = |own: &str, create: String| {
            if own == session_zone {
                vec![create]
            } else {
                vec![zone::setting(own), create, zone::setting(&session_zone)]
            }
        };
        let create_view = |table, rollup| {
            in_zone(&view::zone(table, rollup), print::create_view(&view::name(&tables, table, rollup), table, rollup))
        };
        let mut statements = Vec::new();
        if let Some(table) = tables.iter().find(|table| table.name == name) {
            statements.push(print::create_table(table));
            statements.extend(print::create_indexes(table));
            statements.extend(table.rollups.iter().flat_map(|rollup| create_view(table, rollup)));
        } else if let Some((table, rollup)) = view::find(&tables, &name)? {
            statements.extend(create_view(table, rollup));
        } else if let Some(view) = plain_views::find(&*context.source, &name)? {
            let names = if view.names == view.columns {
                String::new()
            } else {
                format!(" ({})", print::identifiers(&view.names))
            };
            statements.extend(in_zone(
                &view.zone,
                format!("CREATE VIEW {}{names} AS {}", print::identifier(&name), view.query),
            ));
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
        other if matches!(Kind::of(other), Kind::Date | Kind::Uuid) => type_name(other),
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
    let is_query = ["SELECT", "WITH", "FROM"].iter().any(|start| words(parser, start));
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
