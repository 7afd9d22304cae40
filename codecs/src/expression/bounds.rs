//! What an expression can give, from what its arguments can.
//!
//! With the bounds of types this tells which expressions need 128 bits or can fail at all. With those of a segment it sizes
//! arrays of groups, with those of a block it skips the block, and with those of a lane it proves checks needless.

use std::ops::RangeInclusive;

use super::{Call, Function, Operation, Scalar, ZoneFunction, cast, join_halves, split_halves};
use crate::ColumnType::{self, Float64};
use crate::calendar::{self, Buckets};
use crate::number::{Operator, power_of_ten};
use crate::value::{code_to_float, float_to_code};

/// The least and the greatest of some codes.
type Ends = (i128, i128);

/// What some rows may have. None of it need be tight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    /// The least and greatest code; `None` if no row has a value. For texts these are ordinals, or mean nothing.
    pub codes: Option<Ends>,
    /// Whether a row may be NULL.
    pub nullable: bool,
    /// Whether a row may fail.
    pub fallible: bool,
}

impl Bounds {
    /// Of no rows.
    pub(crate) const NONE: Self = Self { codes: None, nullable: false, fallible: false };

    /// Every code of a type.
    pub(crate) fn codes_of(of: ColumnType) -> RangeInclusive<i128> {
        match of {
            ColumnType::Boolean => 0..=1,
            ColumnType::Decimal { precision, .. } => 1 - power_of_ten(precision)..=power_of_ten(precision) - 1,
            _ => i64::MIN.into()..=i64::MAX.into(),
        }
    }

    /// Of a column, or of a part of one.
    #[inline]
    pub fn of_codes(codes: Option<(i64, i64)>, nullable: bool) -> Self {
        Self { codes: codes.map(|(min, max)| (min.into(), max.into())), nullable, fallible: false }
    }

    pub(crate) fn of_literal(value: &Scalar) -> Self {
        let nullable = *value == Scalar::Null;
        Self { codes: (!nullable).then(|| (value.code(), value.code())), nullable, fallible: false }
    }

    /// Whether a code may pass 64 bits.
    #[inline]
    pub fn is_wide(&self) -> bool {
        self.codes.is_some_and(|(min, max)| min < i64::MIN.into() || max > i64::MAX.into())
    }

    /// The codes, cut to 64 bits.
    #[inline]
    pub fn narrow_codes(&self) -> Option<(i64, i64)> {
        let narrow = |code: i128| code.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        self.codes.map(|(min, max)| (narrow(min), narrow(max)))
    }

    /// Of the rows of both.
    pub fn union(self, other: Self) -> Self {
        let codes = match (self.codes, other.codes) {
            (Some(one), Some(other)) => Some((one.0.min(other.0), one.1.max(other.1))),
            (one, other) => one.or(other),
        };
        Self { codes, nullable: self.nullable || other.nullable, fallible: self.fallible || other.fallible }
    }
}

/// What a function gives for arguments that are not NULL.
struct Reach {
    /// `None` for any code of its type.
    ends: Option<Ends>,
    can_fail: bool,
}

impl Reach {
    const ANY: Self = Self { ends: None, can_fail: false };
    const UNKNOWN: Self = Self { ends: None, can_fail: true };

    fn between(min: i128, max: i128) -> Self {
        Self { ends: Some((min, max)), can_fail: false }
    }

    /// From the least to the greatest of `codes`. Nothing is known if one of them is missing.
    fn spanning(codes: impl IntoIterator<Item = Option<i128>>) -> Self {
        let mut ends = (i128::MAX, i128::MIN);
        for code in codes {
            let Some(code) = code else { return Self::UNKNOWN };
            ends = (ends.0.min(code), ends.1.max(code));
        }
        Self::between(ends.0, ends.1)
    }

    fn failing_if(self, can_fail: bool) -> Self {
        Self { can_fail: self.can_fail || can_fail, ..self }
    }
}

fn corners<T: Copy>(left: (T, T), right: (T, T)) -> [(T, T); 4] {
    [(left.0, right.0), (left.0, right.1), (left.1, right.0), (left.1, right.1)]
}

fn has_zero(ends: Ends) -> bool {
    (ends.0..=ends.1).contains(&0)
}

