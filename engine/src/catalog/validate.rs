//! The rules that a table's definition must keep, apart from those that resolving its names enforces.

use std::collections::HashSet;
use std::time::Duration;

use furldb_codecs::ColumnType;
use furldb_codecs::json::Path;
use furldb_codecs::sketch::Hll;

use crate::define::{Expr, Filter, Metric, TableDef};
use crate::error::{Result, invalid};
use crate::limits;

/// Names are never used in paths. Control characters are refused so that a name is safe to print.
pub(crate) fn check_name(kind: &str, name: &str) -> Result<()> {
    if name.is_empty() || name.len() > limits::NAME_BYTES || name.contains(char::is_control) {
        let shown: String = name.chars().take(40).collect();
        invalid!(
            "{shown:?} cannot name a {kind}: a name has 1 to {} bytes and no control characters",
            limits::NAME_BYTES
        );
    }
    Ok(())
}

fn check_names<'a>(kind: &str, names: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        check_name(kind, name)?;
        if !seen.insert(name) {
            invalid!("{kind} {name:?} is named twice");
        }
    }
    Ok(())
}

fn check_count(what: &str, count: usize, most: usize) -> Result<()> {
    if count > most {
        invalid!("{count} {what} are more than the limit of {most}");
    }
    Ok(())
}

/// The rules for a definition that is made or changed. They may be tightened.
pub(super) fn table(def: &TableDef) -> Result<()> {
    check_name("table", &def.name)?;
    check_count("columns", def.columns.len(), limits::COLUMNS)?;
    check_names("column", def.columns.iter().map(|column| &column.name))?;
    format(def)?;
    sidecars(def)?;
    keys(def)?;
    def.columns.iter().try_for_each(crate::rows::rules::check_default)?;
    let used = def.indexes.iter().map(|index| &index.column).chain(def.event_key.iter().flat_map(|key| &key.columns));
    if let Some(name) = used.chain(&def.order_by).find(|name| def.find_column(name).is_none()) {
        invalid!("table {:?} is sorted, indexed or keyed by {name:?}, which is not one of its columns", def.name);
    }
    check_names("sort column", &def.order_by)?;
    for (at, index) in def.indexes.iter().enumerate() {
        index.kind.validate()?;
        if def.indexes[..at].iter().any(|other| other.column == index.column && other.kind.name() == index.kind.name())
        {
            invalid!("column {:?} already has a {} index", index.column, index.kind.name());
        }
    }
    path_indexes(def)?;
    if def.rollups.iter().map(|rollup| rollup.retention).chain([def.retention]).any(|kept| kept == Some(Duration::ZERO))
    {
        invalid!("a retention of zero would keep nothing; to keep only rollups, set keep_raw to false");
    }
    if !def.keep_raw && (def.retention.is_some() || def.event_key.is_some() || !def.covering_indexes.is_empty()) {
        invalid!("a table that keeps no raw rows can have no raw retention, event key or covering index");
    }
    if let Some(key) = &def.event_key {
        check_names("key column", &key.columns)?;
        if key.columns.is_empty() || def.retention.is_some_and(|retention| retention <= key.window) {
            invalid!(
                "an event key needs a column, and a window shorter than the retention of the raw rows it is checked against"
            );
        }
    }
    Ok(())
}

/// The rules of lookup tables, primary keys and series.
fn keys(def: &TableDef) -> Result<()> {
    let name = &def.name;
    let has_lengths = def.retention.or(def.accept_past).or(def.accept_future).is_some();
    let has_sidecars = !def.rollups.is_empty() || !def.covering_indexes.is_empty();
    if def.is_lookup()
        && (has_lengths || has_sidecars || !def.keep_raw || def.event_key.is_some() || def.series.is_some())
    {
        invalid!(
            "table {name:?} has no time column, so it can have no rollup, covering index, retention, accepted times, \
             event key or series; make it with one, in SQL by WITH (time = 'column')"
        );
    }
    check_max_bytes(def.max_bytes)?;
    if def.columns.is_empty() {
        invalid!("table {name:?} needs a column");
    }
    if !def.is_lookup() && !def.primary_key.is_empty() {
        invalid!("table {name:?} has a time column, so it has no primary key; to drop repeats, give it an event key");
    }
    for (what, columns) in
        [("primary key", &def.primary_key[..]), ("series", def.series.as_deref().unwrap_or_default())]
    {
        check_names(&format!("column of the {what}"), columns)?;
        let is_unfit =
            |column: &&String| def.find_column(column).is_none() || **column == def.time || is_json(def, column);
        if let Some(column) = columns.iter().find(is_unfit) {
            invalid!("the {what} of table {name:?} has {column:?}, which is the time, JSON or no column at all");
        }
    }
    if let Some(column) = def.columns.iter().find(|column| column.nullable && def.primary_key.contains(&column.name)) {
        invalid!("column {:?} is in the primary key, so it must refuse NULL", column.name);
    }
    Ok(())
}

