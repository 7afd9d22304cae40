//! Aligned columns, for people.

use std::io::Write;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use furldb_sql::output::Values;
use unicode_width::UnicodeWidthStr;

use super::Printer;
use crate::error::{Error, Result};
use crate::terminal::escaped;

/// Rows are held back only this long to find the columns' widths. A later value that is wider widens its column.
const HELD_ROWS: usize = 1000;
const HELD_BYTES: usize = 1 << 20;
/// A longer value is printed whole, but the other rows are not padded to match it.
const WIDEST_PADDING: usize = 120;

/// Rows of text under a header.
pub struct Grid {
    header: Option<Vec<String>>,
    right_aligned: Vec<bool>,
    widths: Vec<usize>,
    rows: Vec<Vec<String>>,
}

impl Grid {
    /// Takes each column's name, and whether it is aligned to the right.
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, bool)>) -> Self {
        let (header, right_aligned): (Vec<String>, _) =
            columns.into_iter().map(|(name, right)| (escaped(name).into(), right)).unzip();
        Self {
            widths: header.iter().map(|name| name.width()).collect(),
            header: Some(header),
            right_aligned,
            rows: Vec::new(),
        }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = impl AsRef<str>>) {
        let row: Vec<String> = row.into_iter().map(|text| escaped(text.as_ref()).into()).collect();
        for (width, text) in self.widths.iter_mut().zip(&row) {
            *width = text.width().min(WIDEST_PADDING).max(*width);
        }
        self.rows.push(row);
    }

    /// Writes the rows pushed since the last call, under the header if this is the first.
    pub fn write(&mut self, out: &mut dyn Write) -> Result<()> {
        let mut text = String::new();
        if let Some(header) = self.header.take() {
            self.line(&header, &mut text);
            self.line(&self.widths.iter().map(|&width| "─".repeat(width)).collect::<Vec<_>>(), &mut text);
        }
        std::mem::take(&mut self.rows).iter().for_each(|row| self.line(row, &mut text));
        out.write_all(text.as_bytes()).map_err(Error::output)
    }

    fn line(&self, cells: &[String], text: &mut String) {
        for ((cell, width), &right) in cells.iter().zip(&self.widths).zip(&self.right_aligned) {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            text.extend(if right { [&padding, cell, "  "] } else { [cell, &padding, "  "] });
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
}

pub struct Table<'a> {
    out: &'a mut dyn Write,
    grid: Grid,
    /// Plans and definitions are text of several lines, which are printed as lines.
    splits_lines: bool,
    held_bytes: usize,
}

impl<'a> Table<'a> {
    pub fn new(schema: &Schema, out: &'a mut dyn Write) -> Self {
        let columns = schema.fields().iter().map(|field| (field.name().as_str(), field.data_type().is_numeric()));
        let splits_lines =
            schema.fields().last().is_some_and(|field| matches!(field.name().as_str(), "plan" | "statement"));
        Self { out, grid: Grid::new(columns), splits_lines, held_bytes: 0 }
    }
}

impl Printer for Table<'_> {
    fn batch(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = batch.columns().iter().map(|array| Values::new(array)).collect::<Result<Vec<_>, _>>()?;
        let mut buffer = String::new();
        for row in 0..batch.num_rows() {
            let cell = |column: &Values| Ok(column.text(row, &mut buffer)?.unwrap_or("NULL").to_owned());
            let mut cells = columns.iter().map(cell).collect::<Result<Vec<_>>>()?;
            self.held_bytes += cells.iter().map(String::len).sum::<usize>();
            match cells.pop_if(|last| self.splits_lines && last.contains('\n')) {
                Some(last) => last.lines().for_each(|line| {
                    self.grid.push(cells.iter().map(String::as_str).chain([line]));
                    cells.iter_mut().for_each(String::clear);
                }),
                None => self.grid.push(cells),
            }
            if self.grid.rows.len() >= HELD_ROWS || self.held_bytes >= HELD_BYTES {
                self.held_bytes = 0;
                self.grid.write(self.out)?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.grid.write(self.out)
    }
}
