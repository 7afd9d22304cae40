//! Mathematical functions. An argument outside the domain is an error, and so is a result that does not fit.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Float64Type, Int32Type, Int64Type, IntervalMonthDayNanoType,
};
use datafusion::error::Result;
use datafusion::logical_expr::{Operator, ScalarFunctionArgs};
use datafusion::scalar::ScalarValue;
use furldb::plumbing::parts::number::{float_text, round_float, width_bucket_of_decimals, width_bucket_of_floats};

use super::arithmetic::{self, division_by_zero};
use super::canonical;
use super::cast::{Exact, as_type, by_arrow, convert, out_of_range};
use super::scalar::{Scalar, argument, each_value, takes, values};
use crate::error::{failed, refuse};
use crate::value::decimal::{MOST_DIGITS, Rounding, fits};
use crate::value::interval::{Interval, stored};
use crate::value::types::{Digits, INTERVAL, Kind, unpacked};

const DOUBLE: DataType = DataType::Float64;

fn shown(value: f64) -> String {
    float_text(value, f64::DIGITS)
}

/// A function of one float. It fails where it makes NaN of a number, or infinity of a finite one.
macro_rules! of_float {
    ($name:literal, $compute:expr) => {
        Scalar {
            name: $name,
            usage: concat!($name, "(number)"),
            coerce: |types| takes(types, 1, &[DOUBLE]),
            returns: |_| DOUBLE,
            run: |call| checked(&call, $name, $compute),
        }
    };
}

#[inline]
fn checked(call: &ScalarFunctionArgs, name: &str, compute: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    let numbers = values::<Float64Type>(call, 0)?;
    let can_underflow = matches!(name, "exp" | "radians");
    // PostgreSQL lets these reach infinity.
    let can_overflow = !matches!(name, "atanh" | "cot" | "sinh" | "cosh");
    each_value::<Float64Type>(call, |row| {
        let number = numbers.value(row);
        let result = compute(number);
        let leaves_range = (can_overflow && result.is_infinite()) || (can_underflow && result == 0.0 && number != 0.0);
        if (result.is_nan() && !number.is_nan()) || (leaves_range && number.is_finite()) {
            refuse!("{name}({}) is undefined or out of range", shown(number));
        }
        Ok(canonical::float(result))
    })
}

/// A function that drops digits of a number: all after the point, or those after the place that it is given.
macro_rules! rounding {
    ($name:literal, $usage:literal, $most_arguments:literal, $rounding:expr) => {
        Scalar {
            name: $name,
            usage: $usage,
            coerce: |types| rounding_arguments(types).filter(|_| types.len() <= $most_arguments),
            returns: |types| rounded_type(&types[0], (types.len() == 1).then_some(0)),
            run: |call| round(&call, $rounding),
        }
    };
}

pub(crate) static ROUND: Scalar = rounding!("round", "round(number [, places])", 2, Rounding::Nearest);

