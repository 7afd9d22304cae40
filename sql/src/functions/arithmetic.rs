//! `+`, `-`, `*`, `/` and `%`. A result that does not fit is an error, and so is a division by zero.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Float64Array, Int64Array};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::error::Result;
use datafusion::logical_expr::Operator::{self, Divide, Minus, Modulo, Multiply, Plus};
use datafusion::logical_expr::ScalarFunctionArgs;
use furldb::plumbing::parts::number::{self, Failure};

use super::cast::{Exact, as_type, convert};
use super::scalar::{Scalar, argument, each_value, null_rows};
use super::{canonical, time_arithmetic};
use crate::error::failed;
use crate::value::decimal::MOST_DIGITS;
use crate::value::types::{Digits, Kind, common_type, unpacked};

/// The types of one use of an operator.
pub(super) struct Typing {
    pub left: DataType,
    pub right: DataType,
    pub result: DataType,
}

macro_rules! operators {
    ($($operator:ident $name:literal),+) => {
        pub(super) static OPERATORS: [(Operator, Scalar); 5] = [$((
            $operator,
            Scalar {
                name: $name,
                usage: "",
                coerce: |types| typing($operator, types).map(|typing| vec![typing.left, typing.right]),
                returns: |types| typing($operator, types).map_or(DataType::Null, |typing| typing.result),
                run: |call| run($operator, &call),
            },
        )),+];
    };
}

operators!(Plus "furl_add", Minus "furl_subtract", Multiply "furl_multiply", Divide "furl_divide", Modulo "furl_modulo");

pub(crate) fn function_of(operator: Operator) -> Option<&'static Scalar> {
    OPERATORS.iter().find(|(known, _)| *known == operator).map(|(_, function)| function)
}

pub(crate) fn operator_of(name: &str) -> Option<Operator> {
    if name == super::EXACT_QUOTIENT.name {
        return Some(Divide);
    }
    OPERATORS.iter().find(|(_, function)| function.name == name).map(|(operator, _)| *operator)
}

/// The same operator in the engine, which says what it gives for one pair of numbers.
pub(crate) fn engine_operator(operator: Operator) -> Option<number::Operator> {
    Some(match operator {
        Plus => number::Operator::Add,
        Minus => number::Operator::Subtract,
        Multiply => number::Operator::Multiply,
        Divide => number::Operator::Divide,
        Modulo => number::Operator::Modulo,
        _ => return None,
    })
}

pub(super) fn typing(operator: Operator, types: &[DataType]) -> Option<Typing> {
    let (left, right) = match types {
        [DataType::Null, DataType::Null] => (&DataType::Int64, &DataType::Int64),
        [DataType::Null, number] | [number, DataType::Null] if number.is_numeric() => (number, number),
        [left, right] => (unpacked(left), unpacked(right)),
        _ => return None,
    };
    if !left.is_numeric() || !right.is_numeric() {
        return time_arithmetic::typing(operator, left, right);
    }
    let all = |of: DataType| Some(Typing { left: of.clone(), right: of.clone(), result: of });
    let (Some(one), Some(other)) = (Digits::of(left), Digits::of(right)) else {
        let are_real = [left, right].iter().all(|side| **side == DataType::Float32);
        return all(if are_real { DataType::Float32 } else { DataType::Float64 });
    };
    let are_integers = left.is_integer() && right.is_integer();
    if let Some(common) = common_type(&[left.clone(), right.clone()]).filter(|common| common.is_integer()) {
        return all(common);
    }
    let both = one.union(other);
    let result = match operator {
        Multiply => Digits { whole: one.whole + other.whole, scale: one.scale + other.scale }.decimal(),
        // A quotient has no number of digits that suits all values.
        Divide if !are_integers => DataType::Float64,
        Divide | Modulo => both.decimal(),
        _ => Digits { whole: both.whole + 1, ..both }.decimal(),
    };
    Some(Typing { left: left.clone(), right: right.clone(), result })
}

