//! Results as CSV, JSON or Arrow, as the `furl` program prints them and as `COPY` writes them.

mod csv;
mod escape;
mod ipc;
mod json;
mod lines;
mod postgres;
mod values;

use std::io::Write;
use std::sync::LazyLock;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::writer::{FileWriter, StreamWriter};

pub use self::csv::CsvStyle;
pub use self::escape::{escaped, is_unsafe};
use self::ipc::Ipc;
pub use self::json::json_text;
use self::lines::Lines;
pub use self::postgres::{CopyForm, CopyStyle, converted, postgres_texts};
pub use self::values::{Values, utc_text};

type Result<T, E = ArrowError> = std::result::Result<T, E>;

/// How many threads can run at once.
pub fn threads() -> usize {
    static THREADS: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *THREADS
}

/// Writes one result. What it has written is complete only after `finish`.
pub trait Printer {
    /// Takes the next rows.
    fn batch(&mut self, batch: &RecordBatch) -> Result<()>;

    /// Writes what is left.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// A form for results that other programs read.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Encoding {
    /// RFC 4180. NULL is an empty field, and the empty string is `""`.
    Csv(CsvStyle),
    /// One object to a line. NaN and infinities are strings.
    Json,
    /// An Arrow IPC stream.
    ArrowStream,
    /// An Arrow IPC file, which is that stream with an index of its batches.
    ArrowFile,
}

impl Encoding {
    /// Starts to write a result with this `schema`.
    pub fn printer<'a>(self, schema: &Schema, out: &'a mut dyn Write) -> Result<Box<dyn Printer + 'a>> {
        Ok(match self {
            Self::Csv(style) => {
                out.write_all(style.header(schema).as_bytes())?;
                Box::new(Lines::new(out, move |batch, text| style.rows(batch, text)))
            }
            Self::Json => Box::new(Lines::new(out, json::rows)),
            Self::ArrowStream => Box::new(Ipc(StreamWriter::try_new(out, schema)?)),
            Self::ArrowFile => Box::new(Ipc(FileWriter::try_new(out, schema)?)),
        })
    }
}