pub(super) static FUNCTIONS: [Scalar; 28] = [
    of_float!("sqrt", f64::sqrt),
    of_float!("exp", f64::exp),
    of_float!("ln", f64::ln),
    of_float!("log10", f64::log10),
    of_float!("log2", f64::log2),
    of_float!("sin", f64::sin),
    of_float!("cos", f64::cos),
    of_float!("tan", f64::tan),
    of_float!("cot", |angle: f64| angle.tan().recip()),
    of_float!("asin", f64::asin),
    of_float!("acos", f64::acos),
    of_float!("sinh", f64::sinh),
    of_float!("cosh", f64::cosh),
    of_float!("acosh", |number: f64| if number > 1e150 {
        number.ln() + std::f64::consts::LN_2
    } else {
        number.acosh()
    }),
    of_float!("asinh", |number: f64| {
        if number.abs() > 1e150 {
            (number.abs().ln() + std::f64::consts::LN_2).copysign(number)
        } else {
            number.asinh()
        }
    }),
    of_float!("atanh", |number: f64| number.abs().atanh() * number.signum()),
    of_float!("degrees", |angle: f64| angle / 1f64.to_radians()),
    of_float!("radians", f64::to_radians),
    rounding!("trunc", "trunc(number [, places])", 2, Rounding::TowardZero),
    rounding!("floor", "floor(number)", 1, Rounding::Down),
    rounding!("ceil", "ceil(number)", 1, Rounding::Up),
    Scalar {
        name: "abs",
        usage: "abs(number)",
        coerce: one_number,
        returns: |types| types[0].clone(),
        run: |call| change_sign(&call, i128::abs, f64::abs),
    },
    Scalar {
        name: "sign",
        usage: "sign(number)",
        coerce: |types| rounding_arguments(types).filter(|_| types.len() == 1),
        returns: |types| if types[0] == DOUBLE { DOUBLE } else { DataType::Decimal128(1, 0) },
        run: |call| match argument(&call, 0)? {
            numbers if *numbers.data_type() == DOUBLE => {
                checked(&call, "sign", |number| f64::from(i8::from(number > 0.0) - i8::from(number < 0.0)))
            }
            numbers => {
                let exact = Exact::of(&numbers)?;
                each_value::<Decimal128Type>(&call, |row| Ok(exact.at(row).units.signum()))
            }
        },
    },
    Scalar {
        name: "width_bucket",
        usage: "width_bucket(number, start, end, buckets)",
        coerce: |types| {
            let [numbers @ .., count] = &takes(types, 4, &[DOUBLE, DOUBLE, DOUBLE, DataType::Int64])?[..] else {
                return None;
            };
            let decimal = |of: &DataType| Some(Digits::of(if of.is_null() { &DataType::Int8 } else { of })?.decimal());
            let exact = types[..3].iter().map(decimal).collect::<Option<Vec<_>>>();
            let exact = exact.filter(|_| types[..3].iter().any(DataType::is_decimal));
            Some([exact.unwrap_or(numbers.into()), vec![count.clone()]].concat())
        },
        returns: |_| DataType::Int32,
        run: width_bucket,
    },
    Scalar {
        name: "power",
        usage: "power(base, exponent)",
        coerce: |types| takes(types, 2, &[DOUBLE, DOUBLE]),
        returns: |_| DOUBLE,
        run: |call| of_two(&call, power),
    },
    Scalar {
        name: "log",
        usage: "log(number) or log(base, number)",
        coerce: |types| takes(types, 1, &[DOUBLE, DOUBLE]),
        returns: |_| DOUBLE,
        run: |call| if call.args.len() == 1 { checked(&call, "log", f64::log10) } else { of_two(&call, logarithm) },
    },
    Scalar {
        name: "mod",
        usage: "mod(dividend, divisor)",
        coerce: |types| arithmetic::typing(Operator::Modulo, types).map(|typing| vec![typing.left, typing.right]),
        returns: |types| arithmetic::typing(Operator::Modulo, types).map_or(DataType::Null, |typing| typing.result),
        run: |call| arithmetic::run(Operator::Modulo, &call),
    },
    Scalar {
        name: "div",
        usage: "div(dividend, divisor), with integers or decimals",
        coerce: |types| {
            let decimal = |of: &DataType| Some(Digits::of(if of.is_null() { &DataType::Int8 } else { of })?.decimal());
            types.iter().map(decimal).collect::<Option<Vec<_>>>().filter(|_| types.len() == 2)
        },
        returns: |_| DataType::Decimal128(MOST_DIGITS, 0),
        run: whole_quotient,
    },
];

/// The unary minus.
pub(crate) static NEGATE: Scalar = Scalar {
    name: "furl_negate",
    usage: "-number or -interval",
    coerce: |types| one_number(types).or_else(|| takes(types, 1, &[INTERVAL])),
    returns: |types| types[0].clone(),
    run: |call| {
        if *call.return_type() != INTERVAL {
            return change_sign(&call, |units| -units, |number| -number);
        }
        let intervals = values::<IntervalMonthDayNanoType>(&call, 0)?;
        each_value::<IntervalMonthDayNanoType>(&call, |row| stored(Interval::from(intervals.value(row)).negated()))
    },
};

fn one_number(types: &[DataType]) -> Option<Vec<DataType>> {
    match types {
        [DataType::Null] => Some(vec![DOUBLE]),
        [number] if Kind::of(number).is_number() => Some(vec![unpacked(number).clone()]),
        _ => None,
    }
}

fn change_sign(call: &ScalarFunctionArgs, exact: fn(i128) -> i128, float: fn(f64) -> f64) -> Result<ArrayRef> {
    let numbers = argument(call, 0)?;
    let of = call.return_type();
    let Some(digits) = Digits::of(of) else {
        let floats = as_type::<Float64Type>(&numbers, &DOUBLE)?;
        return by_arrow(&floats.unary::<_, Float64Type>(|number| canonical::float(float(number))), of);
    };
    let wide = DataType::Decimal128(MOST_DIGITS, digits.scale as i8);
    let changed = as_type::<Decimal128Type>(&numbers, &wide)?.unary::<_, Decimal128Type>(exact);
    convert(&(std::sync::Arc::new(changed.with_data_type(wide)) as ArrayRef), of)
}

/// As in PostgreSQL, an integer alone is taken as a float, and with a number of places as a decimal.
fn rounding_arguments(types: &[DataType]) -> Option<Vec<DataType>> {
    let number = match (Kind::of(types.first()?), types.len()) {
        (Kind::Decimal, _) | (Kind::Integer, 2) => Digits::of(&types[0])?.decimal(),
        _ => DOUBLE,
    };
    let places = takes(&types[1..], 0, &[DataType::Int64])?;
    one_number(&types[..1]).map(|_| [vec![number], places].concat())
}

