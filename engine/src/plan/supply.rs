//! How a rollup's rows feed the states of a query.

use furldb_codecs::expression::{Operation, Scalar, Typed};
use furldb_codecs::filter::Predicate;
use furldb_codecs::number::{MOST_DIGITS, Operator};
use furldb_codecs::{ColumnType, Expression};
use furldb_merge::fold::{Feed, StateFeed};
use furldb_merge::{State, Trace};

use super::times::TimeUse;
use crate::catalog::{Derived, HeldState, Need, RollupPart, Schema, SidecarId};

/// What exact sums are worked out in, whatever their scale.
const UNITS: ColumnType = ColumnType::Decimal { precision: MOST_DIGITS, scale: 0 };

/// How a rollup feeds one state.
pub(super) struct Supply {
    /// `None` if dimensions feed it, which every part has.
    pub part: Option<SidecarId>,
    pub feed: StateFeed,
}

/// A rollup that is asked for states.
#[derive(Clone, Copy)]
pub(super) struct Supplier<'a> {
    pub schema: &'a Schema,
    pub rollup: &'a Derived,
}

/// The parts of `wanted` that rows which passed `given` must still be tested for; `None` if `given` lost some.
pub(super) fn remainder(wanted: &Predicate, given: &Predicate) -> Option<Predicate> {
    if *given == Predicate::TRUE {
        return Some(wanted.clone());
    }
    wanted
        .implies(given)
        .then(|| Predicate::all(wanted.conjuncts().iter().filter(|part| !given.implies(part)).cloned()))
}

/// `value` in the rows that pass `rows`, and NULL in the others, on which it cannot fail.
fn only_where(rows: Predicate, value: Typed) -> Option<Typed> {
    let null = Typed::any(Expression::constant(None), value.of);
    if rows == Predicate::TRUE { Some(value) } else { Typed::case(vec![(rows, value)], null).ok() }
}

/// The sum of `count` times the value `each`. That of floats overflows to infinity, as it does when they are added.
fn repeated(each: Typed, count: Typed) -> Option<Typed> {
    let times = |factor| Typed::call(Operation::Arithmetic(Operator::Multiply), vec![each.clone(), factor]).ok();
    let product = times(count)?;
    if product.of != ColumnType::Float64 {
        return Some(product);
    }
    let infinite = times(Typed::literal(&f64::INFINITY.into()).ok()?)?;
    Typed::call(Operation::Coalesce, vec![Typed::any(product.expression.or_null(), product.of), infinite]).ok()
}

/// The inputs that give `need` from a state which holds more: an end of a trace, or some fields of a row.
fn taken_from(held: &HeldState, need: &Need) -> Option<Vec<Expression>> {
    let columns = |first: usize| Vec::from_iter(held.columns[first..first + 2].iter().map(|&column| column.into()));
    match (held.need.state, need.state) {
        (State::Trace(_), State::First(_)) if held.need.inputs == need.inputs => Some(columns(Trace::FIRST)),
        (State::Trace(_), State::Last(_)) if held.need.inputs == need.inputs => Some(columns(Trace::LAST)),
        (State::TiedRows(kept), State::Row(wanted)) if kept == wanted => {
            let mut places = Vec::new();
            for field in &need.inputs[1..] {
                let place = held.need.inputs[1..].iter().position(|kept| kept == field)?;
                places.extend((place as u16).to_le_bytes());
            }
            Some([columns(0), vec![Typed::literal(&places.into()).ok()?.expression]].concat())
        }
        _ => None,
    }
}

