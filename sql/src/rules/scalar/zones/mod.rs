//! Makes a value from `AT TIME ZONE` what it is in PostgreSQL, where it meets another time.
//!
//! By itself it is an instant that is shown in its zone, which lets the engine make its buckets and filters.

mod origin;

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, Projection, RecursiveQuery, Union, Values, cast};
use datafusion::optimizer::AnalyzerRule;
use furldb::Part;

use self::origin::{Origin, at_time_zone, origin_of, shown_as};
use super::align::{Purpose, meetings};
use super::operators::text_literal;
use super::{replace, rewrite_keeping_names, type_of};
use crate::error::refuse;
use crate::functions::{TIMEZONE, operator_of, part_of_call};
use crate::value::types::{Kind, READING, instant_in, zone_of};

/// It runs once subqueries are joins, and before anything else casts to nanoseconds.
#[derive(Debug)]
pub(crate) struct MeetZones {
    /// The type of the session's instants.
    session: DataType,
}

impl AnalyzerRule for MeetZones {
    fn name(&self) -> &str {
        "furl_meet_zones"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        if has_zones(&plan)? { self.rewrite(plan) } else { Ok(plan) }
    }
}

/// A timestamp or a date that meets others.
struct Time<'a> {
    value: &'a mut Expr,
    /// Its type, if it is an instant.
    shown_as: Option<DataType>,
    origin: Option<Origin>,
}

impl<'a> Time<'a> {
    fn of(value: &'a mut Expr, inputs: &[&LogicalPlan]) -> Option<Self> {
        let is_time = matches!(Kind::of(&type_of(value, &merge_schema(inputs))), Kind::Timestamp | Kind::Date);
        is_time.then(|| Self { shown_as: shown_as(value, inputs), origin: origin_of(value, inputs), value })
    }

    fn all(values: impl IntoIterator<Item = &'a mut Expr>, inputs: &[&LogicalPlan]) -> Vec<Self> {
        values.into_iter().filter_map(|value| Self::of(value, inputs)).collect()
    }

    fn is_like(&self, other: &Self) -> bool {
        self.origin == other.origin && self.shown_as == other.shown_as
    }

    fn cast(&mut self, to: &DataType) {
        replace(self.value, |value| cast(value, to.clone()));
        self.shown_as = zone_of(to).map(instant_in);
        self.origin = None;
    }

    /// Makes it the instant at which the clocks of another zone show what its own do.
    fn move_to(&mut self, to: &DataType) {
        if self.shown_as.as_ref().is_some_and(|own| own != to) {
            self.cast(&READING);
        }
        self.cast(to);
    }
}

impl MeetZones {
    pub fn in_session(zone: &str) -> Self {
        Self { session: instant_in(zone) }
    }

