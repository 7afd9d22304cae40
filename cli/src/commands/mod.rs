//! The commands, one to a file.

mod archive;
mod backup;
mod check;
mod ingest;
mod inspect;
mod restore;
mod serve;
mod sql;
mod worker;

use std::path::Path;
use std::time::Duration;

use clap::Subcommand;
use furldb::{Access, Database, Options};

use crate::error::Result;
use crate::terminal::note;

#[derive(Subcommand)]
pub enum Command {
    Sql(sql::Sql),
    Ingest(Box<ingest::Ingest>),
    Inspect(inspect::Inspect),
    Backup(backup::Backup),
    Restore(restore::Restore),
    Serve(serve::Serve),
    Worker(worker::Worker),
    Check(check::Check),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Sql(command) => command.run(),
            Self::Ingest(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::Backup(command) => command.run(),
            Self::Restore(command) => command.run(),
            Self::Serve(command) => command.run(),
            Self::Worker(command) => command.run(),
            Self::Check(command) => command.run(),
        }
    }
}

fn length_of_time(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<jiff::Span>().and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    let length = span.ok().filter(jiff::SignedDuration::is_positive).map(jiff::SignedDuration::unsigned_abs);
    length.ok_or("write a length of time with its unit, such as 500ms, 1s, 12h or 7d")
}

fn open_read_only(folder: &Path) -> Result<Database> {
    Ok(Database::open_with(folder, Options::default().access(Access::ReadOnly))?)
}

/// Ends a command that has written. With no service to run merges, the next command inherits those that it skips.
fn close(database: Database, merges_first: bool) {
    // Merging would create the database that a refused first statement has not.
    if database.tables().is_ok_and(|tables| tables.is_empty()) {
        return;
    }
    let merged = if merges_first { database.wait_for_merges() } else { Ok(()) };
    if let Err(error) = merged.and_then(|()| database.close()) {
        // Failing would make a caller repeat a write that has succeeded.
        note(&format!("furl: warning: merging failed, which loses nothing that was committed: {error}"));
    }
}
