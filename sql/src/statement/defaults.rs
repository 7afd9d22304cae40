//! `DEFAULT`, in a column's definition and in `INSERT`.

use datafusion::logical_expr::Expr as Planned;
use datafusion::sql::sqlparser::ast::{
    self, Expr, Ident, Insert, SelectItem, SetExpr, TableFactor, TableObject, Value,
};
use furldb::{ColumnDef, ColumnDefault, ColumnType, TableDef};

use super::clauses::{is_default, normalized};
use super::{Context, parser};
use crate::error::refuse;
use crate::functions::convert_value;
use crate::translate::value_of;
use crate::value::json::planned_type;
use crate::value::types::instant_in;
use crate::{Result, print, zone};

/// The default that `sql` stands for in this `column`; `None` for NULL.
pub(super) async fn evaluated(context: &Context<'_>, column: &ColumnDef, sql: &str) -> Result<Option<ColumnDefault>> {
    let bare: String = sql.to_lowercase().replace([' ', '(', ')'], "");
    let is_today = column.column_type == ColumnType::Date
        && ["current_date", "today", "casttimezone'utc',nowasdate"].contains(&&*bare);
    if is_today && zone::of(context.state) != "UTC" && !bare.starts_with("cast") {
        refuse!("the default of a DATE is the day in UTC; write it in a session whose zone is UTC");
    }
    if is_today || ["now", "current_timestamp", "transaction_timestamp", "statement_timestamp"].contains(&&*bare) {
        return Ok(Some(ColumnDefault::Now));
    }
    if ["gen_random_uuid", "uuid"].contains(&&*bare) {
        return Ok(Some(ColumnDefault::RandomUuid));
    }
    let plan = context.plan(&format!("SELECT {sql}")).await?;
    let is_constant = super::view::instability(&plan)?.is_none();
    let constant = context.simplified(plan)?.expressions().pop().map(Planned::unalias);
    let Some(Planned::Literal(constant, _)) = constant.filter(|_| is_constant) else {
        refuse!("the default of column {:?} must be a constant, now(), current_date or gen_random_uuid()", column.name)
    };
    let stored = match column.column_type {
        ColumnType::Timestamp => convert_value(&constant, &instant_in(&zone::of(context.state)))?,
        ColumnType::Json => convert_value(&constant, &planned_type(ColumnType::String))?,
        of => convert_value(&constant, &planned_type(of))?,
    };
    Ok(value_of(&stored).filter(|value| *value != furldb::Value::Null).map(ColumnDefault::Value))
}

/// What the word `DEFAULT` stands for.
pub(super) fn expression_of(column: &ColumnDef) -> Result<Expr> {
    match print::default_of(column) {
        Some(sql) => Ok(parser(&sql)?.parser.parse_expr()?),
        None => Ok(Expr::value(Value::Null)),
    }
}

/// Has an `INSERT` name its columns, and give a value to each that has a default.
pub(super) fn write_out(context: &Context, insert: &mut Insert) -> Result<()> {
    let TableObject::TableName(name) = &insert.table else { return Ok(()) };
    let last_name = |name: &ast::ObjectName| name.0.last().and_then(|part| part.as_ident()).map(normalized);
    let Some(table) = context.source.tables().into_iter().find(|table| Some(&table.name) == last_name(name).as_ref())
    else {
        return Ok(());
    };
    let quoted = |column: &ColumnDef| ast::ObjectName::from(Ident::with_quote('"', &column.name));
    if insert.source.is_none() {
        insert.source = Some(parser("VALUES (DEFAULT)")?.parser.parse_query()?);
    }
    let Some(source) = &mut insert.source else { return Ok(()) };
    let width = match &*source.body {
        SetExpr::Values(values) => values.rows.first().map(|row| row.content.len()),
        _ => None,
    };
    if let Some(width) = width.filter(|&width| insert.columns.is_empty() && width < table.columns.len()) {
        insert.columns = table.columns[..width].iter().map(quoted).collect();
    }
    if table.columns.iter().all(|column| column.default.is_none()) {
        return Ok(());
    }
    let given = given_columns(&table, &Vec::from_iter(insert.columns.iter().filter_map(last_name)));
    let is_left_out = |column: &&ColumnDef| column.default.is_some() && !given.contains(&Some(column));
    let left_out = Vec::from_iter(table.columns.iter().filter(is_left_out));
    let defaults = left_out.iter().map(|column| expression_of(column)).collect::<Result<Vec<_>>>()?;
    insert.columns.extend(left_out.into_iter().map(quoted));
    if let SetExpr::Values(values) = &mut *source.body {
        for row in &mut values.rows {
            for (value, column) in row.content.iter_mut().zip(&given) {
                if let Some(column) = column.filter(|_| is_default(value)) {
                    *value = expression_of(column)?;
                }
            }
            row.content.extend(defaults.iter().cloned());
        }
    } else if !defaults.is_empty() {
        let mut wider = parser("SELECT * FROM (SELECT 1) AS given")?.parser.parse_query()?;
        if let SetExpr::Select(select) = &mut *wider.body
            && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
        {
            std::mem::swap(subquery, source);
            let named = |(place, expr)| SelectItem::ExprWithAlias {
                expr,
                alias: Ident::with_quote('"', format!("#default{place}")),
            };
            select.projection.extend(defaults.into_iter().enumerate().map(named));
        }
        *source = wider;
    }
    Ok(())
}

/// The columns with these `names`, or with none all.
fn given_columns<'a>(table: &'a TableDef, names: &[String]) -> Vec<Option<&'a ColumnDef>> {
    if names.is_empty() {
        table.columns.iter().map(Some).collect()
    } else {
        names.iter().map(|name| table.find_column(name)).collect()
    }
}
