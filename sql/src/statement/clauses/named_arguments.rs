//! Some functions take arguments by name, and have defaults. Here each gets its place.

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, TimezoneInfo, Value,
    VisitorMut,
};

use super::{Flow, flow, normalized};
use crate::error::refuse;
use crate::statement::grammar::{plain_cast, text_of};

pub(super) struct Placer;

impl VisitorMut for Placer {
    type Break = DataFusionError;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(if let Expr::Function(call) = expr { place_arguments(call) } else { Ok(()) })
    }
}

/// The arguments of a call, in the places of the `parameters`. Those without a name come first.
fn placed(function: &str, arguments: &[FunctionArg], parameters: &[&str]) -> Result<Vec<Option<Expr>>> {
    let mut places = vec![None; parameters.len()];
    let place_of = |name: &Ident| parameters.iter().position(|known| *known == normalized(name));
    for (at, argument) in arguments.iter().enumerate() {
        let (place, value) = match argument {
            FunctionArg::Unnamed(value) => (Some(at), value),
            FunctionArg::Named { name, arg, .. } | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg, .. } => {
                (place_of(name), arg)
            }
            FunctionArg::ExprNamed { arg, .. } => (None, arg),
        };
        match (place.and_then(|place| places.get_mut(place)), value) {
            (Some(place @ None), FunctionArgExpr::Expr(value)) => *place = Some(value.clone()),
            _ => refuse!("{function} cannot take {argument}; its arguments are {}", parameters.join(", ")),
        }
    }
    Ok(places)
}

fn is_zone(argument: &FunctionArg) -> bool {
    matches!(argument, FunctionArg::Unnamed(FunctionArgExpr::Expr(value))
        if text_of(value).is_some_and(|text| !text.trim_start().starts_with(|first: char| first.is_ascii_digit())))
}

/// Gives a literal in quotes the type of its parameter.
fn typed(value: &mut Option<Expr>, of: DataType) {
    if let Some(text) = value.take_if(|value| text_of(value).is_some()) {
        *value = Some(plain_cast(text, of, CastKind::Cast));
    }
}

/// Spells out the arguments of a call, if it is of such a function.
fn place_arguments(call: &mut Function) -> Result<()> {
    let FunctionArguments::List(list) = &mut call.args else { return Ok(()) };
    let Some(name) = call.name.0.last().and_then(|part| part.as_ident()).map(normalized) else { return Ok(()) };
    let placed = |parameters| placed(&name, &list.args, parameters);
    let null = || Expr::value(Value::Null);
    let or_false = |switch: Option<Expr>| switch.unwrap_or(Expr::value(Value::Boolean(false)));
    let arguments: Vec<Expr> = match &*name {
        // Those after the time are told apart by their types.
        "time_bucket" => {
            let mut places = placed(&["bucket_width", "ts", "timezone", "origin", "offset"])?;
            typed(&mut places[3], DataType::Timestamp(None, TimezoneInfo::Tz));
            typed(&mut places[4], DataType::Interval { fields: None, precision: None });
            places.into_iter().flatten().collect()
        }
        "time_bucket_gapfill" if list.args.get(2).is_some_and(is_zone) => {
            let places = placed(&["bucket_width", "ts", "timezone", "start", "finish"])?;
            places.into_iter().map(|place| place.unwrap_or_else(null)).collect()
        }
        "time_bucket_gapfill" => {
            let mut places = placed(&["bucket_width", "ts", "start", "finish", "timezone"])?;
            places[2..].rotate_right(1);
            places.into_iter().map(|place| place.unwrap_or_else(null)).collect()
        }
        "make_interval" => {
            let places = placed(&["years", "months", "weeks", "days", "hours", "mins", "secs"])?;
            places
                .into_iter()
                .map(|place| place.unwrap_or_else(|| Expr::value(Value::Number("0".into(), false))))
                .collect()
        }
        "locf" => {
            let places = placed(&["value", "prev", "treat_null_as_missing", "look_back"])?;
            let with_default =
                |(at, place): (usize, Option<Expr>)| if at < 2 { place.unwrap_or_else(null) } else { or_false(place) };
            places.into_iter().enumerate().map(with_default).collect()
        }
        "interpolate" => match &mut placed(&["value", "prev", "next", "look_back"])?[..] {
            [value, None, None, looks_back] => vec![value.take().unwrap_or_else(null), or_false(looks_back.take())],
            _ => refuse!("interpolate takes no prev or next; write look_back => true, or widen the range"),
        },
        _ => return Ok(()),
    };
    list.args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Ok(())
}
