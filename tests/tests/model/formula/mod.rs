//! Computed fields, and their value for one row, by PostgreSQL's meaning and the types of `docs/expressions.md`.

mod casts;
mod drawing;
mod numbers;
mod texts;

use std::borrow::Cow;
use std::rc::Rc;

use furldb::{ColumnType, Expr, Grain, Part, Value, lit, when};

use self::casts::cast;
use self::numbers::{Operator, Rounding};
use self::texts::Pattern;
use crate::calendar::{self, Bucket};
use crate::condition::Condition;
use crate::failure::{Failed, Outcome, Risk};
use crate::field::{Field, Row};
use crate::json;
use crate::values::{canonical, compare};

#[derive(Clone, Debug)]
pub enum Formula {
    Constant(Value),
    Call(Function, Vec<Rc<Field>>),
    /// The branches, and the value of other rows.
    Case(Vec<(Condition, Rc<Field>)>, Option<Rc<Field>>),
    /// True, false or NULL.
    Truth(Condition),
}

#[derive(Clone, Copy, Debug)]
pub enum Function {
    Arithmetic(Operator),
    Negate,
    Abs,
    Round(Rounding),
    RoundTo(i32),
    WidthBucket,
    Cast,
    Coalesce,
    NullIf,
    Least,
    Greatest,
    /// Like a bucket, of a time and perhaps a zone.
    Part(Part),
    Bucket(Grain),
    Lower,
    Upper,
    Length,
    Substr,
    SplitPart,
    Concat,
    Extract(Pattern),
    Json(json::Operator),
}

impl Formula {
    /// The fields directly inside it.
    pub fn parts(&self) -> Vec<Rc<Field>> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::Call(_, arguments) => arguments.clone(),
            Self::Case(branches, otherwise) => {
                let of_branch = |(when, then): &(Condition, Rc<Field>)| [when.columns(), vec![then.clone()]].concat();
                branches.iter().flat_map(of_branch).chain(otherwise.clone()).collect()
            }
            Self::Truth(condition) => condition.columns(),
        }
    }

    /// The same with its operands the other way round, if their order does not count.
    pub fn mirrored(&self) -> Option<Self> {
        use Function::{Arithmetic, Greatest, Least};
        match self {
            Self::Call(function @ (Arithmetic(Operator::Add | Operator::Multiply) | Least | Greatest), operands) => {
                Some(Self::Call(*function, operands.iter().rev().cloned().collect()))
            }
            _ => None,
        }
    }

    /// As the engine is given it. Its type is `of`.
    pub fn expr(&self, of: ColumnType) -> Expr {
        match self {
            Self::Constant(value) => lit(value.clone()),
            Self::Call(function, arguments) => function.expr(arguments, of),
            Self::Case(branches, otherwise) => {
                let mut case = when(branches[0].0.filter(), branches[0].1.expr());
                for (condition, then) in &branches[1..] {
                    case = case.when(condition.filter(), then.expr());
                }
                case.otherwise(otherwise.as_ref().map_or(lit(Value::Null), |otherwise| otherwise.expr()))
            }
            Self::Truth(condition) => condition.filter().into(),
        }
    }

    pub fn value(&self, of: ColumnType, row: &Row, risk: &Risk) -> Outcome<Value> {
        let as_result = |field: &Field| cast(&*field.value(row, risk)?, of);
        match self {
            Self::Constant(value) => Ok(canonical(value.clone())),
            Self::Case(branches, otherwise) => {
                for (condition, then) in branches {
                    if condition.is(true, row, risk)? {
                        return as_result(then);
                    }
                }
                otherwise.as_deref().map_or(Ok(Value::Null), as_result)
            }
            Self::Truth(condition) if condition.is(true, row, risk)? => Ok(true.into()),
            Self::Truth(condition) => Ok(condition.is(false, row, risk)?.then_some(false).into()),
            Self::Call(Function::Coalesce, arguments) => match as_result(&arguments[0])? {
                Value::Null => as_result(&arguments[1]),
                first => Ok(first),
            },
            Self::Call(function @ (Function::NullIf | Function::Least | Function::Greatest), arguments) => {
                Ok(function.choose(as_result(&arguments[0])?, as_result(&arguments[1])?))
            }
            Self::Call(function, arguments) => {
                let mut values = Vec::new();
                for argument in arguments {
                    let value = argument.value(row, risk)?;
                    values.push(if function.aligns(of) { cast(&value, of)? } else { Cow::into_owned(value) });
                }
                if values.contains(&Value::Null) { Ok(Value::Null) } else { function.apply(&values, of).map(canonical) }
            }
        }
    }
}

