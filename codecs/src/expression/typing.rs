//! Builds expressions: checks the types of arguments, casts those that meet, works out constants, and puts the operands
//! of a function in one order wherever their order does not count.

use std::sync::Arc;

use super::{Argument, Bounds, Branch, Call, Case, Derived, Expression, Function, Operation, Prepared, Scalar};
use super::{ZoneFunction, cast};
use crate::ColumnType::{self, Boolean, Bytes, Float64, Int64, String, Timestamp, UInt64};
use crate::filter::Predicate;
use crate::number::{Decimal, MOST_DIGITS, Operator, fits};
use crate::text::Pattern;
use crate::value::unsigned_to_code;
use crate::{ColumnId, Error, Result, Value};

/// An expression with its type, and what it can give for any rows.
#[derive(Clone, Debug)]
pub struct Typed {
    /// The expression.
    pub expression: Expression,
    /// Its type. A computed decimal has a precision of 38.
    pub of: ColumnType,
    /// What it can give.
    pub bounds: Bounds,
}

fn decimal(scale: u8) -> ColumnType {
    ColumnType::Decimal { precision: MOST_DIGITS, scale }
}

fn is_decimal(of: ColumnType) -> bool {
    matches!(of, ColumnType::Decimal { .. })
}

/// The type without its precision, which only a cast has a use for.
fn widest(of: ColumnType) -> ColumnType {
    if is_decimal(of) { decimal(of.scale()) } else { of }
}

pub(super) fn refuse<T>(what: &str, arguments: &[Typed]) -> Result<T> {
    let types: Vec<_> = arguments.iter().map(|argument| argument.of.to_string()).collect();
    Err(Error::Invalid(format!("{what} does not take ({})", types.join(", "))))
}

/// The type that values are brought to where they stand side by side.
fn common_type(values: &[Typed]) -> Option<ColumnType> {
    let mut types = values.iter().filter(|value| !value.is_null()).map(|value| widest(value.of));
    let first = types.next().or(values.first().map(|value| value.of))?;
    types.try_fold(first, |common, next| match (common, next) {
        _ if common == next => Some(common),
        _ if !common.is_number() || !next.is_number() => None,
        (Float64, _) | (_, Float64) => Some(Float64),
        _ => Some(decimal(common.scale().max(next.scale()))),
    })
}

fn cast_all(values: Vec<Typed>, to: ColumnType) -> Result<Vec<Typed>> {
    values.into_iter().map(|value| value.cast(to)).collect()
}

/// The arguments of the `coalesce` that `CASE WHEN when THEN then ELSE otherwise END` spells out, if it does.
fn as_coalesce(when: &Predicate, then: &Typed, otherwise: &Typed) -> Option<Vec<Typed>> {
    let Predicate::Test(tested, _) = when else { return None };
    let has_value = Predicate::not_null(tested.clone());
    if *tested == then.expression && *when == has_value {
        return Some(vec![then.clone(), otherwise.clone()]);
    }
    (*tested == otherwise.expression && *when == has_value.complement()).then(|| vec![otherwise.clone(), then.clone()])
}

impl Typed {
    /// A column of a table.
    pub fn column(id: ColumnId, of: ColumnType, nullable: bool) -> Self {
        let codes = Some(Bounds::codes_of(of).into_inner());
        Self { expression: id.into(), of, bounds: Bounds { codes, nullable, fallible: false } }
    }

    /// A constant. NULL takes the type of whatever it meets.
    pub fn literal(value: &Value) -> Result<Self> {
        let (value, of) = match value {
            Value::Null => (Scalar::Null, Int64),
            Value::Boolean(truth) => (Scalar::Code((*truth).into()), Boolean),
            Value::Int64(number) => (Scalar::Code((*number).into()), Int64),
            Value::UInt64(number) => (Scalar::Code(unsigned_to_code(*number).into()), UInt64),
            &Value::Decimal { units, scale } if scale <= MOST_DIGITS && fits(units, MOST_DIGITS) => {
                (Scalar::Code(units), decimal(scale))
            }
            Value::Decimal { .. } => return Err(Error::Invalid(format!("a decimal has at most {MOST_DIGITS} digits"))),
            Value::Float64(number) => (Scalar::of_float(*number), Float64),
            Value::String(text) => (Scalar::of_string(text.clone()), String),
            Value::Bytes(bytes) => (Scalar::Text(bytes.clone().into()), Bytes),
            Value::Timestamp(micros) => (Scalar::Code((*micros).into()), Timestamp),
        };
        Ok(Self::constant(value, of))
    }

    fn constant(value: Scalar<'static>, of: ColumnType) -> Self {
        Self { bounds: Bounds::of_literal(&value), expression: Expression::Literal(Arc::new(value)), of }
    }