impl Supplier<'_> {
    pub fn supply(self, need: &Need) -> Option<Supply> {
        let parts = || self.rollup.as_rollup().into_iter().flat_map(|rollup| rollup.parts());
        let from_part = |part: RollupPart, feed: Feed, filter: Predicate| Supply {
            part: Some(part.id),
            feed: StateFeed { state: need.state, feed, filter },
        };
        let as_held = |part: RollupPart| {
            let (held, rows) = self.held(part, need.state, &need.inputs, need.value.as_ref(), &need.filter)?;
            Some(from_part(part, held.stored(), rows))
        };
        let as_total = |part: RollupPart| {
            let (State::Sum(of), Some(value)) = (need.state, &need.value) else { return None };
            let total = self.total(part, value, of, &need.filter)?;
            let columns =
                if of == ColumnType::Float64 { vec![total] } else { total.halves().into_iter().rev().collect() };
            Some(from_part(part, Feed::States(columns.into_iter().map(|it| it.expression).collect()), Predicate::TRUE))
        };
        let as_part_of_another = |part: RollupPart| {
            let feed_of = |held: &HeldState| {
                let inputs = taken_from(held, need)?;
                let rows = self.own_predicate(&remainder(&need.filter, &held.need.filter)?)?;
                Some(from_part(part, Feed::States(inputs), held.rows_where(rows)))
            };
            part.states.iter().find_map(feed_of)
        };
        let best_held = parts().filter_map(as_held).min_by_key(|supply| self.may_cut_buckets(&supply.feed.filter));
        best_held
            .or_else(|| parts().find_map(as_part_of_another))
            .or_else(|| self.by_dimensions(need))
            .or_else(|| parts().find_map(as_total))
    }

    /// A state for which each row counts once, however many events it stands for.
    fn by_dimensions(self, need: &Need) -> Option<Supply> {
        let inputs = need.inputs.iter().map(|input| self.own_value(input)).collect::<Option<_>>()?;
        let feed = StateFeed { state: need.state, feed: Feed::Rows(inputs), filter: self.own_predicate(&need.filter)? };
        need.state.ignores_repeats().then_some(Supply { part: None, feed })
    }

    /// A value from the rollup's own columns, if it is the same for all events of a row.
    fn own_value(self, value: &Expression) -> Option<Expression> {
        let own = self.rollup.own_value(value);
        let mut times = TimeUse::of(self.schema.time);
        times.add_value(&own);
        (times.suits(self.rollup.timing()) && own.find_column(&|column| self.lacks(column)).is_none()).then_some(own)
    }

    fn own_predicate(self, predicate: &Predicate) -> Option<Predicate> {
        let own = self.rollup.own_predicate(predicate);
        let mut times = TimeUse::of(self.schema.time);
        times.add_predicate(&own);
        (times.suits(self.rollup.timing()) && own.find_column(&|column| self.lacks(column)).is_none()).then_some(own)
    }

    fn lacks(self, column: furldb_codecs::ColumnId) -> bool {
        column != self.schema.time && !self.rollup.has_column(column)
    }

    /// The state of `part` that is this one, and those of its rows that stand for the events which pass `filter`.
    fn held<'p>(
        self,
        part: RollupPart<'p>,
        state: State,
        inputs: &[Expression],
        value: Option<&Expression>,
        filter: &Predicate,
    ) -> Option<(&'p HeldState, Predicate)> {
        let is_it = |held: &&HeldState| match (held.need.state, state) {
            // A cast that changes no code changes no sum.
            (State::Sum(_), State::Sum(_)) => held.need.value.as_ref() == value,
            (own, wanted) => own == wanted && held.need.inputs == inputs,
        };
        let usable = part.states.iter().filter(is_it).filter_map(|held| {
            let rows = self.own_predicate(&remainder(filter, &held.need.filter)?)?;
            Some((held, held.rows_where(rows)))
        });
        usable.min_by_key(|(_, rows)| self.may_cut_buckets(rows))
    }

    /// Whether testing the rollup's rows for this may leave some of its buckets to raw rows.
    fn may_cut_buckets(self, rows: &Predicate) -> bool {
        let mut times = TimeUse::of(self.schema.time);
        times.add_predicate(rows);
        times.may_cut(self.rollup.timing())
    }

    /// How many of the events of a row of `part` pass `filter`; NULL for none.
    fn count(self, part: RollupPart, filter: &Predicate) -> Option<Typed> {
        let (held, rows) = self.held(part, State::Count, &[], None, filter)?;
        only_where(rows, Typed::column(held.columns[0], ColumnType::Int64, true))
    }

    /// The sum of `value`, whose type is `of`, over those events of a row of `part` that pass `filter`. An exact one is
    /// in [`UNITS`].
    fn total(self, part: RollupPart, value: &Expression, of: ColumnType, filter: &Predicate) -> Option<Typed> {
        let total_of = if of == ColumnType::Float64 { of } else { UNITS };
        let null = Typed::any(Expression::constant(None), total_of);
        if value.as_literal() == Some(&Scalar::Null) {
            return Some(null);
        }
        if let Some((held, rows)) = self.held(part, State::Sum(of), &[], Some(value), filter) {
            return only_where(rows, held.sum());
        }
        if let (Some(own), Some(count)) = (self.own_value(value), self.count(part, filter)) {
            let has_events = Predicate::not_null(count.expression.clone());
            let each = Typed::any(own, if of == ColumnType::UInt64 { of } else { total_of }).cast(total_of).ok()?;
            return only_where(has_events, repeated(each, count)?);
        }
        // Every row stands for some event, so with no filter a zero needs no count.
        let is_zero = |value: &Expression| {
            value.as_literal() == Some(&Scalar::Code(0)) && of != ColumnType::UInt64 && *filter == Predicate::TRUE
        };
        let zero = Typed::any(Expression::constant(Some(0)), total_of);
        let or_zero = |total: Typed| Typed::call(Operation::Coalesce, vec![total, zero.clone()]).ok();
        let case = match value {
            Expression::Case(case) => case,
            Expression::Call(call)
                if call.function == Operation::Coalesce.into()
                    && let [first, second] = &call.arguments[..]
                    && is_zero(&second.expression) =>
            {
                return or_zero(self.total(part, &first.expression, of, filter)?);
            }
            _ => return is_zero(value).then_some(zero),
        };
        let by_dimensions = case
            .branches
            .iter()
            .map(|branch| Some((self.own_predicate(&branch.when)?, self.total(part, &branch.then, of, filter)?)));
        if let Some(branches) = by_dimensions.collect::<Option<Vec<_>>>() {
            return Typed::case(branches, self.total(part, &case.otherwise, of, filter)?).ok();
        }
        // `CASE WHEN c THEN x ELSE 0 END`, where a filtered sum or count has x.
        match &case.branches[..] {
            [branch] if is_zero(&case.otherwise) && self.schema.is_never_null(&branch.then) => {
                or_zero(self.total(part, &branch.then, of, &branch.when)?)
            }
            _ => None,
        }
    }
}
