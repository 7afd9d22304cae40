//! A name without quotes finds a column that is spelled with capitals, as in DuckDB, if no other could be meant.

use std::collections::BTreeSet;

use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{Expr, VisitorMut};
use datafusion::sql::sqlparser::tokenizer::Location;

use super::{Flow, normalized, walk};

struct Quoter<'a> {
    missing: &'a Column,
    /// Where the statement has that name, if the error says.
    place: Option<Location>,
    spelling: &'a str,
    has_quoted: bool,
}

/// If `error` is of such a name, spells it as the column does. Returns whether it has.
pub(crate) fn match_letter_case(statement: &mut Statement, error: &DataFusionError) -> bool {
    let DataFusionError::SchemaError(cause, _) = error.find_root() else { return false };
    let SchemaError::FieldNotFound { field, valid_fields } = &**cause else { return false };
    let names = valid_fields.iter().map(|column| &*column.name);
    let alike: BTreeSet<_> = names.filter(|name| name.to_lowercase() == field.name).collect();
    let span = error.diagnostic().and_then(|diagnostic| diagnostic.span).or(field.spans.first());
    let (Some(spelling), 1) = (alike.first(), alike.len()) else { return false };
    let place = span.map(|span| Location::new(span.start.line, span.start.column));
    let mut quoter = Quoter { missing: field, place, spelling, has_quoted: false };
    walk(statement, &mut quoter).is_ok() && quoter.has_quoted
}

impl VisitorMut for Quoter<'_> {
    type Break = DataFusionError;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        let parts = match expr {
            Expr::Identifier(name) => std::slice::from_mut(name),
            Expr::CompoundIdentifier(parts) => parts,
            _ => &mut [],
        };
        let is_the_use = match (&*parts, &self.missing.relation) {
            ([.., table, name], Some(own)) => normalized(table) == own.table() && normalized(name) == self.missing.name,
            (parts, _) => parts.iter().any(|part| Some(part.span.start) == self.place),
        };
        if is_the_use && let Some(name) = parts.last_mut().filter(|name| name.quote_style.is_none()) {
            name.value = self.spelling.into();
            name.quote_style = Some('"');
            self.has_quoted = true;
        }
        Flow::Continue(())
    }
}
