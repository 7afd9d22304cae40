//! Keeps the digits of the numbers in `INSERT ... VALUES`, which DataFusion would read as floats.

use std::sync::Arc;

use datafusion::sql::parser::Statement;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{self, Expr, ObjectName, SetExpr, TableObject, UnaryOperator, Value};
use furldb::{ColumnType, TableDef};

fn last_name(name: &ObjectName) -> Option<String> {
    Some(IdentNormalizer::default().normalize(name.0.last()?.as_ident()?.clone()))
}

/// Turns numbers into text where a cast from text is the exact one: a decimal then keeps all its digits, and an integer
/// column refuses `7.5` and does not take 7.
pub(super) fn keep_digits(statement: &mut Statement, tables: impl FnOnce() -> Vec<Arc<TableDef>>) -> Option<()> {
    let Statement::Statement(statement) = statement else { return None };
    let ast::Statement::Insert(insert) = &mut **statement else { return None };
    let (TableObject::TableName(name), SetExpr::Values(values)) = (&insert.table, &mut *insert.source.as_mut()?.body)
    else {
        return None;
    };
    let name = last_name(name)?;
    let table = tables().into_iter().find(|table| table.name == name)?;
    let columns = match &insert.columns[..] {
        [] => table.columns.iter().collect(),
        named => named.iter().map(|name| table.find_column(&last_name(name)?)).collect::<Option<Vec<_>>>()?,
    };
    for (cell, column) in values.rows.iter_mut().flat_map(|row| row.content.iter_mut().zip(&columns)) {
        let text = match (digits(cell), column.column_type) {
            (Some(digits), ColumnType::Decimal { .. }) => digits,
            (Some(digits), ColumnType::Int64 | ColumnType::UInt64) if digits.contains('.') => {
                digits.trim_end_matches('0').trim_end_matches('.').into()
            }
            _ => continue,
        };
        *cell = Expr::value(Value::SingleQuotedString(text));
    }
    Some(())
}

/// A literal number that has no exponent.
fn digits(expr: &Expr) -> Option<String> {
    match expr {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if matches!(**expr, Expr::Value(_)) => {
            Some(format!("-{}", digits(expr)?))
        }
        Expr::Value(value) => match &value.value {
            Value::Number(digits, _) if !digits.contains(['e', 'E']) => {
                Some(if digits.starts_with('.') { format!("0{digits}") } else { digits.clone() })
            }
            _ => None,
        },
        _ => None,
    }
}
