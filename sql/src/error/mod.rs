//! One error for the engine's failures and DataFusion's.

mod names;
mod position;
mod rewordings;
mod scrub;
mod sentence;
mod state;

use std::fmt;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;

pub(crate) use self::names::Surroundings;
pub use self::position::Position;
use self::sentence::Sentence;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement failed. It prints as one sentence in SQL's terms, and its source is the cause as that was raised.
#[derive(Debug)]
pub struct Error(Box<Failure>);

#[derive(Debug)]
struct Failure {
    cause: DataFusionError,
    /// Present once the statement has been looked at.
    sentence: Option<Sentence>,
}

impl Error {
    /// The engine's error, if that is the cause. A cancelled statement has [`furldb::Error::Cancelled`].
    pub fn engine(&self) -> Option<&furldb::Error> {
        match self.0.cause.find_root() {
            DataFusionError::External(cause) => cause.downcast_ref(),
            _ => None,
        }
    }

    /// The sentence without its position.
    pub fn message(&self) -> String {
        self.0.sentence.as_ref().map_or_else(|| self.to_string(), |sentence| sentence.text.clone())
    }

    /// PostgreSQL's code for this kind of error, such as `42P01` for a table that is not there.
    pub fn sqlstate(&self) -> &'static str {
        state::of(self.engine(), &self.message())
    }

    /// Where the statement is wrong, if it is at one place.
    pub fn position(&self) -> Option<Position> {
        self.0.sentence.as_ref()?.position
    }

    /// Counts the position from the start of a script, in which the statement begins at `start`.
    #[must_use]
    pub fn in_script(mut self, start: Position) -> Self {
        if let Some(Sentence { position: Some(position), .. }) = &mut self.0.sentence {
            *position = position.after(start);
        }
        self
    }

    /// Adds the position and the advice that the statement and its tables give.
    pub(crate) fn explained(mut self, sql: &str, surroundings: Option<&Surroundings>) -> Self {
        self.0.sentence = Some(Sentence::of(&self.0.cause, Some(sql), surroundings));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.sentence {
            Some(sentence) => sentence.fmt(f),
            None => Sentence::of(&self.0.cause, None, None).fmt(f),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0.cause)
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        error.0.cause
    }
}

impl From<DataFusionError> for Error {
    fn from(cause: DataFusionError) -> Self {
        Self(Box::new(Failure { cause, sentence: None }))
    }
}

impl From<furldb::Error> for Error {
    fn from(error: furldb::Error) -> Self {
        from_engine(error).into()
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        DataFusionError::from(error).into()
    }
}

/// An error of the engine, or of its sketches or calendar, as DataFusion carries it.
pub(crate) fn from_engine(error: impl Into<furldb::Error>) -> DataFusionError {
    DataFusionError::External(Box::new(error.into()))
}

/// Why a function that the engine shares has no value for a row, as an error.
pub(crate) fn failed(failure: furldb::plumbing::parts::number::Failure) -> DataFusionError {
    DataFusionError::Plan(failure.to_string())
}

/// Returns an error with a formatted message, as this crate's or as DataFusion's.
///
/// The message says what is wrong and then, after a semicolon, what to write instead. To give the position, put the
/// parser's `Location` anywhere in it.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err(datafusion::error::DataFusionError::Plan(format!($($message)+)).into())
    };
}
pub(crate) use refuse;
