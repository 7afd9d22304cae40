//! Values that are computed from the columns of a row.

use std::fmt;
use std::sync::Arc;

use furldb_codecs::calendar::{Grain, Part};
use furldb_codecs::expression::Operation;
use furldb_codecs::number::{Operator, Rounding};
use furldb_codecs::{ColumnType, Value};
use serde::{Deserialize, Serialize};

use super::Filter;
use super::look_up::LookUp;
use super::size::Size;
use super::spelling::{Plain, Spelling};

/// A column, or a value computed from the columns of a row. It can stand wherever a column can: in filters, groups,
/// metrics, orders, listings and deletes, and in the dimensions, metrics and filter of a rollup.
///
/// ```
/// use furldb::{Metric, Query, col, when};
///
/// let revenue = Query::on("orders")
///     .filter(col("shipped").gt(col("promised")))
///     .group_by(col("country").upper().named("country"))
///     .group_by(when(col("quantity").ge(10), "bulk").otherwise("single").named("size"))
///     .metric(Metric::sum(col("quantity") * col("price")).named("revenue"));
/// ```
///
/// Types and meanings are those of SQL. Integers and decimals are exact, and a computed decimal has up to 38 digits.
/// Overflow, division by zero and a bad cast fail a query that needs the value of that row, and never a commit.
///
/// Where a method takes an `Expr`, a string is the name of a column. Where it takes an [`Operand`], a string is a text.
/// One that passes [`limits::FILTER_DEPTH`](crate::limits::FILTER_DEPTH) or
/// [`limits::EXPRESSION_PARTS`](crate::limits::EXPRESSION_PARTS) is refused when it is used.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "Unmeasured")]
#[must_use]
pub struct Expr {
    #[serde(serialize_with = "serialize_form")]
    form: Arc<Form>,
    pub(crate) alias: Option<String>,
    #[serde(skip)]
    pub(super) size: Size,
}

fn serialize_form<S: serde::Serializer>(form: &Form, serializer: S) -> Result<S::Ok, S::Error> {
    form.serialize(serializer)
}

#[derive(Deserialize)]
struct Unmeasured {
    form: Form,
    alias: Option<String>,
}

impl From<Unmeasured> for Expr {
    fn from(Unmeasured { form, alias }: Unmeasured) -> Self {
        Self { alias, ..Self::new(form) }
    }
}

/// The top level of an [`Expr`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Form {
    /// The column with this name.
    Column(String),
    /// A constant.
    Literal(Value),
    /// A function of others.
    Call(Operation, Vec<Expr>),
    /// The value of the first branch whose condition is true, or else the last value.
    Case(Vec<Branch>, Expr),
    /// True, false or NULL.
    Condition(Filter),
    /// A value from a lookup table.
    LookUp(LookUp),
    /// Stands in for what was too deep or too large.
    TooLarge,
}

/// `WHEN ... THEN ...`
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    /// The condition.
    pub when: Filter,
    /// The value.
    pub then: Expr,
}

/// An [`Expr`], or a constant: anything that a [`Value`] is made from.
pub trait Operand {
    /// It as an expression.
    fn into_expr(self) -> Expr;
}

impl Operand for Expr {
    fn into_expr(self) -> Expr {
        self
    }
}

impl<T: Into<Value>> Operand for T {
    fn into_expr(self) -> Expr {
        lit(self)
    }
}

impl<S: Into<String>> From<S> for Expr {
    fn from(column: S) -> Self {
        col(column)
    }
}

/// A condition as a value: true, false or NULL.
impl From<Filter> for Expr {
    fn from(condition: Filter) -> Self {
        Self::new(Form::Condition(condition))
    }
}

/// The column with this name, to test or to compute with.
pub fn col(name: impl Into<String>) -> Expr {
    Expr::new(Form::Column(name.into()))
}

/// A constant.
pub fn lit(value: impl Into<Value>) -> Expr {
    Expr::new(Form::Literal(value.into()))
}

