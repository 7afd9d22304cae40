//! Brings values that meet to one type. DataFusion's own choice would turn floats into decimals, cut digits, read text
//! as nanoseconds and compare intervals field by field.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::coerce_plan_expr_for_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Union, Values, cast, lit};
use datafusion::optimizer::AnalyzerRule;
use datafusion::scalar::ScalarValue;

use super::operators::{arithmetic, text_literal};
use super::{columns_for, intervals, json, replace, rewrite_keeping_names, rounding, spellings, type_of};
use crate::functions::{INTERVAL_LENGTH, JSON_SORT_KEY, function_of};
use crate::value::decimal::{Decimal, Numeral, decimal_of, literal_of};
use crate::value::types::{Digits, INTERVAL, Kind, UUID, common_type, comparison_type};

#[derive(Debug)]
pub(super) struct Align;

impl AnalyzerRule for Align {
    fn name(&self) -> &str {
        "furl_align"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(|plan| node(plan).map(Transformed::yes))?.data)
    }
}

fn node(plan: LogicalPlan) -> Result<LogicalPlan> {
    if let LogicalPlan::Projection(projection) = &plan {
        projection.expr.iter().try_for_each(spellings::check_is_one_value)?;
    }
    let schema = columns_for(&plan)?;
    let inputs: Vec<_> = plan.inputs().into_iter().cloned().collect();
    let rewritten = rewrite_keeping_names(plan, |expr| expression(expr, &schema, &inputs).map(Transformed::yes))?;
    let plan = match rewritten.data {
        LogicalPlan::Union(union) => return unite(union),
        LogicalPlan::Values(values) => return keep_floats(values),
        // A key that is named twice is one column, and later rules find the columns by the places of the keys.
        LogicalPlan::Aggregate(mut aggregate) => {
            let mut seen = HashSet::new();
            aggregate.group_expr.retain(|key| seen.insert(key.clone()));
            LogicalPlan::Aggregate(aggregate)
        }
        LogicalPlan::Join(mut join) => {
            for (left, right) in &mut join.on {
                let types = [type_of(left, join.left.schema()), type_of(right, join.right.schema())];
                Meeting { values: vec![left, right], types: types.into() }.compare();
            }
            LogicalPlan::Join(join)
        }
        other => other,
    };
    let mut plan = plan.recompute_schema()?;
    json::in_node(&mut plan);
    intervals::by_length(plan)
}

/// Aligns an expression of a node that reads `inputs`.
pub(super) fn expression(expr: Expr, schema: &DFSchema, inputs: &[LogicalPlan]) -> Result<Expr> {
    let align = |mut expr: Expr| {
        expr = spellings::written_out(expr, schema)?;
        rounding::as_numeric(&mut expr, schema, inputs);
        intervals::in_call(&mut expr, schema);
        json::in_call(&mut expr, schema)?;
        Ok(Transformed::yes(align_operands(expr, schema)))
    };
    Ok(expr.transform_up(align)?.data)
}

