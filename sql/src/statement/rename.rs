//! `RENAME`, and the stored query of a materialized view afterwards.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Ident, OrderByKind, SelectItem, TableFactor, visit_expressions};
use datafusion::sql::sqlparser::tokenizer::Location;

use super::clauses::normalized;
use super::{Command, change, parser, table};
use crate::error::refuse;
use crate::plain_views::{self, PlainView};
use crate::print::identifier;
use crate::{Source, external, view};

/// Renames a table or a view of either kind.
pub(super) fn relation(name: String, new_name: String, if_present: bool) -> Command {
    change(move |local| {
        let tables = local.tables();
        plain_views::check_is_unread(&local, &name, None, "renamed")?;
        if tables.iter().any(|table| table.name == name) {
            table::check_name_is_free(&local, &new_name)?;
            Ok(local.database.table(&name)?.rename(&new_name).map(drop)?)
        } else if let Some((table, rollup)) = view::find(&tables, &name)? {
            table::check_name_is_free(&local, &new_name)?;
            Ok(local.database.table(&table.name)?.rename_rollup(&rollup.name, &new_name)?)
        } else if let Some(view) = plain_views::find(&local, &name)? {
            table::check_name_is_free(&local, &new_name)?;
            plain_views::replace(&local.database, &name, Some(&PlainView { name: new_name, ..view }))
        } else if external::names(&local)?.contains(&name) {
            refuse!("an external table cannot be renamed; drop it, and create it under the new name")
        } else if if_present {
            Ok(())
        } else {
            refuse!("there is no table or view {name:?}")
        }
    })
}

/// The two parts of a view's query, for a `table` whose `columns` have been renamed since. Its own columns keep their names.
/// `None` if nothing changes.
pub(crate) fn with_present_names(
    select: &str,
    from: &str,
    table: &str,
    columns: &BTreeMap<String, String>,
) -> Option<[String; 2]> {
    let names_table = from.split(' ').nth(1).is_some_and(|name| name == identifier(table));
    if names_table && columns.is_empty() {
        return None;
    }
    let mut parser = parser(&format!("{select} {from}")).ok()?;
    let query = parser.parser.parse_query().ok()?;
    let body = query.body.as_select()?;
    let mut replaced: HashMap<Location, String> = HashMap::new();

    let TableFactor::Table { name, alias, .. } = &body.from.first()?.relation else { return None };
    let written = name.0.last()?.as_ident()?;
    if normalized(written) != table {
        let as_before =
            if alias.is_none() { format!(" AS {}", identifier(&normalized(written))) } else { String::new() };
        replaced.insert(written.span.start, identifier(table) + &as_before);
    }
    let column_in = |expr: &Expr| match expr {
        Expr::Identifier(word) => Some(word.clone()),
        Expr::CompoundIdentifier(words) => words.last().cloned(),
        _ => None,
    };
    let present = |word: &Ident| columns.get(&normalized(word)).map(|name| identifier(name));
    _ = visit_expressions(&query, |expr| {
        replaced.extend(column_in(expr).and_then(|word| Some((word.span.start, present(&word)?))));
        ControlFlow::<()>::Continue(())
    });
    let mut aliases = Vec::new();
    for item in &body.projection {
        match item {
            SelectItem::UnnamedExpr(expr) if let Some(word) = column_in(expr) => {
                replaced
                    .entry(word.span.start)
                    .and_modify(|text| *text += &format!(" AS {}", identifier(&normalized(&word))));
            }
            SelectItem::ExprWithAlias { alias, .. } => aliases.push(normalized(alias)),
            _ => {}
        }
    }
    // In `ORDER BY`, an alias comes before a column.
    if let Some(OrderByKind::Expressions(keys)) = query.order_by.as_ref().map(|order| &order.kind) {
        for key in keys {
            if let Expr::Identifier(word) = &key.expr
                && aliases.contains(&normalized(word))
            {
                replaced.remove(&word.span.start);
            }
        }
    }

    let end_of_select = super::tokens(select).ok()?.len();
    let piece = |at: usize| match replaced.get(&parser.parser.token_at(at).span.start) {
        Some(text) => text.clone(),
        None => super::syntax::token_text(&parser.parser.token_at(at).token),
    };
    Some([(0..end_of_select).map(piece).collect(), (end_of_select + 1..parser.parser.index()).map(piece).collect()])
}
