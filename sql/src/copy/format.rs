//! The format of the files that `COPY` writes, with its options.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};

use bytes::Bytes;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::GetExt;
use datafusion::config::{ConfigField, TableParquetOptions};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::DataFusionError;
use furldb::Cancel;
use futures::StreamExt;

use super::{Batches, parquet};
use crate::Result;
use crate::error::refuse;
use crate::external::format::{self as external, named_compression};
use crate::output::{CsvStyle, Encoding};

/// Text is compressed this much at a time. Readers of all four compressions take such pieces end to end as one.
/// A statement can stop only between them, and bzip2 may take half a second over one.
const PIECE_BYTES: usize = 512 << 10;

pub(crate) enum Format {
    Parquet(Box<TableParquetOptions>),
    Encoded { encoding: Encoding, compression: FileCompressionType },
}

impl Format {
    /// From the word after `STORED AS` or else the extension of `path`, and the `OPTIONS`.
    pub fn new(stored_as: Option<&str>, path: &str, options: &HashMap<String, String>) -> Result<Self> {
        let stem = named_compression(path).map_or(path, |(stem, _)| stem);
        let name = stored_as.or_else(|| Some(stem.rsplit_once('.')?.1)).unwrap_or_default().to_ascii_uppercase();
        let plain = |encoding| match options.keys().next() {
            Some(option) => refuse!("{name} has no option {option:?}; leave out OPTIONS"),
            None => Ok(Self::Encoded { encoding, compression: FileCompressionType::UNCOMPRESSED }),
        };
        match &*name {
            "PARQUET" => Self::parquet(options),
            "ARROW" => plain(Encoding::ArrowFile),
            "ARROWS" => plain(Encoding::ArrowStream),
            "SPREADSHEET" => plain(Encoding::Csv(CsvStyle { spreadsheet: true, ..CsvStyle::default() })),
            "CSV" | "JSON" | "JSONL" | "NDJSON" => Self::text(&name, path, options),
            _ if stored_as.is_some() => {
                refuse!("COPY cannot write {name}; write STORED AS PARQUET, CSV, JSON or ARROW")
            }
            _ => refuse!("the name {path:?} shows no format; add STORED AS PARQUET, CSV, JSON or ARROW"),
        }
    }

    fn parquet(options: &HashMap<String, String>) -> Result<Self> {
        let mut settings = Box::<TableParquetOptions>::default();
        for (key, value) in options {
            let name = key.strip_prefix("format.").unwrap_or(key);
            if !parquet::is_sound(name, value) || settings.set(name, value).is_err() {
                refuse!(
                    "PARQUET has no option {name:?} that can be {value:?}; write one such as compression 'zstd(3)'"
                );
            }
        }
        Ok(Self::Parquet(settings))
    }

    /// These have the options of external tables.
    fn text(name: &str, path: &str, options: &HashMap<String, String>) -> Result<Self> {
        let format = external::Format::new(name, options).map_err(|error| DataFusionError::Plan(error.to_string()))?;
        if let Some(option) = format.settings.keys().next() {
            refuse!("{name} has no option {option:?} for writing; leave it out");
        }
        let encoding = match format.encoding {
            external::Encoding::Csv(external::CsvOptions { delimiter: Some(b'"' | b'\n' | b'\r'), .. }) => {
                refuse!("a quote or a line end cannot be the delimiter; choose another character")
            }
            external::Encoding::Csv(external::CsvOptions { has_header, delimiter }) => {
                Encoding::Csv(CsvStyle { has_header, delimiter: delimiter.unwrap_or(b','), ..CsvStyle::default() })
            }
            _ => Encoding::Json,
        };
        Ok(Self::Encoded { encoding, compression: format.compression_of(path) })
    }

    /// Whether its readers find columns by name.
    pub(super) fn needs_distinct_names(&self) -> bool {
        matches!(self, Self::Parquet(_) | Self::Encoded { encoding: Encoding::Json, .. })
    }

    /// For the files of a folder.
    pub(super) fn extension(&self) -> String {
        let Self::Encoded { encoding, compression } = self else { return "parquet".into() };
        let name = match encoding {
            Encoding::Csv(_) => "csv",
            Encoding::Json => "json",
            Encoding::ArrowFile => "arrow",
            Encoding::ArrowStream => "arrows",
        };
        format!("{name}{}", compression.get_ext())
    }

    /// Writes one whole file, and holds about `buffer_bytes` at most.
    pub(super) fn write(
        &self,
        schema: &SchemaRef,
        batches: Batches,
        file: &mut File,
        buffer_bytes: usize,
        cancel: &Cancel,
    ) -> Result<()> {
        let (encoding, compression) = match self {
            Self::Parquet(options) => return parquet::write(options, schema, batches, file, buffer_bytes),
            Self::Encoded { encoding, compression } => (*encoding, *compression),
        };
        let mut out = BufWriter::with_capacity(PIECE_BYTES.min(buffer_bytes), Compressor { file, compression, cancel });
        let mut printer = encoding.printer(schema, &mut out)?;
        for batch in batches {
            printer.batch(&batch?)?;
        }
        printer.finish()?;
        Ok(out.flush().map_err(DataFusionError::from)?)
    }
}

/// Compresses each write by itself.
struct Compressor<'a> {
    file: &'a mut File,
    compression: FileCompressionType,
    cancel: &'a Cancel,
}

impl Write for Compressor<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.compression.is_compressed() {
            return self.file.write(bytes);
        }
        if self.cancel.is_cancelled() {
            return Err(io::Error::other(furldb::Error::Cancelled));
        }
        let bytes = &bytes[..bytes.len().min(PIECE_BYTES)];
        let piece = futures::stream::iter([Ok(Bytes::copy_from_slice(bytes))]).boxed();
        for compressed in futures::executor::block_on_stream(self.compression.convert_to_compress_stream(piece)?) {
            self.file.write_all(&compressed?)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
