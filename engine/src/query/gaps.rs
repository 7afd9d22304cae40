//! Which buckets a group lacks, and which of its rows fill them. It deals in the numbers of rows, so that the engine and
//! SQL each apply it to their own columns.

use std::ops::Range;

use furldb_codecs::calendar::Buckets;

use crate::error::{Result, invalid};
use crate::limits::FILLED_ROWS;

/// Fails if a result of so many rows is too large to fill.
pub fn check_rows(rows: u128) -> Result<()> {
    if rows > FILLED_ROWS as u128 {
        invalid!(
            "filling the gaps would give more than {FILLED_ROWS} rows; use longer buckets, a shorter range or fewer groups"
        );
    }
    Ok(())
}

/// The start of each bucket that has one of these `times`.
pub fn grid(buckets: &Buckets, times: Range<i64>) -> Result<Vec<i64>> {
    if times.is_empty() {
        return Ok(Vec::new());
    }
    check_rows((times.end.abs_diff(times.start) / buckets.typical_micros() as u64).into())?;
    let next = |&start: &i64| Some(buckets.next(start)).filter(|&next| next > start && next < times.end);
    Ok(std::iter::successors(Some(buckets.floor(times.start)), next).collect())
}

/// One bucket of a group.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// When it starts.
    pub start: i64,
    /// The group's row for it, if it has one.
    pub row: Option<usize>,
}

/// The buckets of the `grid` and those at which a group has rows, in order. Both lists ascend.
pub fn slots(grid: &[i64], starts: &[i64]) -> Vec<Slot> {
    let mut slots = Vec::with_capacity(grid.len());
    let mut rows = starts.iter().enumerate().map(|(row, &start)| Slot { start, row: Some(row) }).peekable();
    for &start in grid {
        slots.extend(std::iter::from_fn(|| rows.next_if(|row| row.start <= start)));
        if slots.last().is_none_or(|last| last.start < start) {
            slots.push(Slot { start, row: None });
        }
    }
    slots.extend(rows);
    slots
}

/// How the gaps of one column are filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    /// By nothing that the group has.
    Nothing,
    /// By the row before.
    Previous,
    /// By the last row before that is not NULL. Rows that are NULL are filled too.
    PreviousValue,
    /// By a line from the row before to the row after, if both have a value.
    Line,
}

/// Where the value of a slot comes from.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// Nowhere.
    Nothing,
    /// The row with this number.
    Row(usize),
    /// A point on the line from the row with this number to the next.
    Between(usize, Line),
}

/// A point between two others.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    since: i64,
    until: i64,
}

impl Line {
    /// Its value between two floats.
    pub fn float(self, before: f64, after: f64) -> f64 {
        (before * self.until as f64 + after * self.since as f64) / (self.since + self.until) as f64
    }

    /// Its value between two whole numbers, rounded with a half away from zero.
    pub fn exact(self, before: i128, after: i128) -> i128 {
        // Whole spans are taken out first, so that no product overflows.
        let (since, until) = (i128::from(self.since), i128::from(self.until));
        let span = since + until;
        let rests = before.rem_euclid(span) * until + after.rem_euclid(span) * since;
        let floor = before.div_euclid(span) * until + after.div_euclid(span) * since + rests / span;
        floor + i128::from(2 * (rests % span) + i128::from(floor >= 0) > span)
    }
}

/// The source of each of a group's `slots`, for one column. Its rows have these `starts`.
pub fn sources(slots: &[Slot], starts: &[i64], method: Method, is_null: impl Fn(usize) -> bool) -> Vec<Source> {
    let mut before = None;
    let source_of = |slot: &Slot| {
        if let Some(row) = slot.row.filter(|&row| method != Method::PreviousValue || !is_null(row)) {
            before = Some(row);
            return Source::Row(row);
        }
        match (method, before) {
            (Method::Previous | Method::PreviousValue, Some(row)) => Source::Row(row),
            (Method::Line, Some(row)) if row + 1 < starts.len() && !is_null(row) && !is_null(row + 1) => {
                Source::Between(row, Line { since: slot.start - starts[row], until: starts[row + 1] - slot.start })
            }
            _ => Source::Nothing,
        }
    };
    slots.iter().map(source_of).collect()
}