    pub(super) fn is_null(&self) -> bool {
        self.expression.as_literal() == Some(&Scalar::Null)
    }

    /// One of the functions that only the engine needs, whose result has type `of`.
    pub fn internal(function: Function, arguments: Vec<Self>, of: ColumnType) -> Self {
        Self::made(function, arguments, of, Prepared::Nothing)
    }

    pub(super) fn made(function: Function, arguments: Vec<Self>, of: ColumnType, prepared: Prepared) -> Self {
        let bounds: Vec<_> = arguments.iter().map(|argument| argument.bounds).collect();
        let argument = |typed: Self| Argument { expression: typed.expression, of: widest(typed.of) };
        let arguments: Vec<_> = arguments.into_iter().map(argument).collect();
        let is_constant = arguments.iter().all(|argument| argument.expression.as_literal().is_some());
        let mut call = Call { function, arguments, of, can_fail: Derived(true), prepared: Derived(prepared) };
        let bounds = call.bounds(&bounds);
        call.can_fail.0 = bounds.fallible;
        let expression = Expression::Call(Arc::new(call));
        match is_constant.then(|| expression.evaluate(&[])) {
            Some(Ok(value)) => Self::constant(value.into_owned(), widest(of)),
            _ => Self { expression, of: widest(of), bounds },
        }
    }

    fn public(operation: Operation, arguments: Vec<Self>, of: ColumnType) -> Self {
        Self::internal(operation.into(), arguments, of)
    }

    /// The value in another type. A cast that changes no code and cannot fail leaves no trace.
    pub fn cast(self, to: ColumnType) -> Result<Self> {
        if let ColumnType::Decimal { precision, scale } = to
            && (!(1..=MOST_DIGITS).contains(&precision) || scale > precision)
        {
            return Err(Error::Invalid(format!("there is no {to}; a decimal has 1 to {MOST_DIGITS} digits")));
        }
        if self.of == to || self.is_null() {
            return Ok(Self { of: widest(to), ..self });
        }
        if !cast::exists(self.of, to) {
            return Err(Error::Invalid(format!("there is no cast from {} to {to}", self.of)));
        }
        let is_counted = |of: ColumnType| matches!(of, Boolean | Int64) || is_decimal(of);
        let keeps_codes = is_counted(self.of) && is_counted(to) && self.of.scale() == to.scale();
        let infallible = Self { bounds: Bounds { fallible: false, ..self.bounds }, ..self.clone() };
        if Self::public(Operation::Cast(to), vec![infallible], to).bounds.fallible {
            return Ok(Self::public(Operation::Cast(to), vec![self], to));
        }
        let to = widest(to);
        Ok(if keeps_codes { Self { of: to, ..self } } else { Self::public(Operation::Cast(to), vec![self], to) })
    }

    /// The [halves](Function::High) of a decimal, the high one first.
    pub fn halves(&self) -> [Self; 2] {
        [Function::High, Function::Low].map(|half| Self::internal(half, vec![self.clone()], Int64))
    }

    /// The value of the first branch whose condition holds, or else `otherwise`.
    pub fn case(branches: Vec<(Predicate, Self)>, otherwise: Self) -> Result<Self> {
        if let [(when, then)] = &branches[..]
            && let Some(values) = as_coalesce(when, then, &otherwise)
            && common_type(&values).is_some()
        {
            return Self::call(Operation::Coalesce, values);
        }
        let (conditions, mut values): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
        values.push(otherwise);
        let Some(of) = common_type(&values) else { return refuse("CASE", &values) };
        let mut values = cast_all(values, of)?;
        if of.is_text() {
            let place = |at: usize| Self::constant(Scalar::Code(at as i128), Int64);
            let last = place(conditions.len());
            let chosen = Self::case(conditions.into_iter().zip((0..).map(place)).collect(), last)?;
            values.insert(0, chosen);
            return Ok(Self::internal(Function::Choose, values, of));
        }
        let mut bounds = values.iter().map(|value| value.bounds).fold(Bounds::NONE, Bounds::union);
        bounds.fallible |= conditions.iter().any(Predicate::can_fail);
        let mut values = values.into_iter().map(|value| value.expression);
        let branches = conditions.into_iter().zip(&mut values).map(|(when, then)| Branch { when, then }).collect();
        let otherwise = values.next().unwrap_or(Expression::constant(None));
        Ok(Self { expression: Expression::Case(Arc::new(Case { branches, otherwise })), of, bounds })
    }

