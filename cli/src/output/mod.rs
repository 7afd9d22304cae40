//! Query results as a table, CSV, JSON, Arrow or a chart.

mod chart;
mod plot;
mod table;

use std::io::Write;

use clap::ValueEnum;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
pub use furldb_sql::output::utc_text;
use furldb_sql::output::{self, CsvStyle, Encoding};
pub use table::Grid;

use crate::error::{Result, fail};

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Format {
    /// Aligned columns, for reading
    #[default]
    Table,
    /// RFC 4180 with a header; NULL is an empty field and the empty string is ""
    Csv,
    /// CSV that a spreadsheet opens as UTF-8, with no text taken for a formula
    Spreadsheet,
    /// One object to a line
    Json,
    /// An Arrow IPC stream for each result
    Arrow,
    /// Lines over time, or bars
    Chart,
}

/// Prints one result. What it has written is complete only after `finish`.
pub trait Printer {
    fn batch(&mut self, batch: &RecordBatch) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<()>;
}

/// A printer of a format that `COPY` writes too.
struct Encoded<'a>(Box<dyn output::Printer + 'a>);

impl Printer for Encoded<'_> {
    fn batch(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.0.batch(batch)?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(self.0.finish()?)
    }
}

impl Format {
    /// Starts to print a result. `terminal` is the width of the terminal, if `out` is one.
    pub fn printer<'a>(
        self,
        schema: &SchemaRef,
        out: &'a mut dyn Write,
        terminal: Option<usize>,
    ) -> Result<Box<dyn Printer + 'a>> {
        let encoding = match self {
            Self::Table => return Ok(Box::new(table::Table::new(schema, out))),
            Self::Chart => return Ok(Box::new(chart::Chart::new(schema, out, terminal.unwrap_or(80))?)),
            Self::Csv | Self::Spreadsheet => Encoding::Csv(CsvStyle {
                spreadsheet: self == Self::Spreadsheet,
                terminal: terminal.is_some(),
                ..CsvStyle::default()
            }),
            Self::Json => Encoding::Json,
            Self::Arrow if terminal.is_some() => fail!("Arrow is not for a terminal: send it to a file or a pipe"),
            Self::Arrow => Encoding::ArrowStream,
        };
        Ok(Box::new(Encoded(encoding.printer(schema, out)?)))
    }
}

#[cfg(test)]
mod tests;
