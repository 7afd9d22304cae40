//! Writes `USING` and `NATURAL` joins with `ON`.
//!
//! Such a join makes one column of two: the left one, the right one in a right join, and whichever is not NULL in a
//! full join. That comes first in `*`. DataFusion always takes the left one, in its old place.

use std::collections::HashMap;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::*;

use super::rows::{all_with, binary};
use super::scope::{Scope, Source, named, quoted};
use super::wildcards::{excluded, wildcards_overlap, written_out};
use super::{Flow, flow, normalized, select_all, visit};
use crate::error::refuse;

/// The names of a table's columns, if they are known.
type Columns = Option<Vec<String>>;

/// Which sides of a join have a part in a key.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Left,
    Right,
    Full,
    /// A semi or anti join, which has only that side's columns.
    OnlyLeft,
    OnlyRight,
}

fn condition(join: &mut JoinOperator) -> Option<(Kind, &mut JoinConstraint)> {
    use JoinOperator::*;
    match join {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | CrossJoin(on) => Some((Kind::Left, on)),
        Right(on) | RightOuter(on) => Some((Kind::Right, on)),
        FullOuter(on) => Some((Kind::Full, on)),
        LeftSemi(on) | LeftAnti(on) => Some((Kind::OnlyLeft, on)),
        RightSemi(on) | RightAnti(on) => Some((Kind::OnlyRight, on)),
        _ => None,
    }
}

pub(super) fn merges_keys(join: &Join) -> bool {
    matches!(condition(&mut join.join_operator.clone()), Some((_, JoinConstraint::Using(_) | JoinConstraint::Natural)))
}

/// As a visitor, it replaces the names of keys by their values, and resolves each query that it meets.
pub(super) struct Resolver {
    /// The tables that the statement names, and then the `WITH` queries in reach.
    tables: HashMap<String, Columns>,
    /// Those of the queries under way, with the innermost last.
    scopes: Vec<Scope>,
    /// How many queries deep the visit is in one that is resolved already.
    skipped: usize,
    /// How many subqueries have been given a name.
    unnamed: usize,
}

impl VisitorMut for Resolver {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        let outcome = if self.skipped == 0 { self.query(query).map(drop) } else { Ok(()) };
        self.skipped += 1;
        flow(outcome)
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Flow {
        self.skipped -= 1;
        Flow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(if self.skipped == 0 { self.replace_key(expr) } else { Ok(()) })
    }
}

impl Resolver {
    pub async fn new(state: &SessionState, statement: &Statement) -> Result<Self> {
        let mut tables = HashMap::new();
        for reference in state.resolve_table_references(statement)? {
            if let Ok(schema) = state.schema_for_ref(reference.clone())
                && let Some(table) = schema.table(reference.table()).await?
            {
                let columns = table.schema().fields().iter().map(|field| field.name().clone()).collect();
                tables.insert(reference.table().to_owned(), Some(columns));
            }
        }
        Ok(Self { tables, scopes: Vec::new(), skipped: 0, unnamed: 0 })
    }

    fn replace_key(&self, expr: &mut Expr) -> Result<()> {
        let Expr::Identifier(name) = expr else { return Ok(()) };
        let name = normalized(name);
        for scope in self.scopes.iter().rev() {
            if let Some(at) = scope.find(&name)? {
                if let Source::Key { value, .. } = &scope.0[at] {
                    *expr = (**value).clone();
                }
                break;
            }
        }
        Ok(())
    }

    /// Resolves `node` with the columns of `scope` in reach.
    fn within<T>(&mut self, scope: &Scope, resolve: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scopes.push(scope.clone());
        let outcome = resolve(self);
        self.scopes.pop();
        outcome
    }

