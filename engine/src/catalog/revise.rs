//! Makes the schema of a new or changed definition. What keeps its name keeps its id; all else gets a fresh one.

use std::sync::Arc;

use furldb_codecs::calendar::Buckets;
use furldb_codecs::{ColumnId, Expression};
use furldb_merge::State;

use super::{Need, NumberedDef, Schema, SidecarDef, SidecarId, validate};
use crate::define::metric::Function;
use crate::define::{Metric, Rollup, TableDef, col};
use crate::error::{Result, invalid};

impl Schema {
    /// The schema of `def`. Since `old`, columns, rollups, metrics and indexes may have come and gone, but none that
    /// has kept its name has changed, retentions aside.
    pub fn revise(old: Option<&Self>, def: TableDef) -> Result<Self> {
        validate::table(&def)?;
        if let Some(old) = old.filter(|old| old.def().series_columns() != def.series_columns())
            && let Some(part) = old.series_parts().next()
        {
            invalid!("the series of table {:?} cannot change: rollup {:?} depends on it", def.name, part.rollup.name);
        }
        let def = Arc::new(def);
        let index_revision = old.map_or(0, |old| {
            let adds_index = def.indexes.iter().any(|index| !old.def().indexes.contains(index))
                || def.path_indexes.iter().any(|index| !old.def().path_indexes.contains(index));
            old.numbered.index_revision.saturating_add(adds_index.into())
        });
        let mut next_id = old.map_or(0, |old| old.numbered.next_id);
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
        let dropped_columns = old.map_or_else(Vec::new, |old| old.dropped_columns_after(&def));
        let sidecars = Vec::new();
        let bare = Self::new(NumberedDef {
            def: def.clone(),
            column_ids,
            sidecars,
            next_id: 0,
            index_revision,
            dropped_columns,
        })?;
        let is_new = |column: ColumnId| old.is_some_and(|old| !old.numbered.column_ids.contains(&column));
        let kept = |name: &str| {
            old.iter()
                .flat_map(|old| &old.numbered.sidecars)
                .filter(|kept| kept.name == name)
                .cloned()
                .collect::<Vec<_>>()
        };
        let mut sidecars = Vec::new();
        for rollup in &def.rollups {
            bare.check_rollup(rollup)?;
            let mut family = kept(&rollup.name);
            family.extend(bare.next_parts(rollup, &family, &is_new, &mut fresh_id)?);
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
        Self::new(NumberedDef { sidecars, next_id, ..bare.numbered })
    }

    /// What [`NumberedDef::dropped_columns`] is once the definition is `def`.
    fn dropped_columns_after(&self, def: &TableDef) -> Vec<String> {
        let mut names = self.numbered.dropped_columns.clone();
        for old in self.def().columns.iter().filter(|old| def.find_column(&old.name).is_none()) {
            names.retain(|name| *name != old.name);
            names.push(old.name.clone());
        }
        names.split_off(names.len().saturating_sub(crate::limits::COLUMNS))
    }

    /// The schema of a table that has just the columns of `def`.
    pub fn of_columns(def: &TableDef) -> Result<Self> {
        Self::revise(None, TableDef { columns: def.columns.clone(), ..TableDef::new("rows", &def.time) })
    }

    /// Fails unless `rollup` can keep what it is declared to.
    fn check_rollup(&self, rollup: &Rollup) -> Result<()> {
        let name = &rollup.name;
        let mut dimensions = Vec::new();
        for dimension in &rollup.dimensions {
            let value = self.bind_expr(&rollup.dimension(dimension))?.expression;
            if *value.as_bucket().map_or(&value, |(times, _)| times) == self.time {
                invalid!("rollup {name:?} has the time column as a dimension; give it a grain instead");
            }
            dimensions.push(value);
        }
        for metric in &rollup.metrics {
            match metric.function {
                Function::PercentileCont(_) | Function::PercentileDisc(_) | Function::Mode => {
                    invalid!(
                        "rollup {name:?} cannot keep {metric}, which needs every value; keep a quantile or a histogram"
                    )
                }
                Function::Row(_) if rollup.metrics.len() > 1 || metric.filter.is_some() => {
                    invalid!("rollup {name:?} keeps whole rows, so it has one metric, and that has no filter")
                }
                _ if metric.function.follows_series() => self.check_series(rollup, &dimensions, metric)?,
                _ => {}
            }
        }
        for metric in rollup.metrics.iter().filter(|metric| metric.function == Function::CountDistinct) {
            let counted = self.bind_metric(metric)?.counted.map(|counted| counted.expression);
            let rest = counted
                .map(|value| value.replace(&|part| dimensions.contains(part).then(|| Expression::constant(None))));
            if rest.is_none_or(|rest| rest.find_column(&|_| true).is_some()) {
                invalid!("rollup {name:?} cannot keep {metric}; make the column a dimension, or use approx_distinct");
            }
        }
        Ok(())
    }

    /// Fails unless each row of `rollup` holds consecutive samples of one series, and can be made again from raw rows.
    fn check_series(&self, rollup: &Rollup, dimensions: &[Expression], metric: &Metric) -> Result<()> {
        let series: Vec<_> = self.series()?.into_iter().map(|column| column.expression).collect();
        let is_other = |column: ColumnId| !series.contains(&column.into());
        let mut filters = Vec::new();
        for filter in [&rollup.filter, &metric.filter] {
            filters.push(self.bind_filter(filter.as_ref())?);
        }
        let in_filters = filters.iter().find_map(|filter| filter.find_column(&is_other));
        let other = dimensions.iter().find_map(|dimension| dimension.find_column(&is_other)).or(in_filters);
        let lacking = series.iter().find(|column| !dimensions.contains(column)).and_then(Expression::as_column);
        let obstacle = match (lacking, other) {
            _ if !self.def().keep_raw => {
                "late rows are placed among the raw rows; keep those for a short retention".into()
            }
            _ if rollup.grain.is_none() => "it has no grain; group it by a bucket of the time".into(),
            (Some(column), _) => format!("{:?} tells its series apart; make that a dimension", self.name_of(column)),
            (_, Some(column)) => {
                format!(
                    "{:?} may change within a series; leave it out, or add it to the table's series",
                    self.name_of(column)
                )
            }
            (None, None) => return Ok(()),
        };
        invalid!("rollup {:?} cannot keep {metric}: {obstacle}", rollup.name)
    }

    /// The sidecars for what `rollup` needs and its `family` does not hold. States that only new columns feed get one of
    /// their own, which is complete as far back as the rollup is.
    fn next_parts(
        &self,
        rollup: &Rollup,
        family: &[SidecarDef],
        is_new: &impl Fn(ColumnId) -> bool,
        fresh_id: &mut impl FnMut() -> u32,
    ) -> Result<Vec<SidecarDef>> {
        let held = family.iter().flat_map(|part| &part.states).map(|state| self.bind_state(state));
        let mut held = held.collect::<Result<Vec<Need>>>()?;
        let mut of_old_columns = Vec::new();
        let mut of_new_columns = Vec::new();
        for metric in &rollup.metrics {
            for mut state in self.bind_metric(metric)?.states {
                if let State::TiedRows(_) = state.state {
                    // A query by fewer keys may ask for the others as fields.
                    let columns = rollup.dimensions.iter().filter(|name| !rollup.computed.contains_key(*name)).map(col);
                    let missing: Vec<_> = columns.filter(|column| !state.others.contains(column)).collect();
                    state.others.extend(missing);
                }
                let need = self.bind_state(&state)?;
                if !held.iter().any(|other| other.is_same_as(&need)) {
                    let starts_empty = !family.is_empty() && need.is_empty_without(is_new);
                    if starts_empty { &mut of_new_columns } else { &mut of_old_columns }.push(state);
                    held.push(need);
                }
            }
        }
        let buckets = match family.first() {
            Some(first) => first.buckets.clone(),
            None => rollup.grain.map(|grain| Buckets::new(grain, rollup.zone.as_deref())).transpose()?,
        };
        let mut parts = Vec::new();
        if family.is_empty() || !of_old_columns.is_empty() {
            parts.push(of_old_columns);
        }
        if !of_new_columns.is_empty() {
            parts.push(of_new_columns);
        }
        let part = |states| SidecarDef {
            id: SidecarId(fresh_id()),
            name: rollup.name.clone(),
            buckets: buckets.clone(),
            states,
        };
        Ok(parts.into_iter().map(part).collect())
    }
}
