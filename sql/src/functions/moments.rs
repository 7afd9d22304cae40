//! Variances, covariances and regressions. All are read from one state, which sums the squares of distances from the
//! mean. DataFusion's regressions sum plain squares, which cancel for values such as times.

use std::collections::BTreeSet;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility};
use datafusion::scalar::ScalarValue;
use furldb::sketch::Sketch;

use super::canonical;
use super::exact::{Folded, whole};
use super::folder::{Folder, Folding, Targets, state_fields};
use crate::error::refuse;

/// A function's names, its number of arguments, and its value for at least one row. Of two arguments, `y` is the first.
type Statistic = (&'static [&'static str], usize, fn(&Moments) -> Option<f64>);

const STATISTICS: [Statistic; 16] = [
    (&["var", "var_samp", "var_sample", "variance"], 1, |of| of.per_sample(of.x.squares)),
    (&["var_pop", "var_population"], 1, |of| Some(of.x.squares / of.count)),
    (&["stddev", "stddev_samp"], 1, |of| of.per_sample(of.x.squares).map(f64::sqrt)),
    (&["stddev_pop"], 1, |of| Some((of.x.squares / of.count).sqrt())),
    (&["covar_samp", "covar"], 2, |of| of.per_sample(of.products)),
    (&["covar_pop"], 2, |of| Some(of.products / of.count)),
    (&["corr"], 2, Moments::correlation),
    (&[COUNT], 2, |of| Some(of.count)),
    (&["regr_avgx"], 2, |of| Some(of.x.sum / of.count)),
    (&["regr_avgy"], 2, |of| Some(of.y.sum / of.count)),
    (&["regr_sxx"], 2, |of| Some(of.x.squares)),
    (&["regr_syy"], 2, |of| Some(of.y.squares)),
    (&["regr_sxy"], 2, |of| Some(of.products)),
    (&["regr_slope"], 2, Moments::slope),
    (&["regr_intercept"], 2, |of| Some((of.y.sum - of.x.sum * of.slope()?) / of.count)),
    (&["regr_r2"], 2, |of| of.slope().map(|_| of.correlation().map_or(1.0, |r| r * r))),
];

/// The one whose result is an integer.
const COUNT: &str = "regr_count";

pub(super) fn all() -> impl Iterator<Item = AggregateUDF> {
    STATISTICS.iter().enumerate().map(|(place, (names, ..))| {
        let aliases = names[1..].iter().map(ToString::to_string).collect();
        Function { place, aliases, signature: Signature::user_defined(Volatility::Immutable) }.into()
    })
}

#[derive(Clone, Copy, Default)]
struct Axis {
    sum: f64,
    /// Unlike `sum / count`, this is exact for a constant, whose variance is then exactly 0.
    mean: f64,
    squares: f64,
}

impl Axis {
    /// An infinite value has no distance from the mean, which makes the squares NaN.
    fn of(value: f64) -> Self {
        Self { sum: value, mean: value, squares: value * 0.0 }
    }

    /// Takes in rows that are `share` of the two together. Gives how far their mean was from this one.
    #[inline]
    fn merge(&mut self, other: Self, share: f64, weight: f64) -> f64 {
        let gap = other.mean - self.mean;
        self.sum += other.sum;
        self.mean += gap * share;
        self.squares += other.squares + gap * gap * weight;
        gap
    }
}

#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    x: Axis,
    y: Axis,
    products: f64,
}

impl Moments {
    #[inline]
    fn merge(&mut self, other: Self) {
        if self.count == 0.0 {
            *self = other;
            return;
        }
        let share = other.count / (self.count + other.count);
        let weight = self.count * share;
        let gaps = self.x.merge(other.x, share, weight) * self.y.merge(other.y, share, weight);
        self.products += other.products + gaps * weight;
        self.count += other.count;
    }

    fn per_sample(&self, total: f64) -> Option<f64> {
        (self.count > 1.0).then(|| total / (self.count - 1.0))
    }

    fn slope(&self) -> Option<f64> {
        (self.x.squares != 0.0).then(|| self.products / self.x.squares)
    }