    fn query(&mut self, query: &mut Query) -> Result<Columns> {
        let outside = self.tables.clone();
        if let Some(with) = &mut query.with {
            for Cte { alias, query, .. } in &mut with.cte_tables {
                let name = normalized(&alias.name);
                if with.recursive {
                    self.tables.insert(name.clone(), renamed(None, Some(alias)));
                }
                let columns = self.query(query)?;
                self.tables.insert(name, renamed(columns, Some(alias)));
            }
        }
        let keys = match &mut query.order_by {
            Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) => &mut keys[..],
            _ => &mut [],
        };
        let columns = self.body(&mut query.body, keys)?;
        visit(&mut query.limit_clause, self)?;
        visit(&mut query.pipe_operators, self)?;
        self.tables = outside;
        Ok(columns.filter(|_| query.pipe_operators.is_empty()))
    }

    fn body(&mut self, body: &mut SetExpr, order: &mut [OrderByExpr]) -> Result<Columns> {
        match body {
            SetExpr::Select(select) => self.select(select, order),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { left, right, .. } => {
                let columns = self.body(left, &mut [])?;
                self.body(right, &mut []).map(|_| columns)
            }
            SetExpr::Values(values) => {
                visit(values, self)?;
                Ok(values.rows.first().map(|row| (1..=row.content.len()).map(|at| format!("column{at}")).collect()))
            }
            _ => Ok(None),
        }
    }

    fn select(&mut self, select: &mut Select, order: &mut [OrderByExpr]) -> Result<Columns> {
        let mut scope = Scope::default();
        for table in &mut select.from {
            let joined = self.joins(table, &scope)?;
            scope.0.extend(joined.0);
        }
        if wildcards_overlap(&select.projection) {
            let items = std::mem::take(&mut select.projection).into_iter();
            select.projection =
                items.flat_map(|item| written_out(&item, &scope).unwrap_or_else(|| vec![item])).collect();
        }
        self.within(&scope, |resolver| {
            let mut names = Vec::new();
            for item in std::mem::take(&mut select.projection) {
                names.push(item_names(&item, &scope));
                select.projection.extend(resolver.item(item, &scope)?);
            }
            let outputs: Vec<_> = names.iter().flatten().flatten().collect();
            let is_output = |key: &Expr| matches!(key, Expr::Identifier(name) if outputs.contains(&&normalized(name)));
            let mut keys: Vec<_> = order.iter_mut().map(|key| &mut key.expr).collect();
            if let Some(Distinct::On(on)) = &mut select.distinct {
                keys.extend(on);
            }
            keys.into_iter().filter(|key| !is_output(key)).try_for_each(|key| visit(key, resolver))?;
            visit(&mut select.selection, resolver)?;
            visit(&mut select.group_by, resolver)?;
            visit(&mut select.having, resolver)?;
            visit(&mut select.qualify, resolver)?;
            Ok(names.into_iter().collect::<Option<Vec<_>>>().map(|names| names.concat()))
        })
    }

    fn item(&mut self, mut item: SelectItem, scope: &Scope) -> Result<Vec<SelectItem>> {
        let name = match &item {
            SelectItem::Wildcard(options) if scope.has_keys() => {
                if options.opt_replace.is_some() {
                    refuse!("* cannot have REPLACE in a join with USING or NATURAL; list the columns");
                }
                return Ok(scope.wildcard(&excluded(options)));
            }
            SelectItem::UnnamedExpr(expr) if !matches!(expr, Expr::CompoundIdentifier(_)) => column_name(expr),
            _ => None,
        };
        let before = item.clone();
        visit(&mut item, self)?;
        Ok(vec![match (name, item) {
            (Some(name), SelectItem::UnnamedExpr(expr)) if SelectItem::UnnamedExpr(expr.clone()) != before => {
                named(expr, &name)
            }
            (_, item) => item,
        }])
    }

    /// `before` has the tables that a lateral one can use.
    fn joins(&mut self, table: &mut TableWithJoins, before: &Scope) -> Result<Scope> {
        let mut left = self.table(&mut table.relation, before)?;
        for join in &mut table.joins {
            let mut right = self.table(&mut join.relation, &Scope([&before.0[..], &left.0].concat()))?;
            let Some((kind, on)) = condition(&mut join.join_operator) else { continue };
            let keys = match on {
                JoinConstraint::Using(names) => names.iter().map(key_name).collect::<Result<_>>()?,
                JoinConstraint::Natural => common_names(&left, &right)?,
                JoinConstraint::On(_) | JoinConstraint::None => {
                    self.within(&Scope([&left.0[..], &right.0].concat()), |resolver| visit(on, resolver))?;
                    Vec::new()
                }
            };
            let only = match kind {
                Kind::OnlyLeft => Some(left.clone()),
                Kind::OnlyRight => Some(right.clone()),
                _ => None,
            };
            let (mut merged, mut tests) = (Vec::new(), Vec::new());
            for name in keys {
                let (of_left, of_right) = (left.take(&name)?, right.take(&name)?);
                tests.push(binary(of_left.clone(), BinaryOperator::Eq, of_right.clone()));
                merged.push(Source::Key { name, value: Box::new(key_value(kind, of_left, of_right)) });
            }
            if !matches!(on, JoinConstraint::On(_) | JoinConstraint::None) {
                let always = || Expr::value(Value::Boolean(true));
                *on = JoinConstraint::On(all_with(&BinaryOperator::And, tests).unwrap_or_else(always));
            }
            left = only.unwrap_or_else(|| Scope([merged, left.0, right.0].concat()));
        }
        Ok(left)
    }

    fn table(&mut self, table: &mut TableFactor, before: &Scope) -> Result<Scope> {
        let (own_name, columns, alias) = match table {
            TableFactor::Table { name, alias, args: None, .. } => {
                let name = name.0.last().and_then(ObjectNamePart::as_ident).cloned();
                let columns = name.as_ref().and_then(|name| self.tables.get(&normalized(name))?.clone());
                (name, columns, alias)
            }
            TableFactor::Derived { lateral, subquery, alias, .. } => {
                let reach = if *lateral { before } else { &Scope::default() };
                (None, self.within(reach, |resolver| resolver.query(subquery))?, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => return self.joins(table_with_joins, before),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let subquery = select_all(vec![(**table_with_joins).clone()])?;
                *table = TableFactor::Derived { lateral: false, subquery, alias: alias.take(), sample: None };
                return self.table(table, before);
            }
            TableFactor::Table { alias, .. }
            | TableFactor::Function { alias, .. }
            | TableFactor::UNNEST { alias, .. } => (None, None, alias),
            _ => return Ok(Scope::default()),
        };
        let name = alias.as_ref().map(|alias| alias.name.clone()).or(own_name).unwrap_or_else(|| {
            self.unnamed += 1;
            let name = quoted(&format!("subquery {}", self.unnamed));
            *alias = Some(TableAlias { explicit: true, name: name.clone(), columns: Vec::new(), at: None });
            name
        });
        Ok(Scope(vec![Source::Table { name, columns: renamed(columns, alias.as_ref()), merged: Vec::new() }]))
    }
}

