//! `furl backup`.

use std::path::PathBuf;

use clap::Args;

use crate::error::Result;
use crate::terminal::note;

/// Copy a consistent snapshot to a new folder, while writes go on
#[derive(Args)]
pub struct Backup {
    /// The database's folder
    #[arg(value_name = "DB")]
    database: PathBuf,
    /// A folder that is empty, not there, or left by a killed backup. On the same file system, segments are shared by hard links
    destination: PathBuf,
}

impl Backup {
    pub fn run(self) -> Result<()> {
        super::open_read_only(&self.database)?.backup(&self.destination)?;
        note(&format!("backed up {} to {}", self.database.display(), self.destination.display()));
        Ok(())
    }
}
