//! Takes metrics apart into the states that they read.

use furldb_codecs::expression::{Operation, Typed};
use furldb_codecs::filter::Predicate;
use furldb_codecs::sketch::{BloomFilter, BloomSet, Histogram, Hll, Rank};
use furldb_codecs::value::Place;
use furldb_codecs::{ColumnId, ColumnType, Expression, Value};
use furldb_merge::fold::{Feed, StateFeed};
use furldb_merge::{Edge, Measure, Reading, State};

use super::{Schema, bind_filter};
use crate::define::expr::{Branch, Expr, Form, lit, when};
use crate::define::metric::{BloomReading, Function, HllImage};
use crate::define::{Filter, Metric};
use crate::error::{Result, invalid};

/// A state, with the names of what feeds it.
#[derive(Clone)]
pub(crate) struct StateDef {
    pub state: State,
    pub input: Option<Expr>,
    /// What a pair is compared by, the bounds of a histogram, or the fields of a row.
    pub others: Vec<Expr>,
    pub filter: Option<Filter>,
}

/// A state, with the columns and rows that feed it.
#[derive(Clone, Debug)]
pub(crate) struct Need {
    pub state: State,
    /// As [`Feed::Rows`] has them.
    pub inputs: Vec<Expression>,
    /// What it is a state of. A count has none.
    pub value: Option<Expression>,
    /// The same as it was written, for messages.
    pub input: Option<Expr>,
    /// A count of a column's values is a count of rows whose filter says that the column is not null.
    pub filter: Predicate,
}

/// A metric, taken apart.
pub(crate) struct BoundMetric {
    pub states: Vec<StateDef>,
    /// How to read it from them.
    pub reading: Reading,
    /// For an exact distinct count, what it counts. That is read from groups, and has a state only if it has a filter.
    pub counted: Option<Typed>,
    /// Whether it is a sum that is kept as a count, and so must be NULL where there are no rows at all.
    pub sums_ones: bool,
}

/// Whether an expression is NULL, and does not fail, in a row that is null in all columns that are `absent`.
fn is_null_without(value: &Expression, absent: &impl Fn(ColumnId) -> bool) -> bool {
    match value {
        Expression::Column(column) => absent(*column),
        Expression::Call(call) if call.is_strict() => {
            let arguments = call.arguments.iter().map(|argument| &argument.expression);
            let (nulls, others): (Vec<_>, Vec<_>) = arguments.partition(|argument| is_null_without(argument, absent));
            !nulls.is_empty() && !others.into_iter().any(Expression::can_fail)
        }
        _ => false,
    }
}

/// The same metric, with the condition of a `CASE` as its filter where that gives the same: `f(CASE WHEN c THEN x END)` is
/// `f(x) FILTER (WHERE c)`. Says whether it was `sum(CASE WHEN c THEN 1 ELSE 0 END)`, which has become a count.
fn with_case_as_filter(metric: &Metric) -> (Metric, bool) {
    let Some(Form::Case(branches, otherwise)) = metric.input.as_ref().map(Expr::form) else {
        return (metric.clone(), false);
    };
    // What is counted is a key, which a rollup can serve as it stands. With a filter it would need a count too.
    // A row that a filter refuses is still a sample of its series, and a NULL is not.
    let must_stay = metric.function == Function::CountDistinct || metric.function.follows_series();
    let ([Branch { when, then }], false) = (&branches[..], must_stay) else {
        return (metric.clone(), false);
    };
    let is_plain_sum = metric.function == Function::Sum && metric.filter.is_none();
    match (then.form(), otherwise.form()) {
        (_, Form::Literal(Value::Null)) => {
            (Metric { input: Some(then.clone()), ..metric.clone() }.filter(when.clone()), false)
        }
        (Form::Literal(Value::Int64(1)), Form::Literal(Value::Int64(0))) if is_plain_sum => {
            (Metric::count().filter(when.clone()), true)
        }
        (Form::Literal(Value::Int64(0)), Form::Literal(Value::Int64(1))) if is_plain_sum => {
            (Metric::count().filter(!when.clone().is_true()), true)
        }
        _ => (metric.clone(), false),
    }
}

impl Need {
    /// A state of `inputs` in every row.
    pub fn of(state: State, inputs: Vec<Expression>) -> Self {
        Self { state, value: inputs.last().cloned(), inputs, input: None, filter: Predicate::TRUE }
    }

