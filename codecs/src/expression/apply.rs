//! What each function gives for one row. This is their meaning: the kernels of scans are only quicker ways to it.

use std::borrow::Cow;

use super::{Call, Expression, Function, Operation, Outcome, Prepared, Scalar, ZoneFunction};
use super::{cast, join_halves, json, split_halves};
use crate::ColumnType::{Float64, Int64};
use crate::dictionary::MAX_VALUE_BYTES;
use crate::number::{self, Failure, Operator, Rounding};
use crate::text;

/// The most arguments of a function that is NULL where one of them is.
const MOST_STRICT_ARGUMENTS: usize = 4;

impl Expression {
    /// The outcome for a row in which column `n` has `inputs[n]`. The expression is made of calls, columns and constants.
    pub(crate) fn evaluate<'a>(&'a self, inputs: &'a [Outcome]) -> Outcome<'a> {
        match self {
            Self::Column(column) => inputs[column.0 as usize].as_ref().map(Scalar::borrowed).map_err(Failure::clone),
            Self::Literal(value) => Ok(value.borrowed()),
            Self::Call(call) => call.apply(&|at| call.arguments[at].expression.evaluate(inputs)),
            Self::Case(_) | Self::Kept(..) => Err(Failure::invalid("a condition cannot be tested on a single row")),
        }
    }
}

fn storable(value: Scalar) -> Outcome {
    match value.bytes().len() {
        ..=MAX_VALUE_BYTES => Ok(value),
        bytes => Err(Failure::out_of_range(format_args!("a text of {bytes} bytes"), "a rollup")),
    }
}

