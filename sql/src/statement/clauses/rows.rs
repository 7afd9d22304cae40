//! Comparisons of rows, such as `(a, b) < (1, 2)`. DataFusion would compare two structs, in which NULL is a value.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Query, TableAlias,
    TableAliasColumnDef, TableFactor, TableWithJoins, UnaryOperator, Value,
};

use super::scope::quoted;
use super::select_where;
use crate::error::refuse;

pub(super) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::Nested(Box::new(Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }))
}

/// Joins `parts` with `op` in a balanced tree, so that a long list is not deep.
pub(super) fn all_with(op: &BinaryOperator, mut parts: Vec<Expr>) -> Option<Expr> {
    if parts.len() < 2 {
        return parts.pop();
    }
    let later = parts.split_off(parts.len() / 2);
    Some(binary(all_with(op, parts)?, op.clone(), all_with(op, later)?))
}

/// The values of `(a, b)` or `ROW(a, b)`.
fn parts(row: &Expr) -> Option<Vec<Expr>> {
    match row {
        Expr::Tuple(parts) => Some(parts.clone()),
        Expr::Function(Function { name, args: FunctionArguments::List(list), .. })
            if name.to_string().eq_ignore_ascii_case("row") =>
        {
            let value = |argument: &FunctionArg| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
                _ => None,
            };
            list.args.iter().map(value).collect()
        }
        _ => None,
    }
}

/// `expr` as comparisons of parts, if it compares rows.
pub(super) fn compare_rows(expr: &Expr) -> Result<Option<Expr>> {
    use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    let not = |expr: Expr| Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(expr) };
    let each = |parts: &[Expr], test: fn(Box<Expr>) -> Expr| {
        all_with(&And, parts.iter().map(|part| test(Box::new(part.clone()))).collect())
    };
    Ok(match expr {
        Expr::IsNull(row) if let Some(parts) = parts(row) => each(&parts, Expr::IsNull),
        Expr::IsNotNull(row) if let Some(parts) = parts(row) => each(&parts, Expr::IsNotNull),
        Expr::InList { expr: row, list, negated } if parts(row).is_some() => {
            let tests = list.iter().map(|other| compare_rows(&unbracketed(row, Eq, other)));
            let any = tests.collect::<Result<Option<Vec<_>>>>()?.and_then(|tests| all_with(&Or, tests));
            if *negated { any.map(not) } else { any }
        }
        Expr::InSubquery { expr: row, subquery, negated } if let Some(parts) = parts(row) => {
            let is_unknown = any_row(&parts, subquery, |is_equal| Expr::IsNull(Box::new(is_equal)))?;
            let unknown = binary(is_unknown, And, Expr::value(Value::Null));
            let is_in = binary(any_row(&parts, subquery, |is_equal| is_equal)?, Or, unknown);
            Some(if *negated { not(is_in) } else { is_in })
        }
        Expr::Between { expr: row, negated, low, high } if parts(row).is_some() => {
            let ends = compare_rows(&unbracketed(row, GtEq, low))?.zip(compare_rows(&unbracketed(row, LtEq, high))?);
            let both = ends.map(|(low, high)| binary(low, And, high));
            if *negated { both.map(not) } else { both }
        }
        Expr::BinaryOp { left, op, right } if let (Some(left), Some(right)) = (parts(left), parts(right)) => {
            if left.len() != right.len() {
                refuse!("rows of {} and {} values cannot be compared; give them equally many", left.len(), right.len());
            }
            let test = |at: usize, op: &BinaryOperator| binary(left[at].clone(), op.clone(), right[at].clone());
            match (op, left.len().checked_sub(1)) {
                (Eq | NotEq, _) => {
                    all_with(if *op == Eq { &And } else { &Or }, (0..left.len()).map(|at| test(at, op)).collect())
                }
                (Lt | LtEq | Gt | GtEq, Some(last @ ..MOST_SORTED_PARTS)) => {
                    let strict = if matches!(op, Lt | LtEq) { Lt } else { Gt };
                    let before = |later, at| binary(test(at, &strict), Or, binary(test(at, &Eq), And, later));
                    Some((0..last).rev().fold(test(last, op), before))
                }
                (Lt | LtEq | Gt | GtEq, _) => refuse!("{op} compares rows of at most {MOST_SORTED_PARTS} values"),
                _ => None,
            }
        }
        _ => None,
    })
}

/// Whether `subquery` has a row for which `test` holds, given whether that equals the row of these `parts`.
fn any_row(parts: &[Expr], subquery: &Query, test: impl FnOnce(Expr) -> Expr) -> Result<Expr> {
    let names: Vec<_> = (1..=parts.len()).map(|place| quoted(&format!("#part{place}"))).collect();
    let equal =
        |(name, part): (&Ident, &Expr)| binary(Expr::Identifier(name.clone()), BinaryOperator::Eq, part.clone());
    let is_equal = all_with(&BinaryOperator::And, names.iter().zip(parts).map(equal).collect());
    let columns = names.into_iter().map(|name| TableAliasColumnDef { name, data_type: None }).collect();
    let alias = Some(TableAlias { explicit: true, name: quoted("#rows"), columns, at: None });
    let relation = TableFactor::Derived { lateral: false, subquery: Box::new(subquery.clone()), alias, sample: None };
    let subquery = select_where(vec![TableWithJoins { relation, joins: Vec::new() }], is_equal.map(test))?;
    Ok(Expr::Exists { subquery, negated: false })
}

/// Spells `(a, b) IN (SELECT ...)` as `EXISTS` where a `WHERE` needs it to be true, so that it is one join by both.
pub(super) fn rows_in_subqueries(condition: &mut Expr) -> Result<()> {
    match condition {
        Expr::Nested(inner) => rows_in_subqueries(inner),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            rows_in_subqueries(left).and_then(|()| rows_in_subqueries(right))
        }
        Expr::InSubquery { expr: row, subquery, negated: false } if let Some(parts) = parts(row) => {
            *condition = any_row(&parts, subquery, |is_equal| is_equal)?;
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Each part of a row that is compared by order nests the expression more deeply.
const MOST_SORTED_PARTS: usize = 16;

fn unbracketed(left: &Expr, op: BinaryOperator, right: &Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left.clone()), op, right: Box::new(right.clone()) }
}
