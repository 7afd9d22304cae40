//! CSV that keeps NULL and the empty string apart.

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Schema};

use super::Result;
use super::escaped;
use super::values::Values;
use crate::functions::convert;
use crate::value::types::READING;

/// How CSV is written.
#[derive(Clone, Copy, Debug)]
pub struct CsvStyle {
    /// Start with a line of names.
    pub has_header: bool,
    /// What stands between fields: an ASCII character.
    pub delimiter: u8,
    /// Start with a byte-order mark, write times with no offset, and put an apostrophe before text that a spreadsheet would run.
    pub spreadsheet: bool,
    /// Spell out control characters.
    pub terminal: bool,
}

impl Default for CsvStyle {
    fn default() -> Self {
        Self { has_header: true, delimiter: b',', spreadsheet: false, terminal: false }
    }
}

impl CsvStyle {
    pub(super) fn header(self, schema: &Schema) -> String {
        let mut line = String::from(if self.spreadsheet { "\u{feff}" } else { "" });
        if !self.has_header {
            return line;
        }
        for field in schema.fields() {
            self.push_text(field.name(), &mut line);
            line.push(self.delimiter.into());
        }
        end_line(&mut line, schema.fields().len());
        line
    }

    pub(super) fn rows(self, batch: &RecordBatch, out: &mut String) -> Result<()> {
        let arrays = batch
            .columns()
            .iter()
            .map(|array| if self.spreadsheet { for_spreadsheet(array) } else { Ok(array.clone()) });
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let columns = arrays.iter().map(|array| Values::new(array)).collect::<Result<Vec<_>>>()?;
        let can_be_in_numbers = self.delimiter.is_ascii_alphanumeric() || b".+-".contains(&self.delimiter);
        let mut buffer = String::new();
        for row in 0..batch.num_rows() {
            for column in &columns {
                match column.text(row, &mut buffer)? {
                    Some(plain) if column.is_number && !can_be_in_numbers => out.push_str(plain),
                    Some(text) => self.push_text(text, out),
                    None => {}
                }
                out.push(self.delimiter.into());
            }
            end_line(out, columns.len());
        }
        Ok(())
    }

    fn push_text(self, text: &str, out: &mut String) {
        let text = if self.terminal { escaped(text) } else { text.into() };
        let is_formula = self.spreadsheet && text.trim_start().starts_with(['=', '+', '-', '@']);
        let is_special = |byte| byte == self.delimiter || matches!(byte, b',' | b'"' | b'\n' | b'\r' | b'\t' | b';');
        if !is_formula && !text.is_empty() && text.trim_ascii().len() == text.len() && !text.bytes().any(is_special) {
            return out.push_str(&text);
        }
        out.push_str(if is_formula { "\"'" } else { "\"" });
        for piece in text.split_inclusive('"') {
            out.push_str(piece);
            out.extend(piece.ends_with('"').then_some('"'));
        }
        out.push('"');
    }
}

/// Spreadsheets take a time with a `T` or an offset for text. So an instant becomes what the clock of its zone shows.
fn for_spreadsheet(values: &ArrayRef) -> Result<ArrayRef> {
    match values.data_type() {
        DataType::Timestamp(..) => Ok(convert(&convert(values, &READING)?, &DataType::Utf8)?),
        _ => Ok(values.clone()),
    }
}

/// Puts a line end in place of the delimiter after the last of this many `fields`.
fn end_line(out: &mut String, fields: usize) {
    out.truncate(out.len() - fields.min(1));
    out.push('\n');
}
