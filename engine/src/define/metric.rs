//! Aggregates.

use std::fmt;

use furldb_codecs::Value;
use furldb_codecs::sketch::Hll;
use furldb_merge::Edge;
use serde::{Deserialize, Serialize};

use super::{Expr, Filter};

/// An aggregate of a column or an [`Expr`], for a rollup to keep or a query to return. NULLs are skipped. Over no values the counts are 0,
/// [`Metric::might_contain`] is false, and the rest are NULL.
///
/// A rollup keeps the *state* behind a metric, which serves every metric that reads the same state: `avg` also serves
/// `sum` and `count_values`; any quantile serves all others; any variance or deviation serves the other three.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Metric {
    pub(crate) function: Function,
    pub(crate) input: Option<Expr>,
    /// What it reads beside its input.
    #[serde(default)]
    pub(crate) others: Vec<Expr>,
    pub(crate) filter: Option<Filter>,
    pub(crate) name: Option<String>,
}

/// What a [`Metric`] computes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Function {
    /// [`Metric::count`], or with a column [`Metric::count_values`].
    Count,
    /// [`Metric::count_distinct`]
    CountDistinct,
    /// [`Metric::sum`]
    Sum,
    /// [`Metric::avg`]
    Avg,
    /// [`Metric::min`]
    Min,
    /// [`Metric::max`]
    Max,
    /// [`Metric::first`]
    First,
    /// [`Metric::last`]
    Last,
    /// [`Metric::variance`] and its kin.
    Variance {
        /// Whether it is of a sample.
        sample: bool,
        /// Whether it is the standard deviation.
        root: bool,
    },
    /// [`Metric::quantile`]
    Quantile(f64),
    /// [`Metric::approx_distinct`] or [`Metric::hll_image`].
    Hll {
        /// The precision, if one was given.
        precision: Option<u8>,
        /// What it gives of the sketch.
        image: HllImage,
    },
    /// A bloom filter.
    Bloom {
        /// The distinct values that it is sized for.
        capacity: u64,
        /// Its false-positive rate then.
        rate: f64,
        /// What is read from it.
        reading: BloomReading,
    },
    /// [`Metric::decimal_sum`]
    DecimalSum,
    /// [`Metric::arg_min`]
    ArgMin,
    /// [`Metric::arg_max`]
    ArgMax,
    /// [`Metric::any_value`]
    AnyValue,
    /// [`Metric::percentile_cont`]
    PercentileCont(f64),
    /// [`Metric::percentile_disc`]
    PercentileDisc(f64),
    /// [`Metric::mode`]
    Mode,
    /// [`Metric::histogram`]
    Histogram(Vec<f64>),
    /// [`Metric::increase`]
    Increase,
    /// [`Metric::rate`]
    Rate,
    /// [`Metric::time_weighted_avg`]
    TimeWeightedAvg,
    /// [`Metric::latest_row`] or [`Metric::earliest_row`].
    Row(Edge),
}

/// What a metric reads from a bloom filter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum BloomReading {
    /// [`Metric::bloom`]
    Bytes,
    /// [`Metric::bloom_fill`]
    Fill,
    /// [`Metric::might_contain`]
    MightContain(Value),
}

