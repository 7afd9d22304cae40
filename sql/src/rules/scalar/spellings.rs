//! Writes what has several spellings in the one that furl runs.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ExprSchema};
use datafusion::error::Result;
use datafusion::functions_nested::{remove, replace};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, ScalarFunction, WindowFunctionParams};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator, WindowFrameBound, cast, lit};
use datafusion::scalar::ScalarValue;

use super::operators::text_literal;
use super::{prepared, simplify, type_of};
use crate::error::refuse;
use crate::functions::{Edge, LIKE_ESCAPE, NULLIF, REGEXP_LIKE, SIMILAR_ESCAPE, constant_in_type};
use crate::value::clock::{Clock, is_offset, is_utc};
use crate::value::interval::Interval;
use crate::value::pattern;
use crate::value::types::{INTERVAL, Kind, instant_in, zone_of};

/// An operator such as `!~*`, as a call of `regexp_like`.
pub(crate) fn regex_test(BinaryExpr { left, op, right }: &BinaryExpr) -> Option<Expr> {
    let flags = match op {
        Operator::RegexMatch | Operator::RegexNotMatch => "",
        Operator::RegexIMatch | Operator::RegexNotIMatch => "i",
        _ => return None,
    };
    let test = REGEXP_LIKE.call(vec![*left.clone(), *right.clone(), lit(flags)]);
    Some(if matches!(op, Operator::RegexMatch | Operator::RegexIMatch) { test } else { Expr::Not(test.into()) })
}

pub(super) fn written_out(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    use Operator::{ILikeMatch, LikeMatch, NotILikeMatch, NotLikeMatch};
    let escape = |like: &Like| lit(like.escape_char.unwrap_or('\\').to_string());
    match &mut expr {
        Expr::Literal(ScalarValue::Float64(Some(zero)), _) if *zero == 0.0 => *zero = 0.0,
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (LikeMatch | ILikeMatch | NotLikeMatch | NotILikeMatch),
            right,
        }) => {
            let negated = matches!(op, NotLikeMatch | NotILikeMatch);
            let ignores_case = matches!(op, ILikeMatch | NotILikeMatch);
            return written_out(
                Expr::Like(Like::new(negated, left.clone(), right.clone(), None, ignores_case)),
                schema,
            );
        }
        Expr::BinaryExpr(pair) => return Ok(regex_test(pair).unwrap_or(expr)),
        Expr::Like(like) if like.escape_char.is_some() => {
            *like.pattern = LIKE_ESCAPE.call(vec![*like.pattern.clone(), escape(like)]);
            like.escape_char = None;
        }
        Expr::Like(like) => _ = pattern::like(text_literal(&like.pattern).unwrap_or_default(), "\\")?,
        Expr::SimilarTo(like) => {
            let test = REGEXP_LIKE
                .call(vec![*like.expr.clone(), SIMILAR_ESCAPE.call(vec![*like.pattern.clone(), escape(like)])]);
            return Ok(if like.negated { Expr::Not(test.into()) } else { test });
        }
        // `AT TIME ZONE` casts to nanoseconds, which do not reach every year that a table can hold.
        Expr::Cast(conversion) if let Some(zone) = zone_of(conversion.field.data_type()) => {
            Clock::of(Some(zone))?;
            if matches!(conversion.field.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _))
                && !matches!(type_of(&conversion.expr, schema), DataType::Timestamp(TimeUnit::Nanosecond, _))
            {
                return Ok(cast(*conversion.expr.clone(), instant_in(zone)));
            }
        }
        Expr::ScalarFunction(call) if let Some(at) = constant_in_type(call.name()) => {
            settle_constant(call.args.get_mut(at))
        }
        Expr::ScalarFunction(call) => return Ok(on_arrays(call, schema)?.unwrap_or(expr)),
        Expr::WindowFunction(call) => check_frame(&call.params, schema)?,
        Expr::AggregateFunction(call) => use_edges(call, schema),
        _ => {}
    }
    Ok(expr)
}

/// Works out a constant argument now, for a function whose type would otherwise change when the optimiser does.
fn settle_constant(argument: Option<&mut Expr>) {
    if let Some(argument) = argument.filter(|argument| !argument.any_column_refs()) {
        let worked_out = prepared(argument.clone(), &DFSchema::empty())
            .and_then(|constant| simplify(constant, &SimplifyContext::builder().build()));
        if let Ok(literal @ Expr::Literal(..)) = worked_out.map(|constant| constant.data) {
            *argument = literal;
        }
    }
}

