//! Fills the gaps of an aggregate's result.

use std::ops::Range;

use furldb_codecs::calendar::Buckets;
use furldb_codecs::expression::{Scalar, Typed};
use furldb_codecs::tuple::ColumnBuilder;
use furldb_codecs::value::{code_to_float, float_to_code};
use furldb_codecs::{Column, ColumnType, Value};
use furldb_merge::{Direction, Finished, Frame, sorted_rows};
use serde::{Deserialize, Serialize};

use super::Query;
use super::bind::Bound;
use super::gaps::{self, Method, Slot, Source};
use crate::error::{Error, Result, invalid};

/// What a metric is in a bucket that has no rows. See [`Query::fill`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Fill {
    /// NULL, for a count too.
    Null,
    /// This constant, in the metric's type.
    Value(Value),
    /// What it is in the group's last bucket that has rows.
    Previous,
    /// The point on the line between the buckets with rows on either side, rounded to the metric's type. It is NULL unless
    /// both are there.
    Line,
}

pub(super) struct Filling {
    /// The place of the bucket among the keys.
    key: usize,
    buckets: Buckets,
    times: Range<i64>,
    /// One for each output; `None` for a key.
    fills: Vec<Option<Fill>>,
}

/// The rows of one group, and the buckets that it is to have.
struct Group<'a> {
    rows: &'a [u32],
    starts: Vec<i64>,
    slots: Vec<Slot>,
    /// So many of the first of those lie before the range, and are only there to fill from.
    hidden: usize,
}

impl Filling {
    /// `None` unless `query` fills gaps. `times` are those that its filter allows.
    pub fn new(query: &Query, bound: &Bound, times: Range<i64>) -> Result<Option<Self>> {
        if query.fills.is_empty() {
            return Ok(None);
        }
        let (key, buckets) = bound.only_bucket("filling gaps")?;
        if times.start == i64::MIN || times.end == i64::MAX {
            invalid!("filling gaps needs a time range with a start and an end");
        }
        let metrics = || bound.outputs.iter().filter(|(_, output)| output.places().is_empty());
        let mut named = query.fills.iter().filter_map(|(name, _)| name.as_ref());
        if let Some(name) = named.find(|&name| metrics().all(|(metric, _)| metric != name)) {
            invalid!("cannot fill {name:?}: the result's columns are {:?}, and only metrics are filled", bound.names());
        }
        let given = |wanted: Option<&String>| query.fills.iter().rfind(|(name, _)| name.as_ref() == wanted);
        let fill_of = |name| given(Some(name)).or(given(None)).map_or(Fill::Null, |(_, fill)| fill.clone());
        let fills = bound.outputs.iter().map(|(name, output)| output.places().is_empty().then(|| fill_of(name)));
        Ok(Some(Self { key, buckets: buckets.clone(), times, fills: fills.collect() }))
    }

    /// The keys and the columns of the result with its gaps filled, from those without.
    pub fn apply(&self, bound: &Bound, partial: &Frame, columns: &[Finished]) -> Result<(Frame, Vec<Finished>)> {
        let grid = gaps::grid(&self.buckets, self.times.clone())?;
        let others: Vec<_> =
            (0..bound.groups).filter(|&key| key != self.key).map(|key| &partial.columns[key]).collect();
        let starts = &partial.columns[self.key];
        let order = Vec::from_iter(others.iter().copied().chain([starts]).map(|key| (key, Direction::default())));
        let sorted = sorted_rows(&order, partial.rows, usize::MAX);
        let is_same_group =
            |&left: &u32, &right: &u32| others.iter().all(|key| key.get(left as usize) == key.get(right as usize));
        let mut runs: Vec<&[u32]> = sorted.chunk_by(is_same_group).collect();
        if others.is_empty() && runs.is_empty() {
            runs.push(&[]);
        }
        gaps::check_rows(runs.len() as u128 * grid.len() as u128)?;
        let group = |rows| Group::new(rows, starts, &grid);
        let groups: Vec<_> = runs.into_iter().map(group).collect();

        let shown =
            || groups.iter().flat_map(|group| group.slots[group.hidden..].iter().map(move |slot| (group, slot)));
        let first_rows: Vec<_> = shown().filter_map(|(group, _)| group.rows.first().copied()).collect();
        let mut keys = Frame { columns: Vec::new(), rows: shown().count() };
        for (at, key) in partial.columns[..bound.groups].iter().enumerate() {
            let starts = || Column::from(Vec::from_iter(shown().map(|(_, slot)| slot.start)));
            keys.columns.push(if at == self.key { starts() } else { key.take(&first_rows) });
        }
        let mut filled = Vec::new();
        for ((name, output), (fill, column)) in bound.outputs.iter().zip(self.fills.iter().zip(columns)) {
            filled.push(match fill {
                Some(fill) => {
                    fill_column(column, fill, &groups).map_err(|error| Error::Invalid(format!("{name}: {error}")))?
                }
                None if output.places() == [self.key] => {
                    Finished::Plain(ColumnType::Timestamp, keys.columns[self.key].clone())
                }
                None => column.take(&first_rows),
            });
        }
        Ok((keys, filled))
    }
}

