//! The handle of an open database.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::catalog::check_max_bytes;
use crate::check::{CheckReport, Repair};
use crate::clock::Clock;
use crate::define::TableDef;
use crate::engine::Engine;
use crate::error::Result;
use crate::jobs::{Runner, StartedJob};
use crate::options::Options;
use crate::plan::Explanation;
use crate::query::{self, Answer, Cursor, Page, Query, RowStream, Snapshot};
use crate::ship::{self, Archive, ShipOptions, Shipper};
use crate::stats::Stats;
use crate::storage::manifest::Edit;
use crate::storage::{Access, Folder, Sharing};
use crate::table::Table;
use crate::write::{Appender, Intake, Transaction};
use crate::{alter, check, jobs, storage};

/// An open database: a folder of tables. It is `Send + Sync` and cheap to clone.
///
/// It closes when the last clone, [`Table`] and [`Transaction`] is dropped. Merges under way are then given up.
#[derive(Clone)]
pub struct Database {
    intake: Arc<Intake>,
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.engine().fmt(f)
    }
}

impl Database {
    /// Opens the database in a folder for reading and writing, and creates it if need be.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(folder, Options::default())
    }

    /// Opens the database in a folder with other than the default settings.
    pub fn open_with(folder: impl AsRef<Path>, options: Options) -> Result<Self> {
        let runner = Runner::new(Engine::open(folder.as_ref(), options)?);
        if runner.engine.options.access == Access::ReadWrite {
            runner.writable()?;
        }
        runner.engine.store.folder.log_warnings();
        Ok(Self { intake: Arc::new(Intake::new(runner)) })
    }

    /// Drops this handle. If it is the last, closes the database and says whether its final checkpoint was written.
    pub fn close(self) -> Result<()> {
        let last = Arc::into_inner(self.intake).and_then(|intake| Arc::into_inner(intake.runner));
        last.map_or(Ok(()), |mut runner| runner.close())
    }

    /// Creates a table, or checks that it is there exactly as declared.
    ///
    /// Fails with [`Error::Mismatch`](crate::Error::Mismatch), which lists the differences, if it is there in another form.
    pub fn declare(&self, table: TableDef) -> Result<Table> {
        let id = alter::define(self.runner(), &table, |stored, _| stored.differences(&table))?;
        Ok(Table::new(self.intake.clone(), id, &table.name))
    }

    /// Creates a table, or adds to it the columns, rollups, metrics and indexes that `table` has and it lacks. Longer
    /// retentions and bounds on times are taken too. A service does this at every start.
    ///
    /// Nothing is ever dropped or shortened, so an older version of the service still starts after a rollback. Fails with
    /// [`Error::Mismatch`](crate::Error::Mismatch), and changes nothing, if `table` contradicts what is there.
    pub fn evolve(&self, table: TableDef) -> Result<Table> {
        let id = alter::define(self.runner(), &table, |stored, dropped| {
            let declared = stored.restore_columns(&table, dropped);
            stored.absorb(&declared);
            stored.contradictions(&declared)
        })?;
        self.intake.declare_columns(self.engine().store.current().table(&table.name)?, &table.columns);
        Ok(Table::new(self.intake.clone(), id, &table.name))
    }

    /// The table with this name.
    pub fn table(&self, name: &str) -> Result<Table> {
        Ok(Table::new(self.intake.clone(), self.snapshot()?.manifest.table(name)?.id, name))
    }

    /// The definitions of all tables, in the order that they were made.
    pub fn tables(&self) -> Result<Vec<Arc<TableDef>>> {
        Ok(self.snapshot()?.tables())
    }

    /// Drops a table with all its rows, rollups and indexes.
    pub fn drop_table(&self, name: &str) -> Result<()> {
        let engine = self.runner().writable()?;
        let id = engine.store.current().table(name)?.id;
        engine.turns.during([id], || engine.store.writer()?.commit(&[Edit::Drop(id)]))
    }

    /// Starts a transaction.
    pub fn transaction(&self) -> Transaction {
        Transaction::new(self.intake.clone())
    }

    /// Starts an appender that commits what it was given every `interval`. This is for events whose writer cannot wait
    /// for the disk, and can lose the last interval to a crash.
    ///
    /// ```
    /// # use furldb::{ColumnType, Database, TableDef, Timestamp};
    /// # use std::time::Duration;
    /// # let folder = tempfile::tempdir()?;
    /// # let database = Database::open(&folder)?;
    /// database.evolve(TableDef::new("clicks", "ts").column("page", ColumnType::String))?;
    /// let appender = database.appender(Duration::from_millis(200))?;
    /// appender.insert_values("clicks", &[Timestamp::now().into(), "/home".into()])?;
    /// assert_eq!(appender.close()?.rows, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn appender(&self, interval: Duration) -> Result<Appender> {
        Appender::start(&self.intake, interval)
    }

    /// The database as it is now, for several queries that must agree with each other.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::of(self.engine())
    }

    /// Runs a query on a fresh snapshot. See [`Snapshot::query`].
    pub fn query(&self, query: &Query) -> Result<Answer> {
        query::query_afresh(self.engine(), query)
    }

    /// Runs a query on one of furl's threads. It starts at once. Dropping the future stops it, unless it has a
    /// [`Cancel`](crate::Cancel) of its own.
    pub fn query_async(&self, query: Query) -> impl Future<Output = Result<Answer>> + Send + use<> {
        query::query_async(self.engine(), query)
    }

    /// One page of a sorted listing, from a fresh snapshot. See [`Snapshot::page`].
    pub fn page(&self, query: &Query, rows: usize, after: Option<&Cursor>) -> Result<Page> {
        self.snapshot()?.page(query, rows, after)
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

    /// Copies the database as it is now into a folder that is empty, not there, or an earlier backup of it. Only what that
    /// lacks is copied, and each file is verified. Writes go on meanwhile. The copy opens as a database.
    pub fn backup(&self, folder: impl AsRef<Path>) -> Result<()> {
        let store = &self.engine().store;
        storage::back_up(&store.folder, &*store.durable_snapshot()?, folder.as_ref(), Sharing::Copies)
    }

    /// As [`Self::backup`], with hard links where the file system allows. Damage to a linked file harms both.
    pub fn backup_with_links(&self, folder: impl AsRef<Path>) -> Result<()> {
        let store = &self.engine().store;
        storage::back_up(&store.folder, &*store.durable_snapshot()?, folder.as_ref(), Sharing::Links)
    }

    /// Copies this database, which is a backup, into a folder that is empty or missing. The copy takes the place of the
    /// original: once it has backed up or shipped somewhere, the original is refused there.
    pub fn restore_to(&self, folder: impl AsRef<Path>) -> Result<()> {
        let from = &self.engine().store.folder;
        let manifest = self.engine().store.durable_snapshot()?;
        let to = Folder::modelled_on(&from.path, from.file_system.clone(), folder.as_ref())?;
        storage::restore(&to, (*manifest).clone(), manifest.history.restores, |entry| entry.file.segment())
    }

    /// Ships every commit to an archive in the background, until the result is dropped. It fails if the archive is
    /// another's, but not if that cannot be reached now.
    pub fn ship(&self, archive: &Archive, options: ShipOptions) -> Result<Shipper> {
        Shipper::start(self.runner(), archive, options)
    }

    /// Ships the database as it is now, on this thread, and removes the history that is too old.
    pub fn ship_once(&self, archive: &Archive, options: ShipOptions) -> Result<()> {
        ship::ship_once(self.engine(), archive, options)
    }

    /// Caps the bytes of all tables together, as [`TableDef::max_bytes`] does for one; `None` for no cap. It is stored.
    pub fn set_max_bytes(&self, max_bytes: Option<u64>) -> Result<()> {
        check_max_bytes(max_bytes)?;
        let mut writer = self.runner().writable()?.store.writer()?;
        if writer.manifest().max_bytes != max_bytes {
            writer.commit_as(&[Edit::MaxBytes(max_bytes)], true)?;
        }
        drop(writer);
        self.runner().wake();
        Ok(())
    }

    /// Runs background jobs, on this thread too, until none is due: rollups then hold all that was committed before,
    /// and what has expired is purged as far as that pays. Returns the error of a job that fails.
    pub fn wait_for_merges(&self) -> Result<()> {
        self.runner().run_until_idle(None)
    }

    /// Does the work of the next background job on this thread, if one is due, and leaves it to be committed. This is
    /// for driving a database that has [no threads of its own](Options::background_merges) step by step.
    pub fn start_job(&self) -> Result<Option<StartedJob>> {
        StartedJob::next(self.runner())
    }

    /// [Compacts](Table::compact) every table.
    pub fn compact(&self) -> Result<()> {
        let tables: Vec<_> = self.runner().writable()?.store.current().tables.keys().copied().collect();
        tables.into_iter().try_for_each(|table| jobs::compact(self.runner(), table))?;
        self.engine().store.writer()?.checkpoint()
    }

    /// Says that the clock is right. Purges go by a reading only some time after it, and after a leap of more than a
    /// table's shortest retention only once that has passed again. This lets them catch up at once.
    pub fn confirm_clock(&self) -> Result<()> {
        let now = self.engine().options.now();
        let mut writer = self.runner().writable()?.store.writer()?;
        let manifest = writer.manifest();
        let edits: Vec<_> =
            manifest.tables.values().flat_map(|table| table.edits_for(Clock::trusted_at(now))).collect();
        drop(manifest);
        writer.commit_as(&edits, true)
    }

    /// What the database holds now, and how its background work is going. This reads the count and bloom metrics of
    /// rollups, and no raw rows.
    pub fn stats(&self) -> Result<Stats> {
        Stats::of(&self.intake)
    }

    /// Verifies the database as it is on disk: every checksum, the order of dictionaries and rows, and each skipping
    /// index, rollup and covering index against the raw rows that remain. It changes nothing and takes no lock.
    ///
    /// Damage is listed in the report. An error means that the check could not be made.
    pub fn check(&self) -> Result<CheckReport> {
        let engine = self.engine();
        check::check(&engine.store.folder.path, &engine.options, engine.store.current().next_id)
    }

    /// [Checks](Self::check) a database without opening it, so that a damaged manifest is a finding too.
    pub fn check_folder(folder: impl AsRef<Path>, options: Options) -> Result<CheckReport> {
        check::check(folder.as_ref(), &options, 0)
    }

    /// Checks the database and plans its repair. Nothing changes until the plan is [applied](Repair::apply).
    ///
    /// A damaged segment is written again without the blocks that cannot be read, and with new indexes. Rollups and
    /// covering indexes are rebuilt for the time that still has raw rows. The manifest and its copy are
    /// written again from each other.
    pub fn plan_repair(&self) -> Result<Repair> {
        Repair::new(self.runner())
    }

    /// Whether both are handles from the same call that opened a database.
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.intake, &other.intake)
    }

    fn engine(&self) -> &Arc<Engine> {
        self.intake.engine()
    }

    fn runner(&self) -> &Arc<Runner> {
        &self.intake.runner
    }
}