/// Starts SQL's `CASE`. A row needs, and so can fail on, only the branch that it takes.
pub fn when(condition: Filter, then: impl Operand) -> When {
    When(Vec::new()).when(condition, then)
}

/// The branches of a `CASE` so far. See [`when`].
#[derive(Clone)]
#[must_use]
pub struct When(Vec<Branch>);

impl When {
    /// Adds a branch, for the rows that take none before it.
    pub fn when(mut self, condition: Filter, then: impl Operand) -> Self {
        self.0.push(Branch { when: condition, then: then.into_expr() });
        self
    }

    /// Ends it with the value of the rows that take no branch.
    pub fn otherwise(self, value: impl Operand) -> Expr {
        Expr::new(Form::Case(self.0, value.into_expr()))
    }

    /// Ends it with NULL for the rows that take no branch.
    pub fn end(self) -> Expr {
        self.otherwise(Value::Null)
    }
}

impl fmt::Debug for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.clone().end(), f)
    }
}

macro_rules! functions {
    ($($(#[$doc:meta])+ $name:ident($($argument:ident),*) => $operation:expr;)+) => {$(
        $(#[$doc])+
        pub fn $name(self $(, $argument: impl Operand)*) -> Self {
            Self::call($operation, [self $(, $argument.into_expr())*])
        }
    )+};
}

impl Expr {
    pub(crate) fn new(form: Form) -> Self {
        let size = match &form {
            Form::Column(_) | Form::Literal(_) => Size::LEAF,
            Form::Call(_, arguments) => Size::above(arguments.iter().map(|argument| argument.size)),
            Form::Case(branches, otherwise) => Size::above(
                branches.iter().flat_map(|branch| [branch.when.size, branch.then.size]).chain([otherwise.size]),
            ),
            // It is tested twice: for being true, and for being false.
            Form::Condition(condition) => Size::above([condition.size; 2]),
            Form::LookUp(look_up) => {
                let parts = look_up.keys.iter().chain([&look_up.value]);
                Size { looks_up: true, ..Size::above(parts.map(|part| part.size)) }
            }
            Form::TooLarge => Size::TOO_LARGE,
        };
        Self { form: Arc::new(if size.suits_an_expression() { form } else { Form::TooLarge }), alias: None, size }
    }

    /// Any function, for a caller that translates from another language.
    pub fn call(operation: Operation, arguments: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Form::Call(operation, arguments.into_iter().collect()))
    }

    /// Its top level, to take it apart.
    pub fn form(&self) -> &Form {
        &self.form
    }

    /// The caller keeps its size.
    pub(super) fn form_mut(&mut self) -> &mut Form {
        Arc::make_mut(&mut self.form)
    }

    /// The name of the column that it is.
    pub fn as_column(&self) -> Option<&str> {
        if let Form::Column(name) = self.form() { Some(name) } else { None }
    }

    /// Names it as a column of a query's result, or as a dimension of a rollup.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { alias: Some(name.into()), ..self }
    }

    /// The name that it was [given](Self::named), or else how it is written, such as `lower(city)`.
    pub fn name(&self) -> String {
        self.alias.clone().unwrap_or_else(|| self.to_string())
    }

    pub(crate) fn unnamed(&self) -> Self {
        Self { alias: None, ..self.clone() }
    }

    functions! {
        /// The number without its sign.
        abs() => Operation::Abs;
        /// The greatest whole number that is not above it. That of an integer is a float, as in SQL.
        floor() => Operation::Round(Rounding::Down);
        /// The least whole number that is not below it.
        ceil() => Operation::Round(Rounding::Up);
        /// The nearest whole number. A half of a decimal goes away from zero, and that of a float to the even number.
        round() => Operation::Round(Rounding::Nearest);
        /// Which of `count` equal parts of the range from `start` up to `end` it is in, from 1. Before the range that is
        /// 0, and after it `count + 1`.
        width_bucket(start, end, count) => Operation::WidthBucket;
        /// This value, or `other` where it is NULL.
        coalesce(other) => Operation::Coalesce;
        /// This value, or NULL where it equals `other`.
        nullif(other) => Operation::NullIf;
        /// The lesser of the two, or the one that is not NULL.
        least(other) => Operation::Least;
        /// The greater of the two, or the one that is not NULL.
        greatest(other) => Operation::Greatest;
        /// The text in lower case.
        lower() => Operation::Lower;
        /// The text in upper case.
        upper() => Operation::Upper;
        /// The characters of a text.
        length() => Operation::Length;
        /// So many characters from the one at `start`, which counts from 1.
        substr(start, length) => Operation::Substring;
        /// The field at `place`, which counts from 1, or from -1 for the last. One that is not there is empty.
        split_part(separator, place) => Operation::SplitPart;
        /// SQL's `||`. A side that is a number or a boolean is printed.
        concat(other) => Operation::Concat;
    }

    /// The number with so many `places` after the point; with -2, in whole hundreds. A half goes away from zero.
    pub fn round_to(self, places: i32) -> Self {
        Self::call(Operation::Round(Rounding::Nearest), [self, lit(places)])
    }

    /// The value in another type: between numbers, texts and booleans. A cast to fewer digits rounds.
    pub fn cast(self, to: ColumnType) -> Self {
        Self::call(Operation::Cast(to), [self])
    }

    /// What a regular expression, in the syntax of the `regex` crate, finds first: its first group, or all of the match if
    /// it has none. Of matches that start together it takes the longest. With no match it is NULL.
    pub fn extract(self, pattern: impl Into<String>) -> Self {
        Self::call(Operation::MatchedPart, [self, lit(pattern.into())])
    }

    /// A part of a time in UTC, such as its hour.
    pub fn part(self, part: Part) -> Self {
        Self::call(Operation::Part(part), [self])
    }

    /// A part of a time on the clock of an IANA zone, which is a text or a column.
    pub fn part_in(self, part: Part, zone: impl Operand) -> Self {
        Self::call(Operation::WallClock, [self, zone.into_expr()]).part(part)
    }

    /// The start of a time's bucket in UTC.
    pub fn bucket(self, grain: Grain) -> Self {
        self.bucket_in(grain, "UTC")
    }

    /// The start of a time's bucket in an IANA zone, which is a text or a column, as for each customer's own month.
    pub fn bucket_in(self, grain: Grain, zone: impl Operand) -> Self {
        Self::call(Operation::Bucket(grain), [self, zone.into_expr()])
    }

    /// Whether it holds a caller's predicate, which cannot be stored.
    pub(crate) fn has_custom_test(&self) -> bool {
        match self.form() {
            Form::Column(_) | Form::Literal(_) | Form::TooLarge => false,
            Form::Call(_, arguments) => arguments.iter().any(Self::has_custom_test),
            Form::Case(branches, otherwise) => {
                let has_one = |branch: &Branch| branch.when.has_custom_test() || branch.then.has_custom_test();
                branches.iter().any(has_one) || otherwise.has_custom_test()
            }
            Form::Condition(condition) => condition.has_custom_test(),
            Form::LookUp(look_up) => look_up.keys.iter().any(Self::has_custom_test),
        }
    }
}

macro_rules! operators {
    ($($(#[$doc:meta])* $name:ident::$method:ident => $operator:ident;)+) => {$(
        $(#[$doc])*
        impl<T: Operand> std::ops::$name<T> for Expr {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                Self::call(Operation::Arithmetic(Operator::$operator), [self, other.into_expr()])
            }
        }
    )+};
}

operators! {
    Add::add => Add;
    Sub::sub => Subtract;
    Mul::mul => Multiply;
    /// Integers divide to an integer, which is cut toward zero. A decimal divides to a float, unless the divisor is a
    /// constant such as 100, which leaves it exact.
    Div::div => Divide;
    Rem::rem => Modulo;
}

impl std::ops::Neg for Expr {
    type Output = Self;

    fn neg(self) -> Self {
        Self::call(Operation::Negate, [self])
    }
}

/// Much as SQL has it, for people to read.
impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Plain.expression(self))
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)?;
        self.alias.iter().try_for_each(|name| write!(f, " as {name}"))
    }
}
