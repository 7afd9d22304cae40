//! What all handles and threads of one open database share.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::execute::Pool;
use crate::jobs::Board;
use crate::storage::{Folder, Store};
use crate::write::{Budget, CommitQueue};
use crate::{Error, Options, Result};

pub(crate) struct Engine {
    pub options: Options,
    pub store: Store,
    pub budget: Budget,
    pub commits: CommitQueue,
    pub board: Board,
    pub pool: Pool,
    /// Held by whoever changes or removes what is already committed: a job as it commits, a delete or a change of
    /// definition all the way through. Appends do not take it. It is taken before the store's turn to commit.
    pub structure: Mutex<()>,
    /// The bytes of the raw segments that commits have added.
    pub committed_bytes: AtomicU64,
    pub is_closing: AtomicBool,
}

impl Engine {
    pub fn open(path: &Path, options: Options) -> Result<Self> {
        Ok(Self {
            store: Store::open(Folder::new(options.file_system.clone(), path)?, options.access)?,
            budget: Budget::new(options.buffer_bytes()),
            commits: CommitQueue::default(),
            board: Board::default(),
            pool: Pool::new(options.threads - 1),
            structure: Mutex::default(),
            committed_bytes: 0.into(),
            is_closing: false.into(),
            options,
        })
    }

    /// Long work calls this between blocks, so that closing does not wait for it.
    pub fn check_open(&self) -> Result<()> {
        if self.is_closing.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
