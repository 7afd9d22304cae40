//! Compares a declaration with the stored one, and takes what it adds.

use std::time::Duration;

use furldb_codecs::calendar::Grain;
use serde::Serialize;

use super::{ColumnDef, CoveringIndex, EventKey, Expr, Filter, Metric, PathIndex, Rollup, TableDef};
use crate::words::in_words;

/// The differences found so far, in words.
struct Differences(Vec<String>);

/// Equality by stored bytes, under which a NaN literal equals itself.
fn same(left: &impl Serialize, right: &impl Serialize) -> bool {
    fn bytes(value: &impl Serialize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        ciborium::into_writer(value, &mut bytes).ok().map(|()| bytes)
    }
    bytes(left) == bytes(right)
}

/// Their display text will not do, since it cuts long lists short.
fn is_same_metric(left: &Metric, right: &Metric) -> bool {
    same(&left.essence(), &right.essence())
}

/// A part of a definition that a message can show.
trait Setting: Serialize {
    fn words(&self) -> String;
}

macro_rules! settings {
    ($($type:ty => $words:expr;)+) => {$(
        impl Setting for $type {
            fn words(&self) -> String {
                let words: fn(&Self) -> String = $words;
                words(self)
            }
        }
    )+};
}

settings! {
    bool => ToString::to_string;
    u64 => ToString::to_string;
    Expr => ToString::to_string;
    Filter => ToString::to_string;
    Grain => ToString::to_string;
    Duration => |duration| in_words(*duration);
    String => |name| format!("{name:?}");
    Vec<String> => |names| format!("{names:?}");
    CoveringIndex => |index| format!("sorted by {:?} with {:?}", index.order_by, index.include);
    EventKey => |key| format!("{:?} within {}", key.columns, in_words(key.window));
}

impl<T: Setting> Setting for Option<T> {
    fn words(&self) -> String {
        self.as_ref().map_or("not set".into(), T::words)
    }
}

impl Differences {
    fn setting<T: Setting>(&mut self, what: &str, stored: &T, declared: &T) {
        if !same(stored, declared) {
            self.0.push(format!("{what} is {} but is declared as {}", stored.words(), declared.words()));
        }
    }

    /// Compares two lists whose order does not matter. `name` describes an item, and is what items are matched by.
    fn list<T>(
        &mut self,
        stored: &[T],
        declared: &[T],
        name: impl Fn(&T) -> String,
        compare: impl Fn(&mut Self, &str, &T, &T),
    ) {
        let (stored_names, declared_names): (Vec<_>, Vec<_>) =
            (stored.iter().map(&name).collect(), declared.iter().map(&name).collect());
        for (item, name) in stored.iter().zip(&stored_names) {
            match declared_names.iter().position(|other| other == name) {
                Some(at) => compare(self, name, item, &declared[at]),
                None => self.0.push(format!("{name} exists but is not declared")),
            }
        }
        let new = declared_names.iter().filter(|name| !stored_names.contains(name));
        self.0.extend(new.map(|name| format!("{name} is declared but does not exist")));
    }

    fn rollup(&mut self, name: &str, stored: &Rollup, declared: &Rollup) {
        self.setting(&format!("the list of dimensions of {name}"), &stored.dimensions, &declared.dimensions);
        for dimension in stored.dimensions.iter().filter(|&dimension| declared.dimensions.contains(dimension)) {
            let what = format!("dimension {dimension:?} of {name}");
            self.setting(&what, &stored.dimension(dimension), &declared.dimension(dimension));
        }
        self.setting(&format!("the grain of {name}"), &stored.grain, &declared.grain);
        self.setting(&format!("the zone of {name}"), &stored.zone, &declared.zone);
        self.setting(&format!("the filter of {name}"), &stored.filter, &declared.filter);
        self.setting(&format!("the retention of {name}"), &stored.retention, &declared.retention);
        let sides =
            [(stored, declared, "exists but is not declared"), (declared, stored, "is declared but does not exist")];
        for (one, other, verdict) in sides {
            let lone = one.metrics.iter().filter(|metric| !other.metrics.iter().any(|it| is_same_metric(it, metric)));
            self.0.extend(lone.map(|metric| format!("metric {metric} of {name} {verdict}")));
        }
    }
}

fn describe(column: &ColumnDef) -> String {
    let images = column.hll_precision.map(|bits| format!(" of HLL images at precision {bits}")).unwrap_or_default();
    let default = column.default.as_ref().map(|default| format!(" with the default {default:?}")).unwrap_or_default();
    format!("{}{images}{}{default}", column.column_type, if column.nullable { "" } else { " not null" })
}

/// The retention or cap that keeps more; `None` is no limit.
fn longer<T: Ord>(left: Option<T>, right: Option<T>) -> Option<T> {
    Some(left?.max(right?))
}

fn add_missing<T: Clone>(stored: &mut Vec<T>, declared: &[T], is_same: impl Fn(&T, &T) -> bool) {
    let missing: Vec<_> = declared.iter().filter(|new| !stored.iter().any(|old| is_same(old, new))).cloned().collect();
    stored.extend(missing);
}

