//! `CREATE VIEW`, and what other statements must do about plain views.

use std::ops::ControlFlow;

use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::ast::{Query, visit_relations};

use super::clauses::normalized;
use super::names::shown_schema;
use super::syntax::{bracket_follows, bracketed, expect, name, text_of_tokens};
use super::{Command, change, command, table, words};
use crate::error::refuse;
use crate::plain_views::{self, PlainView};
use crate::{Local, Outcome, Result, Source, zone};

pub(super) fn create(parser: &mut DFParser) -> Result<Command> {
    define(parser, false)
}

pub(super) fn replace(parser: &mut DFParser) -> Result<Command> {
    define(parser, true)
}

/// The names in a query's `FROM` clauses, but for those of its own `WITH`.
fn read_by(query: &Query) -> Vec<String> {
    let mut names = Vec::new();
    _ = visit_relations(query, |name| {
        names.extend(name.0.last().and_then(|part| part.as_ident()).map(normalized));
        ControlFlow::<()>::Continue(())
    });
    // A `WITH` query may read the table whose name it takes.
    for table in query.with.iter().flat_map(|with| &with.cte_tables) {
        let name = normalized(&table.alias.name);
        if !read_by(&table.query).contains(&name) {
            names.retain(|other| *other != name);
        }
    }
    names
}

/// `[IF NOT EXISTS] name [(column, ...)] AS query`
fn define(parser: &mut DFParser, replaces: bool) -> Result<Command> {
    let if_absent = words(parser, "IF NOT EXISTS");
    let name = name(parser)?;
    let mut names = if bracket_follows(parser) { bracketed(parser, super::syntax::name)? } else { Vec::new() };
    expect(parser, "AS")?;
    let start = parser.parser.index();
    let reads = read_by(&*parser.parser.parse_query()?);
    let query = text_of_tokens(parser, start..parser.parser.index());
    Ok(command(move |context| {
        Box::pin(async move {
            let mut views = plain_views::all(&*context.source)?;
            let exists = views.iter().any(|view| view.name == name);
            if exists && if_absent {
                return Ok(Outcome::Done);
            }
            if !exists || !replaces {
                table::check_name_is_free(&*context.source, &name)?;
            }
            let zone = zone::of(context.state);
            let plan = plain_views::plan(context.source.clone(), &query, &zone).await?;
            let columns = Vec::from_iter(shown_schema(&plan).fields().iter().map(|field| field.name().clone()));
            if names.len() > columns.len() {
                refuse!("view {name:?} has more names than its query has columns");
            }
            names.extend_from_slice(&columns[names.len()..]);
            if let Some(at) = (0..names.len()).find(|&at| names[..at].contains(&names[at])) {
                refuse!("view {name:?} would have two columns {:?}; give them aliases", names[at]);
            }
            let view = PlainView { name, query, zone, columns, names, reads };
            views.retain(|other| other.name != view.name);
            views.push(view.clone());
            views.iter().try_for_each(|view| plain_views::check_nesting(&views, view))?;
            change(move |local| plain_views::replace(&local.database, &view.name, Some(&view)))(context).await
        })
    }))
}

pub(crate) fn check_is_no_plain_view(source: &dyn Source, name: &str) -> Result<()> {
    match plain_views::find(source, name)? {
        Some(_) => refuse!("there is already a view {name:?}"),
        None => Ok(()),
    }
}

/// `[CASCADE | RESTRICT]`
pub(super) fn cascades(parser: &mut DFParser) -> bool {
    !words(parser, "RESTRICT") && words(parser, "CASCADE")
}

/// Before `name` is dropped: drops the views that read it, or without `cascades` fails if there is one.
pub(super) fn clear_readers(local: &Local, name: &str, cascades: bool) -> Result<()> {
    if !cascades {
        return plain_views::check_is_unread(local, name, None, "dropped without CASCADE");
    }
    let mut kept = plain_views::all(local)?;
    let mut dropped = vec![name.to_owned()];
    while let Some(at) = kept.iter().position(|view| view.reads.iter().any(|read| dropped.contains(read))) {
        dropped.push(kept.swap_remove(at).name);
    }
    // A failure midway leaves no view without its tables.
    dropped[1..].iter().rev().try_for_each(|view| plain_views::replace(&local.database, view, None))
}