pub(super) fn is_comparison(operator: Operator) -> bool {
    use Operator::*;
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

fn align_operands(mut expr: Expr, schema: &DFSchema) -> Expr {
    // The type of a side may have changed since it was planned, as that of a `CASE` does.
    if let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &mut expr
        && function_of(*op).is_some()
    {
        return arithmetic(std::mem::take(left), *op, std::mem::take(right), schema);
    }
    for (purpose, values) in meetings(&mut expr) {
        match purpose {
            Purpose::Comparison => Meeting::of(values, schema).compare(),
            Purpose::Choice => Meeting::of(values, schema).unify(),
        }
    }
    expr
}

/// Why values meet.
pub(super) enum Purpose {
    Comparison,
    /// One of them is the result.
    Choice,
}

/// The groups of an expression's operands that need one type.
pub(super) fn meetings(expr: &mut Expr) -> Vec<(Purpose, Vec<&mut Expr>)> {
    use Purpose::{Choice, Comparison};
    match expr {
        Expr::BinaryExpr(pair) if is_comparison(pair.op) => vec![(Comparison, vec![&mut *pair.left, &mut *pair.right])],
        Expr::Between(range) => vec![(Comparison, vec![&mut *range.expr, &mut *range.low, &mut *range.high])],
        Expr::InList(list) => vec![(Comparison, [&mut *list.expr].into_iter().chain(&mut list.list).collect())],
        Expr::Case(case) => {
            let (tests, results): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(when, then)| (&mut **when, &mut **then)).unzip();
            let mut groups = vec![(Choice, results.into_iter().chain(case.else_expr.as_deref_mut()).collect())];
            if let Some(subject) = case.expr.as_deref_mut() {
                groups.push((Comparison, [subject].into_iter().chain(tests).collect()));
            }
            groups
        }
        Expr::ScalarFunction(call) => match call.func.name() {
            "coalesce" | "nullif" | "greatest" | "least" | "make_array" => {
                vec![(Choice, call.args.iter_mut().collect())]
            }
            "nvl2" => vec![(Choice, call.args.iter_mut().skip(1).collect())],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

/// Values that are compared with each other, or that are choices for one result.
struct Meeting<'a> {
    values: Vec<&'a mut Expr>,
    types: Vec<DataType>,
}

impl<'a> Meeting<'a> {
    fn of(values: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) -> Self {
        let values: Vec<_> = values.into_iter().collect();
        Self { types: values.iter().map(|value| type_of(value, schema)).collect(), values }
    }

    fn has(&self, kind: Kind) -> bool {
        self.types.iter().any(|of| Kind::of(of) == kind)
    }

    /// Gives each literal that `is_read` as a decimal just the digits that it has.
    fn read_decimals(&mut self, read: impl Fn(&ScalarValue) -> Option<Decimal>) {
        for (value, of) in self.values.iter_mut().zip(&mut self.types) {
            if let Some(number) = value.as_literal().and_then(&read) {
                *of = literal_of(number).data_type();
                **value = lit(literal_of(number));
            }
        }
    }

    fn cast_all(&mut self, common: fn(&[DataType]) -> Option<DataType>) -> Option<DataType> {
        if self.has(Kind::Decimal) {
            self.read_decimals(|literal| {
                decimal_of(literal).or_else(|| Numeral::parse(literal.try_as_str()??)?.exact())
            });
        }
        let common = common(&self.types)?;
        let is_left_to_coercion = |(value, of): (&&mut Expr, &DataType)| match Kind::of(of) {
            Kind::Text => {
                text_literal(value).is_none() && !common.is_temporal() && ![DataType::Float64, UUID].contains(&common)
            }
            kind => kind == Kind::Other,
        };
        if self.values.iter().zip(&self.types).any(is_left_to_coercion) {
            return None;
        }
        for (value, of) in self.values.iter_mut().zip(&self.types) {
            match value.as_literal().and_then(decimal_of) {
                Some(number) if common == DataType::Float64 => **value = lit(number.to_float()),
                _ if *of != common => replace(value, |value| cast(value, common.clone())),
                _ => {}
            }
        }
        Some(common)
    }

    fn unify(mut self) {
        self.cast_all(common_type);
    }

    fn compare(mut self) {
        // A service's own parser gives floats for literals with a point. They compare as the digits that they had.
        let is_float = |(value, of): (&&mut Expr, &DataType)| of.is_floating() && value.as_literal().is_none();
        if (self.has(Kind::Integer) || self.has(Kind::Decimal)) && !self.values.iter().zip(&self.types).any(is_float) {
            self.read_decimals(|literal| match literal {
                ScalarValue::Float64(Some(whole)) if whole.fract() == 0.0 => {
                    Numeral::parse(&format!("{whole:.0}"))?.exact()
                }
                ScalarValue::Float64(Some(number)) => Numeral::parse(&number.to_string())?.exact(),
                _ => None,
            });
        }
        if self.has(Kind::Json) {
            self.values.iter_mut().for_each(|value| json::as_json_literal(value));
            for (value, of) in self.values.iter().zip(&mut self.types) {
                if let Expr::Cast(cast) = value {
                    *of = cast.field.data_type().clone();
                }
            }
        }
        let key = match self.cast_all(comparison_type) {
            Some(INTERVAL) => &INTERVAL_LENGTH,
            Some(of) if Kind::of(&of) == Kind::Json => &JSON_SORT_KEY,
            _ => return,
        };
        for value in self.values {
            replace(value, |value| key.call(vec![value]));
        }
    }
}

fn unite(union: Union) -> Result<LogicalPlan> {
    let common = |at: usize| {
        let types: Vec<_> = union.inputs.iter().map(|input| input.schema().field(at).data_type().clone()).collect();
        common_type(&types).filter(|_| types.iter().all(|of| Kind::of(of) != Kind::Other))
    };
    let common: Vec<_> = (0..union.schema.fields().len()).map(common).collect();
    let retyped = |schema: &DFSchema| {
        let fields = schema.iter().zip(&common).map(|((table, field), common)| {
            let of = common.as_ref().unwrap_or(field.data_type()).clone();
            (table.cloned(), Arc::new((**field).clone().with_data_type(of)))
        });
        DFSchema::new_with_metadata(fields.collect(), schema.metadata().clone())
    };
    let converted = |input: &Arc<LogicalPlan>| {
        let wanted = retyped(input.schema())?;
        if wanted == **input.schema() {
            return Ok(input.clone());
        }
        let columns =
            LogicalPlanBuilder::from(input.clone()).project(wanted.columns().into_iter().map(Expr::Column))?;
        coerce_plan_expr_for_schema(columns.build()?, &wanted).map(Arc::new)
    };
    let inputs = union.inputs.iter().map(converted).collect::<Result<_>>()?;
    Ok(LogicalPlan::Union(Union { inputs, schema: Arc::new(retyped(&union.schema)?) }))
}

/// DataFusion has made decimals, of at least 15 digits on each side of the point, of a column of `VALUES` that has both
/// floats and decimals. This makes it floats.
fn keep_floats(mut values: Values) -> Result<LogicalPlan> {
    let mut fields: Vec<_> = values.schema.iter().map(|(table, field)| (table.cloned(), field.clone())).collect();
    for (at, (_, field)) in fields.iter_mut().enumerate() {
        let was_float =
            |row: &Vec<Expr>| matches!(&row[at], Expr::Cast(cell) if type_of(&cell.expr, &values.schema).is_floating());
        let is_wide = Digits::of(field.data_type()).is_some_and(|digits| digits.whole.min(digits.scale) >= 15);
        if is_wide && values.values.len() > 1 && values.values.iter().any(was_float) {
            *field = Arc::new((**field).clone().with_data_type(DataType::Float64));
            for row in &mut values.values {
                replace(&mut row[at], |cell| match cell {
                    Expr::Cast(cell) => cast(*cell.expr, DataType::Float64),
                    cell => cast(cell, DataType::Float64),
                });
            }
        }
    }
    values.schema = Arc::new(DFSchema::new_with_metadata(fields, values.schema.metadata().clone())?);
    Ok(LogicalPlan::Values(values))
}
