//! Resolves a query against its table: what the planner must find, and how to make the result from that.

use std::ops::Range;

use furldb_codecs::calendar::Buckets;
use furldb_codecs::expression::{Expression, Typed};
use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{ColumnId, ColumnType};
use furldb_merge::fold::GroupKey;
use furldb_merge::{Direction, Edge, Reading, State};

use super::Query;
use super::builder::Group;
use super::fill::Filling;
use super::series::SeriesMetric;
use crate::catalog::{BoundMetric, Need, Schema};
use crate::define::metric::Function;
use crate::define::{Expr, Metric, col};
use crate::error::{Result, invalid};
use crate::limits;
use crate::plan::{Demand, Routing, checks};

/// How one column of the result is made.
#[derive(Clone, PartialEq)]
pub(super) enum Output {
    /// It is the key or listed column at this place.
    Column(usize, ColumnType),
    /// It is the decimal whose halves are the keys or listed columns at these places.
    Halves { high: usize, low: usize, scale: u8 },
    /// It is read from the states of these needs.
    Metric(Vec<usize>, Reading),
    /// It is the one value that this need has picked, which is shown in another type than it is held in.
    Picked(usize, ColumnType),
    /// It is the count that is this need, but NULL where there are no rows at all.
    SumOfOnes(usize),
    /// It counts the distinct values of the key at this place; with a need, only those for which that counted a row.
    Distinct(usize, Option<usize>),
    /// It is the field at this place of the row that is the first need.
    Field(usize),
    /// It is the [series total](Bound::series) at this place, in the form that its function has.
    Series(usize),
}

impl Output {
    /// The keys or listed columns that it is made of.
    pub fn places(&self) -> Vec<usize> {
        match *self {
            Self::Column(place, _) => vec![place],
            Self::Halves { high, low, .. } => vec![high, low],
            _ => Vec::new(),
        }
    }
}

pub(super) struct Bound {
    pub demand: Demand,
    /// The keys that the caller asked for. Those after them are there to be counted.
    pub groups: usize,
    /// Of each of the demand's keys.
    pub key_types: Vec<ColumnType>,
    pub outputs: Vec<(String, Output)>,
    /// The outputs that are columns of the result. Those after them are there to sort a listing by.
    pub shown: usize,
    /// Places in `outputs`.
    pub order: Vec<(usize, Direction)>,
    pub limit: usize,
    pub times: Range<i64>,
    /// For the latest or earliest rows, what is kept of each.
    pub fields: Vec<Typed>,
    pub series: Vec<SeriesMetric>,
    pub filling: Option<Filling>,
}

/// A predicate, taken apart.
pub(super) struct Times {
    /// What those of its conditions allow that test nothing but the time.
    pub spans: Spans<i64>,
    pub others: Predicate,
}

impl Times {
    pub fn of(predicate: &Predicate, time: ColumnId) -> Self {
        let mut spans = predicate.possible_codes(time);
        let mut others = Vec::new();
        for condition in predicate.conjuncts() {
            match condition.as_codes_of(time) {
                Some(times) => spans = spans.and(&times),
                None => others.push(condition.clone()),
            }
        }
        Self { spans, others: Predicate::all(others) }
    }

    /// From the first of its times to the last.
    pub fn range(&self) -> Range<i64> {
        let hull = self.spans.ranges().reduce(|(first, _), (_, last)| (first, last));
        hull.map_or(0..0, |(first, last)| first..last.saturating_add(1))
    }
}

/// The range that a query names, if it has both ends. A condition that no row can pass does not change it.
fn stated_times(schema: &Schema, query: &Query, range: &Range<i64>) -> Result<Option<Range<i64>>> {
    let mut conditions = vec![Predicate::codes(schema.time, Spans::range(range.start, range.end))];
    for filter in query.filter.iter().flat_map(|filter| filter.conjuncts()) {
        let condition = schema.bind_filter(Some(filter))?;
        if condition != Predicate::FALSE {
            conditions.push(condition);
        }
    }
    let times = Times::of(&Predicate::all(conditions), schema.time).range();
    Ok((times.start > i64::MIN && times.end < i64::MAX).then_some(times))
}