/// The type of a number that is rounded to so many `places`, if they are known.
fn rounded_type(of: &DataType, places: Option<i64>) -> DataType {
    let Some(Digits { whole, scale }) = Digits::of(of) else { return DOUBLE };
    let most = MOST_DIGITS.saturating_sub(whole + 1).max(scale);
    let scale = places.map_or(scale, |places| places.clamp(0, most.into()) as u8);
    Digits { whole: whole + 1, scale }.decimal()
}

/// The type of `round` or `trunc` to a constant number of places.
pub(super) fn type_by_places(types: &[DataType], constants: &[Option<&ScalarValue>]) -> Option<DataType> {
    let ScalarValue::Int64(places) = constants.get(1).copied()??.cast_to(&DataType::Int64).ok()? else { return None };
    Some(rounded_type(&types[0], places))
}

fn round(call: &ScalarFunctionArgs, rounding: Rounding) -> Result<ArrayRef> {
    let places = (call.args.len() > 1).then(|| values::<Int64Type>(call, 1)).transpose()?;
    let places = |row: usize| places.as_ref().map(|places| places.value(row));
    let Some(digits) = Digits::of(call.return_type()) else {
        let floats = values::<Float64Type>(call, 0)?;
        return each_value::<Float64Type>(call, |row| {
            Ok(canonical::float(round_float(floats.value(row), places(row), rounding)))
        });
    };
    let exact = Exact::of(&argument(call, 0)?)?;
    each_value::<Decimal128Type>(call, |row| {
        let number = exact.at(row);
        let units = number.rounded_to(places(row).unwrap_or(0), rounding, digits.scale);
        units.map_or_else(|| out_of_range(number, call.return_type()), Ok)
    })
}

fn width_bucket(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let counts = values::<Int64Type>(&call, 3)?;
    let narrow = |bucket: Result<i64, _>| bucket.map(|bucket| bucket as i32).map_err(failed);
    if *call.arg_fields[0].data_type() == DOUBLE {
        let [numbers, starts, ends] = [values::<Float64Type>(&call, 0)?, values(&call, 1)?, values(&call, 2)?];
        return each_value::<Int32Type>(&call, |row| {
            narrow(width_bucket_of_floats(numbers.value(row), starts.value(row), ends.value(row), counts.value(row)))
        });
    }
    let exact = |at: usize| Exact::of(&argument(&call, at)?);
    let [numbers, starts, ends] = [exact(0)?, exact(1)?, exact(2)?];
    each_value::<Int32Type>(&call, |row| {
        narrow(width_bucket_of_decimals(numbers.at(row), starts.at(row), ends.at(row), counts.value(row)))
    })
}

fn whole_quotient(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let dividends = Exact::of(&argument(&call, 0)?)?;
    let divisors = Exact::of(&argument(&call, 1)?)?;
    let scale = dividends.scale.max(divisors.scale).into();
    each_value::<Decimal128Type>(&call, |row| {
        match [&dividends, &divisors].map(|side| side.at(row).units_at(scale, Rounding::Nearest)) {
            [_, Some(0)] => division_by_zero(),
            [Some(dividend), Some(divisor)] if fits(dividend / divisor, MOST_DIGITS) => Ok(dividend / divisor),
            _ => out_of_range(format!("div({}, {})", dividends.at(row), divisors.at(row)), call.return_type()),
        }
    })
}

fn of_two(call: &ScalarFunctionArgs, compute: impl Fn(f64, f64) -> Result<f64>) -> Result<ArrayRef> {
    let first = values::<Float64Type>(call, 0)?;
    let second = values::<Float64Type>(call, 1)?;
    each_value::<Float64Type>(call, |row| compute(first.value(row), second.value(row)).map(canonical::float))
}

fn power(base: f64, exponent: f64) -> Result<f64> {
    let result = base.powf(exponent);
    let is_undefined =
        (base == 0.0 && exponent < 0.0) || (base < 0.0 && exponent.is_finite() && exponent.fract() != 0.0);
    let leaves_range = result.is_infinite() || (result == 0.0 && base != 0.0);
    if is_undefined || (leaves_range && base.is_finite() && exponent.is_finite()) {
        refuse!("{} to the power of {} is undefined or out of range", shown(base), shown(exponent));
    }
    Ok(result)
}

fn logarithm(base: f64, number: f64) -> Result<f64> {
    if base <= 0.0 || base == 1.0 || number <= 0.0 {
        refuse!("log({}, {}) is undefined", shown(base), shown(number));
    }
    let result = number.ln() / base.ln();
    // The quotient for log(10, 1000) is just short of 3.
    Ok(if result.is_finite() && base.powf(result.round()) == number { result.round() } else { result })
}
