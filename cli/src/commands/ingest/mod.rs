//! `furl ingest`.

mod load;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use furldb::{Access, Cancel, Database, TableStats};
use furldb_read::{Input, Pieces, Target};

use self::load::Loader;
use crate::error::{Error, Result, fail};
use crate::signals;
use crate::terminal::{counted, note};

/// A load of this many rows makes segments that are quick to query as they are, and would take as long again to merge.
/// So it leaves them until this many have gathered.
const LARGE_ROWS: u64 = 1 << 20;
const OVERDUE_SEGMENTS: usize = furldb::limits::BACKLOG_SEGMENTS / 2;
/// With this many columns, what reading holds for each of them takes a quarter of the budget from the engine.
const WIDE_COLUMNS: usize = 64;

/// Load CSV, TSV, JSON, web logs, Parquet or Arrow files into a table, as one commit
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
    /// Add a column for each field that the table lacks, as is done anyway for a table that was inferred
    #[arg(long)]
    add_columns: bool,
    /// Let a column that was inferred as numbers take values that it changes, such as 007
    #[arg(long)]
    as_numbers: bool,
    /// Commit the rows that have arrived this often, such as 1s, and not all at the end
    #[arg(long, value_name = "INTERVAL", value_parser = super::length_of_time)]
    commit_every: Option<Duration>,
    /// The megabytes for reading, for rows that are not yet written, and for merges
    #[arg(long, value_name = "MB", default_value_t = 256)]
    memory: usize,
    #[command(flatten)]
    options: furldb_read::Options,
}

impl Ingest {
    pub fn run(self) -> Result<()> {
        let start = Instant::now();
        let mut loader = Loader::new(&self);
        let database = self.load(&mut loader).map_err(|error| match error {
            Error::Message(message) if loader.rows == 0 => Error::Message(format!("{message}; nothing was written")),
            Error::Message(message) => {
                Error::Message(format!("{message}; earlier commits have loaded {}", counted(loader.rows, "row")))
            }
            other => other,
        })?;
        let seconds = start.elapsed().as_secs_f64();
        note(&format!("loaded {} into {} in {seconds:.2} s", counted(loader.rows, "row"), self.table));
        let has_room = |stats: TableStats| stats.merge_backlog < OVERDUE_SEGMENTS;
        let can_wait =
            loader.rows >= LARGE_ROWS
                && self.commit_every.is_none()
                && loader.find_table(&database).ok().flatten().is_some_and(|table| {
                    database.table(&table.name).and_then(|table| table.stats()).is_ok_and(has_room)
                });
        super::close(database, !can_wait);
        Ok(())
    }

    fn load(&self, loader: &mut Loader) -> Result<Database> {
        let mut inputs = self.inputs()?;
        let Some(interval) = self.commit_every else {
            let unlocked = self.open(Access::OnDemand, self.budget())?;
            let inferred = loader.infer_if_missing(&unlocked, &mut inputs)?;
            let target = loader.find_table(&unlocked)?.map(|table| Target::of(&table)).or_else(|| inferred.clone());
            drop(unlocked);
            let is_wide = target.is_some_and(|target| target.schema().fields().len() >= WIDE_COLUMNS);
            let database = self.open(Access::ReadWrite, if is_wide { self.budget() / 4 * 3 } else { self.budget() })?;
            loader.commit(&database, &mut inputs, inferred)?;
            return Ok(database);
        };
        let database = self.open(Access::OnDemand, self.budget())?;
        let stop = Cancel::default();
        for (place, input) in inputs.iter().enumerate() {
            let target = loader.find_table(&database)?.map(|table| Target::of(&table));
            let pieces = Pieces::new(input, target.as_ref(), interval, &self.options)?;
            // Until the first bytes have come, a signal loses nothing.
            if place == 0 {
                signals::ask_to_stop(stop.clone())?;
            }
            for piece in pieces.stop_with(&stop) {
                let piece = &mut [piece?];
                let inferred = loader.infer_if_missing(&database, piece)?;
                loader.commit(&database, piece, inferred)?;
            }
            if stop.is_cancelled() {
                fail!("stopped by a signal, with no whole row left uncommitted");
            }
        }
        Ok(database)
    }

    fn budget(&self) -> usize {
        self.memory.saturating_mul(1_000_000)
    }

    fn open(&self, access: Access, memory: usize) -> Result<Database> {
        Ok(Database::open_with(&self.database, furldb::Options::default().access(access).memory(memory))?)
    }

    fn inputs(&self) -> Result<Vec<Input>> {
        if self.files.is_empty() {
            if std::io::stdin().is_terminal() {
                fail!("name the files to load, or pipe one in");
            }
            return Ok(vec![Input::open("-")?]);
        }
        let rejects = self.rejects.as_ref().and_then(|path| path.canonicalize().ok());
        if let Some(file) = self.files.iter().find(|file| rejects.is_some() && file.canonicalize().ok() == rejects) {
            fail!("{} is being loaded, so --rejects needs another file", file.display());
        }
        self.files.iter().map(|file| Ok(Input::open(file)?)).collect()
    }
}
