//! What the statements of a session may do.

use datafusion::execution::SessionState;

use crate::error::refuse;
use crate::{MemoryLimit, Result};

/// What the statements of a [`Session`](crate::Session) may do. By default that is everything, and no statement changes it.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Permissions {
    writes: bool,
    files: bool,
    most_memory: Option<MemoryLimit>,
}

impl Default for Permissions {
    fn default() -> Self {
        Self { writes: true, files: true, most_memory: None }
    }
}

impl Permissions {
    /// Whether they may change the database.
    pub fn writes(self, writes: bool) -> Self {
        Self { writes, ..self }
    }

    /// Whether they may name files or S3: in `COPY`, in `FROM`, or for a new external table. Existing ones can always be read.
    pub fn files(self, files: bool) -> Self {
        Self { files, ..self }
    }

    /// The highest that they may set `furl.memory_limit` to.
    pub fn most_memory(self, limit: MemoryLimit) -> Self {
        Self { most_memory: Some(limit), ..self }
    }

    pub(crate) fn of(state: &SessionState) -> Self {
        state.config().get_extension().map_or_else(Self::default, |permissions| *permissions)
    }

    pub(crate) fn allows_writes(self) -> bool {
        self.writes
    }

    pub(crate) fn check_files(self) -> Result<()> {
        if !self.files {
            refuse!("permission denied for the server's files; use COPY with STDIN or STDOUT, as psql's \\copy does");
        }
        Ok(())
    }

    pub(crate) fn check_memory(self, limit: MemoryLimit) -> Result<()> {
        match self.most_memory {
            Some(most) if limit > most => refuse!("permission denied for a memory limit above {most}"),
            _ => Ok(()),
        }
    }
}
