//! Filters, and what they say of a row in SQL's three-valued logic.

use std::cmp::Ordering;
use std::rc::Rc;

use furldb::{ColumnType, Filter, Value, col};

use crate::calendar::Era;
use crate::dice::Dice;
use crate::field::{Field, Row};
use crate::values::{canonical, compare, hashed_bytes};

#[derive(Clone, Debug)]
pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    Test(Rc<Field>, Test),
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

    fn outcome(&self, row: &Row) -> Option<bool> {
        match self {
            Self::All(parts) => join(parts.iter().map(|part| part.outcome(row)), false),
            Self::Any(parts) => join(parts.iter().map(|part| part.outcome(row)), true),
            Self::Not(inner) => inner.outcome(row).map(|outcome| !outcome),
            Self::Test(field, test) => test.outcome(field.of_row(row)),
        }
    }

    pub fn passes(&self, row: &Row) -> bool {
        self.outcome(row) == Some(true)
    }

    pub fn fields(&self) -> Vec<Rc<Field>> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::fields).collect(),
            Self::Not(inner) => inner.fields(),
            Self::Test(field, _) => vec![field.clone()],
        }
    }

    pub fn filter(&self) -> Filter {
        let (column, test) = match self {
            Self::All(parts) => return Filter::all(parts.iter().map(Self::filter)),
            Self::Any(parts) => return Filter::any(parts.iter().map(Self::filter)),
            Self::Not(inner) => return !inner.filter(),
            Self::Test(field, test) => (col(field.name()), test.clone()),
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
}

impl Scope<'_> {
    pub fn condition(&self) -> Condition {
        if self.fields.is_empty() { Condition::TRUE } else { self.nested(self.dice.pick(&[0, 0, 1, 1, 2, 4])) }
    }

    fn nested(&self, depth: usize) -> Condition {
        let parts = || self.dice.list((!self.dice.one_in(20)).into(), 3, || self.nested(self.dice.below(depth)));
        match self.dice.below(5) {
            0 => Condition::Not(Box::new(self.nested(depth.saturating_sub(1)))),
            _ if depth == 0 => {
                let field = self.dice.pick(self.fields);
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
            1 if !self.is_stored => Test::HasEvenByteSum,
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
