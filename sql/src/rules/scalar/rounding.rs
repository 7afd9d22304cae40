//! Rounds the floats that stand for a `numeric` as one.
//!
//! Where PostgreSQL's `numeric` has no fixed scale, as for `avg(n)` or `n / 3.0`, furl has a `DOUBLE`. But a half of a
//! `numeric` goes away from zero, and that of a float to the even integer. Only its origin tells which a value is.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use super::sources::sources_of;
use super::{replace, type_of};
use crate::functions::{NUMERIC, ROUND, function_of, operator_of};
use crate::value::types::Kind;

/// The most expressions that are looked at to find the origin of one value.
const MOST_STEPS: usize = 1_000;

/// Gives `round(x)` and `CAST(x AS BIGINT)` a number of places, with which a half goes away from zero.
pub(super) fn as_numeric(expr: &mut Expr, schema: &DFSchema, inputs: &[LogicalPlan]) {
    let stands_for_numeric = |number: &Expr| {
        type_of(number, schema) == DataType::Float64 && Search { steps: 0 }.is_numeric(number, &Vec::from_iter(inputs))
    };
    match expr {
        Expr::ScalarFunction(call) if call.name() == ROUND.name => {
            if matches!(&call.args[..], [number] if stands_for_numeric(number)) {
                call.args.push(lit(0i64));
            }
        }
        Expr::Cast(cast) if cast.field.data_type().is_integer() && stands_for_numeric(&cast.expr) => {
            replace(&mut cast.expr, |number| ROUND.call(vec![number, lit(0i64)]));
        }
        _ => {}
    }
}

struct Search {
    steps: usize,
}

impl Search {
    /// Whether PostgreSQL would have an integer or a `numeric` for an expression over `inputs`.
    fn is_numeric(&mut self, expr: &Expr, inputs: &[&LogicalPlan]) -> bool {
        self.steps += 1;
        if self.steps > MOST_STEPS {
            return false;
        }
        let schema = merge_schema(inputs);
        if Kind::of(&type_of(expr, &schema)) != Kind::Float {
            return true;
        }
        let mut all = |operands: &[Expr]| operands.iter().all(|operand| self.is_numeric(operand, inputs));
        let keeps_exact = |aggregate: &str| !aggregate.starts_with("percentile_cont") && !aggregate.starts_with("regr");
        match expr {
            Expr::Alias(alias) => self.is_numeric(&alias.expr, inputs),
            Expr::Negative(number) => self.is_numeric(number, inputs),
            Expr::Column(column) => inputs.iter().any(|input| self.is_numeric_column(column, input)),
            // A literal with a point has become a float on meeting one.
            Expr::Literal(..) => true,
            Expr::BinaryExpr(pair) if function_of(pair.op).is_some() => {
                self.is_numeric(&pair.left, inputs) && self.is_numeric(&pair.right, inputs)
            }
            Expr::Case(case) => {
                let mut results = case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr);
                results.all(|result| self.is_numeric(result, inputs))
            }
            Expr::AggregateFunction(call) => keeps_exact(call.func.name()) && all(&call.params.args),
            Expr::WindowFunction(call) => !call.params.args.is_empty() && all(&call.params.args),
            Expr::ScalarSubquery(query) => {
                let column = Column::from(query.subquery.schema().qualified_field(0));
                self.is_numeric_column(&column, &query.subquery)
            }
            Expr::ScalarFunction(call) => match call.name() {
                name if name == NUMERIC.name => true,
                name if operator_of(name).is_some() => all(&call.args),
                "coalesce" | "nullif" | "greatest" | "least" | "abs" | "round" | "trunc" | "mod" => all(&call.args),
                // Of integers alone these are floats in PostgreSQL too.
                "sqrt" | "power" | "exp" | "ln" | "log" | "floor" | "ceil" => {
                    call.args.iter().any(|number| !type_of(number, &schema).is_integer()) && all(&call.args)
                }
                _ => false,
            },
            _ => false,
        }
    }

    fn is_numeric_column(&mut self, column: &Column, plan: &LogicalPlan) -> bool {
        let sources = sources_of(column, plan);
        !sources.is_empty() && sources.iter().all(|source| self.is_numeric(&source.expr, &source.inputs))
    }
}
