//! The program's errors, which end as a line on standard error.

use std::fmt::Display;
use std::io;

use datafusion::arrow::error::ArrowError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Says what went wrong, where, and what to do.
    #[error("{0}")]
    Message(String),
    #[error("{0}")]
    Sql(#[from] furldb_sql::Error),
    #[error("{0}; the load is either wholly there or wholly absent, so count the rows before you repeat it")]
    UncertainCommit(furldb::Error),
    /// Whatever reads our output has had enough, as `head` does. That is no failure.
    #[error("the output was closed")]
    ClosedPipe,
    /// The output was closed with statements of a script still to run, which must not pass for success.
    #[error("the script was not run to its end")]
    Abandoned,
}

impl Error {
    /// An error in writing to standard output.
    pub fn output(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Message(format!("cannot write the output: {error}")),
        }
    }
}

impl From<furldb::Error> for Error {
    fn from(error: furldb::Error) -> Self {
        Self::Message(error.to_string())
    }
}

impl From<furldb_read::Error> for Error {
    fn from(error: furldb_read::Error) -> Self {
        Self::Message(error.to_string())
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::IoError(_, cause) => Self::output(cause),
            other => Self::Message(other.to_string()),
        }
    }
}

/// Returns an [`Error::Message`].
macro_rules! fail {
    ($($format:tt)*) => {
        return Err($crate::error::Error::Message(format!($($format)*)))
    };
}
pub(crate) use fail;

/// Puts the name of the file or thing concerned before an error.
pub trait Context<T> {
    fn context(self, subject: &str) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, subject: &str) -> Result<T> {
        self.map_err(|error| Error::Message(format!("{subject}: {error}")))
    }
}