fn renamed(columns: Columns, alias: Option<&TableAlias>) -> Columns {
    match alias {
        Some(alias) if !alias.columns.is_empty() => {
            Some(alias.columns.iter().map(|new| normalized(&new.name)).collect())
        }
        _ => columns,
    }
}

fn key_name(name: &ObjectName) -> Result<String> {
    match &name.0[..] {
        [ObjectNamePart::Identifier(name)] => Ok(normalized(name)),
        _ => refuse!("USING takes the names of columns without their tables, not {name}"),
    }
}

fn common_names(left: &Scope, right: &Scope) -> Result<Vec<String>> {
    let (Some(mut names), Some(others)) = (left.names(), right.names()) else {
        refuse!("NATURAL JOIN needs the names of both sides' columns; list them in an alias, or write USING")
    };
    names.retain(|name| !name.is_empty() && others.contains(name));
    Ok(names)
}

fn key_value(kind: Kind, left: Expr, right: Expr) -> Expr {
    match kind {
        Kind::Left | Kind::OnlyLeft => left,
        Kind::Right | Kind::OnlyRight => right,
        Kind::Full => {
            let args = [left, right].map(|side| FunctionArg::Unnamed(FunctionArgExpr::Expr(side))).into();
            Expr::Function(Function {
                name: Ident::new("coalesce").into(),
                uses_odbc_syntax: false,
                parameters: FunctionArguments::None,
                args: FunctionArguments::List(FunctionArgumentList {
                    duplicate_treatment: None,
                    args,
                    clauses: Vec::new(),
                }),
                filter: None,
                null_treatment: None,
                over: None,
                within_group: Vec::new(),
            })
        }
    }
}

fn column_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(normalized(name)),
        Expr::CompoundIdentifier(names) => names.last().map(normalized),
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => column_name(inner),
        _ => None,
    }
}

fn item_names(item: &SelectItem, scope: &Scope) -> Columns {
    let (mut names, options) = match item {
        SelectItem::UnnamedExpr(expr) => return Some(vec![column_name(expr).unwrap_or_default()]),
        SelectItem::ExprWithAlias { alias, .. } => return Some(vec![normalized(alias)]),
        SelectItem::Wildcard(options) => (scope.names()?, options),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
            (scope.names_of(table.0.last()?.as_ident()?)?, options)
        }
        _ => return None,
    };
    let excluded = excluded(options);
    names.retain(|name| !excluded.contains(name));
    Some(names)
}
