//! Gives aliases to the columns of one query, and points its sort keys at them.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, Ident, OrderBy, OrderByKind, Query, Select, SelectItem, SetExpr, TableFactor, visit_expressions,
};

use super::implicit::{self, first_select};
use super::shown::hidden_name;
use super::{Naming, normalized, shown_name};
use crate::error::refuse;

/// Who reads the names of a query's columns.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The user, who sees them without a hidden suffix.
    Result,
    /// The query around it.
    Table,
    /// Later queries, each of which must be able to name every column.
    View,
    /// Nobody: it is a subquery in an expression.
    Operand,
}

/// An item of a `SELECT` that is no wildcard.
struct Output<'a> {
    item: &'a mut SelectItem,
    expr: Expr,
    name: String,
    has_alias: bool,
    is_hidden: bool,
}

impl Output<'_> {
    /// Whether it is an input column under its own name.
    fn is_plain(&self) -> bool {
        column_name(&self.expr).is_some_and(|column| column == self.name)
    }
}

pub(super) fn name_columns(query: &mut Query, role: Role, naming: &mut Naming) -> Result<()> {
    let mut keys = sort_keys(&mut query.order_by);
    if role == Role::Operand && keys.is_empty() {
        return Ok(());
    }
    let SetExpr::Select(select) = &mut *query.body else {
        name_branches(&mut query.body, naming)?;
        return first_select(&query.body).map_or(Ok(()), |select| point_at_branch(&mut keys, select));
    };
    if let Some(names) = name_select(select, keys, role, naming)?.filter(|_| role != Role::Result) {
        rename_outside(query, names)?;
    }
    Ok(())
}

fn sort_keys(order: &mut Option<OrderBy>) -> Vec<&mut Expr> {
    match order {
        Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) => {
            keys.iter_mut().map(|key| &mut key.expr).collect()
        }
        _ => Vec::new(),
    }
}

/// Names the sides of a set operation. Those in brackets are queries of their own.
fn name_branches(body: &mut SetExpr, naming: &mut Naming) -> Result<()> {
    match body {
        SetExpr::Select(select) => name_select(select, Vec::new(), Role::Operand, naming).map(drop),
        SetExpr::SetOperation { left, right, .. } => {
            name_branches(left, naming)?;
            name_branches(right, naming)
        }
        _ => Ok(()),
    }
}

/// Has the sort keys of a set operation follow the aliases of its first `select`.
fn point_at_branch(keys: &mut [&mut Expr], select: &Select) -> Result<()> {
    for key in keys {
        let Expr::Identifier(wanted) = key else { continue };
        let name = normalized(wanted);
        let mut aliases = select.projection.iter().filter_map(|item| match item {
            SelectItem::ExprWithAlias { alias, .. } if shown_name(&normalized(alias)) == name => Some(alias),
            _ => None,
        });
        match (aliases.next(), aliases.next()) {
            (Some(alias), None) => *wanted = alias.clone(),
            (Some(_), Some(_)) => return ambiguous(wanted),
            _ => {}
        }
    }
    Ok(())
}

fn ambiguous<T>(key: &Ident) -> Result<T> {
    refuse!(
        "ORDER BY {key} is ambiguous, since several columns have that name; sort by the column's number or give it an alias{}",
        key.span.start
    )
}

