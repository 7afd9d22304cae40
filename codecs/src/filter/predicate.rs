//! A filter with its literals cast and its negations pushed down to the columns.
//!
//! With no NOT above the leaves, SQL's "unknown" can be treated as false: each leaf says whether nulls pass.

use std::fmt;
use std::sync::Arc;

use super::Spans;
use crate::expression::Scalar;
use crate::{Column, ColumnId, Expression, Layout, Result};

/// A condition on rows.
#[derive(Clone, Debug, PartialEq)]
pub enum Predicate {
    /// All of these hold; true if there are none.
    All(Vec<Predicate>),
    /// One of these holds; false if there are none.
    Any(Vec<Predicate>),
    /// The value of a column, or of another expression, passes a test.
    Test(Expression, Arc<Test>),
}

/// A condition on one value.
#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    /// Whether null passes.
    pub nulls: bool,
    /// The other values that pass.
    pub values: Values,
}

/// A set of values of one column.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// These codes. For strings, only the constant sets have a meaning.
    Codes(Spans<i64>),
    /// These strings.
    Text(Spans<Vec<u8>>),
    /// Those for which the check gives this result.
    Checked(Check, bool),
}

/// A test that has to be run on each value. For strings it runs once over the dictionary.
#[derive(Clone)]
pub struct Check {
    /// Checks with the same identity give the same results. `None` is the same as no other.
    pub identity: Option<String>,
    /// Strings outside this set fail without being looked at.
    pub within: Spans<Vec<u8>>,
    /// Given the bytes of a string, or the little-endian bytes of a code.
    #[expect(clippy::type_complexity, reason = "a name would say less")]
    pub passes: Arc<dyn Fn(&[u8]) -> bool + Send + Sync>,
}

impl PartialEq for Check {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.passes, &other.passes) || (self.identity.is_some() && self.identity == other.identity)
    }
}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.identity.as_deref().unwrap_or("a caller's predicate"))
    }
}

impl Test {
    /// Whether one value passes.
    pub(crate) fn passes(&self, value: &Scalar) -> bool {
        match (value, &self.values) {
            (Scalar::Null, _) => self.nulls,
            (Scalar::Code(code), Values::Codes(codes)) => codes.contains(&(*code as i64)),
            (Scalar::Code(code), Values::Checked(check, result)) => {
                (check.passes)(&(*code as i64).to_le_bytes()) == *result
            }
            (Scalar::Text(text), Values::Checked(check, result)) => (check.passes)(text) == *result,
            (Scalar::Text(text), Values::Text(strings)) => {
                strings.starts_inside() ^ (strings.cuts().partition_point(|cut| cut[..] <= text[..]) % 2 == 1)
            }
            (_, values) => values.as_constant() == Some(true),
        }
    }
}

impl Values {
    /// The values that are not in the set.
    pub fn complement(self) -> Self {
        match self {
            Self::Codes(spans) => Self::Codes(spans.complement()),
            Self::Text(spans) => Self::Text(spans.complement()),
            Self::Checked(check, result) => Self::Checked(check, !result),
        }
    }

    fn as_constant(&self) -> Option<bool> {
        match self {
            Self::Codes(spans) => spans.as_constant(),
            Self::Text(spans) => spans.as_constant(),
            Self::Checked(..) => None,
        }
    }

    /// As [`Spans::combine`], for two sets that are not checks.
    fn combine(&self, other: &Self, keep: impl Fn(bool, bool) -> bool) -> Option<Self> {
        let text = |values: &Self| values.as_constant().map(Spans::constant);
        Some(match (self, other) {
            (Self::Codes(left), Self::Codes(right)) => Self::Codes(left.combine(right, keep)),
            (Self::Text(left), Self::Text(right)) => Self::Text(left.combine(right, keep)),
            (Self::Text(left), right) => Self::Text(left.combine(&text(right)?, keep)),
            (left, Self::Text(right)) => Self::Text(text(left)?.combine(right, keep)),
            _ => return None,
        })
    }

    fn is_subset_of(&self, other: &Self) -> bool {
        if let (Self::Checked(check, true), Self::Text(other)) = (self, other) {
            return check.within.minus(other).is_empty();
        }
        self == other
            || other.as_constant() == Some(true)
            || self.combine(other, |left, right| left && !right).is_some_and(|rest| rest.as_constant() == Some(false))
    }
}

impl Predicate {
    /// Every row.
    pub const TRUE: Self = Self::All(Vec::new());
    /// No row.
    pub const FALSE: Self = Self::Any(Vec::new());

