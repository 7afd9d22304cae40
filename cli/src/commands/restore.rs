//! `furl restore`.

use std::path::PathBuf;

use clap::Args;
use furldb::Timestamp;

use super::archive;
use crate::error::{Result, fail};
use crate::terminal::note;

/// Make a database from a backup or an archive
#[derive(Args)]
pub struct Restore {
    /// What `furl backup` or a service has written: a folder, or s3://BUCKET/PREFIX
    source: PathBuf,
    /// A folder that is empty or not there
    #[arg(value_name = "DB")]
    database: PathBuf,
    /// The last state from this time or before, such as 2025-01-31T13:05:00+01:00. Without an offset it is UTC
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let source = self.source.display();
        let state = match archive::at(&self.source)? {
            Some(archive) => format!(" as it was at {}", archive.restore(&self.database, self.at)?),
            None => {
                let backup = super::open_read_only(&self.source)?;
                if self.at.is_some() {
                    fail!(
                        "{source} holds one state, so it takes no --at; `furl backup --follow` or --keep writes a history"
                    );
                }
                backup.restore_to(&self.database)?;
                String::new()
            }
        };
        note(&format!("restored {} from {source}{state}", self.database.display()));
        Ok(())
    }
}
