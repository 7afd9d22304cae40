//! Metrics, worked out from all the rows of a group at once.
//!
//! A sketch is expected to be, bit for bit, one that was given the group's values one by one.

use std::borrow::Cow;
use std::rc::Rc;

use furldb::sketch::{BloomFilter, BloomSet, Hll, Quantiles, Sketch};
use furldb::{ColumnType, Metric, Value};

use crate::condition::{Condition, Scope};
use crate::failure::{Failed, Outcome, Risk};
use crate::field::{Field, IMAGE_PRECISION, Row, time_of};
use crate::values::{canonical, compare, float, hashed_bytes, is_same, is_wide, units};

/// Small enough for groups to outgrow.
const BLOOM_SIZE: (u64, f64) = (30, 0.02);

const HISTOGRAM_BOUNDS: [f64; 4] = [-10.0, 0.0, 2.5, 1e6];

#[derive(Clone, Debug)]
pub enum Function {
    Count,
    CountValues,
    CountDistinct,
    Sum,
    Avg,
    Min,
    Max,
    First,
    Last,
    Variance {
        sample: bool,
        root: bool,
    },
    Quantile(f64),
    /// By a column.
    Arg {
        by: Rc<Field>,
        is_max: bool,
    },
    AnyValue,
    PercentileCont(f64),
    PercentileDisc(f64),
    Mode,
    Histogram,
    Hll {
        precision: u8,
        image: bool,
    },
    Bloom,
    BloomFill,
    MightContain(Value),
}

#[derive(Clone, Debug)]
pub struct Measure {
    pub function: Function,
    pub field: Rc<Field>,
    pub filter: Option<Condition>,
}

/// One cell of an answer.
#[derive(Clone, Debug)]
pub enum Expected {
    Exactly(Value),
    /// A float that depends on the order of additions.
    Between(f64, f64),
    /// A float whose working overflows in some orders.
    AnyFloat,
    /// A sum that does not fit its type, which fails the query.
    Overflow,
    /// A sum of decimals whose working may pass 38 digits, which would fail the query.
    NearOverflow(Value),
}

impl Expected {
    pub fn accepts(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Exactly(expected) | Self::NearOverflow(expected), _) => is_same(expected, value),
            (Self::Between(low, high), Value::Float64(value)) => low <= value && value <= high,
            (Self::AnyFloat, Value::Float64(_)) => true,
            _ => false,
        }
    }
}

fn exactly(value: impl Into<Value>) -> Expected {
    Expected::Exactly(canonical(value.into()))
}

/// The sum of `values` over `divisor`.
fn float_sum(values: &[f64], divisor: f64) -> Expected {
    let size: f64 = values.iter().filter(|value| value.is_finite()).map(|value| value.abs()).sum();
    let sum = values.iter().sum::<f64>() / divisor;
    let error = values.len() as f64 * 2.0 * f64::EPSILON * size / divisor + f64::MIN_POSITIVE;
    match () {
        () if size > f64::MAX / 2.0 => Expected::AnyFloat,
        () if !sum.is_finite() => exactly(sum),
        () => Expected::Between(sum - error, sum + error),
    }
}

fn decimal_sum(terms: &[i128], scale: u8) -> Expected {
    let sum = Value::Decimal { units: terms.iter().fold(0, |sum, &term| term.wrapping_add(sum)), scale };
    match () {
        () if terms.iter().map(|&term| term as f64).sum::<f64>().abs() > 1.001e38 => Expected::Overflow,
        () if terms.iter().map(|&term| term.abs() as f64).sum::<f64>() > 0.999e38 => Expected::NearOverflow(sum),
        () => exactly(sum),
    }
}

fn variance(values: &[f64], sample: bool, root: bool) -> Expected {
    let (count, size) = (values.len() as f64, values.iter().fold(0.0, |size, value| value.abs().max(size)));
    let offsets = || values.iter().map(|value| value - values[0]);
    let mean = offsets().sum::<f64>() / count;
    let variance = offsets().map(|offset| (offset - mean).powi(2)).sum::<f64>() / (count - f64::from(u8::from(sample)));
    // A running mean is off by some units in its last place; summing squares would be off by those of its square.
    let slip = 4.0 * count.sqrt() * f64::EPSILON * size;
    let error = 1e-9 * variance + slip * (slip + 2.0 * variance.sqrt()) + 1e-300;
    let (low, high) = ((variance - error).max(0.0), variance + error);
    match () {
        () if sample && values.len() == 1 => exactly(Value::Null),
        () if values.iter().any(|value| !value.is_finite()) => exactly(f64::NAN),
        () if size > 1e140 => Expected::AnyFloat,
        () if root => Expected::Between(low.sqrt(), high.sqrt()),
        () => Expected::Between(low, high),
    }
}

