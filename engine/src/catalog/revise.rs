//! Makes the schema of a new or changed definition. What keeps its name keeps its id; all else gets a fresh one.

use std::sync::Arc;

use furldb_codecs::ColumnId;
use furldb_merge::calendar::Buckets;

use super::{Need, Schema, SidecarDef, SidecarId, StoredSchema};
use crate::define::metric::Function;
use crate::error::invalid;
use crate::{Result, Rollup, TableDef};

impl Schema {
    /// The schema of `def`. Since `old`, columns, rollups, metrics and indexes may have come and gone, but none that
    /// has kept its name has changed, retentions aside.
    pub fn revise(old: Option<&Self>, def: TableDef) -> Result<Self> {
        let def = Arc::new(def);
        let mut next_id = old.map_or(0, |old| old.stored.next_id);
        let mut fresh_id = || {
            next_id += 1;
            next_id - 1
        };
        let mut column_ids = Vec::new();
        for column in &def.columns {
            let known = old.and_then(|old| old.column(&column.name).ok());
            if old.is_some() && known.is_none() && !column.nullable {
                invalid!("column {:?} must be nullable to be added: the rows so far have no value for it", column.name);
            }
            column_ids.push(known.map_or_else(|| ColumnId(fresh_id()), |(id, _)| id));
        }
        let bare = Self::new(StoredSchema { def: def.clone(), column_ids, sidecars: Vec::new(), next_id: 0 })?;
        let kept = |name: &str| {
            old.iter()
                .flat_map(|old| &old.stored.sidecars)
                .filter(|kept| kept.name == name)
                .cloned()
                .collect::<Vec<_>>()
        };
        let mut sidecars = Vec::new();
        for rollup in &def.rollups {
            let mut family = kept(&rollup.name);
            family.extend(bare.next_part(rollup, &family, &mut fresh_id)?);
            sidecars.extend(family);
        }
        for index in &def.covering_indexes {
            let new = || SidecarDef {
                id: SidecarId(fresh_id()),
                name: index.name.clone(),
                buckets: None,
                states: Vec::new(),
            };
            sidecars.push(kept(&index.name).pop().unwrap_or_else(new));
        }
        Self::new(StoredSchema { sidecars, next_id, ..bare.stored })
    }

    /// The sidecar for what `rollup` needs and its `family` does not hold, if there is any such thing.
    fn next_part(
        &self,
        rollup: &Rollup,
        family: &[SidecarDef],
        fresh_id: &mut impl FnMut() -> u32,
    ) -> Result<Option<SidecarDef>> {
        let held = family.iter().flat_map(|part| &part.states).map(|state| self.bind_state(state));
        let (mut held, mut states) = (held.collect::<Result<Vec<Need>>>()?, Vec::new());
        for metric in &rollup.metrics {
            if metric.function == Function::CountDistinct
                && metric.column.as_ref().is_none_or(|name| !rollup.dimensions.contains(name))
            {
                invalid!(
                    "rollup {:?} cannot keep {metric}; make the column a dimension, or use approx_distinct",
                    rollup.name
                );
            }
            for state in self.bind_metric(metric)?.0 {
                let need = self.bind_state(&state)?;
                if !held.iter().any(|other| other.is_same_as(&need)) {
                    held.push(need);
                    states.push(state);
                }
            }
        }
        let buckets = match family.first() {
            Some(_) if states.is_empty() => return Ok(None),
            Some(first) => first.buckets.clone(),
            None => rollup.grain.map(|grain| Buckets::new(grain, rollup.zone.as_deref())).transpose()?,
        };
        Ok(Some(SidecarDef { id: SidecarId(fresh_id()), name: rollup.name.clone(), buckets, states }))
    }
}
