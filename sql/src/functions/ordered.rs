//! `percentile_cont`, `median`, `percentile_disc` and `mode`, which keep all values of a group.
//!
//! A call's arguments are the value, the fraction if it has one, and `true` if its `WITHIN GROUP` is descending.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, new_empty_array};
use datafusion::arrow::compute::{SortOptions, concat, filter, is_not_null, partition, sort};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility};
use datafusion::physical_expr::expressions::Literal;
use datafusion::scalar::ScalarValue;
use furldb::sketch::Sketch;

use super::canonical;
use super::exact::{Folded, add_floats};
use super::folder::{Folder, Folding, state_fields};
use crate::error::refuse;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Continuous,
    Median,
    Discrete,
    Mode,
}

pub(super) fn all() -> impl Iterator<Item = AggregateUDF> {
    [Kind::Continuous, Kind::Median, Kind::Discrete, Kind::Mode].into_iter().map(|kind| {
        let aliases = Vec::from_iter((kind == Kind::Continuous).then(|| "quantile_cont".into()));
        Function { kind, aliases, signature: Signature::user_defined(Volatility::Immutable) }.into()
    })
}

/// Whether `function` takes the direction of its `WITHIN GROUP` as a last argument.
pub(crate) fn is_ordered_set(function: &AggregateUDF) -> bool {
    matches!(function.name(), "percentile_cont" | "percentile_disc" | "mode")
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    kind: Kind,
    aliases: Vec<String>,
    signature: Signature,
}

/// The constant arguments of a call.
#[derive(Clone, Copy, Debug)]
struct Wanted {
    fraction: Option<f64>,
    descending: bool,
}

impl Function {
    fn interpolates(&self) -> bool {
        matches!(self.kind, Kind::Continuous | Kind::Median)
    }

    fn wanted(&self, call: &AccumulatorArgs) -> Result<Wanted> {
        if call.is_distinct && !self.interpolates() {
            refuse!("{} does not take DISTINCT; select the distinct values in a subquery", self.name());
        }
        let mut wanted = Wanted { fraction: (self.kind == Kind::Median).then_some(0.5), descending: false };
        for argument in &call.exprs[1..] {
            match argument.downcast_ref::<Literal>().map(Literal::value) {
                Some(ScalarValue::Boolean(descending)) => wanted.descending = *descending == Some(true),
                Some(&ScalarValue::Float64(fraction @ (None | Some(0.0..=1.0)))) => wanted.fraction = fraction,
                _ => refuse!("the fraction of {} must be a constant from 0 to 1", self.name()),
            }
        }
        Ok(wanted)
    }

    fn continuous(&self, call: &AccumulatorArgs) -> Result<Box<dyn Folding>> {
        let (wanted, distinct) = (self.wanted(call)?, call.is_distinct);
        Ok(Folder::new(Floats::default(), add_floats, ScalarValue::Float64(None), move |Floats(values)| {
            if distinct {
                values.sort_unstable_by(f64::total_cmp);
                values.dedup_by_key(|value| value.to_bits());
            }
            Ok(interpolate(values, wanted).into())
        }))
    }
}

