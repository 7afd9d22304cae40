//! Joins to a lookup table by its primary key. Each row matches at most one, so its columns are values of that row.

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::JoinType;
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator};
use furldb::plumbing::parts::LookUp;
use furldb::{ColumnType, Filter, Value, col, lit, when};

use super::plan::read;
use super::value::engine_type;
use super::{Analyser, Request, Scope, Term, Translated, Translation};
use crate::rules::join_conditions;
use crate::rules::scalar::as_written;

/// One input of a join.
struct Side<'a> {
    plan: &'a LogicalPlan,
    request: Request,
    analyser: Option<&'a dyn Analyser>,
}

impl Side<'_> {
    fn scope(&self) -> Scope<'_> {
        Scope::over(&self.request, self.plan, self.analyser)
    }

    fn has_columns_of(&self, expr: &Expr) -> bool {
        expr.any_column_refs() && expr.column_refs().iter().all(|column| self.plan.schema().has_column(column))
    }

    /// Whether it is the rows of a table with a primary key.
    fn is_keyed(&self) -> bool {
        !self.request.table.primary_key.is_empty()
    }
}

/// The rows that look values up, and the table that they find them in.
struct Sides<'a> {
    rows: Side<'a>,
    table: Side<'a>,
}

pub(super) fn read_join(join: &Join, analyser: Option<&dyn Analyser>) -> Translated<Translation> {
    let left = read(&join.left, analyser)?;
    let right = read(&join.right, analyser)?;
    let databases = left.source.as_local().zip(right.source.as_local());
    let is_listing = |request: &Request| request.groups.is_none() && request.limit.is_none();
    if !databases.is_some_and(|(left, right)| left.database.is_same_as(&right.database))
        || !is_listing(&left.request)
        || !is_listing(&right.request)
        || join.null_aware
    {
        return Err(NO_LOOK_UP.into());
    }
    let source = left.source;
    let left = Side { plan: &join.left, request: left.request, analyser };
    let right = Side { plan: &join.right, request: right.request, analyser };
    let is_swapped = match join.join_type {
        JoinType::Inner => !right.is_keyed(),
        JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti => false,
        JoinType::Right => true,
        _ => return Err(NO_LOOK_UP.into()),
    };
    let mut sides = if is_swapped { Sides { rows: right, table: left } } else { Sides { rows: left, table: right } };
    let mut conditions = join_conditions(join);
    let keys = sides.take_keys(&mut conditions).ok_or(NO_LOOK_UP)?;
    for condition in conditions.extract_if(.., |condition| sides.table.has_columns_of(condition)).collect::<Vec<_>>() {
        let filter = sides.table.scope().filter(&condition)?;
        sides.table.request.filters.push(filter);
    }
    let values = sides.values(&keys)?;
    let is_found = sides.look_up(&keys, lit(true), ColumnType::Boolean).eq(true);
    let mut request = sides.rows.request;
    request.order.clear();
    match join.join_type {
        JoinType::Inner | JoinType::LeftSemi => request.filters.push(is_found),
        JoinType::LeftAnti => request.filters.push(!is_found.is_true()),
        _ => {}
    }
    if !matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti) {
        let place = if is_swapped { 0 } else { request.outputs.len() };
        request.outputs.splice(place..place, values);
    }
    for condition in conditions {
        if join.join_type != JoinType::Inner {
            return Err(format!("{} decides which rows match", as_written(&condition)));
        }
        let joined = LogicalPlan::Join(join.clone());
        let filter = Scope::over(&request, &joined, analyser).filter(&condition)?;
        request.filters.push(filter);
    }
    Ok(Translation { source, request })
}

const NO_LOOK_UP: &str = "it has a join, other than to a lookup table by its primary key";

impl Sides<'_> {
    /// Takes out the conditions that give each column of the primary key, and gives their values.
    fn take_keys(&self, conditions: &mut Vec<Expr>) -> Option<Vec<furldb::Expr>> {
        let mut keys = Vec::new();
        for column in &self.table.request.table.primary_key {
            let key_of = |(at, condition): (usize, &Expr)| {
                let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return None };
                Some((at, self.key(left, right, column).or_else(|| self.key(right, left, column))?))
            };
            let (at, key) = conditions.iter().enumerate().find_map(key_of)?;
            conditions.remove(at);
            keys.push(key);
        }
        (!keys.is_empty()).then_some(keys)
    }

    /// `value` as the engine has it, if `column` is the one of the key with this `name`, and has the same type.
    fn key(&self, value: &Expr, column: &Expr, name: &str) -> Option<furldb::Expr> {
        let (rows, table) = (self.rows.scope(), self.table.scope());
        if !self.rows.has_columns_of(value) || !self.table.has_columns_of(column) || !rows.is_safe_term(value) {
            return None;
        }
        let value = rows.term(value).ok()?;
        let column = table.plain_term(column).filter(|term| term.as_column() == Some(name))?;
        let own = rows.type_of(&value).filter(|of| !matches!(of, DataType::Decimal128(19.., _)))?;
        (engine_type(&own)? == engine_type(&table.type_of(&column)?)?).then(|| value.value(&self.rows.request.table))?
    }

    /// The outputs of the table, as values of the rows.
    fn values(&self, keys: &[furldb::Expr]) -> Translated<Vec<Term>> {
        let def = &self.table.request.table;
        let value = |(term, field): (&Term, &FieldRef)| {
            let column = term.as_column().and_then(|name| def.find_column(name)).ok_or(NO_LOOK_UP)?;
            Ok(Term::Computed(self.look_up(keys, col(&column.name), column.column_type), field.data_type().clone()))
        };
        self.table.request.outputs.iter().zip(self.table.plan.schema().fields()).map(value).collect()
    }

    /// The `value` of the table's row that has these `keys`, if that passes its filters.
    fn look_up(&self, keys: &[furldb::Expr], mut value: furldb::Expr, of: ColumnType) -> furldb::Expr {
        let Request { table, filters, .. } = &self.table.request;
        if !filters.is_empty() {
            value = when(Filter::all(filters.iter().cloned()), value).otherwise(lit(Value::Null));
        }
        LookUp::expr(table.name.clone(), keys.to_vec(), value, Some(of))
    }
}
