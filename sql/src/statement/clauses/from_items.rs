//! Files and functions in `FROM`, spelled as the tables and subqueries that DataFusion plans.

use std::ops::ControlFlow;
use std::path::Path;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::*;

use super::scope::quoted;
use super::{Flow, flow, json, normalized, select_all};
use crate::error::refuse;
use crate::external::file_table_name;
use crate::statement::grammar::{call, text_of};

pub(super) struct FromItems<'a> {
    pub state: &'a SessionState,
}

impl VisitorMut for FromItems<'_> {
    type Break = DataFusionError;

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        let tables = select
            .from
            .iter()
            .flat_map(|from| [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation)));
        let spelled: Result<Vec<_>> =
            tables.enumerate().map(|(place, table)| self.spelled(table, place, select)).collect();
        flow(spelled.map(|spelled| {
            let tables = select.from.iter_mut().flat_map(|from| {
                [&mut from.relation].into_iter().chain(from.joins.iter_mut().map(|join| &mut join.relation))
            });
            for (table, spelled) in tables.zip(spelled) {
                if let Some(spelled) = spelled {
                    *table = spelled;
                }
            }
        }))
    }
}

pub(super) fn plain_arguments(arguments: &[FunctionArg]) -> Option<Vec<Expr>> {
    let plain = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
        _ => None,
    };
    arguments.iter().map(plain).collect()
}

/// Whether `select` names a column as `name`, with no table before it.
fn mentions(select: &Select, name: &Ident) -> bool {
    let check = |expr: &Expr| match expr {
        Expr::Identifier(other) if normalized(other) == normalized(name) => ControlFlow::Break(()),
        Expr::CompoundFieldAccess { root, .. } if matches!(&**root, Expr::Identifier(other) if normalized(other) == normalized(name)) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    visit_expressions(select, check).is_break()
}

fn alias_or(alias: &Option<TableAlias>, name: &str) -> TableAlias {
    alias.clone().unwrap_or_else(|| TableAlias { explicit: true, name: quoted(name), columns: Vec::new(), at: None })
}

/// `LATERAL (SELECT value AS column) AS alias`
fn subquery_of(value: Expr, column: Ident, alias: TableAlias) -> Result<Option<TableFactor>> {
    let reads_column = |part: &Expr| match part {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    let lateral = visit_expressions(&value, reads_column).is_break();
    let mut subquery = select_all(Vec::new())?;
    if let SetExpr::Select(inner) = &mut *subquery.body {
        inner.projection = vec![SelectItem::ExprWithAlias { expr: value, alias: column }];
    }
    Ok(Some(TableFactor::Derived { lateral, subquery, alias: Some(alias), sample: None }))
}

/// `table` as the one of the files at `path`.
fn of_files(
    table: &TableFactor,
    format: Option<&str>,
    path: &str,
    options: &[(String, String)],
) -> Option<TableFactor> {
    let mut table = table.clone();
    if let TableFactor::Table { name, alias, args, .. } = &mut table {
        let file = Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path);
        *name = quoted(&file_table_name(format, path, options)).into();
        *alias = Some(alias_or(alias, file.split('.').next().unwrap_or(file)));
        *args = None;
    }
    Some(table)
}

/// `name = constant`, by the name that external tables have for it.
fn file_option(argument: &FunctionArg) -> Option<(String, String)> {
    let (name, value) = match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (name, value),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp { left, op: BinaryOperator::Eq, right }))
            if let Expr::Identifier(name) = &**left =>
        {
            (name, &**right)
        }
        _ => return None,
    };
    let Expr::Value(constant) = value else { return None };
    let name = match &*normalized(name) {
        "header" => "has_header".into(),
        "delim" | "sep" => "delimiter".into(),
        "nullstr" => "null".into(),
        "skip" => "skip_lines".into(),
        "timestampformat" => "time_format".into(),
        other => other.into(),
    };
    Some((name, text_of(value).map_or_else(|| constant.to_string(), Into::into)))
}

impl FromItems<'_> {
    /// What to put for the table at this `place` of `select`, if it needs another spelling.
    fn spelled(&self, table: &TableFactor, place: usize, select: &Select) -> Result<Option<TableFactor>> {
        let (name, arguments, alias) = match table {
            TableFactor::Table { name, args: None, .. } => {
                let [ObjectNamePart::Identifier(Ident { value, quote_style: Some('\''), .. })] = &name.0[..] else {
                    return Ok(None);
                };
                return Ok(of_files(table, None, value, &[]));
            }
            TableFactor::UNNEST { array_exprs, alias, with_offset: false, with_ordinality: false, .. }
                if let [array] = &array_exprs[..]
                    && (place > 0 || alias.as_ref().is_none_or(|alias| alias.columns.is_empty())) =>
            {
                let alias = alias_or(alias, "unnest");
                return subquery_of(call("unnest", vec![array.clone()]), alias.name.clone(), alias);
            }
            TableFactor::Table { name, args: Some(arguments), alias, with_ordinality: false, .. } => {
                (name, &arguments.args, alias)
            }
            TableFactor::Function { name, args, alias, with_ordinality: false, .. } => (name, args, alias),
            _ => return Ok(None),
        };
        let function = name.to_string().to_lowercase();
        let mut alias = alias_or(alias, &function);
        let format = match function.trim_end_matches("_auto") {
            "read_csv" => Some("CSV"),
            "read_parquet" | "parquet_scan" => Some("PARQUET"),
            "read_json" | "read_ndjson" => Some("JSON"),
            _ => None,
        };
        if format.is_some() {
            let path = arguments.get(..1).and_then(plain_arguments).and_then(|mut first| first.pop());
            let options: Option<Vec<_>> = arguments.iter().skip(1).map(file_option).collect();
            return match (path.as_ref().and_then(text_of), options) {
                (Some(path), Some(options)) => Ok(of_files(table, format, path, &options)),
                _ => refuse!(
                    "{function} takes a path, and options such as header = true; for more, write CREATE EXTERNAL TABLE"
                ),
            };
        }
        match plain_arguments(arguments).as_deref() {
            Some(values) if function == "regexp_split_to_table" => {
                let parts = call("regexp_split_to_array", values.to_vec());
                subquery_of(call("unnest", vec![parts]), alias.name.clone(), alias)
            }
            // Elements are called `value`, but PostgreSQL also takes the table's name for its one column.
            _ if let Some(items) = json::unnested(name, arguments) => {
                let is_value = !function.ends_with("object_keys") && !mentions(select, &alias.name);
                subquery_of(items, if is_value { quoted("value") } else { alias.name.clone() }, alias)
            }
            _ if self.state.table_functions().contains_key(&function) => {
                let names_column =
                    alias.columns.is_empty() && mentions(select, &alias.name) && !mentions(select, &quoted("value"));
                let mut table = table.clone();
                let TableFactor::Table { alias: own, .. } = &mut table else { return Ok(None) };
                alias.columns.push(TableAliasColumnDef { name: alias.name.clone(), data_type: None });
                *own = Some(alias);
                Ok(names_column.then_some(table))
            }
            Some(values) if function == "unnest" || self.state.scalar_functions().contains_key(&function) => {
                subquery_of(call(&function, values.to_vec()), alias.name.clone(), alias)
            }
            _ => Ok(None),
        }
    }
}
