//! The rollup that would spare a query its raw rows.

use std::time::Duration;

use furldb_codecs::calendar::{Buckets, Grain};
use furldb_codecs::expression::Operation;
use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{ColumnType, Expression, ScanPlan};

use super::Query;
use super::bind::Bound;
use super::builder::Group;
use crate::catalog::Schema;
use crate::define::expr::Form;
use crate::define::filter::{Node, Test};
use crate::define::metric::Function;
use crate::define::sql::Sql;
use crate::define::{Expr, Filter, Metric, Rollup};
use crate::error::Result;
use crate::plan::{Routing, Suggestion, checks};
use crate::storage::manifest::TableState;

/// A filter on something with no more values than this makes it a dimension, so that the rollup serves other filters too.
const FEW_VALUES: f64 = 1_000.0;
/// A rollup is suggested if it is expected to have one row for this many, or this few in any case.
const ROWS_PER_GROUP: f64 = 2.0;
const FEW_ROWS: f64 = 10_000.0;
/// The grains that are tried after the query's own, coarsest first.
const GRAINS: [Grain; 4] = [Grain::Day, Grain::HOUR, Grain::Every(Duration::from_secs(15 * 60)), Grain::MINUTE];

struct Design<'a> {
    table: &'a TableState,
    dimensions: Vec<Expr>,
    /// The buckets that the rollup's must fit in.
    steps: Vec<Buckets>,
    /// The times at which the query's range starts and ends.
    cuts: Vec<i64>,
    filters: Vec<Filter>,
}

/// `None` for a listing, where a rollup that can serve is there already, and where none would save much. `taken` are the
/// names that it must not have.
pub(super) fn suggest(table: &TableState, query: &Query, bound: &Bound, taken: &[&str]) -> Result<Option<Suggestion>> {
    let schema = &table.schema;
    let mut demand = bound.demand.clone();
    demand.routing = Routing::Cheapest;
    let can_serve = |schema: &Schema, place: usize| {
        schema.derived[place].as_rollup().is_some() && checks::admit(schema, place, &demand).is_ok()
    };
    if schema.def().is_lookup()
        || demand.listed.is_some()
        || query.edge.is_some()
        || (0..schema.derived.len()).any(|place| can_serve(schema, place))
    {
        return Ok(None);
    }
    let mut design = Design { table, dimensions: Vec::new(), steps: Vec::new(), cuts: Vec::new(), filters: Vec::new() };
    design.cuts.extend(Spans::range(bound.times.start, bound.times.end).cuts());
    for group in &query.groups {
        match group {
            Group::Value(value) => design.keep_apart(value)?,
            Group::Bucket { grain, zone, .. } => design.steps.push(Buckets::new(*grain, zone.as_deref())?),
        }
    }
    let (counted, metrics): (Vec<_>, Vec<_>) =
        query.metrics.iter().partition(|metric| metric.function == Function::CountDistinct);
    counted.iter().flat_map(|metric| &metric.input).try_for_each(|value| design.keep_apart(value))?;
    query.filter.iter().flat_map(Filter::conjuncts).try_for_each(|condition| design.allow(condition))?;

    let names =
        (1..).map(
            |copy| if copy == 1 { format!("{}_rollup", query.table) } else { format!("{}_rollup_{copy}", query.table) },
        );
    let name = names.into_iter().find(|name| !taken.contains(&name.as_str())).unwrap_or_default();
    let passed = counted.iter().filter_map(|metric| Some(Metric::count().filter(metric.filter.clone()?)));
    let rollup = design.rollup(name, metrics.into_iter().cloned().chain(passed))?;
    // What it would be is checked as a real one is, so that no suggestion is refused or goes unused.
    let Ok(with_it) = Schema::revise(Some(schema), schema.def().clone().rollup(rollup.clone())) else {
        return Ok(None);
    };
    let place = with_it.derived.iter().position(|derived| derived.name() == rollup.name);
    let rows = design.rows(&rollup)?;
    let saves_much = rows <= (design.raw_rows() / ROWS_PER_GROUP).max(FEW_ROWS);
    let is_good = saves_much && place.is_some_and(|place| can_serve(&with_it, place));
    Ok(is_good.then(|| Suggestion {
        statement: statement(Sql::cautious(schema.def()), &rollup),
        rollup,
        rows: rows.ceil() as u64,
    }))
}

