//! The handle of an open database.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use furldb_merge::scheduler::Scheduler;

use crate::clock::Clock;
use crate::engine::Engine;
use crate::jobs::EngineJobs;
use crate::storage;
use crate::storage::manifest::Edit;
use crate::write::Committer;
use crate::{
    Access, Answer, Error, Explanation, Options, Query, Result, RowStream, Snapshot, Table, TableDef, Transaction,
};

/// An open database: a folder of tables. It is `Send + Sync` and cheap to clone.
///
/// It closes when the last clone, [`Table`] and [`Transaction`] is dropped. Merges under way are then given up.
#[derive(Clone)]
pub struct Database(Arc<Handle>);

struct Handle {
    engine: Arc<Engine>,
    /// Started with the first write.
    scheduler: OnceLock<Result<Scheduler<EngineJobs>>>,
    committer: Committer,
}

impl Handle {
    fn close(&mut self) -> Result<()> {
        self.engine.is_closing.store(true, Relaxed);
        self.scheduler.take();
        // Snapshots may outlive the lock, and the next writer does not know of them.
        if Arc::strong_count(&self.engine) > 1 {
            storage::mappings::hold_newest(&self.engine.store.current());
        }
        let outcome = self.engine.store.close();
        self.engine.store.folder.log_warnings();
        outcome
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::warn!(%error, "the database closed without a checkpoint; all commits are still durable");
        }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let engine = self.engine();
        f.debug_struct("Database").field("folder", &engine.store.folder.path).field("options", &engine.options).finish()
    }
}

