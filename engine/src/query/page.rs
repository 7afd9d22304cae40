//! A sorted listing, a page at a time.

use std::fmt;
use std::str::FromStr;

use arrow_array::RecordBatch;
use furldb_codecs::{ColumnType, Value};
use furldb_merge::Direction;
use serde::{Deserialize, Serialize};

use super::{ASCENDING, Answer, Query, Snapshot};
use crate::catalog::Schema;
use crate::define::{Expr, Filter, col};
use crate::error::{Error, Result, invalid};
use crate::rows;

/// The values that a cursor holds at most. Each nests its filter two levels deeper.
const MOST_KEYS: usize = 16;

/// Where a [page](Snapshot::page) ended. It prints as text that is safe in a URL, and parses from that. The text shows the
/// values of the page's last row to anyone who decodes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Cursor {
    /// Of the last row: what it is ordered by, and then what is listed.
    keys: Vec<Value>,
    /// How many rows with just those have been given.
    given: usize,
}

/// Some rows of a listing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// The rows.
    pub answer: Answer,
    /// Where the next page starts; `None` if this is the last.
    pub next: Option<Cursor>,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = Vec::new();
        ciborium::into_writer(&(&self.keys, self.given), &mut bytes).map_err(|_| fmt::Error)?;
        f.write_str(&hex::encode(bytes))
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match hex::decode(text).ok().and_then(|bytes| ciborium::from_reader(&bytes[..]).ok()) {
            Some((keys, given)) => Ok(Self { keys, given }),
            None => invalid!("this is not a cursor that a page has given"),
        }
    }
}

impl From<Cursor> for String {
    fn from(cursor: Cursor) -> Self {
        cursor.to_string()
    }
}

impl TryFrom<String> for Cursor {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

struct Key {
    value: Expr,
    direction: Direction,
}

impl Key {
    /// The rows that come after `value`, or at it too.
    fn after(&self, value: &Value, or_at: bool) -> Filter {
        let (key, bound) = (self.value.clone(), value.clone());
        let mut alternatives = Vec::new();
        if *value == Value::Null {
            alternatives.extend(or_at.then(|| key.clone().is_null()));
            alternatives.extend((!self.direction.nulls_last).then(|| key.is_not_null()));
        } else {
            alternatives.extend(self.direction.nulls_last.then(|| key.clone().is_null()));
            alternatives.push(match (self.direction.descending, or_at) {
                (false, false) => key.gt(bound),
                (false, true) => key.ge(bound),
                (true, false) => key.lt(bound),
                (true, true) => key.le(bound),
            });
        }
        Filter::any(alternatives)
    }
}

/// The query's order, and then the listed columns that can break its ties.
fn keys_of(schema: &Schema, query: &Query, listed: &[Expr]) -> Result<Vec<Key>> {
    let ordered = query.order.iter().map(|(value, direction)| {
        let named = listed.iter().find(|column| value.as_column() == Some(&column.name()));
        Key { value: named.unwrap_or(value).clone(), direction: *direction }
    });
    let mut keys: Vec<_> = ordered.collect();
    for value in listed {
        let column = value.as_column().and_then(|name| schema.def().find_column(name));
        let has_order = column.is_none_or(|column| column.hll_precision.is_none())
            && schema.bind_expr(value)?.of != ColumnType::Json;
        if has_order && keys.iter().all(|key| key.value.form() != value.form()) {
            keys.push(Key { value: value.clone(), direction: ASCENDING });
        }
    }
    Ok(keys)
}

/// The rows that sort at `values` or after.
fn from_row(keys: &[Key], values: &[Value]) -> Filter {
    keys.iter().zip(values).rfold(Filter::all([]), |later_keys, (key, value)| {
        key.after(value, true).and(key.after(value, false).or(later_keys))
    })
}

impl Snapshot {
    /// The next `rows` of a sorted listing, from its start or `after` a cursor. Each row comes once, also where times are
    /// equal, and also if other rows are written or deleted between the pages. The query's own limit is not used.
    pub fn page(&self, query: &Query, rows: usize, after: Option<&Cursor>) -> Result<Page> {
        if !query.groups.is_empty()
            || !query.metrics.is_empty()
            || query.edge.is_some()
            || query.order.is_empty()
            || rows == 0
        {
            invalid!("only a listing with an order can be paged, by one row or more");
        }
        let schema = &self.manifest.table(&query.table)?.schema;
        let all_columns = || schema.def().columns.iter().map(|column| col(&column.name)).collect();
        let listed = query.columns.clone().unwrap_or_else(all_columns);
        let keys = keys_of(schema, query, &listed)?;
        let held = &keys[..keys.len().min(MOST_KEYS)];

        // The values of the keys are listed too, after the caller's columns. One row more shows whether there is a next page.
        let given = after.map_or(0, |cursor| cursor.given);
        let mut paged = query.clone().limit(given.saturating_add(rows).saturating_add(1));
        let key_name = |at: usize| format!("cursor key {at}");
        let key_columns = keys.iter().enumerate().map(|(at, key)| key.value.clone().named(key_name(at)));
        paged.columns = Some(listed.iter().cloned().chain(key_columns).collect());
        paged.order = keys.iter().enumerate().map(|(at, key)| (col(key_name(at)), key.direction)).collect();
        if let Some(cursor) = after {
            if cursor.keys.len() != held.len() {
                invalid!("the cursor is of another query");
            }
            paged = paged.filter(from_row(held, &cursor.keys));
        }
        let mut answer = self.query(&paged)?;

        let found = &answer.batches[0];
        let keys_at = |row: usize| {
            rows::values_at(found, row).into_iter().skip(listed.len()).take(held.len()).collect::<Vec<_>>()
        };
        let is_at =
            |row: usize, keys: &[Value]| keys_at(row).iter().zip(keys).all(|(left, right)| is_same(left, right));
        let start = after
            .map_or(0, |cursor| (0..given.min(found.num_rows())).take_while(|&row| is_at(row, &cursor.keys)).count());
        let end = found.num_rows().min(start.saturating_add(rows));
        let next = (end < found.num_rows()).then(|| {
            let keys = keys_at(end - 1);
            Cursor { given: (0..end).rev().take_while(|&row| is_at(row, &keys)).count(), keys }
        });
        answer.batches = vec![first_columns(&found.slice(start, end - start), listed.len())?];
        Ok(Page { answer, next })
    }
}

/// As rows are sorted, where all NaNs are one value.
fn is_same(left: &Value, right: &Value) -> bool {
    left == right
        || matches!((left, right), (Value::Float64(left), Value::Float64(right)) if left.is_nan() && right.is_nan())
}

fn first_columns(batch: &RecordBatch, count: usize) -> Result<RecordBatch> {
    batch.project(&Vec::from_iter(0..count)).map_err(|error| Error::Invalid(error.to_string()))
}