/// DataFusion finds the edges of a `RANGE` frame by Arrow's zone rules, and loses one at a time that the clocks skip
/// or show twice. Hours need no rules.
fn check_frame(call: &WindowFunctionParams, schema: &DFSchema) -> Result<()> {
    let follows_calendar = |bound: &WindowFrameBound| match bound {
        WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) => {
            let offset = offset.try_as_str().flatten().and_then(|text| Interval::parse(text).ok());
            offset.is_some_and(|offset| offset.months != 0 || offset.days != 0)
        }
        WindowFrameBound::CurrentRow => false,
    };
    if let [key] = &call.order_by[..]
        && [&call.window_frame.start_bound, &call.window_frame.end_bound].into_iter().any(follows_calendar)
        && let Some(zone) = zone_of(&type_of(&key.expr, schema)).filter(|zone| !is_utc(zone) && !is_offset(zone))
    {
        refuse!(
            "a RANGE frame cannot count days or months in the zone {zone}; write hours, or order by CAST(time AS TIMESTAMP)"
        );
    }
    Ok(())
}

/// Refuses `SELECT generate_series(1, 3)`, which is three rows in PostgreSQL and one array in DataFusion.
pub(super) fn check_is_one_value(column: &Expr) -> Result<()> {
    match column {
        Expr::Alias(alias) if alias.name.starts_with("__unnest_placeholder") => Ok(()),
        Expr::Alias(alias) => check_is_one_value(&alias.expr),
        Expr::ScalarFunction(call) if call.name() == "generate_series" => {
            refuse!("generate_series gives rows only in FROM; move it there, or write unnest(generate_series(...))")
        }
        _ => Ok(()),
    }
}

/// The functions of arrays that mean something else in DataFusion.
fn on_arrays(call: &ScalarFunction, schema: &DFSchema) -> Result<Option<Expr>> {
    let array = call.args.first().filter(|_| call.name().starts_with("array_"));
    let item_type = match array.map(|array| type_of(array, schema)) {
        Some(DataType::List(item)) => Some(item.data_type().clone()),
        _ => None,
    };
    let own = || Expr::ScalarFunction(call.clone());
    Ok(Some(match (call.name(), &call.args[..]) {
        ("array_remove", _) => remove::array_remove_all_udf().call(call.args.clone()),
        ("array_replace", _) => replace::array_replace_all_udf().call(call.args.clone()),
        ("array_length", _) => NULLIF.call(vec![own(), lit(0u64)]),
        ("array_dims" | "array_ndims", _) => refuse!("furl has no {}; use array_length or cardinality", call.name()),
        ("array_has" | "array_min" | "array_max" | "array_sort" | "array_position" | "array_distinct", _)
            if item_type == Some(INTERVAL) =>
        {
            refuse!("intervals in an array cannot be compared; compare their extract(epoch FROM ...)")
        }
        ("array_to_string", [items, rest @ ..])
            if let Some(kind) = item_type.as_ref().map(Kind::of)
                && !matches!(kind, Kind::Text | Kind::Null | Kind::Other) =>
        {
            let mut texts = cast(items.clone(), DataType::new_list(DataType::Utf8, true));
            if kind == Kind::Boolean {
                for word in ["true", "false"] {
                    texts = replace::array_replace_all_udf().call(vec![texts, lit(word), lit(&word[..1])]);
                }
            }
            call.func.call([&[texts], rest].concat())
        }
        _ => return Ok(None),
    }))
}

/// `first_value(v ORDER BY ts) IGNORE NULLS` is `first(v, ts)`, which settles ties as the engine does.
fn use_edges(AggregateFunction { func, params }: &mut AggregateFunction, schema: &DFSchema) {
    if let ("first_value" | "last_value", [key], Some(NullTreatment::IgnoreNulls)) =
        (func.name(), &params.order_by[..], params.null_treatment)
        && let Expr::Column(time) = &key.expr
        && schema.field_from_column(time).is_ok_and(|time| !time.is_nullable() && time.data_type().is_temporal())
    {
        *func = Arc::new(if (func.name() == "first_value") == key.asc { Edge::First } else { Edge::Last }.udf());
        params.args.push(key.expr.clone());
        params.order_by.clear();
        params.null_treatment = None;
    }
}
