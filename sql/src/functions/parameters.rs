//! The constant arguments of the approximate aggregates.

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use furldb::Metric;
use furldb::sketch::{BloomFilter, Hll};

use crate::error::{from_engine, refuse};

/// The arguments of a call after its first.
pub(crate) struct Parameters(pub Vec<ScalarValue>);

impl Parameters {
    /// Argument `at` of at most `most`.
    fn number(&self, at: usize, most: usize) -> Result<Option<f64>> {
        match self.0.get(at).map(|value| value.cast_to(&DataType::Float64)).transpose()? {
            _ if self.0.len() > most => refuse!("the aggregate takes at most {} arguments", most + 1),
            Some(ScalarValue::Float64(Some(number))) => Ok(Some(number)),
            Some(_) => refuse!("argument {} of the aggregate cannot be NULL", at + 2),
            None => Ok(None),
        }
    }

    /// The precision of an HLL sketch, given that of the `images` that it unions, if it does.
    pub fn precision(&self, images: Option<u8>) -> Result<u8> {
        let (least, most) = (*Hll::PRECISIONS.start(), images.unwrap_or(*Hll::PRECISIONS.end()));
        match self.number(0, 1)? {
            None => Ok(images.unwrap_or(Hll::DEFAULT_PRECISION)),
            Some(bits) if bits.fract() == 0.0 && (least..=most).contains(&(bits as u8)) => Ok(bits as u8),
            Some(bits) => refuse!("the precision of a distinct count is from {least} to {most}, not {bits}"),
        }
    }

    pub fn quantile(&self) -> Result<f64> {
        match self.number(0, 1)? {
            Some(quantile) if (0.0..=1.0).contains(&quantile) => Ok(quantile),
            _ => refuse!("approx_quantile needs a quantile from 0 to 1, as in approx_quantile(x, 0.99)"),
        }
    }

    /// The capacity and false-positive rate of a bloom filter.
    pub fn bloom_size(&self) -> Result<(u64, f64)> {
        let capacity = self.number(0, 2)?.map_or(Metric::BLOOM_CAPACITY, |capacity| capacity as u64);
        let rate = self.number(1, 2)?.unwrap_or(Metric::BLOOM_RATE);
        BloomFilter::blocks_for(capacity, rate).map_err(from_engine)?;
        Ok((capacity, rate))
    }
}