impl Call {
    /// The outcome for one row. `argument` is asked only for those that are needed.
    pub(crate) fn apply<'a>(&self, argument: &dyn Fn(usize) -> Outcome<'a>) -> Outcome<'a> {
        let count = self.arguments.len();
        let mut known = (0..count).map(argument).filter(|outcome| *outcome != Ok(Scalar::Null));
        let mut extreme = |better: fn(Scalar<'a>, Scalar<'a>) -> Scalar<'a>| {
            known
                .try_fold(Scalar::Null, |best, next| Ok(if best == Scalar::Null { next? } else { better(best, next?) }))
        };
        match self.function {
            Function::Public(Operation::Least) => extreme(Scalar::min),
            Function::Public(Operation::Greatest) => extreme(Scalar::max),
            Function::Public(Operation::Coalesce) => known.next().unwrap_or(Ok(Scalar::Null)),
            Function::Public(Operation::NullIf) => {
                let value = argument(0)?;
                Ok(if value == argument(1)? { Scalar::Null } else { value })
            }
            Function::Find(_) if let Some(mapping) = self.mapping() => mapping.find((0..count).map(argument)),
            Function::Choose => argument((argument(0)?.code() as usize + 1).min(count - 1)),
            Function::Try => Ok(argument(0).and_then(storable).unwrap_or(Scalar::Null)),
            Function::MarkOf => {
                let failure = argument(0).and_then(storable).err();
                Ok(failure.map_or(Scalar::Null, |failure| Scalar::Code(failure.mark().into())))
            }
            Function::Unless => match argument(0)? {
                Scalar::Null => argument(1),
                mark => Err(Failure::from_mark(mark.integer())),
            },
            _ => {
                let mut values = [const { Scalar::Null }; MOST_STRICT_ARGUMENTS];
                for (at, value) in values.iter_mut().enumerate().take(count) {
                    *value = argument(at)?;
                }
                if values[..count].contains(&Scalar::Null) { Ok(Scalar::Null) } else { self.apply_to_values(values) }
            }
        }
    }

    /// Whether it is NULL where an argument is, and fails where one does.
    pub fn is_strict(&self) -> bool {
        use Operation::{Coalesce, Greatest, Least, NullIf};
        match self.function {
            Function::Public(operation) => !matches!(operation, Coalesce | Greatest | Least | NullIf),
            Function::High | Function::Low | Function::Join | Function::Saturate => true,
            Function::Document | Function::OfField(_) | Function::TextOf(_) => true,
            Function::Choose | Function::Try | Function::MarkOf | Function::Unless | Function::Find(_) => false,
        }
    }

    /// Only the `values` past the last argument are NULL.
    fn apply_to_values<'a>(&self, values: [Scalar<'a>; MOST_STRICT_ARGUMENTS]) -> Outcome<'a> {
        let integer = |number: i64| Scalar::Code(number.into());
        let [first, second, third, fourth] = values;
        let operation = match self.function {
            Function::Public(operation) => operation,
            Function::Document => return Ok(first),
            Function::OfField(kind) => return Ok(json::text_of_field(kind, &first)),
            Function::TextOf(_) if let Some(mapping) = self.mapping() => return Ok(mapping.text(first.integer())),
            Function::High => return Ok(integer(split_halves(first.code()).0)),
            Function::Low => return Ok(integer(split_halves(first.code()).1)),
            Function::Join => return Ok(Scalar::Code(join_halves(first.integer(), second.integer()))),
            _ => return Ok(Scalar::Code(first.code().clamp(i64::MIN.into(), i64::MAX.into()))),
        };
        let from = self.arguments[0].of;
        let decimal = |value: &Scalar, at: usize| value.decimal(self.arguments[at].of);
        let given = |value: &Scalar| (*value != Scalar::Null).then(|| value.integer());
        Ok(match operation {
            Operation::Arithmetic(operator) => match (from, self.of) {
                (Float64, _) => Scalar::of_float(operator.on_floats(first.float(), second.float())?),
                (_, Float64) => Scalar::of_float(decimal(&first, 0).over(decimal(&second, 1))?),
                (_, Int64) => integer(operator.on_integers(first.integer(), second.integer())?),
                _ => Scalar::Code(operator.on_decimals(decimal(&first, 0), decimal(&second, 1))?),
            },
            Operation::Negate if from == Float64 => Scalar::of_float(-first.float()),
            Operation::Abs if from == Float64 => Scalar::of_float(first.float().abs()),
            Operation::Abs if first.code() >= 0 => first,
            Operation::Negate | Operation::Abs if from == Int64 => {
                integer(Operator::Subtract.on_integers(0, first.integer())?)
            }
            Operation::Negate | Operation::Abs => Scalar::Code(-first.code()),
            Operation::Round(rounding) => self.round(&first, given(&second), rounding)?,
            Operation::WidthBucket if from == Float64 => {
                integer(number::width_bucket_of_floats(first.float(), second.float(), third.float(), fourth.integer())?)
            }
            Operation::WidthBucket => {
                let (start, end) = (decimal(&second, 1), decimal(&third, 2));
                integer(number::width_bucket_of_decimals(decimal(&first, 0), start, end, fourth.integer())?)
            }
            Operation::Cast(to) => cast::cast(&first, from, to)?,
            Operation::FitBits(bits) if matches!(first.code() >> (bits - 1), -1 | 0) => first,
            Operation::FitBits(bits) => {
                let room = match bits {
                    16 => "SMALLINT",
                    32 => "INTEGER",
                    64 => "this metric, which takes decimals of up to 18 digits",
                    _ => "its type",
                };
                return Err(Failure::out_of_range(decimal(&first, 0), room));
            }
            Operation::Shorten => Scalar::of_float(number::shortened(first.float(), f64::DIGITS)),
            Operation::Compare if from == self.arguments[1].of => integer(first.cmp(&second) as i64),
            Operation::Compare => integer(decimal(&first, 0).compare(decimal(&second, 1)) as i64),
            Operation::Part(part) => integer(part.of_reading(first.integer())),
            Operation::Bucket(_) | Operation::WallClock => integer(match self.zone_function() {
                Some(function) => function.at(first.integer()),
                None => ZoneFunction::new(operation, second.bytes())?.at(first.integer()),
            }),
            Operation::Lower => Scalar::of_string(first.text()?.to_lowercase()),
            Operation::Upper => Scalar::of_string(first.text()?.to_uppercase()),
            Operation::Length if first.bytes().is_ascii() => integer(first.bytes().len() as i64),
            Operation::Length => integer(first.text()?.chars().count() as i64),
            Operation::Substring => {
                let bytes = text::substring(first.text()?, second.integer(), given(&third))?;
                first.slice(bytes)
            }
            Operation::SplitPart => {
                let bytes = text::split_part(first.text()?, second.text()?, third.integer())?;
                first.slice(bytes)
            }
            Operation::Concat => Scalar::Text([first.bytes(), second.bytes()].concat().into()),
            Operation::MatchedPart => match &self.prepared.0 {
                Prepared::Pattern(pattern) if let Some(bytes) = pattern.matched_part(first.text()?) => {
                    first.slice(bytes)
                }
                _ => Scalar::Null,
            },
            Operation::Json(operation) => match first {
                Scalar::Text(Cow::Borrowed(value)) => operation.apply(value, &second),
                value => operation.apply(value.bytes(), &second).into_owned(),
            },
            Operation::Coalesce | Operation::NullIf | Operation::Least | Operation::Greatest => first,
        })
    }

    fn round(&self, value: &Scalar, places: Option<i64>, rounding: Rounding) -> Outcome<'static> {
        if self.of == Float64 {
            return Ok(Scalar::of_float(number::round_float(value.float(), places, rounding)));
        }
        let number = value.decimal(self.arguments[0].of);
        let units = number.rounded_to(places.unwrap_or(0), rounding, self.of.scale());
        units.map(Scalar::Code).ok_or_else(|| Failure::out_of_range(number, self.of.sql_name()))
    }
}
