//! CSV and JSON, compressed or not, through the reader that `furl ingest` has.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use furldb::ColumnType;
use furldb::plumbing::arrow_field;
use furldb_read::{Input, Scan};

use super::{Batches, Shortcuts, widened};
use crate::external::files::{Contents, Listing};
use crate::external::{Failure, Result};
use crate::value::json::is_json;

struct Sequential {
    contents: Arc<dyn Contents>,
    at: u64,
}

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (self.contents.size() - self.at).min(buffer.len() as u64);
        if length > 0 {
            let bytes = self.contents.read(self.at..self.at + length).map_err(io::Error::other)?;
            bytes.as_ref().read_exact(&mut buffer[..length as usize])?;
            self.at += length;
        }
        Ok(length as usize)
    }
}

/// The text of a file of the listing, which has these `contents`.
pub fn input(listing: &Listing, file: usize, contents: Arc<dyn Contents>) -> Input {
    let name = listing.name_of(file);
    let compression = listing.table.format.compression_of(&name);
    Input::reopening(name, move || {
        let chunk = contents.chunk_bytes().min(contents.size()) as usize;
        let stored = BufReader::with_capacity(chunk, Sequential { contents: contents.clone(), at: 0 });
        compression.convert_read(stored).map_err(io::Error::other)
    })
}

/// The reader's error names the file, and any flag that would help, which here is an option.
pub fn explained(error: furldb_read::Error) -> Failure {
    let mut message = format!("cannot read {error}").replace("--as-numbers allows that", "declare the columns");
    if message.contains(" --") || message.contains("(--") {
        message.push_str("; a flag such as --date-order dmy is written OPTIONS (date_order 'dmy') here");
    }
    Box::new(furldb_read::Error::new(message))
}

/// Those of the `wanted` columns that a file has.
pub fn batches<'a>(listing: &'a Listing, input: Input, wanted: &Schema, shortcuts: &Shortcuts) -> Result<Batches<'a>> {
    let columns: Vec<_> = listing.table.stored_schema().fields().iter().map(as_read).collect();
    let mut scan =
        Scan::new(input, Arc::new(Schema::new(columns)), wanted, &listing.text_options).map_err(explained)?;
    if let Some(strings) = &shortcuts.strings {
        scan = scan.seeking(strings);
    }
    Ok(Box::new(scan.map(|batch| batch.map_err(explained))))
}

/// With the nearest type that the reader fills, from which a cast changes no value.
fn as_read(field: &FieldRef) -> Field {
    use DataType::*;
    let data_type = match widened(field.data_type()) {
        of if is_json(&of) => return arrow_field(field.name(), ColumnType::Json),
        Struct(members) => Struct(members.iter().map(as_read).collect()),
        List(element) | LargeList(element) | FixedSizeList(element, _) => List(Arc::new(as_read(&element))),
        Decimal256(_, scale) => Decimal128(38, scale.min(38)),
        filled @ (Null | Boolean | Int64 | UInt64 | Float64 | Decimal128(..) | Timestamp(..) | Binary) => filled,
        _ => Utf8,
    };
    Field::new(field.name(), data_type, true)
}