fn quantile(values: &[f64], quantile: f64) -> f64 {
    let (mut sketch, mut sorted) = (Quantiles::new(), values.to_vec());
    sketch.add_all(values);
    sorted.sort_by(f64::total_cmp);
    let (estimate, truth) =
        (sketch.quantile(quantile).unwrap(), sorted[((quantile * values.len() as f64).ceil() as usize).max(1) - 1]);
    let is_near = estimate.total_cmp(&truth).is_eq() || (estimate - truth).abs() <= 0.01 * truth.abs();
    assert!(is_near, "quantile {quantile} is {truth}, and the sketch says {estimate}");
    estimate
}

impl Measure {
    pub fn random(scope: &Scope) -> Self {
        let (dice, field) = (scope.dice, scope.field());
        let precisions: &[u8] = if field.def.hll_precision.is_some() { &[5, IMAGE_PRECISION] } else { &[4, 7, 14] };
        let share = dice.pick(&[0.0, 0.3, 0.5, 1.0]);
        let by = dice
            .pick_if_any(scope.fields)
            .filter(|by| !by.is_json() && by.formula.is_none() && by.def.hll_precision.is_none());
        let function = match dice.below(if field.of.is_number() { 22 } else { 11 }) {
            6 | 7 if let Some(by) = by.clone().filter(|_| dice.one_in(2)) => {
                Function::Arg { by, is_max: dice.one_in(2) }
            }
            4 if dice.one_in(3) && !field.is_json() => Function::AnyValue,
            5 | 8 if !scope.is_stored && !field.is_json() && dice.one_in(2) => {
                dice.pick(&[Function::Mode, Function::PercentileDisc(share)])
            }
            20 if !field.is_computed_decimal() => Function::Histogram,
            21 if !scope.is_stored => Function::PercentileCont(share),
            0 | 1 => Function::Count,
            2 => Function::CountValues,
            3 if !scope.is_stored => Function::CountDistinct,
            6 => Function::First,
            7 => Function::Last,
            _ if field.is_json() => Function::CountValues,
            3 | 4 => Function::Min,
            5 => Function::Max,
            8 | 9 => Function::Hll { precision: dice.pick(precisions), image: false },
            10 => Function::Bloom,
            11..14 => Function::Sum,
            14..16 => Function::Avg,
            16..18 => Function::Variance { sample: true, root: false },
            _ => Function::Quantile(0.5),
        };
        Self { function, field, filter: dice.maybe(4, || scope.condition()) }.sibling(scope)
    }

    /// A metric that is read from the same state.
    pub fn sibling(&self, scope: &Scope) -> Self {
        let dice = scope.dice;
        let function = match self.function {
            // The mean of a formula that is never NULL counts all rows, which does not show whether it fails.
            Function::Avg if self.field.formula.is_some() => dice.pick(&[Function::Avg, Function::Sum]),
            Function::Avg => dice.pick(&[Function::Avg, Function::Avg, Function::Sum, Function::CountValues]),
            Function::Variance { .. } => Function::Variance { sample: dice.one_in(2), root: dice.one_in(2) },
            Function::Quantile(_) => Function::Quantile(dice.pick(&[0.0, 0.25, 0.5, 0.99, 1.0])),
            Function::Hll { precision, .. } => Function::Hll { precision, image: dice.one_in(3) },
            Function::Bloom | Function::BloomFill | Function::MightContain(_) => {
                let probe = Function::MightContain(match dice.pick_if_any(scope.rows) {
                    Some(row) if !is_wide(&self.field.value_or_null(&row)) => self.field.value_or_null(&row),
                    _ => Value::Null,
                });
                dice.pick(&[Function::Bloom, Function::BloomFill, probe])
            }
            ref other => other.clone(),
        };
        Self { function, field: self.field.respelled(), ..self.clone() }
    }

    /// Whether the model knows the order of its values for certain.
    pub fn can_order(&self) -> bool {
        match self.function {
            Function::First | Function::Last | Function::Arg { .. } => !self.field.is_json(),
            Function::PercentileCont(_) | Function::Histogram => false,
            Function::Sum => self.field.of != ColumnType::Float64,
            Function::Quantile(_) => !self.field.is_computed_decimal(),
            Function::Avg | Function::Variance { .. } | Function::Bloom | Function::Hll { image: true, .. } => false,
            _ => true,
        }
    }

    pub fn fields(&self) -> Vec<Rc<Field>> {
        let own = (!matches!(self.function, Function::Count)).then(|| self.field.clone());
        let by = if let Function::Arg { by, .. } = &self.function { Some(by.clone()) } else { None };
        self.filter.iter().flat_map(Condition::fields).chain(own).chain(by).collect()
    }

