//! Values and lines as PostgreSQL prints them.

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Schema};

use super::Values;
use crate::Result;
use crate::functions::{convert, output_text};

/// Each value as PostgreSQL's text. A struct or a map, which that has no text for, gets Arrow's.
pub fn postgres_texts(values: &ArrayRef) -> Result<StringArray> {
    let item = if let DataType::List(item) = values.data_type() { item.data_type() } else { values.data_type() };
    if !item.is_nested() || matches!(item, DataType::List(_)) {
        return Ok(output_text(values)?);
    }
    let printer = Values::new(values)?;
    let mut buffer = String::new();
    (0..values.len()).map(|row| Ok(printer.text(row, &mut buffer)?.map(String::from))).collect()
}

/// Values in another type, as SQL's `CAST` gives them.
pub fn converted(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(convert(values, to)?)
}

/// The formats of PostgreSQL's `COPY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyForm {
    /// Tabs between fields, and backslashes before what is special.
    Text,
    /// CSV.
    Csv,
    /// The binary forms of its protocol, which have no lines.
    Binary,
}

/// How `COPY ... TO STDOUT` writes, and how `COPY ... FROM` reads by position.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CopyStyle {
    /// The format.
    pub form: CopyForm,
    /// What stands between fields.
    pub delimiter: u8,
    /// What stands for NULL.
    pub null: String,
    /// Whether the first line has names.
    pub has_header: bool,
}

impl CopyStyle {
    pub(crate) fn of(form: CopyForm) -> Self {
        let (delimiter, null) = if form == CopyForm::Csv { (b',', "") } else { (b'\t', r"\N") };
        Self { form, delimiter, null: null.into(), has_header: false }
    }

    /// The line of names, if it has one.
    pub fn header(&self, schema: &Schema) -> Option<Vec<u8>> {
        self.has_header.then(|| self.line(schema.fields().iter().map(|field| Some(field.name().as_str()))))
    }

    /// The line of each row.
    pub fn lines(&self, batch: &RecordBatch) -> Result<Vec<Vec<u8>>> {
        let columns = batch.columns().iter().map(postgres_texts).collect::<Result<Vec<_>>>()?;
        let line = |row: usize| self.line(columns.iter().map(|column| column.is_valid(row).then(|| column.value(row))));
        Ok((0..batch.num_rows()).map(line).collect())
    }

    fn line<'a>(&self, fields: impl Iterator<Item = Option<&'a str>>) -> Vec<u8> {
        let mut line = Vec::new();
        for (place, field) in fields.enumerate() {
            line.extend((place > 0).then_some(self.delimiter));
            match field {
                None => line.extend(self.null.bytes()),
                Some(text) if self.form == CopyForm::Csv => self.push_quoted(text, &mut line),
                Some(text) => self.push_escaped(text, &mut line),
            }
        }
        line.push(b'\n');
        line
    }

    fn push_quoted(&self, text: &str, line: &mut Vec<u8>) {
        let is_special = |byte: u8| byte == self.delimiter || matches!(byte, b'"' | b'\n' | b'\r');
        if text == self.null || text == r"\." || text.bytes().any(is_special) {
            line.extend(crate::print::quoted(text, '"').bytes());
        } else {
            line.extend(text.bytes());
        }
    }

    fn push_escaped(&self, text: &str, line: &mut Vec<u8>) {
        for byte in text.bytes() {
            match ESCAPES.iter().find(|(meant, _)| *meant == byte) {
                Some(&(_, letter)) => line.extend([b'\\', letter]),
                None if byte == self.delimiter => line.extend([b'\\', byte]),
                None => line.push(byte),
            }
        }
    }

    /// A field of the text format without its backslashes; `None` if that is not UTF-8.
    pub(crate) fn unescaped(field: &str) -> Option<String> {
        let mut bytes = Vec::with_capacity(field.len());
        let mut rest = field;
        while let Some((plain, escaped)) = rest.split_once('\\') {
            bytes.extend(plain.bytes());
            let (start, radix, most) = if escaped.starts_with('x') { (1, 16, 2) } else { (0, 8, 3) };
            let digits = escaped[start..].chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
            if digits > 0 {
                bytes.push(u32::from_str_radix(&escaped[start..start + digits], radix).ok()? as u8);
                rest = &escaped[start + digits..];
            } else if let Some(&(meant, _)) =
                ESCAPES.iter().find(|(_, letter)| escaped.as_bytes().first() == Some(letter))
            {
                bytes.push(meant);
                rest = &escaped[1..];
            } else {
                rest = escaped;
            }
        }
        bytes.extend(rest.bytes());
        String::from_utf8(bytes).ok()
    }
}

/// Bytes, and the letters that stand for them after a backslash.
const ESCAPES: [(u8, u8); 7] =
    [(b'\\', b'\\'), (b'\n', b'n'), (b'\r', b'r'), (b'\t', b't'), (8, b'b'), (11, b'v'), (12, b'f')];
