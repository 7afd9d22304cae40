//! Conditions on rows.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Value, limits};

/// A condition on rows, with SQL's three-valued logic: a comparison with NULL passes neither itself nor its negation.
///
/// ```
/// use furldb::col;
///
/// let filter = col("status").is_in([404, 500]).and(!col("url").starts_with("/static/"));
/// ```
///
/// A filter that is nested deeper than [`limits::FILTER_DEPTH`] is refused when it is used.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "Unmeasured")]
#[must_use]
pub struct Filter {
    pub(crate) node: Node,
    depth: usize,
}

/// A filter as it is read. Its depth is measured again, because the bytes may say anything.
#[derive(Deserialize)]
struct Unmeasured {
    node: Node,
    #[serde(rename = "depth")]
    _claimed_depth: usize,
}

impl From<Unmeasured> for Filter {
    fn from(Unmeasured { node, .. }: Unmeasured) -> Self {
        Self::measured(node)
    }
}

impl Filter {
    pub(crate) fn measured(node: Node) -> Self {
        let depth = match &node {
            Node::Join { parts, .. } => 1 + parts.iter().map(|part| part.depth).max().unwrap_or(0),
            Node::Not(inner) => 1 + inner.depth,
            Node::Test(..) => 0,
            Node::TooDeep => limits::FILTER_DEPTH + 1,
        };
        Self::new(node, depth)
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
    /// A test of the column with this name.
    Test(String, Test),
    /// Stands in for what was too deep, so that nothing has to recurse through it, not even to drop it.
    TooDeep,
}

/// A test of one column. Each is made by a method of [`ColumnFilter`].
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

/// The predicate of [`ColumnFilter::satisfies`].
#[derive(Clone)]
pub struct Custom(pub(crate) Arc<dyn Fn(&Value) -> bool + Send + Sync>);

impl PartialEq for Custom {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Starts a [`Filter`] on a column.
pub fn col(name: impl Into<String>) -> ColumnFilter {
    ColumnFilter(name.into())
}

/// A column that is about to be tested. See [`col`].
///
/// Numbers compare by what they are, whatever their types: no integer equals 7.5, and 8 is above it. A timestamp
/// column compares with a [`Timestamp`](crate::Timestamp) or with text that parses as one.
#[derive(Clone, Debug)]
#[must_use]
pub struct ColumnFilter(String);

impl ColumnFilter {
    fn test(self, test: Test) -> Filter {
        Filter { node: Node::Test(self.0, test), depth: 0 }
    }

    /// `=`
    pub fn eq(self, value: impl Into<Value>) -> Filter {
        self.is_in([value])
    }

    /// `<>`
    pub fn ne(self, value: impl Into<Value>) -> Filter {
        !self.eq(value)
    }

    /// `<`
    pub fn lt(self, value: impl Into<Value>) -> Filter {
        self.test(Test::Below { value: value.into(), or_equal: false })
    }

    /// `<=`
    pub fn le(self, value: impl Into<Value>) -> Filter {
        self.test(Test::Below { value: value.into(), or_equal: true })
    }

    /// `>`
    pub fn gt(self, value: impl Into<Value>) -> Filter {
        self.test(Test::Above { value: value.into(), or_equal: false })
    }

    /// `>=`
    pub fn ge(self, value: impl Into<Value>) -> Filter {
        self.test(Test::Above { value: value.into(), or_equal: true })
    }

    /// `BETWEEN`: both ends are included.
    pub fn between(self, low: impl Into<Value>, high: impl Into<Value>) -> Filter {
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
    fn new(node: Node, depth: usize) -> Self {
        Self { node: if depth > limits::FILTER_DEPTH { Node::TooDeep } else { node }, depth }
    }

    fn join(filters: impl IntoIterator<Item = Self>, all: bool) -> Self {
        let (mut joined, mut depth) = (Vec::new(), 1);
        for filter in filters {
            match filter.node {
                Node::Join { all: same, parts } if same == all => {
                    depth = depth.max(filter.depth);
                    if joined.is_empty() { joined = parts } else { joined.extend(parts) }
                }
                _ => {
                    depth = depth.max(filter.depth + 1);
                    joined.push(filter);
                }
            }
        }
        Self::new(Node::Join { all, parts: joined }, depth)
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
            Node::Not(inner) => inner.has_custom_test(),
            Node::Test(_, test) => matches!(test, Test::Satisfies(_)),
            Node::TooDeep => false,
        }
    }
}

impl std::ops::Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        match self.node {
            Node::Not(inner) => *inner,
            _ => {
                let depth = self.depth + 1;
                Self::new(Node::Not(Box::new(self)), depth)
            }
        }
    }
}

/// A long list is cut short, so this is for people to read.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 12;
        fn list(items: &[impl fmt::Display], separator: &str) -> String {
            let more = (items.len() > SHOWN).then(|| format!("{} more", items.len() - SHOWN));
            items.iter().take(SHOWN).map(ToString::to_string).chain(more).collect::<Vec<_>>().join(separator)
        }
        let equal = |or_equal: &bool| if *or_equal { "=" } else { "" };
        match &self.node {
            Node::Join { all, parts } if parts.is_empty() => write!(f, "{all}"),
            Node::Join { all, parts } => write!(f, "({})", list(parts, if *all { " AND " } else { " OR " })),
            Node::Not(inner) => write!(f, "NOT {inner}"),
            Node::TooDeep => f.write_str("..."),
            Node::Test(column, test) => match test {
                Test::IsNull => write!(f, "{column} IS NULL"),
                Test::In(values) if values.len() == 1 => write!(f, "{column} = {}", values[0]),
                Test::In(values) => write!(f, "{column} IN ({})", list(values, ", ")),
                Test::Above { value, or_equal } => write!(f, "{column} >{} {value}", equal(or_equal)),
                Test::Below { value, or_equal } => write!(f, "{column} <{} {value}", equal(or_equal)),
                Test::StartsWith(prefix) => write!(f, "{column} starts with {prefix}"),
                Test::Like { pattern, ignore_case } => {
                    write!(f, "{column} {}LIKE {pattern:?}", if *ignore_case { "I" } else { "" })
                }
                Test::Matches(expression) => write!(f, "{column} ~ {expression:?}"),
                Test::Satisfies(_) => write!(f, "{column} satisfies a predicate"),
            },
        }
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
