//! The kernels of arithmetic, rounding, casts and comparisons. The bounds of the lanes say which of them is safe.
//!
//! They compute null rows too, whose codes lie within the bounds like any other.

use super::compute::{Made, Values};
use crate::ColumnType::{Float64, UInt64};
use crate::calendar::{DAY, HOUR, MINUTE, Part};
use crate::expression::{Bounds, Call, Operation, split_halves};
use crate::kernels::Kernels;
use crate::number::{Operator, Rounding, power_of_ten, round_float, width_bucket_of_floats};
use crate::value::{code_to_float, float_to_code};
use crate::{Lane, Mask, vectorized};

/// Integers below this size are *small*. As floats they divide exactly enough: a quotient that is not whole is at least one
/// part in the dividend away from being so, and floats tell that apart. No vector instruction divides integers.
const SMALL: i64 = 1 << 50;
/// Floats of this size have no fraction, and their low bits are an integer. So adding it converts small numbers, both ways
/// and on every instruction set.
const ROUNDER: f64 = (3u64 << 51) as f64;

#[inline(always)]
fn to_float(small: i64) -> f64 {
    f64::from_bits(ROUNDER.to_bits().wrapping_add(small as u64)) - ROUNDER
}

/// A half goes to the even integer.
#[inline(always)]
fn to_integer(small: f64) -> i64 {
    (small + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i64
}

fn is_small(lane: &Lane) -> bool {
    -SMALL < lane.min && lane.max < SMALL
}

#[inline]
fn unary(from: &Lane, made: &mut Made, compute: impl Fn(i64) -> i64) {
    // With arguments of its own the loop knows that its stores do not change what `compute` holds.
    #[inline(always)]
    fn each(codes: &mut [i64], from: &[i64], compute: impl Fn(i64) -> i64) {
        codes.iter_mut().zip(from).for_each(|(code, &from)| *code = compute(from));
    }
    let codes = made.lane.resize(from.codes().len());
    vectorized!(each(codes, from.codes(), &compute));
}

#[inline]
fn binary(left: &Lane, right: &Lane, made: &mut Made, compute: impl Fn(i64, i64) -> i64) {
    let codes = made.lane.resize(left.codes().len());
    let pairs = left.codes().iter().zip(right.codes());
    vectorized!(codes.iter_mut().zip(pairs).for_each(|(code, (&left, &right))| *code = compute(left, right)));
}

/// As [`binary`], but it does not read the codes of a constant, which would crowd others out of the first cache.
#[inline]
fn arithmetic(left: &Lane, right: &Lane, made: &mut Made, compute: impl Fn(i64, i64) -> i64 + Copy) {
    match (left.constant(), right.constant()) {
        (_, Some(constant)) => unary(left, made, move |code| compute(code, constant)),
        (Some(constant), _) => unary(right, made, move |code| compute(constant, code)),
        (None, None) => binary(left, right, made, compute),
    }
}

#[inline]
fn unary_float(from: &Lane, made: &mut Made, compute: impl Fn(f64) -> f64) {
    unary(from, made, |code| float_to_code(compute(code_to_float(code))));
}

/// The rows that are zero, as an integer, a decimal or a float.
fn zeros(lane: &Lane) -> Mask {
    if (lane.min..=lane.max).contains(&0) { Kernels::best().between(lane.codes(), 0, 0) } else { Mask::NONE }
}

/// Writes codes and their bounds, if there is a kernel for results that keep to `bounds`. Returns the rows whose codes may
/// be wrong, or should have failed. No input is wide.
pub(super) fn kernel(
    operation: Operation,
    call: &Call,
    inputs: &[Values],
    bounds: Bounds,
    made: &mut Made,
) -> Option<Mask> {
    let first = inputs[0].lane;
    let second = inputs.get(1).map_or(first, |input| input.lane);
    let from = call.arguments[0].of;
    let scales = (from.scale(), call.arguments.last()?.of.scale());
    match operation {
        Operation::Arithmetic(operator) if from == Float64 => return float_arithmetic(operator, first, second, made),
        Operation::Arithmetic(operator) if operator.divides() => {
            return division(operator, first, second, scales, call.of == Float64, made);
        }
        Operation::Arithmetic(Operator::Multiply) if bounds.is_wide() => wide_product(first, second, made),
        _ if bounds.fallible || bounds.is_wide() => return None,
        Operation::Arithmetic(Operator::Add) => arithmetic(first, second, made, i64::wrapping_add),
        Operation::Arithmetic(Operator::Subtract) => arithmetic(first, second, made, i64::wrapping_sub),
        Operation::Arithmetic(_) => arithmetic(first, second, made, i64::wrapping_mul),
        Operation::Compare if scales.0 == scales.1 => {
            binary(first, second, made, |left, right| i64::from(left > right) - i64::from(left < right));
        }
        Operation::Negate if from == Float64 => unary_float(first, made, |number| -number),
        Operation::Abs if from == Float64 => unary_float(first, made, f64::abs),
        Operation::Negate => unary(first, made, i64::wrapping_neg),
        Operation::Abs => unary(first, made, i64::wrapping_abs),
        Operation::FitBits(_) => unary(first, made, |code| code),
        Operation::Round(rounding) if from == Float64 => {
            let places = inputs.get(1).map(|_| second.min);
            match (rounding, places) {
                (Rounding::Nearest, None) => unary_float(first, made, f64::round_ties_even),
                (Rounding::Down, None) => unary_float(first, made, f64::floor),
                (Rounding::Up, None) => unary_float(first, made, f64::ceil),
                _ => unary_float(first, made, |number| round_float(number, places, rounding)),
            }
        }
        Operation::Round(rounding) => {
            let places = inputs.get(1).map_or(0, |_| second.min);
            rescale(first, from.scale(), places, rounding, call.of.scale(), made)?;
        }
        Operation::Cast(_) => cast(call, first, made)?,
        Operation::WidthBucket => {
            let (start, end) = (code_to_float(second.min), code_to_float(inputs[2].lane.min));
            let count = inputs[3].lane.min;
            unary(first, made, |code| width_bucket_of_floats(code_to_float(code), start, end, count).unwrap_or(0));
        }
        Operation::Part(part) => cyclic_part(part, first, made)?,
        _ => return None,
    }
    match bounds.narrow_codes() {
        Some((min, max)) if !bounds.is_wide() && call.of != Float64 => (made.lane.min, made.lane.max) = (min, max),
        _ => made.measure(),
    }
    Some(Mask::NONE)
}

fn float_arithmetic(operator: Operator, left: &Lane, right: &Lane, made: &mut Made) -> Option<Mask> {
    #[inline]
    fn each(left: &Lane, right: &Lane, made: &mut Made, compute: impl Fn(f64, f64) -> f64) {
        binary(left, right, made, |left, right| float_to_code(compute(code_to_float(left), code_to_float(right))));
    }
    match operator {
        Operator::Add => each(left, right, made, |left, right| left + right),
        Operator::Subtract => each(left, right, made, |left, right| left - right),
        Operator::Multiply => each(left, right, made, |left, right| left * right),
        Operator::Divide => each(left, right, made, |left, right| left / right),
        Operator::Modulo => each(left, right, made, |left, right| left % right),
    }
    made.measure();
    let (least, greatest) = (float_to_code(f64::MIN), float_to_code(f64::MAX));
    let mut unsure = Mask::NONE;
    if made.lane.min < least || made.lane.max > greatest {
        unsure = Mask::FULL - Kernels::best().between(made.lane.codes(), least, greatest);
    }
    if matches!(operator, Operator::Multiply | Operator::Divide) {
        let vanished = zeros(made.lane);
        if !vanished.is_empty() {
            unsure = unsure | (vanished - zeros(left) - zeros(right));
        }
    }
    Some(unsure)
}

fn division(
    operator: Operator,
    left: &Lane,
    right: &Lane,
    scales: (u8, u8),
    gives_float: bool,
    made: &mut Made,
) -> Option<Mask> {
    let scale = scales.0.max(scales.1);
    // What brings a side to the scale of the other, if it is still small then.
    let factor = |lane: &Lane, own: u8| {
        let factor = i64::try_from(power_of_ten(scale - own)).ok()?;
        let size = lane.min.checked_abs()?.max(lane.max.checked_abs()?).max(1);
        (size.checked_mul(factor)? < SMALL).then_some(factor as f64)
    };
    let factors = (factor(left, scales.0)?, factor(right, scales.1)?);
    // Rows that divide by zero get some code, and are then worked out one by one.
    let nonzero = |divisor: i64| to_float(divisor | i64::from(divisor == 0));
    let quotient = |left: i64, right: i64| to_integer((to_float(left) / nonzero(right)).trunc());
    match operator {
        _ if gives_float => binary(left, right, made, |left, right| {
            float_to_code(to_float(left) * factors.0 / (nonzero(right) * factors.1))
        }),
        Operator::Divide => binary(left, right, made, quotient),
        _ => binary(left, right, made, |left, right| left.wrapping_sub(quotient(left, right).wrapping_mul(right))),
    }
    made.measure();
    Some(zeros(right))
}

/// No product of two 64-bit numbers has more than 38 digits.
fn wide_product(left: &Lane, right: &Lane, made: &mut Made) {
    let lows = made.lane.resize(left.codes().len());
    let highs = &mut made.extra.highs;
    highs.extend(lows.iter_mut().zip(left.codes()).zip(right.codes()).map(|((low, &left), &right)| {
        let halves = split_halves(i128::from(left) * i128::from(right));
        *low = halves.1;
        halves.0
    }));
    if crate::kernels::bounds(highs) == (0, 0) {
        highs.clear();
    }
}

/// Rounds decimals of one `scale` to so many `places`, and gives them the `new_scale`.
fn rescale(from: &Lane, scale: u8, places: i64, rounding: Rounding, new_scale: u8, made: &mut Made) -> Option<()> {
    let places = places.min(scale.into());
    let power = |scale: u8| 10i64.checked_pow(i64::from(scale).checked_sub(places)?.try_into().ok()?);
    let (step, factor) = (power(scale)?, power(new_scale)?);
    if step == 1 {
        unary(from, made, |units| units.wrapping_mul(factor));
        return Some(());
    }
    if !is_small(from) || step >= SMALL {
        return None;
    }
    let step = step as f64;
    let steps = |whole: f64| to_integer(whole).wrapping_mul(factor);
    match rounding {
        Rounding::Nearest => unary(from, made, |units| {
            steps(((to_float(units) + (step / 2.0).copysign(to_float(units))) / step).trunc())
        }),
        Rounding::TowardZero => unary(from, made, |units| steps((to_float(units) / step).trunc())),
        Rounding::Down => unary(from, made, |units| steps((to_float(units) / step).floor())),
        Rounding::Up => unary(from, made, |units| steps((to_float(units) / step).ceil())),
    }
    Some(())
}

fn cast(call: &Call, from: &Lane, made: &mut Made) -> Option<()> {
    /// Greater powers of ten are not exact as floats.
    const MOST_EXACT_SCALE: u8 = 22;
    let (had, has) = (call.arguments[0].of, call.of);
    match (had, has) {
        (UInt64, Float64) => unary(from, made, |code| float_to_code(had.to_float(code))),
        (UInt64, _) | (_, UInt64) if had != Float64 && had.scale() == has.scale() => {
            unary(from, made, |code| code ^ i64::MIN)
        }
        (UInt64, _) | (_, UInt64) => return None,
        (_, Float64) if is_small(from) && had.scale() <= MOST_EXACT_SCALE => {
            let one = power_of_ten(had.scale()) as f64;
            unary(from, made, |units| float_to_code(to_float(units) / one));
        }
        (_, Float64) if had.scale() == 0 => unary(from, made, |units| float_to_code(units as f64)),
        (Float64, crate::ColumnType::Int64) => unary(from, made, |code| code_to_float(code).round_ties_even() as i64),
        (Float64, _) | (_, Float64) => return None,
        _ => rescale(from, had.scale(), has.scale().into(), Rounding::Nearest, has.scale(), made)?,
    }
    Some(())
}

/// A part that counts so many steps of one length and starts again.
fn cyclic_part(part: Part, times: &Lane, made: &mut Made) -> Option<()> {
    // 1970-01-04 was a Sunday.
    let (step, steps, origin) = match part {
        Part::Epoch => {
            unary(times, made, |micros| micros);
            return Some(());
        }
        Part::DayOfWeek => (DAY, 7, 3 * DAY),
        Part::IsoDayOfWeek => (DAY, 7, 4 * DAY),
        Part::Hour => (HOUR, 24, 0),
        Part::Minute => (MINUTE, 60, 0),
        _ => (1, MINUTE, 0),
    };
    let start = times.min.checked_sub(times.min.checked_sub(origin)?.rem_euclid(step * steps))?;
    let (first, _) = part.cycle()?;
    if times.max.checked_sub(start)? >= SMALL {
        unary(times, made, |time| part.of_reading(time));
        return Some(());
    }
    let (step, steps) = (step as f64, steps as f64);
    unary(times, made, |time| {
        let count = (to_float(time.wrapping_sub(start)) / step).floor();
        to_integer(count - (count / steps).floor() * steps) + first
    });
    Some(())
}
