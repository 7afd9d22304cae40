//! Takes metrics apart into the states that they read.

use furldb_codecs::ColumnId;
use furldb_codecs::filter::Predicate;
use furldb_codecs::sketch::{BloomFilter, BloomSet, Hll};
use furldb_codecs::value::Place;
use furldb_merge::fold::{Feed, StateFeed};
use furldb_merge::{Reading, State};

use super::{Schema, bind_filter};
use crate::define::metric::{BloomReading, Function};
use crate::error::invalid;
use crate::{ColumnType, Filter, Metric, Result, Value};

/// A state, with the names of what feeds it.
#[derive(Clone)]
pub(crate) struct StateDef {
    pub state: State,
    pub column: Option<String>,
    pub filter: Option<Filter>,
}

/// A state, with the columns and rows that feed it.
#[derive(Clone, Debug)]
pub(crate) struct Need {
    pub state: State,
    pub inputs: Vec<ColumnId>,
    /// A count of a column's values is a count of rows whose filter says that the column is not null.
    pub filter: Predicate,
}

impl Need {
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.state == other.state && self.inputs == other.inputs && self.filter.is_equivalent_to(&other.filter)
    }

    /// Whether no row feeds it that is null in all columns that are `absent`.
    pub fn is_empty_without(&self, absent: &impl Fn(ColumnId) -> bool) -> bool {
        fn needs_one(predicate: &Predicate, absent: &impl Fn(ColumnId) -> bool) -> bool {
            match predicate {
                Predicate::All(parts) => parts.iter().any(|part| needs_one(part, absent)),
                Predicate::Any(parts) => parts.iter().all(|part| needs_one(part, absent)),
                Predicate::Column(column, test) => absent(*column) && !test.nulls,
            }
        }
        self.inputs.iter().any(|&input| absent(input)) || needs_one(&self.filter, absent)
    }

    /// How a source that has nothing for it feeds it.
    pub fn unfed(&self) -> StateFeed {
        StateFeed { state: self.state, feed: Feed::Nothing, filter: Predicate::TRUE }
    }

    /// How events feed it.
    pub fn feed_from_rows(&self) -> StateFeed {
        StateFeed { state: self.state, feed: Feed::Rows(self.inputs.clone()), filter: self.filter.clone() }
    }
}

impl Schema {
    pub fn bind_state(&self, def: &StateDef) -> Result<Need> {
        let filter = self.bind_filter(def.filter.as_ref())?;
        let column = def.column.as_deref().map(|name| self.column(name)).transpose()?;
        let (inputs, filter) = match (def.state, column) {
            (State::Count, Some((id, column))) if column.nullable => {
                (Vec::new(), Predicate::all([filter, Predicate::not_null(id)]))
            }
            (State::Count, _) => (Vec::new(), filter),
            (State::First(_) | State::Last(_), Some((id, _))) => (vec![self.time, id], filter),
            (_, Some((id, _))) => (vec![id], filter),
            (state, None) => invalid!("{state:?} needs a column"),
        };
        Ok(Need { state: def.state, inputs, filter })
    }

    /// The states of a metric, and how to read it from them. An exact distinct count is read from groups; it has a
    /// state only if it has a filter.
    pub fn bind_metric(&self, metric: &Metric) -> Result<(Vec<StateDef>, Reading)> {
        let column = metric.column.as_deref().map(|name| self.column(name)).transpose()?.map(|(_, column)| column);
        let of = column.map_or(ColumnType::Int64, |column| column.column_type);
        let needs_number = matches!(
            metric.function,
            Function::Sum | Function::Avg | Function::Variance { .. } | Function::Quantile(_)
        );
        if needs_number && !of.is_number() {
            invalid!("{metric} needs numbers, and its column has type {of}");
        }
        let (states, reading) = match &metric.function {
            Function::CountDistinct if metric.filter.is_none() => (vec![], Reading::Value),
            Function::Count | Function::CountDistinct => (vec![State::Count], Reading::Value),
            Function::Sum => (vec![State::Sum(of)], Reading::Value),
            Function::DecimalSum if matches!(of, ColumnType::Int64 | ColumnType::UInt64) => {
                (vec![State::Sum(of)], Reading::Decimal)
            }
            Function::DecimalSum => invalid!("{metric} needs integers, and its column has type {of}"),
            Function::Avg => (vec![State::Sum(of), State::Count], Reading::Mean),
            Function::Min => (vec![State::Min(of)], Reading::Value),
            Function::Max => (vec![State::Max(of)], Reading::Value),
            Function::First => (vec![State::First(of)], Reading::Value),
            Function::Last => (vec![State::Last(of)], Reading::Value),
            &Function::Variance { sample, root } => (vec![State::Moments(of)], Reading::Variance { sample, root }),
            Function::Quantile(quantile) if !(0.0..=1.0).contains(quantile) => {
                invalid!("{metric}: a quantile is from 0 to 1")
            }
            &Function::Quantile(quantile) => (vec![State::Quantiles(of)], Reading::Quantile(quantile)),
            &Function::Hll { precision, image } => {
                let images = column.and_then(|column| column.hll_precision);
                let bits = precision.or(images).unwrap_or(Hll::DEFAULT_PRECISION);
                let most = images.unwrap_or(*Hll::PRECISIONS.end());
                if !Hll::PRECISIONS.contains(&bits) || bits > most {
                    invalid!("{metric}: the precision is from {} to {most}", Hll::PRECISIONS.start());
                }
                let state = if images.is_some() { State::HllUnion(bits) } else { State::Hll(of, bits) };
                (vec![state], if image { Reading::Image } else { Reading::Value })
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
        let def = |state| StateDef { state, column: metric.column.clone(), filter: metric.filter.clone() };
        Ok((states.into_iter().map(def).collect(), reading))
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
