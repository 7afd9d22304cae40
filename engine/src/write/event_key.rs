//! Finds the rows of a commit that repeat an [event key](crate::TableDef::event_key).
//!
//! The keys of the new rows become a filter, which dictionaries and blooms answer for most segments without reading a
//! row. The stored rows that pass it are then compared exactly.

use std::sync::Arc;
use std::time::Duration;

use furldb_codecs::filter::{Predicate, Spans, Values};
use furldb_codecs::{Column, ColumnId, ColumnType, Layout, LiveRows, ScanPlan, Scanner, Strings, Value};
use furldb_merge::{Buffer, Collector, Direction, Frame, sorted_rows};
use roaring::RoaringBitmap;

use super::{DropReason, DroppedRow};
use crate::catalog::Schema;
use crate::define::EventKey;
use crate::error::Result;
use crate::storage::manifest::{Entry, TableState};
use crate::timestamp::{Timestamp, micros_of};

/// With more new rows than this, the filter has only the range of their keys.
const LISTED_KEYS: usize = 16 << 10;

/// A table's event key. Its *events* are frames of the key's columns and then the time.
pub(super) struct Sieve {
    schema: Arc<Schema>,
    /// Where each of these is among the columns of the schema, its id and its layout.
    columns: Vec<(usize, ColumnId, Layout)>,
    window: i64,
    /// Rows before this time are counted as too old already.
    horizon: i64,
    /// The times of rows that could repeat one that has been purged, or belong among such in their series.
    unchecked: Spans<i64>,
}

/// The rows of a commit that must be left out.
#[derive(Default)]
pub(super) struct Sifted {
    pub rows: RoaringBitmap,
    /// Why, for those of them that do not count as too old already.
    pub reasons: Vec<(u32, DropReason)>,
    events: Frame,
    /// The strings of each column of the events, once one row has been described.
    strings: Vec<Arc<Strings>>,
}

impl Sieve {
    /// The sieve for rows that were made for `schema`, and are committed to `table`. The `earliest` of them may lie where
    /// the table has been [closed](crate::settle) since they were appended.
    pub fn of(
        schema: &Arc<Schema>,
        table: &TableState,
        horizon: i64,
        now: i64,
        earliest: impl Fn() -> i64,
    ) -> Result<Option<Self>> {
        let unplaced = table.unplaced_times(now);
        let no_key = EventKey { columns: Vec::new(), window: Duration::ZERO };
        let key = match &schema.def().event_key {
            Some(key) => key,
            None if !unplaced.is_empty() && earliest() < table.series_closed_before() => &no_key,
            None => return Ok(None),
        };
        let column = |name: &String| {
            schema.position(name).map(|at| (at, schema.shape.columns[at].id, schema.shape.columns[at].layout))
        };
        Ok(Some(Self {
            schema: schema.clone(),
            columns: key.columns.iter().chain([&schema.def().time]).map(column).collect::<Result<_>>()?,
            window: micros_of(key.window),
            horizon,
            unchecked: table.unchecked_times(now).or(&unplaced),
        }))
    }

    /// The rows of a new segment that must be left out.
    pub fn sift_segment(&self, segment: &Entry, table: &TableState) -> Result<Sifted> {
        self.sift(self.events(segment.rows()?, &Predicate::TRUE)?, table)
    }

    /// Takes such rows out of a buffer, and returns the places that they had.
    pub fn sift_buffer(&self, buffer: &mut Buffer, table: &TableState) -> Result<Sifted> {
        let column = |&(at, _, layout): &(usize, ColumnId, Layout)| {
            let values = buffer.columns[at].values.clone();
            if layout == Layout::Text { buffer.columns[at].interner.resolve(values) } else { values }
        };
        let sifted =
            self.sift(Frame { columns: self.columns.iter().map(column).collect(), rows: buffer.rows() }, table)?;
        if !sifted.rows.is_empty() {
            // The strings are interned again, so that the segment has no trace of the repeats.
            let mut kept = Buffer::new(buffer.columns.len());
            for (to, from) in kept.columns.iter_mut().zip(&buffer.columns) {
                let strings = from.interner.strings();
                for row in (0..buffer.rows()).filter(|&row| !sifted.rows.contains(row as u32)) {
                    let intern =
                        |id| if strings.is_empty() { id } else { to.interner.intern(strings.get(id as usize)).into() };
                    let code = from.values.get(row).map(intern);
                    to.values.push(code);
                }
                to.fields.absorb(&from.fields, |row| {
                    (!sifted.rows.contains(row)).then(|| row - sifted.rows.rank(row) as u32)
                });
            }
            *buffer = kept;
        }
        Ok(sifted)
    }

