//! Conditions on rows.

use std::fmt;
use std::sync::Arc;

use furldb_codecs::Value;
use furldb_codecs::expression::Operation;
use serde::{Deserialize, Serialize};

use super::expr::{Expr, Form, Operand};
use super::size::Size;
use super::spelling::{Plain, Spelling};

/// A condition on rows, with SQL's three-valued logic: a comparison with NULL passes neither itself nor its negation.
///
/// ```
/// use furldb::col;
///
/// let filter = col("status").is_in([404, 500]).and(!col("url").starts_with("/static/"));
/// ```
///
/// A filter that is nested deeper than [`limits::FILTER_DEPTH`](crate::limits::FILTER_DEPTH) is refused when it is used.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "Unmeasured")]
#[must_use]
pub struct Filter {
    pub(crate) node: Node,
    #[serde(skip)]
    pub(super) size: Size,
}

#[derive(Deserialize)]
struct Unmeasured {
    node: Node,
}

impl From<Unmeasured> for Filter {
    fn from(Unmeasured { node }: Unmeasured) -> Self {
        Self::measured(node)
    }
}

/// The top level of a [`Filter`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Node {
    /// AND or OR.
    Join {
        /// Whether it is AND.
        all: bool,
        /// What it joins.
        parts: Vec<Filter>,
    },
    /// NOT.
    Not(Box<Filter>),
    /// A test of a column or another expression. Two of those are compared by testing their
    /// [comparison](Operation::Compare) against 0.
    Test(Expr, Test),
    /// `IS TRUE`
    IsTrue(Box<Filter>),
    /// Stands in for what was too deep, so that nothing has to recurse through it, not even to drop it.
    TooDeep,
}

/// A test of one value. Each is made by a method of [`Expr`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Test {
    /// `IS NULL`
    IsNull,
    /// `IN`, or `=`
    In(Vec<Value>),
    /// `>` or `>=`
    Above {
        /// The bound.
        value: Value,
        /// Whether that passes.
        or_equal: bool,
    },
    /// `<` or `<=`
    Below {
        /// The bound.
        value: Value,
        /// Whether that passes.
        or_equal: bool,
    },
    /// A prefix.
    StartsWith(Value),
    /// `LIKE` or `ILIKE`
    Like {
        /// The pattern.
        pattern: String,
        /// Whether it is `ILIKE`.
        ignore_case: bool,
    },
    /// A regular expression.
    Matches(String),
    /// A caller's predicate.
    #[serde(skip)]
    Satisfies(Custom),
}

/// The predicate of [`Expr::satisfies`].
#[derive(Clone)]
pub struct Custom(pub(crate) Arc<dyn Fn(&Value) -> bool + Send + Sync>);

impl PartialEq for Custom {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// The tests that make a [`Filter`].
///
/// Numbers compare by what they are, whatever their types: no integer equals 7.5, and 8 is above it. Only beside an
/// expression that is a float is a number taken as one. A timestamp compares with a [`Timestamp`](crate::Timestamp), or with
/// a constant text that parses as one.
impl Expr {
    pub(crate) fn test(self, test: Test) -> Filter {
        Filter::measured(Node::Test(self, test))
    }

    /// Tests it against a constant, or else their comparison against 0.
    fn against(self, other: impl Operand, test: impl FnOnce(Value) -> Test) -> Filter {
        let other = other.into_expr();
        match other.form() {
            Form::Literal(value) => self.test(test(value.clone())),
            _ => Self::call(Operation::Compare, [self, other]).test(test(Value::Int64(0))),
        }
    }

    /// `=`
    pub fn eq(self, other: impl Operand) -> Filter {
        self.against(other, |value| Test::In(vec![value]))
    }

    /// `<>`
    pub fn ne(self, other: impl Operand) -> Filter {
        !self.eq(other)
    }

    /// `<`
    pub fn lt(self, other: impl Operand) -> Filter {
        self.against(other, |value| Test::Below { value, or_equal: false })
    }

    /// `<=`
    pub fn le(self, other: impl Operand) -> Filter {
        self.against(other, |value| Test::Below { value, or_equal: true })
    }

    /// `>`
    pub fn gt(self, other: impl Operand) -> Filter {
        self.against(other, |value| Test::Above { value, or_equal: false })
    }

    /// `>=`
    pub fn ge(self, other: impl Operand) -> Filter {
        self.against(other, |value| Test::Above { value, or_equal: true })
    }

    /// `BETWEEN`: both ends are included.
    pub fn between(self, low: impl Operand, high: impl Operand) -> Filter {
        self.clone().ge(low).and(self.le(high))
    }

    /// `IN`
    pub fn is_in<V: Into<Value>>(self, values: impl IntoIterator<Item = V>) -> Filter {
        self.test(Test::In(values.into_iter().map(Into::into).collect()))
    }

