//! `furl check`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use clap::Args;
use furldb::{Access, Archive, Database, Options};

use crate::error::{Context, Error, Result, fail};
use crate::terminal::{counted, escaped, note};

/// Verify every byte, the sort order, indexes and rollups; fail on any damage
#[derive(Args)]
pub struct Check {
    /// The folder of a database, a backup or an archive; or s3://BUCKET/PREFIX
    #[arg(value_name = "DB")]
    database: PathBuf,
    /// Rebuild what can be derived and set damaged files aside, after saying what would be lost
    #[arg(long)]
    repair: bool,
    /// Repair without asking, even if rows are lost
    #[arg(long, requires = "repair")]
    yes: bool,
}

impl Check {
    pub fn run(self) -> Result<()> {
        if let Some(archive) = super::archive::at(&self.database)? {
            return self.check_archive(&archive);
        }
        let mut report = Database::check_folder(&self.database, Options::default())?;
        print(&report)?;
        if self.repair && !report.is_sound() {
            self.mend()?;
            report = Database::check_folder(&self.database, Options::default())?;
            print(&report)?;
        }
        match (report.is_sound(), self.repair) {
            (true, _) => Ok(()),
            (false, true) => fail!("the database is still damaged; restore it from a backup"),
            (false, false) => {
                fail!(
                    "the database is damaged; see what --repair would lose, if anything, or restore it from a backup; a backup is mended by backing up into it again"
                )
            }
        }
    }

    fn check_archive(&self, archive: &Archive) -> Result<()> {
        if self.repair {
            fail!("an archive cannot be repaired; ship the database to a new one, or restore a state that is whole");
        }
        let report = archive.check()?;
        print(&report)?;
        if !report.is_sound() {
            fail!("the archive is damaged; ship the database to a new one, or restore a state that is whole");
        }
        let times = archive.times()?;
        print(&format!("it has states from {} to {}", times.start(), times.end()))
    }

    fn mend(&self) -> Result<()> {
        let database =
            Database::open_with(&self.database, Options::default().access(Access::OnDemand).background_merges(false))?;
        let repair = database.plan_repair()?;
        print(&repair)?;
        if repair.lost_rows() > 0 && !self.yes && !confirmed()? {
            fail!("nothing was changed; pass --yes to repair and lose up to {}", counted(repair.lost_rows(), "row"));
        }
        repair.apply()?;
        Ok(database.close()?)
    }
}

fn print(text: &impl ToString) -> Result<()> {
    let lines: Vec<_> = text.to_string().lines().map(|line| escaped(line).into_owned()).collect();
    match writeln!(std::io::stdout(), "{}", lines.join("\n")).map_err(Error::output) {
        // The exit status must tell of damage, whether or not anyone reads the report.
        Err(Error::ClosedPipe) => Ok(()),
        outcome => outcome,
    }
}

fn confirmed() -> Result<bool> {
    let mut answer = String::new();
    if std::io::stdin().is_terminal() {
        note("Type yes to repair and lose those rows.");
        std::io::stdin().read_line(&mut answer).context("standard input")?;
    }
    Ok(answer.trim().eq_ignore_ascii_case("yes"))
}
