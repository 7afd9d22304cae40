//! What a commit tells its caller.

use crate::words::counted;

/// What a commit did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Commit {
    /// The rows that it was given.
    pub rows: u64,
    /// Those of them that are older than anything the table keeps, which no query sees.
    pub too_old: u64,
    /// Those that have expired only by a step of the clock that purges do not go by yet. They are stored, and queries
    /// see them if the step is undone.
    pub in_doubt: u64,
    /// Those that are not too old, and were dropped as repeats of an [event key](crate::TableDef::event_key).
    pub duplicates: u64,
    /// Those that were dropped because the rows that they might repeat, or lie among in their series, were purged between their append and the commit.
    pub unchecked: u64,
    /// The raw rows that it deleted, not counting those that had expired.
    pub deleted: u64,
    /// Whether its [positions](crate::Transaction::add_positions) were stored already, so that it changed nothing.
    pub repeat: bool,
}

impl Commit {
    /// The rows that it stored.
    pub fn stored(&self) -> u64 {
        if self.repeat { 0 } else { self.rows.saturating_sub(self.too_old + self.duplicates + self.unchecked) }
    }

    /// A line for people about each kind of row that it left out, or that no query sees now.
    pub fn omissions(&self) -> Vec<String> {
        let kinds = [
            (self.too_old, "older than anything the table keeps"),
            (self.duplicates, "with a repeated event key"),
            (self.unchecked, "too old to be checked against the event key or placed in a series"),
        ];
        let present = kinds.into_iter().filter(|&(rows, _)| rows > 0);
        let mut lines: Vec<_> =
            present.map(|(rows, what)| format!("dropped {} {what}", counted(rows, "row"))).collect();
        if self.in_doubt > 0 {
            let rows = counted(self.in_doubt, "row");
            lines.push(format!("stored {rows} older than anything the table keeps, unless the clock is set back"));
        }
        lines
    }

    pub(super) fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.too_old += other.too_old;
        self.in_doubt += other.in_doubt;
        self.duplicates += other.duplicates;
        self.unchecked += other.unchecked;
        self.deleted += other.deleted;
    }
}
