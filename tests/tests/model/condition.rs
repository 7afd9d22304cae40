//! Filters, and what they say of a row in SQL's three-valued logic.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::rc::Rc;

use furldb::{ColumnType, Filter, Value};

use crate::calendar::Era;
use crate::dice::Dice;
use crate::failure::{Failed, Outcome, Risk};
use crate::field::{Field, Row};
use crate::values::{canonical, compare, hashed_bytes, nearest_float};

#[derive(Clone, Debug)]
pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    Test(Rc<Field>, Test),
    /// Whether the left field lies on this `side` of the right one.
    Compare {
        left: Rc<Field>,
        right: Rc<Field>,
        side: Ordering,
        or_equal: bool,
    },
}

#[derive(Clone, Debug)]
pub enum Test {
    IsNull,
    In(Vec<Value>),
    Compare {
        side: Ordering,
        or_equal: bool,
        value: Value,
    },
    StartsWith(Value),
    Like {
        pattern: String,
        ignore_case: bool,
    },
    Matches(&'static str, fn(&str) -> bool),
    /// A caller's predicate, which no definition can hold.
    HasEvenByteSum,
}

type Expression = (&'static str, fn(&str) -> bool);

const EXPRESSIONS: [Expression; 4] = [
    ("^a.*[c7]$", |text| text.starts_with('a') && text.ends_with(['c', '7']) && !text.contains('\n')),
    ("[0-4]", |text| text.contains(['0', '1', '2', '3', '4'])),
    ("^.?$", |text| text.chars().count() <= 1),
    ("(?i)b|é", |text| text.contains(['b', 'B', 'é', 'É'])),
];

fn is_like(text: &[char], pattern: &[char]) -> bool {
    match (pattern, text) {
        ([], _) => text.is_empty(),
        (['%', rest @ ..], _) => (0..=text.len()).any(|skipped| is_like(&text[skipped..], rest)),
        (['_', rest @ ..], [_, text @ ..]) => is_like(text, rest),
        (['\\', wanted, rest @ ..] | [wanted, rest @ ..], [first, text @ ..]) => wanted == first && is_like(text, rest),
        (_, []) => false,
    }
}

fn has_even_byte_sum(value: &Value) -> bool {
    hashed_bytes(value).iter().fold(0, |parity, byte| parity ^ (byte & 1)) == 0
}

/// AND if `decisive` is false, and OR if it is true.
fn join(outcomes: impl Iterator<Item = Option<bool>>, decisive: bool) -> Option<bool> {
    let mut joined = Some(!decisive);
    for outcome in outcomes {
        match outcome {
            Some(outcome) if outcome == decisive => return Some(decisive),
            Some(_) => {}
            None => joined = None,
        }
    }
    joined
}

impl Test {
    fn outcome(&self, stored: &Value) -> Option<bool> {
        let against = |literal: &Value| (!matches!(literal, Value::Null)).then(|| compare(stored, literal));
        match (self, stored) {
            (Self::IsNull, _) => Some(matches!(stored, Value::Null)),
            (_, Value::Null) | (Self::StartsWith(Value::Null), _) => None,
            (Self::In(values), _) => join(values.iter().map(|value| against(value).map(Ordering::is_eq)), true),
            (Self::Compare { side, or_equal, value }, _) => {
                against(value).map(|order| order == *side || (*or_equal && order.is_eq()))
            }
            (Self::StartsWith(prefix), _) => Some(hashed_bytes(stored).starts_with(&hashed_bytes(prefix))),
            (Self::Like { pattern, ignore_case }, Value::String(text)) => {
                let chars = |text: &str| if *ignore_case { text.to_lowercase() } else { text.into() }.chars().collect();
                let (text, pattern): (Vec<_>, Vec<_>) = (chars(text), chars(pattern));
                Some(is_like(&text, &pattern))
            }
            (Self::Matches(_, matches), Value::String(text)) => Some(matches(text)),
            (Self::HasEvenByteSum, _) => Some(has_even_byte_sum(stored)),
            _ => unreachable!("patterns are only for strings"),
        }
    }
}

impl Condition {
    pub const TRUE: Self = Self::All(Vec::new());

    pub fn during(start: i64, end: i64) -> Self {
        let bound = |side, or_equal, time| {
            Self::Test(Field::time(), Test::Compare { side, or_equal, value: Value::Timestamp(time) })
        };
        Self::All(vec![bound(Ordering::Greater, true, start), bound(Ordering::Less, false, end)])
    }

    pub fn and(self, other: Self) -> Self {
        Self::All(vec![self, other])
    }

    /// Whether it is `truth` for a row, and not the opposite or unknown.
    ///
    /// Where a field fails, but the answer is the same whichever of its usual values it is given, the condition may have
    /// been simplified so as not to need it. So the statement may fail, or go on with that answer.
    pub fn is<'a>(&self, truth: bool, row: &'a Row, risk: &Risk) -> Outcome<bool> {
        const GUESSES: usize = 6;
        self.is_given(truth, &|field| field.value(row, risk)).or_else(|_| {
            let guessing = |guess: usize| {
                let guessed =
                    |field: &Field| Cow::<'a, _>::Owned(field.common.get(guess).cloned().unwrap_or(Value::Null));
                self.is_given(truth, &|field| Ok(field.value(row, risk).unwrap_or_else(|_| guessed(field))))
            };
            risk.allow();
            let answer = guessing(0);
            if (1..GUESSES).all(|guess| guessing(guess) == answer) { answer } else { Err(Failed) }
        })
    }

    fn is_given<'a>(&self, truth: bool, value: &impl Fn(&Field) -> Outcome<Cow<'a, Value>>) -> Outcome<bool> {
        match self {
            Self::All(parts) | Self::Any(parts) => {
                // One part that gives this settles the answer, even if others fail.
                let decisive = matches!(self, Self::Any(_)) == truth;
                let mut answer = Ok(!decisive);
                for part in parts {
                    match part.is_given(truth, value) {
                        Ok(outcome) if outcome == decisive => return Ok(decisive),
                        Ok(_) => {}
                        failed => answer = failed,
                    }
                }
                answer
            }
            Self::Not(inner) => inner.is_given(!truth, value),
            Self::Test(field, test) => Ok(test.outcome(&*value(field)?) == Some(truth)),
            Self::Compare { left, right, side, or_equal } => {
                let order = match (&*value(left)?, &*value(right)?) {
                    (Value::Null, _) | (_, Value::Null) => return Ok(false),
                    (left, right @ Value::Float64(_)) => compare(&nearest_float(left).into(), right),
                    (left, right) => compare(left, right),
                };
                Ok((order == *side || (*or_equal && order.is_eq())) == truth)
            }
        }
    }

