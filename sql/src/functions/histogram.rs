//! `histogram(value, ARRAY[bounds])`, and TimescaleDB's `histogram(value, least, end, count)`.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use furldb::Metric;
use furldb::sketch::Histogram;

use super::cast::convert;
use super::folder::{Feed, Folder, Folding};
use super::sketches::{Approximate, Arguments};
use crate::error::{from_engine, refuse};

pub(super) static HISTOGRAM: Approximate = Approximate {
    names: &["histogram"],
    reads_floats: true,
    returns: || DataType::new_list(DataType::Int64, true),
    counts: false,
    folder,
    metric: |value, arguments| Ok(Metric::histogram(value, bounds(arguments)?)),
};

const USAGE: &str =
    "call it as histogram(x, ARRAY[10, 100]), or as histogram(x, 0, 100, 5) for five buckets of one width";

fn bounds(arguments: &Arguments) -> Result<Vec<f64>> {
    if let [ScalarValue::List(list)] = &arguments.constants[..] {
        let bounds = convert(&list.value(0), &DataType::Float64)?;
        let Some(bounds) = bounds.as_primitive::<Float64Type>().iter().collect() else { refuse!("{USAGE}") };
        return Ok(bounds);
    }
    let [Some(least), Some(end), Some(count)] =
        [arguments.number(0, 3)?, arguments.number(1, 3)?, arguments.number(2, 3)?]
    else {
        refuse!("{USAGE}")
    };
    if count.fract() != 0.0 || !(1.0..Histogram::MOST_BOUNDS as f64).contains(&count) {
        refuse!("a histogram has a whole number of buckets, from 1 to {}", Histogram::MOST_BOUNDS - 1);
    }
    Ok((0..count as u32).map(|place| least + (end - least) * f64::from(place) / count).chain([end]).collect())
}

fn folder(arguments: &Arguments) -> Result<Box<dyn Folding>> {
    let add: Feed<Histogram> = |values, targets| {
        let values = values.as_primitive::<Float64Type>();
        targets.add(|row| values.value(row))
    };
    let empty = Histogram::new(&bounds(arguments)?).map_err(from_engine)?;
    Ok(Folder::new(empty, add, (HISTOGRAM.returns)().try_into()?, |histogram| {
        let counts = Vec::from_iter(histogram.counts().iter().map(|&count| ScalarValue::from(count as i64)));
        Ok(ScalarValue::List(ScalarValue::new_list_nullable(&counts, &DataType::Int64)))
    }))
}
