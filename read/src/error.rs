//! Why a file cannot be read.

use std::fmt::Display;

use arrow::error::ArrowError;

/// The result of reading.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One sentence that names the file, the line and the column, and the [option](crate::Options) that helps if one does.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    /// An error with these words, for a [`Sink`](crate::Sink) to stop a load with.
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

impl From<furldb::Error> for Error {
    fn from(error: furldb::Error) -> Self {
        Self::new(error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::new(error)
    }
}

macro_rules! fail {
    ($($format:tt)*) => {
        return Err($crate::error::Error::new(format_args!($($format)*)))
    };
}
pub(crate) use fail;

/// Puts the name of the file or thing concerned before an error.
pub trait Context<T> {
    fn context(self, subject: &str) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, subject: &str) -> Result<T> {
        self.map_err(|error| Error(format!("{subject}: {error}")))
    }
}
