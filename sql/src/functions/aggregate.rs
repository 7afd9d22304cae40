//! The names and types of furl's aggregates, and who runs each call: a state of furl's, or DataFusion's own function.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::functions_aggregate::{average, min_max, sum};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, GroupsAccumulator, Signature, Volatility,
};
use datafusion::physical_expr::expressions::Literal;
use datafusion::scalar::ScalarValue;
use furldb::plumbing::arrow_type;

use super::canonical::stored_type;
use super::folder::{Folding, state_fields};
use super::sketches::{self, Approximate, Arguments};
use super::{exact, hll, intervals};
use crate::error::refuse;
use crate::provider::HLL_PRECISION;
use crate::value::types::INTERVAL;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Sum,
    Avg,
    Min,
    Max,
    /// The function at this place in [`sketches::ALL`].
    Sketch(usize),
}

/// Each has its name and then its aliases.
type Names = (Kind, &'static [&'static str]);

const SUM: Names = (Kind::Sum, &["sum"]);
const AVG: Names = (Kind::Avg, &["avg", "mean"]);
const MIN: Names = (Kind::Min, &["min"]);
const MAX: Names = (Kind::Max, &["max"]);
/// The least is the same one however the rows are stored.
const ANY_VALUE: Names = (Kind::Min, &["any_value"]);

pub(super) fn all() -> impl Iterator<Item = AggregateUDF> {
    let sketches = sketches::ALL.iter().enumerate().map(|(place, sketch)| (Kind::Sketch(place), sketch.names));
    [SUM, AVG, MIN, MAX, ANY_VALUE].into_iter().chain(sketches).map(function)
}

fn function((kind, names): Names) -> AggregateUDF {
    let aliases = names[1..].iter().map(ToString::to_string).collect();
    Aggregate { kind, name: names[0], aliases, signature: Signature::user_defined(Volatility::Immutable) }.into()
}

/// A call of furl's `sum`.
pub(crate) fn sum(value: Expr) -> Expr {
    function(SUM).call(vec![value])
}

/// An `hll_sketch` that loses nothing when it is united with others.
pub(crate) fn hll_part() -> Arc<AggregateUDF> {
    let place = sketches::ALL.iter().position(|sketch| std::ptr::eq(*sketch, &hll::PART)).unwrap_or_default();
    Arc::new(function((Kind::Sketch(place), hll::PART.names)))
}

/// A call of furl's `min`.
pub(crate) fn min(value: Expr) -> Expr {
    function(MIN).call(vec![value])
}

