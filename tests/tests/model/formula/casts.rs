//! Casts between numbers, texts and booleans.

use furldb::{ColumnType, Value};

use super::numbers::{Rounding, is_decimal, of_units, shifted};
use crate::failure::{Failed, Outcome};
use crate::values::{canonical, exact, nearest_float};

pub fn cast(value: &Value, to: ColumnType) -> Outcome<Value> {
    match (value, to) {
        (Value::Null | Value::Bytes(_) | Value::Timestamp(_), _)
        | (Value::Boolean(_), ColumnType::Boolean)
        | (Value::String(_), ColumnType::String) => Ok(value.clone()),
        (Value::String(text), _) => read(text.trim_matches([' ', '\n']), to),
        (_, ColumnType::String) => Ok(printed(value).into()),
        (Value::Boolean(truth), _) => Ok(Value::Int64((*truth).into())),
        (_, ColumnType::Float64) => Ok(nearest_float(value).into()),
        (Value::Float64(float), _) if !float.is_finite() => Err(Failed),
        (Value::Float64(float), _) if is_decimal(to) => read(&format!("{float:.14e}"), to),
        (Value::Float64(float), _) => of_units(Some(float.round_ties_even() as i128), to),
        _ => {
            let (units, scale) = exact(value);
            of_units(shifted(units, i32::from(to.scale()) - i32::from(scale), Rounding::Nearest), to)
        }
    }
}

fn printed(value: &Value) -> String {
    match *value {
        Value::Boolean(truth) => truth.to_string(),
        Value::Float64(float) if float.is_nan() => "NaN".into(),
        Value::Float64(float) if float.is_infinite() => if float > 0.0 { "Infinity" } else { "-Infinity" }.into(),
        Value::Float64(float) if float == 0.0 || (1e-4..1e15).contains(&float.abs()) => {
            even(float, float.to_string(), |places| format!("{float:.places$}"))
        }
        Value::Float64(float) => {
            let text = even(float, format!("{float:e}"), |places| format!("{float:.places$e}"));
            let (digits, exponent) = text.split_once('e').unwrap();
            format!("{digits}e{}{:0>2}", if float.abs() < 1.0 { '-' } else { '+' }, exponent.trim_start_matches('-'))
        }
        _ => {
            let (units, scale) = exact(value);
            let mut digits = format!("{:01$}", units.abs(), usize::from(scale) + 1);
            if scale > 0 {
                digits.insert(digits.len() - usize::from(scale), '.');
            }
            if units < 0 { format!("-{digits}") } else { digits }
        }
    }
}

/// Of two shortest spellings that are equally near, PostgreSQL prints the even one: 1e15 + 0.25 ends in 2.
fn even(float: f64, shortest: String, rounded_to: impl Fn(usize) -> String) -> String {
    let places = shortest.split_once('.').map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
    Some(rounded_to(places)).filter(|text| places > 0 && text.parse() == Ok(float)).unwrap_or(shortest)
}

fn read(text: &str, to: ColumnType) -> Outcome<Value> {
    match to {
        ColumnType::Boolean => match &*text.to_lowercase() {
            "t" | "tr" | "tru" | "true" | "y" | "ye" | "yes" | "on" | "1" => Ok(true.into()),
            "f" | "fa" | "fal" | "fals" | "false" | "n" | "no" | "of" | "off" | "0" => Ok(false.into()),
            _ => Err(Failed),
        },
        ColumnType::Float64 => {
            let float: f64 = text.parse().map_err(|_| Failed)?;
            let mut digits = text.bytes().take_while(|byte| !b"eE".contains(byte));
            let is_lost = (float == 0.0 || float.is_infinite()) && digits.any(|byte| (b'1'..=b'9').contains(&byte));
            if is_lost { Err(Failed) } else { Ok(canonical(float.into())) }
        }
        ColumnType::Decimal { scale, .. } => of_units(decimal_units(text, scale), to),
        _ => of_units(text.parse().ok(), to),
    }
}

/// The units at `scale` of a text such as `-1.25e3`.
fn decimal_units(text: &str, scale: u8) -> Option<i128> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = format!("{whole}{fraction}");
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let zeros = exponent.parse::<i32>().ok()?.saturating_add(i32::from(scale) - fraction.len() as i32);
    let size = if zeros >= 0 {
        shifted(digits.parse().ok()?, zeros, Rounding::Nearest)?
    } else if let Some(kept) = digits.len().checked_sub(zeros.unsigned_abs() as usize) {
        format!("0{}", &digits[..kept]).parse::<i128>().ok()? + i128::from(digits.as_bytes()[kept] >= b'5')
    } else {
        0
    };
    Some(if text.starts_with('-') { -size } else { size })
}
