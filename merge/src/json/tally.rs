//! Counts the values at each path, and chooses the paths that get columns.

use std::cmp::Reverse;

use furldb_codecs::json::Path;
use furldb_codecs::{ColumnSpec, Documents, Result};
use hashbrown::HashMap;

/// The most paths of one JSON column that get columns in a segment, those with an index aside.
const MOST_COMMON_PATHS: usize = 256;
/// A path is common only if one row in so many has it. The remainder holds a rarer one in fewer bytes.
const ROWS_PER_VALUE: usize = 128;
const LEAST_VALUES: usize = 4;
/// When it counts more paths than this, it forgets the rarer half.
const MOST_COUNTED: usize = 32 << 10;

/// The number of values at each path, in bounded memory. Among very many paths, a count may be too low.
#[derive(Default)]
pub struct PathTally(HashMap<Vec<u8>, usize>);

impl PathTally {
    /// Counts `values` more at the path that has these bytes.
    pub(super) fn add(&mut self, path: &[u8], values: usize) {
        *self.0.entry_ref(path).or_default() += values;
        if self.0.len() > MOST_COUNTED {
            self.0 =
                std::mem::take(self).most_frequent(MOST_COUNTED / 2).map(|(path, count)| (path.0, count)).collect();
        }
    }

    /// Counts all values of one segment's column.
    pub fn add_all(&mut self, documents: &Documents) -> Result<()> {
        documents.common().for_each(|(field, stats)| self.add(field.path(), stats.values()));
        documents.for_each_rare(&[], |entry| self.add(entry.field.path(), 1))
    }

    /// No more than `most` paths with their counts, the most frequent first.
    pub fn most_frequent(self, most: usize) -> impl Iterator<Item = (Path, usize)> {
        let mut counts: Vec<_> = self.0.into_iter().map(|(path, count)| (Reverse(count), Path(path))).collect();
        counts.sort_unstable();
        counts.into_iter().take(most).map(|(Reverse(count), path)| (path, count))
    }

    /// The paths of `column` that get columns in a segment of so many `rows`, in order.
    pub(super) fn common(mut self, column: &ColumnSpec, rows: usize) -> Vec<Path> {
        self.0.retain(|_, &mut count| count >= (rows / ROWS_PER_VALUE).max(LEAST_VALUES));
        let indexed = column.path_indexes.iter().map(|index| index.path.clone());
        let mut paths: Vec<_> = self.most_frequent(MOST_COMMON_PATHS).map(|(path, _)| path).chain(indexed).collect();
        paths.sort_unstable();
        paths.dedup();
        paths
    }
}

/// Whether the path with these bytes is among `paths`, which ascend.
pub(super) fn is_among(paths: &[Path], path: &[u8]) -> bool {
    paths.binary_search_by(|other| other.0[..].cmp(path)).is_ok()
}
