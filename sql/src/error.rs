//! One error for the engine's failures and DataFusion's.

use std::fmt;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement failed. It prints as the cause alone, without the layers that it came through.
#[derive(Debug)]
pub struct Error(DataFusionError);

impl Error {
    /// The engine's error, if that is the cause. A cancelled statement has [`furldb::Error::Cancelled`].
    pub fn engine(&self) -> Option<&furldb::Error> {
        match self.0.find_root() {
            DataFusionError::External(cause) => cause.downcast_ref(),
            _ => None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.find_root() {
            DataFusionError::SQL(cause, _) => match &**cause {
                ParserError::RecursionLimitExceeded => {
                    write!(f, "the statement is nested more than {} levels deep", crate::limits::NESTING)
                }
                ParserError::ParserError(what) | ParserError::TokenizerError(what) => write!(f, "syntax error: {what}"),
            },
            cause => f.write_str(&cause.message()),
        }
    }
}

impl std::error::Error for Error {}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self(error)
    }
}

impl From<furldb::Error> for Error {
    fn from(error: furldb::Error) -> Self {
        Self(from_engine(error))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self(error.into())
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        Self(error.into())
    }
}

/// An error of the engine, or of its sketches or calendar, as DataFusion carries it.
pub(crate) fn from_engine(error: impl Into<furldb::Error>) -> DataFusionError {
    DataFusionError::External(Box::new(error.into()))
}

/// Returns an error with a formatted message, as this crate's or as DataFusion's.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err(datafusion::error::DataFusionError::Plan(format!($($message)+)).into())
    };
}
pub(crate) use refuse;
