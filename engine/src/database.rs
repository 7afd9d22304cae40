//! The handle of an open database.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use furldb_merge::scheduler::{Jobs, Scheduler};

use crate::engine::Engine;
use crate::jobs::EngineJobs;
use crate::storage;
use crate::storage::manifest::Edit;
use crate::write::Committer;
use crate::{
    Access, Answer, Error, Explanation, Options, Query, Result, RowStream, Snapshot, StartedJob, Table, TableDef,
    Transaction,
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
        self.engine.store.close()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::warn!(%error, "the database closed without a checkpoint; all commits are still durable");
        }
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
        Ok(database)
    }

    /// Drops this handle. If it is the last, closes the database and says whether its final checkpoint was written.
    pub fn close(self) -> Result<()> {
        Arc::into_inner(self.0).map_or(Ok(()), |mut handle| handle.close())
    }

    /// Creates a table, or checks that it is there as declared. A service does this at every start.
    ///
    /// Fails with [`Error::Mismatch`], which lists the differences, if it is there in another form.
    pub fn declare(&self, table: TableDef) -> Result<Table> {
        self.define(table, |stored, declared| stored.differences(declared))
    }

    /// Creates a table, or adds to it the columns, rollups, metrics and indexes that `table` has and it lacks. Longer
    /// retentions and bounds on times are taken too. Nothing is ever dropped.
    ///
    /// Fails with [`Error::Mismatch`], and changes nothing, if `table` contradicts what is there or shortens a retention.
    pub fn evolve(&self, table: TableDef) -> Result<Table> {
        self.define(table, |stored, declared| {
            stored.absorb(declared);
            stored.contradictions(declared)
        })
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
        let _structure = engine.structure.lock();
        let mut writer = engine.store.writer()?;
        let id = writer.manifest().table(name)?.id;
        writer.commit(&[Edit::Drop(id)])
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
        self.snapshot()?.query(query)
    }

    /// Streams the result of a query on a fresh snapshot. See [`Snapshot::stream`].
    pub fn stream(&self, query: &Query) -> Result<RowStream> {
        self.snapshot()?.stream(query)
    }

    /// How a query would be answered now.
    pub fn explain(&self, query: &Query) -> Result<Explanation> {
        self.snapshot()?.explain(query)
    }

    /// The position after the last that was [committed](Transaction::add_positions) for a source: where to resume.
    /// If commits of one source can overtake each other, resume at the first gap in [`Snapshot::positions`] instead.
    pub fn position(&self, source: &str) -> Result<Option<u64>> {
        Ok(self.snapshot()?.positions(source).last().map(|range| range.end))
    }

    /// Copies the database as it is now into a folder that is empty or not there, by hard links where it can. Writes
    /// go on meanwhile. The copy opens as a database.
    pub fn backup(&self, folder: impl AsRef<Path>) -> Result<()> {
        storage::back_up(&self.engine().store.folder, &self.snapshot()?.manifest, folder.as_ref())
    }

    /// Runs background jobs, on this thread too, until none is due: rollups then hold all that was committed before,
    /// and what has expired is purged as far as that pays. Returns the error of a job that fails.
    pub fn wait_for_merges(&self) -> Result<()> {
        self.eager_scheduler()?.run_until_idle(None)
    }

    /// Does the work of the next background job on this thread, if one is due, and leaves it to be committed. This is
    /// for driving a database that has [no threads of its own](Options::background_merges) step by step.
    pub fn start_job(&self) -> Result<Option<StartedJob>> {
        self.eager_scheduler()?;
        let Some(mut job) = EngineJobs(self.engine().clone()).next(Some(None)) else { return Ok(None) };
        Ok(Some(StartedJob { edits: job.execute()?, job, _database: self.clone() }))
    }

    /// [Compacts](Table::compact) every table.
    pub fn compact(&self) -> Result<()> {
        self.writable()?.store.current().tables.keys().try_for_each(|&table| self.compact_table(table))?;
        self.engine().store.writer()?.checkpoint()
    }

    /// Says that the clock is right. After it has leapt ahead by more than a table's shortest retention, nothing of
    /// that table is purged until this is called; [`TableStats::purge_is_held`](crate::TableStats) shows that.
    pub fn confirm_clock(&self) -> Result<()> {
        let (mut writer, now) = (self.writable()?.store.writer()?, self.engine().options.now());
        let edits: Vec<_> = writer.manifest().tables.keys().map(|&table| Edit::Clock(table, now)).collect();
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