fn is_json(def: &TableDef, column: &str) -> bool {
    def.find_column(column).is_some_and(|column| column.column_type == ColumnType::Json)
}

fn path_indexes(def: &TableDef) -> Result<()> {
    check_count("indexes on paths", def.path_indexes.len(), limits::COLUMNS)?;
    for (at, index) in def.path_indexes.iter().enumerate() {
        index.kind.validate()?;
        if !is_json(def, &index.column) {
            invalid!("an index on a path needs a JSON column, and {:?} is none of table {:?}", index.column, def.name);
        }
        let Some((_, object)) = index.path.split_last() else { invalid!("an index on a path needs a key") };
        if !Path::of(object).splits_objects() {
            invalid!("{} cannot have an index: the keys before its last have about 128 bytes at most", index.value());
        }
        if def.path_indexes[..at].iter().any(|other| other.is_like(index)) {
            invalid!("{} already has a {} index", index.value(), index.kind.name());
        }
    }
    Ok(())
}

/// What segments could not be read without. Stored definitions must pass, so this is never tightened.
pub(super) fn format(def: &TableDef) -> Result<()> {
    let has_time =
        def.find_column(&def.time).is_some_and(|time| time.column_type == ColumnType::Timestamp && !time.nullable);
    if !has_time && !def.is_lookup() {
        invalid!("the time column {:?} must be there, as a timestamp that is never null", def.time);
    }
    for column in &def.columns {
        if matches!(column.column_type, ColumnType::Decimal { precision, scale } if !(1..=18).contains(&precision) || scale > precision)
        {
            invalid!("column {:?} is {}; a decimal has 1 to 18 digits", column.name, column.column_type);
        }
        if column
            .hll_precision
            .is_some_and(|bits| !Hll::PRECISIONS.contains(&bits) || column.column_type != ColumnType::Bytes)
        {
            invalid!("column {:?} of HLL images must hold bytes, at a precision from 4 to 21", column.name);
        }
    }
    let copied = def.covering_indexes.iter().flat_map(|index| index.order_by.iter().chain(&index.include));
    let keyed = def.event_key.iter().flat_map(|key| &key.columns);
    let mut whole = def.indexes.iter().map(|index| &index.column).chain(&def.order_by).chain(keyed).chain(copied);
    if let Some(name) = whole.find(|name| is_json(def, name)) {
        invalid!(
            "column {name:?} is JSON, so it cannot be in a sort order, an event key or an index as a whole; \
             index a path of it, or give that value a column of its own"
        );
    }
    if let Some(name) = def.other_fields.as_ref().filter(|name| !is_json(def, name)) {
        invalid!("other_fields names {name:?}, which is no JSON column of table {:?}", def.name);
    }
    Ok(())
}

fn sidecars(def: &TableDef) -> Result<()> {
    check_count("rollups and covering indexes", def.rollups.len() + def.covering_indexes.len(), limits::ROLLUPS)?;
    let names =
        def.rollups.iter().map(|rollup| &rollup.name).chain(def.covering_indexes.iter().map(|index| &index.name));
    check_names("rollup or index", names)?;
    for rollup in &def.rollups {
        let name = &rollup.name;
        check_count("metrics", rollup.metrics.len(), limits::METRICS)?;
        check_count("dimensions", rollup.dimensions.len(), limits::COLUMNS)?;
        check_names("dimension", &rollup.dimensions)?;
        if rollup.grain.is_none() && (rollup.retention.is_some() || rollup.zone.is_some()) {
            invalid!(
                "rollup {name:?} has no grain, so it can have no retention or zone; \
                 group it by a bucket of the time in a constant zone too"
            );
        }
        let looks_up = rollup.computed.values().any(Expr::looks_up) || rollup.filter.iter().any(Filter::looks_up);
        if looks_up || rollup.metrics.iter().any(Metric::looks_up) {
            invalid!(
                "rollup {name:?} has a look-up, whose table may change; keep the key apart, and look it up in queries"
            );
        }
        let mut filters = rollup.metrics.iter().filter_map(|metric| metric.filter.as_ref()).chain(&rollup.filter);
        let mut values =
            rollup.metrics.iter().filter_map(|metric| metric.input.as_ref()).chain(rollup.computed.values());
        if filters.any(|filter| filter.has_custom_test()) || values.any(|value| value.has_custom_test()) {
            invalid!("rollup {name:?} has a filter with a caller's predicate, which cannot be stored");
        }
    }
    def.covering_indexes
        .iter()
        .try_for_each(|index| check_names("index column", index.order_by.iter().chain(&index.include)))
}

pub(crate) fn check_max_bytes(max_bytes: Option<u64>) -> Result<()> {
    match max_bytes {
        Some(bytes) if bytes < limits::LEAST_MAX_BYTES => invalid!("max_bytes is {bytes}, and must be 1 MB or more"),
        _ => Ok(()),
    }
}
