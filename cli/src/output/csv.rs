//! CSV that keeps NULL and the empty string apart.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;

use super::values::Values;
use crate::error::Result;
use crate::terminal::escaped;

#[derive(Clone, Copy)]
pub struct Style {
    /// Start with a byte-order mark, and put an apostrophe before text that a spreadsheet would run.
    pub spreadsheet: bool,
    /// Spell out control characters.
    pub terminal: bool,
}

impl Style {
    pub fn header(self, schema: &Schema) -> String {
        let mut line = String::from(if self.spreadsheet { "\u{feff}" } else { "" });
        for field in schema.fields() {
            self.push_text(field.name(), &mut line);
            line.push(',');
        }
        end_line(&mut line, schema.fields().len());
        line
    }

    pub fn rows(self, batch: &RecordBatch, out: &mut String) -> Result<()> {
        let columns = batch.columns().iter().map(|array| Values::new(array)).collect::<Result<Vec<_>>>()?;
        let mut buffer = String::new();
        for row in 0..batch.num_rows() {
            for column in &columns {
                match column.text(row, &mut buffer)? {
                    Some(plain) if column.is_number => out.push_str(plain),
                    Some(text) => self.push_text(text, out),
                    None => {}
                }
                out.push(',');
            }
            end_line(out, columns.len());
        }
        Ok(())
    }

    fn push_text(self, text: &str, out: &mut String) {
        let text = if self.terminal { escaped(text) } else { text.into() };
        let is_formula = self.spreadsheet && text.trim_start().starts_with(['=', '+', '-', '@']);
        let is_special = |byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b'\t' | b';');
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

/// Puts a line end in place of the comma after the last of this many `fields`.
fn end_line(out: &mut String, fields: usize) {
    out.truncate(out.len() - fields.min(1));
    out.push('\n');
}
