//! The flags that settle what a file does not say about itself.

use clap::{Args, ValueEnum};
use encoding_rs::Encoding;
use jiff::tz::TimeZone;

use super::value::{DateOrder, EpochUnit, Mark, RepeatedHour};

/// How to read the files of one load. With no flag set, everything is taken from the files.
#[derive(Args, Clone, Debug, Default)]
pub struct Options {
    /// The column that holds each row's time, or its parts: date,time or year,month,day[,hour[,minute[,second]]]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', help_heading = "Times")]
    pub time: Vec<String>,
    /// Give every row this time, or "now", for files that have none
    #[arg(long, value_name = "TIME", value_parser = super::value::instant, conflicts_with = "time", help_heading = "Times")]
    pub at: Option<i64>,
    /// The order of the fields in dates such as 03/04/2025
    #[arg(long, value_name = "ORDER", help_heading = "Times")]
    pub date_order: Option<DateOrder>,
    /// The unit of times written as numbers
    #[arg(long, value_name = "UNIT", help_heading = "Times")]
    pub epoch: Option<EpochUnit>,
    /// A strptime pattern for times in an unusual spelling, such as "%Y%m%d%H"
    #[arg(long, value_name = "PATTERN", help_heading = "Times")]
    pub time_format: Option<String>,
    /// The zone of times that have no offset [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get, help_heading = "Times")]
    pub timezone: Option<TimeZone>,
    /// Which instant a local time means when the clocks go back and it occurs twice
    #[arg(long, value_name = "WHICH", requires = "timezone", help_heading = "Times")]
    pub repeated_hour: Option<RepeatedHour>,

    /// The kind of text file [default: found from its content]
    #[arg(long, help_heading = "Text files")]
    pub format: Option<TextFormat>,
    /// The encoding of text with no byte-order mark, such as windows-1252 [default: UTF-8]
    #[arg(long, value_parser = encoding, help_heading = "Text files")]
    pub encoding: Option<&'static Encoding>,
    /// The character between fields, or "tab" [default: found among comma, semicolon, tab and |]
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
    /// Treat double quotes as ordinary characters
    #[arg(long, help_heading = "Text files")]
    pub no_quotes: bool,

    /// Columns of the files to leave out
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    pub ignore: Vec<String>,
}

/// The kinds of text file.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum TextFormat {
    /// Delimited fields, tabs included
    #[value(alias = "tsv")]
    Csv,
    /// JSON objects, one to a line or in an array
    #[value(alias = "jsonl")]
    Json,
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
