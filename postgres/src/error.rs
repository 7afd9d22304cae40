//! What goes wrong on a connection.

use std::io;

use furldb_sql::Position;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) enum Error {
    /// The client is told, and the connection goes on.
    Statement(Report),
    /// The client is told, and the connection ends.
    Fatal(Report),
    /// The client cannot be told.
    Gone,
}

pub(crate) struct Report {
    /// Its SQLSTATE.
    pub code: &'static str,
    pub message: String,
    /// In the statement's text.
    pub position: Option<Position>,
}

pub(crate) fn refusal<T>(code: &'static str, message: impl Into<String>) -> Result<T> {
    Err(Error::Statement(Report { code, message: message.into(), position: None }))
}

pub(crate) fn fatal(code: &'static str, message: impl Into<String>) -> Error {
    Error::Fatal(Report { code, message: message.into(), position: None })
}

pub(crate) fn violation(what: &str) -> Error {
    fatal("08P01", format!("the protocol is violated: {what}"))
}

impl From<io::Error> for Error {
    fn from(_: io::Error) -> Self {
        Self::Gone
    }
}

impl From<furldb_sql::Error> for Error {
    fn from(error: furldb_sql::Error) -> Self {
        Self::Statement(Report { code: error.sqlstate(), message: error.message(), position: error.position() })
    }
}

impl From<datafusion::error::DataFusionError> for Error {
    fn from(error: datafusion::error::DataFusionError) -> Self {
        furldb_sql::Error::from(error).into()
    }
}

impl From<bytes::TryGetError> for Error {
    fn from(_: bytes::TryGetError) -> Self {
        Self::Statement(Report { code: "08P01", message: "a message or a value ends too soon".into(), position: None })
    }
}