    /// A [comparison](Operation::Compare) of the two, and whether it has them the other way round.
    pub fn comparison(left: Self, right: Self) -> Result<(Self, bool)> {
        let is_json = |side: &Self| side.of == ColumnType::Json || side.is_null();
        let mut sides = vec![left, right];
        if sides.iter().all(is_json) {
            sides = sides.into_iter().map(Self::comparable).collect();
        }
        let Some(common) = common_type(&sides) else { return refuse("a comparison", &sides) };
        for side in &mut sides {
            // Decimals that may have no room at one scale are compared as they are.
            let cast = side.clone().cast(common)?;
            if cast.bounds.fallible == side.bounds.fallible {
                *side = cast;
            }
        }
        let is_swapped = sides[0].expression.rank() > sides[1].expression.rank();
        if is_swapped {
            sides.reverse();
        }
        Ok((Self::public(Operation::Compare, sides, Int64), is_swapped))
    }

    /// A call of `operation`. Fails if it does not take such arguments.
    pub fn call(operation: Operation, mut arguments: Vec<Self>) -> Result<Self> {
        use Operation::*;
        let common = common_type(&arguments);
        let is_number = |value: &Self| value.of.is_number();
        let plain = |arguments: Vec<Self>, takes: &[ColumnType], of: ColumnType| {
            let suits = |(value, &wanted): (&Self, &ColumnType)| {
                value.of == wanted || value.is_null() || (wanted == Int64 && is_number(value) && value.of != Float64)
            };
            if arguments.len() != takes.len() || !arguments.iter().zip(takes).all(suits) {
                return refuse(&operation.name(), &arguments);
            }
            let cast = arguments.into_iter().zip(takes).map(|(value, &wanted)| value.cast(wanted));
            Ok(Self::public(operation, cast.collect::<Result<_>>()?, of))
        };
        match (operation, &arguments[..], common) {
            (Arithmetic(operator), [left, right], Some(common)) if common.is_number() => {
                Self::arithmetic(operator, left.clone(), right.clone(), common)
            }
            (Json(operation), ..) => Self::of_json(operation, arguments),
            (NullIf | Least | Greatest, _, Some(ColumnType::Json)) => refuse(&operation.name(), &arguments),
            (Abs, [number], Some(UInt64)) => Ok(number.clone()),
            (Negate, [number], Some(UInt64)) => {
                Self::call(Negate, vec![number.clone().cast(decimal(0))?])?.cast(UInt64)
            }
            (Negate | Abs, [_], Some(of)) if of.is_number() => Ok(Self::public(operation, arguments, of)),
            (Round(_), [number], _) if is_number(number) => {
                let of = if is_decimal(number.of) { decimal(0) } else { Float64 };
                let from = if of == Float64 { Float64 } else { widest(number.of) };
                Ok(Self::public(operation, cast_all(arguments, from)?, of))
            }
            (Round(_), [number, places], _) if is_number(number) && places.of == Int64 => {
                let Some(&Scalar::Code(digits)) = places.expression.as_literal() else {
                    return Err(Error::Invalid(format!("the places of {} must be a constant", operation.name())));
                };
                if number.of == Float64 {
                    return Ok(Self::public(operation, arguments, Float64));
                }
                let mut exact = vec![number.clone().cast(decimal(number.of.scale()))?];
                exact.extend((digits != 0).then(|| places.clone()));
                Ok(Self::public(operation, exact, decimal(digits.clamp(0, MOST_DIGITS.into()) as u8)))
            }
            (WidthBucket, [numbers @ .., count], _) if numbers.len() == 3 && numbers.iter().all(is_number) => {
                let is_exact =
                    numbers.iter().any(|number| is_decimal(number.of)) && common_type(numbers) != Some(Float64);
                let to = |number: &Self| if is_exact { decimal(number.of.scale()) } else { Float64 };
                let mut cast =
                    numbers.iter().map(|number| number.clone().cast(to(number))).collect::<Result<Vec<_>>>()?;
                cast.push(count.clone().cast(Int64)?);
                Ok(Self::public(operation, cast, Int64))
            }
            (Cast(to), [value], _) => value.clone().cast(to),
            (FitBits(bits @ 2..=64), [number], Some(of)) if of == Int64 || is_decimal(of) => {
                let has_room = |code: i128| matches!(code >> (bits - 1), -1 | 0);
                let always_fits = number.bounds.codes.is_none_or(|(min, max)| has_room(min) && has_room(max));
                Ok(if always_fits { number.clone() } else { Self::public(operation, arguments, of) })
            }
            (Coalesce | Least | Greatest, [only], _) => Ok(only.clone()),
            (Coalesce, _, Some(of)) | (NullIf, [_, _], Some(of)) => {
                Ok(Self::public(operation, cast_all(arguments, of)?, of))
            }
            (Least | Greatest, _, Some(of)) => {
                arguments = cast_all(arguments, of)?;
                arguments.sort_by_cached_key(|value| value.expression.rank());
                Ok(Self::public(operation, arguments, of))
            }
            (Compare, [left, right], _) => match Self::comparison(left.clone(), right.clone())? {
                (sign, true) => Self::call(Negate, vec![sign]),
                (sign, false) => Ok(sign),
            },
            (Part(part), ..) => {
                plain(arguments, &[Timestamp], if part.scale() > 0 { decimal(part.scale()) } else { Int64 })
            }
            (Bucket(_) | WallClock, [time, zone], _) if time.of == Timestamp && zone.of == String => {
                Self::in_zone(operation, time.clone(), zone.clone())
            }
            (MatchedPart, [text, pattern], Some(String)) => {
                let constant = pattern.expression.as_literal().and_then(|pattern| pattern.text().ok());
                let Some(pattern) = constant.filter(|_| !pattern.is_null() && !text.is_null()).and_then(Pattern::new)
                else {
                    return Err(Error::Invalid(
                        "the pattern to extract by is malformed, too large or no constant".into(),
                    ));
                };
                Ok(Self::made(operation.into(), arguments, String, Prepared::Pattern(Arc::new(pattern))))
            }
            (Shorten, ..) => plain(arguments, &[Float64], Float64),
            (Lower | Upper, ..) => plain(arguments, &[String], String),
            (Length, ..) => plain(arguments, &[String], Int64),
            (Substring, [_, _], _) => plain(arguments, &[String, Int64], String),
            (Substring, ..) => plain(arguments, &[String, Int64, Int64], String),
            (SplitPart, ..) => plain(arguments, &[String, String, Int64], String),
            (Concat, [_, _], Some(Bytes)) => plain(arguments, &[Bytes, Bytes], Bytes),
            (Concat, [left, right], _) if left.of == String || right.of == String => {
                Ok(Self::public(operation, cast_all(arguments, String)?, String))
            }
            _ => refuse(&operation.name(), &arguments),
        }
    }