    fn correlation(&self) -> Option<f64> {
        let product = self.x.squares * self.y.squares;
        let spread = if product.is_normal() { product.sqrt() } else { self.x.squares.sqrt() * self.y.squares.sqrt() };
        (self.x.squares != 0.0 && self.y.squares != 0.0).then(|| self.products / spread)
    }
}

#[derive(Clone, Copy, Default)]
struct Point {
    x: f64,
    y: f64,
}

impl Sketch for Moments {
    type Item = Point;

    #[inline]
    fn add(&mut self, Point { x, y }: Point) {
        let (x, y) = (Axis::of(x), Axis::of(y));
        self.merge(Self { count: 1.0, x, y, products: x.squares + y.squares });
    }

    fn fold(&mut self, stored: &[u8]) -> Folded {
        let stored = whole::<64>(stored)?;
        let number = |at: usize| f64::from_le_bytes(stored.as_chunks().0[at]);
        let axis = |at: usize| Axis { sum: number(at), mean: number(at + 1), squares: number(at + 2) };
        self.merge(Self { count: number(0), products: number(1), x: axis(2), y: axis(5) });
        Ok(())
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        let Self { count, x, y, products } = *self;
        let numbers = [count, products, x.sum, x.mean, x.squares, y.sum, y.mean, y.squares];
        out.extend(numbers.into_iter().flat_map(f64::to_le_bytes));
    }
}

/// The bytes of each point's `x` and `y`.
#[derive(Clone, Default)]
struct DistinctPoints(BTreeSet<[[u8; 8]; 2]>);

impl Sketch for DistinctPoints {
    type Item = Point;

    fn add(&mut self, Point { x, y }: Point) {
        self.0.insert([x, y].map(|value| canonical::float(value).to_le_bytes()));
    }

    fn fold(&mut self, stored: &[u8]) -> Folded {
        self.0.extend(stored.as_chunks().0.as_chunks().0);
        Ok(())
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        out.extend(self.0.iter().flatten().flatten());
    }

    fn heap_bytes(&self) -> usize {
        self.0.len() * 2 * size_of::<Point>()
    }
}

fn add_points<S: Sketch<Item = Point>>(values: &dyn Array, targets: Targets<S>) -> Result<()> {
    let (ys, xs) = match values.as_struct_opt() {
        Some(pairs) => (&**pairs.column(0), &**pairs.column(1)),
        None => (values, values),
    };
    let [xs, ys] = [xs, ys].map(|values| values.as_primitive::<Float64Type>().values());
    targets.add(|row| Point { x: xs[row], y: ys[row] })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    /// In [`STATISTICS`].
    place: usize,
    aliases: Vec<String>,
    signature: Signature,
}

impl Function {
    fn folder(&self, call: &AccumulatorArgs) -> Result<Box<dyn Folding>> {
        let (_, _, read) = STATISTICS[self.place];
        let is_count = self.name() == COUNT;
        let finish = move |moments: &mut Moments| {
            Ok(if is_count { (moments.count as i64).into() } else { read(moments).map(canonical::float).into() })
        };
        let none = self.default_value(call.return_type())?;
        if !call.is_distinct {
            return Ok(Folder::new(Moments::default(), add_points, none, finish).of_all_arguments());
        }
        let finish = move |points: &mut DistinctPoints| {
            let mut moments = Moments::default();
            for &[x, y] in &points.0 {
                moments.add(Point { x: f64::from_le_bytes(x), y: f64::from_le_bytes(y) });
            }
            finish(&mut moments)
        };
        Ok(Folder::new(DistinctPoints::default(), add_points, none, finish).of_all_arguments())
    }
}

impl AggregateUDFImpl for Function {
    fn name(&self) -> &str {
        let (names, ..) = STATISTICS[self.place];
        names[0]
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let (_, count, _) = STATISTICS[self.place];
        if types.len() != count || !types.iter().all(|of| of.is_numeric() || of.is_null()) {
            refuse!("{} takes {}", self.name(), if count == 1 { "one number" } else { "two numbers" });
        }
        Ok(vec![DataType::Float64; count])
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if self.name() == COUNT { DataType::Int64 } else { DataType::Float64 })
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        if self.name() == COUNT { Ok(0i64.into()) } else { data_type.try_into() }
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(state_fields(&call))
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.folder(&call)?)
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(self.folder(&call)?)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.folder(&call)?.sliding())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}
