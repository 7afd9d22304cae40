//! Finds the rows of a commit that repeat an [event key](crate::TableDef::event_key).
//!
//! The keys of the new rows become a filter, which dictionaries and blooms answer for most segments without reading a
//! row. The stored rows that pass it are then compared exactly.

use furldb_codecs::filter::{Predicate, Spans, Values};
use furldb_codecs::{Column, ColumnId, Layout, LiveRows, ScanPlan, Scanner};
use furldb_merge::{Buffer, Direction, Frame, sorted_rows};
use roaring::RoaringBitmap;

use super::pending::Pending;
use crate::catalog::Schema;
use crate::storage::manifest::{Entry, TableState};
use crate::timestamp::micros_of;
use crate::{Error, Result, Timestamp};
use furldb_merge::Collector;

/// With more new rows than this, the filter has only the range of their keys.
const LISTED_KEYS: usize = 16 << 10;

/// A table's event key. Its *events* are frames of the key's columns and then the time.
pub(super) struct Sieve {
    /// Where each of these is among the columns of the schema, its id and its layout.
    columns: Vec<(usize, ColumnId, Layout)>,
    window: i64,
}

/// The rows of a commit that repeat an event.
#[derive(Default)]
pub(super) struct Repeats {
    pub rows: RoaringBitmap,
    /// Those of them that do not count as too old already.
    pub counted: RoaringBitmap,
}

impl Sieve {
    pub fn of(schema: &Schema) -> Result<Option<Self>> {
        let Some(key) = &schema.def().event_key else { return Ok(None) };
        let column = |name: &String| {
            schema.position(name).map(|at| (at, schema.shape.columns[at].id, schema.shape.columns[at].layout))
        };
        let columns = key.columns.iter().chain([&schema.def().time]).map(column).collect::<Result<_>>()?;
        Ok(Some(Self { columns, window: micros_of(key.window) }))
    }

    /// Fails if one of the `pending` rows would count in a rollup, and could repeat a row that has been purged.
    pub fn check_reach(&self, pending: &Pending, table: &TableState, now: i64) -> Result<()> {
        let (purged_before, Some((earliest, latest))) = (table.source(None).complete_from, table.times) else {
            return Ok(());
        };
        if purged_before <= earliest {
            return Ok(());
        }
        let safe_from = purged_before.min(latest.saturating_add(1)).saturating_add(self.window);
        let blind = Spans::range(earliest.saturating_sub(self.window).max(table.earliest_horizon(now)), safe_from);
        let (at, time, _) = self.columns[self.columns.len() - 1];
        let mut is_blind = pending.buffer.columns[at].values.codes.iter().any(|time| blind.contains(time));
        for flushed in &pending.flushed {
            let plan = ScanPlan::new(flushed.raw.rows()?, &Predicate::codes(time, blind.clone()), false)?;
            is_blind |= !plan.row_numbers()?.is_empty();
        }
        if !is_blind {
            return Ok(());
        }
        Err(Error::Expired(format!(
            "table {:?} cannot tell whether rows from before {} repeat its event key, because the raw rows to check them \
             against have expired; leave them out, or load old rows before giving the table a retention",
            table.schema.def().name,
            Timestamp::from_micros(safe_from),
        )))
    }

    /// The rows of a new segment that are repeats.
    pub fn repeats_in_segment(&self, segment: &Entry, table: &TableState, horizon: i64) -> Result<Repeats> {
        self.repeats(self.events(segment.rows()?, &Predicate::TRUE)?, table, horizon)
    }

    /// Takes the repeats out of a buffer, and returns the places that they had.
    pub fn sift_buffer(&self, buffer: &mut Buffer, table: &TableState, horizon: i64) -> Result<Repeats> {
        let column = |&(at, _, layout): &(usize, ColumnId, Layout)| {
            let (values, interner) = (buffer.columns[at].values.clone(), &buffer.columns[at].interner);
            if layout == Layout::Text { interner.resolve(values) } else { values }
        };
        let repeats = self.repeats(
            Frame { columns: self.columns.iter().map(column).collect(), rows: buffer.rows() },
            table,
            horizon,
        )?;
        if !repeats.rows.is_empty() {
            // The strings are interned again, so that the segment has no trace of the repeats.
            let mut kept = Buffer::new(buffer.columns.len());
            for (to, from) in kept.columns.iter_mut().zip(&buffer.columns) {
                let strings = from.interner.strings();
                for row in (0..buffer.rows()).filter(|&row| !repeats.rows.contains(row as u32)) {
                    let intern =
                        |id| if strings.is_empty() { id } else { to.interner.intern(strings.get(id as usize)).into() };
                    let code = from.values.get(row).map(intern);
                    to.values.push(code);
                }
            }
            *buffer = kept;
        }
        Ok(repeats)
    }

    fn events(&self, rows: LiveRows, predicate: &Predicate) -> Result<Frame> {
        let mut plan = ScanPlan::new(rows, predicate, true)?;
        let blocks = plan.blocks();
        if blocks.is_empty() {
            return Ok(Frame::default());
        }
        let collector = Collector::new(&mut plan, &self.columns.iter().map(|&(_, id, _)| id).collect::<Vec<_>>())?;
        let (mut events, mut scanner) = (collector.empty(), Scanner::default());
        for block in blocks {
            let rows = scanner.read(&plan, block)?;
            collector.push(scanner.lanes(), rows, &mut events);
        }
        Ok(events)
    }

    /// Those of the `new` events that repeat a row of `table`, or an earlier one of themselves that is not a repeat.
    fn repeats(&self, new: Frame, table: &TableState, horizon: i64) -> Result<Repeats> {
        let (mut is_repeat, keys) = (vec![false; new.rows], self.columns.len() - 1);
        let Some((earliest, latest)) = new.columns.get(keys).and_then(Column::bounds) else {
            return Ok(Repeats::default());
        };
        let times =
            Spans::range(earliest.saturating_sub(self.window), latest.saturating_add(self.window).saturating_add(1));
        let mut conditions = vec![Predicate::codes(table.schema.time, times.clone())];
        for (&(_, id, layout), values) in self.columns.iter().zip(&new.columns).take(keys) {
            conditions.push(if new.rows <= LISTED_KEYS {
                Predicate::one_of(id, layout, values.clone())?
            } else {
                is_within(id, values)?
            });
        }
        let predicate = Predicate::all(conditions);
        for entry in table.raw().iter().filter(|entry| entry.touches(&times)) {
            let stored = self.events(entry.rows()?, &predicate)?;
            if stored.rows > 0 {
                self.mark_stored(&Frame::concat(vec![new.clone(), stored], keys + 1)?, &mut is_repeat);
            }
        }
        let mut last_kept = None;
        for row in in_order(&new) {
            is_repeat[row] |= last_kept.is_some_and(|kept| self.is_same_event(&new, kept, row));
            last_kept = if is_repeat[row] { last_kept } else { Some(row) };
        }
        let rows: RoaringBitmap = (0..new.rows as u32).filter(|&row| is_repeat[row as usize]).collect();
        let counted = rows.iter().filter(|&row| new.columns[keys].codes[row as usize] >= horizon).collect();
        Ok(Repeats { rows, counted })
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
            keys.iter().all(|key| key.get(left).is_some() && key.get(left) == key.get(right))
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
