//! CSV that keeps NULL and the empty string apart.

use std::io::Write;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;

use super::Printer;
use super::values::Values;
use crate::error::{Error, Result};
use crate::terminal::escaped;

#[derive(Clone, Copy)]
pub struct Style {
    /// Start with a byte-order mark, and put an apostrophe before text that a spreadsheet would run.
    pub spreadsheet: bool,
    /// Spell out control characters.
    pub terminal: bool,
}

pub struct Csv<'a> {
    out: &'a mut dyn Write,
    style: Style,
    line: String,
}

impl<'a> Csv<'a> {
    pub fn new(schema: &Schema, out: &'a mut dyn Write, style: Style) -> Result<Self> {
        let mut csv = Self { out, style, line: if style.spreadsheet { "\u{feff}" } else { "" }.into() };
        for field in schema.fields() {
            csv.push_text(field.name());
            csv.line.push(',');
        }
        csv.end_line()?;
        Ok(csv)
    }

    fn push_text(&mut self, text: &str) {
        let text = if self.style.terminal { escaped(text) } else { text.into() };
        let is_formula = self.style.spreadsheet && text.trim_start().starts_with(['=', '+', '-', '@']);
        let is_special = |byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b'\t' | b';');
        if !is_formula && !text.is_empty() && text.trim_ascii().len() == text.len() && !text.bytes().any(is_special) {
            return self.line.push_str(&text);
        }
        self.line.push_str(if is_formula { "\"'" } else { "\"" });
        for piece in text.split_inclusive('"') {
            self.line.push_str(piece);
            self.line.extend(piece.ends_with('"').then_some('"'));
        }
        self.line.push('"');
    }

    /// Writes the line, with a line end in place of its last comma.
    fn end_line(&mut self) -> Result<()> {
        self.line.pop();
        self.line.push('\n');
        self.out.write_all(self.line.as_bytes()).map_err(Error::output)?;
        self.line.clear();
        Ok(())
    }
}

impl Printer for Csv<'_> {
    fn batch(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = batch.columns().iter().map(|array| Values::new(array)).collect::<Result<Vec<_>>>()?;
        let mut buffer = String::new();
        for row in 0..batch.num_rows() {
            for column in &columns {
                match column.text(row, &mut buffer)? {
                    Some(number) if column.is_number => self.line.push_str(number),
                    Some(text) => self.push_text(text),
                    None => {}
                }
                self.line.push(',');
            }
            self.end_line()?;
        }
        Ok(())
    }
}
