//! `time_bucket_gapfill`, `locf` and `interpolate`. A [rule](crate::rules) puts one aggregate in their place, which takes all
//! the groups of a query and gives them back as an array, with their gaps filled.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, StructArray, TimestampMicrosecondArray, UInt32Array,
    new_empty_array,
};
use datafusion::arrow::compute::{concat, take};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Field, FieldRef, Fields, Float64Type, Int64Type, TimestampMicrosecondType, UInt64Type,
};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Operator, ScalarFunctionArgs, Signature, Volatility};
use datafusion::physical_expr::expressions::Literal;
use datafusion::scalar::ScalarValue;
use furldb::plumbing::gaps::{self, Line, Method, Slot, Source};

use super::scalar::Scalar;
use super::time_bucket::{time_buckets, time_type};
use crate::error::{from_engine, refuse};

/// Its arguments are the width, the time, and a zone, a start and an end that may each be NULL.
pub(crate) static GAPFILL: Scalar = Scalar {
    name: "time_bucket_gapfill",
    usage: "time_bucket_gapfill('5 minutes', time), with a zone, or a start and an end, after those",
    coerce: |types| {
        let [width, time, zone, start, end] = types else { return None };
        let time = time_type(time).filter(|of| *of != DataType::Date32)?;
        Some(vec![width.clone(), time, zone.clone(), start.clone(), end.clone()])
    },
    returns: |types| types[1].clone(),
    run: |_| refuse!("time_bucket_gapfill must be a whole key of GROUP BY, and the only such one"),
};

/// Its arguments are the value, the one before the first or NULL, whether NULLs are gaps, and whether it looks back.
pub(crate) static LOCF: Scalar = Scalar {
    name: "locf",
    usage: "locf(avg(x))",
    coerce: |types| matches!(types, [_, _, DataType::Boolean, DataType::Boolean]).then(|| types.to_vec()),
    returns: |types| types[0].clone(),
    run: without_gapfill,
};

/// Its arguments are the value, and whether it looks back.
pub(crate) static INTERPOLATE: Scalar = Scalar {
    name: "interpolate",
    usage: "interpolate(avg(x)), of a number",
    coerce: |types| match types {
        [number, DataType::Boolean] if number.is_numeric() => Some(vec![
            if let DataType::Decimal128(..) = number { number.clone() } else { widened(number) },
            DataType::Boolean,
        ]),
        _ => None,
    },
    returns: |types| types[0].clone(),
    run: without_gapfill,
};

fn widened(number: &DataType) -> DataType {
    furldb::plumbing::arrow_type(super::stored_type(number))
}

fn without_gapfill(_: ScalarFunctionArgs) -> Result<ArrayRef> {
    refuse!("locf and interpolate stand around aggregates, in a SELECT that is grouped by time_bucket_gapfill")
}

/// How the gaps of one column are filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FilledColumn {
    pub method: Method,
    /// Whether it starts from the rows before the range.
    pub looks_back: bool,
}

/// The aggregate. Its arguments are the bucket, the other keys, the columns to fill, and then constants: the width, the
/// zone, and the bounds of the time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Filling {
    keys: usize,
    columns: Vec<FilledColumn>,
    /// How the time compares with each bound.
    bounds: Vec<Operator>,
    signature: Signature,
}

impl Filling {
    pub fn new(keys: usize, columns: Vec<FilledColumn>, bounds: Vec<Operator>) -> Self {
        Self { keys, columns, bounds, signature: Signature::variadic_any(Volatility::Immutable) }
    }

    /// How many of its arguments are no constants.
    fn width(&self) -> usize {
        1 + self.keys + self.columns.len()
    }

    fn fields(&self, types: impl IntoIterator<Item = DataType>) -> Fields {
        types.into_iter().take(self.width()).enumerate().map(|(at, of)| Field::new(at.to_string(), of, true)).collect()
    }

