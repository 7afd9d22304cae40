//! A rollup with its names resolved.

use std::time::Duration;

use furldb_codecs::filter::Predicate;
use furldb_codecs::{ColumnId, ColumnSpec, Shape};
use furldb_merge::State;
use furldb_merge::fold::{Feed, GroupKey, StateFeed};

use super::{Need, Schema, SidecarDef, SidecarId, Timing};
use crate::define::Rollup;
use crate::error::{Result, invalid};

/// The columns of a part's states have ids from here up, in order. A table's columns stay below. On disk.
pub(super) const FIRST_STATE_COLUMN: u32 = 1 << 31;

pub(crate) struct BoundRollup {
    pub name: String,
    pub dimensions: Vec<ColumnId>,
    pub timing: Timing,
    /// What its rows are grouped by: the dimensions, and then any buckets.
    pub keys: Vec<GroupKey>,
    pub filter: Predicate,
    pub retention: Option<Duration>,
    /// It starts with one, and gains another whenever metrics are added, so that these have their own coverage and their
    /// own time from which they are complete.
    parts: Vec<Part>,
}

struct Part {
    id: SidecarId,
    states: Vec<HeldState>,
    shape: Shape,
}

/// A state, and the columns that hold it.
pub(crate) struct HeldState {
    pub need: Need,
    pub columns: Vec<ColumnId>,
}

/// Some of the states of a rollup, in segments of their own.
#[derive(Clone, Copy)]
pub(crate) struct RollupPart<'a> {
    pub rollup: &'a BoundRollup,
    pub id: SidecarId,
    pub states: &'a [HeldState],
    /// The keys in order, which it is sorted by, and then the columns of the states.
    pub shape: &'a Shape,
}

impl BoundRollup {
    /// `parts` are not empty.
    pub(super) fn new(schema: &Schema, def: &Rollup, parts: &[SidecarDef]) -> Result<Self> {
        let buckets = parts.first().and_then(|part| part.buckets.clone());
        let mut key_columns = schema.specs(&def.dimensions)?;
        let dimensions: Vec<_> = key_columns.iter().map(|column| column.id).collect();
        let mut keys: Vec<_> = dimensions.iter().map(|&column| GroupKey { column, buckets: None }).collect();
        if buckets.is_some() {
            key_columns.extend(schema.specs([&schema.def().time])?);
            keys.push(GroupKey { column: schema.time, buckets: buckets.clone() });
        }
        Ok(Self {
            name: def.name.clone(),
            dimensions,
            timing: buckets.map_or(Timing::Always, Timing::Bucket),
            keys,
            filter: schema.bind_filter(def.filter.as_ref())?,
            retention: def.retention,
            parts: parts.iter().map(|part| Part::new(schema, part, key_columns.clone())).collect::<Result<_>>()?,
        })
    }

    pub fn parts(&self) -> impl Iterator<Item = RollupPart<'_>> {
        self.parts.iter().map(|part| RollupPart { rollup: self, id: part.id, states: &part.states, shape: &part.shape })
    }

    /// The part that it started with, which reaches furthest back.
    pub fn first_part(&self) -> SidecarId {
        self.parts[0].id
    }

    /// Whether one of its keys, filters or states reads `column`.
    pub fn uses(&self, column: ColumnId) -> bool {
        let tests = |predicate: &Predicate| predicate.find_column(&|tested| tested == column).is_some();
        let mut needs = self.parts().flat_map(RollupPart::needs);
        self.dimensions.contains(&column)
            || tests(&self.filter)
            || needs.any(|need| need.inputs.contains(&column) || tests(&need.filter))
    }
}

impl Part {
    fn new(schema: &Schema, def: &SidecarDef, mut columns: Vec<ColumnSpec>) -> Result<Self> {
        let order = (0..columns.len()).collect();
        let mut ids = (FIRST_STATE_COLUMN..).map(ColumnId);
        let mut states = Vec::new();
        for state in &def.states {
            let need = schema.bind_state(state)?;
            let name = need.state.describe(state.column.as_deref().unwrap_or("*"));
            let first = columns.len();
            for (layout, id) in need.state.layouts().into_iter().zip(&mut ids) {
                columns.push(ColumnSpec { id, name: name.clone(), layout, indexes: Vec::new() });
            }
            states.push(HeldState { need, columns: columns[first..].iter().map(|column| column.id).collect() });
        }
        if columns.is_empty() {
            invalid!("rollup {:?} needs a dimension, a grain or a metric", def.name);
        }
        Ok(Self { id: def.id, states, shape: Shape { columns, order } })
    }
}

impl HeldState {
    /// How those stored rows that pass `filter` feed the same state.
    pub fn feed(&self, filter: Predicate) -> StateFeed {
        StateFeed { state: self.need.state, feed: Feed::States(self.columns.clone()), filter }
    }
}

impl<'a> RollupPart<'a> {
    pub fn needs(self) -> impl Iterator<Item = &'a Need> {
        self.states.iter().map(|state| &state.need)
    }

    pub fn state_kinds(self) -> Vec<State> {
        self.needs().map(|need| need.state).collect()
    }

    /// How events feed its states.
    pub fn raw_feeds(self) -> Vec<StateFeed> {
        self.needs().map(Need::feed_from_rows).collect()
    }

    /// How its own rows feed its states.
    pub fn stored_feeds(self) -> Vec<StateFeed> {
        self.states.iter().map(|state| state.feed(Predicate::TRUE)).collect()
    }
}
