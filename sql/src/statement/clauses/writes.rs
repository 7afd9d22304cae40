//! What DataFusion does not read in `INSERT`, spelled without it.

use datafusion::sql::sqlparser::ast::{Expr, SetExpr, Statement, Value};

/// Whether a value is the word `DEFAULT`. Where it is left by now, its column has none.
pub(crate) fn is_default(value: &Expr) -> bool {
    matches!(value, Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

pub(super) fn spell_write(statement: &mut Statement) {
    let Statement::Insert(insert) = statement else { return };
    let Some(SetExpr::Values(values)) = insert.source.as_mut().map(|source| &mut *source.body) else { return };
    for value in values.rows.iter_mut().flat_map(|row| &mut row.content).filter(|value| is_default(value)) {
        *value = Expr::value(Value::Null);
    }
}
