//! What can go wrong between values and their bytes.

/// A failure to read or write the segment format.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Stored bytes are not what a writer produces. The text says where and how.
    #[error("{0}")]
    Damaged(String),
    /// Stored bytes use a version or tag from a later release. The text names it.
    #[error("{0} is not known to this version of furl; upgrade to read it")]
    Unsupported(String),
    /// A caller's argument cannot be used. The text says why.
    #[error("{0}")]
    Invalid(String),
    /// The sink that a writer was given failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<crate::number::Failure> for Error {
    fn from(failure: crate::number::Failure) -> Self {
        Self::Invalid(failure.to_string())
    }
}

impl Error {
    /// Damage, described by `what`.
    #[cold]
    pub fn damaged(what: impl Into<String>) -> Self {
        Self::Damaged(what.into())
    }

    /// Puts `place` in front of a report of damage.
    #[cold]
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Damaged(what) => Self::Damaged(format!("{place}: {what}")),
            Self::Unsupported(what) => Self::Unsupported(format!("{place}: {what}")),
            other => other,
        }
    }
}
