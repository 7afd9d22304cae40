//! Compares a covering index with the raw rows. They are in different orders, so each side is reduced to the sum of
//! its rows' hashes, under a key that is drawn anew for each check.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{BLOCK_ROWS, ScanPlan, Scanner, Shape};

use crate::catalog::Sidecar;
use crate::error::{Error, Result};
use crate::storage::manifest::{Entry, TableState};

/// Fails unless `index` holds, from the time `from`, the rows of the raw segments that it covers.
pub(super) fn compare(table: &TableState, index: Sidecar, from: i64) -> Result<()> {
    let (times, hasher) = (Predicate::codes(table.schema.time, Spans::starting_at(from)), RandomState::new());
    let covered = table.covered_by(index.id);
    let expected = digest(covered, index.shape, &times, &hasher)?;
    match digest(&table.source(index.source()).segments, index.shape, &times, &hasher)? {
        stored if stored == expected => Ok(()),
        (rows, _) if rows == expected.0 => Err(Error::Damaged("its values differ from those of the raw rows".into())),
        (rows, _) => Err(Error::Damaged(format!("it holds {rows} rows where the raw rows give {}", expected.0))),
    }
}

/// The number of rows that pass `predicate`, and the sum of their hashes.
fn digest<'a>(
    entries: impl IntoIterator<Item = &'a Arc<Entry>>,
    shape: &Shape,
    predicate: &Predicate,
    hasher: &RandomState,
) -> Result<(usize, u64)> {
    let (mut scanner, mut count, mut sum) = (Scanner::default(), 0, 0);
    for entry in entries {
        let (mut plan, mut columns) = (ScanPlan::new(entry.rows()?, predicate, false)?, Vec::new());
        for column in &shape.columns {
            let mut strings = Vec::new();
            if let Some(dictionary) = plan.segment().dictionary(column.id)? {
                dictionary.walk(0..dictionary.count(), |_, string| strings.push(hasher.hash_one(string) as i64))?;
            }
            columns.push((plan.output(&column.id.into())?, strings));
        }
        for block in plan.blocks() {
            let (rows, mut hashes) = (scanner.read(&plan, block)?, [0; BLOCK_ROWS]);
            for (lane, strings) in &columns {
                let lane = &scanner.lanes()[*lane];
                for (row, (hash, &code)) in hashes[..rows].iter_mut().zip(lane.codes()).enumerate() {
                    let value = strings.get(code as usize).copied().unwrap_or(code);
                    *hash = hasher.hash_one((*hash, lane.valid.is_none_or(|valid| valid.get(row)).then_some(value)));
                }
            }
            (count, sum) = (count + rows, hashes.into_iter().fold(sum, u64::wrapping_add));
        }
    }
    Ok((count, sum))
}