    /// `NOT IN`. As in SQL, nothing passes if one of the values is NULL.
    pub fn not_in<V: Into<Value>>(self, values: impl IntoIterator<Item = V>) -> Filter {
        !self.is_in(values)
    }

    /// `IS NULL`
    pub fn is_null(self) -> Filter {
        self.test(Test::IsNull)
    }

    /// `IS NOT NULL`
    pub fn is_not_null(self) -> Filter {
        !self.is_null()
    }

    /// Strings or bytes that start with `prefix`.
    pub fn starts_with(self, prefix: impl Into<Value>) -> Filter {
        self.test(Test::StartsWith(prefix.into()))
    }

    /// `LIKE`: `%` is any text, `_` any one character, and `\` takes the next character as it is.
    pub fn like(self, pattern: impl Into<String>) -> Filter {
        self.test(Test::Like { pattern: pattern.into(), ignore_case: false })
    }

    /// `ILIKE`: as [`Self::like`], with Unicode's simple case folding.
    pub fn ilike(self, pattern: impl Into<String>) -> Filter {
        self.test(Test::Like { pattern: pattern.into(), ignore_case: true })
    }

    /// Strings in which a regular expression, in the syntax of the `regex` crate, finds a match.
    pub fn matches(self, expression: impl Into<String>) -> Filter {
        self.test(Test::Matches(expression.into()))
    }

    /// Values for which `predicate` is true. It never sees NULL, and for strings it runs once for each distinct one of
    /// a segment. A rollup's definition cannot hold it.
    pub fn satisfies(self, predicate: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Filter {
        self.test(Test::Satisfies(Custom(Arc::new(predicate))))
    }
}

impl Filter {
    pub(crate) fn measured(node: Node) -> Self {
        let size = match &node {
            Node::Join { parts, .. } => Size::above(parts.iter().map(|part| part.size)),
            Node::Not(inner) | Node::IsTrue(inner) => Size::above([inner.size]),
            Node::Test(tested, _) => tested.size,
            Node::TooDeep => Size::TOO_LARGE,
        };
        Self::new(node, size)
    }

    fn new(node: Node, size: Size) -> Self {
        Self { node: if size.suits_a_filter() { node } else { Node::TooDeep }, size }
    }

    fn join(filters: impl IntoIterator<Item = Self>, all: bool) -> Self {
        let mut joined = Vec::new();
        let mut size = Size::above([]);
        for filter in filters {
            match filter.node {
                Node::Join { all: same, parts } if same == all => {
                    size = size.beside(Size { parts: filter.size.parts - 1, ..filter.size });
                    if joined.is_empty() { joined = parts } else { joined.extend(parts) }
                }
                _ => {
                    size = size.beside(Size { depth: filter.size.depth + 1, ..filter.size });
                    joined.push(filter);
                }
            }
        }
        Self::new(Node::Join { all, parts: joined }, size)
    }

    /// Its top level, to take it apart.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Rows that pass every one of `filters`; all rows if there are none.
    pub fn all(filters: impl IntoIterator<Item = Self>) -> Self {
        Self::join(filters, true)
    }

    /// Rows that pass one of `filters`; no rows if there are none.
    pub fn any(filters: impl IntoIterator<Item = Self>) -> Self {
        Self::join(filters, false)
    }

    /// `AND`
    pub fn and(self, other: Self) -> Self {
        Self::all([self, other])
    }

    /// `OR`
    pub fn or(self, other: Self) -> Self {
        Self::any([self, other])
    }

    /// `IS TRUE`: false where this is unknown. So `!filter.is_true()` passes every row that `filter` does not.
    pub fn is_true(self) -> Self {
        Self::measured(Node::IsTrue(Box::new(self)))
    }

    /// The parts that must all be true.
    pub(crate) fn conjuncts(&self) -> &[Self] {
        if let Node::Join { all: true, parts } = &self.node { parts } else { std::slice::from_ref(self) }
    }

    pub(crate) fn and_maybe(self, earlier: Option<Self>) -> Self {
        match earlier {
            Some(earlier) => earlier.and(self),
            None => self,
        }
    }

    /// Whether it holds a caller's predicate, which cannot be stored.
    pub(crate) fn has_custom_test(&self) -> bool {
        match &self.node {
            Node::Join { parts, .. } => parts.iter().any(Self::has_custom_test),
            Node::Not(inner) | Node::IsTrue(inner) => inner.has_custom_test(),
            Node::Test(tested, test) => matches!(test, Test::Satisfies(_)) || tested.has_custom_test(),
            Node::TooDeep => false,
        }
    }
}

impl std::ops::Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        match self.node {
            Node::Not(inner) => *inner,
            _ => Self::measured(Node::Not(Box::new(self))),
        }
    }
}

/// A long list is cut short, so this is for people to read.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Plain.filter(self))
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