/// The operands of `+`, `-`, `/` and `%` have one scale.
fn exact_arithmetic(operator: Operator, left: Ends, right: Ends) -> Reach {
    let at_corners = |compute: fn(i128, i128) -> Option<i128>| {
        Reach::spanning(corners(left, right).map(|(left, right)| compute(left, right)))
    };
    let size = |ends: Ends| ends.0.saturating_abs().max(ends.1.saturating_abs());
    match operator {
        Operator::Add => at_corners(i128::checked_add),
        Operator::Subtract => at_corners(i128::checked_sub),
        Operator::Multiply => at_corners(crate::number::multiply),
        Operator::Divide if has_zero(right) => Reach::between(-size(left), size(left)).failing_if(true),
        Operator::Divide => at_corners(i128::checked_div),
        Operator::Modulo => {
            let most = (size(right) - 1).max(0);
            Reach::between(left.0.clamp(-most, 0), left.1.clamp(0, most)).failing_if(has_zero(right))
        }
    }
}

fn float_arithmetic(operator: Operator, left: Ends, right: Ends) -> Reach {
    let floats = |ends: Ends| (code_to_float(ends.0 as i64), code_to_float(ends.1 as i64));
    let is_never_small = |ends: Ends| floats(ends).0 >= 1.0 || floats(ends).1 <= -1.0;
    if operator == Operator::Modulo || (operator == Operator::Divide && has_zero(right)) {
        return Reach::UNKNOWN;
    }
    let can_underflow = match operator {
        Operator::Multiply => !is_never_small(left) && !is_never_small(right),
        _ => operator == Operator::Divide,
    };
    let finite = |(left, right): (f64, f64)| {
        let result = operator.on_floats(left, right).ok()?;
        (left.is_finite() && right.is_finite()).then(|| float_to_code(result).into())
    };
    Reach::spanning(corners(floats(left), floats(right)).map(finite)).failing_if(can_underflow)
}

impl Call {
    /// What it can give, if its arguments keep to these bounds.
    pub(crate) fn bounds(&self, arguments: &[Bounds]) -> Bounds {
        let all = arguments.iter().copied().fold(Bounds::NONE, Bounds::union);
        if !self.is_strict() {
            return self.bounds_of_choice(arguments, all);
        }
        let mut ends = [(0, 0); 4];
        for (ends, argument) in ends.iter_mut().zip(arguments) {
            let Some(codes) = argument.codes else { return Bounds { codes: None, ..all } };
            *ends = codes;
        }
        let reach = self.reach(&ends[..arguments.len()]);
        let (least, greatest) = Bounds::codes_of(self.of).into_inner();
        let (min, max) = reach.ends.unwrap_or((least, greatest));
        Bounds {
            codes: Some((min.clamp(least, greatest), max.clamp(least, greatest))),
            nullable: all.nullable || self.can_find_nothing(),
            fallible: all.fallible || reach.can_fail || min < least || max > greatest,
        }
    }

    fn bounds_of_choice(&self, arguments: &[Bounds], all: Bounds) -> Bounds {
        let first = arguments[0];
        let are_all_nullable = arguments.iter().all(|argument| argument.nullable);
        let always_there =
            || arguments.iter().filter(|argument| !argument.nullable).filter_map(|argument| argument.codes);
        let cannot_be_stored = first.fallible || self.arguments[0].of.is_text();
        match self.function {
            Function::Public(Operation::Least) => {
                let cap = |(min, max): Ends| (min, always_there().fold(max, |max, other| max.min(other.1)));
                Bounds { codes: all.codes.map(cap), nullable: are_all_nullable, ..all }
            }
            Function::Public(Operation::Greatest) => {
                let cap = |(min, max): Ends| (always_there().fold(min, |min, other| min.max(other.0)), max);
                Bounds { codes: all.codes.map(cap), nullable: are_all_nullable, ..all }
            }
            Function::Public(Operation::Coalesce) => Bounds { nullable: are_all_nullable, ..all },
            Function::Public(Operation::NullIf) => Bounds { codes: first.codes, nullable: true, ..all },
            Function::Find(_) if let Some(mapping) = self.mapping() => {
                Bounds { fallible: all.fallible, ..Bounds::of_codes(mapping.ends, true) }
            }
            Function::Try => Bounds { nullable: first.nullable || cannot_be_stored, fallible: false, ..first },
            Function::MarkOf => Bounds::of_codes(cannot_be_stored.then_some((1, 3)), true),
            Function::Unless => Bounds { fallible: all.fallible || first.codes.is_some(), ..arguments[1] },
            _ => all,
        }
    }