    /// The same for a plan that goes to the engine without being analysed.
    pub fn applied_to<'a>(&self, plan: &'a LogicalPlan) -> Result<Cow<'a, LogicalPlan>> {
        Ok(if has_zones(plan)? { Cow::Owned(self.rewrite(plan.clone())?) } else { Cow::Borrowed(plan) })
    }

    fn rewrite(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(|plan| self.node(plan).map(Transformed::yes))?.data)
    }

    fn node(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let inputs: Vec<_> = plan.inputs().into_iter().cloned().collect();
        let inputs = Vec::from_iter(&inputs);
        let rewritten = rewrite_keeping_names(plan, |expr| {
            expr.transform_up(|mut expr| self.operands(&mut expr, &inputs).map(|()| Transformed::yes(expr)))
        })?;
        let mut plan = rewritten.data;
        match &mut plan {
            LogicalPlan::Union(union) => self.unite(union)?,
            LogicalPlan::Values(values) => check_columns(values)?,
            LogicalPlan::RecursiveQuery(query) => check_first_part(query)?,
            LogicalPlan::Join(join) => {
                for (left, right) in &mut join.on {
                    let sides = [Time::of(left, &[&join.left]), Time::of(right, &[&join.right])];
                    self.compare(sides.into_iter().flatten().collect());
                }
            }
            _ => {}
        }
        plan.recompute_schema()
    }

    fn operands(&self, expr: &mut Expr, inputs: &[&LogicalPlan]) -> Result<()> {
        if let Some((time, zone)) = at_time_zone(expr)
            && origin_of(time, inputs) == Some(Origin::Reading)
            && shown_as(time, inputs) != Some(instant_in(zone))
        {
            refuse!(
                "a time from AT TIME ZONE cannot be put in {zone} as well; name one zone, or cast it to TIMESTAMP first"
            );
        }
        if let Expr::ScalarFunction(call) = expr {
            if operator_of(call.name()) == Some(Operator::Minus) {
                self.subtract(Time::all(&mut call.args, inputs));
            } else if part_of_call(call) == Some(Part::Epoch) || call.name() == TIMEZONE.name {
                self.convert(Time::all(&mut call.args, inputs));
            }
        }
        for (purpose, values) in meetings(expr) {
            match purpose {
                Purpose::Comparison => self.compare(Time::all(values, inputs)),
                Purpose::Choice => self.choose(Time::all(values, inputs)),
            }
        }
        Ok(())
    }

    /// Choices that are all from one zone stay in it.
    fn choose(&self, times: Vec<Time>) {
        if !times.iter().all(|time| time.is_like(&times[0])) {
            self.convert(times);
        }
    }

    fn compare(&self, mut times: Vec<Time>) {
        if times.iter().all(|time| time.origin == Some(Origin::Reading) && time.is_like(&times[0])) {
            return;
        }
        let varying: Vec<_> = times.iter().filter(|time| time.value.any_column_refs()).collect();
        let [Time { origin: Some(Origin::Reading), shown_as: Some(zone), .. }] = varying[..] else {
            return self.convert(times);
        };
        // The constants go to the zone of the column, so that the engine can still test that.
        let zone = zone.clone();
        for constant in times.iter_mut().filter(|time| time.shown_as.is_some() && !time.value.any_column_refs()) {
            if constant.origin == Some(Origin::Instant) {
                constant.cast(&self.session);
            }
            constant.move_to(&zone);
        }
    }

    fn subtract(&self, mut times: Vec<Time>) {
        let [left, right] = &mut times[..] else { return };
        self.read_again(left, right);
        self.read_again(right, left);
        self.convert(times);
    }

    /// A text literal has been given the type of the `other` operand, and so its zone, which PostgreSQL does not have.
    fn read_again(&self, time: &mut Time, other: &Time) {
        if let Expr::Cast(typed) = &*time.value
            && text_literal(&typed.expr).is_some()
            && other.origin.is_some()
            && time.shown_as == other.shown_as
            && time.shown_as.as_ref() != Some(&self.session)
        {
            *time.value = (*typed.expr).clone();
            time.cast(if other.origin == Some(Origin::Reading) { &READING } else { &self.session });
        }
    }

    /// Brings times to the type that they have together in PostgreSQL, if any is from `AT TIME ZONE`.
    fn convert(&self, mut times: Vec<Time>) {
        if times.iter().all(|time| time.origin.is_none()) {
            return;
        }
        let plain = times.iter().filter(|time| time.origin.is_none()).find_map(|time| time.shown_as.clone());
        let has_instant = times.iter().any(|time| time.origin == Some(Origin::Instant));
        let instant = plain.or_else(|| has_instant.then(|| self.session.clone()));
        for time in &mut times {
            match (time.origin, &instant) {
                // Even in its own zone: of the two instants that show one reading, that is the later.
                (Some(Origin::Reading), Some(instant)) => {
                    time.cast(&READING);
                    time.cast(instant);
                }
                (Some(Origin::Reading), None) => time.cast(&READING),
                (origin, Some(instant)) if origin.is_some() || time.shown_as.is_none() => time.cast(instant),
                _ => {}
            }
        }
    }

    fn unite(&self, union: &mut Union) -> Result<()> {
        let columns = |input: &LogicalPlan| input.schema().iter().map(Expr::from).collect::<Vec<_>>();
        let mut lists: Vec<_> = union.inputs.iter().map(|input| columns(input)).collect();
        for at in 0..union.schema.fields().len() {
            let choices = lists.iter_mut().zip(&union.inputs);
            self.choose(choices.filter_map(|(list, input)| Time::of(&mut list[at], &[input])).collect());
        }
        for (list, input) in lists.into_iter().zip(&mut union.inputs) {
            if list != columns(input) {
                let named = list.into_iter().zip(input.schema().iter());
                let named = named.map(|(expr, (table, field))| expr.alias_qualified(table.cloned(), field.name()));
                *input = Arc::new(LogicalPlan::Projection(Projection::try_new(named.collect(), input.clone())?));
            }
        }
        let fields = union.schema.iter().enumerate().map(|(at, (table, field))| {
            let mut types = union.inputs.iter().map(|input| input.schema().field(at).data_type());
            let of = types.find(|of| Kind::of(of) == Kind::Timestamp).unwrap_or(field.data_type());
            (table.cloned(), Arc::new((**field).clone().with_data_type(of.clone())))
        });
        union.schema = Arc::new(DFSchema::new_with_metadata(fields.collect(), union.schema.metadata().clone())?);
        Ok(())
    }
}

/// DataFusion has cast each column of `VALUES` to one zone, in a way that cannot be told from `AT TIME ZONE`.
fn check_columns(values: &Values) -> Result<()> {
    for at in 0..values.schema.fields().len() {
        let origins: Vec<_> = values.values.iter().filter_map(|row| origin_of(&row[at], &[])).collect();
        if origins.iter().any(|origin| *origin != origins[0]) {
            refuse!("a column of VALUES cannot mix times of several zones; cast each to TIMESTAMP or TIMESTAMPTZ");
        }
    }
    Ok(())
}

/// The step of a recursive query was planned with the types that its first part had then, so those must not change.
fn check_first_part(query: &RecursiveQuery) -> Result<()> {
    for (planned, first) in query.schema.fields().iter().zip(query.static_term.schema().iter()) {
        let has_changed = zone_of(planned.data_type()) != zone_of(first.1.data_type());
        let is_in_nanos = matches!(planned.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _));
        if has_changed || (is_in_nanos && origin_of(&first.into(), &[&query.static_term]).is_some()) {
            refuse!(
                "a recursive query cannot start with a time from AT TIME ZONE; cast it to TIMESTAMP or TIMESTAMPTZ"
            );
        }
    }
    Ok(())
}

fn has_zones(plan: &LogicalPlan) -> Result<bool> {
    let find = |expr: &Expr| {
        let is_found = expr.exists(|expr| Ok(at_time_zone(expr).is_some()))?;
        Ok(if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    Ok(plan.apply_with_subqueries(|node| node.apply_expressions(find))? == TreeNodeRecursion::Stop)
}

/// A plan in which `AT TIME ZONE` gives an instant whatever that meets, as in the views that version 0.1.0 stored.
pub(crate) fn with_plain_instants(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plain = |expr: Expr| {
        Ok(match at_time_zone(&expr) {
            Some((time, zone)) => Transformed::yes(cast(time.clone(), instant_in(zone))),
            None => Transformed::no(expr),
        })
    };
    let node =
        |plan| rewrite_keeping_names(plan, |expr| expr.transform_up(plain))?.map_data(LogicalPlan::recompute_schema);
    if has_zones(&plan)? { Ok(plan.transform_up(node)?.data) } else { Ok(plan) }
}
