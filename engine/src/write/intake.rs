//! What all the transactions of one database share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use furldb_codecs::ColumnId;
use parking_lot::Mutex;

use super::budget::Budget;
use super::commit::{Commits, Ended};
use super::committer::Committer;
use super::request::Request;
use crate::define::ColumnDef;
use crate::engine::Engine;
use crate::error::Result;
use crate::jobs::Runner;
use crate::storage::manifest::{TableId, TableState};

/// Whatever holds it keeps the database open.
pub(crate) struct Intake {
    pub(super) budget: Budget,
    pub(super) committer: Committer,
    commits: Commits,
    /// The columns of each table that this process has [declared](crate::Database::evolve), in the order declared.
    declared_columns: Mutex<HashMap<TableId, Vec<ColumnId>>>,
    pub runner: Arc<Runner>,
}

impl Intake {
    pub fn new(runner: Runner) -> Self {
        Self {
            budget: Budget::new(runner.engine.options.buffer_bytes()),
            committer: Committer::default(),
            commits: Commits::default(),
            declared_columns: Mutex::default(),
            runner: Arc::new(runner),
        }
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.runner.engine
    }

    /// As [`Runner::writable`].
    pub fn writable(&self) -> Result<&Arc<Engine>> {
        self.runner.writable()
    }

    /// The bytes of the raw segments that commits have added.
    pub fn committed_bytes(&self) -> u64 {
        self.commits.raw_bytes.load(Relaxed)
    }

    /// Notes which columns of `table` this process knows, for rows whose values have no names.
    pub fn declare_columns(&self, table: &TableState, columns: &[ColumnDef]) {
        let stored = &table.schema.shape.columns;
        let declared = columns.iter().filter_map(|column| stored.iter().find(|it| it.name == column.name));
        self.declared_columns.lock().insert(table.id, declared.map(|column| column.id).collect());
    }

    pub(super) fn declared_columns(&self, table: TableId) -> Vec<ColumnId> {
        self.declared_columns.lock().get(&table).cloned().unwrap_or_default()
    }

    /// Commits each of `requests`. If one deletes, it is the only one.
    pub(super) fn commit_all(&self, requests: Vec<Request>) -> Vec<Ended> {
        let ended = self.commits.make(self.engine(), requests);
        self.runner.note_commit();
        self.engine().store.folder.log_warnings();
        ended
    }
}
