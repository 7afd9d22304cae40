//! What becomes of a bad row: it stops the load, or is set aside in a file.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use furldb::Rejection;
use parking_lot::Mutex;
use serde_json::json;

use super::names::excerpt;
use super::value::Problem;
use crate::error::{Context, Result, fail};

/// Where a row is in its file, counting from 1.
#[derive(Clone, Copy)]
pub enum Place {
    Line(u64),
    Row(u64),
}

/// A row that cannot be loaded.
pub struct BadRow {
    column: Option<String>,
    problem: String,
    ambiguous: bool,
}

impl BadRow {
    /// A row that cannot be split into cells.
    pub fn malformed(problem: String) -> Self {
        Self { column: None, problem, ambiguous: false }
    }

    pub fn cell(column: &str, text: &[u8], problem: Problem) -> Self {
        let (Problem::Invalid(words) | Problem::Ambiguous(words)) = problem;
        let ambiguous = matches!(problem, Problem::Ambiguous(_));
        Self { column: Some(column.into()), problem: format!("{} {words}", excerpt(text)), ambiguous }
    }
}

impl From<Rejection> for BadRow {
    fn from(rejection: Rejection) -> Self {
        Self { column: Some(rejection.column), problem: rejection.reason, ambiguous: false }
    }
}

/// The destination of bad rows. By default there is none, and the first is an error.
#[derive(Default)]
pub struct Rejects(Option<Mutex<Pending>>);

struct Pending {
    path: PathBuf,
    rows: BufWriter<File>,
    count: u64,
}

impl Rejects {
    /// Collects bad rows for the file at `path`, which is not touched before [`Rejects::save`].
    pub fn to_file(path: &Path) -> Result<Self> {
        let rows = BufWriter::new(tempfile::tempfile().context("a temporary file")?);
        Ok(Self(Some(Mutex::new(Pending { path: path.into(), rows, count: 0 }))))
    }

    pub(crate) fn none() -> &'static Self {
        static NONE: Rejects = Rejects(None);
        &NONE
    }

    pub(crate) fn are_set_aside(&self) -> bool {
        self.0.is_some()
    }

    /// Sets a row aside, or fails with what is wrong with it. `text` gives the row as the file has it.
    pub(crate) fn reject(
        &self,
        file: &str,
        place: Place,
        bad: BadRow,
        text: impl FnOnce() -> Result<String>,
    ) -> Result<()> {
        let (unit, number) = match place {
            Place::Line(number) => ("line", number),
            Place::Row(number) => ("row", number),
        };
        let Some(pending) = self.0.as_ref().filter(|_| !bad.ambiguous) else {
            let column = bad.column.map(|name| format!(", column {name:?}")).unwrap_or_default();
            fail!("{file} {unit} {number}{column}: {}", bad.problem);
        };
        let entry = json!({"file": file, unit: number, "column": bad.column, "problem": bad.problem, "text": text()?});
        let mut pending = pending.lock();
        pending.count += 1;
        writeln!(pending.rows, "{entry}").context("a temporary file")
    }

    /// Adds the rows to the end of the file, durably, and returns how many there were.
    pub fn save(self) -> Result<u64> {
        let Some(Pending { path, rows, count }) = self.0.map(Mutex::into_inner).filter(|pending| pending.count > 0)
        else {
            return Ok(0);
        };
        let append = || {
            let mut rows = rows.into_inner()?;
            rows.rewind()?;
            let mut file = OpenOptions::new().append(true).create(true).open(&path)?;
            io::copy(&mut rows, &mut file)?;
            if file.metadata()?.is_file() { file.sync_all() } else { Ok(()) }
        };
        append().context(&path.display().to_string())?;
        Ok(count)
    }
}