impl TableDef {
    /// How `declared` differs from this stored definition. The order of columns, indexes and rollups does not count.
    pub(crate) fn differences(&self, declared: &Self) -> Vec<String> {
        let mut found = Differences(Vec::new());
        found.setting("the time column", &self.time, &declared.time);
        found.list(
            &self.columns,
            &declared.columns,
            |column| format!("column {:?}", column.name),
            |found, name, stored, declared| {
                if !same(stored, declared) {
                    found.0.push(format!("{name} is {} but is declared as {}", describe(stored), describe(declared)));
                }
            },
        );
        found.setting("the sort order", &self.order_by, &declared.order_by);
        found.list(
            &self.indexes,
            &declared.indexes,
            |index| format!("index {} on {:?}", index.kind, index.column),
            |_, _, _, _| (),
        );
        found.list(
            &self.path_indexes,
            &declared.path_indexes,
            |index| format!("index {} on {}", index.kind, index.value()),
            |_, _, _, _| (),
        );
        found.setting("other_fields", &self.other_fields, &declared.other_fields);
        found.list(&self.rollups, &declared.rollups, |rollup| format!("rollup {:?}", rollup.name), Differences::rollup);
        found.list(
            &self.covering_indexes,
            &declared.covering_indexes,
            |index| format!("index {:?}", index.name),
            Differences::setting,
        );
        found.setting("the retention", &self.retention, &declared.retention);
        found.setting("the series", &self.series, &declared.series);
        found.setting("the primary key", &self.primary_key, &declared.primary_key);
        found.setting("max_bytes", &self.max_bytes, &declared.max_bytes);
        found.setting("keep_raw", &self.keep_raw, &declared.keep_raw);
        found.setting("accept_past", &self.accept_past, &declared.accept_past);
        found.setting("accept_future", &self.accept_future, &declared.accept_future);
        found.setting("the event key", &self.event_key, &declared.event_key);
        found.0
    }

    /// Takes what `declared` has and this lacks, its bounds on times, and any longer retention or cap. Nothing is dropped or
    /// shortened, since `declared` may come from an older version of the service.
    pub(crate) fn absorb(&mut self, declared: &Self) {
        add_missing(&mut self.columns, &declared.columns, |old, new| old.name == new.name);
        for stored in &mut self.columns {
            if let Some(default) = declared.find_column(&stored.name).and_then(|declared| declared.default.clone()) {
                stored.default = Some(default);
            }
        }
        add_missing(&mut self.indexes, &declared.indexes, |old, new| {
            old.column == new.column && old.kind.name() == new.kind.name()
        });
        add_missing(&mut self.path_indexes, &declared.path_indexes, PathIndex::is_like);
        self.other_fields = self.other_fields.take().or_else(|| declared.other_fields.clone());
        self.series = self.series.take().or_else(|| declared.series.clone());
        add_missing(&mut self.covering_indexes, &declared.covering_indexes, |old, new| old.name == new.name);
        add_missing(&mut self.rollups, &declared.rollups, |old, new| old.name == new.name);
        for stored in &mut self.rollups {
            if let Some(declared) = declared.rollups.iter().find(|declared| declared.name == stored.name) {
                add_missing(&mut stored.metrics, &declared.metrics, is_same_metric);
                stored.retention = longer(stored.retention, declared.retention);
            }
        }
        self.retention = longer(self.retention, declared.retention);
        self.max_bytes = longer(self.max_bytes, declared.max_bytes);
        self.accept_past = declared.accept_past.or(self.accept_past);
        self.accept_future = declared.accept_future.or(self.accept_future);
    }

    /// Gives back those of the `dropped` columns that `declared` has, as an older version of the service does. Each is
    /// nullable, and in its old place, which values without names rely on. Returns `declared` with the same nullable.
    pub(crate) fn restore_columns(&mut self, declared: &Self, dropped: &[String]) -> Self {
        let mut relaxed = declared.clone();
        let mut place = 0;
        for column in &mut relaxed.columns {
            let was_dropped = dropped.contains(&column.name);
            column.nullable |= was_dropped;
            match self.columns.iter().position(|stored| stored.name == column.name) {
                Some(at) => {
                    column.default = column.default.take().or_else(|| self.columns[at].default.clone());
                    place = at + 1;
                }
                None if was_dropped => {
                    self.columns.insert(place, column.clone());
                    place += 1;
                }
                None => {}
            }
        }
        relaxed
    }

    /// Where `declared` contradicts this definition, which has [absorbed](Self::absorb) it.
    pub(crate) fn contradictions(&self, declared: &Self) -> Vec<String> {
        let mut completed = declared.clone();
        completed.absorb(self);
        completed.event_key = completed.event_key.or_else(|| self.event_key.clone());
        // An index that differs only in its parameter finds the same rows.
        completed.indexes = self.indexes.clone();
        completed.path_indexes = self.path_indexes.clone();
        self.differences(&completed)
    }
}
