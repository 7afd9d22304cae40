//! A subquery as rows that do not depend on the outer row, and what picks from them for each outer row.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinType};
use datafusion::error::Result;
use datafusion::logical_expr::cast;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, SortExpr, ident, lit, when,
};

use super::build::{Names, filter, join, outer_columns, project, same};
use super::domain::Domain;
use crate::value::json::is_json;

/// For an outer row, the subquery gives the `columns` of those `rows` that meet the `conditions`. All expressions may
/// use columns of both.
#[derive(Clone)]
pub(super) struct Correlated {
    /// Their columns all have new names.
    pub rows: LogicalPlan,
    pub conditions: Vec<Expr>,
    pub columns: Vec<Expr>,
    pub order: Vec<SortExpr>,
    /// Set for an aggregate without groups, which has a row even where it has no input. Then at most one of the `rows`
    /// matches, a row of NULLs stands in where none does, and that one row is given if it meets these conditions.
    pub single: Option<Vec<Expr>>,
}

impl Correlated {
    pub fn new(rows: LogicalPlan, conditions: Vec<Expr>, columns: Vec<Expr>) -> Self {
        Self { rows, conditions, columns, order: Vec::new(), single: None }
    }

    /// Makes the columns NULL where an outer join finds no row, as a computed one would not be.
    pub fn nullable(mut self, names: &Names) -> Result<Self> {
        let is_computed = |column: &Expr| !matches!(column, Expr::Column(_));
        if self.columns.iter().any(is_computed) {
            let is_there = names.extend(&mut self.rows, lit(true))?;
            for column in self.columns.iter_mut().filter(|column| is_computed(column)) {
                *column = when(is_there.clone(), column.clone()).end()?;
            }
        }
        Ok(self)
    }
}

/// The query that a subquery stands in. Columns of queries further out are constants here; their turn comes later.
pub(super) struct Outer<'a> {
    rows: &'a LogicalPlan,
    /// Its columns that the subquery uses.
    used: Vec<Column>,
    pub names: &'a Names,
}

impl<'a> Outer<'a> {
    pub fn new(rows: &'a LogicalPlan, subquery: &LogicalPlan, names: &'a Names) -> Self {
        let mut used = outer_columns(subquery);
        used.retain(|column| rows.schema().has_column(column));
        Self { rows, used, names }
    }

    pub fn is_in_plan(&self, plan: &LogicalPlan) -> bool {
        !self.used.is_empty() && outer_columns(plan).iter().any(|column| self.used.contains(column))
    }

    pub fn is_in(&self, expr: &Expr) -> bool {
        let is_ours = |expr: &Expr| matches!(expr, Expr::OuterReferenceColumn(_, column) if self.used.contains(column));
        expr.exists(|expr| Ok(is_ours(expr))).unwrap_or(true)
    }

    /// `exprs` as they are written once the outer rows and the subquery's are joined.
    pub fn resolve(&self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        self.replace(exprs, &Vec::from_iter(self.used.iter().cloned().map(Expr::Column)))
    }

    /// Replaces each of the used columns by its one of `values`.
    pub fn replace(&self, exprs: Vec<Expr>, values: &[Expr]) -> Result<Vec<Expr>> {
        let replace = |expr: Expr| match &expr {
            Expr::OuterReferenceColumn(_, column)
                if let Some(at) = self.used.iter().position(|used| used == column) =>
            {
                Ok(Transformed::yes(values[at].clone()))
            }
            _ => Ok(Transformed::no(expr)),
        };
        exprs.into_iter().map(|expr| Ok(expr.transform_up(replace)?.data)).collect()
    }

    pub fn domain(&self) -> Result<Domain> {
        Domain::of(self.rows, &self.used, self.names)
    }

    /// The conditions that pick, by the `values` of a domain, the rows that were made for an outer row.
    pub fn matching(&self, values: &[Expr]) -> Result<Vec<Expr>> {
        let conditions = self.used.iter().zip(values).map(|(column, value)| {
            let (_, field) = self.rows.schema().qualified_field_from_column(column)?;
            // The domain has JSON by its text, in which 1.0 is not 1.
            let exact = |side: Expr| if is_json(field.data_type()) { cast(side, DataType::Utf8) } else { side };
            Ok(same(exact(value.clone()), exact(Expr::OuterReferenceColumn(field.clone(), column.clone()))))
        });
        conditions.collect()
    }

    /// Works `subquery` out for each row of `domain`, so that its rows have the outer values as columns of their own.
    pub fn bind(&self, subquery: Correlated, domain: &Domain) -> Result<Correlated> {
        let bound = |exprs| self.replace(exprs, &domain.values);
        let kind = if subquery.single.is_some() { JoinType::Left } else { JoinType::Inner };
        let rows = join(domain.rows.clone(), subquery.rows, kind, bound(subquery.conditions)?)?;
        let rows = filter(rows, bound(subquery.single.unwrap_or_default())?)?;
        let keys = bound(subquery.order.iter().map(|key| key.expr.clone()).collect())?;
        let order = subquery.order.iter().zip(keys).map(|(key, expr)| key.with_expr(expr)).collect();
        Ok(Correlated { order, ..Correlated::new(rows, self.matching(&domain.values)?, bound(subquery.columns)?) })
    }

