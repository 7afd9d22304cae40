//! `CREATE`, `ALTER` and `DROP MATERIALIZED VIEW`.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, Volatility};
use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::ast::SelectItem;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;
use furldb::plumbing::parts::Edge;
use furldb::{Filter, Metric, Rollup, Table, TableDef, col};

use super::syntax::{Settings, expect, name, text_of_tokens, unexpected};
use super::{Command, Context, change, command, words};
use crate::error::refuse;
use crate::print::identifier;
use crate::rules::scalar::MeetZones;
use crate::translate::{Request, Term, Translated, translate};
use crate::view::{self, Definition};
use crate::{Outcome, Result, plain_views};

/// Where the query in `tokens` has its own `FROM`.
fn place_of_from(parser: &DFParser, mut tokens: Range<usize>) -> Option<usize> {
    let (mut depth, mut previous) = (0, Keyword::NoKeyword);
    tokens.find(|&at| {
        match &parser.parser.token_at(at).token {
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            Token::Word(word) => {
                let follows_distinct = std::mem::replace(&mut previous, word.keyword) == Keyword::DISTINCT;
                return word.keyword == Keyword::FROM && depth == 0 && !follows_distinct;
            }
            _ => {}
        }
        false
    })
}

/// The aggregate of a view's plan. Expressions, `HAVING` and an order above it are worked out when the view is read.
fn aggregate_of(plan: &LogicalPlan) -> Translated<&LogicalPlan> {
    match plan {
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Sort(_) => aggregate_of(plan.inputs()[0]),
        LogicalPlan::Aggregate(aggregate) if reads_a_table(&aggregate.input) => Ok(plan),
        LogicalPlan::Distinct(Distinct::On(on)) if reads_a_table(&on.input) => Ok(plan),
        LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(Distinct::On(_)) => {
            Err("it must read one table, with no join, subquery or other view".into())
        }
        LogicalPlan::Limit(_) => Err("a LIMIT depends on all the groups; put it in the queries".into()),
        LogicalPlan::Window(_) => {
            Err("a window depends on all the groups; put it in the queries, or for latest rows write DISTINCT ON"
                .into())
        }
        LogicalPlan::Distinct(_) => Err("it has DISTINCT; write it with GROUP BY".into()),
        _ => Err("it is not one aggregate of one table; for a sorted copy of columns, use CREATE INDEX".into()),
    }
}

fn reads_a_table(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => reads_a_table(plan.inputs()[0]),
        other => matches!(other, LogicalPlan::TableScan(_)),
    }
}

/// Why the plan's answer could change while its table does not.
pub(super) fn instability(plan: &LogicalPlan) -> Result<Option<String>> {
    let mut reason = None;
    let mut check = |expr: &Expr| {
        match expr {
            Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable => {
                reason = Some(format!(
                    "the value of {}() changes; to keep recent buckets only, give it a retention",
                    call.name()
                ));
            }
            Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::SetComparison(_) => {
                reason = Some("it has a subquery".into());
            }
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut check)))?;
    Ok(reason)
}

/// What the engine must keep for the query `sql` of a view.
async fn request_of(context: &Context<'_>, view: &str, sql: &str) -> Result<Request> {
    let plan = context.plan(sql).await?;
    let plan = MeetZones::in_session(&crate::zone::of(context.state)).applied_to(&plan)?;
    let translated = match instability(&plan)?.map_or_else(|| aggregate_of(&plan), Err) {
        Ok(aggregate) => match translate(aggregate, Some(context)) {
            Err(_) => translate(&context.simplified(aggregate.clone())?, None),
            direct => direct,
        },
        Err(reason) => Err(reason),
    };
    match translated {
        Ok(translation) => Ok(translation.request),
        Err(reason) => refuse!("view {view:?} cannot be maintained: {reason}"),
    }
}