    fn reach(&self, ends: &[Ends]) -> Reach {
        let (min, max) = ends[0];
        let from = self.arguments[0].of;
        // For a function that never falls as its first argument rises, and whose other arguments are constants.
        let rising = || {
            let at = |code: i128| {
                let outcome = self.apply(&|at| Ok(Scalar::Code(if at == 0 { code } else { ends[at].0 })));
                outcome.ok().map(|value| value.code())
            };
            Reach::spanning([at(min), at(max)])
        };
        let is_finite = || from != Float64 || [min, max].iter().all(|&code| code_to_float(code as i64).is_finite());
        let operation = match self.function {
            Function::Public(operation) => operation,
            Function::Document | Function::OfField(_) | Function::TextOf(_) => return Reach::ANY,
            Function::Low if split_halves(min).0 != split_halves(max).0 => return Reach::ANY,
            Function::Join => {
                let (lows, highs) = (ends[1], ends[0]);
                let joined = [join_halves(highs.0 as i64, lows.0 as i64), join_halves(highs.1 as i64, lows.1 as i64)];
                return Reach::spanning(joined.map(Some));
            }
            _ => return rising(),
        };
        match operation {
            Operation::Arithmetic(operator) if from == Float64 => float_arithmetic(operator, ends[0], ends[1]),
            Operation::Arithmetic(_) if self.of == Float64 => Reach::ANY.failing_if(has_zero(ends[1])),
            Operation::Arithmetic(operator) => exact_arithmetic(operator, ends[0], ends[1]),
            Operation::Negate | Operation::Abs if from == Float64 => Reach::ANY,
            Operation::Negate => Reach::between(-max, -min),
            Operation::Abs => Reach::between(min.max(-max).max(0), max.max(-min)),
            Operation::Round(_) if from == Float64 && (ends.len() > 1 || !is_finite()) => Reach::ANY,
            Operation::Round(_) => rising(),
            Operation::WidthBucket => {
                let has_fixed_buckets = ends[1..].iter().all(|(min, max)| min == max);
                let is_safe = has_fixed_buckets && from == Float64 && is_finite() && !rising().can_fail;
                Reach::between(0, ends[3].1.clamp(0, i32::MAX.into()) + 1).failing_if(!is_safe)
            }
            Operation::Cast(ColumnType::String) => Reach::ANY,
            Operation::Cast(to) if from.is_text() || to.is_text() => Reach::ANY.failing_if(from.is_text()),
            Operation::Cast(_) if !is_finite() => Reach::UNKNOWN,
            // Where one end has no room, the other still bounds the result.
            Operation::Cast(to) if from != Float64 && to != Float64 && from.scale() == to.scale() => {
                let shift = cast::code_offset(from) - cast::code_offset(to);
                Reach::between(min.saturating_add(shift), max.saturating_add(shift))
            }
            Operation::Cast(_) => rising(),
            Operation::FitBits(bits) => {
                let (least, greatest) = (-1 << (bits - 1), (1 << (bits - 1)) - 1);
                Reach::between(min.clamp(least, greatest), max.clamp(least, greatest))
                    .failing_if(min < least || max > greatest)
            }
            Operation::Compare if from.is_text() || from != self.arguments[1].of => Reach::between(-1, 1),
            Operation::Compare => Reach::between(min.cmp(&ends[1].1) as i128, max.cmp(&ends[1].0) as i128),
            Operation::Part(part) => {
                let steps = part.grain().and_then(|grain| Buckets::new(grain, None).ok());
                let is_one_step = steps.is_some_and(|steps| steps.floor(min as i64) == steps.floor(max as i64));
                match part.cycle() {
                    Some((least, greatest)) if !is_one_step => Reach::between(least.into(), greatest.into()),
                    _ => rising(),
                }
            }
            Operation::Bucket(_) if matches!(self.zone_function(), Some(ZoneFunction::Bucket(_))) => rising(),
            Operation::Bucket(_) => Reach::UNKNOWN,
            Operation::WallClock => {
                let times = Bounds::codes_of(from);
                let reach = i128::from(calendar::REACH);
                Reach::between((min - reach).max(*times.start()), (max + reach).min(*times.end()))
                    .failing_if(self.zone_function().is_none())
            }
            Operation::Length => Reach::between(0, i32::MAX.into()),
            Operation::Substring => Reach::ANY.failing_if(ends.get(2).is_some_and(|lengths| lengths.0 < 0)),
            Operation::SplitPart => Reach::ANY.failing_if(has_zero(ends[2])),
            _ => Reach::ANY,
        }
    }
}