    /// Whether a statement that needs to know takes the row.
    pub fn passes(&self, row: &Row, risk: &Risk) -> bool {
        risk.need(self.is(true, row, risk)) == Some(true)
    }

    /// The fields that it tests.
    pub fn fields(&self) -> Vec<Rc<Field>> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::fields).collect(),
            Self::Not(inner) => inner.fields(),
            Self::Test(field, _) => vec![field.clone()],
            Self::Compare { left, right, .. } => vec![left.clone(), right.clone()],
        }
    }

    pub fn columns(&self) -> Vec<Rc<Field>> {
        self.fields().iter().flat_map(Field::columns).collect()
    }

    pub fn filter(&self) -> Filter {
        let (column, test) = match self {
            Self::All(parts) => return Filter::all(parts.iter().map(Self::filter)),
            Self::Any(parts) => return Filter::any(parts.iter().map(Self::filter)),
            Self::Not(inner) => return !inner.filter(),
            Self::Test(field, test) => (field.expr(), test.clone()),
            Self::Compare { left, right, side, or_equal } => {
                let (left, right) = (left.expr(), right.expr());
                return match (side, or_equal) {
                    (Ordering::Equal, _) => left.eq(right),
                    (Ordering::Less, false) => left.lt(right),
                    (Ordering::Less, true) => left.le(right),
                    (Ordering::Greater, false) => left.gt(right),
                    (Ordering::Greater, true) => left.ge(right),
                };
            }
        };
        match test {
            Test::IsNull => column.is_null(),
            Test::In(values) => column.is_in(values),
            Test::Compare { side: Ordering::Less, or_equal: false, value } => column.lt(value),
            Test::Compare { side: Ordering::Less, or_equal: true, value } => column.le(value),
            Test::Compare { or_equal: false, value, .. } => column.gt(value),
            Test::Compare { or_equal: true, value, .. } => column.ge(value),
            Test::StartsWith(prefix) => column.starts_with(prefix),
            Test::Like { pattern, ignore_case: false } => column.like(pattern),
            Test::Like { pattern, ignore_case: true } => column.ilike(pattern),
            Test::Matches(expression, _) => column.matches(expression),
            Test::HasEvenByteSum => column.satisfies(has_even_byte_sum),
        }
    }
}

