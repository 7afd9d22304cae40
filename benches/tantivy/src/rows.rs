//! The rows of an answer, and their final order.

use std::cmp::Ordering;

use furldb::Timestamp;
use furldb_benches::workload::QuerySpec;

/// tantivy ranks by one key. It is asked for this many times the limit, so that further keys can break the ties.
pub const CANDIDATES_PER_ROW: usize = 10;

/// A value that is not NULL.
#[derive(Clone, PartialEq, PartialOrd)]
pub enum Cell {
    Integer(i128),
    Float(f64),
    Text(String),
    /// Microseconds since 1970.
    Time(i64),
}

pub type Row = Vec<Option<Cell>>;

impl Cell {
    pub fn into_text(self) -> String {
        match self {
            Self::Integer(number) => number.to_string(),
            Self::Float(number) => number.to_string(),
            Self::Text(text) => text,
            Self::Time(micros) => Timestamp::from_micros(micros).to_string(),
        }
    }
}

/// The column that an entry of `order` names, and whether it descends.
pub fn sort_key(entry: &str) -> (&str, bool) {
    entry.strip_prefix('-').map_or((entry, false), |column| (column, true))
}

/// Sorts by the query's order and then by its groups, and applies its limit. `None` if the order names no column.
pub fn ordered(mut rows: Vec<Row>, columns: &[String], spec: &QuerySpec) -> Option<Vec<Row>> {
    let keys = spec.order.iter().chain(&spec.group).map(|entry| {
        let (name, descending) = sort_key(entry);
        Some((columns.iter().position(|column| column == name)?, descending))
    });
    let keys = keys.collect::<Option<Vec<_>>>()?;
    rows.sort_unstable_by(|a, b| {
        let compare = |&(at, descending): &(usize, bool)| {
            if descending { b[at].partial_cmp(&a[at]) } else { a[at].partial_cmp(&b[at]) }
        };
        keys.iter().filter_map(compare).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    });
    rows.truncate(spec.limit.unwrap_or(usize::MAX));
    Some(rows)
}
