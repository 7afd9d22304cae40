//! Plans the operators of JSON as calls, and sorts JSON in PostgreSQL's order.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::planner::RawBinaryExpr;
use datafusion::logical_expr::{Distinct, Expr, GetFieldAccess, LogicalPlan, SortExpr, cast, lit, when};
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::operators::text_literal;
use super::{replace, type_of};
use crate::error::refuse;
use crate::functions::{
    JSON_CONTAINS, JSON_GET, JSON_HAS_KEY, JSON_SORT_KEY, JSON_STEP, JSON_TEXT, NUMERIC, is_ordered_set,
};
use crate::value::decimal::decimal_of;
use crate::value::json::{is_json, json_type, parse_text_array};
use crate::value::types::{Kind, type_name};

fn has_json_type(expr: &Expr, schema: &DFSchema) -> bool {
    is_json(&type_of(expr, schema))
}

/// The call that an operator of JSON is, unless `pair` has another.
pub(super) fn operator(pair: &RawBinaryExpr, schema: &DFSchema) -> Result<Option<Expr>> {
    use BinaryOperator::*;
    let RawBinaryExpr { left, op, right } = pair;
    let has_json = || has_json_type(left, schema) || has_json_type(right, schema);
    let json = |side: &Expr| -> Result<Expr> {
        match type_of(side, schema) {
            of if is_json(&of) => Ok(side.clone()),
            of if matches!(Kind::of(&of), Kind::Text | Kind::Null | Kind::Other) => Ok(cast(side.clone(), json_type())),
            of => refuse!(
                "the operator {op} takes JSONB, not {}; a cast such as ::BIGINT needs brackets around its path",
                type_name(&of)
            ),
        }
    };
    let has_key = |key: Expr| Result::<_>::Ok(JSON_HAS_KEY.call(vec![json(left)?, key]));
    let at_path = || {
        Result::<_>::Ok(
            texts_of(right, op)?.into_iter().fold(json(left)?, |value, step| JSON_STEP.call(vec![value, step])),
        )
    };
    Ok(Some(match op {
        Arrow => JSON_GET.call(vec![json(left)?, right.clone()]),
        LongArrow => JSON_TEXT.call(vec![JSON_GET.call(vec![json(left)?, right.clone()])]),
        HashArrow => at_path()?,
        HashLongArrow => JSON_TEXT.call(vec![at_path()?]),
        Question => has_key(right.clone())?,
        QuestionPipe | QuestionAnd => {
            let keys =
                texts_of(right, op)?.into_iter().filter(|key| !key.as_literal().is_some_and(ScalarValue::is_null));
            let tests = keys.map(has_key).collect::<Result<Vec<_>>>()?;
            let of_no_keys = when(json(left)?.is_not_null(), lit(*op == QuestionAnd)).end()?;
            tests.into_iter().reduce(if *op == QuestionAnd { Expr::and } else { Expr::or }).unwrap_or(of_no_keys)
        }
        AtArrow if has_json() => JSON_CONTAINS.call(vec![json(left)?, json(right)?]),
        ArrowAt if has_json() => JSON_CONTAINS.call(vec![json(right)?, json(left)?]),
        StringConcat if has_json() => refuse!("furl has no operator || for JSONB; to join texts, read it with ->>"),
        _ => return Ok(None),
    }))
}

/// The items of an array of texts that is written out.
fn texts_of(array: &Expr, operator: &BinaryOperator) -> Result<Vec<Expr>> {
    match array {
        Expr::Cast(array) if matches!(array.field.data_type(), DataType::List(_)) => texts_of(&array.expr, operator),
        Expr::ScalarFunction(call) if call.name() == "make_array" => Ok(call.args.clone()),
        _ if let Some(text) = text_literal(array) => {
            Ok(parse_text_array(text)?.into_iter().map(|item| lit(ScalarValue::Utf8(item))).collect())
        }
        _ => refuse!("the operator {operator} takes an array that is written out, as '{{a,b}}' or ARRAY['a', 'b']"),
    }
}

/// `json['key']` and `json[0]`
pub(super) fn subscript(value: &Expr, access: &GetFieldAccess) -> Result<Expr> {
    let step = match access {
        GetFieldAccess::NamedStructField { name } => lit(name.clone()),
        GetFieldAccess::ListIndex { key } => cast(*key.clone(), DataType::Utf8),
        GetFieldAccess::ListRange { .. } => refuse!("JSONB has no slices; read its elements one by one"),
    };
    Ok(JSON_STEP.call(vec![value.clone(), step]))
}

/// Makes JSON of a literal that is compared with JSON: a text is read as that, and a number or a boolean stands for itself.
pub(super) fn as_json_literal(value: &mut Expr) {
    let text = match value.as_literal() {
        Some(ScalarValue::Boolean(Some(truth))) => lit(truth.to_string()),
        Some(other) if let Some(number) = decimal_of(other) => lit(number.to_string()),
        _ if text_literal(value).is_some() => value.clone(),
        _ => return,
    };
    *value = cast(text, json_type());
}

fn use_sort_keys<'a>(keys: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) {
    for key in keys.into_iter().filter(|key| has_json_type(key, schema)) {
        replace(key, |key| JSON_SORT_KEY.call(vec![key.unalias()]));
    }
}

fn sort_by_keys(order: &mut [SortExpr], schema: &DFSchema) {
    use_sort_keys(order.iter_mut().map(|key| &mut key.expr), schema);
}

/// The order inside a call, and a cast to `NUMERIC`.
pub(super) fn in_call(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    match expr {
        Expr::ScalarFunction(call) if call.name() == NUMERIC.name => {
            for number in call.args.iter_mut().filter(|number| has_json_type(number, schema)) {
                replace(number, |number| cast(number, DataType::Float64));
            }
        }
        Expr::WindowFunction(call) => sort_by_keys(&mut call.params.order_by, schema),
        Expr::AggregateFunction(call) => {
            let sorts_values = is_ordered_set(&call.func) || (call.params.distinct && !call.params.order_by.is_empty());
            if sorts_values && call.params.args.iter().any(|value| has_json_type(value, schema)) {
                refuse!("{} cannot sort its JSONB values; read them with ->>", call.func.name());
            }
            sort_by_keys(&mut call.params.order_by, schema);
        }
        _ => {}
    }
    Ok(())
}

/// The order of a plan's top node.
pub(super) fn in_node(plan: &mut LogicalPlan) {
    match plan {
        LogicalPlan::Sort(sort) => sort_by_keys(&mut sort.expr, sort.input.schema()),
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            use_sort_keys(&mut distinct.on_expr, distinct.input.schema());
            distinct.sort_expr.iter_mut().for_each(|order| sort_by_keys(order, distinct.input.schema()));
        }
        _ => {}
    }
}