macro_rules! metrics_of_a_value {
    ($($(#[$doc:meta])+ $name:ident => $function:expr;)+) => {$(
        $(#[$doc])+
        pub fn $name(input: impl Into<Expr>) -> Self {
            Self::of($function, input)
        }
    )+};
}

impl Metric {
    /// The distinct values that a bloom metric is sized for, unless [`Metric::bloom_size`] says otherwise.
    pub const BLOOM_CAPACITY: u64 = 100_000;
    /// Its false-positive rate at that load.
    pub const BLOOM_RATE: f64 = 0.01;

    fn of(function: Function, input: impl Into<Expr>) -> Self {
        Self { function, input: Some(input.into().unnamed()), ..Self::count() }
    }

    fn bloom_function(reading: BloomReading) -> Function {
        Function::Bloom { capacity: Self::BLOOM_CAPACITY, rate: Self::BLOOM_RATE, reading }
    }

    /// The number of events, as an `Int64`.
    pub fn count() -> Self {
        Self { function: Function::Count, input: None, others: Vec::new(), filter: None, name: None }
    }

    metrics_of_a_value! {
        /// The number of values that are not NULL.
        count_values => Function::Count;
        /// The exact number of distinct values. A rollup serves it if its dimensions give the value.
        count_distinct => Function::CountDistinct;
        /// The sum, in the column's type, or for a decimal with 38 digits. One that does not fit is an error.
        sum => Function::Sum;
        /// The sum of integers as a decimal of 38 digits, which it always fits.
        decimal_sum => Function::DecimalSum;
        /// The mean, as a float.
        avg => Function::Avg;
        /// The least value.
        min => Function::Min;
        /// The greatest value.
        max => Function::Max;
        /// The value at the earliest time that has one; of several at that time, the least.
        first => Function::First;
        /// The value at the latest time that has one; of several at that time, the greatest.
        last => Function::Last;
        /// The sample variance; NULL for a single value.
        variance => Function::Variance { sample: true, root: false };
        /// The sample standard deviation; NULL for a single value.
        stddev => Function::Variance { sample: true, root: true };
        /// The population variance.
        variance_pop => Function::Variance { sample: false, root: false };
        /// The population standard deviation.
        stddev_pop => Function::Variance { sample: false, root: true };
        /// The number of distinct values by HyperLogLog, with a standard error of 0.8% at the default
        /// [precision](Metric::precision). For a [column of images](crate::TableDef::hll_column), that of their union.
        approx_distinct => Function::Hll { precision: None, image: HllImage::None };
        /// The sketch behind [`Metric::approx_distinct`], as an Apache DataSketches image.
        hll_image => Function::Hll { precision: None, image: HllImage::DataSketches };
        /// The set of values as a bloom filter, in bytes that [`BloomSet`](crate::sketch::BloomSet) reads.
        bloom => Self::bloom_function(BloomReading::Bytes);
        /// The share of that filter's bits that are set: about half at its capacity, and 0 while it is still exact.
        bloom_fill => Self::bloom_function(BloomReading::Fill);
        /// One of the values, and always the same one of the same values.
        any_value => Function::AnyValue;
        /// The exact median, as a float. No rollup keeps it.
        median => Function::PercentileCont(0.5);
        /// The most frequent value; of several such, the least. No rollup keeps it.
        mode => Function::Mode;
        /// The sum of each row's *step*: its value less the previous one of its [series](crate::TableDef::series), or the
        /// value itself where that is less. The previous sample need not be in the query's range or pass its filter, and the
        /// first sample of a series has no step.
        increase => Function::Increase;
        /// The [increase](Metric::increase) for each second of the query's bucket, or with no bucket, of its time range.
        rate => Function::Rate;
        /// The mean over time, where each value holds until the next sample of its [series](crate::TableDef::series), also
        /// across the edges of buckets and of the query's range. It is NULL where no time is covered.
        time_weighted_avg => Function::TimeWeightedAvg;
    }

    /// Whether the [bloom filter](Metric::bloom) of `input` may hold `value`. False is certain.
    pub fn might_contain(input: impl Into<Expr>, value: impl Into<Value>) -> Self {
        Self::of(Self::bloom_function(BloomReading::MightContain(value.into())), input)
    }

    /// The `ceil(quantile * n)`th of `n` values in order, as SQL's `percentile_disc`, to within 1% of it, as a float.
    pub fn quantile(input: impl Into<Expr>, quantile: f64) -> Self {
        Self::of(Function::Quantile(quantile), input)
    }

    /// The exact number at this `share` of the way from the least value to the greatest, as a float. No rollup keeps it.
    pub fn percentile_cont(input: impl Into<Expr>, share: f64) -> Self {
        Self::of(Function::PercentileCont(share), input)
    }

    /// Exactly the `ceil(share * n)`th of `n` values in order. No rollup keeps it.
    pub fn percentile_disc(input: impl Into<Expr>, share: f64) -> Self {
        Self::of(Function::PercentileDisc(share), input)
    }

    /// How many values lie below the first of the ascending `bounds`, from each up to the next, and from the last on. It is
    /// a JSON array, which reads as a `Vec<u64>`.
    pub fn histogram(input: impl Into<Expr>, bounds: impl IntoIterator<Item = f64>) -> Self {
        Self::of(Function::Histogram(bounds.into_iter().collect()), input)
    }

    /// The value of the row that has the least `by`; of several such, the least. Rows where either is NULL are skipped.
    pub fn arg_min(input: impl Into<Expr>, by: impl Into<Expr>) -> Self {
        Self { others: vec![by.into().unnamed()], ..Self::of(Function::ArgMin, input) }
    }

    /// The value of the row that has the greatest `by`; of several such, the greatest. Rows where either is NULL are skipped.
    pub fn arg_max(input: impl Into<Expr>, by: impl Into<Expr>) -> Self {
        Self { function: Function::ArgMax, ..Self::arg_min(input, by) }
    }

    /// For a rollup, as its only metric: these columns of each group's latest row, NULLs too. It serves
    /// [`Query::latest_by`](crate::Query::latest_by).
    pub fn latest_row<S: Into<String>>(columns: impl IntoIterator<Item = S>) -> Self {
        Self {
            function: Function::Row(Edge::Latest),
            others: columns.into_iter().map(super::col).collect(),
            ..Self::count()
        }
    }

    /// The same for [`Query::earliest_by`](crate::Query::earliest_by).
    pub fn earliest_row<S: Into<String>>(columns: impl IntoIterator<Item = S>) -> Self {
        Self { function: Function::Row(Edge::Earliest), ..Self::latest_row(columns) }
    }

    /// What it reads beside its input: the `by` of [`Self::arg_min`], or the columns of [`Self::latest_row`].
    pub fn others(&self) -> &[Expr] {
        &self.others
    }

    /// Gives an HLL metric 2^`bits` registers, from 4 to 21; the default is 14. Other metrics ignore it.
    pub fn precision(mut self, bits: u8) -> Self {
        if let Function::Hll { precision, .. } = &mut self.function {
            *precision = Some(bits);
        }
        self
    }

    /// Sizes a bloom metric for this many distinct values and this false-positive rate. Other metrics ignore it.
    pub fn bloom_size(mut self, values: u64, false_positives: f64) -> Self {
        if let Function::Bloom { capacity, rate, .. } = &mut self.function {
            (*capacity, *rate) = (values, false_positives);
        }
        self
    }

    /// Takes only the rows that pass `filter`, as SQL's `FILTER (WHERE ...)` does.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter: Some(filter.and_maybe(self.filter)), ..self }
    }

    /// Names its column in a query's result.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// What it computes, of what, and of which rows.
    pub fn parts(&self) -> (&Function, Option<&Expr>, Option<&Filter>) {
        (&self.function, self.input.as_ref(), self.filter.as_ref())
    }

    /// The same metric with no name, and with a default precision left out, so that equal metrics are equal values.
    pub(crate) fn essence(&self) -> Self {
        let mut essence = Self { name: None, ..self.clone() };
        if let Function::Hll { precision, .. } = &mut essence.function {
            precision.take_if(|bits| *bits == Hll::DEFAULT_PRECISION);
        }
        essence
    }

    /// The name of its column in a result: the one given, or else such as `count`, `max_temperature` or `sum(a * b)`.
    pub fn name(&self) -> String {
        let function = self.function.name();
        match (&self.name, &self.input) {
            (Some(name), _) => name.clone(),
            (None, Some(input)) if input.as_column().is_some() => format!("{function}_{input}"),
            (None, Some(input)) => format!("{function}({input})"),
            (None, None) => function.into(),
        }
    }
}

impl Function {
    /// Whether it is read from the consecutive samples of a series.
    pub fn follows_series(&self) -> bool {
        matches!(self, Self::Increase | Self::Rate | Self::TimeWeightedAvg)
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::CountDistinct => "count_distinct",
            Self::Sum => "sum",
            Self::DecimalSum => "decimal_sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
            Self::First => "first",
            Self::Last => "last",
            Self::Variance { sample: true, root: false } => "variance",
            Self::Variance { sample: true, root: true } => "stddev",
            Self::Variance { sample: false, root: false } => "variance_pop",
            Self::Variance { sample: false, root: true } => "stddev_pop",
            Self::Quantile(_) => "quantile",
            Self::ArgMin => "arg_min",
            Self::ArgMax => "arg_max",
            Self::AnyValue => "any_value",
            Self::PercentileCont(0.5) => "median",
            Self::PercentileCont(_) => "percentile_cont",
            Self::PercentileDisc(_) => "percentile_disc",
            Self::Mode => "mode",
            Self::Histogram(_) => "histogram",
            Self::Increase => "increase",
            Self::Rate => "rate",
            Self::TimeWeightedAvg => "time_weighted_avg",
            Self::Row(Edge::Latest) => "latest_row",
            Self::Row(Edge::Earliest) => "earliest_row",
            Self::Hll { image: HllImage::None, .. } => "approx_distinct",
            Self::Hll { .. } => "hll_image",
            Self::Bloom { reading: BloomReading::Bytes, .. } => "bloom",
            Self::Bloom { reading: BloomReading::Fill, .. } => "bloom_fill",
            Self::Bloom { reading: BloomReading::MightContain(_), .. } => "might_contain",
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values: Vec<_> = self.input.iter().chain(&self.others).map(Expr::to_string).collect();
        write!(f, "{}({}", self.function.name(), if values.is_empty() { "*".into() } else { values.join(", ") })?;
        match &self.function {
            Function::PercentileCont(0.5) => {}
            Function::Quantile(share) | Function::PercentileCont(share) | Function::PercentileDisc(share) => {
                write!(f, ", {share}")?
            }
            Function::Histogram(bounds) => write!(f, ", {bounds:?}")?,
            Function::Hll { precision: Some(bits), .. } if *bits != Hll::DEFAULT_PRECISION => {
                write!(f, ", precision {bits}")?
            }
            Function::Bloom { capacity, rate, reading } => {
                if let BloomReading::MightContain(value) = reading {
                    write!(f, ", {value}")?;
                }
                write!(f, ", {capacity} values at {rate}")?;
            }
            _ => {}
        }
        f.write_str(")")?;
        self.filter.iter().try_for_each(|filter| write!(f, " where {filter}"))
    }
}

impl fmt::Debug for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)?;
        self.name.iter().try_for_each(|name| write!(f, " as {name}"))
    }
}

/// The form in which a metric gives its HLL sketch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum HllImage {
    /// It gives the estimate.
    None,
    /// [`Metric::hll_image`]
    DataSketches,
    /// [For another fold](Hll::to_lossless_image) in the same query.
    Lossless,
}

/// The sketch of `input` as a [lossless](HllImage::Lossless) image.
pub fn lossless_hll_image(input: Expr) -> Metric {
    Metric::of(Function::Hll { precision: None, image: HllImage::Lossless }, input)
}
