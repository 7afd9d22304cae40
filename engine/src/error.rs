//! What can go wrong, in words that say what, where and what to do.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A result with furl's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Unless the variant says otherwise, it changed nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A definition, query or argument cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// No database, table, column, rollup or index has that name.
    #[error("{0}")]
    NotFound(String),
    /// A table was declared differently from how it is stored.
    #[error("table {table:?} differs from its declaration: {}", differences.join("; "))]
    Mismatch {
        /// The table.
        table: String,
        /// Each difference, in words.
        differences: Vec<String>,
    },
    /// A row does not fit its table.
    #[error("{0}; nothing was appended")]
    Rejected(Rejection),
    /// The operation needs rows that have expired or were never kept. The text names what would work.
    #[error("{0}")]
    Expired(String),
    /// A commit's range of positions partly repeats what is stored.
    #[error("some of this commit's positions in source {name:?} are stored and others are not; resume from {stored}")]
    Overlap {
        /// The source.
        name: String,
        /// The first position that is not stored.
        stored: u64,
    },
    /// A commit inserts a row whose [primary key](crate::TableDef::primary_key) another has.
    #[error("table {table:?} already has a row with the key {key}; nothing was written")]
    DuplicateKey {
        /// The table.
        table: String,
        /// The key's columns and values, in words.
        key: String,
    },
    /// The rows that a commit [was to delete](crate::Transaction::delete_exactly) have changed since they were read.
    #[error("rows of table {0:?} were changed by another commit after they were read; try again")]
    Conflict(String),
    /// Another process, or another [`Database`](crate::Database) in this one, is writing.
    #[error("{} is open for writing elsewhere; close it there, or open it read-only", .0.display())]
    Locked(PathBuf),
    /// The database was opened read-only, or has been closed.
    #[error("the database is not open for writing")]
    ReadOnly,
    /// Merges are too far behind for this commit to be taken in time. It can be tried again.
    #[error("merges of table {0:?} are behind; try the commit again")]
    Busy(String),
    /// Too many async [commits](crate::limits::QUEUED_COMMITS) or [queries](crate::limits::QUEUED_QUERIES) are waiting, and
    /// this one was not made.
    #[error("too many async commits or queries are waiting already; await some before starting more")]
    QueueFull,
    /// A [cap on the disk](crate::TableDef::max_bytes) is reached, and nothing more can be given up for new rows.
    #[error(
        "{} has reached its cap of {max_bytes} bytes, and holds only what must be kept (lookup tables, rollups with no \
         grain, rows that are dated ahead of the clock, and the newest rows and buckets); raise max_bytes, or delete some of that",
        table.as_ref().map_or("the database".into(), |name| format!("table {name:?}"))
    )]
    Full {
        /// The table whose cap it is; `None` for the database's.
        table: Option<String>,
        /// The cap.
        max_bytes: u64,
    },
    /// A query was cancelled.
    #[error("the query was cancelled")]
    Cancelled,
    /// A query ran past its time limit.
    #[error("the query ran past its time limit")]
    TimedOut,
    /// A query needs more than its memory limit, in bytes.
    #[error(
        "the query needs more than its memory limit of {0} bytes; raise the limit, or ask for fewer groups or rows"
    )]
    OutOfMemory(usize),
    /// The file system failed. If this comes from a commit, that is wholly there or wholly absent after reopening.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// What was being done.
        action: &'static str,
        /// To what.
        path: PathBuf,
        /// What the system said.
        cause: Arc<io::Error>,
    },
    /// An earlier failure left it unknown what is on disk. Reads go on.
    #[error("writes are refused until the database is reopened, because of an earlier failure: {0}")]
    Poisoned(Arc<Error>),
    /// An [`Appender`](crate::Appender) has given up rows that can never be committed, or that it still had when it closed.
    #[error("an appender could not commit {rows} rows: {cause}")]
    Lost {
        /// The rows that were given up since this was last reported.
        rows: u64,
        /// Why the first of them were.
        cause: Arc<Error>,
    },
    /// Stored bytes are not what was written.
    #[error("{0}; run `furl check` to see what is affected")]
    Damaged(String),
    /// Stored data comes from a later release.
    #[error("{0} is not known to this version of furl; upgrade to read it")]
    Unsupported(String),
    /// A thread of furl panicked. This is a bug.
    #[error("furl panicked: {0}")]
    Panicked(String),
}

/// A row that does not fit its table.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("row {row}, column {column:?}: {reason}")]
pub struct Rejection {
    /// Its place in the batch, from 0. For single rows, the number that the transaction took for the table before it.
    pub row: usize,
    /// The column at fault.
    pub column: String,
    /// What is wrong with the value.
    pub reason: String,
}

impl From<furldb_codecs::Error> for Error {
    fn from(error: furldb_codecs::Error) -> Self {
        match error {
            furldb_codecs::Error::Damaged(what) => Self::Damaged(what),
            furldb_codecs::Error::Unsupported(what) => Self::Unsupported(what),
            furldb_codecs::Error::Invalid(what) => Self::Invalid(what),
            // A segment's sink wraps its own errors, which know their file.
            furldb_codecs::Error::Io(error) => {
                error.downcast().unwrap_or_else(Self::io("encode", Path::new("a segment")))
            }
        }
    }
}

impl Error {
    /// Whether the disk, or the user's share of it, is full.
    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded))
    }

    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause: Arc::new(cause) }
    }
}

/// Returns [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)+) => {
        return Err($crate::error::Error::Invalid(format!($($message)+)))
    };
}
pub(crate) use invalid;