pub(super) fn run(operator: Operator, call: &ScalarFunctionArgs) -> Result<ArrayRef> {
    let left = argument(call, 0)?;
    let right = argument(call, 1)?;
    let kinds = (Kind::of(left.data_type()), Kind::of(right.data_type()));
    match (engine_operator(operator), kinds) {
        (Some(operator), (Kind::Float, Kind::Float)) => {
            let [left, right] = [left, right].map(|side| as_type::<Float64Type>(&side, &DataType::Float64));
            convert(&floats(operator, &left?, &right?, call)?, call.return_type())
        }
        (Some(operator), _) if call.return_type().is_signed_integer() && left.data_type().is_integer() => {
            let [left, right] = [left, right].map(|side| as_type::<Int64Type>(&side, &DataType::Int64));
            convert(&integers(operator, &left?, &right?, call)?, call.return_type())
        }
        (Some(operator), (one, other)) if one.is_exact() && other.is_exact() => {
            exact(operator, &Exact::of(&left)?, &Exact::of(&right)?, call)
        }
        _ => time_arithmetic::run(operator, &left, &right, call),
    }
}

pub(super) fn division_by_zero<T>() -> Result<T> {
    Err(failed(Failure::DivisionByZero))
}

/// `compute` of each pair, which also says whether its result is in doubt. The loop has no branch, so it is vectorised.
/// Only if some result is in doubt are the rows gone through again, for `check` to judge those that are not NULL.
#[inline]
fn pairwise<T: Copy>(
    left: &[T],
    right: &[T],
    call: &ScalarFunctionArgs,
    compute: impl Fn(T, T) -> (T, bool),
    check: impl Fn(T, T) -> Result<T, Failure>,
) -> Result<Vec<T>> {
    let mut has_doubt = false;
    let noting_doubt = |(&left, &right): (&T, &T)| {
        let (result, is_in_doubt) = compute(left, right);
        has_doubt |= is_in_doubt;
        result
    };
    let results: Vec<T> = left.iter().zip(right).map(noting_doubt).collect();
    if has_doubt {
        let nulls = null_rows(call);
        for row in (0..results.len()).filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))) {
            if compute(left[row], right[row]).1 {
                check(left[row], right[row]).map_err(failed)?;
            }
        }
    }
    Ok(results)
}

fn integers(
    operator: number::Operator,
    left: &Int64Array,
    right: &Int64Array,
    call: &ScalarFunctionArgs,
) -> Result<ArrayRef> {
    let check = |left, right| operator.on_integers(left, right);
    let (left, right) = (left.values(), right.values());
    let results = match operator {
        number::Operator::Add => pairwise(left, right, call, i64::overflowing_add, check),
        number::Operator::Subtract => pairwise(left, right, call, i64::overflowing_sub, check),
        number::Operator::Multiply => pairwise(left, right, call, i64::overflowing_mul, check),
        _ => pairwise(left, right, call, |left, right| check(left, right).map_or((0, true), |it| (it, false)), check),
    };
    Ok(Arc::new(Int64Array::new(results?.into(), null_rows(call))))
}

fn floats(
    operator: number::Operator,
    left: &Float64Array,
    right: &Float64Array,
    call: &ScalarFunctionArgs,
) -> Result<ArrayRef> {
    use number::Operator::{Add, Divide, Modulo, Multiply, Subtract};
    let check = |left, right| operator.on_floats(left, right);
    let sum = |result: f64| (canonical::float(result), !result.is_finite());
    let product = |result: f64, can_underflow: bool| {
        (canonical::float(result), !result.is_finite() | (can_underflow & (result == 0.0)))
    };
    let (left, right) = (left.values(), right.values());
    let results = match operator {
        Add => pairwise(left, right, call, |left, right| sum(left + right), check),
        Subtract => pairwise(left, right, call, |left, right| sum(left - right), check),
        Multiply => {
            pairwise(left, right, call, |left, right| product(left * right, (left != 0.0) & (right != 0.0)), check)
        }
        Divide => pairwise(left, right, call, |left, right| product(left / right, left != 0.0), check),
        Modulo => pairwise(left, right, call, |left, right| sum(left % right), check),
    };
    Ok(Arc::new(Float64Array::new(results?.into(), null_rows(call))))
}

/// Decimals, and integers that no one type of integer holds.
fn exact(operator: number::Operator, left: &Exact, right: &Exact, call: &ScalarFunctionArgs) -> Result<ArrayRef> {
    let of = call.return_type();
    if *of == DataType::Float64 {
        return each_value::<Float64Type>(call, |row| left.at(row).over(right.at(row)).map_err(failed));
    }
    let mut as_decimals = call.clone();
    if of.is_integer() {
        as_decimals.return_field =
            Arc::new((*call.return_field).clone().with_data_type(DataType::Decimal128(MOST_DIGITS, 0)));
    }
    let units = |row: usize| operator.on_decimals(left.at(row), right.at(row)).map_err(failed);
    convert(&each_value::<Decimal128Type>(&as_decimals, units)?, of)
}