    /// Rows whose `column` is one of `values`, or is null if `nulls` is set.
    pub fn column(column: impl Into<Expression>, nulls: bool, values: Values) -> Self {
        let column = column.into();
        if let Some(constant) = column.as_literal() {
            return if (Test { nulls, values }).passes(constant) { Self::TRUE } else { Self::FALSE };
        }
        match values.as_constant() {
            Some(true) if nulls => Self::TRUE,
            Some(false) if !nulls => Self::FALSE,
            Some(all) => Self::Test(column, Arc::new(Test { nulls, values: Values::Codes(Spans::constant(all)) })),
            None => Self::Test(column, Arc::new(Test { nulls, values })),
        }
    }

    /// Rows whose `column` has one of these codes.
    pub fn codes(column: impl Into<Expression>, codes: Spans<i64>) -> Self {
        Self::column(column, false, Values::Codes(codes))
    }

    /// Rows whose `column` is not null.
    pub fn not_null(column: impl Into<Expression>) -> Self {
        Self::codes(column, Spans::constant(true))
    }

    /// Rows that pass every one of `parts`.
    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, true)
    }

    /// Rows that pass one of `parts`.
    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, false)
    }

    /// Flattens the parts, and makes one test of those on one column.
    fn join(parts: impl IntoIterator<Item = Self>, all: bool) -> Self {
        let (mut tests, mut joined) = (Vec::new(), Vec::new());
        let flat = parts.into_iter().flat_map(|part| match (part, all) {
            (Self::All(inner), true) | (Self::Any(inner), false) => inner,
            (other, _) => vec![other],
        });
        for part in flat {
            match part {
                Self::Test(column, test) if !matches!(test.values, Values::Checked(..)) => tests.push((column, test)),
                other => joined.push(other),
            }
        }
        tests.sort_by_cached_key(|(column, _)| column.rank());
        for same_column in tests.chunk_by(|left, right| left.0 == right.0) {
            joined.extend(Self::join_tests(same_column, all));
        }
        let (neutral, decisive) = if all { (Self::TRUE, Self::FALSE) } else { (Self::FALSE, Self::TRUE) };
        joined.retain(|part| *part != neutral);
        match joined.len() {
            _ if joined.contains(&decisive) => decisive,
            1 => joined.swap_remove(0),
            _ if all => Self::All(joined),
            _ => Self::Any(joined),
        }
    }

    /// Joins by halves, so that a long chain of equalities is not quadratic.
    fn join_tests(tests: &[(Expression, Arc<Test>)], all: bool) -> Vec<Self> {
        fn by_halves(tests: &[(Expression, Arc<Test>)], keep: &impl Fn(bool, bool) -> bool) -> Option<Arc<Test>> {
            let (left, right) = tests.split_at(tests.len() / 2);
            if left.is_empty() {
                return Some(right.first()?.1.clone());
            }
            let (left, right) = (by_halves(left, keep)?, by_halves(right, keep)?);
            Some(Arc::new(Test {
                nulls: keep(left.nulls, right.nulls),
                values: left.values.combine(&right.values, keep)?,
            }))
        }
        match by_halves(tests, &|left, right| if all { left && right } else { left || right }) {
            Some(test) if tests.len() > 1 => {
                let test = Arc::unwrap_or_clone(test);
                vec![Self::column(tests[0].0.clone(), test.nulls, test.values)]
            }
            _ => tests.iter().map(|(column, test)| Self::Test(column.clone(), test.clone())).collect(),
        }
    }

    /// The parts that must all hold.
    pub fn conjuncts(&self) -> &[Self] {
        match self {
            Self::All(parts) => parts,
            other => std::slice::from_ref(other),
        }
    }

    /// Calls `visit` with each test, and what it tests.
    pub fn for_each_test(&self, visit: &mut dyn FnMut(&Expression, &Test)) {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.for_each_test(visit)),
            Self::Test(column, test) => visit(column, test),
        }
    }

    /// The same predicate, with each test replaced by what `other` makes of it.
    pub fn map_tests(&self, other: &dyn Fn(&Expression, &Arc<Test>) -> Self) -> Self {
        match self {
            Self::All(parts) => Self::All(parts.iter().map(|part| part.map_tests(other)).collect()),
            Self::Any(parts) => Self::Any(parts.iter().map(|part| part.map_tests(other)).collect()),
            Self::Test(tested, test) => other(tested, test),
        }
    }

    /// The same predicate, with parts of its expressions [replaced](Expression::replace).
    pub fn replace(&self, other: &dyn Fn(&Expression) -> Option<Expression>) -> Self {
        self.map_tests(&|tested, test| Self::Test(tested.replace(other), test.clone()))
    }

    /// Whether it tests something that [can fail](Expression::can_fail).
    pub fn can_fail(&self) -> bool {
        let mut can_fail = false;
        self.for_each_test(&mut |tested, _| can_fail |= tested.can_fail());
        can_fail
    }

    /// Whether all that it tests are columns.
    pub fn is_plain(&self) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().all(Self::is_plain),
            Self::Test(tested, _) => tested.as_column().is_some(),
        }
    }

    /// The rows that do not pass. Unlike SQL's NOT, this takes in those for which a condition is unknown.
    pub fn complement(&self) -> Self {
        match self {
            Self::All(parts) => Self::any(parts.iter().map(Self::complement)),
            Self::Any(parts) => Self::all(parts.iter().map(Self::complement)),
            Self::Test(tested, test) => Self::column(tested.clone(), !test.nulls, test.values.clone().complement()),
        }
    }

    /// The first column that it reads for which `wanted` is true.
    pub fn find_column(&self, wanted: &impl Fn(ColumnId) -> bool) -> Option<ColumnId> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().find_map(|part| part.find_column(wanted)),
            Self::Test(column, _) => column.find_column(wanted),
        }
    }

    /// That `column` has one of the `values`, NULL too if one is.
    pub fn one_of(column: Expression, layout: Layout, mut values: Column) -> Result<Self> {
        let set = match layout {
            Layout::Text => Values::Text(Spans::of(values.list_words()?.iter().map(<[u8]>::to_vec).collect())),
            _ => Values::Codes(Spans::of((0..values.rows()).filter_map(|row| values.get(row)).collect())),
        };
        Ok(Self::column(column, values.has_nulls(), set))
    }

    /// Every code of a fixed-width `column` at which it can change its mind; `None` if that cannot be known.
    pub fn cuts_of(&self, column: ColumnId) -> Option<Vec<i64>> {
        let mut cuts = Some(Vec::new());
        self.for_each_test(&mut |tested, test| match (&test.values, &mut cuts) {
            _ if tested.find_column(&|read| read == column).is_none() => {}
            (Values::Codes(codes), Some(cuts)) if *tested == column => cuts.extend(codes.cuts()),
            _ => cuts = None,
        });
        cuts
    }

    /// The codes of a fixed-width `column` that pass, if it tests nothing but that column's codes.
    pub fn as_codes_of(&self, column: ColumnId) -> Option<Spans<i64>> {
        let mut tests_only_codes = true;
        self.for_each_test(&mut |tested, test| {
            tests_only_codes &= *tested == column && matches!(test.values, Values::Codes(_));
        });
        tests_only_codes.then(|| self.possible_codes(column))
    }

    /// The codes of a fixed-width `column` that a row which passes can have, if it is not null there.
    pub fn possible_codes(&self, column: ColumnId) -> Spans<i64> {
        let codes = |part: &Self| part.possible_codes(column);
        match self {
            Self::All(parts) => {
                parts.iter().map(codes).reduce(|all, part| all.and(&part)).unwrap_or(Spans::constant(true))
            }
            Self::Any(parts) => {
                parts.iter().map(codes).reduce(|any, part| any.or(&part)).unwrap_or(Spans::constant(false))
            }
            Self::Test(tested, test) => match &test.values {
                Values::Codes(spans) if *tested == column => spans.clone(),
                _ => Spans::constant(true),
            },
        }
    }

    /// True only if every row that passes also passes `other`. False where that cannot be shown.
    pub fn implies(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::All(needed)) => needed.iter().all(|part| self.implies(part)),
            (Self::Any(cases), _) => cases.iter().all(|case| case.implies(other)),
            (Self::Test(left, given), Self::Test(right, needed)) => {
                left == right && given.nulls <= needed.nulls && given.values.is_subset_of(&needed.values)
            }
            (Self::All(given), Self::Any(options)) => {
                // Pairs are compared directly, not by trying both sides again at each level, which is exponential.
                given.contains(other) || options.iter().any(|option| self.implies(option))
            }
            (Self::All(given), Self::Test(..)) => given.iter().any(|part| part.implies(other)),
            (Self::Test(..), Self::Any(options)) => options.iter().any(|option| self.implies(option)),
        }
    }

    /// True only if both pass the same rows.
    pub fn is_equivalent_to(&self, other: &Self) -> bool {
        self == other || (self.implies(other) && other.implies(self))
    }
}
