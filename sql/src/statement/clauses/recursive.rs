//! Makes room in the columns of `WITH RECURSIVE`, which take their types from its first part.

use std::ops::ControlFlow;

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, ExactNumberInfo, Expr, Query, SelectItem, SetExpr, VisitorMut,
};

use crate::value::decimal::{MOST_DIGITS, Numeral};

/// Gives all 38 digits to each literal such as `0.0` that starts a recursion. It has only its own otherwise.
pub(super) struct Widener;

impl VisitorMut for Widener {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> super::Flow {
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

fn widen(value: &mut Expr) {
    let text = value.to_string();
    if let Some(number) = Numeral::parse(&text).and_then(|digits| digits.exact()).filter(|_| text.contains('.')) {
        let data_type = DataType::Decimal(ExactNumberInfo::PrecisionAndScale(MOST_DIGITS.into(), number.scale.into()));
        *value =
            Expr::Cast { kind: CastKind::Cast, expr: Box::new(value.clone()), data_type, array: false, format: None };
    }
}
