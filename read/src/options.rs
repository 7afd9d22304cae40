//! The flags that settle what a file does not say about itself.

use clap::{Args, Command, FromArgMatches, ValueEnum};
use encoding_rs::Encoding;
use jiff::tz::TimeZone;

use crate::error::{Error, Result, fail};
use crate::names::find;
use crate::value::{At, DateOrder, EpochUnit, Mark, RepeatedHour};

/// How to read the files of one load. With no flag set, everything is taken from the files.
#[derive(Args, Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The column that holds each row's time, a path into JSON such as at.utc, or its parts: date,time or
    /// year,month,day and perhaps hour,minute,second
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', help_heading = "Times")]
    pub time: Vec<String>,
    /// Give every row this time, or "now", for files that have none
    #[arg(long, value_name = "TIME", conflicts_with = "time", help_heading = "Times")]
    pub at: Option<At>,
    /// The order of the fields in dates such as 03/04/2025
    #[arg(long, value_name = "ORDER", help_heading = "Times")]
    pub date_order: Option<DateOrder>,
    /// The unit of times written as numbers
    #[arg(long, value_name = "UNIT", help_heading = "Times")]
    pub epoch: Option<EpochUnit>,
    /// A strptime pattern for times in an unusual spelling, such as "%Y%m%d%H"
    #[arg(long, value_name = "PATTERN", help_heading = "Times")]
    pub time_format: Option<String>,
    /// The zone of times that have no offset, if it is not UTC
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get, help_heading = "Times")]
    pub timezone: Option<TimeZone>,
    /// Which instant a local time means when the clocks go back and it occurs twice
    #[arg(long, value_name = "WHICH", requires = "timezone", help_heading = "Times")]
    pub repeated_hour: Option<RepeatedHour>,

    /// The kind of text file, in place of what its content shows
    #[arg(long, help_heading = "Text files")]
    pub format: Option<TextFormat>,
    /// The encoding of text with no byte-order mark, such as windows-1252, if it is not UTF-8
    #[arg(long, value_parser = encoding, help_heading = "Text files")]
    pub encoding: Option<&'static Encoding>,
    /// The character between fields, or "tab", in place of finding it among comma, semicolon, tab and |
    #[arg(long, value_name = "CHAR", value_parser = delimiter, help_heading = "Text files")]
    pub delimiter: Option<u8>,
    /// The decimal mark in numbers such as 1,234
    #[arg(long, value_name = "MARK", help_heading = "Text files")]
    pub decimal: Option<Mark>,
    /// Names for the columns of a file that has no header
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Text files")]
    pub columns: Vec<String>,
    /// Start reading after this many lines; the next is the header, unless --columns is given
    #[arg(long, value_name = "N", help_heading = "Text files")]
    pub skip_lines: Option<usize>,
    /// A value that means NULL in any column; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Text files")]
    pub null: Vec<String>,
    /// Keep the spaces around text that is not in quotes
    #[arg(long, help_heading = "Text files")]
    pub keep_spaces: bool,
    /// Take a row whose fields are all empty for NULLs, and not for spacing
    #[arg(long, help_heading = "Text files")]
    pub keep_empty_rows: bool,
    /// Treat double quotes as ordinary characters
    #[arg(long, help_heading = "Text files")]
    pub no_quotes: bool,
    /// The key, or the path of keys, of the JSON array that holds the rows, such as Records
    #[arg(long, value_name = "PATH", help_heading = "Text files")]
    pub rows: Option<String>,
    /// What is known of the header without looking
    #[arg(skip)]
    pub has_header: HasHeader,
    /// Whether a value that would have made an inferred column text is bad in a column of numbers
    #[arg(skip)]
    pub keeps_digits: bool,

    /// Columns of the files to leave out
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// Keep the name of each row's file in this column
    #[arg(long, value_name = "COLUMN")]
    pub file_column: Option<String>,
}

/// Whether delimited text names its columns.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum HasHeader {
    /// It does unless [`Options::columns`] names them. A header that may as well be a row is an error.
    #[default]
    Likely,
    /// It does. Where the header is in doubt, it is the first row.
    Yes,
    /// It does not. Unless [`Options::columns`] names them, they are `column_1` and so on.
    No,
}

impl Options {
    /// Reads settings that are named as the fields are, with their values as on the command line, or `true` or `false`.
    pub fn from_settings<'a>(settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let command = Self::augment_args(Command::new("settings").no_binary_name(true));
        let mut words = Vec::new();
        for (name, value) in settings {
            let Some(flag) = command.get_arguments().find(|flag| flag.get_id() == name) else {
                fail!("there is no setting {name:?}");
            };
            let long = flag.get_long().unwrap_or_default();
            match value.to_ascii_lowercase().parse() {
                _ if flag.get_action().takes_values() => words.push(format!("--{long}={value}")),
                Ok(true) => words.push(format!("--{long}")),
                Ok(false) => {}
                Err(_) => fail!("{name} is true or false"),
            }
        }
        let options = command.try_get_matches_from(words).and_then(|matches| Self::from_arg_matches(&matches));
        options.map_err(|error| {
            let message = error.to_string();
            let paragraph = message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            Error::new(paragraph.split_whitespace().collect::<Vec<_>>().join(" "))
        })
    }

    pub(crate) fn ignores(&self, column: &str) -> bool {
        find(&self.ignore, column).is_some()
    }

    /// Whether only the order of the rows can tell the two passes of a repeated hour apart.
    pub(crate) fn goes_by_order(&self) -> bool {
        self.timezone.is_some() && self.repeated_hour.is_none()
    }
}

/// The kinds of text file.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
#[non_exhaustive]
pub enum TextFormat {
    /// Delimited fields, tabs included
    #[value(alias = "tsv")]
    Csv,
    /// JSON objects, one to a line or in an array
    #[value(alias = "jsonl")]
    Json,
    /// The access log of Apache or nginx, in the common or the combined format
    Log,
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("try windows-1252, shift_jis, gbk or utf-16le")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !matches!(byte, b'"' | b'\r' | b'\n') => Ok(byte),
        _ => Err("give one ASCII character other than a quote or a line end, or \"tab\""),
    }
}