    /// The edge of time that alone decides it, if one does. Its first column is then a time that it has seen.
    pub fn edge(&self, time: ColumnId) -> Option<Edge> {
        let is_time = |value: &Expression| *value.as_bucket().map_or(value, |(times, _)| times) == time;
        match self.state {
            State::Row(edge) => Some(edge),
            State::First(_) => Some(Edge::Earliest),
            State::Last(_) => Some(Edge::Latest),
            State::Min(_) if is_time(&self.inputs[0]) => Some(Edge::Earliest),
            State::Max(_) if is_time(&self.inputs[0]) => Some(Edge::Latest),
            _ => None,
        }
    }

    /// What decides whether it fails on a row that passes its filter.
    pub fn fallible_value(&self) -> Option<Expression> {
        match (self.state, &self.inputs[..]) {
            (State::ArgMin(..) | State::ArgMax(..), [first, second]) => {
                Expression::failing_by(first.mark().into_iter().chain(second.mark()).collect())
            }
            _ => self.value.clone(),
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.state == other.state && self.inputs == other.inputs && self.filter.is_equivalent_to(&other.filter)
    }

    /// Whether no row feeds it that is null in all columns that are `absent`.
    pub fn is_empty_without(&self, absent: &impl Fn(ColumnId) -> bool) -> bool {
        fn needs_one(predicate: &Predicate, absent: &impl Fn(ColumnId) -> bool) -> bool {
            match predicate {
                Predicate::All(parts) => parts.iter().any(|part| needs_one(part, absent)),
                Predicate::Any(parts) => parts.iter().all(|part| needs_one(part, absent)),
                Predicate::Test(tested, test) => is_null_without(tested, absent) && !test.nulls,
            }
        }
        let has_no_value = self.value.as_ref().is_some_and(|value| is_null_without(value, absent));
        (has_no_value && !self.filter.can_fail()) || needs_one(&self.filter, absent)
    }

    /// How events feed it.
    pub fn feed_from_rows(&self) -> StateFeed {
        StateFeed { state: self.state, feed: Feed::Rows(self.inputs.clone()), filter: self.filter.clone() }
    }
}

impl Schema {
    pub fn bind_state(&self, def: &StateDef) -> Result<Need> {
        let filter = self.bind_filter(def.filter.as_ref())?;
        let others =
            def.others.iter().map(|other| Ok(self.bind_expr(other)?.expression)).collect::<Result<Vec<_>>>()?;
        if let State::Row(_) | State::TiedRows(_) = def.state {
            let inputs = [vec![self.time.into()], others].concat();
            return Ok(Need { state: def.state, inputs, value: None, input: None, filter });
        }
        if others.len() != usize::from(matches!(def.state, State::ArgMin(..) | State::ArgMax(..) | State::Histogram(_)))
        {
            invalid!("{:?} has the wrong number of inputs", def.state);
        }
        let Some(value) = def.input.as_ref().map(|input| self.bind_expr(input)).transpose()? else {
            if def.state != State::Count {
                invalid!("{:?} needs a column", def.state);
            }
            return Ok(Need { state: def.state, inputs: Vec::new(), value: None, input: None, filter });
        };
        let halves = || value.halves().map(|half| half.expression);
        let inputs = match def.state {
            State::Count if value.bounds.nullable || value.bounds.fallible => {
                let has_value = def.input.clone().map(Expr::is_not_null);
                let filter = Predicate::all([filter, self.bind_filter(has_value.as_ref())?]);
                return Ok(Need { state: def.state, inputs: Vec::new(), value: None, input: None, filter });
            }
            State::Count => return Ok(Need { state: def.state, inputs: Vec::new(), value: None, input: None, filter }),
            State::First(_) | State::Last(_) | State::Trace(_) => vec![self.time.into(), value.expression.clone()],
            State::ArgMin(..) | State::ArgMax(..) => [others, vec![value.expression.clone()]].concat(),
            State::Histogram(_) => [vec![value.expression.clone()], others].concat(),
            State::WideMin(_) | State::WideMax(_) => halves().into(),
            State::Sum(_) if value.bounds.is_wide() => halves().into_iter().rev().collect(),
            _ => vec![value.expression.clone()],
        };
        Ok(Need { state: def.state, inputs, value: Some(value.expression), input: def.input.clone(), filter })
    }