impl<'a> Group<'a> {
    fn new(rows: &'a [u32], starts: &Column, grid: &[i64]) -> Self {
        let starts: Vec<_> = rows.iter().map(|&row| starts.codes[row as usize]).collect();
        let slots = gaps::slots(grid, &starts);
        let hidden = slots.partition_point(|slot| grid.first().is_none_or(|&first| slot.start < first));
        Self { rows, starts, slots, hidden }
    }
}

fn fill_column(column: &Finished, fill: &Fill, groups: &[Group]) -> Result<Finished> {
    let of = match *column {
        Finished::Plain(of, _) => of,
        Finished::Wide { scale, .. } => ColumnType::Decimal { precision: furldb_codecs::number::MOST_DIGITS, scale },
    };
    let mut constant = Scalar::Null;
    let method = match fill {
        Fill::Null => Method::Nothing,
        Fill::Value(value) => {
            let Some(cast) = Typed::literal(value)?.cast(of)?.expression.as_literal().cloned() else {
                invalid!("cannot fill with {value}, which does not fit {of}");
            };
            constant = cast;
            Method::Nothing
        }
        Fill::Previous => Method::Previous,
        Fill::Line if of.is_number() => Method::Line,
        Fill::Line => invalid!("a line needs numbers, and this has type {of}"),
    };
    let mut listed = column.columns()[0].clone();
    let texts = of.is_text().then(|| listed.list_words()).transpose()?;
    let mut values = Vec::new();
    for group in groups {
        let code = |row: usize| column.code(group.rows[row] as usize);
        let sources = gaps::sources(&group.slots, &group.starts, method, |row| code(row).is_none());
        values.extend(sources[group.hidden..].iter().map(|source| {
            match (*source, &texts) {
                (Source::Nothing, _) => constant.clone(),
                (Source::Row(row), Some(texts)) => listed
                    .get(group.rows[row] as usize)
                    .map_or(Scalar::Null, |code| Scalar::Text(texts.get(code as usize).into())),
                (Source::Row(row), None) => code(row).map_or(Scalar::Null, Scalar::Code),
                (Source::Between(row, line), _) => {
                    Scalar::Code(between(of, line, code(row).unwrap_or(0), code(row + 1).unwrap_or(0)))
                }
            }
        }));
    }
    if let Finished::Wide { scale, .. } = *column {
        return Ok(Finished::wide(scale, values.len(), |row| {
            if let Scalar::Code(units) = values[row] { Some(units) } else { None }
        }));
    }
    let mut builder = ColumnBuilder::default();
    values.iter().for_each(|value| builder.push(value));
    Ok(Finished::Plain(of, builder.finish()))
}

/// The code of the point on a line between two codes.
fn between(of: ColumnType, line: gaps::Line, before: i128, after: i128) -> i128 {
    let offset = if of == ColumnType::UInt64 { i128::from(i64::MIN) } else { 0 };
    match of {
        ColumnType::Float64 => {
            float_to_code(line.float(code_to_float(before as i64), code_to_float(after as i64))).into()
        }
        _ => line.exact(before - offset, after - offset) + offset,
    }
}