/// The type of a metric that picks one of the values of a column of dates or UUIDs.
fn picked_type(schema: &Schema, metric: &Metric) -> Option<ColumnType> {
    use Function::{AnyValue, ArgMax, ArgMin, First, Last, Max, Min};
    let of = schema.def().find_column(metric.input.as_ref()?.as_column()?)?.column_type;
    (of.held_as() != of && matches!(metric.function, Min | Max | First | Last | ArgMin | ArgMax | AnyValue))
        .then_some(of)
}

/// The buckets of the time that a value is computed from.
fn buckets_in<'a>(schema: &Schema, value: &'a Expression) -> Option<&'a Buckets> {
    match (value.as_bucket(), value) {
        (Some((times, buckets)), _) if *times == schema.time => Some(buckets),
        (_, Expression::Call(call)) => {
            call.arguments.iter().find_map(|argument| buckets_in(schema, &argument.expression))
        }
        _ => None,
    }
}

/// The place of `item` in `list`, where it is added unless it is there.
fn place_in<T>(list: &mut Vec<T>, item: T, is_same: impl Fn(&T, &T) -> bool) -> usize {
    list.iter().position(|other| is_same(other, &item)).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

/// Only a key that is known for buckets of the time can be served by those of a rollup, or widened to.
fn key_of(schema: &Schema, value: &Typed) -> GroupKey {
    match value.expression.as_bucket() {
        Some((times, buckets)) if *times == schema.time => {
            GroupKey { value: times.clone(), buckets: Some(buckets.clone()) }
        }
        _ => GroupKey::of(value.expression.clone()),
    }
}

impl Bound {
    pub fn new(schema: &Schema, query: &Query) -> Result<Self> {
        let is_aggregate = !query.groups.is_empty() || !query.metrics.is_empty();
        let predicate = schema.bind_filter(query.filter.as_ref())?;
        let (in_full, routing) = (query.in_full || is_aggregate, query.routing.clone());
        let demand = Demand { predicate, keys: Vec::new(), needs: Vec::new(), listed: None, in_full, routing };
        let mut bound = Self {
            demand,
            groups: 0,
            key_types: Vec::new(),
            outputs: Vec::new(),
            shown: 0,
            order: Vec::new(),
            limit: query.limit,
            times: query.times.clone(),
            fields: Vec::new(),
            series: Vec::new(),
            filling: None,
        };
        if let Routing::Only(name) = &query.routing
            && schema.derived.iter().all(|derived| derived.name() != name)
        {
            return Err(schema.no_sidecar(name));
        }
        let listed =
            || query.columns.clone().unwrap_or_else(|| schema.def().columns.iter().map(|it| col(&it.name)).collect());
        match &query.edge {
            _ if is_aggregate && (query.columns.is_some() || query.edge.is_some()) => {
                invalid!("a query either lists rows or has groups and metrics, not both")
            }
            _ if is_aggregate => bound.aggregate(schema, query)?,
            Some((_, keys)) => bound.rows_by(schema, keys, &listed())?,
            None => bound.list(schema, listed())?,
        }
        bound.shown = bound.outputs.len();
        for (value, direction) in &query.order {
            let place = bound.place_to_order_by(schema, query, value)?;
            if let Output::Column(_, ColumnType::Json) = bound.outputs[place].1 {
                invalid!("cannot order by {value}, which is JSON; order by the text of a path, or a cast of that");
            }
            bound.order.push((place, *direction));
        }
        if let Some((edge, _)) = query.edge {
            bound.need_rows(schema, edge);
        }
        if query.widen && !bound.times.is_empty() {
            bound.widen(schema);
        }
        if bound.times != (i64::MIN..i64::MAX) {
            schema.require_time("a time range")?;
            let times = Predicate::codes(schema.time, Spans::range(bound.times.start, bound.times.end));
            bound.demand.predicate = Predicate::all([bound.demand.predicate, times]);
        }
        if !query.fills.is_empty() || !bound.series.is_empty() {
            let mut times = Times::of(&bound.demand.predicate, schema.time).range();
            if times.is_empty() {
                times = stated_times(schema, query, &bound.times)?.unwrap_or(times);
            }
            bound.filling = Filling::new(query, &bound, times.clone())?;
            bound.check_series(schema, times)?;
        }
        Ok(bound)
    }

    /// Whether it asks for the latest or earliest rows.
    pub fn lists_edge_rows(&self) -> bool {
        self.demand.needs.iter().any(|need| matches!(need.state, State::Row(_)))
    }

    /// Whether its groups can be finished only all together.
    pub fn needs_all_groups(&self) -> bool {
        self.filling.is_some() || !self.series.is_empty()
    }

    /// The place of its one key that is a bucket of the time, and those buckets. `what` needs them.
    pub fn only_bucket(&self, what: &str) -> Result<(usize, &Buckets)> {
        let keys = self.demand.keys[..self.groups].iter().enumerate();
        match &Vec::from_iter(keys.filter_map(|(place, key)| Some((place, key.buckets.as_ref()?))))[..] {
            &[only] => Ok(only),
            _ => invalid!("{what} needs a query that is grouped by one bucket of the time"),
        }
    }

    fn place_to_order_by(&mut self, schema: &Schema, query: &Query, value: &Expr) -> Result<usize> {
        let name = value.name();
        let is_name = value.as_column().is_some();
        let mut named = (0..self.shown).filter(|&at| is_name && self.outputs[at].0 == name);
        match (named.next(), named.next()) {
            (Some(at), None) => return Ok(at),
            (Some(_), Some(_)) => invalid!("cannot order by {name:?}: the result has two columns of that name"),
            (None, _) => {}
        }
        let is_it = |other: &Expr| other.form() == value.form();
        let place = match &query.columns {
            Some(listed) => listed.iter().position(is_it),
            None => query.groups.iter().position(|group| matches!(group, Group::Value(other) if is_it(other))),
        };
        match place {
            Some(place) => Ok(place),
            None if self.demand.listed.is_some() && (!is_name || schema.column(&name).is_ok()) => {
                self.list(schema, [value.clone()])?;
                Ok(self.outputs.len() - 1)
            }
            None if query.edge.is_some() && (!is_name || schema.column(&name).is_ok()) => {
                self.show_of_row(schema, value)?;
                Ok(self.outputs.len() - 1)
            }
            None => invalid!("cannot order by {name:?}: the result's columns are {:?}", self.names()),
        }
    }

    /// Adds the output of an expression. `place` gives each of its columns a place among the keys or listed ones.
    fn show(&mut self, schema: &Schema, value: &Expr, place: impl Fn(&mut Self, Typed) -> usize) -> Result<()> {
        let typed = schema.bind_expr(value)?;
        let output = if typed.bounds.is_wide() {
            let [high, low] = typed.halves().map(|half| place(self, half));
            Output::Halves { high, low, scale: typed.of.scale() }
        } else {
            let of = schema.shown_type(value, typed.of);
            Output::Column(place(self, typed), of)
        };
        self.outputs.push((value.name(), output));
        Ok(())
    }

    fn list(&mut self, schema: &Schema, values: impl IntoIterator<Item = Expr>) -> Result<()> {
        self.demand.listed.get_or_insert_default();
        let place = |bound: &mut Self, typed: Typed| {
            let listed = bound.demand.listed.get_or_insert_default();
            listed.push(typed.expression);
            listed.len() - 1
        };
        values.into_iter().try_for_each(|value| self.show(schema, &value, place))
    }

    fn place_key(&mut self, key: GroupKey, of: ColumnType) -> usize {
        let place = place_in(&mut self.demand.keys, key, GroupKey::eq);
        self.key_types.resize(self.demand.keys.len(), of);
        place
    }

    fn aggregate(&mut self, schema: &Schema, query: &Query) -> Result<()> {
        if query.metrics.len() > limits::METRICS || query.groups.len() > limits::COLUMNS {
            invalid!("a query has at most {} metrics and {} groups", limits::METRICS, limits::COLUMNS);
        }
        let place_value = |bound: &mut Self, typed: Typed| bound.place_key(key_of(schema, &typed), typed.of);
        for group in &query.groups {
            match group {
                Group::Value(value) => self.show(schema, value, place_value)?,
                Group::Bucket { grain, zone, name } => {
                    schema.require_time("a bucket")?;
                    let key =
                        GroupKey { value: schema.time.into(), buckets: Some(Buckets::new(*grain, zone.as_deref())?) };
                    let output = Output::Column(self.place_key(key, ColumnType::Timestamp), ColumnType::Timestamp);
                    self.outputs.push((name.as_ref().unwrap_or(&schema.def().time).clone(), output));
                }
            }
        }
        self.groups = self.demand.keys.len();
        for metric in &query.metrics {
            if let Function::Row(_) = metric.function {
                invalid!("{metric} is for a rollup to keep; a query asks for such rows with latest_by or earliest_by");
            }
            if metric.function.follows_series() {
                self.add_series(schema, metric)?;
                continue;
            }
            let BoundMetric { states, reading, counted, sums_ones } = schema.bind_metric(metric)?;
            let place = |state| Ok(place_in(&mut self.demand.needs, schema.bind_state(state)?, Need::is_same_as));
            let needs = states.iter().map(place).collect::<Result<Vec<_>>>()?;
            let output = match counted {
                Some(value) => Output::Distinct(place_value(self, value), needs.first().copied()),
                None if sums_ones => Output::SumOfOnes(needs[0]),
                None if let Some(of) = picked_type(schema, metric) => Output::Picked(needs[0], of),
                None => Output::Metric(needs, reading),
            };
            self.outputs.push((metric.name(), output));
        }
        Ok(())
    }

    /// Binds a query for the latest or earliest row of each key.
    fn rows_by(&mut self, schema: &Schema, keys: &[Expr], listed: &[Expr]) -> Result<()> {
        schema.require_time("the latest or earliest row")?;
        if keys.len().max(listed.len()) > limits::COLUMNS {
            invalid!("a query has at most {} keys, and as many columns", limits::COLUMNS);
        }
        for key in keys {
            self.show(schema, key, |bound, typed| bound.place_key(key_of(schema, &typed), typed.of))?;
        }
        self.outputs.clear();
        self.groups = self.demand.keys.len();
        listed.iter().try_for_each(|value| self.show_of_row(schema, value))
    }

    fn show_of_row(&mut self, schema: &Schema, value: &Expr) -> Result<()> {
        let mut typed = schema.bind_expr(value)?;
        let key = key_of(schema, &typed);
        typed.of = schema.shown_type(value, typed.of);
        let output = match self.demand.keys.iter().position(|other| *other == key) {
            Some(place) => Output::Column(place, typed.of),
            None if typed.expression == schema.time => Output::Metric(vec![0], Reading::Value),
            // Which other rows it is computed for depends on how they are stored.
            None if typed.bounds.fallible || typed.bounds.is_wide() => {
                invalid!(
                    "{value} can fail or pass 18 digits, so it cannot be had of the latest rows; select its columns"
                )
            }
            None => Output::Field(place_in(&mut self.fields, typed, |one, other| {
                one.expression == other.expression && one.of == other.of
            })),
        };
        self.outputs.push((value.name(), output));
        Ok(())
    }

    /// Like a listing, it does without the rows that have expired, unless a rollup keeps them for it.
    fn need_rows(&mut self, schema: &Schema, edge: Edge) {
        let fields = self.fields.iter().map(|field| field.expression.clone());
        self.demand.needs.push(Need::of(State::Row(edge), [schema.time.into()].into_iter().chain(fields).collect()));
        let unrouted = Demand { routing: Routing::Cheapest, ..self.demand.clone() };
        self.demand.in_full |=
            (0..schema.rollups().count()).any(|place| checks::admit(schema, place, &unrouted).is_ok());
    }

    fn widen(&mut self, schema: &Schema) {
        let own = self
            .demand
            .keys
            .iter()
            .filter_map(|key| key.buckets.as_ref().or_else(|| buckets_in(schema, &key.value)))
            .max_by_key(|buckets| buckets.typical_micros());
        let usable = (0..schema.derived.len()).filter(|&place| checks::admit(schema, place, &self.demand).is_ok());
        let theirs = usable.filter_map(|place| schema.derived[place].timing().buckets());
        if let Some(buckets) = own.or_else(|| theirs.min_by_key(|buckets| buckets.typical_micros())) {
            self.times = buckets.floor(self.times.start)..buckets.ceil(self.times.end);
        }
    }
}
