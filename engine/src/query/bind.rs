//! Resolves a query against its table: what the planner must find, and how to make the result from that.

use std::ops::Range;

use furldb_codecs::filter::{Predicate, Spans};
use furldb_merge::calendar::Buckets;
use furldb_merge::fold::GroupKey;
use furldb_merge::{Direction, Reading};

use super::Query;
use super::builder::Group;
use crate::catalog::Schema;
use crate::define::metric::Function;
use crate::error::invalid;
use crate::plan::{Demand, checks};
use crate::{ColumnType, Result, Routing, limits};

/// How one column of the result is made.
pub(super) enum Output {
    /// It is the key or listed column at this place.
    Column(usize, ColumnType),
    /// It is read from the states of these needs.
    Metric(Vec<usize>, Reading),
    /// It counts the distinct values of the key at this place; with a need, only those for which that counted a row.
    Distinct(usize, Option<usize>),
}

pub(super) struct Bound {
    pub demand: Demand,
    /// The keys that the caller asked for. Those after them are there to be counted.
    pub groups: usize,
    pub outputs: Vec<(String, Output)>,
    /// Places in `outputs`.
    pub order: Vec<(usize, Direction)>,
    pub limit: usize,
    pub times: Range<i64>,
}

/// The place of `item` in `list`, where it is added unless it is there.
fn place_in<T>(list: &mut Vec<T>, item: T, is_same: impl Fn(&T, &T) -> bool) -> usize {
    list.iter().position(|other| is_same(other, &item)).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

impl Bound {
    pub fn new(schema: &Schema, query: &Query) -> Result<Self> {
        let is_listing = query.groups.is_empty() && query.metrics.is_empty();
        let predicate = schema.bind_filter(query.filter.as_ref())?;
        let (in_full, routing) = (query.in_full || !is_listing, query.routing.clone());
        let demand = Demand { predicate, keys: Vec::new(), needs: Vec::new(), listed: None, in_full, routing };
        let mut bound = Self {
            demand,
            groups: 0,
            outputs: Vec::new(),
            order: Vec::new(),
            limit: query.limit,
            times: query.times.clone(),
        };
        if let Routing::Only(name) = &query.routing
            && schema.derived.iter().all(|derived| derived.name() != name)
        {
            return Err(schema.no_sidecar(name));
        }
        match &query.columns {
            Some(_) if !is_listing => invalid!("a query either selects columns or has groups and metrics, not both"),
            Some(names) => bound.list(schema, names.iter())?,
            None if is_listing => bound.list(schema, schema.def().columns.iter().map(|column| &column.name))?,
            None => bound.aggregate(schema, query)?,
        }
        for (name, direction) in &query.order {
            let mut named = (0..bound.outputs.len()).filter(|&at| bound.outputs[at].0 == *name);
            match (named.next(), named.next()) {
                (Some(at), None) => bound.order.push((at, *direction)),
                (Some(_), Some(_)) => invalid!("cannot order by {name:?}: the result has two columns of that name"),
                (None, _) => {
                    let names: Vec<_> = bound.outputs.iter().map(|(name, _)| name).collect();
                    invalid!("cannot order by {name:?}: the result's columns are {names:?}");
                }
            }
        }
        if query.widen && !bound.times.is_empty() {
            bound.widen(schema);
        }
        if bound.times != (i64::MIN..i64::MAX) {
            let times = Predicate::codes(schema.time, Spans::range(bound.times.start, bound.times.end));
            bound.demand.predicate = Predicate::all([bound.demand.predicate, times]);
        }
        Ok(bound)
    }

    fn list<'a>(&mut self, schema: &Schema, names: impl Iterator<Item = &'a String>) -> Result<()> {
        let listed = self.demand.listed.insert(Vec::new());
        for name in names {
            let (id, column) = schema.column(name)?;
            self.outputs.push((name.clone(), Output::Column(listed.len(), column.column_type)));
            listed.push(id);
        }
        Ok(())
    }

    fn aggregate(&mut self, schema: &Schema, query: &Query) -> Result<()> {
        if query.metrics.len() > limits::METRICS || query.groups.len() > limits::COLUMNS {
            invalid!("a query has at most {} metrics and {} groups", limits::METRICS, limits::COLUMNS);
        }
        let Demand { keys, needs, .. } = &mut self.demand;
        for group in &query.groups {
            let (name, column, buckets) = match group {
                Group::Column(name) => (name, name, None),
                Group::Bucket { grain, zone, name } => (
                    name.as_ref().unwrap_or(&schema.def().time),
                    &schema.def().time,
                    Some(Buckets::new(*grain, zone.as_deref())?),
                ),
            };
            let (column, def) = schema.column(column)?;
            let at = place_in(keys, GroupKey { column, buckets }, GroupKey::eq);
            self.outputs.push((name.clone(), Output::Column(at, def.column_type)));
        }
        self.groups = keys.len();
        for metric in &query.metrics {
            let (states, reading) = schema.bind_metric(metric)?;
            let place = |state| Ok(place_in(needs, schema.bind_state(state)?, |left, right| left.is_same_as(right)));
            let places = states.iter().map(place).collect::<Result<Vec<_>>>()?;
            let output = match (&metric.function, &metric.column) {
                (Function::CountDistinct, Some(name)) => {
                    let key = GroupKey { column: schema.column(name)?.0, buckets: None };
                    Output::Distinct(place_in(keys, key, GroupKey::eq), places.first().copied())
                }
                _ => Output::Metric(places, reading),
            };
            self.outputs.push((metric.name(), output));
        }
        Ok(())
    }

    fn widen(&mut self, schema: &Schema) {
        let own = self
            .demand
            .keys
            .iter()
            .filter_map(|key| key.buckets.as_ref())
            .max_by_key(|buckets| buckets.typical_micros());
        let usable = (0..schema.derived.len()).filter(|&place| checks::admit(schema, place, &self.demand).is_ok());
        let theirs = usable.filter_map(|place| schema.derived[place].timing().buckets());
        if let Some(buckets) = own.or_else(|| theirs.min_by_key(|buckets| buckets.typical_micros())) {
            self.times = buckets.floor(self.times.start)..buckets.ceil(self.times.end);
        }
    }
}
