//! Arithmetic and rounding, and the types of their results.

use furldb::ColumnType::{self, Float64, Int64, UInt64};
use furldb::Value;

use crate::failure::{Failed, Outcome};
use crate::values::{compare, exact, nearest_float};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

#[derive(Clone, Copy, Debug)]
pub enum Rounding {
    Down,
    Up,
    Nearest,
}

pub fn decimal(scale: u8) -> ColumnType {
    ColumnType::Decimal { precision: 38, scale }
}

pub fn is_decimal(of: ColumnType) -> bool {
    matches!(of, ColumnType::Decimal { .. })
}

/// The type of two values that stand side by side.
pub fn common_type(left: ColumnType, right: ColumnType) -> ColumnType {
    match (left, right) {
        _ if left == right && !is_decimal(left) => left,
        (Float64, _) | (_, Float64) => Float64,
        _ => decimal(left.scale().max(right.scale())),
    }
}

/// The value of an exact type with these units, if it has room for them.
pub fn of_units(units: Option<i128>, of: ColumnType) -> Outcome<Value> {
    let units = units.ok_or(Failed)?;
    match of {
        Int64 => i64::try_from(units).map(Value::Int64).map_err(|_| Failed),
        UInt64 => u64::try_from(units).map(Value::UInt64).map_err(|_| Failed),
        ColumnType::Decimal { precision, scale } if units.unsigned_abs() < 10u128.pow(precision.into()) => {
            Ok(Value::Decimal { units, scale })
        }
        _ => Err(Failed),
    }
}

/// `units * 10^exponent`, as a whole number.
pub fn shifted(units: i128, exponent: i32, rounding: Rounding) -> Option<i128> {
    let Some(power) = 10i128.checked_pow(exponent.unsigned_abs()) else {
        return (exponent < 0 || units == 0).then_some(0);
    };
    if exponent >= 0 {
        return units.checked_mul(power);
    }
    Some(match rounding {
        Rounding::Down => units.div_euclid(power),
        Rounding::Up => -(-units).div_euclid(power),
        Rounding::Nearest => units.signum() * ((units.abs() + power / 2) / power),
    })
}

/// The units of an exact number at a scale that is no less than its own.
fn units_at(number: &Value, scale: u8) -> Option<i128> {
    let (units, own) = exact(number);
    shifted(units, (scale - own).into(), Rounding::Nearest)
}

/// The digits after the point of one over a number, if they are at most nine.
fn reciprocal_scale(number: &Value) -> Option<u8> {
    let (units, own) = exact(number);
    (0..=9).find(|&scale| units != 0 && 10i128.pow((scale + own).into()) % units == 0)
}

impl Operator {
    /// `None` for a product with too many digits after the point. `constant` is the right side, if that is one.
    pub fn type_of(self, left: ColumnType, right: ColumnType, constant: Option<&Value>) -> Option<ColumnType> {
        let common = common_type(left, right);
        match self {
            _ if common == Float64 || !(is_decimal(left) || is_decimal(right)) => Some(common),
            Self::Multiply => Some(decimal(left.scale() + right.scale())).filter(|of| of.scale() <= 38),
            Self::Divide => match constant.and_then(reciprocal_scale) {
                Some(scale) if left.scale() + scale <= 9 => Some(decimal(left.scale() + scale)),
                _ => Some(Float64),
            },
            _ => Some(common),
        }
    }

    /// The sides of all but a quotient and an exact product have the type `of`.
    pub fn apply(self, left: &Value, right: &Value, of: ColumnType) -> Outcome<Value> {
        if matches!(left, Value::Float64(_)) || matches!(right, Value::Float64(_)) {
            return self.on_floats(nearest_float(left), nearest_float(right)).map(Value::Float64);
        }
        let (one, other) = (exact(left), exact(right));
        let units = match self {
            Self::Divide | Self::Modulo if other.0 == 0 => None,
            Self::Add => one.0.checked_add(other.0),
            Self::Subtract => one.0.checked_sub(other.0),
            Self::Multiply => one.0.checked_mul(other.0),
            Self::Modulo => Some(one.0 % other.0),
            Self::Divide if of == Float64 => {
                let scale = one.1.max(other.1);
                return Ok(Value::Float64(match units_at(left, scale).zip(units_at(right, scale)) {
                    Some((dividend, divisor)) => dividend as f64 / divisor as f64,
                    None => nearest_float(left) / nearest_float(right),
                }));
            }
            Self::Divide if of.scale() + other.1 == one.1 && other.0.abs() > 1 => Some(one.0 / other.0),
            Self::Divide => one.0.checked_mul(10i128.pow((of.scale() + other.1 - one.1).into()) / other.0),
        };
        of_units(units, of)
    }

    fn on_floats(self, left: f64, right: f64) -> Outcome<f64> {
        let (result, is_zero_right) = match self {
            Self::Divide | Self::Modulo if right == 0.0 && !left.is_nan() => return Err(Failed),
            Self::Add => (left + right, true),
            Self::Subtract => (left - right, true),
            Self::Multiply => (left * right, left == 0.0 || right == 0.0),
            Self::Divide => (left / right, left == 0.0 || right.is_infinite()),
            Self::Modulo => (left % right, true),
        };
        let overflows = result.is_infinite() && !left.is_infinite() && !right.is_infinite();
        if overflows || (result == 0.0 && !is_zero_right) { Err(Failed) } else { Ok(result) }
    }
}

pub fn negated(number: &Value, of: ColumnType) -> Outcome<Value> {
    if let Value::Float64(float) = number { Ok((-float).into()) } else { of_units(Some(-exact(number).0), of) }
}

/// A float is only ever rounded to a whole number.
pub fn rounded(number: &Value, places: i32, rounding: Rounding, of: ColumnType) -> Outcome<Value> {
    if of == Float64 {
        let float = nearest_float(number);
        return Ok(Value::Float64(match rounding {
            Rounding::Down => float.floor(),
            Rounding::Up => float.ceil(),
            Rounding::Nearest => float.round_ties_even(),
        }));
    }
    let (units, scale) = exact(number);
    let steps = shifted(units, places - i32::from(scale), rounding).ok_or(Failed)?;
    of_units(shifted(steps, i32::from(of.scale()) - places, rounding), of)
}

/// Of a number, a start and an end. The last two are small.
pub fn width_bucket(numbers: [&Value; 3], count: i64) -> Outcome<i64> {
    let is_exact = numbers.iter().any(|number| matches!(number, Value::Decimal { .. }))
        && !numbers.iter().any(|number| matches!(number, Value::Float64(_)));
    let [number, start, end] = numbers.map(|it| if is_exact { it.clone() } else { nearest_float(it).into() });
    let direction = compare(&end, &start);
    if count <= 0 || direction.is_eq() || nearest_float(&number).is_nan() {
        return Err(Failed);
    }
    if compare(&start, &number) == direction {
        return Ok(0);
    }
    if compare(&end, &number) != direction {
        return Ok(count + 1);
    }
    if is_exact {
        let scale = numbers.iter().fold(0, |scale, number| exact(number).1.max(scale));
        let [number, start, end] = numbers.map(|number| units_at(number, scale).unwrap());
        return Ok(((number - start) * i128::from(count) / (end - start)) as i64 + 1);
    }
    let [number, start, end] = numbers.map(nearest_float);
    Ok(((count as f64 * (number - start) / (end - start) + 1.0) as i64).min(count))
}
