//! Expressions over the columns of a row, with their names resolved and their types settled.
//!
//! [`Typed`] builds them in a canonical form, so that two spellings of one expression are equal. `apply.rs` says what each
//! function means for one row, and `bounds.rs` what it can give for many. Scans compute them a lane at a time.
//!
//! A row on which an expression fails has neither a value nor NULL. That is an error only where the value is needed: not
//! in a branch that the row does not take, and not in a condition that its other parts settle.

mod apply;
mod bounds;
mod cast;
mod json;
mod mapping;
mod marks;
mod operation;
mod scalar;
mod times;
mod typing;

use std::hash::BuildHasher;
use std::sync::Arc;

pub use bounds::Bounds;
pub use json::JsonOperation;
pub use mapping::Mapping;
pub use operation::{Function, Operation};
pub(crate) use scalar::Outcome;
pub use scalar::{Scalar, join_halves, split_halves};
pub(crate) use times::{Piece, ZoneFunction};
pub use typing::Typed;

use crate::filter::Predicate;
use crate::text::Pattern;
use crate::{ColumnId, ColumnType};

/// A value of each row. Cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    /// That of a column.
    Column(ColumnId),
    /// The same for all rows.
    Literal(Arc<Scalar<'static>>),
    /// A function of others.
    Call(Arc<Call>),
    /// A choice by conditions. Its values are not texts: those are [chosen](Function::Choose) by a number.
    Case(Arc<Case>),
    /// A rollup's dimension: a column in segments that have it, and computed in others.
    Kept(ColumnId, Arc<Expression>),
}

/// A function, and what it is applied to.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The function.
    pub function: Function,
    /// Its arguments.
    pub arguments: Vec<Argument>,
    /// The type of its result.
    pub of: ColumnType,
    /// Whether it or an argument fails for some values of the columns' types.
    can_fail: Derived<bool>,
    prepared: Derived<Prepared>,
}

/// An expression with its type.
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// The expression.
    pub expression: Expression,
    /// Its type. Every decimal has a precision of 38 here.
    pub of: ColumnType,
}

/// `CASE WHEN ... THEN ... ELSE ... END`
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// The first of these whose condition a row passes gives its value.
    pub branches: Vec<Branch>,
    /// The value of the other rows.
    pub otherwise: Expression,
}

/// `WHEN ... THEN ...`
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    /// The condition.
    pub when: Predicate,
    /// The value.
    pub then: Expression,
}

/// What a call has made of its constant argument.
#[derive(Clone)]
enum Prepared {
    Nothing,
    Zone(ZoneFunction),
    Pattern(Arc<Pattern>),
    Mapping(Arc<Mapping>),
}

/// Something that follows from the rest of a call, and so has no say in which calls are equal.
#[derive(Clone)]
struct Derived<T>(T);

impl<T> PartialEq for Derived<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> std::fmt::Debug for Derived<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl From<ColumnId> for Expression {
    fn from(column: ColumnId) -> Self {
        Self::Column(column)
    }
}

impl PartialEq<ColumnId> for Expression {
    fn eq(&self, column: &ColumnId) -> bool {
        self.as_column() == Some(*column)
    }
}

impl Expression {
    /// The constant with this code, or NULL.
    pub fn constant(code: Option<i64>) -> Self {
        Self::Literal(Arc::new(code.map_or(Scalar::Null, |code| Scalar::Code(code.into()))))
    }

    /// The column that it is.
    #[inline]
    pub fn as_column(&self) -> Option<ColumnId> {
        if let Self::Column(column) = self { Some(*column) } else { None }
    }

