//! What DataFusion does not read in `INSERT` and `DELETE`, spelled without it.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Delete, Expr, FromTable, Insert, SetExpr, Statement, TableFactor, Value, visit_expressions_mut,
};

use super::normalized;

pub(super) fn spell_write(statement: &mut Statement) {
    match statement {
        Statement::Insert(insert) => defaults_as_nulls(insert),
        Statement::Delete(delete) => drop_alias(delete),
        _ => {}
    }
}

/// No column has another default than NULL.
fn defaults_as_nulls(insert: &mut Insert) {
    let Some(SetExpr::Values(values)) = insert.source.as_mut().map(|source| &mut *source.body) else { return };
    for value in values.rows.iter_mut().flat_map(|row| &mut row.content) {
        if let Expr::Identifier(word) = value
            && word.quote_style.is_none()
            && word.value.eq_ignore_ascii_case("default")
        {
            *value = Expr::value(Value::Null);
        }
    }
}

/// A `DELETE` has one table and no subquery, so its columns need no qualifier.
fn drop_alias(delete: &mut Delete) {
    let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
    let Some(TableFactor::Table { alias: Some(alias), .. }) = from.first().map(|table| &table.relation) else { return };
    let alias = normalized(&alias.name);
    _ = visit_expressions_mut(&mut delete.selection, |expr| {
        if let Expr::CompoundIdentifier(names) = expr
            && let [table, column] = &names[..]
            && normalized(table) == alias
        {
            *expr = Expr::Identifier(column.clone());
        }
        ControlFlow::<()>::Continue(())
    });
}
