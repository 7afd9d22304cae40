//! Casts that round, check their range, read and print text, and follow zones as PostgreSQL's do.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray,
    Int64Array, ListArray, PrimitiveArray, StringArray, new_null_array,
};
use datafusion::arrow::compute::{CastOptions, can_cast_types, cast_with_options, concat};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, IntervalMonthDayNanoType,
    Time64MicrosecondType, TimeUnit,
};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, lit};
use datafusion::scalar::ScalarValue;
use furldb::Value;
use furldb::plumbing::parts::number::{float_text, parse_boolean, parse_float, shortened};

use super::canonical;
use super::scalar::{Scalar, argument};
use crate::error::{failed, from_engine, refuse};
use crate::value::clock::{Clock, DAY, in_range, is_utc};
use crate::value::decimal::{Decimal, MOST_DIGITS, Numeral, Rounding, fits};
use crate::value::interval::{Interval, stored};
use crate::value::text::{bytes_text, parse_bytes};
use crate::value::time_text::{WrittenTime, clock_text, date_text, parse_time_of_day, timestamp_text};
use crate::value::types::{Digits, INTERVAL, Kind, TIME_OF_DAY, type_name, unpacked, zone_of};

/// A value in the type of the second argument. If that is NULL, so is a value that does not convert.
pub(crate) static CAST: Scalar = Scalar {
    name: "furl_cast",
    usage: "CAST(value AS type)",
    coerce: |types| (types.len() == 2).then(|| types.to_vec()),
    returns: |types| types[1].clone(),
    run: |call| {
        let values = argument(&call, 0)?;
        let is_lenient = call.args[1].to_array(1)?.logical_null_count() > 0;
        if is_lenient { convert_or_null(&values, call.return_type()) } else { convert(&values, call.return_type()) }
    },
};

/// A cast as a call of furl's, which DataFusion can neither run its own way nor drop. A lenient one is `TRY_CAST`.
pub(crate) fn cast_call(value: Expr, to: &DataType, is_lenient: bool) -> Result<Expr> {
    let sample = if is_lenient { to.try_into()? } else { ScalarValue::new_default(to)? };
    Ok(CAST.call(vec![value, lit(sample)]))
}

/// The operand and the type of a cast that is not lenient, in either form.
pub(crate) fn as_cast(expr: &Expr) -> Option<(&Expr, DataType)> {
    match (expr, CAST.arguments_of(expr)) {
        (Expr::Cast(cast), _) => Some((&cast.expr, cast.field.data_type().clone())),
        (_, Some([value, Expr::Literal(sample, _)])) if !sample.is_null() => Some((value, sample.data_type())),
        _ => None,
    }
}

/// Whether a cast keeps every value as it is, and so their order too.
pub(crate) fn keeps_values(from: &DataType, to: &DataType) -> bool {
    let on_utc = |of: &DataType| zone_of(of).is_none_or(is_utc);
    let from = unpacked(from);
    match (Kind::of(from), Kind::of(to), Digits::of(from), Digits::of(to)) {
        _ if from == to => true,
        (Kind::Text, Kind::Text, ..) | (Kind::Bytes, Kind::Bytes, ..) => true,
        (Kind::Integer, Kind::Integer, Some(had), Some(has)) => {
            has.whole > had.whole && (to.is_signed_integer() || from.is_unsigned_integer())
        }
        (_, Kind::Decimal, Some(had), Some(has)) => had.union(has) == has,
        (Kind::Date, Kind::Timestamp, ..) => on_utc(to),
        (Kind::Timestamp, Kind::Timestamp, ..) => {
            let are_instants = zone_of(from).is_some() && zone_of(to).is_some();
            ticks_per_second(to) >= ticks_per_second(from) && (are_instants || (on_utc(from) && on_utc(to)))
        }
        _ => false,
    }
}

/// Whether Arrow's own cast is the right one.
pub(crate) fn is_plain_cast(from: &DataType, to: &DataType) -> bool {
    match (Kind::of(from), Kind::of(to)) {
        (Kind::Null, _) | (Kind::Integer, Kind::Float) => true,
        (Kind::Other, Kind::Other) => from == to || !matches!((from, to), (DataType::List(_), DataType::List(_))),
        _ => keeps_values(from, to) || keeps_values(from, unpacked(to)),
    }
}

