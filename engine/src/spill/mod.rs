//! Keeps in temporary files what a query cannot keep in memory.
//!
//! The files have no names, so they go with their handles, however the process ends.

mod portions;
mod run;
mod sorter;
mod texts;

use std::fs::File;
use std::io;

pub(crate) use self::portions::{Portions, compact};
pub(crate) use self::sorter::{Arrangement, Merge, Room, Sorter};
pub(crate) use self::texts::Texts;
use crate::error::{Error, Result};

fn temporary_file() -> Result<File> {
    tempfile::tempfile().map_err(failed)
}

fn failed(cause: io::Error) -> Error {
    Error::io("keep what is over the memory limit in the temporary folder (TMPDIR)", &std::env::temp_dir())(cause)
}
