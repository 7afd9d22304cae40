//! Users' files as Arrow batches: CSV, JSON, web servers' logs, Parquet and Arrow. `furl ingest` and external tables
//! both read text through this crate.
//!
//! A value is read as it was meant or refused. Where a file has two readings, the error names the flag that settles it,
//! which is the field of [`Options`] with that name.
//!
//! | To | Use |
//! |---|---|
//! | Infer a table, and load files into one on several threads | [`Reader`] |
//! | Load an input that has no end, a commit at a time | [`Pieces`] |
//! | Pull some columns of CSV or JSON, with no table behind them | [`Sample`] and [`Scan`] |
//!
//! ```
//! use furldb::Database;
//! use furldb_read::{Input, Options, Reader, Sink};
//!
//! # let folder = tempfile::tempdir()?;
//! let database = Database::open(folder.path())?;
//! let upload = "time;celsius\n31.01.2024 13:05;21,5\n";
//! let mut inputs = [Input::stream("upload.csv", upload.as_bytes())];
//! let options = Options::default();
//! let reader = Reader::new(&options);
//!
//! let target = reader.infer(&mut inputs, 1)?;
//! let mut transaction = database.transaction();
//! transaction.create_table(target.define("readings"))?;
//! let sink: Sink = Box::new(|batch| Ok(transaction.append_valid("readings", &batch)?));
//! let unmatched = reader.read(&mut inputs[0], &target, &mut [sink])?;
//! assert!(unmatched.skipped.is_empty());
//! assert_eq!(transaction.commit()?.rows, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Text is cut into chunks of whole records, which threads split into cells and convert a column at a time.
//! Parquet and Arrow columns pass through untouched where the table's type can hold them.

mod assemble;
mod binding;
mod columnar;
mod convert;
mod error;
mod infer;
mod input;
mod names;
mod options;
mod parallel;
mod pipe;
mod reader;
mod rejects;
mod shared_file;
mod text;
mod value;

pub use binding::{Target, Unmatched};
pub use columnar::logical;
pub use error::{Error, Result};
pub use input::Input;
pub use names::find;
pub use options::{HasHeader, Options, TextFormat};
pub use reader::{Reader, Sink};
pub use rejects::Rejects;
pub use text::{Pieces, Sample, Scan};
pub use value::{At, DateOrder, EpochUnit, Mark, RepeatedHour};
