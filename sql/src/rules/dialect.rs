//! Makes DataFusion read types and expressions as the engine does. The rewrites come before its coercion, and keep
//! the name of what they change. They keep its type too, but for times in a zone, which stay in microseconds.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ExprSchema};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, cast, lit};
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{self, TimezoneInfo};
use furldb::{ColumnType, arrow_type};

use crate::functions::{CANONICAL, Edge, FROM_WALL_CLOCK, WALL_CLOCK, ZONED_FORMAT, ZONED_SUM, ZONED_TEXT, is_utc};

#[derive(Debug)]
pub(crate) struct Dialect;

impl TypePlanner for Dialect {
    /// Timestamps are microseconds, which reach every year that a table can hold.
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        let data_type = match sql_type {
            ast::DataType::Timestamp(None, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
                arrow_type(ColumnType::Timestamp)
            }
            ast::DataType::Timestamp(None, _) => DataType::Timestamp(TimeUnit::Microsecond, None),
            ast::DataType::UBigInt | ast::DataType::UInt64 => DataType::UInt64,
            ast::DataType::Blob(_) => DataType::Binary,
            _ => return Ok(None),
        };
        Ok(Some(Field::new("", data_type, true).into()))
    }
}

impl FunctionRewrite for Dialect {
    fn name(&self) -> &str {
        "furl_dialect"
    }

    fn rewrite(&self, mut expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        let types = Types(schema);
        types.align_comparison(&mut expr);
        types.use_engine_zones(&mut expr);
        types.use_edges(&mut expr);
        types.make_canonical(expr).map(Transformed::yes)
    }
}

/// An expression that has no type is left alone, for coercion to refuse.
struct Types<'a>(&'a DFSchema);

fn replace(expr: &mut Expr, change: impl FnOnce(Expr) -> Expr) {
    *expr = change(std::mem::take(expr));
}

fn text(argument: &Expr) -> Option<&str> {
    argument.as_literal()?.try_as_str()?
}

/// The decimal that a float literal stands for, if it can be compared with any column in 38 digits.
fn as_decimal(value: f64) -> Option<ScalarValue> {
    let digits = if value.fract() == 0.0 { format!("{value:.0}") } else { value.to_string() };
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let whole_digits = whole.trim_start_matches('-').len();
    let units = format!("{whole}{fraction}").parse().ok().filter(|_| whole_digits <= 20 && fraction.len() <= 18)?;
    Some(ScalarValue::Decimal128(Some(units), (whole_digits + fraction.len()) as u8, fraction.len() as i8))
}

