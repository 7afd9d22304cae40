//! An alias that is used later in its own `SELECT`, as DuckDB allows. A column of that name comes first.

use std::ops::ControlFlow;

use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::tokenizer::Location;

use super::{Flow, name_of, normalized, walk};

/// The longest expression that is written out, so that aliases of aliases cannot double a statement without end.
const LONGEST: usize = 16 << 10;

struct Writer {
    name: String,
    /// Where the statement has the name that no column has.
    place: Location,
    has_written: bool,
}

/// If `error` is of a name that an earlier alias has, puts that alias's expression there. Returns whether it has.
pub(crate) fn write_out_alias(statement: &mut Statement, error: &DataFusionError) -> bool {
    let DataFusionError::SchemaError(cause, _) = error.find_root() else { return false };
    let SchemaError::FieldNotFound { field, .. } = &**cause else { return false };
    let span = error.diagnostic().and_then(|diagnostic| diagnostic.span).or(field.spans.first());
    let Some(start) = span.map(|span| span.start).filter(|_| field.relation.is_none()) else { return false };
    let mut writer =
        Writer { name: field.name.clone(), place: Location::new(start.line, start.column), has_written: false };
    walk(statement, &mut writer).is_ok() && writer.has_written
}

/// Whether two copies of an expression have one value.
fn can_be_copied(value: &Expr) -> bool {
    let draws = |part: &Expr| match part {
        Expr::Function(call) if ["random", "uuid", "gen_random_uuid"].contains(&&*name_of(call)) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    visit_expressions(value, draws).is_continue() && value.to_string().len() <= LONGEST
}

impl Writer {
    fn is_the_use(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Identifier(word) if word.span.start == self.place && normalized(word) == self.name)
    }

    /// Once one use in an expression is known to be of the alias, so are the others outside its subqueries.
    fn write(&mut self, value: &Expr, into: &mut Expr) {
        let mut is_used = false;
        let mut has_subquery = false;
        _ = visit_expressions(into, |part| {
            is_used |= self.is_the_use(part);
            has_subquery |= matches!(part, Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. });
            ControlFlow::<()>::Continue(())
        });
        if !is_used || has_subquery || !can_be_copied(value) {
            return;
        }
        _ = visit_expressions_mut(into, |part| {
            if matches!(part, Expr::Identifier(word) if normalized(word) == self.name) {
                *part = Expr::Nested(Box::new(value.clone()));
            }
            ControlFlow::<()>::Continue(())
        });
        self.has_written = true;
    }
}

impl VisitorMut for Writer {
    type Break = DataFusionError;

    fn post_visit_select(&mut self, select: &mut Select) -> Flow {
        let mut value: Option<Expr> = None;
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr @ Expr::Identifier(_)) = item
                && value.is_some()
                && self.is_the_use(expr)
            {
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', &self.name) };
            }
            if let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }, Some(value)) =
                (&mut *item, &value)
            {
                self.write(value, expr);
            }
            if let SelectItem::ExprWithAlias { expr, alias } = item
                && normalized(alias) == self.name
            {
                value = Some(expr.clone());
            }
        }
        if let (Some(value), Some(condition)) = (&value, &mut select.selection) {
            self.write(value, condition);
        }
        Flow::Continue(())
    }
}
