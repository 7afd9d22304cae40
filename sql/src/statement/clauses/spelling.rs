//! Clauses that DataFusion would misread or refuse, spelled as it reads them rightly.

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::*;

use super::rows::{compare_rows, rows_in_subqueries};
use super::scope::quoted;
use super::using::merges_keys;
use super::wildcards::wildcards_overlap;
use super::writes::spell_write;
use super::{Flow, flow, json, normalized, select_all};
use crate::error::refuse;
use crate::rules::RECURSIVE_STEP;
use crate::statement::grammar::{items_of, text_of};
use crate::statement::names::first_select;

#[derive(Default)]
pub(super) struct Speller {
    /// Whether some join has `USING` or `NATURAL`, or some `SELECT` has wildcards that overlap.
    pub needs_scopes: bool,
    /// The `WINDOW` clause of each query or `SELECT` under way. A query's is that of its body, for its `ORDER BY`.
    windows: Vec<Vec<NamedWindowDefinition>>,
}

impl VisitorMut for Speller {
    type Break = DataFusionError;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> Flow {
        spell_write(statement);
        Flow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        self.windows.push(query.body.as_select().map(|select| select.named_window.clone()).unwrap_or_default());
        sort_by_places(query);
        sort_by_distinct_keys(query);
        flow(fetch_as_limit(query).and_then(|()| mark_recursive_steps(query)))
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Flow {
        self.windows.pop();
        Flow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        self.windows.push(select.named_window.clone());
        self.needs_scopes |= wildcards_overlap(&select.projection);
        self.needs_scopes |= select.from.iter().flat_map(|table| &table.joins).any(merges_keys);
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.projection = vec![SelectItem::Wildcard(WildcardAdditionalOptions::default())];
        }
        let filtered = select.selection.iter_mut().try_for_each(rows_in_subqueries);
        flow(filtered.and_then(|()| spell_keys(select)))
    }

    fn post_visit_select(&mut self, _: &mut Select) -> Flow {
        self.windows.pop();
        Flow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> Flow {
        if let TableFactor::NestedJoin { table_with_joins, .. } = table {
            self.needs_scopes |= table_with_joins.joins.iter().any(merges_keys);
        }
        Flow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(self.spell(expr))
    }
}

impl Speller {
    fn spell(&self, expr: &mut Expr) -> Result<()> {
        if let Expr::Function(call) = expr {
            if let Some(plain) = json::spelled_call(call) {
                *expr = plain;
                return Ok(());
            }
            drop_constant_keys(call);
            if let Some(over) = call.over.take() {
                let named = self.windows.last().map_or(&[][..], Vec::as_slice);
                call.over = Some(WindowType::WindowSpec(written_out(over, named)?));
            }
            return Ok(());
        }
        if let Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } = expr
            && let Some(text) = text_of(right)
        {
            **right = items_of(text)?;
        }
        if let Some(plain) = in_array(expr) {
            *expr = plain;
        }
        if let Some(plain) = compare_rows(expr)? {
            *expr = plain;
        }
        Ok(())
    }
}

fn fetch_as_limit(query: &mut Query) -> Result<()> {
    let Some(fetch) = query.fetch.take() else { return Ok(()) };
    let offset = match query.limit_clause.take() {
        None => None,
        Some(LimitClause::LimitOffset { limit: None, offset, .. }) => offset,
        Some(_) => refuse!("a query cannot have both LIMIT and FETCH; leave one out"),
    };
    let limit = Some(fetch.quantity.unwrap_or_else(|| Expr::value(Value::Number("1".into(), false))));
    query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
    Ok(())
}

/// Puts the second part of each recursive query in a subquery called [`RECURSIVE_STEP`].
fn mark_recursive_steps(query: &mut Query) -> Result<()> {
    for table in query.with.iter_mut().filter(|with| with.recursive).flat_map(|with| &mut with.cte_tables) {
        if let SetExpr::SetOperation { op: SetOperator::Union, right, .. } = &mut *table.query.body {
            let subquery = Box::new(Query { body: right.clone(), ..*select_all(Vec::new())? });
            let alias =
                Some(TableAlias { explicit: true, name: quoted(RECURSIVE_STEP), columns: Vec::new(), at: None });
            let relation = TableFactor::Derived { lateral: false, subquery, alias, sample: None };
            *right = select_all(vec![TableWithJoins { relation, joins: Vec::new() }])?.body;
        }
    }
    Ok(())
}

/// `ORDER BY ALL`, which DataFusion takes only for plain columns.
fn sort_by_places(query: &mut Query) {
    let (Some(OrderBy { kind, .. }), Some(select)) = (&mut query.order_by, first_select(&query.body)) else { return };
    let is_one_column =
        |item: &SelectItem| matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. });
    if let OrderByKind::All(options) = *kind
        && select.projection.iter().all(is_one_column)
    {
        let key = |place: usize| OrderByExpr {
            expr: Expr::value(Value::Number(place.to_string(), false)),
            options,
            with_fill: None,
        };
        *kind = OrderByKind::Expressions((1..=select.projection.len()).map(key).collect());
    }
}