/// If it hides a name for no other reason than the input's, it returns the items that would give the names back.
fn name_select<'a>(
    select: &'a mut Select,
    mut keys: Vec<&'a mut Expr>,
    role: Role,
    naming: &mut Naming,
) -> Result<Option<Vec<SelectItem>>> {
    let items = select.projection.len();
    let mut outputs: Vec<_> = select.projection.iter_mut().filter_map(output).collect();
    let has_wildcard = outputs.len() < items;
    if let Some(Distinct::On(on)) = &mut select.distinct {
        keys.extend(on);
    }
    let targets = keys.iter().map(|key| target(key, &outputs)).collect::<Result<Vec<_>>>()?;
    let in_keys = mentioned(keys.iter().zip(&targets).filter(|(_, target)| target.is_none()).map(|(key, _)| &**key));
    let in_filters = mentioned(select.having.iter().chain(&select.qualify));
    if role == Role::View {
        spell_out_repeats(&mut outputs);
    }

    let counts = count_names(&outputs);
    let mut restored = Vec::new();
    let mut needs_restoring = false;
    for (place, output) in outputs.iter_mut().enumerate() {
        let name = &output.name;
        if has_wildcard || in_keys.contains(name) {
            naming.taken_for_unique.insert(name.clone());
            output.is_hidden = naming.repeated.contains(name) && (has_wildcard || role == Role::Result);
        }
        output.is_hidden |= counts[name] > 1;
        let outside = if output.is_hidden { hidden_name(name, place) } else { name.clone() };

        let reads_its_name = || mentioned([&output.expr]).contains(name);
        let is_meant_later = in_keys.contains(name)
            || (in_filters.contains(name) && role != Role::Operand && (!output.has_alias || reads_its_name()));
        let may_shadow = !output.is_hidden && !output.is_plain() && !has_wildcard;
        if may_shadow && is_meant_later && !naming.not_inputs.contains(name) {
            naming.taken_for_inputs.insert(name.clone());
            output.is_hidden = true;
            needs_restoring = true;
        }

        let inside = if output.is_hidden { hidden_name(name, place) } else { name.clone() };
        if output.is_hidden || !output.is_plain() {
            *output.item = SelectItem::ExprWithAlias { expr: output.expr.clone(), alias: quoted(&inside) };
        }
        restored.push(SelectItem::ExprWithAlias { expr: Expr::Identifier(quoted(&inside)), alias: quoted(&outside) });
    }

    for (key, target) in keys.into_iter().zip(targets) {
        if let Some(SelectItem::ExprWithAlias { alias, .. }) = target.map(|place| &*outputs[place].item) {
            *key = Expr::Identifier(alias.clone());
        }
    }
    Ok(needs_restoring.then_some(restored))
}

fn output(item: &mut SelectItem) -> Option<Output<'_>> {
    let (expr, alias) = match &*item {
        SelectItem::UnnamedExpr(expr) => (expr.clone(), None),
        SelectItem::ExprWithAlias { expr, alias } => (expr.clone(), Some(normalized(alias))),
        _ => return None,
    };
    let has_alias = alias.is_some();
    let name = alias.unwrap_or_else(|| implicit::name(&expr));
    Some(Output { item, expr, name, has_alias, is_hidden: false })
}

fn count_names(outputs: &[Output]) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    for output in outputs {
        *counts.entry(output.name.clone()).or_default() += 1;
    }
    counts
}

/// Names a view's columns `min(a)` and `min(b)`, where both would be `min`.
fn spell_out_repeats(outputs: &mut [Output]) {
    let counts = count_names(outputs);
    for output in outputs {
        if counts[&output.name] > 1 && !output.has_alias && !output.is_plain() {
            output.name = output.expr.to_string();
        }
    }
}

/// The place of the output that a sort key stands for: by its name, or else by being the same expression.
fn target(key: &Expr, outputs: &[Output]) -> Result<Option<usize>> {
    if let Expr::Identifier(wanted) = key {
        let name = normalized(wanted);
        if let Some(place) = outputs.iter().position(|output| output.name == name) {
            let first = &outputs[place];
            let is_same = |other: &Output| match (&first.expr, &other.expr) {
                (Expr::CompoundIdentifier(_), Expr::CompoundIdentifier(_)) => first.expr == other.expr,
                _ => first.expr == other.expr || (first.is_plain() && other.is_plain()),
            };
            let is_clear = outputs.iter().all(|other| other.name != name || is_same(other));
            return if is_clear { Ok(Some(place)) } else { ambiguous(wanted) };
        }
    }
    // A number is a place already.
    Ok(outputs.iter().position(|output| output.expr == *key && !matches!(key, Expr::Value(_))))
}

fn column_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(normalized(name)),
        Expr::CompoundIdentifier(names) => names.last().map(normalized),
        Expr::Nested(inner) => column_name(inner),
        _ => None,
    }
}

/// The names of all the columns in some expressions.
fn mentioned<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> HashSet<String> {
    let mut names = HashSet::new();
    for expr in exprs {
        _ = visit_expressions(expr, |part| {
            names.extend(column_name(part));
            ControlFlow::<()>::Continue(())
        });
    }
    names
}

fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

/// Makes `query` into `SELECT items FROM (query)`.
fn rename_outside(query: &mut Query, items: Vec<SelectItem>) -> Result<()> {
    let mut outer = *crate::statement::parser("SELECT 1 FROM (SELECT 1)")?.parser.parse_query()?;
    if let SetExpr::Select(select) = &mut *outer.body
        && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
    {
        select.projection = items;
        std::mem::swap(&mut **subquery, query);
    }
    *query = outer;
    Ok(())
}
