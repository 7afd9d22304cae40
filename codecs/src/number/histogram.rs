//! `width_bucket`: which of `count` equal parts of a range a number is in, from 1. Before the range's start it is 0, and
//! from its end on `count + 1`. The range may descend.

use super::{Decimal, Failure, Operator};

fn check(count: i64, has_width: bool) -> Result<(), Failure> {
    if !(1..i32::MAX.into()).contains(&count) {
        return Err(Failure::invalid(format!("width_bucket takes from 1 to 2147483646 buckets, not {count}")));
    }
    if !has_width {
        return Err(Failure::invalid("the bounds of width_bucket must differ"));
    }
    Ok(())
}

/// The bucket of a float.
#[inline]
pub fn width_bucket_of_floats(number: f64, start: f64, end: f64, count: i64) -> Result<i64, Failure> {
    check(count, start != end)?;
    if number.is_nan() || !start.is_finite() || !end.is_finite() {
        return Err(Failure::invalid("width_bucket takes no NaN, and its bounds must be finite"));
    }
    let (number, start, end) = if start < end { (number, start, end) } else { (-number, -start, -end) };
    if number < start || number >= end {
        return Ok(if number < start { 0 } else { count + 1 });
    }
    let stretched = count as f64 * (number - start);
    let place = if stretched.is_finite() && (end - start).is_finite() {
        stretched / (end - start)
    } else {
        (number / 2.0 - start / 2.0) / (end / 2.0 - start / 2.0) * count as f64
    };
    Ok(((place + 1.0) as i64).min(count))
}

/// The bucket of a decimal, exactly.
pub fn width_bucket_of_decimals(number: Decimal, start: Decimal, end: Decimal, count: i64) -> Result<i64, Failure> {
    let direction = end.compare(start);
    check(count, direction.is_ne())?;
    if number.compare(start) == direction.reverse() {
        return Ok(0);
    }
    if number.compare(end) != direction.reverse() {
        return Ok(count + 1);
    }
    let from_start = |other: Decimal| {
        Ok(Decimal { units: Operator::Subtract.on_decimals(other, start)?, scale: other.scale.max(start.scale) })
    };
    let offset: Decimal = from_start(number)?;
    let stretched = Operator::Multiply.on_decimals(offset, Decimal { units: count.into(), scale: 0 })?;
    Ok(Operator::Divide.on_decimals(Decimal { units: stretched, ..offset }, from_start(end)?)? as i64 + 1)
}