    fn arithmetic(operator: Operator, left: Self, right: Self, common: ColumnType) -> Result<Self> {
        if common == UInt64 {
            return Self::arithmetic_of(operator, vec![left, right], decimal(0))?.cast(UInt64);
        }
        let has_decimal = is_decimal(left.of) || is_decimal(right.of);
        if common == Float64 || !has_decimal {
            return Self::arithmetic_of(operator, vec![left, right], common);
        }
        let own_scale = |side: Self| {
            let scale = side.of.scale();
            side.cast(decimal(scale))
        };
        let (left, right) = (own_scale(left)?, own_scale(right)?);
        match operator {
            Operator::Multiply => {
                let scale = left.of.scale() + right.of.scale();
                if scale > MOST_DIGITS {
                    return Err(Error::Invalid(format!("a product has {scale} digits after the point; round a side")));
                }
                Ok(Self::ordered(operator, vec![left, right], decimal(scale)))
            }
            Operator::Divide => {
                let divisor = right.expression.as_literal().map(|divisor| divisor.decimal(right.of));
                match divisor.and_then(Decimal::reciprocal) {
                    Some(factor) if left.of.scale() + factor.scale <= Decimal::MOST_QUOTIENT_SCALE => {
                        let factor = Self::constant(Scalar::Code(factor.units), decimal(factor.scale));
                        Self::arithmetic(Operator::Multiply, left, factor, common)
                    }
                    _ => Ok(Self::ordered(operator, vec![left, right], Float64)),
                }
            }
            _ => Self::arithmetic_of(operator, vec![left, right], common),
        }
    }

    /// An operation whose sides and result all have one type.
    fn arithmetic_of(operator: Operator, sides: Vec<Self>, of: ColumnType) -> Result<Self> {
        Ok(Self::ordered(operator, cast_all(sides, of)?, of))
    }

    fn ordered(operator: Operator, mut sides: Vec<Self>, of: ColumnType) -> Self {
        if matches!(operator, Operator::Add | Operator::Multiply) {
            sides.sort_by_cached_key(|side| side.expression.rank());
        }
        Self::public(Operation::Arithmetic(operator), sides, of)
    }

    fn in_zone(operation: Operation, time: Self, zone: Self) -> Result<Self> {
        let Some(Scalar::Text(name)) = zone.expression.as_literal() else {
            ZoneFunction::new(operation, b"UTC")?;
            return Ok(Self::public(operation, vec![time, zone], Timestamp));
        };
        let function = ZoneFunction::new(operation, name)?;
        let (ZoneFunction::Bucket(buckets) | ZoneFunction::WallClock(buckets)) = &function;
        if operation == Operation::WallClock && buckets.zone().is_none() {
            return Ok(time);
        }
        let spelled = Self::constant(Scalar::of_string(buckets.zone().unwrap_or("UTC").into()), String);
        Ok(Self::made(operation.into(), vec![time, spelled], Timestamp, Prepared::Zone(function)))
    }
}