/// A call of furl's `max`.
pub(crate) fn max(value: Expr) -> Expr {
    function(MAX).call(vec![value])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Aggregate {
    kind: Kind,
    name: &'static str,
    aliases: Vec<String>,
    signature: Signature,
}

fn is_exact(of: &DataType) -> bool {
    matches!(of, DataType::Int64 | DataType::UInt64 | DataType::Decimal128(..))
}

impl Aggregate {
    /// DataFusion's function of the same name, if it is to take values of type `of`. `is_plain` is false for
    /// `DISTINCT`, which furl does itself only for exact numbers.
    fn builtin(&self, of: &DataType, is_plain: bool) -> Option<Arc<AggregateUDF>> {
        match self.kind {
            _ if (*of == DataType::Float64 && is_plain) || *of == INTERVAL => None,
            Kind::Sum if !is_exact(of) => Some(sum::sum_udaf()),
            Kind::Avg if !is_exact(of) => Some(average::avg_udaf()),
            Kind::Min => Some(min_max::min_udaf()),
            Kind::Max => Some(min_max::max_udaf()),
            _ => None,
        }
    }

    fn sketch(&self) -> Option<&'static Approximate> {
        if let Kind::Sketch(place) = self.kind { Some(sketches::ALL[place]) } else { None }
    }

    fn builtin_for(&self, input: &[FieldRef], distinct: bool) -> Option<Arc<AggregateUDF>> {
        self.builtin(input[0].data_type(), !distinct || matches!(self.kind, Kind::Min | Kind::Max))
    }

    fn folder(&self, call: &AccumulatorArgs) -> Result<Box<dyn Folding>> {
        let (field, mean) = (&call.expr_fields[0], self.kind == Kind::Avg);
        let has_intervals = *field.data_type() == INTERVAL;
        match self.kind {
            Kind::Sum | Kind::Avg if has_intervals && call.is_distinct => {
                refuse!("{} of intervals does not take DISTINCT; select the distinct ones in a subquery", self.name)
            }
            Kind::Sum | Kind::Avg if has_intervals => Ok(intervals::total(mean)),
            Kind::Min | Kind::Max if has_intervals => Ok(intervals::extreme(self.kind == Kind::Max)),
            Kind::Sum | Kind::Avg if is_exact(field.data_type()) => {
                exact::exact_total(field.data_type(), mean, call.is_distinct)
            }
            Kind::Sum | Kind::Avg => Ok(exact::float_total(mean)),
            Kind::Min => Ok(exact::float_extreme::<false>()),
            Kind::Max => Ok(exact::float_extreme::<true>()),
            Kind::Sketch(place) if call.is_distinct && sketches::ALL[place].reads_floats => {
                refuse!("{} does not take DISTINCT", self.name)
            }
            Kind::Sketch(place) => (sketches::ALL[place].folder)(&self.arguments(call)?),
        }
    }

    fn arguments(&self, call: &AccumulatorArgs) -> Result<Arguments> {
        let constants = call.exprs[1..].iter().map(|expr| Some(expr.downcast_ref::<Literal>()?.value().clone()));
        let Some(constants) = constants.collect() else {
            refuse!("the arguments of {} must be constants, after the first", self.name)
        };
        let field = &call.expr_fields[0];
        let images = field.metadata().get(HLL_PRECISION).and_then(|bits| bits.parse().ok());
        let images = images.filter(|_| *field.data_type() == DataType::Binary);
        Ok(Arguments { of: stored_type(field.data_type()), images, constants })
    }

    /// The type that values of type `of` are cast to.
    fn input_type(&self, of: &DataType) -> Result<DataType> {
        use DataType::*;
        Ok(match (self.kind, of) {
            (_, Dictionary(_, values)) => self.input_type(values)?,
            _ if crate::value::json::is_json(of) && self.name != ANY_VALUE.1[0] => {
                refuse!("{} does not take JSONB; read it with ->>, and cast that to the type that it has", self.name)
            }
            (Kind::Min | Kind::Max, _) => of.clone(),
            (Kind::Sketch(place), _) if !sketches::ALL[place].reads_floats => arrow_type(stored_type(of)),
            (Kind::Sum | Kind::Avg, Duration(_) | Interval(_)) => INTERVAL,
            (Kind::Sum, Decimal256(..)) => of.clone(),
            _ if !of.is_numeric() && !of.is_null() => refuse!("{} needs numbers, not values of type {of}", self.name),
            (Kind::Sketch(_), _) => Float64,
            (_, &(Decimal32(precision, scale) | Decimal64(precision, scale) | Decimal128(precision, scale))) => {
                Decimal128(precision, scale)
            }
            _ if of.is_unsigned_integer() => UInt64,
            _ if of.is_integer() => Int64,
            _ => Float64,
        })
    }
}

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match types {
            [of, rest @ ..] if rest.is_empty() || self.sketch().is_some() => {
                Ok([&[self.input_type(of)?], rest].concat())
            }
            _ => refuse!("{} cannot take {} arguments", self.name, types.len()),
        }
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match (self.kind, self.coerce_types(types)?.swap_remove(0)) {
            (Kind::Sketch(place), _) => (sketches::ALL[place].returns)(),
            (Kind::Sum, DataType::Decimal128(_, scale)) => DataType::Decimal128(38, scale),
            (Kind::Sum, DataType::Decimal256(_, scale)) => DataType::Decimal256(76, scale),
            (Kind::Avg, of) if is_exact(&of) => DataType::Float64,
            (_, of) => of,
        })
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        if self.sketch().is_some_and(|sketch| sketch.counts) { Ok(0i64.into()) } else { data_type.try_into() }
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        match self.builtin_for(call.input_fields, call.is_distinct) {
            Some(builtin) => builtin.state_fields(call),
            None => Ok(state_fields(&call)),
        }
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.builtin_for(call.expr_fields, call.is_distinct) {
            Some(builtin) => builtin.accumulator(call),
            None => Ok(self.folder(&call)?),
        }
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        self.builtin_for(call.expr_fields, call.is_distinct)
            .is_none_or(|builtin| builtin.groups_accumulator_supported(call))
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        match self.builtin_for(call.expr_fields, call.is_distinct) {
            Some(builtin) => builtin.create_groups_accumulator(call),
            None => Ok(self.folder(&call)?),
        }
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.builtin_for(call.expr_fields, call.is_distinct) {
            Some(builtin) => builtin.create_sliding_accumulator(call),
            None if call.expr_fields[0].data_type().is_floating() && self.sketch().is_none() => {
                Ok(self.folder(&call)?.sliding())
            }
            None => Ok(self.folder(&call)?),
        }
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}