impl Database {
    /// Opens the database in a folder for reading and writing, and creates it if need be.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(folder, Options::default())
    }

    /// Opens the database in a folder with other than the default settings.
    pub fn open_with(folder: impl AsRef<Path>, options: Options) -> Result<Self> {
        let engine = Arc::new(Engine::open(folder.as_ref(), options)?);
        let database = Self(Arc::new(Handle { engine, scheduler: OnceLock::new(), committer: Committer::default() }));
        if database.engine().options.access == Access::ReadWrite {
            database.scheduler()?;
        }
        database.engine().store.folder.log_warnings();
        Ok(database)
    }

    /// Drops this handle. If it is the last, closes the database and says whether its final checkpoint was written.
    pub fn close(self) -> Result<()> {
        Arc::into_inner(self.0).map_or(Ok(()), |mut handle| handle.close())
    }

    /// Creates a table, or checks that it is there exactly as declared.
    ///
    /// Fails with [`Error::Mismatch`], which lists the differences, if it is there in another form.
    pub fn declare(&self, table: TableDef) -> Result<Table> {
        self.define(&table, |stored, _| stored.differences(&table))
    }

    /// Creates a table, or adds to it the columns, rollups, metrics and indexes that `table` has and it lacks. Longer
    /// retentions and bounds on times are taken too. A service does this at every start.
    ///
    /// Nothing is ever dropped or shortened, so an older version of the service still starts after a rollback. Fails with
    /// [`Error::Mismatch`], and changes nothing, if `table` contradicts what is there.
    pub fn evolve(&self, table: TableDef) -> Result<Table> {
        let handle = self.define(&table, |stored, dropped| {
            let declared = stored.restore_columns(&table, dropped);
            stored.absorb(&declared);
            stored.contradictions(&declared)
        })?;
        let engine = self.engine();
        let state = engine.store.current().table(&table.name)?.clone();
        let stored = &state.schema.shape.columns;
        let declared = table.columns.iter().filter_map(|column| stored.iter().find(|it| it.name == column.name));
        engine.declared_columns.lock().insert(state.id, declared.map(|column| column.id).collect());
        Ok(handle)
    }

    /// The table with this name.
    pub fn table(&self, name: &str) -> Result<Table> {
        Ok(Table::new(self.clone(), self.snapshot()?.manifest.table(name)?))
    }

    /// The definitions of all tables, in the order that they were made.
    pub fn tables(&self) -> Result<Vec<Arc<TableDef>>> {
        Ok(self.snapshot()?.tables())
    }

    /// Drops a table with all its rows, rollups and indexes.
    pub fn drop_table(&self, name: &str) -> Result<()> {
        let engine = self.writable()?;
        let id = engine.store.current().table(name)?.id;
        engine.turns.during([id], || engine.store.writer()?.commit(&[Edit::Drop(id)]))
    }

    /// Starts a transaction.
    pub fn transaction(&self) -> Transaction {
        Transaction::new(self.clone())
    }

    /// The database as it is now, for several queries that must agree with each other.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let engine = self.engine();
        Ok(Snapshot { manifest: engine.store.snapshot()?, now: engine.options.now(), engine: engine.clone() })
    }

    /// Runs a query on a fresh snapshot. See [`Snapshot::query`].
    pub fn query(&self, query: &Query) -> Result<Answer> {
        let mut snapshot = self.snapshot()?;
        loop {
            let outcome = snapshot.query(query);
            if !matches!(outcome, Err(Error::Damaged(_))) {
                return outcome;
            }
            // Another process may have merged away a segment that the snapshot did not hold.
            let newer = self.snapshot()?;
            if !snapshot.may_have_lost_files_to(&newer) {
                return outcome;
            }
            snapshot = newer;
        }
    }

    /// Streams the result of a query on a fresh snapshot. See [`Snapshot::stream`].
    pub fn stream(&self, query: &Query) -> Result<RowStream> {
        self.snapshot()?.stream(query)
    }

    /// How a query would be answered now.
    pub fn explain(&self, query: &Query) -> Result<Explanation> {
        self.snapshot()?.explain(query)
    }

    /// Where to resume a source: the first position that is not [committed](Transaction::add_positions), counting from
    /// the least that is. Later ones may be, if commits have overtaken each other; see [`Self::missing_positions`].
    pub fn position(&self, source: &str) -> Result<Option<u64>> {
        Ok(self.snapshot()?.manifest.positions.first_missing(source))
    }

    /// The parts of a range of positions that are not committed, ascending. Each can be committed as it is.
    pub fn missing_positions(&self, source: &str, positions: Range<u64>) -> Result<Vec<Range<u64>>> {
        Ok(self.snapshot()?.manifest.positions.missing(source, &positions))
    }

    /// Copies the database as it is now into a folder that is empty, not there, or left by a backup that was
    /// killed. It makes hard links where it can, and writes go on meanwhile. The copy opens as a database.
    pub fn backup(&self, folder: impl AsRef<Path>) -> Result<()> {
        storage::back_up(&self.engine().store.folder, &self.snapshot()?.manifest, folder.as_ref())
    }

    /// Runs background jobs, on this thread too, until none is due: rollups then hold all that was committed before,
    /// and what has expired is purged as far as that pays. Returns the error of a job that fails.
    pub fn wait_for_merges(&self) -> Result<()> {
        self.eager_scheduler()?.run_until_idle(None)
    }

    /// [Compacts](Table::compact) every table.
    pub fn compact(&self) -> Result<()> {
        let tables: Vec<_> = self.writable()?.store.current().tables.keys().copied().collect();
        tables.into_iter().try_for_each(|table| self.compact_table(table))?;
        self.engine().store.writer()?.checkpoint()
    }

    /// Says that the clock is right. Purges go by a reading only some time after it, and after a leap of more than a
    /// table's shortest retention only once that has passed again. This lets them catch up at once.
    pub fn confirm_clock(&self) -> Result<()> {
        let now = self.engine().options.now();
        let mut writer = self.writable()?.store.writer()?;
        let manifest = writer.manifest();
        let edits: Vec<_> =
            manifest.tables.values().flat_map(|table| table.edits_for(Clock::trusted_at(now))).collect();
        drop(manifest);
        writer.commit_as(&edits, true)
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }

    /// Whether both are handles from the same call that opened a database.
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn committer(&self) -> &Committer {
        &self.0.committer
    }

    /// The engine, once it holds the write lock.
    pub(crate) fn writable(&self) -> Result<&Arc<Engine>> {
        self.scheduler().map(|_| self.engine())
    }

    pub(crate) fn scheduler(&self) -> Result<&Scheduler<EngineJobs>> {
        let engine = self.engine();
        engine.store.start_writing()?;
        let start = || {
            let threads = if engine.options.background { engine.options.merge_threads().div_ceil(2) } else { 0 };
            Scheduler::start(EngineJobs(engine.clone()), threads)
                .map_err(Error::io("start", Path::new("a thread for merges")))
        };
        self.0.scheduler.get_or_init(start).as_ref().map_err(Error::clone)
    }

    pub(crate) fn eager_scheduler(&self) -> Result<&Scheduler<EngineJobs>> {
        let scheduler = self.scheduler()?;
        self.engine().board.be_eager_below(self.engine().store.next_id());
        scheduler.wake();
        Ok(scheduler)
    }
}
