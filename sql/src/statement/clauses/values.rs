//! Rewrites the literals and calls that DataFusion would plan badly.

use std::ops::ControlFlow;

use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Array, CastKind, DataType, ExactNumberInfo, Expr, ObjectNamePart, Query, SelectItem, SetExpr, UnaryOperator, Value,
    ValueWithSpan, VisitorMut,
};

use crate::value::decimal::{MOST_DIGITS, Numeral};

pub(super) struct Values<'a> {
    state: &'a SessionState,
    /// For the statement and each query around the visited place, how many calls are open in it.
    open_calls: Vec<usize>,
}

impl<'a> Values<'a> {
    pub fn new(state: &'a SessionState) -> Self {
        Self { state, open_calls: vec![0] }
    }
}

impl VisitorMut for Values<'_> {
    type Break = DataFusionError;

    /// DataFusion names a call by another name of its function after all its arguments, so that each level of
    /// `nvl(nvl(...))` would double the work. A call inside another names no column, and gets the first name.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> super::Flow {
        // PostgreSQL has no `[1.5, 2]`, and DataFusion's functions of arrays do not mix decimals with floats.
        if let Expr::Array(Array { elem: items, named: false }) = expr {
            for item in items.iter_mut().filter(|item| scale_of(item).is_some()) {
                cast(item, DataType::DoublePrecision);
            }
        }
        if let (Expr::Function(call), Some(open)) = (expr, self.open_calls.last_mut()) {
            if *open > 0
                && let [ObjectNamePart::Identifier(name)] = &mut call.name.0[..]
                && let Some(function) = self.state.scalar_functions().get(&name.value.to_ascii_lowercase())
            {
                name.value = function.name().into();
            }
            *open += 1;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> super::Flow {
        if let (Expr::Function(_), Some(open)) = (expr, self.open_calls.last_mut()) {
            *open -= 1;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> super::Flow {
        self.open_calls.pop();
        ControlFlow::Continue(())
    }

    /// The columns of `WITH RECURSIVE` take their types from its first part, where `0.0` has room for one digit.
    fn pre_visit_query(&mut self, query: &mut Query) -> super::Flow {
        self.open_calls.push(0);
        for named in query.with.iter_mut().filter(|with| with.recursive).flat_map(|with| &mut with.cte_tables) {
            let SetExpr::SetOperation { left, .. } = &mut *named.query.body else { continue };
            match &mut **left {
                SetExpr::Values(values) => values.rows.iter_mut().flat_map(|row| &mut row.content).for_each(widen),
                SetExpr::Select(select) => {
                    for item in &mut select.projection {
                        if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
                            widen(expr);
                        }
                    }
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }
}

/// The digits after the point, of a literal that has one.
fn scale_of(value: &Expr) -> Option<u8> {
    let size = if let Expr::UnaryOp { op: UnaryOperator::Minus, expr } = value { expr } else { value };
    match size {
        Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) if digits.contains('.') => {
            Some(Numeral::parse(digits)?.exact()?.scale)
        }
        _ => None,
    }
}

fn cast(value: &mut Expr, data_type: DataType) {
    *value = Expr::Cast { kind: CastKind::Cast, expr: Box::new(value.clone()), data_type, array: false, format: None };
}

/// Gives all 38 digits to a literal with a point.
fn widen(value: &mut Expr) {
    if let Some(scale) = scale_of(value) {
        cast(value, DataType::Decimal(ExactNumberInfo::PrecisionAndScale(MOST_DIGITS.into(), scale.into())));
    }
}