    /// The same subquery, without [`Correlated::single`].
    pub fn plural(&self, subquery: Correlated) -> Result<Correlated> {
        if subquery.single.is_some() { self.bind(subquery, &self.domain()?) } else { Ok(subquery) }
    }

    /// If `condition` is `key = value`, where only the key uses the subquery's rows and only the value the outer row:
    /// the key.
    fn key_of<'e>(&self, condition: &'e mut Expr, schema: &DFSchema) -> Option<&'e mut Expr> {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::IsNotDistinctFrom, right }) = condition
        else {
            return None;
        };
        let (key, value) = if self.is_in(left) { (right, left) } else { (left, right) };
        let is_split = !self.is_in(key) && !value.any_column_refs();
        (is_split && picks_one_key(&key.get_type(schema).ok()?, &value.get_type(schema).ok()?)).then_some(&mut **key)
    }

    /// Whether each outer row picks all rows with one value of some keys, or none, and has no part in `exprs`.
    pub fn is_keyed(&self, subquery: &Correlated, exprs: &[Expr]) -> bool {
        let is_simple = |condition: &Expr| {
            !condition.any_column_refs() || self.key_of(&mut condition.clone(), subquery.rows.schema()).is_some()
        };
        subquery.single.is_none()
            && subquery.conditions.iter().all(is_simple)
            && !exprs.iter().any(|expr| self.is_in(expr))
    }

    /// Makes that so. Whatever is then done within each value of the keys is done for each outer row.
    pub fn keyed(&self, mut subquery: Correlated, mut exprs: Vec<Expr>) -> Result<Keyed> {
        if !self.is_keyed(&subquery, &exprs) {
            let domain = self.domain()?;
            subquery = self.bind(subquery, &domain)?;
            exprs = self.replace(exprs, &domain.values)?;
            return Ok(Keyed { subquery, keys: domain.values, exprs });
        }
        let schema = subquery.rows.schema().clone();
        let mut keys = Vec::new();
        for condition in subquery.conditions.iter_mut().filter(|condition| condition.any_column_refs()) {
            let Some(key) = self.key_of(condition, &schema) else { continue };
            if !matches!(key, Expr::Column(_)) {
                *key = self.names.extend(&mut subquery.rows, key.clone())?;
            }
            if !keys.contains(key) {
                keys.push(key.clone());
            }
        }
        Ok(Keyed { subquery, keys, exprs })
    }

    /// A subquery of the `groups` and `calls` of another, which are written over its rows.
    pub fn aggregate(&self, subquery: Correlated, groups: Vec<Expr>, calls: Vec<Expr>) -> Result<Correlated> {
        let group_count = groups.len();
        let Keyed { subquery, mut keys, exprs: mut groups } = self.keyed(subquery, [groups, calls].concat())?;
        let calls = groups.split_off(group_count);
        let mut columns = self.names.add_all(&mut keys, groups);
        let (mut named, mut renamed) = (Vec::new(), Vec::new());
        for call in calls {
            let is_count = matches!(&call, Expr::AggregateFunction(call) if COUNTS.contains(&call.func.name()));
            // DataFusion loses the table of an aggregate's name where two are equal, so they get it afterwards.
            let name = format!("#call{}", named.len());
            named.push(call.alias(&name));
            let value = self.names.add(&mut renamed, ident(name));
            let may_be_missing = group_count == 0 && !subquery.conditions.is_empty();
            columns.push(if is_count && may_be_missing {
                when(value.clone().is_null(), lit(0i64)).otherwise(value)?
            } else {
                value
            });
        }
        let key_count = keys.len();
        let rows = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(subquery.rows), keys, named)?);
        renamed.splice(0..0, rows.schema().iter().take(key_count).map(Expr::from));
        let rows = project(rows, renamed)?;
        let single = (group_count == 0).then(Vec::new);
        Ok(Correlated { single, ..Correlated::new(rows, subquery.conditions, columns) })
    }
}

/// The aggregates that are 0 for no rows. The others are NULL.
const COUNTS: [&str; 3] = ["count", "regr_count", "approx_count_distinct"];

/// What [`Outer::keyed`] gives.
pub(super) struct Keyed {
    pub subquery: Correlated,
    /// Columns of its rows.
    pub keys: Vec<Expr>,
    pub exprs: Vec<Expr>,
}

/// Whether a value can equal only one key. Two large integers can equal one float, for example.
fn picks_one_key(key: &DataType, value: &DataType) -> bool {
    let is_exact = |of: &DataType| of.is_integer() || of.is_decimal();
    key == value
        || (is_exact(value) && key.is_numeric())
        || (key.is_string() && value.is_string())
        || matches!((key, value), (DataType::Timestamp(unit, Some(_)), DataType::Timestamp(other, _)) if unit == other)
}
