//! `furl ingest`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use clap::Args;
use furldb::{Access, Commit, Database, TableDef, TableStats, Transaction};
use furldb_sql::external;
use furldb_sql::print::create_table;

use crate::error::{Error, Result, fail};
use crate::read::{self, Input, Reader, Rejects, Sink, Target};
use crate::terminal::{counted, note, progress_bar};
use crate::threads;

/// A load of this many rows makes segments that are quick to query as they are, and would take as long again to merge.
/// So it leaves them until this many have gathered.
const LARGE_ROWS: u64 = 1 << 20;
const OVERDUE_SEGMENTS: usize = furldb::limits::BACKLOG_SEGMENTS / 2;

/// Load CSV, TSV, JSON, Parquet or Arrow files into a table, as one commit
#[derive(Args)]
pub struct Ingest {
    /// The database's folder, which is created if need be
    #[arg(value_name = "DB")]
    database: PathBuf,
    /// The table, which is inferred from the files if it is missing
    table: String,
    /// The files, plain, gzipped or zstd; none, or -, for standard input
    files: Vec<PathBuf>,
    /// Load the good rows, and add the bad ones to this file as JSON lines
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    /// The megabytes for rows that are not yet written, and for merges [default: 256]
    #[arg(long, value_name = "MB")]
    memory: Option<usize>,
    #[command(flatten)]
    options: read::Options,
}

impl Ingest {
    pub fn run(self) -> Result<()> {
        let start = Instant::now();
        let (database, table, commit) = self.load().map_err(|error| match error {
            Error::Message(message) => Error::Message(format!("{message}; nothing was written")),
            other => other,
        })?;
        note(&format!(
            "loaded {} into {} in {:.2} s",
            counted(commit.rows, "row"),
            self.table,
            start.elapsed().as_secs_f64()
        ));
        commit.omissions().iter().for_each(|omission| note(omission));
        let has_room = |stats: TableStats| stats.merge_backlog < OVERDUE_SEGMENTS;
        let can_wait =
            commit.rows >= LARGE_ROWS && database.table(&table).and_then(|table| table.stats()).is_ok_and(has_room);
        super::close(database, !can_wait);
        Ok(())
    }

    fn load(&self) -> Result<(Database, String, Commit)> {
        let mut inputs = self.inputs()?;
        let rejects = self.rejects.as_deref().map_or_else(|| Ok(Rejects::default()), Rejects::to_file)?;
        let inferred =
            match self.find_table(&self.open(Access::OnDemand)?)? {
                Some(_) => None,
                None => Some(self.reading("finding types", &mut inputs, &rejects, |reader, inputs| {
                    reader.infer(inputs, threads())
                })?),
            };
        // Another process may have made or dropped the table before this one had the lock.
        let database = self.open(Access::ReadWrite)?;
        let mut transaction = database.transaction();
        let (table, commit) = match (self.find_table(&database)?, inferred) {
            (Some(table), _) => (table.name.clone(), self.commit(transaction, &table, &mut inputs, rejects)?),
            (None, Some(target)) => {
                let table = target.define(&self.table);
                transaction.create_table(table.clone())?;
                let commit = self.commit(transaction, &table, &mut inputs, rejects)?;
                note(&format!("{};", create_table(&table)));
                (table.name, commit)
            }
            (None, None) => fail!("table {:?} has just been dropped", self.table),
        };
        Ok((database, table, commit))
    }

    fn open(&self, access: Access) -> Result<Database> {
        let mut options = furldb::Options::default().access(access);
        if let Some(megabytes) = self.memory {
            options = options.memory(megabytes.saturating_mul(1_000_000));
        }
        Ok(Database::open_with(&self.database, options)?)
    }

    fn find_table(&self, database: &Database) -> Result<Option<Arc<TableDef>>> {
        let is_external = external::tables(&database.snapshot()?)?.iter().any(|table| table.name == self.table);
        if is_external || external::is_reserved(&self.table) {
            fail!("{:?} is an external table, or reserved for them; load the files into another", self.table);
        }
        let tables = database.tables()?;
        let names: Vec<_> = tables.iter().map(|table| table.name.clone()).collect();
        Ok(read::find(&names, &self.table).map(|position| tables[position].clone()))
    }

    fn inputs(&self) -> Result<Vec<Input>> {
        if self.files.is_empty() {
            if std::io::stdin().is_terminal() {
                fail!("name the files to load, or pipe one in");
            }
            return Ok(vec![Input::open("-".as_ref())?]);
        }
        let rejects = self.rejects.as_ref().and_then(|path| path.canonicalize().ok());
        if let Some(file) = self.files.iter().find(|file| rejects.is_some() && file.canonicalize().ok() == rejects) {
            fail!("{} is being loaded, so --rejects needs another file", file.display());
        }
        self.files.iter().map(|file| Input::open(file)).collect()
    }

    fn commit(
        &self,
        mut transaction: Transaction,
        table: &TableDef,
        inputs: &mut [Input],
        rejects: Rejects,
    ) -> Result<Commit> {
        let mut forks: Vec<_> = (0..threads()).map(|_| transaction.fork()).collect();
        let target = Target::of(table);
        self.reading("loading", inputs, &rejects, |reader, inputs| {
            let mut sinks: Vec<_> = forks.iter_mut().map(|fork| sink(fork, &table.name)).collect();
            inputs.iter_mut().try_for_each(|input| reader.read(input, &target, &mut sinks))
        })?;
        // `join` spills what is left after a failure, and returns the error.
        std::thread::scope(|scope| forks.iter_mut().for_each(|fork| drop(scope.spawn(|| fork.spill()))));
        forks.into_iter().try_for_each(|fork| transaction.join(fork))?;
        let set_aside = rejects.save()?;
        let commit = transaction.commit().map_err(|error| match error {
            furldb::Error::Io { .. } => Error::UncertainCommit(error),
            other => other.into(),
        })?;
        if let Some(path) = self.rejects.as_ref().filter(|_| set_aside > 0) {
            note(&format!("set {} aside in {}", counted(set_aside, "bad row"), path.display()));
        }
        Ok(commit)
    }

    /// Makes one pass over the inputs, with a progress bar if standard error is a terminal.
    fn reading<T>(
        &self,
        activity: &'static str,
        inputs: &mut [Input],
        rejects: &Rejects,
        pass: impl FnOnce(&Reader, &mut [Input]) -> Result<T>,
    ) -> Result<T> {
        let progress = progress_bar(activity, inputs.iter().map(|input| input.size).sum());
        let note = |text: String| progress.suspend(|| note(&text));
        pass(&Reader { options: &self.options, rejects, progress: &progress, note: &note }, inputs)
    }
}

fn sink<'a>(transaction: &'a mut Transaction, table: &'a str) -> Sink<'a> {
    Box::new(move |batch| Ok(transaction.append_valid(table, &batch)?))
}
