//! `approx_quantile`.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use furldb::Metric;
use furldb::sketch::Quantiles;

use super::folder::{Feed, Folder, Folding};
use super::sketches::{Approximate, Arguments};
use crate::error::refuse;

pub(super) static QUANTILE: Approximate = Approximate {
    names: &["approx_quantile"],
    reads_floats: true,
    returns: || DataType::Float64,
    counts: false,
    folder,
    metric: |value, arguments| Ok(Metric::quantile(value, share(arguments)?)),
};

fn share(arguments: &Arguments) -> Result<f64> {
    match arguments.number(0, 1)? {
        Some(quantile) if (0.0..=1.0).contains(&quantile) => Ok(quantile),
        _ => refuse!("approx_quantile needs a quantile from 0 to 1, as in approx_quantile(x, 0.99)"),
    }
}

fn folder(arguments: &Arguments) -> Result<Box<dyn Folding>> {
    let quantile = share(arguments)?;
    let add: Feed<Quantiles> = |values, targets| {
        let values = values.as_primitive::<Float64Type>();
        targets.add(|row| values.value(row))
    };
    Ok(Folder::new(Quantiles::new(), add, ScalarValue::Float64(None), move |sketch| {
        Ok(sketch.quantile(quantile).into())
    }))
}