fn statement(sql: Sql, rollup: &Rollup) -> String {
    let mut columns = sql.keys(rollup);
    let named = |metric: &Metric| format!("{} AS {}", sql.metric(metric), (sql.identifier)(&metric.name()));
    columns.extend(rollup.metrics.iter().map(named));
    format!(
        "CREATE MATERIALIZED VIEW {} AS SELECT {} {};",
        (sql.identifier)(&rollup.name),
        columns.join(", "),
        sql.from(rollup)
    )
}

/// The one thing that all tests of a filter are about, if there is one.
fn sole_tested(filter: &Filter) -> Option<&Expr> {
    match filter.node() {
        Node::Test(tested, _) => Some(tested),
        Node::Not(inner) | Node::IsTrue(inner) => sole_tested(inner),
        Node::Join { parts, .. } => parts.iter().map(sole_tested).reduce(|one, other| one.filter(|_| one == other))?,
        Node::TooDeep => None,
    }
}

/// Whether a filter asks for values above or below a constant.
fn has_bound(filter: &Filter) -> bool {
    match filter.node() {
        Node::Test(_, test) => matches!(test, Test::Above { .. } | Test::Below { .. }),
        Node::Not(inner) | Node::IsTrue(inner) => has_bound(inner),
        Node::Join { parts, .. } => parts.iter().any(has_bound),
        Node::TooDeep => false,
    }
}

