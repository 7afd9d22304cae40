//! How a rollup holds what fails on a row: as NULL, with a *mark* beside it that makes the failure again when it is read.

use super::{Bounds, Expression, Function, JsonOperation, Operation, Typed};
use crate::ColumnId;
use crate::ColumnType::{self, Int64};
use crate::filter::Predicate;

impl Typed {
    /// An expression of which nothing is known but its type.
    pub fn any(expression: Expression, of: ColumnType) -> Self {
        let bounds = Bounds { fallible: expression.can_fail(), ..Self::column(ColumnId(0), of, true).bounds };
        Self { expression, of, bounds }
    }

    /// The same value, which fails where the column `mark` has one.
    pub fn unless(self, mark: ColumnId) -> Self {
        self.unless_marked_by(mark.into())
    }

    fn unless_marked_by(self, mark: Expression) -> Self {
        let of = self.of;
        Self::internal(Function::Unless, vec![Self::any(mark, Int64), self], of)
    }
}

fn one() -> Typed {
    Typed::any(Expression::constant(Some(1)), Int64)
}

impl Expression {
    /// Whether it is a text that no segment has a dictionary of.
    pub fn is_computed_text(&self) -> bool {
        match self {
            Self::Call(call) => call.of.is_text(),
            Self::Literal(value) => matches!(**value, super::Scalar::Text(_)),
            _ => false,
        }
    }

    /// A call of `function` on it, if a rollup may be unable to hold its value.
    fn if_doubtful(&self, function: Function) -> Option<Self> {
        let of = if let Self::Call(call) = self { call.of } else { Int64 };
        let gives = if function == Function::Try { of } else { Int64 };
        let call = || Typed::internal(function, vec![Typed::any(self.clone(), of)], gives).expression;
        (self.can_fail() || (of.is_text() && !self.is_part_of_document())).then(call)
    }

    /// Whether it is a stored JSON value or a path of one, and so not too long to store again.
    fn is_part_of_document(&self) -> bool {
        let Self::Call(call) = self else { return false };
        match call.function {
            Function::Document => true,
            Function::Public(Operation::Json(operation)) if operation != JsonOperation::SortKey => {
                call.arguments[0].expression.is_part_of_document()
            }
            _ => false,
        }
    }

    /// What a rollup holds of it: NULL where it fails.
    pub fn or_null(&self) -> Self {
        self.if_doubtful(Function::Try).unwrap_or_else(|| self.clone())
    }

    /// Something that fails where one of `marks` is not NULL; `None` if there are none.
    pub fn failing_by(marks: Vec<Self>) -> Option<Self> {
        (!marks.is_empty()).then(|| marks.into_iter().fold(one(), Typed::unless_marked_by).expression)
    }

    /// The mark of each row on which it fails, if there can be any.
    pub fn mark(&self) -> Option<Self> {
        self.if_doubtful(Function::MarkOf)
    }
}

impl Predicate {
    /// The rows that pass, and those on which it fails.
    pub fn or_failing(&self) -> Self {
        self.map_tests(&|tested, test| match tested.mark().filter(|_| tested.can_fail()) {
            Some(mark) => Self::Any(vec![Self::Test(tested.or_null(), test.clone()), Self::not_null(mark)]),
            None => Self::Test(tested.clone(), test.clone()),
        })
    }

    /// The mark of each row on which it fails, or which passes and has a `value` that fails, if there can be any.
    pub fn mark(&self, value: Option<&Expression>) -> Option<Expression> {
        let of_value = value.and_then(Expression::mark);
        if *self == Self::TRUE {
            return of_value;
        }
        let then = of_value.map_or_else(one, |mark| one().unless_marked_by(mark));
        Typed::case(vec![(self.clone(), then)], one()).ok()?.expression.mark()
    }

    /// Every row, but it fails on those that have a `mark`.
    pub fn unless(mark: ColumnId) -> Self {
        Self::not_null(one().unless(mark).expression)
    }
}