fn ticks_per_second(of: &DataType) -> i64 {
    match of {
        DataType::Timestamp(TimeUnit::Second, _) => 1,
        DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 1_000_000_000,
        _ => 1_000_000,
    }
}

pub(super) fn by_arrow(values: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    if !can_cast_types(values.data_type(), to) {
        refuse!("there is no cast from {} to {}", type_name(values.data_type()), type_name(to));
    }
    Ok(cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

pub(super) fn as_type<T: ArrowPrimitiveType>(values: &dyn Array, of: &DataType) -> Result<PrimitiveArray<T>> {
    Ok(by_arrow(values, of)?.as_primitive::<T>().clone())
}

pub(crate) fn convert_value(value: &ScalarValue, to: &DataType) -> Result<ScalarValue> {
    ScalarValue::try_from_array(&convert(&value.to_array()?, to)?, 0)
}

/// Finds the rows that fail by halving, so that a batch without any costs no more than a strict cast.
fn convert_or_null(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let half = values.len() / 2;
    match convert(values, to) {
        Err(_) if half == 0 => Ok(new_null_array(to, values.len())),
        Err(_) => {
            let first = convert_or_null(&values.slice(0, half), to)?;
            let second = convert_or_null(&values.slice(half, values.len() - half), to)?;
            Ok(concat(&[&first, &second])?)
        }
        converted => converted,
    }
}

pub(crate) fn convert(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = values.data_type();
    if is_plain_cast(from, to) {
        return by_arrow(values, to);
    }
    if let DataType::Dictionary(_, of) = from {
        return convert(&by_arrow(values, of)?, to);
    }
    let target = unpacked(to);
    let converted: ArrayRef = match (Kind::of(from), Kind::of(target)) {
        (Kind::Json, _) => super::json::cast_from_json(values, target)?,
        (_, Kind::Json) => super::json::cast_to_json(values)?,
        (_, Kind::Text) => Arc::new(to_text(values)?),
        // Arrow would make the whole text the one item.
        (Kind::Text, _) if matches!(target, DataType::List(_)) => {
            refuse!("a text cannot be cast to an array; write string_to_array(text, ',')")
        }
        (Kind::Text, _) => from_text(by_arrow(values, &DataType::Utf8)?.as_string(), target)?,
        (kind, Kind::Integer | Kind::Decimal) if kind.is_number() => to_exact(values, target)?,
        (Kind::Decimal | Kind::Float, Kind::Float) => to_float(values, target)?,
        (kind, Kind::Timestamp) if kind.is_number() => {
            let seconds = to_exact(values, &DataType::Decimal128(MOST_DIGITS, 6))?;
            let micros =
                seconds.as_primitive::<Decimal128Type>().try_unary(|micros| in_range(micros.try_into().ok()))?;
            from_micros(micros, target)?
        }
        (Kind::Timestamp | Kind::Date, Kind::Timestamp | Kind::Date | Kind::TimeOfDay) => {
            between_times(values, target)?
        }
        _ => match (values.as_list_opt::<i32>(), target) {
            (Some(lists), DataType::List(item)) => {
                let items = convert(lists.values(), item.data_type())?;
                Arc::new(ListArray::try_new(item.clone(), lists.offsets().clone(), items, lists.nulls().cloned())?)
            }
            _ => values.clone(),
        },
    };
    by_arrow(&converted, to)
}

/// Integers or decimals as units of one scale.
pub(super) struct Exact {
    units: Decimal128Array,
    pub scale: u8,
}

impl Exact {
    pub fn of(values: &dyn Array) -> Result<Self> {
        let scale = Digits::of(values.data_type()).map_or(0, |digits| digits.scale);
        let units = match values.data_type() {
            DataType::Decimal128(_, 0..) => values.as_primitive::<Decimal128Type>().clone(),
            DataType::Int64 => values.as_primitive::<Int64Type>().unary(i128::from),
            _ => as_type(values, &DataType::Decimal128(MOST_DIGITS, scale as i8))?,
        };
        Ok(Self { units, scale })
    }

    #[inline]
    pub fn at(&self, row: usize) -> Decimal {
        self.number(self.units.value(row))
    }

    #[inline]
    fn number(&self, units: i128) -> Decimal {
        Decimal { units, scale: self.scale }
    }
}

/// Whether a type of integers or decimals has room for so many of its units.
fn has_room(of: &DataType) -> impl Fn(i128) -> bool + use<> {
    let bits = of.primitive_width().unwrap_or(8).min(8) * 8;
    let range = match *of {
        _ if of.is_signed_integer() => -(1i128 << (bits - 1))..=(1 << (bits - 1)) - 1,
        _ if of.is_unsigned_integer() => 0..=(1 << bits) - 1,
        _ => i128::MIN..=i128::MAX,
    };
    let precision = Digits::of(of).map_or(MOST_DIGITS, |digits| (digits.whole + digits.scale).min(MOST_DIGITS));
    move |units| range.contains(&units) && fits(units, precision)
}

pub(super) fn out_of_range<T>(value: impl std::fmt::Display, of: &DataType) -> Result<T> {
    refuse!("{value} is out of range for {}", type_name(of))
}

/// The units of `to` as decimals, from which Arrow's cast to it is exact.
fn exact_array(units: Decimal128Array, to: &DataType) -> ArrayRef {
    let scale = Digits::of(to).map_or(0, |digits| digits.scale);
    let of =
        if let DataType::Decimal128(..) = to { to.clone() } else { DataType::Decimal128(MOST_DIGITS, scale as i8) };
    Arc::new(units.with_data_type(of))
}

/// A half of a decimal goes away from zero, and that of a float to the even integer.
fn to_exact(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let scale = Digits::of(to).map_or(0, |digits| digits.scale);
    let has_room = has_room(to);
    let units = if values.data_type().is_floating() {
        let digits = if *values.data_type() == DataType::Float64 { f64::DIGITS } else { f32::DIGITS };
        as_type::<Float64Type>(values, &DataType::Float64)?.try_unary(|value| {
            let units = if to.is_integer() {
                value.is_finite().then(|| value.round_ties_even() as i128)
            } else {
                Decimal::from_float(value, digits, scale).map(|decimal| decimal.units)
            };
            units.filter(|&units| has_room(units)).map_or_else(|| out_of_range(float_text(value, digits), to), Ok)
        })?
    } else {
        let exact = Exact::of(values)?;
        exact.units.try_unary(|units| {
            let number = exact.number(units);
            let units = number.units_at(scale.into(), Rounding::Nearest);
            units.filter(|&units| has_room(units)).map_or_else(|| out_of_range(number, to), Ok)
        })?
    };
    Ok(exact_array(units, to))
}

fn to_float(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let wide: PrimitiveArray<Float64Type> = if values.data_type().is_floating() {
        as_type::<Float64Type>(values, &DataType::Float64)?.unary(canonical::float)
    } else {
        let exact = Exact::of(values)?;
        exact.units.unary(|units| exact.number(units).to_float())
    };
    if *to == DataType::Float64 {
        return Ok(Arc::new(wide));
    }
    Ok(Arc::new(wide.try_unary::<_, Float32Type, _>(|value| match value as f32 {
        narrow if narrow.is_finite() != value.is_finite() || (narrow == 0.0) != (value == 0.0) => {
            out_of_range(float_text(value, f64::DIGITS), to)
        }
        narrow => Ok(narrow),
    })?))
}

/// The microseconds of timestamps or dates.
fn micros_of(values: &ArrayRef) -> Result<Int64Array> {
    if Kind::of(values.data_type()) == Kind::Date {
        let days = as_type::<Date32Type>(values, &DataType::Date32)?;
        return days.try_unary(|days| in_range(i64::from(days).checked_mul(DAY)));
    }
    change_ticks(as_type(values, &DataType::Int64)?, ticks_per_second(values.data_type()), 1_000_000)
}

fn from_micros(micros: Int64Array, to: &DataType) -> Result<ArrayRef> {
    by_arrow(&change_ticks(micros, 1_000_000, ticks_per_second(to))?, to)
}

fn change_ticks(times: Int64Array, from: i64, to: i64) -> Result<Int64Array> {
    if from > to {
        return Ok(times.unary(|time| time.saturating_add(from / to / 2).div_euclid(from / to)));
    }
    if from == to {
        return Ok(times);
    }
    times.try_unary(|time| match time.checked_mul(to / from) {
        Some(time) => Ok(time),
        None => refuse!("a time is out of range: nanoseconds reach only from 1677 to 2262"),
    })
}

/// An instant becomes a reading on the clock of its own type, and a reading an instant on that of `to`.
fn between_times(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let mut times = micros_of(values)?;
    match (zone_of(values.data_type()), zone_of(to)) {
        (own @ Some(_), None) => {
            let clock = Clock::of(own)?;
            times = times.unary(|instant| clock.reading_at(instant));
        }
        (None, other @ Some(_)) => {
            let clock = Clock::of(other)?;
            times = times.unary(|reading| clock.instant_of(reading));
        }
        _ => {}
    }
    Ok(match Kind::of(to) {
        Kind::Date => Arc::new(times.unary::<_, Date32Type>(|reading| reading.div_euclid(DAY) as i32)),
        Kind::TimeOfDay => Arc::new(times.unary::<_, Time64MicrosecondType>(|reading| reading.rem_euclid(DAY))),
        _ => from_micros(times, to)?,
    })
}

fn from_text(texts: &StringArray, to: &DataType) -> Result<ArrayRef> {
    fn read<A: FromIterator<Option<T>>, T>(texts: &StringArray, parse: impl Fn(&str) -> Result<T>) -> Result<A> {
        let values = texts.iter().map(|text| text.map(&parse).transpose());
        Ok(values.collect::<Result<Vec<_>>>()?.into_iter().collect())
    }
    fn primitives<T: ArrowPrimitiveType>(
        texts: &StringArray,
        parse: impl Fn(&str) -> Result<T::Native>,
    ) -> Result<ArrayRef> {
        Ok(Arc::new(read::<PrimitiveArray<T>, _>(texts, parse)?))
    }
    match Kind::of(to) {
        Kind::Boolean => Ok(Arc::new(read::<BooleanArray, _>(texts, |text| parse_boolean(text).map_err(failed))?)),
        Kind::Bytes => Ok(Arc::new(read::<BinaryArray, _>(texts, parse_bytes)?)),
        Kind::Integer | Kind::Decimal => {
            let scale = Digits::of(to).map_or(0, |digits| digits.scale);
            let has_room = has_room(to);
            let units = read(texts, |text| {
                let is_whole = !text.contains(['.', 'e', 'E']);
                let Some(numeral) = Numeral::parse(text).filter(|_| is_whole || !to.is_integer()) else {
                    refuse!("{text:?} is not a value of type {}", type_name(to))
                };
                let units = numeral.rounded(scale).map(|number| number.units);
                units.filter(|&units| has_room(units)).map_or_else(|| out_of_range(text, to), Ok)
            })?;
            Ok(exact_array(units, to))
        }
        Kind::Float if *to == DataType::Float64 => {
            primitives::<Float64Type>(texts, |text| parse_float(text).map(canonical::float).map_err(failed))
        }
        Kind::Float => primitives::<Float32Type>(texts, |text| parse_float(text).map(canonical::real).map_err(failed)),
        Kind::Date => primitives::<Date32Type>(texts, |text| Ok(WrittenTime::parse(text)?.days())),
        Kind::Timestamp => {
            let clock = Clock::of(zone_of(to))?;
            from_micros(read(texts, |text| Ok(WrittenTime::parse(text)?.instant(&clock)))?, to)
        }
        Kind::TimeOfDay => primitives::<Time64MicrosecondType>(texts, parse_time_of_day),
        Kind::Interval => primitives::<IntervalMonthDayNanoType>(texts, |text| stored(Some(Interval::parse(text)?))),
        Kind::Uuid => {
            let ids: Vec<_> = read(texts, |text| Value::from(text).uuid_bytes().map_err(from_engine))?;
            Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(ids.into_iter(), 16)?))
        }
        Kind::Null | Kind::Text | Kind::Json | Kind::Other => Ok(Arc::new(texts.clone())),
    }
}

