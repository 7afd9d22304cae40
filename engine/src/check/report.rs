//! What a check found.

use std::fmt;

use crate::words::counted;

/// The outcome of [`Database::check`](crate::Database::check). Printing it gives a line for each fault and a summary.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "damage is in the report, and is not an error"]
pub struct CheckReport {
    /// The tables that were checked.
    pub tables: usize,
    /// Their segments: of raw rows, rollups and covering indexes.
    pub segments: usize,
    /// Their raw rows, with those that have expired and are not yet purged.
    pub rows: u64,
    /// The bytes of their segments.
    pub bytes: u64,
    /// All that is wrong. A damaged segment is listed once, with the first damage in it.
    pub faults: Vec<Fault>,
}

/// Something that is wrong with a database.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The table; `None` for the manifest, which all tables share.
    pub table: Option<String>,
    /// What is wrong, and where.
    pub message: String,
}

impl CheckReport {
    /// Whether nothing is wrong.
    pub fn is_sound(&self) -> bool {
        self.faults.is_empty()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table.iter().try_for_each(|table| write!(f, "table {table:?}, "))?;
        f.write_str(&self.message)
    }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.faults.iter().try_for_each(|fault| writeln!(f, "{fault}"))?;
        let verdict = if self.is_sound() { "no damage".into() } else { counted(self.faults.len() as u64, "fault") };
        let checked = [
            counted(self.tables as u64, "table"),
            counted(self.segments as u64, "segment"),
            counted(self.rows, "row"),
            counted(self.bytes, "byte"),
        ];
        write!(f, "{verdict} in {}", checked.join(", "))
    }
}