/// What conditions, metrics and queries are drawn from.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub dice: &'a Dice,
    pub era: Era,
    pub fields: &'a [Rc<Field>],
    pub rows: &'a [Row],
    /// Whether what is drawn goes into a definition.
    pub is_stored: bool,
    /// The most levels of a formula; 0 for none.
    pub depth: usize,
}

impl Scope<'_> {
    pub fn condition(&self) -> Condition {
        if self.fields.is_empty() { Condition::TRUE } else { self.nested(self.dice.pick(&[0, 0, 1, 1, 2, 4])) }
    }

    pub fn short_condition(&self) -> Condition {
        self.nested(self.dice.pick(&[0, 0, 1]))
    }

    fn comparison(&self) -> Option<Condition> {
        let left = self.operand(|_| true)?;
        let right = self.peer(&left)?;
        let side = self.dice.pick(&[Ordering::Less, Ordering::Equal, Ordering::Greater]);
        Some(Condition::Compare { left, right, side, or_equal: self.dice.one_in(2) })
    }

    fn nested(&self, depth: usize) -> Condition {
        let parts = || self.dice.list((!self.dice.one_in(20)).into(), 3, || self.nested(self.dice.below(depth)));
        match self.dice.below(5) {
            0 => Condition::Not(Box::new(self.nested(depth.saturating_sub(1)))),
            1 if depth == 0
                && self.dice.one_in(2)
                && let Some(comparison) = self.comparison() =>
            {
                comparison
            }
            _ if depth == 0 => {
                let field = self.field();
                Condition::Test(field.clone(), self.test(&field))
            }
            1 | 2 => Condition::All(parts()),
            _ => Condition::Any(parts()),
        }
    }

    fn test(&self, field: &Field) -> Test {
        let (dice, literal) = (self.dice, || field.literal(self.dice, self.era, self.rows));
        let pieces = ["%", "%", "_", "a", "A", "b", "1", "é", "\\%", "\\_", "\\\\", "."];
        match dice.below(if field.of.is_text() { 15 } else { 10 }) {
            0 => Test::IsNull,
            _ if field.is_json() => Test::In(dice.list(1, 3, literal)),
            1 if !self.is_stored && !field.is_computed_decimal() => Test::HasEvenByteSum,
            2 | 3 => Test::In(vec![literal()]),
            4 => Test::In(dice.list(1, dice.pick(&[3, 3, 40]), literal)),
            10 | 11 => Test::StartsWith(match canonical(literal()) {
                Value::String(text) => text.chars().take(dice.below(4)).collect::<String>().into(),
                Value::Bytes(bytes) => bytes[..dice.below(3).min(bytes.len())].into(),
                null => null,
            }),
            12 | 13 if field.of == ColumnType::String => {
                Test::Like { pattern: dice.list(0, 3, || dice.pick(&pieces)).concat(), ignore_case: dice.one_in(2) }
            }
            14 if field.of == ColumnType::String => {
                let (expression, matches) = dice.pick(&EXPRESSIONS);
                Test::Matches(expression, matches)
            }
            _ => {
                let side = dice.pick(&[Ordering::Less, Ordering::Greater]);
                Test::Compare { side, or_equal: dice.one_in(2), value: literal() }
            }
        }
    }
}