fn rollup(name: &str, request: &Request) -> Result<Rollup> {
    let mut rollup = Rollup::new(name);
    let mut dimensions = Vec::new();
    for term in request.terms() {
        match term {
            Term::Column(column) => dimensions.push(col(column)),
            Term::Computed(value, _) if dimensions.contains(value) => {}
            Term::Computed(value, _) => dimensions.push(value.clone()),
            Term::Metric(metric, _) => rollup.metrics.push(Metric::clone(metric)),
            Term::OfRow(_) if term.as_column().is_none() => {
                refuse!("view {name:?} cannot be maintained: NULLs break its ties; write NULLS LAST after each DESC")
            }
            Term::OfRow(_) | Term::RowNumber => {}
            Term::Bucket(..) if rollup.grain.is_some() => {
                refuse!(
                    "view {name:?} cannot be maintained: it has two time buckets; keep the finer, which serves both"
                )
            }
            Term::Bucket(buckets, _) => {
                (rollup.grain, rollup.zone) = (Some(buckets.grain()), buckets.zone().map(Into::into))
            }
        }
    }
    if let Some(rows) = &request.edge_rows {
        let mut columns: Vec<_> = request.outputs.iter().filter_map(Term::as_column).collect();
        let tie_breakers = rows.tie_breakers.iter().filter_map(Term::as_column);
        columns.extend(Vec::from_iter(tie_breakers.filter(|column| !columns.contains(column))));
        let keep = if rows.edge == Edge::Latest { Metric::latest_row } else { Metric::earliest_row };
        rollup.metrics.push(keep(columns));
    }
    // A rollup keeps each series apart, and the view's query adds them up.
    if rollup.metrics.iter().any(|metric| metric.parts().0.follows_series()) {
        let series = request.table.series_columns().unwrap_or_default().iter().map(col);
        dimensions.extend(Vec::from_iter(series.filter(|column| !dimensions.contains(column))));
    }
    rollup.filter = request.filters.iter().cloned().reduce(Filter::and);
    Ok(rollup.by(dimensions))
}

/// `[IF NOT EXISTS] name [WITH (retention = ...)] AS SELECT ...`
pub(super) fn create(parser: &mut DFParser) -> Result<Command> {
    define(parser, false)
}

pub(super) fn replace(parser: &mut DFParser) -> Result<Command> {
    define(parser, true)
}

fn define(parser: &mut DFParser, replaces: bool) -> Result<Command> {
    let (if_absent, name) = (words(parser, "IF NOT EXISTS"), name(parser)?);
    let retention = Settings::parse_with(parser, &["retention"])?.duration("retention")?;
    expect(parser, "AS")?;
    let start = parser.parser.index();
    let query = parser.parser.parse_query()?;
    let is_wildcard = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
    let has_wildcard = query.body.as_select().is_some_and(|select| select.projection.iter().any(is_wildcard));
    let end = parser.parser.index();
    words(parser, "WITH DATA");
    let Some(from) = place_of_from(parser, start..end) else {
        refuse!("view {name:?} must be SELECT ... FROM a table")
    };
    let mut definition = Definition {
        select: text_of_tokens(parser, start..from),
        from: text_of_tokens(parser, from..end),
        metrics: 0,
        zone: None,
    };
    Ok(command(move |context| {
        Box::pin(async move {
            let tables = context.source.tables();
            if if_absent && view::find(&tables, &name)?.is_some() {
                return Ok(Outcome::Done);
            }
            let replaced = view::find(&tables, &name)?.filter(|_| replaces);
            if replaced.is_none() {
                super::table::check_name_is_free(&*context.source, &name)?;
            }
            let request = request_of(&context, &name, &format!("{} {}", definition.select, definition.from)).await?;
            if let Some((table, _)) = replaced.filter(|(table, _)| table.name != request.table.name) {
                refuse!("view {name:?} is of table {:?}; drop it first to make it one of another", table.name);
            }
            let mut rollup = rollup(view::unqualified(&request.table, &name).unwrap_or(&name), &request)?;
            definition.metrics = rollup.metrics.len();
            definition.zone = Some(crate::zone::of(context.state));
            rollup.retention = retention;
            // A `*` would bring in columns that are added later, and that the rollup lacks. It then gets a query of its own.
            if request.edge_rows.is_none() || !has_wildcard {
                rollup.comment = definition.to_comment();
            }
            let add = if replaces { Table::replace_rollup } else { Table::add_rollup };
            change(move |local| Ok(add(&local.database.table(&request.table.name)?, rollup)?))(context).await
        })
    }))
}

