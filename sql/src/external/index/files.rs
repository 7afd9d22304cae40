//! Which versions of which files an index holds.

use std::ops::Range;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::UInt64Type;
use furldb::{Database, Filter, Query, Snapshot, Timestamp, Transaction, Value, col};

use super::{Index, PART, part_numbers};
use crate::external::Result;
use crate::external::files::Listing;
use crate::external::format::Encoding;

/// What an index holds of a listing.
pub struct Indexed {
    /// For each file, the numbers of its parts, if the index holds it as it is now.
    pub parts: Vec<Option<Range<u64>>>,
    /// The files that it holds which have since changed or gone.
    pub outdated: usize,
}

/// Counts the changes to how text is read into values. What an index holds of text that was read in another way is
/// outdated, as if the file had changed. Release 0.1.0 had 0.
const TEXT_READING: u64 = 1;

/// What the index records of a file to know it again.
fn stamp(listing: &Listing, file: usize) -> u64 {
    let version = listing.files[file].version.0;
    match listing.table.format.encoding {
        Encoding::Parquet => version,
        Encoding::Csv(_) | Encoding::Json => version.wrapping_add(TEXT_READING),
    }
}

fn as_time(part: u64) -> Value {
    Timestamp::from_micros(part as i64).into()
}

/// The rows of an index that tell of these parts.
pub fn of_parts(parts: impl IntoIterator<Item = u64>) -> Filter {
    col(PART).is_in(parts.into_iter().map(as_time))
}

impl Index {
    pub fn compare(&self, snapshot: &Snapshot, listing: &Listing) -> Result<Indexed> {
        let mut indexed = Indexed { parts: vec![None; listing.files.len()], outdated: 0 };
        for batch in snapshot.stream(&Query::on(&self.files).select([PART, "parts", "path", "version"]))? {
            let batch = batch?;
            let [counts, versions] = [1, 3].map(|column| batch.column(column).as_primitive::<UInt64Type>());
            let paths = batch.column(2).as_string::<i32>();
            for (row, first) in part_numbers(&batch).enumerate() {
                match listing.files.binary_search_by(|file| file.path.as_str().cmp(paths.value(row))) {
                    Ok(file) if stamp(listing, file) == versions.value(row) => {
                        indexed.parts[file] = Some(first..first + counts.value(row))
                    }
                    _ => indexed.outdated += 1,
                }
            }
        }
        Ok(indexed)
    }

    /// Says that the stores hold all of a listed `file` under these numbers.
    pub fn record(
        &self,
        transaction: &mut Transaction,
        listing: &Listing,
        file: usize,
        parts: Range<u64>,
    ) -> Result<()> {
        let path = &listing.files[file].path;
        let row = [as_time(parts.start), (parts.end - parts.start).into(), path.into(), stamp(listing, file).into()];
        Ok(transaction.insert_values(&self.files, &row)?)
    }

    /// A number above every one that was ever committed.
    pub fn next_part(&self, database: &Database) -> Result<u64> {
        let mut next = 0;
        for table in self.tables() {
            let times = database.table(&table.name)?.stats()?.times;
            next = next.max(times.map_or(0, |times| times.end().micros() as u64 + 1));
        }
        // A part with no rows leaves no trace in the stores.
        for row in
            database.query(&Query::on(&self.files).select([PART, "parts"]).order_by_desc(PART).limit(1))?.values()
        {
            if let [Value::Timestamp(first), Value::UInt64(count)] = row[..] {
                next = next.max(first as u64 + count);
            }
        }
        Ok(next)
    }

    /// Deletes all but what it holds of the listed files.
    pub fn sweep(&self, database: &Database, listing: &Listing) -> Result<()> {
        let current = self.compare(&database.snapshot()?, listing)?;
        self.retain(database, current.parts.into_iter().flatten().flatten())
    }

    /// Deletes, in one commit, all but what it holds of these parts.
    pub fn retain(&self, database: &Database, parts: impl IntoIterator<Item = u64>) -> Result<()> {
        let (unused, mut transaction) = (!of_parts(parts), database.transaction());
        for table in self.tables() {
            transaction.delete(&table.name, unused.clone())?;
        }
        Ok(transaction.commit().map(drop)?)
    }
}