fn to_text(values: &ArrayRef) -> Result<StringArray> {
    fn print<T: ArrowPrimitiveType>(values: PrimitiveArray<T>, text: impl Fn(T::Native) -> String) -> StringArray {
        values.iter().map(|value| value.map(&text)).collect()
    }
    let from = values.data_type();
    Ok(match Kind::of(from) {
        Kind::Float if *from == DataType::Float64 => {
            print::<Float64Type>(as_type(values, from)?, |value| float_text(value, f64::DIGITS))
        }
        Kind::Float => {
            print::<Float32Type>(as_type(values, &DataType::Float32)?, |value| float_text(value, f32::DIGITS))
        }
        Kind::Bytes => {
            by_arrow(values, &DataType::Binary)?.as_binary::<i32>().iter().map(|bytes| bytes.map(bytes_text)).collect()
        }
        Kind::Uuid => {
            let text = |bytes| uuid::Uuid::from_slice(bytes).ok().map(|id| id.to_string());
            values.as_fixed_size_binary().iter().map(|id| id.and_then(text)).collect()
        }
        Kind::Date => print::<Date32Type>(as_type(values, &DataType::Date32)?, date_text),
        Kind::Timestamp => {
            let clock = zone_of(from).map(|zone| Clock::of(Some(zone))).transpose()?;
            print(micros_of(values)?, |micros| timestamp_text(micros, clock.as_ref()))
        }
        Kind::TimeOfDay => {
            print::<Time64MicrosecondType>(as_type(values, &TIME_OF_DAY)?, |micros| clock_text(micros.unsigned_abs()))
        }
        Kind::Interval => {
            print::<IntervalMonthDayNanoType>(as_type(values, &INTERVAL)?, |value| Interval::from(value).to_string())
        }
        _ if let Some(lists) = values.as_list_opt::<i32>() => {
            lists.iter().map(|items| items.map(|items| list_text(&items)).transpose()).collect::<Result<_>>()?
        }
        _ => by_arrow(values, &DataType::Utf8)?.as_string::<i32>().clone(),
    })
}