    /// The times that all the `bounds` allow.
    fn range(&self, bounds: &[ScalarValue]) -> Result<Range<i64>> {
        let mut range = i64::MIN..i64::MAX;
        for (operator, bound) in self.bounds.iter().zip(bounds) {
            let &ScalarValue::TimestampMicrosecond(Some(time), _) = bound else {
                refuse!("the start and the end of time_bucket_gapfill cannot be NULL")
            };
            match operator {
                Operator::GtEq => range.start = range.start.max(time),
                Operator::Gt => range.start = range.start.max(time.saturating_add(1)),
                Operator::Lt => range.end = range.end.min(time),
                _ => range.end = range.end.min(time.saturating_add(1)),
            }
        }
        Ok(range)
    }
}

impl AggregateUDFImpl for Filling {
    fn name(&self) -> &str {
        "furl_fill_gaps"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(DataType::new_list(DataType::Struct(self.fields(types.iter().cloned())), true))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Field::new(format_state_name(call.name, "rows"), call.return_type().clone(), true).into()])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let constants =
            call.exprs[self.width()..].iter().map(|expr| Some(expr.downcast_ref::<Literal>()?.value().clone()));
        let constants = constants.collect::<Option<Vec<_>>>().unwrap_or_default();
        let [width, zone, bounds @ ..] = &constants[..] else {
            refuse!("the width, the zone, the start and the end of time_bucket_gapfill must be constants")
        };
        let Some(buckets) = time_buckets(width, std::slice::from_ref(zone), call.expr_fields[0].data_type())? else {
            refuse!("the width of time_bucket_gapfill cannot be NULL")
        };
        let grid = gaps::grid(&buckets, self.range(bounds)?).map_err(from_engine)?;
        let fields = self.fields(call.expr_fields.iter().map(|field| field.data_type().clone()));
        let chunks = vec![new_empty_array(&DataType::Struct(fields.clone()))];
        Ok(Box::new(Filler { filling: self.clone(), grid, fields, chunks }))
    }
}

#[derive(Debug)]
struct Filler {
    filling: Filling,
    grid: Vec<i64>,
    fields: Fields,
    /// The rows so far, as structs.
    chunks: Vec<ArrayRef>,
}

/// The rows of one combination of keys, by their buckets.
struct Group<'a> {
    rows: &'a [u32],
    starts: Vec<i64>,
    slots: Vec<Slot>,
    /// So many rows lie before the range, and are only there to fill from. They have the first slots.
    hidden: usize,
}

impl Group<'_> {
    fn shown(&self) -> &[Slot] {
        &self.slots[self.hidden..]
    }

    /// The source of each slot that is shown, by the numbers that the rows have among all.
    fn sources(&self, values: &dyn Array, column: FilledColumn) -> impl Iterator<Item = Origin> {
        let skipped = if column.looks_back { 0 } else { self.hidden };
        let nulls = values.logical_nulls();
        let is_null = |row: usize| nulls.as_ref().is_some_and(|nulls| nulls.is_null(self.rows[row] as usize));
        let sources = gaps::sources(&self.slots[skipped..], &self.starts, column.method, is_null);
        sources.into_iter().skip(self.hidden - skipped).map(|source| match source {
            Source::Nothing => Origin { row: None, towards: None },
            Source::Row(row) => Origin { row: Some(self.rows[row]), towards: None },
            Source::Between(row, line) => {
                Origin { row: Some(self.rows[row]), towards: Some((self.rows[row + 1], line)) }
            }
        })
    }
}

/// Where one value comes from: a row, or a point on the line from that to another.
struct Origin {
    row: Option<u32>,
    towards: Option<(u32, Line)>,
}

impl Filler {
    fn all(&self) -> Result<ArrayRef> {
        Ok(concat(&Vec::from_iter(self.chunks.iter().map(Arc::as_ref)))?)
    }

