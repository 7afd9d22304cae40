//! What clients write in their queries of PostgreSQL's catalog, spelled as furl plans it.

use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::*;

use super::scope::quoted;
use super::{Flow, flow, normalized, select_where};
use crate::catalog::{self, PREFIX};
use crate::error::refuse;

const CATALOG: &str = "pg_catalog";

pub(super) struct CatalogNames<'a> {
    pub state: &'a SessionState,
}

fn is_named(word: &Ident, name: &str) -> bool {
    word.value.eq_ignore_ascii_case(name)
}

/// The name that the catalog has for a table, if the statement names its schema too.
fn qualified_name(name: &ObjectName) -> Option<String> {
    let [.., ObjectNamePart::Identifier(schema), ObjectNamePart::Identifier(table)] = &name.0[..] else { return None };
    if is_named(schema, "information_schema") {
        return Some(format!("information_schema.{}", normalized(table)));
    }
    is_named(schema, CATALOG).then(|| normalized(table))
}

fn is_always_empty(table: &TableFactor) -> bool {
    let TableFactor::Table { name, args, .. } = table else { return false };
    match (qualified_name(name), args.as_ref().map(|args| &args.args[..])) {
        // No relation has options.
        (Some(name), Some([options])) => name == "unnest" && options.to_string().ends_with(".reloptions"),
        (name, _) => name.is_some_and(|name| catalog::is_always_empty(&name)),
    }
}

/// Whether joins can give no row, since one needs a row of a table that has none.
fn needs_empty_table(from: &TableWithJoins) -> bool {
    from.joins.iter().fold(is_always_empty(&from.relation), |is_empty, join| match join.join_operator {
        JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_) => {
            is_empty || is_always_empty(&join.relation)
        }
        JoinOperator::Left(_) | JoinOperator::LeftOuter(_) => is_empty,
        _ => false,
    })
}

/// Finds a call of an aggregate outside all subqueries.
struct OwnAggregates<'a> {
    state: &'a SessionState,
    depth: usize,
}

impl Visitor for OwnAggregates<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        match expr {
            Expr::Function(call)
                if self.depth == 0 && self.state.aggregate_functions().contains_key(&super::name_of(call)) =>
            {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        }
    }
}

impl CatalogNames<'_> {
    /// Makes a `SELECT` that can give no row into one of NULLs, and says whether it has. Such ones ask for triggers,
    /// policies and the like, with functions and types that furl does not have either.
    fn empty_if_futile(&self, select: &mut Select) -> Result<bool> {
        if !select.from.iter().any(needs_empty_table) {
            return Ok(false);
        }
        let is_grouped = matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if !keys.is_empty());
        let is_total = !is_grouped
            && Visit::visit(&select.projection, &mut OwnAggregates { state: self.state, depth: 0 }).is_break();
        let null_for = |item: &SelectItem| {
            let alias = match item {
                SelectItem::UnnamedExpr(expr) => quoted(&crate::statement::names::implicit_name(expr)),
                SelectItem::ExprWithAlias { alias, .. } => alias.clone(),
                _ => return None,
            };
            Some(SelectItem::ExprWithAlias { expr: Expr::value(Value::Null), alias })
        };
        let Some(projection) = select.projection.iter().map(null_for).collect::<Option<_>>().filter(|_| !is_total)
        else {
            return Ok(false);
        };
        if let SetExpr::Select(nothing) = *select_where(Vec::new(), Some(Expr::value(Value::Boolean(false))))?.body {
            *select = Select { projection, ..*nothing };
        }
        Ok(true)
    }
}

impl VisitorMut for CatalogNames<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        let SetExpr::Select(select) = &mut *query.body else { return Flow::Continue(()) };
        flow(self.empty_if_futile(select).map(|is_emptied| _ = query.order_by.take_if(|_| is_emptied)))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        flow(self.empty_if_futile(select).map(drop))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> Flow {
        flow(spell_table(table))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(spell(expr))
    }
}

fn spell_table(table: &mut TableFactor) -> Result<()> {
    let TableFactor::Table { name, alias, args, .. } = table else { return Ok(()) };
    let (Some(known), Some(ObjectNamePart::Identifier(own))) = (qualified_name(name), name.0.last().cloned()) else {
        return Ok(());
    };
    if args.is_some() {
        *name = own.into();
    } else if catalog::query_of(&known).is_none() {
        refuse!(
            "there is no table or view {name}; furl has only the part of the catalog that lists tables, columns and types"
        );
    } else {
        *name = quoted(&format!("{PREFIX}{known}")).into();
        alias.get_or_insert(TableAlias { explicit: true, name: own, columns: Vec::new(), at: None });
    }
    Ok(())
}

fn spell(expr: &mut Expr) -> Result<()> {
    match expr {
        Expr::CompoundIdentifier(parts)
            if parts.len() == 3 && (is_named(&parts[0], CATALOG) || is_named(&parts[0], "information_schema")) =>
        {
            parts.remove(0);
        }
        Expr::Function(call) if qualified_name(&call.name).is_some() => {
            call.name.0.drain(..call.name.0.len() - 1);
        }
        Expr::Collate { expr: text, collation } => match collation.0.last().and_then(ObjectNamePart::as_ident) {
            Some(name) if ["default", "C", "POSIX"].iter().any(|bytewise| is_named(name, bytewise)) => {
                *expr = (**text).clone()
            }
            _ => refuse!("furl has no collation {collation}; text sorts by its bytes, so sort by lower(text)"),
        },
        // The catalog has functions by their names, and the name of none is `-`.
        Expr::BinaryOp { left, op: BinaryOperator::Eq | BinaryOperator::NotEq, right }
            if matches!(&**left, Expr::Identifier(name) if is_named(name, "typreceive") || is_named(name, "typsend"))
                && right.to_string() == "0" =>
        {
            **right = crate::statement::grammar::text("-");
        }
        Expr::BinaryOp { op, .. } if let BinaryOperator::PGCustomBinaryOperator(name) = &*op => {
            *op = match name.last().map_or("", String::as_str) {
                "~" => BinaryOperator::PGRegexMatch,
                "!~" => BinaryOperator::PGRegexNotMatch,
                "=" => BinaryOperator::Eq,
                "<>" => BinaryOperator::NotEq,
                other => refuse!("furl has no OPERATOR({other}); write {other} alone"),
            };
        }
        _ => {}
    }
    Ok(())
}