/// Values as they are printed inside other text. That is their cast, but for booleans, which are `t` and `f`.
pub(crate) fn output_text(values: &ArrayRef) -> Result<StringArray> {
    Ok(match values.as_boolean_opt() {
        Some(truths) => truths.iter().map(|truth| truth.map(|truth| if truth { "t" } else { "f" })).collect(),
        None => convert(values, &DataType::Utf8)?.as_string::<i32>().clone(),
    })
}

/// `{1,NULL,"a b"}`
fn list_text(items: &ArrayRef) -> Result<String> {
    let is_special = |next: char| next.is_ascii_whitespace() || "{},\"\\".contains(next);
    let quoted = |text: Option<&str>| match text {
        None => "NULL".into(),
        Some(text) if Kind::of(items.data_type()) == Kind::Other => text.into(),
        Some(text) if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(is_special) => {
            format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
        }
        Some(text) => text.to_string(),
    };
    Ok(format!("{{{}}}", output_text(items)?.iter().map(quoted).collect::<Vec<_>>().join(",")))
}

/// `CAST(x AS NUMERIC)`, with no digits given. Exact numbers keep theirs. A float has no scale to keep, so it stays one,
/// with the 15 digits that PostgreSQL takes of it.
pub(crate) static NUMERIC: Scalar = Scalar {
    name: "furl_numeric",
    usage: "CAST(number AS NUMERIC)",
    coerce: |types| match types {
        [of] if Kind::of(of).is_exact() => Some(vec![Digits::of(of)?.decimal()]),
        [DataType::Null] => Some(vec![DataType::Decimal128(1, 0)]),
        [of] if *of == DataType::Float32 || Kind::of(of) == Kind::Json => Some(types.to_vec()),
        [of] if matches!(Kind::of(of), Kind::Float | Kind::Text) => Some(vec![DataType::Float64]),
        _ => None,
    },
    returns: |types| if types[0].is_decimal() { types[0].clone() } else { DataType::Float64 },
    run: |call| {
        let values = argument(&call, 0)?;
        let digits = match values.data_type() {
            DataType::Float64 => f64::DIGITS,
            DataType::Float32 => f32::DIGITS,
            _ => return Ok(values),
        };
        let shorten = |value: f64| shortened(value, digits);
        Ok(Arc::new(as_type::<Float64Type>(&values, &DataType::Float64)?.unary::<_, Float64Type>(shorten)))
    },
};