impl Types<'_> {
    fn of(&self, expr: &Expr) -> DataType {
        expr.get_type(self.0).unwrap_or(DataType::Null)
    }

    fn has_named_zone(&self, expr: &Expr) -> bool {
        named_zone(&self.of(expr)).is_some()
    }

    fn align_comparison(&self, expr: &mut Expr) {
        use Operator::*;
        match expr {
            Expr::BinaryExpr(pair)
                if matches!(pair.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom) =>
            {
                self.align(&mut pair.right, &self.of(&pair.left));
                self.align(&mut pair.left, &self.of(&pair.right));
            }
            Expr::Between(between) => {
                let other = self.of(&between.expr);
                [&mut between.low, &mut between.high].into_iter().for_each(|bound| self.align(bound, &other));
            }
            Expr::InList(list) => {
                let other = self.of(&list.expr);
                list.list.iter_mut().for_each(|item| self.align(item, &other));
            }
            _ => {}
        }
    }

    /// Brings one side of a comparison to the `other` side's type, where coercion would lose that one's range or digits.
    fn align(&self, side: &mut Expr, other: &DataType) {
        use DataType::*;
        match (&*side, self.of(side), other) {
            (Expr::Literal(ScalarValue::Float64(Some(value)), _), ..) if other.is_integer() || other.is_decimal() => {
                if let Some(decimal) = as_decimal(*value) {
                    *side = lit(decimal);
                }
            }
            (_, Utf8 | LargeUtf8 | Utf8View | Date32, Timestamp(TimeUnit::Microsecond, _))
            | (_, Decimal128(..), Float64) => {
                replace(side, |side| cast(side, other.clone()));
                self.use_engine_zones(side);
            }
            _ => {}
        }
    }

    fn use_engine_zones(&self, expr: &mut Expr) {
        use DataType::*;
        let wall_clock = |time: &mut Expr| replace(time, |time| WALL_CLOCK.call(vec![time]));
        let is_epoch = |part: &Expr| text(part).is_some_and(|part| part.eq_ignore_ascii_case("epoch"));
        // `AT TIME ZONE` casts to nanoseconds, which do not reach every year that a table can hold.
        if let Expr::Cast(conversion) = expr
            && let Timestamp(TimeUnit::Nanosecond, zone @ Some(_)) = conversion.field.data_type()
            && matches!(self.of(&conversion.expr), Timestamp(TimeUnit::Microsecond, _) | Date32)
        {
            let micros = Timestamp(TimeUnit::Microsecond, zone.clone());
            *expr = cast(std::mem::take(&mut *conversion.expr), micros);
        }
        match expr {
            Expr::Cast(conversion) => match (self.of(&conversion.expr), conversion.field.data_type()) {
                // As in DataFusion's own dialect, a number counts seconds.
                (from, Timestamp(TimeUnit::Microsecond, zone)) if from.is_integer() => {
                    replace(&mut conversion.expr, |seconds| cast(seconds, Timestamp(TimeUnit::Second, zone.clone())))
                }
                (Timestamp(_, None) | Date32, to) if let Some(zone) = named_zone(to) => {
                    replace(&mut conversion.expr, |reading| FROM_WALL_CLOCK.call(vec![reading, lit(zone)]))
                }
                (from, Date32 | Time32(_) | Time64(_)) if named_zone(&from).is_some() => {
                    wall_clock(&mut conversion.expr)
                }
                (from, to) if named_zone(&from).is_some() && to.is_string() => {
                    replace(&mut conversion.expr, |time| ZONED_TEXT.call(vec![time]))
                }
                _ => {}
            },
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right }) => {
                let is_swapped = *op == Operator::Plus && self.has_named_zone(right);
                let (time, interval) = if is_swapped { (right, left) } else { (left, right) };
                if self.has_named_zone(time) && matches!(self.of(interval), Interval(_)) {
                    let interval =
                        if *op == Operator::Minus { Expr::Negative(interval.clone()) } else { *interval.clone() };
                    *expr = ZONED_SUM.call(vec![*time.clone(), interval]);
                }
            }
            Expr::ScalarFunction(call) => match (call.func.name(), &mut call.args[..]) {
                ("date_part", [part, time]) if self.has_named_zone(time) && !is_epoch(part) => wall_clock(time),
                // With a zone, even that of UTC, it would take only the years that nanoseconds reach.
                ("to_char", [time, format])
                    if self.has_named_zone(time)
                        || matches!(self.of(time), Timestamp(TimeUnit::Microsecond, Some(_))) =>
                {
                    if text(format)
                        .is_none_or(|text| ["%z", "%Z", "%:", "%+", "%s"].iter().any(|part| text.contains(part)))
                    {
                        replace(format, |format| ZONED_FORMAT.call(vec![time.clone(), format]));
                    }
                    wall_clock(time)
                }
                ("to_local_time", [time])
                    if let Timestamp(unit, _) = self.of(time)
                        && self.has_named_zone(time) =>
                {
                    replace(time, |time| cast(WALL_CLOCK.call(vec![time]), Timestamp(unit, None)))
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// `first_value(v ORDER BY ts) IGNORE NULLS` is `first(v, ts)`, which settles ties as the engine does.
    fn use_edges(&self, expr: &mut Expr) {
        let Expr::AggregateFunction(AggregateFunction { func, params }) = expr else { return };
        if let ("first_value" | "last_value", [key], Some(NullTreatment::IgnoreNulls)) =
            (func.name(), &params.order_by[..], params.null_treatment)
            && let Expr::Column(time) = &key.expr
            && self.0.field_from_column(time).is_ok_and(|time| !time.is_nullable() && time.data_type().is_temporal())
        {
            *func = Arc::new(if (func.name() == "first_value") == key.asc { Edge::First } else { Edge::Last }.udf());
            params.args.push(key.expr.clone());
            (params.order_by, params.null_treatment) = (Vec::new(), None);
        }
    }

    /// Computed floats get the form of stored ones. In a chain of operations only the last result does.
    fn make_canonical(&self, expr: Expr) -> Result<Expr> {
        let computes = match &expr {
            Expr::Literal(ScalarValue::Float64(Some(zero)), _) if *zero == 0.0 => return Ok(lit(0.0)),
            Expr::BinaryExpr(pair) => pair.op.is_numerical_operators(),
            Expr::Cast(conversion) => self.of(&conversion.expr).is_string(),
            Expr::ScalarFunction(call) => call.name() != CANONICAL.name,
            other => matches!(other, Expr::Negative(_)),
        };
        if !computes || self.of(&expr) != DataType::Float64 {
            return Ok(expr);
        }
        let bare = expr.map_children(|operand| match operand {
            Expr::ScalarFunction(mut call) if call.name() == CANONICAL.name && call.args.len() == 1 => {
                Ok(Transformed::yes(call.args.swap_remove(0)))
            }
            other => Ok(Transformed::no(other)),
        })?;
        Ok(CANONICAL.call(vec![bare.data]))
    }
}

/// The zone of a timestamp type, unless it is a fixed offset.
fn named_zone(data_type: &DataType) -> Option<&str> {
    let DataType::Timestamp(_, Some(zone)) = data_type else { return None };
    Some(&**zone).filter(|zone| !is_utc(zone) && !zone.starts_with(['+', '-']))
}