/// DataFusion needs the keys of `DISTINCT ON` to start the `ORDER BY`, all of them and in the same order.
fn sort_by_distinct_keys(query: &mut Query) {
    let Some(OrderBy { kind: OrderByKind::Expressions(order), .. }) = &mut query.order_by else { return };
    let SetExpr::Select(select) = &mut *query.body else { return };
    let Some(Distinct::On(keys)) = &mut select.distinct else { return };
    let place = |key: &Expr| order.iter().position(|sorted| sorted.expr == *key);
    let is_prefix = order.iter().take(keys.len()).all(|sorted| keys.contains(&sorted.expr));
    if is_prefix {
        keys.sort_by_key(|key| place(key).unwrap_or(usize::MAX));
        order.extend(keys.iter().skip(order.len()).map(|key| OrderByExpr {
            expr: key.clone(),
            options: OrderByOptions::default(),
            with_fill: None,
        }));
    }
}

/// `value = ANY (array)`, in which DataFusion passes over NULLs.
fn in_array(expr: &Expr) -> Option<Expr> {
    let Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } = expr else { return None };
    match &**right {
        Expr::Subquery(_) => None,
        Expr::Array(array) if !array.elem.is_empty() => {
            Some(Expr::InList { expr: left.clone(), list: array.elem.clone(), negated: false })
        }
        _ => {
            let none = Expr::AllOp { left: left.clone(), compare_op: BinaryOperator::NotEq, right: right.clone() };
            Some(Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(none) })
        }
    }
}

fn number(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) => Some(digits),
        _ => None,
    }
}

/// In an aggregate's `ORDER BY`, a number is a constant. DataFusion would take it for the place of a column.
fn drop_constant_keys(call: &mut Function) {
    let FunctionArguments::List(arguments) = &mut call.args else { return };
    for clause in &mut arguments.clauses {
        if let FunctionArgumentClause::OrderBy(keys) = clause {
            keys.retain(|key| number(&key.expr).is_none());
        }
    }
}

/// In `DISTINCT ON` and in grouping sets, a number is the place of a column. Brackets around groups mean nothing.
fn spell_keys(select: &mut Select) -> Result<()> {
    let mut keys: Vec<&mut Expr> = Vec::new();
    if let Some(Distinct::On(on)) = &mut select.distinct {
        keys.extend(on);
    }
    if let GroupByExpr::Expressions(groups, _) = &mut select.group_by {
        let is_grouped = !groups.is_empty();
        let unbracketed = |group| if let Expr::Tuple(parts) = group { parts } else { vec![group] };
        *groups = std::mem::take(groups).into_iter().flat_map(unbracketed).collect();
        if is_grouped && groups.is_empty() {
            groups.push(Expr::GroupingSets(vec![Vec::new()]));
        }
        for group in groups {
            if let Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) = group {
                keys.extend(sets.iter_mut().flatten());
            }
        }
    }
    for key in keys {
        let Some(digits) = number(key) else { continue };
        let items = digits.parse().ok().and_then(|place: usize| select.projection.get(..place)).unwrap_or_default();
        let exprs = items.iter().map(|item| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        });
        match exprs.collect::<Option<Vec<_>>>().and_then(|mut exprs| exprs.pop()) {
            Some(expr) => *key = expr.clone(),
            None => refuse!("{digits} is not the place of a column that the SELECT lists; write the column's name"),
        }
    }
    Ok(())
}

/// A window with all that it takes from the `named` ones. Each of those can build on the ones before it.
fn written_out(window: WindowType, named: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let find = |name: &Ident| {
        let Some(place) =
            named.iter().position(|NamedWindowDefinition(other, _)| normalized(other) == normalized(name))
        else {
            refuse!("there is no window {name}; define it with WINDOW {name} AS (...)")
        };
        let window = match named[place].1.clone() {
            NamedWindowExpr::NamedWindow(name) => WindowType::NamedWindow(name),
            NamedWindowExpr::WindowSpec(spec) => WindowType::WindowSpec(spec),
        };
        written_out(window, &named[..place])
    };
    let (name, own) = match window {
        WindowType::NamedWindow(name) => return find(&name),
        WindowType::WindowSpec(mut own) => match own.window_name.take() {
            Some(name) => (name, own),
            None => return Ok(own),
        },
    };
    let mut base = find(&name)?;
    if !own.partition_by.is_empty()
        || base.window_frame.is_some()
        || !(own.order_by.is_empty() || base.order_by.is_empty())
    {
        refuse!("a window can only add an ORDER BY and a frame to {name}, where that has none; write it out in full");
    }
    base.order_by.extend(own.order_by);
    Ok(WindowSpec { window_frame: own.window_frame, ..base })
}
