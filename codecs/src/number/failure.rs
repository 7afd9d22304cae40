//! Why an expression has no value for a row.

use std::fmt::{self, Display};
use std::sync::Arc;

/// Why an expression has no value for a row. It is an error only where that value is needed.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// A divisor is zero.
    DivisionByZero,
    /// A result does not fit its type. The text says which.
    OutOfRange(Arc<str>),
    /// An argument is not one that its function takes. The text says which.
    Invalid(Arc<str>),
}

impl Failure {
    /// `value` does not fit the type that is `named`.
    #[cold]
    pub fn out_of_range(value: impl Display, named: impl Display) -> Self {
        Self::OutOfRange(format!("{value} is out of range for {named}").into())
    }

    /// A bad argument, described by `what`.
    #[cold]
    pub fn invalid(what: impl Into<Arc<str>>) -> Self {
        Self::Invalid(what.into())
    }

    /// What a rollup keeps of it. On disk.
    pub(crate) fn mark(&self) -> i64 {
        match self {
            Self::DivisionByZero => 1,
            Self::OutOfRange(_) => 2,
            Self::Invalid(_) => 3,
        }
    }

    /// A failure of the kind that has this [mark](Self::mark), without the values that caused it.
    pub(crate) fn from_mark(mark: i64) -> Self {
        match mark {
            1 => Self::DivisionByZero,
            2 => Self::OutOfRange("a computed value is out of range for its type".into()),
            _ => Self::invalid("a row has a value that its cast or function does not take"),
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DivisionByZero => "division by zero; to get NULL instead, divide by nullif(divisor, 0)",
            Self::OutOfRange(what) | Self::Invalid(what) => what,
        })
    }
}
