//! How a database is opened.

use std::sync::Arc;
use std::time::Duration;

use furldb_merge::policy::{Limits, Size};

use crate::limits;
use crate::storage::{Access, Disk, FileSystem};
use crate::timestamp::Timestamp;

/// Settings for [`Database::open_with`](crate::Database::open_with). Most users need at most the first two.
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) memory: usize,
    pub(crate) threads: usize,
    pub(crate) background: bool,
    pub(crate) access: Access,
    pub(crate) lock_patience: Duration,
    pub(crate) clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    pub(crate) file_system: Arc<dyn FileSystem>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            memory: 256_000_000,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            background: true,
            access: Access::default(),
            lock_patience: Duration::ZERO,
            clock: Arc::new(Timestamp::now),
            file_system: Arc::new(Disk),
        }
    }
}

impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Options")
            .field("memory", &self.memory)
            .field("threads", &self.threads)
            .field("background_merges", &self.background)
            .field("access", &self.access)
            .field("wait_for_lock", &self.lock_patience)
            .finish_non_exhaustive()
    }
}

impl Options {
    /// The bytes that all transactions and merges share: 256 MB by default, and 1 MB at least. Mapped files and
    /// queries, which have [their own limit](crate::Query::memory_limit), are not counted.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes.max(1 << 20), ..self }
    }

    /// The threads that one query may use; by default, one for each core. The background merges on half as many, and
    /// on two at most; a compaction uses up to four.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: threads.max(1), ..self }
    }

    /// With `false`, no thread merges: jobs run when the caller [asks](crate::Database::wait_for_merges), and inside a
    /// commit that would otherwise have to wait for them.
    pub fn background_merges(self, background: bool) -> Self {
        Self { background, ..self }
    }

    /// Whether the database may write.
    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// How long to wait for another process to stop writing, before failing with [`Error::Locked`](crate::Error::Locked).
    /// By default it does not wait. A service whose new process starts before the old one has ended sets this.
    pub fn wait_for_lock(self, patience: Duration) -> Self {
        Self { lock_patience: patience, ..self }
    }

    /// The clock that retention and accepted times follow, in place of the system's.
    pub fn clock(self, clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// Where the files are, in place of the local disk. Tests use it to cut the power.
    pub fn file_system(self, file_system: Arc<dyn FileSystem>) -> Self {
        Self { file_system, ..self }
    }

    pub(crate) fn now(&self) -> i64 {
        (self.clock)().micros()
    }

    /// What the rows of open transactions may take. Writing a segment takes a few megabytes whatever the budget.
    pub(crate) fn buffer_bytes(&self) -> usize {
        (self.memory / 4 * 3).saturating_sub(4 << 20).max(self.memory / 2)
    }

    /// What one thread may hold of the groups of a rollup that it builds.
    pub(crate) fn fold_bytes(&self) -> usize {
        (self.memory / 32).min(32 << 20)
    }

    /// What segments that live in the manifest may take.
    pub(crate) fn inline_bytes(&self) -> usize {
        self.memory / 16
    }

    /// The most merges at once. Each may take an eighth of the budget.
    pub(crate) fn merge_threads(&self) -> usize {
        self.threads.min(4)
    }

    pub(crate) fn merge_limits(&self, columns: usize) -> Limits {
        let memory = self.memory as u64;
        let size = Size { rows: limits::SEGMENT_ROWS as u64, strings: memory / 64, string_bytes: memory / 2 };
        let block_bytes = (columns + 4) * furldb_codecs::BLOCK_ROWS * size_of::<i64>();
        Limits { size, fan_in: (self.memory / 16 / block_bytes).clamp(8, 32) }
    }
}
