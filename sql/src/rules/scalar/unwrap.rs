//! Comparisons with constants, rewritten to test a column itself, so that the engine and indexes over files can.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, lit};
use datafusion::scalar::ScalarValue;
use furldb::Part;

use super::type_of;
use crate::functions::{convert_value, keeps_values, part_of_call};
use crate::value::clock::{DAY, Day, in_range};
use crate::value::decimal::{Rounding, decimal_of};

/// The operand of a cast that keeps every value, and `literals` in its type if they are the same there.
fn uncast<'a>(
    cast: &Expr,
    literals: impl IntoIterator<Item = &'a Expr>,
    schema: &DFSchema,
) -> Option<(Expr, Vec<Expr>)> {
    let Expr::Cast(cast) = cast else { return None };
    let own = type_of(&cast.expr, schema);
    if !keeps_values(&own, cast.field.data_type()) {
        return None;
    }
    let narrowed = literals.into_iter().map(|literal| {
        let wide = literal.as_literal()?;
        let narrow = convert_value(wide, &own).ok()?;
        (convert_value(&narrow, &wide.data_type()).ok()? == *wide).then(|| lit(narrow))
    });
    Some((*cast.expr.clone(), narrowed.collect::<Option<_>>()?))
}

pub(super) fn comparison(BinaryExpr { left, op, right }: &BinaryExpr, schema: &DFSchema) -> Option<Expr> {
    let literal = right.as_literal()?;
    match uncast(left, [&**right], schema) {
        Some((operand, mut literals)) => Some(binary_expr(operand, *op, literals.pop()?)),
        None => year_as_range(left, *op, literal, schema),
    }
}

pub(super) fn list(list: &InList, schema: &DFSchema) -> Option<Expr> {
    let (operand, literals) = uncast(&list.expr, &list.list, schema)?;
    Some(operand.in_list(literals, list.negated))
}

/// `extract(year FROM ts) = 2024` is a range of times.
fn year_as_range(part: &Expr, operator: Operator, year: &ScalarValue, schema: &DFSchema) -> Option<Expr> {
    let Expr::ScalarFunction(call) = part else { return None };
    let time = call.args.get(1).filter(|time| part_of_call(call) == Some(Part::Year) && !time.is_volatile())?;
    let year = decimal_of(year).filter(|year| year.scale == 0)?.units_at(0, Rounding::Nearest)?;
    let year = i64::try_from(year).ok().filter(|year| (1..=9999).contains(year))?;
    let of = type_of(time, schema);
    // Clocks in a zone have gone back over the start of a year.
    let is_steady = match &of {
        DataType::Timestamp(TimeUnit::Microsecond, zone) => zone.as_deref().is_none_or(crate::value::clock::is_utc),
        other => *other == DataType::Date32,
    };
    let start_of = |year: i64| {
        let days = in_range(Day::new(year, 1, 1)?.midnight()).ok()? / DAY;
        convert_value(&ScalarValue::Date32(Some(days as i32)), &of).ok().filter(|_| is_steady).map(lit)
    };
    let (time, start, end) = (time.clone(), start_of(year)?, start_of(year + 1)?);
    Some(match operator {
        Operator::Eq => time.clone().gt_eq(start).and(time.lt(end)),
        Operator::NotEq => time.clone().lt(start).or(time.gt_eq(end)),
        Operator::Lt => time.lt(start),
        Operator::LtEq => time.lt(end),
        Operator::Gt => time.gt_eq(end),
        Operator::GtEq => time.gt_eq(start),
        _ => return None,
    })
}