impl Function {
    fn expr(self, arguments: &[Rc<Field>], of: ColumnType) -> Expr {
        let first = arguments[0].expr();
        let at = |place: usize| arguments[place].expr();
        match self {
            Self::Arithmetic(Operator::Add) => first + at(1),
            Self::Arithmetic(Operator::Subtract) => first - at(1),
            Self::Arithmetic(Operator::Multiply) => first * at(1),
            Self::Arithmetic(Operator::Divide) => first / at(1),
            Self::Arithmetic(Operator::Modulo) => first % at(1),
            Self::Negate => -first,
            Self::Abs => first.abs(),
            Self::Round(Rounding::Down) => first.floor(),
            Self::Round(Rounding::Up) => first.ceil(),
            Self::Round(Rounding::Nearest) => first.round(),
            Self::RoundTo(places) => first.round_to(places),
            Self::WidthBucket => first.width_bucket(at(1), at(2), at(3)),
            Self::Cast => first.cast(of),
            Self::Coalesce => first.coalesce(at(1)),
            Self::NullIf => first.nullif(at(1)),
            Self::Least => first.least(at(1)),
            Self::Greatest => first.greatest(at(1)),
            Self::Part(part) if arguments.len() == 1 => first.part(part),
            Self::Part(part) => first.part_in(part, at(1)),
            Self::Bucket(grain) if arguments.len() == 1 => first.bucket(grain),
            Self::Bucket(grain) => first.bucket_in(grain, at(1)),
            Self::Lower => first.lower(),
            Self::Upper => first.upper(),
            Self::Length => first.length(),
            Self::Substr => first.substr(at(1), at(2)),
            Self::SplitPart => first.split_part(at(1), at(2)),
            Self::Concat => first.concat(at(1)),
            Self::Extract(pattern) => first.extract(pattern.expression),
            Self::Json(operator) => operator.expr(first, arguments.get(1).map(|other| other.expr())),
        }
    }

    /// Whether its arguments are first brought to the type of its result.
    fn aligns(self, of: ColumnType) -> bool {
        match self {
            Self::Arithmetic(Operator::Divide) => false,
            Self::Arithmetic(Operator::Multiply) => of == ColumnType::Float64,
            Self::Arithmetic(_) | Self::Concat => true,
            _ => false,
        }
    }

    fn choose(self, first: Value, second: Value) -> Value {
        match (self, &first, &second) {
            (_, _, Value::Null) | (Self::NullIf, Value::Null, _) => first,
            (_, Value::Null, _) => second,
            (Self::NullIf, ..) if compare(&first, &second).is_eq() => Value::Null,
            (Self::Least, ..) if compare(&first, &second).is_gt() => second,
            (Self::Greatest, ..) if compare(&first, &second).is_lt() => second,
            _ => first,
        }
    }

    /// None of `values` is NULL.
    fn apply(self, values: &[Value], of: ColumnType) -> Outcome<Value> {
        use Value::{Bytes, Int64, String, Timestamp};
        let zone = || match values.get(1) {
            Some(String(name)) if name != "UTC" => calendar::known_zone(name).map(Some).ok_or(Failed),
            _ => Ok(None),
        };
        Ok(match (self, values) {
            (Self::Arithmetic(operator), [left, right]) => operator.apply(left, right, of)?,
            (Self::Negate, [number]) => numbers::negated(number, of)?,
            (Self::Abs, [number]) if compare(number, &Int64(0)).is_lt() => numbers::negated(number, of)?,
            (Self::Abs, [number]) => number.clone(),
            (Self::Round(rounding), [number]) => numbers::rounded(number, 0, rounding, of)?,
            (Self::RoundTo(places), [number]) => numbers::rounded(number, places, Rounding::Nearest, of)?,
            (Self::WidthBucket, [number, start, end, Int64(count)]) => {
                Int64(numbers::width_bucket([number, start, end], *count)?)
            }
            (Self::Cast, [value]) => cast(value, of)?,
            (Self::Part(part), [Timestamp(time), ..]) => calendar::part_of(*time, part, zone()?),
            (Self::Bucket(grain), [Timestamp(time), ..]) => Timestamp(Bucket { grain, zone: zone()? }.floor(*time)),
            (Self::Lower, [String(text)]) => String(text.chars().flat_map(char::to_lowercase).collect()),
            (Self::Upper, [String(text)]) => String(text.chars().flat_map(char::to_uppercase).collect()),
            (Self::Length, [String(text)]) => Int64(text.chars().count() as i64),
            (Self::Substr, [String(text), Int64(start), Int64(length)]) => texts::substr(text, *start, *length)?.into(),
            (Self::SplitPart, [String(text), String(separator), Int64(place)]) => {
                texts::split_part(text, separator, *place)?.into()
            }
            (Self::Concat, [String(left), String(right)]) => String(format!("{left}{right}")),
            (Self::Concat, [Bytes(left), Bytes(right)]) => Bytes([&left[..], right].concat()),
            (Self::Extract(pattern), [String(text)]) => (pattern.find)(text).into(),
            (Self::Json(operator), [String(text), other @ ..]) => operator.apply(text, other.first()),
            _ => unreachable!("{self:?} is not drawn for {values:?}"),
        })
    }
}