impl Design<'_> {
    fn raw_rows(&self) -> f64 {
        self.table.raw().iter().map(|entry| entry.live_rows() as f64).sum()
    }

    /// Takes the buckets of a value that comes of the time alone, and says whether it is one.
    fn takes_steps(&mut self, value: &Expression) -> bool {
        let time = self.table.schema.time;
        let mut steps = Vec::new();
        let is_of_time =
            value.find_column(&|column| column != time).is_none() && value.list_time_steps(time, &mut steps);
        self.steps.extend(steps.into_iter().filter(|_| is_of_time));
        is_of_time
    }

    fn keep_apart(&mut self, value: &Expr) -> Result<()> {
        let value = value.unnamed();
        if !self.takes_steps(&self.table.schema.bind_expr(&value)?.expression) && !self.dimensions.contains(&value) {
            self.dimensions.push(value);
        }
        Ok(())
    }

    /// Makes it serve a query that has this condition.
    fn allow(&mut self, condition: &Filter) -> Result<()> {
        let schema = &self.table.schema;
        let predicate = schema.bind_filter(Some(condition))?;
        if let Some(times) = predicate.as_codes_of(schema.time) {
            self.cuts.extend(times.cuts());
            return Ok(());
        }
        let is_comparison = |tested: &&Expr| matches!(tested.form(), Form::Call(Operation::Compare, _));
        if let Some(tested) = sole_tested(condition).filter(|tested| !is_comparison(tested)) {
            // A range of times moves with the clock, so a rollup that had it as its filter would serve only once.
            let is_range_of_times = schema.bind_expr(tested)?.of == ColumnType::Timestamp && has_bound(condition);
            if is_range_of_times || self.dimensions.contains(tested) || self.values_of(tested)? <= FEW_VALUES {
                return self.keep_apart(tested);
            }
        }
        self.filters.push(condition.clone());
        Ok(())
    }

    /// The buckets that all the query's fit in, and if possible its range too.
    fn buckets(&self) -> Result<Buckets> {
        let finest = self.steps.iter().min_by_key(|steps| steps.typical_micros());
        let mut candidates = Vec::from_iter(finest.cloned());
        for grain in GRAINS {
            candidates.push(Buckets::new(grain, None)?);
        }
        let (first, last) = self.table.times.unwrap_or_default();
        let fits_steps = |own: &Buckets| {
            let whole = own.floor(first)..own.next(last);
            self.steps.iter().all(|steps| own.nested_in(Some(steps), whole.clone()) == [whole.clone()])
        };
        candidates.retain(fits_steps);
        // A range that starts at any moment leaves raw rows at its ends whatever the grain, and an hour keeps those few.
        let fits_range = |own: &&Buckets| self.cuts.iter().all(|&cut| own.floor(cut) == cut);
        let hour = Buckets::new(Grain::HOUR, None)?;
        let is_short = |own: &&Buckets| own.typical_micros() <= hour.typical_micros();
        let mut long = candidates.iter().filter(|own| own.typical_micros() >= hour.typical_micros());
        let chosen = long.find(fits_range).or(candidates.iter().find(is_short));
        Ok(chosen.or(finest).cloned().unwrap_or(hour))
    }

    fn rollup(&self, name: String, metrics: impl Iterator<Item = Metric>) -> Result<Rollup> {
        let buckets = self.buckets()?;
        let mut names = vec![self.table.schema.def().time.clone()];
        let mut fresh = |wanted: String| {
            let copies = (1..).map(|copy| if copy == 1 { wanted.clone() } else { format!("{wanted}_{copy}") });
            let name = copies.into_iter().find(|name| !names.contains(name)).unwrap_or_default();
            names.push(name.clone());
            name
        };
        let mut dimensions = self.dimensions.clone();
        dimensions.sort_by_key(|dimension| dimension.as_column().is_none());
        let named = |dimension: Expr| match dimension.as_column() {
            Some(column) => dimension.clone().named(fresh(column.into())),
            None => dimension.named(fresh("dimension".into())),
        };
        let mut rollup =
            Rollup::new(name).by(dimensions.into_iter().map(named).collect::<Vec<_>>()).every(buckets.grain());
        rollup.zone = buckets.zone().map(Into::into);
        rollup.filter = self.filters.iter().cloned().reduce(Filter::and);
        for metric in metrics.chain([Metric::count()]).map(|metric| metric.essence()) {
            if !rollup.metrics.iter().any(|known| known.essence() == metric) {
                let is_plain = metric.input.as_ref().is_none_or(|input| input.as_column().is_some());
                let name = fresh(if is_plain { metric.name() } else { metric.function.name().into() });
                rollup.metrics.push(metric.named(name));
            }
        }
        Ok(rollup)
    }

    /// A guess at the different values of an expression, from the footer of the largest segment.
    fn values_of(&self, value: &Expr) -> Result<f64> {
        if let Form::Call(Operation::Bucket(grain), arguments) = value.form()
            && let [time, zone] = &arguments[..]
        {
            let buckets = self.values_of(time)? / Buckets::new(*grain, None)?.typical_micros() as f64;
            return Ok(buckets.ceil() * self.values_of(zone)?);
        }
        let Some(largest) = self.table.raw().iter().max_by_key(|entry| entry.size.rows) else { return Ok(1.0) };
        let expression = self.table.schema.bind_expr(value)?.expression;
        let rows = largest.rows()?;
        let count = |codes: Option<(i64, i64)>| codes.map_or(1.0, |(min, max)| max.abs_diff(min) as f64 + 1.0);
        let mut columns = Vec::new();
        expression.list_columns(&mut columns);
        let of_columns: f64 =
            columns.iter().map(|&column| count(rows.segment.stats(column).and_then(|it| it.bounds()))).product();
        // A text is worked out for each string of its dictionary, which takes long where those are many.
        if rows
            .segment
            .columns()
            .any(|column| columns.contains(&column.id()) && column.strings().0 as f64 > 100.0 * FEW_VALUES)
        {
            return Ok(of_columns);
        }
        let mut scan = ScanPlan::new(rows, &Predicate::TRUE, false)?;
        let place = scan.output(&expression)?;
        Ok(of_columns.min(count(scan.bounds(place).narrow_codes())))
    }

    /// A guess at the rows of the rollup. It takes the dimensions to be independent, and the filter to pass every row.
    fn rows(&self, rollup: &Rollup) -> Result<f64> {
        let buckets = Buckets::new(rollup.grain.unwrap_or(Grain::Day), rollup.zone.as_deref())?;
        let (first, last) = self.table.times.unwrap_or_default();
        let mut groups =
            (buckets.next(last).abs_diff(buckets.floor(first)) as f64 / buckets.typical_micros() as f64).round();
        for dimension in &self.dimensions {
            groups *= self.values_of(dimension)?;
        }
        // So many of the groups get a row, if each row goes to any of them.
        Ok(-groups * (-self.raw_rows() / groups).exp_m1())
    }
}