    fn group<'a>(&self, rows: &'a [u32], starts: &TimestampMicrosecondArray) -> Group<'a> {
        let starts: Vec<_> = rows.iter().map(|&row| starts.value(row as usize)).collect();
        let looks_back = self.filling.columns.iter().any(|column| column.looks_back);
        let hidden = starts.partition_point(|start| looks_back && self.grid.first().is_none_or(|first| start < first));
        Group { rows, slots: gaps::slots(&self.grid, &starts), starts, hidden }
    }

    fn filled(&self, rows: &StructArray) -> Result<StructArray> {
        let starts = rows.column(0).as_primitive::<TimestampMicrosecondType>();
        if starts.null_count() > 0 {
            refuse!("the time of time_bucket_gapfill cannot be NULL; leave out such rows with WHERE");
        }
        let (keys, values) = rows.columns()[1..].split_at(self.filling.keys);
        let converter = RowConverter::new(keys.iter().map(|key| SortField::new(key.data_type().clone())).collect())?;
        let encoded = converter.convert_columns(keys)?;
        let key_of = |row: u32| (!keys.is_empty()).then(|| encoded.row(row as usize));
        let mut order: Vec<_> = (0..rows.len() as u32).collect();
        order.sort_by_key(|&row| (key_of(row), starts.value(row as usize)));
        let mut runs: Vec<_> = order.chunk_by(|&left, &right| key_of(left) == key_of(right)).collect();
        if keys.is_empty() && runs.is_empty() {
            runs.push(&[]);
        }
        gaps::check_rows(runs.len() as u128 * self.grid.len() as u128).map_err(from_engine)?;
        let groups: Vec<_> = runs.into_iter().map(|rows| self.group(rows, starts)).collect();

        let buckets = groups.iter().flat_map(Group::shown).map(|slot| slot.start);
        let buckets = TimestampMicrosecondArray::from_iter_values(buckets).with_data_type(starts.data_type().clone());
        let firsts = groups.iter().flat_map(|group| group.shown().iter().map(|_| group.rows.first().copied()));
        let firsts: UInt32Array = firsts.collect();
        let mut columns = vec![Arc::new(buckets) as ArrayRef];
        for key in keys {
            columns.push(take(key, &firsts, None)?);
        }
        for (values, &column) in values.iter().zip(&self.filling.columns) {
            let origins = groups.iter().flat_map(|group| group.sources(values, column));
            columns.push(gathered(values, column.method, origins)?);
        }
        Ok(StructArray::try_new(self.fields.clone(), columns, None)?)
    }
}

fn gathered(values: &dyn Array, method: Method, origins: impl Iterator<Item = Origin>) -> Result<ArrayRef> {
    Ok(match (method, values.data_type()) {
        (Method::Line, DataType::Float64) => on_lines::<Float64Type>(values, origins, Line::float),
        (Method::Line, DataType::Decimal128(..)) => on_lines::<Decimal128Type>(values, origins, Line::exact),
        (Method::Line, DataType::Int64) => {
            on_lines::<Int64Type>(values, origins, |line, before, after| line.exact(before.into(), after.into()) as i64)
        }
        (Method::Line, DataType::UInt64) => on_lines::<UInt64Type>(values, origins, |line, before, after| {
            line.exact(before.into(), after.into()) as u64
        }),
        _ => take(values, &origins.map(|origin| origin.row).collect::<UInt32Array>(), None)?,
    })
}

fn on_lines<T: ArrowPrimitiveType>(
    values: &dyn Array,
    origins: impl Iterator<Item = Origin>,
    between: impl Fn(Line, T::Native, T::Native) -> T::Native,
) -> ArrayRef {
    let numbers = values.as_primitive::<T>();
    let number = |row: u32| numbers.is_valid(row as usize).then(|| numbers.value(row as usize));
    let point = |origin: Origin| match origin.towards {
        Some((next, line)) => Some(between(line, number(origin.row?)?, number(next)?)),
        None => number(origin.row?),
    };
    Arc::new(origins.map(point).collect::<PrimitiveArray<T>>().with_data_type(values.data_type().clone()))
}

impl Accumulator for Filler {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let columns = columns[..self.fields.len()].to_vec();
        self.chunks.push(Arc::new(StructArray::try_new(self.fields.clone(), columns, None)?));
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
        let filled = self.filled(self.all()?.as_struct())?;
        Ok(SingleRowListArrayBuilder::new(Arc::new(filled)).build_list_scalar())
    }

    fn size(&self) -> usize {
        let bytes = |chunk: &ArrayRef| chunk.to_data().get_slice_memory_size().unwrap_or(0);
        size_of_val(&self.grid[..]) + self.chunks.iter().map(bytes).sum::<usize>()
    }
}
