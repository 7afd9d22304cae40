//! `RANGE` frames, before their offsets are given a type.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, Projection, Window, WindowFrame, WindowFrameBound, WindowFrameUnits, cast,
};
use datafusion::optimizer::AnalyzerRule;

use crate::error::refuse;

#[derive(Debug)]
pub(crate) struct RangeFrames;

impl AnalyzerRule for RangeFrames {
    fn name(&self) -> &str {
        "furl_range_frames"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mended = plan.transform_up_with_subqueries(|plan| match &plan {
            LogicalPlan::Window(window) => Ok(mend_window(window)?.map_or(Transformed::no(plan), Transformed::yes)),
            _ => Ok(Transformed::no(plan)),
        })?;
        Ok(mended.data)
    }
}

/// The calls of a node share one order, so those whose order changes get nodes of their own.
fn mend_window(window: &Window) -> Result<Option<LogicalPlan>> {
    let mut groups: Vec<(Vec<_>, Vec<Expr>)> = Vec::new();
    let mut is_changed = false;
    for original in &window.window_expr {
        let Expr::WindowFunction(mut call) = original.clone().unalias() else { return Ok(None) };
        is_changed |= mend_frame(&mut call.params, window.input.schema())?;
        let order = call.params.order_by.clone();
        let (table, name) = original.qualified_name();
        let call = Expr::WindowFunction(call).alias_qualified(table, name);
        match groups.iter_mut().find(|(other, _)| *other == order) {
            Some((_, calls)) => calls.push(call),
            None => groups.push((order, vec![call])),
        }
    }
    if !is_changed {
        return Ok(None);
    }
    let mut rows = window.input.clone();
    for (_, calls) in groups {
        rows = Arc::new(LogicalPlan::Window(Window::try_new(calls, rows)?));
    }
    Ok(Some(LogicalPlan::Projection(Projection::try_new(window.schema.iter().map(Expr::from).collect(), rows)?)))
}

/// Whether it changed the call.
fn mend_frame(call: &mut WindowFunctionParams, schema: &DFSchema) -> Result<bool> {
    let frame = &call.window_frame;
    let (WindowFrameUnits::Range, Some(key)) = (frame.units, call.order_by.first_mut()) else { return Ok(false) };
    let of = key.expr.get_type(schema)?;
    let offsets = [&frame.start_bound, &frame.end_bound].into_iter().filter_map(|bound| match bound {
        WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) => offset.try_as_str()?,
        WindowFrameBound::CurrentRow => None,
    });
    let offsets: Vec<&str> = offsets.collect();
    let is_time = matches!(of, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64);
    if offsets.is_empty() {
        // DataFusion has no RANGE for the other types, and without an offset GROUPS means the same.
        let is_changed = !(is_time || of.is_numeric() || of.is_string());
        if is_changed {
            let (start, end) = (frame.start_bound.clone(), frame.end_bound.clone());
            call.window_frame = WindowFrame::new_bounds(WindowFrameUnits::Groups, start, end);
        }
        return Ok(is_changed);
    }
    let mut scale = if let DataType::Decimal128(_, scale) = of { scale } else { 0 };
    for offset in offsets {
        let is_number = offset.parse::<f64>().is_ok();
        if offset.contains('-') && !is_number {
            refuse!("the offset of a RANGE frame cannot be negative; swap PRECEDING and FOLLOWING");
        }
        if if is_number { !of.is_numeric() } else { !is_time } {
            refuse!("a RANGE frame takes an INTERVAL if it is ordered by a time, and a number if by a number");
        }
        scale = scale.max(offset.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(18) as i8));
    }
    // In the key's own type, the offset would be rounded and the frame's edge could overflow.
    let is_exact = of.is_integer() || matches!(of, DataType::Decimal128(..));
    if is_exact {
        key.expr = cast(std::mem::take(&mut key.expr), DataType::Decimal128(38, scale));
    }
    Ok(is_exact)
}