    pub fn metric(&self) -> Metric {
        let column = self.field.expr();
        let metric = match self.function {
            Function::Count => Metric::count(),
            Function::CountValues => Metric::count_values(column),
            Function::CountDistinct => Metric::count_distinct(column),
            Function::Sum => Metric::sum(column),
            Function::Avg => Metric::avg(column),
            Function::Min => Metric::min(column),
            Function::Max => Metric::max(column),
            Function::First => Metric::first(column),
            Function::Last => Metric::last(column),
            Function::Variance { sample: true, root: false } => Metric::variance(column),
            Function::Variance { sample: true, root: true } => Metric::stddev(column),
            Function::Variance { sample: false, root: false } => Metric::variance_pop(column),
            Function::Variance { sample: false, root: true } => Metric::stddev_pop(column),
            Function::Quantile(quantile) => Metric::quantile(column, quantile),
            Function::Hll { precision, image: false } => Metric::approx_distinct(column).precision(precision),
            Function::Hll { precision, image: true } => Metric::hll_image(column).precision(precision),
            Function::Arg { ref by, is_max: true } => Metric::arg_max(column, by.expr()),
            Function::Arg { ref by, is_max: false } => Metric::arg_min(column, by.expr()),
            Function::AnyValue => Metric::any_value(column),
            Function::PercentileCont(share) => Metric::percentile_cont(column, share),
            Function::PercentileDisc(share) => Metric::percentile_disc(column, share),
            Function::Mode => Metric::mode(column),
            Function::Histogram => Metric::histogram(column, HISTOGRAM_BOUNDS),
            Function::Bloom => Metric::bloom(column),
            Function::BloomFill => Metric::bloom_fill(column),
            Function::MightContain(ref value) => Metric::might_contain(column, value.clone()),
        };
        let metric = metric.bloom_size(BLOOM_SIZE.0, BLOOM_SIZE.1);
        self.filter.iter().fold(metric, |metric, condition| metric.filter(condition.filter()))
    }