pub(super) fn existing(tables: &[Arc<TableDef>], name: &str) -> Result<(String, String)> {
    match view::find(tables, name)? {
        Some((table, rollup)) => Ok((table.name.clone(), rollup.name.clone())),
        None => refuse!("there is no view {name:?}"),
    }
}

/// `name SET (retention = ...)`, `name RENAME TO name` or `name ADD aggregate AS name`
pub(super) fn alter(parser: &mut DFParser) -> Result<Command> {
    let name = name(parser)?;
    if words(parser, "RENAME TO") {
        return Ok(super::rename::relation(name, super::syntax::name(parser)?, false));
    }
    if words(parser, "SET") {
        let retention = Settings::parse(parser, &["retention"])?.duration("retention")?;
        return Ok(change(move |local| {
            let (table, rollup) = existing(&local.snapshot.tables(), &name)?;
            Ok(local.database.table(&table)?.set_rollup_retention(&rollup, retention)?)
        }));
    }
    if !["ADD METRIC", "ADD COLUMN", "ADD"].iter().any(|start| words(parser, start)) {
        return unexpected(parser, "SET, ADD or RENAME TO");
    }
    let start = parser.parser.index();
    parser.parser.parse_expr()?;
    let aggregate = text_of_tokens(parser, start..parser.parser.index());
    expect(parser, "AS")?;
    let column = super::syntax::name(parser)?;
    Ok(command(move |context| {
        Box::pin(async move {
            let (table, rollup) = existing(&context.source.tables(), &name)?;
            let view = context.plan(&format!("SELECT * FROM {}", identifier(&name))).await?;
            if view.schema().has_column_with_unqualified_name(&column) {
                refuse!("view {name:?} already has a column {column:?}");
            }
            let sql = format!("SELECT {aggregate} FROM {}", identifier(&table));
            let plan = context.plan(&sql).await?;
            if !plan.exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_))))? {
                refuse!("only an aggregate can be added to a view; to group by {aggregate}, create another view");
            }
            request_of(&context, &name, &sql).await?;
            let plan = context.simplified(plan)?;
            let outputs = translate(&plan, None).map(|translation| translation.request.outputs).unwrap_or_default();
            let [Term::Metric(metric, _)] = &outputs[..] else {
                refuse!("only a plain aggregate can be added to a view")
            };
            let metric = metric.clone().named(column);
            change(move |local| Ok(local.database.table(&table)?.add_metric(&rollup, metric)?))(context).await
        })
    }))
}

/// `[IF EXISTS] name`
pub(super) fn drop(parser: &mut DFParser) -> Result<Command> {
    let (if_present, name) = (words(parser, "IF EXISTS"), name(parser)?);
    let cascades = super::plain_view::cascades(parser);
    Ok(change(move |local| {
        let tables = local.snapshot.tables();
        super::plain_view::clear_readers(&local, &name, cascades)?;
        if plain_views::find(&local, &name)?.is_some() {
            return plain_views::replace(&local.database, &name, None);
        }
        if if_present && view::find(&tables, &name)?.is_none() {
            return Ok(());
        }
        let (table, rollup) = existing(&tables, &name)?;
        Ok(local.database.table(&table)?.drop_rollup(&rollup)?)
    }))
}

/// `[CONCURRENTLY] name`. A view is always current, so it only has to be there.
pub(super) fn refresh(parser: &mut DFParser) -> Result<Command> {
    words(parser, "CONCURRENTLY");
    let name = name(parser)?;
    Ok(super::immediate(move |context| existing(&context.source.tables(), &name).map(|_| crate::Outcome::Done)))
}
