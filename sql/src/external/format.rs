//! How an external table's files are written.

use std::collections::{BTreeMap, HashMap};

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use furldb_read::{HasHeader, Options, TextFormat};
use serde::{Deserialize, Serialize};

use super::{Result, fail};

/// Each compression's name as an option, and its extension.
const COMPRESSIONS: [(&str, &str, FileCompressionType); 4] = [
    ("gzip", "gz", FileCompressionType::GZIP),
    ("zstd", "zst", FileCompressionType::ZSTD),
    ("bzip2", "bz2", FileCompressionType::BZIP2),
    ("xz", "xz", FileCompressionType::XZ),
];

/// The reader's settings that are options of CSV and JSON, and those of CSV alone.
const TEXT_SETTINGS: [&str; 9] =
    ["date_order", "decimal", "encoding", "epoch", "null", "repeated_hour", "skip_lines", "time_format", "timezone"];
const CSV_SETTINGS: [&str; 3] = ["keep_empty_rows", "keep_spaces", "no_quotes"];

/// The format of a table's files, with its options.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Format {
    pub encoding: Encoding,
    /// For text files whose names do not show one.
    compression: Option<String>,
    /// For the reader of text, by their names there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, String>,
    /// Whether the types of the columns come from a sample, so that other values must not be changed to fit them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sampled: bool,
    /// Whether the table is of files that one query names.
    #[serde(skip)]
    pub is_named_in_query: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Encoding {
    Parquet,
    Csv(CsvOptions),
    Json,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CsvOptions {
    pub has_header: bool,
    /// `None` if it is not stated.
    pub delimiter: Option<u8>,
}

/// The rest of a path whose extension names a compression, and that compression.
pub fn named_compression(path: &str) -> Option<(&str, FileCompressionType)> {
    let (stem, extension) = path.rsplit_once('.')?;
    COMPRESSIONS.iter().find(|known| known.1.eq_ignore_ascii_case(extension)).map(|known| (stem, known.2))
}

impl Encoding {
    fn has_setting(self, name: &str) -> bool {
        match self {
            Self::Parquet => false,
            Self::Csv(_) => TEXT_SETTINGS.contains(&name) || CSV_SETTINGS.contains(&name),
            Self::Json => TEXT_SETTINGS.contains(&name) || name == "rows",
        }
    }
}

impl Format {
    /// From the word after `STORED AS`, and the `OPTIONS`.
    pub fn new(name: &str, options: &HashMap<String, String>) -> Result<Self> {
        let mut encoding = match &*name.to_ascii_uppercase() {
            "PARQUET" => Encoding::Parquet,
            "CSV" => Encoding::Csv(CsvOptions { has_header: true, delimiter: None }),
            "JSON" | "NDJSON" | "JSONL" => Encoding::Json,
            _ => fail!("an external table is stored as PARQUET, CSV or JSON, not {name}"),
        };
        let mut compression = None;
        let mut settings = BTreeMap::new();
        for (key, value) in options {
            match (key.strip_prefix("format.").unwrap_or(key), &mut encoding) {
                ("has_header", Encoding::Csv(csv)) => {
                    csv.has_header = value.to_ascii_lowercase().parse().map_err(|_| "has_header is true or false")?
                }
                ("delimiter", Encoding::Csv(csv)) => match value.as_bytes() {
                    [delimiter] => csv.delimiter = Some(*delimiter),
                    br"\t" => csv.delimiter = Some(b'\t'),
                    _ => fail!("a delimiter is one ASCII character, not {value:?}"),
                },
                ("compression", Encoding::Csv(_) | Encoding::Json) => {
                    let value = value.to_ascii_lowercase();
                    let known = COMPRESSIONS.iter().find(|known| known.0 == value || known.1 == value);
                    compression = Some(known.ok_or("compression is gzip, zstd, bzip2 or xz")?.0.into());
                }
                (key, encoding) if encoding.has_setting(key) => _ = settings.insert(key.to_owned(), value.clone()),
                (key, _) => fail!(
                    "{name} has no option {key:?}; CSV has has_header and delimiter, CSV and JSON have compression and \
                     settings such as date_order, and credentials come only from the environment"
                ),
            }
        }
        Ok(Self { encoding, compression, settings, is_sampled: false, is_named_in_query: false })
    }

    /// How to read its text, for a table whose files hold these `columns`.
    pub fn text_options(&self, columns: Vec<String>) -> Result<Options> {
        let mut options = Options::from_settings(self.settings.iter().map(|(name, value)| (&**name, &**value)))?;
        options.format = Some(TextFormat::Json);
        options.keeps_digits = self.is_sampled;
        if let Encoding::Csv(CsvOptions { has_header, delimiter }) = self.encoding {
            options.format = Some(TextFormat::Csv);
            options.delimiter = delimiter;
            options.has_header = HasHeader::Yes;
            // A table that needs no time can hold a row of NULLs.
            options.keep_empty_rows |= !self.settings.contains_key("keep_empty_rows");
            if !has_header {
                // With no names to confirm it, a delimiter that was found could differ from file to file.
                options.delimiter = delimiter.or(Some(b','));
                options.has_header = HasHeader::No;
                options.columns = columns;
            }
        }
        Ok(options)
    }

    /// The word after `STORED AS`.
    pub fn name(&self) -> &'static str {
        match self.encoding {
            Encoding::Parquet => "PARQUET",
            Encoding::Csv(_) => "CSV",
            Encoding::Json => "JSON",
        }
    }

    /// The options that [`Self::new`] would need.
    pub fn options(&self) -> Vec<(&str, String)> {
        let mut options = Vec::from_iter(self.compression.clone().map(|name| ("compression", name)));
        if let Encoding::Csv(CsvOptions { has_header, delimiter }) = self.encoding {
            options.push(("has_header", has_header.to_string()));
            options.extend(delimiter.map(|delimiter| ("delimiter", char::from(delimiter).into())));
        }
        options.extend(self.settings.iter().map(|(name, value)| (&**name, value.clone())));
        options
    }

    pub fn compression_of(&self, path: &str) -> FileCompressionType {
        let declared = COMPRESSIONS.iter().find(|known| Some(known.0) == self.compression.as_deref());
        let named = named_compression(path).map(|(_, compression)| compression);
        named.or(declared.map(|known| known.2)).unwrap_or(FileCompressionType::UNCOMPRESSED)
    }

    /// Whether a file's extension shows that it holds something else. Logs go by too many names to list those that do not.
    pub fn is_foreign(&self, path: &str) -> bool {
        let path = named_compression(path).map_or(path, |(stem, _)| stem);
        match (path.rsplit_once('.').map_or("", |(_, extension)| extension), self.encoding) {
            ("parquet", Encoding::Parquet) | ("csv" | "tsv" | "txt", Encoding::Csv(_)) => false,
            ("json" | "jsonl" | "ndjson" | "txt", Encoding::Json) => false,
            (extension, _) => {
                matches!(
                    extension,
                    "parquet" | "csv" | "tsv" | "json" | "jsonl" | "ndjson" | "txt" | "md" | "crc" | "tmp"
                )
            }
        }
    }
}
