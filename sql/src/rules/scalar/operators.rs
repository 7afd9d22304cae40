//! The operators and special forms whose type differs from the one that DataFusion would plan with.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr};
use datafusion::logical_expr::{Case, Expr, GetFieldAccess, Operator, binary_expr, cast, lit};
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::{json, type_of};
use crate::error::refuse;
use crate::functions::{EXACT_QUOTIENT, EXTRACT, MATCHED_PART, exact_quotient_type, function_of};
use crate::value::decimal::{Numeral, decimal_of, literal_of};
use crate::value::json::is_json;
use crate::value::time_text::WrittenTime;
use crate::value::types::{INTERVAL, Kind, type_name};

#[derive(Debug)]
pub(super) struct Operators;

impl ExprPlanner for Operators {
    fn plan_binary_op(&self, pair: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        crate::interrupt::check_planning()?;
        if let Some(call) = json::operator(&pair, schema)? {
            return Ok(PlannerResult::Planned(call));
        }
        let operator = match pair.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            BinaryOperator::StringConcat => return Ok(concatenation(pair, schema)),
            BinaryOperator::BitwiseAnd | BinaryOperator::BitwiseOr | BinaryOperator::PGBitwiseXor => {
                let types = [&pair.left, &pair.right].map(|side| type_of(side, schema));
                if types.iter().any(|of| !of.is_integer() && !of.is_null()) {
                    let [left, right] = types.each_ref().map(type_name);
                    refuse!("there is no operator {left} {} {right}; cast each side to BIGINT", pair.op);
                }
                return Ok(PlannerResult::Original(pair));
            }
            BinaryOperator::Eq
            | BinaryOperator::NotEq
            | BinaryOperator::Lt
            | BinaryOperator::LtEq
            | BinaryOperator::Gt
            | BinaryOperator::GtEq => return Ok(comparison(pair, schema)),
            _ => return Ok(PlannerResult::Original(pair)),
        };
        let bucket = super::dashboards::bucket(&pair.left, operator, &pair.right, schema);
        Ok(PlannerResult::Planned(bucket.unwrap_or_else(|| arithmetic(pair.left, operator, pair.right, schema))))
    }

    /// DataFusion would count a negative subscript from the end, where PostgreSQL has no item.
    fn plan_field_access(
        &self,
        mut access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        let of = type_of(&access.expr, schema);
        if is_json(&of) {
            return Ok(PlannerResult::Planned(json::subscript(&access.expr, &access.field_access)?));
        }
        if matches!(of, DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..)) {
            match &mut access.field_access {
                GetFieldAccess::ListIndex { key } => at_least(key, 0),
                GetFieldAccess::ListRange { start, stop, .. } => {
                    at_least(start, 1);
                    at_least(stop, 0);
                }
                GetFieldAccess::NamedStructField { .. } => {}
            }
        }
        Ok(PlannerResult::Original(access))
    }

    fn plan_extract(&self, arguments: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(PlannerResult::Planned(EXTRACT.call(arguments)))
    }

    fn plan_substring(&self, arguments: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(match &arguments[..] {
            [_, pattern] if text_literal(pattern).is_some() => PlannerResult::Planned(MATCHED_PART.call(arguments)),
            _ => PlannerResult::Original(arguments),
        })
    }
}

pub(super) fn text_literal(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

fn at_least(place: &mut Expr, least: i64) {
    if !matches!(place, Expr::Literal(ScalarValue::Int64(Some(1..)), _)) {
        let floor = vec![(place.clone().lt(lit(least)).into(), lit(least).into())];
        super::replace(place, |place| Expr::Case(Case::new(None, floor, Some(place.into()))));
    }
}

/// A text literal is read as the other side's type. DataFusion sees to that only for numbers and times.
fn comparison(mut pair: RawBinaryExpr, schema: &DFSchema) -> PlannerResult<RawBinaryExpr> {
    let (literal, other) = if pair.right.as_literal().is_none() || text_literal(&pair.left).is_some() {
        (&mut pair.left, &pair.right)
    } else {
        (&mut pair.right, &pair.left)
    };
    let of = if literal.as_literal().is_some() { type_of(other, schema) } else { DataType::Null };
    match Kind::of(&of) {
        Kind::Json => json::as_json_literal(literal),
        Kind::Interval | Kind::Boolean | Kind::Uuid if text_literal(literal).is_some() => {
            super::replace(literal, |literal| cast(literal, of))
        }
        _ => {}
    }
    PlannerResult::Original(pair)
}

/// `text || other` prints the other.
fn concatenation(mut pair: RawBinaryExpr, schema: &DFSchema) -> PlannerResult<RawBinaryExpr> {
    let kinds = [&pair.left, &pair.right].map(|side| Kind::of(&type_of(side, schema)));
    if kinds.iter().any(|kind| matches!(kind, Kind::Text | Kind::Null)) && !kinds.contains(&Kind::Other) {
        let of = if kinds.contains(&Kind::Bytes) { DataType::Binary } else { DataType::Utf8 };
        for (side, kind) in [&mut pair.left, &mut pair.right].into_iter().zip(kinds) {
            if kind != Kind::of(&of) {
                super::replace(side, |side| cast(side, of.clone()));
            }
        }
    }
    PlannerResult::Original(pair)
}

/// An arithmetic operation. Where DataFusion gives it the right type it stays an operator until it is lowered, since a
/// long chain of those is planned much faster than one of calls.
pub(super) fn arithmetic(left: Expr, operator: Operator, right: Expr, schema: &DFSchema) -> Expr {
    let types = [&left, &right].map(|side| type_of(side, schema));
    let (left, left_type) = operand(left, &types[0], operator, &types[1]);
    let (right, right_type) = operand(right, &types[1], operator, &types[0]);
    if operator == Operator::Divide
        && right.as_literal().is_some_and(|divisor| exact_quotient_type(&left_type, divisor).is_some())
    {
        return EXACT_QUOTIENT.link(left, right);
    }
    let is_plain = |of: &DataType| of.is_signed_integer() || *of == DataType::Float64;
    match function_of(operator) {
        Some(function) if !is_plain(&left_type) || !is_plain(&right_type) => function.link(left, right),
        _ => binary_expr(left, operator, right),
    }
}

/// One side of an operation and its type. A literal has the type that the `other` side calls for.
fn operand(side: Expr, own: &DataType, operator: Operator, other: &DataType) -> (Expr, DataType) {
    let number = side.as_literal().and_then(decimal_of);
    let wanted = match (text_literal(&side), Kind::of(other)) {
        (Some(text), Kind::Decimal) if let Some(number) = Numeral::parse(text).and_then(|digits| digits.exact()) => {
            return (lit(literal_of(number)), literal_of(number).data_type());
        }
        (Some(_), Kind::Interval) if matches!(operator, Operator::Multiply | Operator::Divide) => DataType::Float64,
        (Some(text), Kind::Timestamp | Kind::Date) if WrittenTime::parse(text).is_err() => INTERVAL,
        (Some(_), Kind::TimeOfDay) if operator == Operator::Plus => INTERVAL,
        (Some(_), kind) if kind != Kind::Text => other.clone(),
        (None, Kind::Float) if let Some(number) = number.filter(|_| own.is_decimal()) => {
            return (lit(number.to_float()), DataType::Float64);
        }
        _ => return (side, own.clone()),
    };
    (cast(side, wanted.clone()), wanted)
}
