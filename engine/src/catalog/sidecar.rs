//! Sidecars: lists of segments that are derived from a table's raw rows.
//!
//! A covering index is one sidecar. A rollup is one too, and gains another whenever metrics are added to it, so that
//! these have their own coverage and their own time from which they are complete.

use std::time::Duration;

use furldb_codecs::filter::Predicate;
use furldb_codecs::{ColumnId, ColumnSpec, Shape};
use furldb_merge::State;
use furldb_merge::calendar::Buckets;
use furldb_merge::fold::{Feed, GroupKey, StateFeed};

use super::{Need, Schema, StateDef};
use crate::Result;
use crate::error::invalid;
use crate::storage::manifest::SourceId;

/// The columns of a sidecar's states have ids from here up, in order. A table's columns stay below. On disk.
pub(super) const FIRST_STATE_COLUMN: u32 = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SidecarId(pub u32);

/// What the manifest holds of a sidecar, beyond the definition that it is named in.
#[derive(Clone)]
pub(crate) struct SidecarDef {
    pub id: SidecarId,
    /// Of its rollup or covering index.
    pub name: String,
    /// With the zone's rules as they were when the rollup was made.
    pub buckets: Option<Buckets>,
    pub states: Vec<StateDef>,
}

pub(crate) struct Sidecar {
    pub id: SidecarId,
    pub name: String,
    /// Whether it is part of a rollup.
    pub folds: bool,
    /// The table's columns that it has, the time aside.
    pub dimensions: Vec<ColumnId>,
    pub buckets: Option<Buckets>,
    pub filter: Predicate,
    /// Each state, and the columns that hold it.
    pub states: Vec<(Need, Vec<ColumnId>)>,
    pub retention: Option<Duration>,
    /// Its sort columns come first, in order, and the time is the last of them.
    pub shape: Shape,
}

impl Sidecar {
    pub(super) fn new(schema: &Schema, stored: &SidecarDef) -> Result<Self> {
        let def = schema.def();
        let rollup = def.rollups.iter().find(|rollup| rollup.name == stored.name);
        let is_not_time = |name: &&String| **name != def.time;
        let (sorted, others): (Vec<_>, Vec<_>) =
            match (rollup, def.covering_indexes.iter().find(|index| index.name == stored.name)) {
                (Some(rollup), _) => {
                    (rollup.dimensions.iter().chain(stored.buckets.as_ref().map(|_| &def.time)).collect(), Vec::new())
                }
                (None, Some(index)) => {
                    let mut rest = index.order_by.iter();
                    (
                        rest.by_ref().take_while(is_not_time).chain([&def.time]).collect(),
                        rest.chain(&index.include).filter(is_not_time).collect(),
                    )
                }
                (None, None) => invalid!("no rollup or index is named {:?}", stored.name),
            };
        let spec = |name: &&String| schema.position(name).map(|position| schema.spec(position));
        let mut columns = sorted.iter().chain(&others).map(spec).collect::<Result<Vec<_>>>()?;
        let dimensions = columns.iter().map(|column| column.id).filter(|&id| id != schema.time).collect();
        let (mut states, mut ids) = (Vec::new(), (FIRST_STATE_COLUMN..).map(ColumnId));
        for state in &stored.states {
            let need = schema.bind_state(state)?;
            let name = need.state.describe(state.column.as_deref().unwrap_or("*"));
            let first = columns.len();
            let specs = need.state.layouts().into_iter().zip(&mut ids);
            columns.extend(specs.map(|(layout, id)| ColumnSpec {
                id,
                name: name.clone(),
                layout,
                indexes: Vec::new(),
            }));
            states.push((need, columns[first..].iter().map(|column| column.id).collect()));
        }
        if columns.is_empty() {
            invalid!("rollup {:?} needs a dimension, a grain or a metric", stored.name);
        }
        Ok(Self {
            id: stored.id,
            name: stored.name.clone(),
            folds: rollup.is_some(),
            dimensions,
            buckets: stored.buckets.clone(),
            filter: schema.bind_filter(rollup.and_then(|rollup| rollup.filter.as_ref()))?,
            states,
            retention: rollup.and_then(|rollup| rollup.retention),
            shape: Shape { columns, order: (0..sorted.len()).collect() },
        })
    }

    /// Whether its rows have a time. Those of a rollup with no grain stand for all time.
    pub fn has_time(&self) -> bool {
        !self.folds || self.buckets.is_some()
    }

    /// What a rollup's rows are grouped by.
    pub fn keys(&self, time: ColumnId) -> Vec<GroupKey> {
        let dimensions = self.dimensions.iter().map(|&column| GroupKey { column, buckets: None });
        dimensions
            .chain(self.buckets.iter().map(|buckets| GroupKey { column: time, buckets: Some(buckets.clone()) }))
            .collect()
    }

    pub fn state_kinds(&self) -> Vec<State> {
        self.states.iter().map(|(need, _)| need.state).collect()
    }

    pub fn source(&self) -> SourceId {
        SourceId::Sidecar(self.id)
    }

    /// How its own rows feed its states.
    pub fn stored_feeds(&self) -> Vec<StateFeed> {
        let feed = |(need, columns): &(Need, Vec<ColumnId>)| StateFeed {
            state: need.state,
            feed: Feed::States(columns.clone()),
            filter: Predicate::TRUE,
        };
        self.states.iter().map(feed).collect()
    }

    /// The usual length of a rollup's buckets; `i64::MAX` with no grain.
    pub fn bucket_micros(&self) -> i64 {
        self.buckets.as_ref().map_or(i64::MAX, Buckets::typical_micros)
    }

    /// The start of the row that would hold `time`.
    pub fn floor(&self, time: i64) -> i64 {
        match &self.buckets {
            Some(buckets) => buckets.floor(time),
            None if self.folds && time != i64::MAX => i64::MIN,
            None => time,
        }
    }

    /// The first time at or after `time` at which one of its rows can start.
    pub fn ceil(&self, time: i64) -> i64 {
        match &self.buckets {
            Some(buckets) => buckets.ceil(time),
            None if self.folds && time != i64::MIN => i64::MAX,
            None => time,
        }
    }

    /// How messages name it.
    pub fn describe(&self) -> String {
        format!("{} {:?}", if self.folds { "rollup" } else { "index" }, self.name)
    }
}
