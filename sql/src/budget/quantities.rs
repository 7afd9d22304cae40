//! The values of the settings `furl.memory_limit` and `statement_timeout`, and of `max_bytes`, in PostgreSQL's units.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use datafusion::config::{ConfigField, ConfigOptions, Visit};
use datafusion::error::Result;

use crate::error::refuse;
use crate::setup::FurlOptions;

/// Names of units and their sizes, largest first. A value is shown with the first name of a size.
type Units = &'static [(&'static str, u64)];

const BYTES: Units = &[
    ("TB", 1 << 40),
    ("TiB", 1 << 40),
    ("GB", 1 << 30),
    ("GiB", 1 << 30),
    ("MB", 1 << 20),
    ("MiB", 1 << 20),
    ("kB", 1 << 10),
    ("KiB", 1 << 10),
    ("B", 1),
];
const MILLISECONDS: Units = &[("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1_000), ("ms", 1), ("", 1)];

/// A number and one of the `units`, in the smallest of those and rounded up.
fn parse(text: &str, units: Units) -> Option<u64> {
    let text = text.trim();
    let number = text.trim_end_matches(|character: char| character.is_ascii_alphabetic());
    let (_, size) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text[number.len()..]))?;
    let amount = number.trim_end().parse::<f64>().ok()? * *size as f64;
    (0.0..i64::MAX as f64).contains(&amount).then_some(amount.ceil() as u64)
}

fn show(amount: u64, units: Units, f: &mut fmt::Formatter) -> fmt::Result {
    match units.iter().find(|(_, size)| amount >= *size && amount.is_multiple_of(*size)) {
        Some((name, size)) => write!(f, "{}{name}", amount / size),
        None => write!(f, "{amount}"),
    }
}

/// A size on disk, in the units of a [`MemoryLimit`].
pub(crate) struct ByteCount(pub u64);

impl ByteCount {
    /// A bare number is bytes.
    pub fn parse(text: &str) -> Option<Self> {
        parse(text, BYTES).or_else(|| text.trim().parse().ok()).map(Self)
    }
}

impl fmt::Display for ByteCount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        show(self.0, BYTES, f)
    }
}

/// The most memory for one statement. It reads and prints as `300MB`, where a megabyte is 1024 × 1024 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemoryLimit(usize);

impl MemoryLimit {
    /// The name of its setting.
    pub const SETTING: &str = "furl.memory_limit";
    const LEAST: usize = 1 << 20;

    /// This many bytes, or 1 MB if that is more.
    pub fn new(bytes: usize) -> Self {
        Self(bytes.clamp(Self::LEAST, isize::MAX as usize / 2))
    }

    /// The limit that these settings have.
    pub fn of(options: &ConfigOptions) -> Self {
        options.extensions.get::<FurlOptions>().map(|furl| furl.memory_limit).unwrap_or_default()
    }

    /// Its bytes.
    pub fn bytes(self) -> usize {
        self.0
    }
}

impl Default for MemoryLimit {
    fn default() -> Self {
        Self(furldb::limits::QUERY_BYTES)
    }
}

impl FromStr for MemoryLimit {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        match parse(text, BYTES).and_then(|bytes| usize::try_from(bytes).ok()) {
            Some(bytes) if bytes >= Self::LEAST => Ok(Self::new(bytes)),
            _ => refuse!("{text:?} is not a memory limit; write one of 1 MB or more, such as '300 MB' or '4 GB'"),
        }
    }
}

impl fmt::Display for MemoryLimit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        show(self.0 as u64, BYTES, f)
    }
}

impl ConfigField for MemoryLimit {
    fn visit<V: Visit>(&self, visitor: &mut V, key: &str, description: &'static str) {
        visitor.some(key, self, description);
    }

    fn set(&mut self, _: &str, value: &str) -> Result<()> {
        *self = value.parse()?;
        Ok(())
    }
}

/// How long a statement may take. Zero is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timeout {
    milliseconds: u64,
}

impl Timeout {
    pub(crate) fn of(options: &ConfigOptions) -> Option<Duration> {
        let milliseconds = options.extensions.get::<FurlOptions>()?.statement_timeout.milliseconds;
        (milliseconds > 0).then(|| Duration::from_millis(milliseconds))
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        show(self.milliseconds, MILLISECONDS, f)
    }
}

impl ConfigField for Timeout {
    fn visit<V: Visit>(&self, visitor: &mut V, key: &str, description: &'static str) {
        visitor.some(key, self, description);
    }

    fn set(&mut self, _: &str, value: &str) -> Result<()> {
        let Some(milliseconds) = parse(value, MILLISECONDS) else {
            refuse!("{value:?} is not a timeout; write milliseconds, a length such as '30s' or '5min', or 0 for none")
        };
        self.milliseconds = milliseconds;
        Ok(())
    }
}
