//! Query results as a table, CSV, JSON, Arrow or a chart.

mod chart;
mod csv;
mod ipc;
mod json;
mod lines;
mod plot;
mod table;
mod values;

use std::io::Write;

use clap::ValueEnum;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
pub use json::json_text;
pub use table::Grid;
pub use values::utc_text;

use self::lines::Lines;
use crate::error::{Error, Result, fail};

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

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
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
        Ok(match self {
            Self::Table => Box::new(table::Table::new(schema, out)),
            Self::Csv | Self::Spreadsheet => {
                let style = csv::Style { spreadsheet: self == Self::Spreadsheet, terminal: terminal.is_some() };
                out.write_all(style.header(schema).as_bytes()).map_err(Error::output)?;
                Box::new(Lines::new(out, move |batch, text| style.rows(batch, text)))
            }
            Self::Json => Box::new(Lines::new(out, json::rows)),
            Self::Arrow if terminal.is_some() => fail!("Arrow is not for a terminal: send it to a file or a pipe"),
            Self::Arrow => Box::new(ipc::Ipc::new(schema, out)?),
            Self::Chart => Box::new(chart::Chart::new(schema, out, terminal.unwrap_or(80))?),
        })
    }
}

#[cfg(test)]
mod tests;