    /// The constant that it is.
    pub fn as_literal(&self) -> Option<&Scalar<'static>> {
        if let Self::Literal(value) = self { Some(value) } else { None }
    }

    /// The arguments of a call of `function`.
    pub fn arguments_of(&self, function: impl Into<Function>) -> Option<&[Argument]> {
        match self {
            Self::Call(call) if call.function == function.into() => Some(&call.arguments),
            _ => None,
        }
    }

    /// Calls `visit` with each expression directly inside it, those that its conditions test included.
    pub fn for_each_part(&self, visit: &mut dyn FnMut(&Self)) {
        match self {
            Self::Column(_) | Self::Literal(_) => {}
            Self::Call(call) => call.arguments.iter().for_each(|argument| visit(&argument.expression)),
            Self::Case(case) => {
                for Branch { when, then } in &case.branches {
                    when.for_each_test(&mut |tested, _| visit(tested));
                    visit(then);
                }
                visit(&case.otherwise);
            }
            Self::Kept(_, computed) => visit(computed),
        }
    }

    /// The first column that it reads for which `wanted` is true.
    pub fn find_column(&self, wanted: &dyn Fn(ColumnId) -> bool) -> Option<ColumnId> {
        let mut found = self.as_column().filter(|&column| wanted(column));
        self.for_each_part(&mut |part| found = found.or_else(|| part.find_column(wanted)));
        found
    }

    /// Adds the columns that it reads to `columns`, unless they are there.
    pub fn list_columns(&self, columns: &mut Vec<ColumnId>) {
        columns.extend(self.as_column().filter(|column| !columns.contains(column)));
        self.for_each_part(&mut |part| part.list_columns(columns));
    }

    /// Whether it fails for some values of its columns' types.
    pub fn can_fail(&self) -> bool {
        if let Self::Call(call) = self {
            return call.can_fail.0;
        }
        let mut can_fail = false;
        self.for_each_part(&mut |part| can_fail |= part.can_fail());
        can_fail
    }

    /// The same expression, with each outermost part for which `other` gives one replaced by that.
    pub fn replace(&self, other: &dyn Fn(&Self) -> Option<Self>) -> Self {
        match (other(self), self) {
            (Some(other), _) => other,
            (None, Self::Column(_) | Self::Literal(_)) => self.clone(),
            (None, Self::Call(call)) => {
                let mut call = Call::clone(call);
                for argument in &mut call.arguments {
                    argument.expression = argument.expression.replace(other);
                }
                Self::Call(Arc::new(call))
            }
            (None, Self::Case(case)) => {
                let branch =
                    |Branch { when, then }: &Branch| Branch { when: when.replace(other), then: then.replace(other) };
                let branches = case.branches.iter().map(branch).collect();
                Self::Case(Arc::new(Case { branches, otherwise: case.otherwise.replace(other) }))
            }
            (None, Self::Kept(column, computed)) => Self::Kept(*column, Arc::new(computed.replace(other))),
        }
    }

    /// What the operands of `a * b` are sorted by: columns first, constants last. Equal expressions have equal ranks.
    pub(crate) fn rank(&self) -> u64 {
        let hasher = foldhash::fast::FixedState::default();
        let mut hash = match self {
            Self::Column(column) => return column.0.into(),
            Self::Literal(value) => return hasher.hash_one(value) | 1 << 63,
            Self::Call(call) => hasher.hash_one(call.function),
            Self::Case(_) | Self::Kept(..) => 0,
        };
        self.for_each_part(&mut |part| hash = hasher.hash_one((hash, part.rank())));
        hash >> 2 | 1 << 62
    }
}

impl Call {
    /// Whether it takes or gives a text, the name of a zone aside.
    pub(crate) fn works_on_text(&self) -> bool {
        let takes_zone = matches!(self.function, Function::Public(operation) if operation.takes_zone());
        !takes_zone && (self.of.is_text() || self.arguments.iter().any(|argument| argument.of.is_text()))
    }

    /// Whether it is NULL for some arguments that are not.
    pub fn can_find_nothing(&self) -> bool {
        use JsonOperation::{Get, Step, Text};
        matches!(self.function, Function::Public(Operation::MatchedPart | Operation::Json(Get | Step | Text)))
    }

    /// What it finds values in.
    pub(crate) fn mapping(&self) -> Option<&Mapping> {
        if let Prepared::Mapping(mapping) = &self.prepared.0 { Some(mapping) } else { None }
    }

    /// What it does with times, if its zone is a constant.
    pub(crate) fn zone_function(&self) -> Option<&ZoneFunction> {
        if let Prepared::Zone(function) = &self.prepared.0 { Some(function) } else { None }
    }
}
