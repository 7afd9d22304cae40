//! Turns the casts and operators that Arrow would run its own way into calls of furl's functions.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, LogicalPlan, Operator, TryCast, binary_expr, cast, ident, lit};
use datafusion::optimizer::AnalyzerRule;
use datafusion::scalar::ScalarValue;
use furldb::plumbing::parts::JsonOperation;

use super::{columns_for, rewrite_keeping_names, type_of};
use crate::functions::{
    CANONICAL, INTERNAL, NEGATE, as_cast, cast_call, convert_value, function_of, is_own, is_plain_cast, json_operation,
    operator_of,
};

#[derive(Debug)]
pub(super) struct Lower;

impl AnalyzerRule for Lower {
    fn name(&self) -> &str {
        "furl_lower"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let lower = |plan: LogicalPlan| {
            let schema = columns_for(&plan)?;
            rewrite_keeping_names(plan, |expr| expression(expr, &schema).map(Transformed::yes))?
                .map_data(LogicalPlan::recompute_schema)
        };
        Ok(plan.transform_up_with_subqueries(lower)?.data)
    }
}

/// It goes from the top, where the types of operands are still quick to find.
pub(super) fn expression(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let lowered = expr.transform_down(|expr| lower(expr, schema).map(Transformed::yes))?.data;
    Ok(lowered.transform_up(|expr| Ok(Transformed::yes(canonical(linked(expr), schema))))?.data)
}

fn lower(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let is_plain = |value: &Expr, to: &DataType| is_plain_cast(&type_of(value, schema), to);
    Ok(match expr {
        Expr::Cast(Cast { ref expr, ref field })
            if let Some(Ok(value)) = expr.as_literal().map(|value| convert_value(value, field.data_type())) =>
        {
            lit(value)
        }
        Expr::Cast(Cast { expr, field }) if !is_plain(&expr, field.data_type()) => {
            cast_call(*expr, field.data_type(), false)?
        }
        Expr::TryCast(TryCast { expr, field }) if !is_plain(&expr, field.data_type()) => {
            cast_call(*expr, field.data_type(), true)?
        }
        Expr::Negative(number) if !type_of(&number, schema).is_null() => NEGATE.call(vec![*number]),
        other => other,
    })
}

/// Arithmetic is lowered from the bottom, where a chain starts.
fn linked(expr: Expr) -> Expr {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if let Some(function) = function_of(op) => {
            function.link(*left, *right)
        }
        other => other,
    }
}

/// Gives the floats that DataFusion's functions compute the form of stored ones.
fn canonical(expr: Expr, schema: &DFSchema) -> Expr {
    match &expr {
        Expr::ScalarFunction(call) if !is_own(&call.func) && type_of(&expr, schema) == DataType::Float64 => {
            CANONICAL.call(vec![expr])
        }
        _ => expr,
    }
}

fn json_operator(name: &str, arguments: &[Expr]) -> Option<Expr> {
    use JsonOperation::{Contains, Get, HasKey, SortKey, Step, Text};
    let (left, operator, right) = match (json_operation(name)?, arguments) {
        (SortKey, [value]) => return Some(value.clone()),
        (Get | Step, [value, key]) => (value, Operator::Arrow, key),
        (Text, [Expr::BinaryExpr(BinaryExpr { left, op: Operator::Arrow, right })]) => {
            (&**left, Operator::LongArrow, &**right)
        }
        (HasKey, [value, key]) => (value, Operator::Question, key),
        (Contains, [value, part]) => (value, Operator::AtArrow, part),
        _ => return None,
    };
    Some(binary_expr(left.clone(), operator, right.clone()))
}

/// An expression for an error to show, without the calls that furl has put into it.
pub(crate) fn as_written(expr: &Expr) -> String {
    let raise = |expr: Expr| {
        Ok(Transformed::yes(match &expr {
            _ if let Some((value, to)) = as_cast(&expr) => cast(value.clone(), to),
            Expr::Literal(json @ ScalarValue::Struct(_), _) if let Ok(text) = convert_value(json, &DataType::Utf8) => {
                lit(text)
            }
            // A column is printed as its name, whatever that is.
            Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(length)), _) => {
                ident(format!("INTERVAL '{}'", crate::print::interval(*length)))
            }
            Expr::ScalarFunction(call) => match (call.name(), &call.args[..]) {
                (name, [left, right]) if let Some(operator) = operator_of(name) => {
                    binary_expr(left.clone(), operator, right.clone())
                }
                (name, [number]) if name == NEGATE.name => Expr::Negative(number.clone().into()),
                (name, arguments) if let Some(written) = json_operator(name, arguments) => written,
                (name, [value, ..]) if name.starts_with(INTERNAL) => value.clone(),
                _ => expr,
            },
            _ => expr,
        }))
    };
    let written = expr.clone().transform_up(raise);
    written.as_ref().map_or(expr, |written| &written.data).human_display().to_string()
}
