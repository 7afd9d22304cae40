//! Casts of single values, which round and check their range as PostgreSQL's do.

use std::fmt::Display;

use super::{Bounds, Outcome, Scalar};
use crate::ColumnType::{self, Boolean, Decimal as DecimalType, Float64, Int64, Json as JsonType, String, UInt64};
use crate::json::{Json, canonical};
use crate::number::{Decimal, Failure, Numeral, Rounding, float_text, parse_boolean, parse_float};

/// Whether there is a cast between two different types.
pub(super) fn exists(from: ColumnType, to: ColumnType) -> bool {
    match (from, to) {
        (Boolean, Int64 | String) | (String, Boolean) => true,
        (String, JsonType) | (JsonType, String | Boolean) => true,
        (JsonType | String, number) | (number, String) => number.is_number(),
        _ => from.is_number() && to.is_number(),
    }
}

/// The code of so many `units` of an exact type, if it has room for them.
fn exact(units: Option<i128>, to: ColumnType, shown: impl Display) -> Outcome<'static> {
    let code = units.and_then(|units| units.checked_sub(code_offset(to)));
    let code = code.filter(|code| Bounds::codes_of(to).contains(code));
    code.map(Scalar::Code).ok_or_else(|| Failure::out_of_range(shown, to.sql_name()))
}

/// The units of an exact number, less its code.
pub(super) fn code_offset(of: ColumnType) -> i128 {
    if of == UInt64 { 1 << 63 } else { 0 }
}

/// `value` is not NULL. A half of a decimal goes away from zero, and that of a float to the even integer.
pub(super) fn cast(value: &Scalar, from: ColumnType, to: ColumnType) -> Outcome<'static> {
    match (from, to) {
        (String, JsonType) => Ok(Scalar::Text(canonical(value.text()?)?.into())),
        (JsonType, _) => from_json(value, to),
        (String, Boolean) => Ok(Scalar::Code(parse_boolean(value.text()?)?.into())),
        (String, Float64) => Ok(Scalar::of_float(parse_float(value.text()?)?)),
        (String, _) => {
            let text = value.text()?;
            let may_have_fraction = matches!(to, DecimalType { .. });
            let Some(numeral) = Numeral::parse(text).filter(|_| may_have_fraction || !text.contains(['.', 'e', 'E']))
            else {
                return Err(Failure::invalid(format!("{text:?} is not a value of type {}", to.sql_name())));
            };
            exact(numeral.rounded(to.scale()).map(|number| number.units), to, text)
        }
        (Boolean, String) => Ok(Scalar::of_string((value.code() != 0).to_string())),
        (Float64, String) => Ok(Scalar::of_string(float_text(value.float(), f64::DIGITS))),
        (_, String) => Ok(Scalar::of_string(value.decimal(from).to_string())),
        (Float64, _) => {
            let number = value.float();
            let units = match to {
                DecimalType { scale, .. } => Decimal::from_float(number, f64::DIGITS, scale).map(|exact| exact.units),
                _ => number.is_finite().then(|| number.round_ties_even() as i128),
            };
            exact(units, to, std::fmt::from_fn(|f| f.write_str(&float_text(number, f64::DIGITS))))
        }
        (Int64 | UInt64, Float64) => Ok(Scalar::of_float(from.to_float(value.integer()))),
        (_, Float64) => Ok(Scalar::of_float(value.decimal(from).to_float())),
        _ => {
            let number = value.decimal(from);
            exact(number.units_at(to.scale().into(), Rounding::Nearest), to, number)
        }
    }
}

fn from_json(value: &Scalar, to: ColumnType) -> Outcome<'static> {
    if to == String {
        return Ok(value.clone().into_owned());
    }
    Json(value.bytes()).check_cast(if to == Boolean { "boolean" } else { "number" }, &to.sql_name())?;
    if matches!(to, Boolean | Float64) {
        return cast(value, String, to);
    }
    let text = value.text()?;
    exact(Numeral::parse(text).and_then(|digits| digits.rounded(to.scale())).map(|number| number.units), to, text)
}
