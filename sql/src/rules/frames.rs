//! The frames and keys of windows, before their offsets are given a type.

use std::sync::Arc;

use datafusion::arrow::compute::kernels::cast_utils::parse_interval_month_day_nano;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, Projection, Window, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition, cast, ident, lit, when,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::scalar::ScalarValue;

use crate::budget::has_any_size;
use crate::budget::windows::is_whole_partition;
use crate::error::refuse;

#[derive(Debug)]
pub(crate) struct Frames;

impl AnalyzerRule for Frames {
    fn name(&self) -> &str {
        "furl_frames"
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
    let mut computed: Vec<Expr> = Vec::new();
    let mut is_changed = false;
    for original in &window.window_expr {
        let Expr::WindowFunction(mut call) = original.clone().unalias() else { return Ok(None) };
        if ends_before_start(&call.params.window_frame) {
            empty_frame(&mut call, window.input.schema())?;
            is_changed = true;
        } else if copies_unseen(&call.params) && has_any_size(&original.get_type(window.input.schema())?) {
            let start = WindowFrameBound::Preceding(ScalarValue::UInt64(None));
            let end = WindowFrameBound::Following(ScalarValue::from(u64::from(u32::MAX)));
            call.params.window_frame = WindowFrame::new_bounds(WindowFrameUnits::Rows, start, end);
            is_changed = true;
        } else {
            is_changed |= mend_range(&mut call.params, window.input.schema())?;
        }
        // DataFusion cannot always tell that a sort by an expression is the one that it asked for.
        let WindowFunctionParams { partition_by, order_by, .. } = &mut call.params;
        let keys = partition_by.iter_mut().chain(order_by.iter_mut().map(|key| &mut key.expr));
        for key in keys.filter(|key| !matches!(key, Expr::Column(_) | Expr::Literal(..))) {
            let known = computed.iter().position(|known| known == key).unwrap_or_else(|| {
                computed.push(key.clone());
                computed.len() - 1
            });
            *key = ident(key_name(known));
            is_changed = true;
        }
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
    let keys = computed.into_iter().enumerate().map(|(at, key)| key.unalias().alias(key_name(at)));
    let inputs = window.input.schema().iter().map(Expr::from).chain(keys).collect();
    let mut rows = Arc::new(LogicalPlan::Projection(Projection::try_new(inputs, window.input.clone())?));
    for (_, calls) in groups {
        rows = Arc::new(LogicalPlan::Window(Window::try_new(calls, rows)?));
    }
    Ok(Some(LogicalPlan::Projection(Projection::try_new(window.schema.iter().map(Expr::from).collect(), rows)?)))
}

/// Whether DataFusion would copy the call's one value for rows that the function never sees, and so cannot count. With
/// a frame that ends beyond any partition, it asks for each copy.
fn copies_unseen(call: &WindowFunctionParams) -> bool {
    call.filter.is_some() && is_whole_partition(&call.window_frame, !call.order_by.is_empty())
}

fn key_name(place: usize) -> String {
    format!("#window_key{place}")
}

/// Gives the call a frame that DataFusion accepts, with the same rows: none, except that under `RANGE` a key that is
/// NULL, infinite or NaN is at no distance from its peers.
fn empty_frame(call: &mut WindowFunction, schema: &DFSchema) -> Result<()> {
    let reads_frame =
        matches!(call.fun, WindowFunctionDefinition::AggregateUDF(_)) || call.fun.name().ends_with("_value");
    let params = &mut call.params;
    let (units, offset) = match (params.window_frame.units, &mut params.order_by[..]) {
        (WindowFrameUnits::Range, [key]) if reads_frame => {
            let value = std::mem::take(&mut key.expr);
            key.expr = if value.get_type(schema)?.is_floating() {
                when((value.clone() * lit(0.0)).eq(lit(0.0)), lit(0.0)).otherwise(value)?
            } else {
                when(value.is_not_null(), lit(0.0)).end()?
            };
            (WindowFrameUnits::Range, ScalarValue::from("1"))
        }
        _ => (WindowFrameUnits::Rows, ScalarValue::from(u64::MAX)),
    };
    let bound = WindowFrameBound::Preceding(offset);
    params.window_frame = WindowFrame::new_bounds(units, bound.clone(), bound);
    Ok(())
}

/// Whether the frame's start lies past its end, as in `BETWEEN 1 PRECEDING AND 2 PRECEDING`.
fn ends_before_start(frame: &WindowFrame) -> bool {
    let (nearer, further) = match (&frame.start_bound, &frame.end_bound) {
        (WindowFrameBound::Preceding(start), WindowFrameBound::Preceding(end)) => (start, end),
        (WindowFrameBound::Following(start), WindowFrameBound::Following(end)) => (end, start),
        _ => return false,
    };
    length(nearer, 31.0).zip(length(further, 28.0)).is_some_and(|(nearer, further)| nearer < further)
}

/// An offset as a number, or an interval's in days.
fn length(offset: &ScalarValue, days_in_month: f64) -> Option<f64> {
    const NANOS_IN_DAY: f64 = 86_400e9;
    let text = offset.to_string();
    text.parse().ok().or_else(|| {
        let interval = parse_interval_month_day_nano(&text).ok()?;
        Some(
            f64::from(interval.months) * days_in_month
                + f64::from(interval.days)
                + interval.nanoseconds as f64 / NANOS_IN_DAY,
        )
    })
}

/// Whether it changed the call.
fn mend_range(call: &mut WindowFunctionParams, schema: &DFSchema) -> Result<bool> {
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