    /// What a row gives it: NULL if nothing, and for a count any value.
    pub fn input<'a>(&self, row: &'a Row, risk: &Risk) -> Outcome<Cow<'a, Value>> {
        use Function::*;
        let takes_wide = matches!(
            self.function,
            CountValues
                | Sum
                | Avg
                | Min
                | Max
                | Variance { .. }
                | Quantile(_)
                | AnyValue
                | PercentileCont(_)
                | Histogram
        );
        let value = || match self.function {
            Count => Ok(Cow::Borrowed(&row[0])),
            _ => self
                .field
                .value(row, risk)
                .and_then(|value| if is_wide(&value) && !takes_wide { Err(Failed) } else { Ok(value) }),
        };
        match self.filter.as_ref().map_or(Ok(true), |filter| filter.is(true, row, risk)) {
            Ok(true) => value(),
            Err(failed) if value().is_ok_and(|value| *value != Value::Null) => Err(failed),
            // A row that has no value to give does not count, whatever the filter says.
            _ => Ok(Cow::Owned(Value::Null)),
        }
    }

    pub fn over(&self, rows: &[&Row], risk: &Risk) -> Expected {
        let inputs: Vec<_> = rows.iter().map(|row| risk.need(self.input(row, risk))).collect();
        let timed = rows.iter().zip(&inputs).filter_map(|(row, input)| Some((time_of(row), input.as_deref()?)));
        let timed: Vec<_> = timed.filter(|(_, value)| !matches!(value, Value::Null)).collect();
        let by_time =
            |left: &&(i64, &Value), right: &&(i64, &Value)| left.0.cmp(&right.0).then(compare(left.1, right.1));
        let (values, count) = (|| timed.iter().map(|&(_, value)| value), timed.len());
        let floats = || values().map(float).collect::<Vec<_>>();
        let distinct = || {
            let mut distinct: Vec<_> = values().map(hashed_bytes).collect();
            distinct.sort_unstable();
            distinct.dedup();
            distinct
        };
        let bloom = || {
            let (mut set, mut stored) = (BloomSet::new(BLOOM_SIZE.0, BLOOM_SIZE.1).unwrap(), Vec::new());
            distinct().iter().for_each(|bytes| set.add(BloomFilter::hash(bytes)));
            set.store(&mut stored);
            (set.fill(), stored)
        };
        let sorted = || {
            let mut sorted: Vec<_> = values().collect();
            sorted.sort_by(|left, right| compare(left, right));
            sorted
        };
        match (&self.function, self.field.of) {
            (Function::Count | Function::CountValues, _) => exactly(count as i64),
            (Function::CountDistinct, _) => exactly(distinct().len() as i64),
            (Function::Hll { image: false, .. }, _) if count == 0 => exactly(0),
            (Function::MightContain(value), _) if count == 0 || *value == Value::Null => exactly(false),
            _ if count == 0 => exactly(Value::Null),
            (Function::Sum, ColumnType::Float64) => float_sum(&floats(), 1.0),
            (Function::Sum, ColumnType::Decimal { scale, .. }) => {
                decimal_sum(&Vec::from_iter(values().map(units)), scale)
            }
            (Function::Sum, ColumnType::UInt64) => {
                u64::try_from(values().map(units).sum::<i128>()).map_or(Expected::Overflow, exactly)
            }
            (Function::Sum, _) => i64::try_from(values().map(units).sum::<i128>()).map_or(Expected::Overflow, exactly),
            (Function::Avg, ColumnType::Float64) => float_sum(&floats(), count as f64),
            (Function::Avg, of) => match decimal_sum(&Vec::from_iter(values().map(units)), of.scale()) {
                Expected::Exactly(sum) => float_sum(&[float(&sum)], count as f64),
                _ => {
                    risk.allow();
                    float_sum(&floats(), count as f64)
                }
            },
            (Function::Arg { by, is_max }, _) => {
                let pairs = rows
                    .iter()
                    .zip(&inputs)
                    .filter_map(|(row, input)| Some((by.value_or_null(row), input.as_deref()?)));
                let pairs = pairs.filter(|(by, value)| *by != Value::Null && **value != Value::Null);
                let order = |left: &(Value, &Value), right: &(Value, &Value)| {
                    compare(&left.0, &right.0).then(compare(left.1, right.1))
                };
                let best = if *is_max { pairs.max_by(order) } else { pairs.min_by(order) };
                exactly(best.map(|(_, value)| value.clone()))
            }
            (&Function::PercentileDisc(share), _) => {
                exactly(sorted()[((share * count as f64).ceil() as usize).max(1) - 1].clone())
            }
            (&Function::PercentileCont(share), _) => {
                let place = share * (count - 1) as f64;
                let [before, after] = [place.floor(), place.ceil()].map(|place| float(sorted()[place as usize]));
                let terms = [before, if place.fract() > 0.0 { place.fract() * (after - before) } else { 0.0 }];
                float_sum(&terms, 1.0)
            }
            (Function::Mode, _) => {
                let sorted = sorted();
                let runs = sorted.chunk_by(|left, right| compare(left, right).is_eq());
                exactly(runs.rev().max_by_key(|run| run.len()).map(|run| run[0].clone()))
            }
            (Function::Histogram, _) => {
                let place =
                    |value: f64| HISTOGRAM_BOUNDS.iter().filter(|&&bound| value >= bound || value.is_nan()).count();
                let places: Vec<_> = floats().into_iter().map(place).collect();
                let counts = (0..=HISTOGRAM_BOUNDS.len()).map(|at| places.iter().filter(|&&place| place == at).count());
                exactly(format!("{:?}", Vec::from_iter(counts)))
            }
            (Function::Min | Function::AnyValue, _) => {
                exactly(values().min_by(|left, right| compare(left, right)).cloned())
            }
            (Function::Max, _) => exactly(values().max_by(|left, right| compare(left, right)).cloned()),
            (Function::First, _) => exactly(timed.iter().min_by(by_time).map(|(_, value)| (*value).clone())),
            (Function::Last, _) => exactly(timed.iter().max_by(by_time).map(|(_, value)| (*value).clone())),
            (&Function::Variance { sample, root }, _) => variance(&floats(), sample, root),
            (&Function::Quantile(wanted), _) if self.can_order() => exactly(quantile(&floats(), wanted)),
            (&Function::Quantile(wanted), _) => float_sum(&[quantile(&floats(), wanted)], 1.0),
            (&Function::Hll { precision, image }, _) => {
                let mut sketch = Hll::new(precision);
                for bytes in distinct() {
                    match self.field.def.hll_precision {
                        Some(_) => sketch.union_image(&bytes).unwrap(),
                        None => sketch.add(Hll::coupon(&bytes)),
                    }
                }
                if image { exactly(sketch.to_image()) } else { exactly(sketch.estimate().round() as i64) }
            }
            (Function::Bloom, _) => exactly(bloom().1),
            (Function::BloomFill, _) => exactly(bloom().0),
            (Function::MightContain(value), _) => {
                let maybe = BloomSet::probe(&bloom().1, BloomFilter::hash(&hashed_bytes(value))).unwrap();
                exactly(maybe || values().any(|held| is_same(held, value)))
            }
        }
    }
}