impl AggregateUDFImpl for Function {
    fn name(&self) -> &str {
        match self.kind {
            Kind::Continuous => "percentile_cont",
            Kind::Median => "median",
            Kind::Discrete => "percentile_disc",
            Kind::Mode => "mode",
        }
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        use DataType::{Boolean, Float64, Interval};
        let is_number = |of: &DataType| of.is_numeric() || of.is_null();
        let plain = types.strip_suffix(&[Boolean]).filter(|plain| !plain.is_empty()).unwrap_or(types);
        let mut coerced = match (self.kind, plain) {
            (_, [Interval(_), ..]) => refuse!("{} does not take intervals; use extract(epoch FROM ...)", self.name()),
            (Kind::Continuous, [of, fraction]) if is_number(of) && is_number(fraction) => vec![Float64, Float64],
            (Kind::Discrete, [of, fraction]) if is_number(fraction) => vec![of.clone(), Float64],
            (Kind::Median, [of]) if is_number(of) => vec![Float64],
            (Kind::Median, _) => refuse!("median takes one number"),
            (Kind::Mode, [of]) => vec![of.clone()],
            (Kind::Mode, _) => refuse!("call it as mode() WITHIN GROUP (ORDER BY value)"),
            _ => refuse!("call it as {}(0.5) WITHIN GROUP (ORDER BY number)", self.name()),
        };
        coerced.extend_from_slice(&types[plain.len()..]);
        Ok(coerced)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(self.coerce_types(types)?.swap_remove(0))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if self.interpolates() {
            return Ok(state_fields(&call));
        }
        let values = Field::new_list_field(call.return_type().clone(), true);
        Ok(vec![Field::new_list(format_state_name(call.name, "values"), values, true).into()])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if self.interpolates() {
            return Ok(self.continuous(&call)?);
        }
        let chunks = vec![new_empty_array(call.return_type())];
        Ok(Box::new(Gathered { kind: self.kind, wanted: self.wanted(&call)?, chunks }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        self.interpolates()
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(self.continuous(&call)?)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn supports_within_group_clause(&self) -> bool {
        self.kind != Kind::Median
    }
}

#[derive(Clone, Default)]
struct Floats(Vec<f64>);

impl Sketch for Floats {
    type Item = f64;

    #[inline]
    fn add(&mut self, item: f64) {
        self.0.push(canonical::float(item));
    }

    fn fold(&mut self, stored: &[u8]) -> Folded {
        self.0.extend(stored.as_chunks().0.iter().copied().map(f64::from_le_bytes));
        Ok(())
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        out.extend(self.0.iter().flat_map(|value| value.to_le_bytes()));
    }

    fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<f64>()
    }
}

/// The value at `fraction` of the way from the first of `values` in order to the last.
fn interpolate(values: &mut [f64], Wanted { fraction, descending }: Wanted) -> Option<f64> {
    let order = |left: &f64, right: &f64| if descending { right.total_cmp(left) } else { left.total_cmp(right) };
    let place = fraction? * values.len().checked_sub(1)? as f64;
    let (_, &mut before, later) = values.select_nth_unstable_by(place as usize, order);
    match later.iter().copied().min_by(order) {
        Some(after) if place.fract() > 0.0 => Some(canonical::float(before + place.fract() * (after - before))),
        _ => Some(before),
    }
}

/// The values of a group, of any type, without NULLs.
#[derive(Debug)]
struct Gathered {
    kind: Kind,
    wanted: Wanted,
    chunks: Vec<ArrayRef>,
}

impl Gathered {
    fn all(&mut self) -> Result<ArrayRef> {
        let all = concat(&Vec::from_iter(self.chunks.iter().map(Arc::as_ref)))?;
        self.chunks = vec![all.clone()];
        Ok(all)
    }
}

impl Accumulator for Gathered {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let values = filter(&columns[0], &is_not_null(&columns[0])?)?;
        self.chunks.push(match values.as_primitive_opt::<Float64Type>() {
            Some(floats) => Arc::new(floats.unary::<_, Float64Type>(canonical::float)),
            None => values,
        });
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.chunks.extend(states[0].as_list::<i32>().iter().flatten());
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![SingleRowListArrayBuilder::new(self.all()?).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let values = self.all()?;
        if values.is_empty() || (self.kind == Kind::Discrete && self.wanted.fraction.is_none()) {
            return values.data_type().try_into();
        }
        let sorted = sort(&values, Some(SortOptions::default().with_descending(self.wanted.descending)))?;
        let place = match self.wanted.fraction {
            Some(fraction) => ((fraction * sorted.len() as f64).ceil() as usize).saturating_sub(1),
            // Of the runs that are equally long, the first.
            None => {
                let runs = partition(std::slice::from_ref(&sorted))?.ranges();
                runs.into_iter().rev().max_by_key(ExactSizeIterator::len).map_or(0, |run| run.start)
            }
        };
        ScalarValue::try_from_array(&sorted, place)
    }

    fn size(&self) -> usize {
        let bytes = |chunk: &ArrayRef| chunk.to_data().get_slice_memory_size().unwrap_or(0);
        size_of::<Self>() + self.chunks.iter().map(bytes).sum::<usize>()
    }
}
