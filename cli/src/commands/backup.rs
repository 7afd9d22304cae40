//! `furl backup`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use furldb::{Archive, Cancel, Database, ShipOptions};

use super::archive;
use crate::error::{Result, fail};
use crate::signals;
use crate::terminal::note;

/// How often a follower looks for a signal or a failure.
const POLL: Duration = Duration::from_millis(100);
/// How long it waits for the last commits to be shipped, after a signal.
const LAST_PATIENCE: Duration = Duration::from_secs(30);

/// Copy what is new to a folder or to S3, while writes go on
#[derive(Args)]
pub struct Backup {
    /// The database's folder
    #[arg(value_name = "DB")]
    database: PathBuf,
    /// A folder that is empty, not there or an earlier backup; or s3://BUCKET/PREFIX
    destination: PathBuf,
    /// Keep shipping new commits each second, into an archive, until Ctrl-C
    #[arg(long)]
    follow: bool,
    /// Write an archive that `furl restore --at` can go this far back in, such as 7d [default: as before, or 1d]
    #[arg(long, value_name = "TIME", value_parser = super::length_of_time)]
    keep: Option<Duration>,
    /// Share segments by hard links where possible. Damage to one then harms both
    #[arg(long, conflicts_with_all = ["follow", "keep"])]
    link: bool,
}

impl Backup {
    pub fn run(self) -> Result<()> {
        let database = super::open_read_only(&self.database)?;
        let wants_history = self.follow || self.keep.is_some();
        let archive =
            archive::at(&self.destination)?.or_else(|| wants_history.then(|| Archive::folder(&self.destination)));
        let options = self.keep.map_or_else(ShipOptions::default, |keep| ShipOptions::default().keep(keep));
        match &archive {
            Some(_) if self.link => fail!("{} is an archive, which has no links", self.destination.display()),
            Some(archive) if self.follow => self.follow(&database, archive, options)?,
            Some(archive) => database.ship_once(archive, options)?,
            None if self.link => database.backup_with_links(&self.destination)?,
            None => database.backup(&self.destination)?,
        }
        note(&format!("backed up {} to {}", self.database.display(), self.destination.display()));
        Ok(())
    }

    /// Only the first round must succeed. Later failures are reported and outlasted.
    fn follow(&self, database: &Database, archive: &Archive, options: ShipOptions) -> Result<()> {
        let stop = Cancel::default();
        signals::ask_to_stop(stop.clone())?;
        database.ship_once(archive, options.clone())?;
        let shipper = database.ship(archive, options)?;
        note(&format!("following {}", self.database.display()));
        let mut was_failing = false;
        while !stop.is_cancelled() {
            std::thread::sleep(POLL);
            let stats = shipper.stats();
            match &stats.failure {
                Some(error) if stats.is_refused => return Err(error.clone().into()),
                Some(error) if !was_failing => {
                    note(&format!("furl: warning: shipping failed, and is tried again: {error}"))
                }
                None if was_failing => note("shipping has caught up"),
                _ => {}
            }
            was_failing = stats.failure.is_some();
        }
        Ok(shipper.wait(LAST_PATIENCE)?)
    }
}
