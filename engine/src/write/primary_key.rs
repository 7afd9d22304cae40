//! Primary keys. A commit's rows are first made unique among themselves. Their keys then become deletes, which are worked
//! out in the table's turn like any other, so that no two commits can bring the same key.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use furldb_codecs::filter::Predicate;
use furldb_codecs::{Expression, ScanPlan, Scanner};
use furldb_merge::{Collector, Frame};
use roaring::RoaringBitmap;

use super::deletion::{Chosen, Deletion, Purpose};
use super::pending::Flushed;
use super::request::Request;
use crate::catalog::{RowSet, Schema};
use crate::error::{Error, Result};
use crate::produce::Producer;
use crate::rows::export::arrow_type;
use crate::rows::{usual_text, value_of};
use crate::storage::manifest::{Entry, TableId};

/// What a row of a lookup table has in place of a time. It is greater for a later row of the same process, and odd for
/// one that is upserted. Only its own commit looks at it.
pub(super) struct Arrival;

impl Arrival {
    /// Those of the next `rows`.
    pub fn next(rows: usize, upserts: bool) -> impl Iterator<Item = i64> {
        static NEXT: AtomicI64 = AtomicI64::new(0);
        let first = NEXT.fetch_add(rows as i64, Relaxed);
        (first..first + rows as i64).map(move |number| 2 * number + i64::from(upserts))
    }

    fn is_upsert(arrival: i64) -> bool {
        arrival % 2 == 1
    }
}

/// The primary key of each row of a segment, and then its arrival.
fn keys_of(schema: &Schema, entry: &Entry) -> Result<Frame> {
    let key = schema.def().primary_key.iter().map(|name| Ok(schema.column(name)?.0.into()));
    let columns = key.chain([Ok(schema.time.into())]).collect::<Result<Vec<Expression>>>()?;
    let mut scan = ScanPlan::new(entry.rows()?, &Predicate::TRUE, false)?;
    Ok(Collector::read_all(&mut scan, &columns, &mut Scanner::default())?)
}

fn duplicate(schema: &Schema, keys: &Frame, row: u32) -> Result<Error> {
    let def = schema.def();
    let mut values = Vec::new();
    for (name, column) in def.primary_key.iter().zip(keys.take(&[row]).columns) {
        let of = schema.column(name)?.1.column_type;
        let value = value_of(of, column)?;
        values.push(format!("{name} = {}", usual_text(&value, &arrow_type(of)).unwrap_or_else(|| value.to_string())));
    }
    Ok(Error::DuplicateKey { table: def.name.clone(), key: values.join(", ") })
}

/// The error for inserting the key of one of these `rows` of a stored segment.
pub(super) fn duplicate_of_stored(schema: &Schema, entry: &Entry, rows: &RoaringBitmap) -> Result<Error> {
    duplicate(schema, &keys_of(schema, &entry.only(rows))?, 0)
}

impl Request {
    /// Leaves one row for each primary key, and adds the deletes for those keys. It can be called again.
    pub(super) fn settle_keys(&mut self, producer: &Producer) -> Result<()> {
        self.deletes.retain(|deletion| !matches!(deletion.purpose, Purpose::Insert | Purpose::Upsert));
        let mut tables: Vec<_> = self.keyed_tables().collect();
        tables.sort_unstable();
        tables.dedup();
        tables.into_iter().try_for_each(|table| self.settle_keys_of(table, producer))
    }

    fn settle_keys_of(&mut self, table: TableId, producer: &Producer) -> Result<()> {
        let mut segments: Vec<&mut Flushed> = Vec::new();
        let mut schema = None;
        for pending in self.tables.iter_mut().filter(|pending| pending.table == table) {
            pending.flush(producer, false)?;
            segments.extend(&mut pending.flushed);
            schema = Some(pending.schema.clone());
        }
        let Some(schema) = schema else { return Ok(()) };
        let names = &schema.def().primary_key;
        // The segment and the number of each row.
        let mut places = Vec::new();
        let mut frames = Vec::new();
        for (at, segment) in segments.iter().enumerate() {
            places.extend(producer.rows_passing(&segment.raw, &Predicate::TRUE)?.into_iter().map(|row| (at, row)));
            frames.push(keys_of(&schema, &segment.raw)?);
        }
        let keys = Frame::concat(frames, names.len() + 1)?;
        let is_upsert = |row: u32| Arrival::is_upsert(keys.columns[names.len()].codes[row as usize]);
        let mut replaced = vec![RoaringBitmap::new(); segments.len()];
        let (mut inserted, mut upserted) = (Vec::new(), Vec::new());
        for rows in
            keys.order_by_keys(names.len() + 1).chunk_by(|&left, &right| keys.are_alike(0..names.len(), left, right))
        {
            if let Some(&row) = rows[1..].iter().find(|&&row| !is_upsert(row)) {
                return Err(duplicate(&schema, &keys, row)?);
            }
            for (segment, row) in rows[..rows.len() - 1].iter().map(|&row| places[row as usize]) {
                replaced[segment].insert(row);
            }
            if is_upsert(rows[0]) { &mut upserted } else { &mut inserted }.push(rows[0]);
        }
        segments.into_iter().zip(replaced).for_each(|(segment, rows)| segment.remove(rows));

        let types =
            names.iter().map(|name| Ok(schema.column(name)?.1.column_type.held_as())).collect::<Result<Vec<_>>>()?;
        let is_new_table = self.created.iter().any(|created| created.id == table);
        for (rows, purpose) in [(inserted, Purpose::Insert), (upserted, Purpose::Upsert)] {
            if !rows.is_empty() && !is_new_table {
                let set = RowSet::new(keys.select(0..names.len()).take(&rows), types.clone())?;
                self.deletes.push(Deletion { table, rows: Chosen::Among(names.clone(), Arc::new(set)), purpose });
            }
        }
        Ok(())
    }
}