    /// The key and time of a row that was left out.
    pub fn describe(&self, sifted: &mut Sifted, row: usize, reason: DropReason) -> Result<DroppedRow> {
        if sifted.strings.is_empty() {
            sifted.strings = sifted.events.columns.iter_mut().map(Column::list_words).collect::<Result<_, _>>()?;
        }
        let def = self.schema.def();
        let value = |at: usize| {
            let Some(code) = sifted.events.columns[at].get(row) else { return Value::Null };
            let text = || sifted.strings[at].get(code as usize);
            match def.columns[self.columns[at].0].column_type.held_as() {
                ColumnType::String => String::from_utf8_lossy(text()).into_owned().into(),
                ColumnType::Bytes => text().into(),
                of => of.value_of(code),
            }
        };
        let keys = self.columns.len() - 1;
        let time = Timestamp::from_micros(sifted.events.columns[keys].codes[row]);
        Ok(DroppedRow { table: def.name.clone(), key: (0..keys).map(value).collect(), time, reason })
    }

    fn events(&self, rows: LiveRows, predicate: &Predicate) -> Result<Frame> {
        let columns: Vec<_> = self.columns.iter().map(|&(_, id, _)| id.into()).collect();
        Ok(Collector::read_all(&mut ScanPlan::new(rows, predicate, true)?, &columns, &mut Scanner::default())?)
    }

    /// Those of the `new` events that repeat a row of `table` or an earlier one of themselves that stays, and those that
    /// cannot be checked.
    fn sift(&self, new: Frame, table: &TableState) -> Result<Sifted> {
        let (mut is_repeat, keys) = (vec![false; new.rows], self.columns.len() - 1);
        let Some((earliest, latest)) = new.columns.get(keys).and_then(Column::bounds) else {
            return Ok(Sifted::default());
        };
        let times =
            Spans::range(earliest.saturating_sub(self.window), latest.saturating_add(self.window).saturating_add(1));
        let mut conditions = vec![Predicate::codes(table.schema.time, times.clone())];
        for (&(_, id, layout), values) in self.columns.iter().zip(&new.columns).take(keys) {
            conditions.push(if new.rows <= LISTED_KEYS {
                Predicate::one_of(id.into(), layout, values.clone())?
            } else {
                is_within(id, values)?
            });
        }
        let predicate = Predicate::all(conditions);
        for entry in table.raw().iter().filter(|entry| keys > 0 && entry.touches(&times)) {
            let stored = self.events(entry.rows()?, &predicate)?;
            if stored.rows > 0 {
                self.mark_stored(&Frame::concat(vec![new.clone(), stored], keys + 1)?, &mut is_repeat);
            }
        }
        let mut sifted = Sifted::default();
        let mut last_kept = None;
        for row in in_order(&new) {
            let time = new.columns[keys].codes[row];
            let reason = if is_repeat[row] || last_kept.is_some_and(|kept| self.is_same_event(&new, kept, row)) {
                DropReason::Repeat
            } else if self.unchecked.contains(&time) {
                DropReason::Unchecked
            } else {
                last_kept = Some(row);
                continue;
            };
            sifted.rows.insert(row as u32);
            if time >= self.horizon {
                sifted.reasons.push((row as u32, reason));
            }
        }
        Ok(Sifted { events: new, ..sifted })
    }

    /// `events` are new ones, one for each of `is_repeat`, and then stored ones.
    fn mark_stored(&self, events: &Frame, is_repeat: &mut [bool]) {
        let order = in_order(events);
        let mut sweep = |rows: &mut dyn Iterator<Item = &usize>| {
            let mut nearest = None;
            for &row in rows {
                match is_repeat.get_mut(row) {
                    Some(is_repeat) => {
                        *is_repeat |= nearest.is_some_and(|stored| self.is_same_event(events, stored, row))
                    }
                    None => nearest = Some(row),
                }
            }
        };
        sweep(&mut order.iter());
        sweep(&mut order.iter().rev());
    }

    fn is_same_event(&self, events: &Frame, left: usize, right: usize) -> bool {
        events.columns.split_last().is_some_and(|(times, keys)| {
            !keys.is_empty()
                && keys.iter().all(|key| key.get(left).is_some() && key.get(left) == key.get(right))
                && times.codes[left].abs_diff(times.codes[right]) <= self.window as u64
        })
    }
}

/// The rows by key and then time.
fn in_order(events: &Frame) -> Vec<usize> {
    let order: Vec<_> = events.columns.iter().map(|column| (column, Direction::default())).collect();
    sorted_rows(&order, events.rows, usize::MAX).into_iter().map(|row| row as usize).collect()
}

/// The rows whose `column` lies between the least and the greatest of `values`.
fn is_within(column: ColumnId, values: &Column) -> Result<Predicate> {
    let Some((least, greatest)) = values.bounds() else { return Ok(Predicate::FALSE) };
    let range = match &values.words {
        Some(words) => {
            let word = |code: i64| words.select(&[code as u32]).map(|word| word.get(0).to_vec());
            Values::Text(Spans::starting_at(word(least)?).minus(&Spans::above(&word(greatest)?)))
        }
        None => Values::Codes(Spans::starting_at(least).minus(&Spans::above(&greatest))),
    };
    Ok(Predicate::column(column, false, range))
}
