//! What a JSON column holds, path by path.

use std::collections::HashMap;

use furldb_codecs::json::{Field, Path};
use furldb_codecs::{ColumnType, Documents};
use furldb_merge::PathTally;

use crate::error::{Result, invalid};
use crate::limits;
use crate::storage::manifest::TableState;

/// The values at one path of a JSON column. Deleted and expired rows count until they are merged away.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PathStats {
    /// Its keys, from the outermost. There are none for the whole value.
    pub path: Vec<String>,
    /// The types that it has, as `jsonb_typeof` names them, in alphabetical order.
    pub types: Vec<&'static str>,
    /// The rows that have it.
    pub rows: u64,
    /// The bytes of its values, without those of paths inside it. Rare paths are stored together, so theirs is a share.
    pub bytes: u64,
}

impl PathStats {
    fn add(&mut self, field: Field, rows: usize) {
        self.rows += rows as u64;
        if let Err(place) = self.types.binary_search(&field.kind.type_name()) {
            self.types.insert(place, field.kind.type_name());
        }
    }

    /// The most frequent paths of a column, in that order.
    pub(crate) fn of(table: &TableState, column: &str) -> Result<Vec<Self>> {
        let (id, def) = table.schema.column(column)?;
        if def.column_type != ColumnType::Json {
            invalid!("column {column:?} has type {}, so it has no paths", def.column_type);
        }
        let for_each = |visit: &mut dyn FnMut(&Documents) -> furldb_codecs::Result<()>| {
            for entry in table.raw() {
                entry.file.segment()?.documents(id)?.iter().try_for_each(&mut *visit)?;
            }
            Result::<()>::Ok(())
        };
        let mut tally = PathTally::default();
        for_each(&mut |documents| tally.add_all(documents))?;
        let mut listed: HashMap<Vec<u8>, Self> = HashMap::new();
        for (path, _) in tally.most_frequent(limits::LISTED_PATHS) {
            let keys = Path::keys(&path).map(|key| String::from_utf8_lossy(key).into_owned()).collect();
            listed.insert(path.0, Self { path: keys, ..Self::default() });
        }
        for_each(&mut |documents| add_segment(documents, &mut listed))?;
        let mut paths: Vec<_> = listed.into_values().collect();
        paths.sort_by(|left, right| right.rows.cmp(&left.rows).then_with(|| left.path.cmp(&right.path)));
        Ok(paths)
    }
}

fn add_segment(documents: &Documents, listed: &mut HashMap<Vec<u8>, PathStats>) -> furldb_codecs::Result<()> {
    for (field, stored) in documents.common() {
        if let Some(stats) = listed.get_mut(field.path()) {
            stats.add(field, stored.values());
            stats.bytes += stored.bytes();
        }
    }
    let each = documents.bytes_of_rare_value();
    documents.for_each_rare(&[], |entry| {
        if let Some(stats) = listed.get_mut(entry.field.path()) {
            stats.add(entry.field, 1);
            stats.bytes += each;
        }
    })
}