    /// The input of a metric in a form that its states can take.
    fn input_of(&self, metric: &Metric) -> Result<Option<(Expr, Typed)>> {
        use Function::*;
        let Some(input) = metric.input.clone() else { return Ok(None) };
        let typed = self.bind_expr(&input)?;
        let input = match metric.function {
            Count | Sum | Avg | Min | Max | AnyValue | DecimalSum => return Ok(Some((input, typed))),
            Variance { .. } | Quantile(_) | PercentileCont(_) | Histogram(_) | TimeWeightedAvg
                if typed.bounds.is_wide() =>
            {
                input.cast(ColumnType::Float64)
            }
            _ if typed.bounds.is_wide() => Expr::call(Operation::FitBits(64), [input]),
            _ => return Ok(Some((input, typed))),
        };
        Ok(Some((input.clone(), self.bind_expr(&input)?)))
    }

    /// What the rows of an `arg_min` or `arg_max` are compared by, and its type.
    fn compared_by(&self, metric: &Metric) -> Result<(Expr, ColumnType)> {
        let [by] = &metric.others[..] else { invalid!("{metric} needs one thing to compare rows by") };
        let typed = self.bind_operand(by)?;
        if typed.of == ColumnType::Json {
            invalid!("{metric} cannot compare JSON; give it the text of a path, or a cast of that");
        }
        let narrow = if typed.bounds.is_wide() { Expr::call(Operation::FitBits(64), [by.clone()]) } else { by.clone() };
        Ok((narrow, typed.of))
    }

