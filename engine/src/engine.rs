//! What all handles and threads of one open database share.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use furldb_codecs::ColumnId;
use parking_lot::Mutex;

use crate::execute::Pool;
use crate::jobs::Board;
use crate::storage::manifest::{Edit, TableId, TableState};
use crate::storage::{Folder, Store};
use crate::turns::Turns;
use crate::write::{Budget, CommitQueue};
use crate::{Error, Options, Result, Timestamp};

pub(crate) struct Engine {
    pub options: Options,
    pub store: Store,
    pub budget: Budget,
    pub commits: CommitQueue,
    pub board: Board,
    pub pool: Pool,
    pub turns: Turns,
    /// The columns of each table that this process has [declared](crate::Database::evolve), in the order declared.
    pub declared_columns: Mutex<HashMap<TableId, Vec<ColumnId>>>,
    /// The bytes of the raw segments that commits have added.
    pub committed_bytes: AtomicU64,
    pub is_closing: AtomicBool,
}

impl Engine {
    pub fn open(path: &Path, options: Options) -> Result<Self> {
        Ok(Self {
            store: Store::open(Folder::new(options.file_system.clone(), path)?, options.access, options.lock_patience)?,
            budget: Budget::new(options.buffer_bytes()),
            commits: CommitQueue::default(),
            board: Board::default(),
            pool: Pool::new(options.threads - 1),
            turns: Turns::default(),
            declared_columns: Mutex::default(),
            committed_bytes: 0.into(),
            is_closing: false.into(),
            options,
        })
    }

    /// The edits that record a reading of the clock for `table`. A leap is logged.
    pub fn clock_edits(&self, table: &TableState, now: i64) -> Vec<Edit> {
        let clock = table.clock_at(now);
        let mut edits = Vec::new();
        if clock.latest != table.clock.latest {
            edits.push(Edit::Clock(table.id, clock.latest));
        }
        if clock.leaps != table.clock.leaps {
            if let Some(leap) = clock.leaps.last().filter(|leap| leap.is_forward() && leap.to == now) {
                self.store.folder.warn(format!(
                    "the clock has leapt from {} to {}, so table {:?} purges the rows from before only once their \
                     retention has passed again",
                    Timestamp::from_micros(leap.from),
                    Timestamp::from_micros(leap.to),
                    table.schema.def().name
                ));
            }
            edits.push(Edit::Leaps(table.id, clock.leaps));
        }
        edits
    }

    /// Long work calls this between blocks, so that closing does not wait for it.
    pub fn check_open(&self) -> Result<()> {
        if self.is_closing.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