    pub fn bind_metric(&self, metric: &Metric) -> Result<BoundMetric> {
        let (metric, sums_ones) = &with_case_as_filter(metric);
        let (input, typed) = self.input_of(metric)?.unzip();
        let of = typed.as_ref().map_or(ColumnType::Int64, |typed| typed.of);
        let is_wide = typed.as_ref().is_some_and(|typed| typed.bounds.is_wide());
        let needs_number = metric.function.follows_series()
            || matches!(
                metric.function,
                Function::Sum
                    | Function::Avg
                    | Function::Variance { .. }
                    | Function::Quantile(_)
                    | Function::PercentileCont(_)
                    | Function::Histogram(_)
            );
        if needs_number && !of.is_number() {
            invalid!("{metric} needs numbers, and its input has type {of}");
        }
        let takes_json = matches!(
            metric.function,
            Function::Count
                | Function::CountDistinct
                | Function::First
                | Function::Last
                | Function::ArgMin
                | Function::ArgMax
                | Function::AnyValue
        );
        if of == ColumnType::Json && !takes_json {
            invalid!("{metric} does not take JSON; give it the text of a path, or a cast of that");
        }
        if metric.function.follows_series() || matches!(metric.function, Function::First | Function::Last) {
            self.require_time(metric)?;
        }
        let mut others = Vec::new();
        let (states, reading) = match &metric.function {
            Function::CountDistinct if metric.filter.is_none() => (vec![], Reading::Value),
            Function::Count | Function::CountDistinct => (vec![State::Count], Reading::Value),
            Function::Sum => (vec![State::Sum(of)], Reading::Value),
            Function::DecimalSum if matches!(of, ColumnType::Int64 | ColumnType::UInt64) => {
                (vec![State::Sum(of)], Reading::Decimal)
            }
            Function::DecimalSum => invalid!("{metric} needs integers, and its input has type {of}"),
            Function::Avg => (vec![State::Sum(of), State::Count], Reading::Mean),
            Function::Min | Function::AnyValue if is_wide => (vec![State::WideMin(of.scale())], Reading::Value),
            Function::Max if is_wide => (vec![State::WideMax(of.scale())], Reading::Value),
            Function::Min | Function::AnyValue => (vec![State::Min(of)], Reading::Value),
            Function::Max => (vec![State::Max(of)], Reading::Value),
            Function::First => (vec![State::First(of)], Reading::Value),
            Function::Last => (vec![State::Last(of)], Reading::Value),
            &Function::Variance { sample, root } => (vec![State::Moments(of)], Reading::Variance { sample, root }),
            Function::ArgMin | Function::ArgMax => {
                let (by, by_type) = self.compared_by(metric)?;
                let is_time = by.as_column() == Some(&self.def().time);
                others.extend((!is_time).then_some(by));
                let state = match metric.function {
                    Function::ArgMin if is_time => State::First(of),
                    Function::ArgMin => State::ArgMin(by_type, of),
                    _ if is_time => State::Last(of),
                    _ => State::ArgMax(by_type, of),
                };
                (vec![state], Reading::Value)
            }
            Function::Histogram(bounds) => {
                Histogram::new(bounds)?;
                others.push(lit(Vec::from_iter(bounds.iter().flat_map(|bound| bound.to_le_bytes()))));
                (vec![State::Histogram(of)], Reading::Value)
            }
            Function::Increase | Function::Rate => (vec![State::Trace(Measure::Increase(of))], Reading::Value),
            // The count tells which groups have rows.
            Function::TimeWeightedAvg => (vec![State::Trace(Measure::Area(of)), State::Count], Reading::Mean),
            &Function::Row(edge) => {
                others
                    .extend(metric.others.iter().filter(|other| other.as_column() != Some(&self.def().time)).cloned());
                (vec![State::TiedRows(edge)], Reading::Value)
            }
            Function::Mode => (vec![State::Values(of)], Reading::Rank(Rank::Mode)),
            Function::Quantile(share) | Function::PercentileCont(share) | Function::PercentileDisc(share)
                if !(0.0..=1.0).contains(share) =>
            {
                invalid!("{metric}: a quantile is from 0 to 1")
            }
            &Function::PercentileCont(share) => (vec![State::Values(of)], Reading::Between(share)),
            &Function::PercentileDisc(share) => (vec![State::Values(of)], Reading::Rank(Rank::Share(share))),
            &Function::Quantile(quantile) => (vec![State::Quantiles(of)], Reading::Quantile(quantile)),
            &Function::Hll { precision, image } => {
                let images = input.as_ref().and_then(|input| self.hll_precision_of(input));
                let bits = precision.or(images).unwrap_or(Hll::DEFAULT_PRECISION);
                let most = images.unwrap_or(*Hll::PRECISIONS.end());
                if !Hll::PRECISIONS.contains(&bits) || bits > most {
                    invalid!("{metric}: the precision is from {} to {most}", Hll::PRECISIONS.start());
                }
                let state = if images.is_some() { State::HllUnion(bits) } else { State::Hll(of, bits) };
                let reading = match image {
                    HllImage::None => Reading::Value,
                    HllImage::DataSketches => Reading::Image,
                    HllImage::Lossless => Reading::LosslessImage,
                };
                (vec![state], reading)
            }
            Function::Bloom { capacity, rate, reading } => {
                BloomSet::new(*capacity, *rate)?;
                let reading = match reading {
                    BloomReading::Bytes => Reading::Value,
                    BloomReading::Fill => Reading::Fill,
                    BloomReading::MightContain(value) => Reading::MightContain(bloom_hash(of, value)?),
                };
                (vec![State::Bloom(of, *capacity, *rate)], reading)
            }
        };
        let mut counted = typed.clone().filter(|_| metric.function == Function::CountDistinct);
        // All rows are grouped by what is counted, so it must not fail on those that the filter refuses.
        if let (Some(value), Some(input), Some(filter)) = (&mut counted, &input, &metric.filter)
            && value.bounds.fallible
        {
            *value = self.bind_expr(&when(filter.clone(), input.clone()).end())?;
        }
        // The sum of a mean fails wherever a count of its values would.
        let counts_rows = reading == Reading::Mean && typed.is_some_and(|typed| !typed.bounds.nullable);
        let def = |state| {
            let mut def =
                StateDef { state, input: input.clone(), others: others.clone(), filter: metric.filter.clone() };
            if state == State::Count && (counts_rows || metric.function.follows_series()) {
                def.input = None;
            }
            if metric.function.follows_series() {
                def.filter = None;
            }
            def
        };
        Ok(BoundMetric { states: states.into_iter().map(def).collect(), reading, counted, sums_ones: *sums_ones })
    }
}

/// The hash to look for `value` by in the [bloom metric](Metric::bloom) of a column of type `of`, to which it is first
/// cast. `None` if no value of that type equals it.
pub fn bloom_hash(of: ColumnType, value: &Value) -> Result<Option<u64>> {
    Ok(match value {
        Value::Null => None,
        _ if of.is_text() => Some(BloomFilter::hash(&bind_filter::text(of, value)?)),
        _ => match bind_filter::place(of, value)? {
            Place::At(code) => Some(BloomFilter::hash(&of.canonical_bytes(code))),
            Place::Below | Place::After(_) => None,
        },
    })
}
