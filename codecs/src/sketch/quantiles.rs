//! Quantiles from counts in logarithmic buckets, the scheme of DDSketch (Masson, Rim and Lee, 2019).
//!
//! Each power of two is cut into 35 buckets, which start at `1.02^i` times that power. Magnitudes are numbered from 0
//! for zero. The first 8,192 floats are too far apart to share a bucket, so each has its own; then come the
//! logarithmic buckets, then infinity. A value's key is infinity's number plus or minus its own, so keys start at 0 and
//! sort as values do. NaN has the last key.
//!
//! The stored form is the byte 1 and then, for each used bucket in order, two LEB128 numbers: how many keys were
//! skipped since the last one, and the count.

use hashbrown::HashMap;

use super::Sketch;
use crate::{Error, Result};

const LAYOUT: u8 = 1;

const PER_OCTAVE: u32 = 35;
const MANTISSA_BITS: u32 = 52;
/// Floats whose bits are less than this have a bucket each.
const EXACT: u32 = 1 << 13;
/// The octaves of subnormal floats from `EXACT` up.
const SUBNORMAL_OCTAVES: u32 = MANTISSA_BITS - EXACT.ilog2();
/// Multiplying by this makes those octaves the first normal ones.
const SUBNORMAL_SCALE: f64 = (1u64 << SUBNORMAL_OCTAVES) as f64;
const INFINITY: u32 = EXACT + (SUBNORMAL_OCTAVES + 2046) * PER_OCTAVE;
const ZERO_KEY: u32 = INFINITY;
const NAN_KEY: u32 = ZERO_KEY + INFINITY + 1;

/// Where the buckets from 1 to 2 start, and where the last ends.
const BOUNDS: [f64; PER_OCTAVE as usize + 1] = {
    let mut bounds = [2.0; _];
    let (mut at, mut bound) = (0, 1.0);
    while at < PER_OCTAVE as usize {
        bounds[at] = bound;
        (at, bound) = (at + 1, bound * 1.02);
    }
    bounds
};

const CELL_BITS: u32 = 6;
/// The bucket in which each of 64 equal cells from 1 to 2 starts. A cell is narrower than any bucket.
const CELLS: [u8; 1 << CELL_BITS] = {
    let mut cells = [0; _];
    let (mut cell, mut bucket) = (0, 0);
    while cell < 1 << CELL_BITS {
        if BOUNDS[bucket + 1] <= 1.0 + cell as f64 / (1 << CELL_BITS) as f64 {
            bucket += 1;
        }
        cells[cell] = bucket as u8;
        cell += 1;
    }
    cells
};

/// Gives any quantile within 1% of its value. Zero and the infinities are exact; NaN is one value above infinity.
#[derive(Clone, Debug, Default)]
pub struct Quantiles {
    counts: HashMap<u32, u64>,
}

impl Quantiles {
    /// An empty sketch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Of `n` values in order, the `ceil(q * n)`th, or the first for 0: SQL's `percentile_disc`. `None` if there are
    /// none or `q` is not from 0 to 1.
    pub fn quantile(&mut self, q: f64) -> Option<f64> {
        let buckets = self.sorted();
        let total: u128 = buckets.iter().map(|&(_, count)| u128::from(count)).sum();
        let rank = (0.0..=1.0).contains(&q).then(|| ((q * total as f64).ceil() as u128).min(total).max(1))?;
        let mut seen = 0;
        buckets.into_iter().find_map(|(key, count)| {
            seen += u128::from(count);
            (seen >= rank).then(|| value_of(key))
        })
    }

    fn sorted(&self) -> Vec<(u32, u64)> {
        let mut buckets: Vec<_> = self.counts.iter().map(|(&key, &count)| (key, count)).collect();
        buckets.sort_unstable_by_key(|&(key, _)| key);
        buckets
    }

    #[inline]
    fn count(&mut self, key: u32, more: u64) {
        let count = self.counts.entry(key).or_insert(0);
        *count = count.saturating_add(more);
    }
}

impl Sketch for Quantiles {
    type Item = f64;

    #[inline]
    fn add(&mut self, value: f64) {
        self.count(key_of(value), 1);
    }

    fn add_all(&mut self, values: &[f64]) {
        // Neighbouring values mostly fall in a few buckets, which are counted apart before the map is searched.
        const WINDOW: u32 = 256;
        let Some(&first) = values.first().filter(|_| values.len() >= WINDOW as usize / 8) else {
            return values.iter().for_each(|&value| self.add(value));
        };
        let (start, mut counts) = (key_of(first).wrapping_sub(WINDOW / 2), [0u64; WINDOW as usize]);
        for key in values.iter().map(|&value| key_of(value)) {
            match counts.get_mut(key.wrapping_sub(start) as usize) {
                Some(count) => *count += 1,
                None => self.count(key, 1),
            }
        }
        for (offset, &count) in (0..).zip(&counts).filter(|(_, count)| **count > 0) {
            self.count(start.wrapping_add(offset), count);
        }
    }

    fn fold(&mut self, stored: &[u8]) -> Result<()> {
        let damaged = |how| Error::damaged(format!("a quantile sketch {how}"));
        let mut rest = stored.strip_prefix(&[LAYOUT]).ok_or_else(|| damaged("has a wrong first byte"))?;
        let mut next_key = 0u32;
        while !rest.is_empty() {
            let (skipped, count);
            ((skipped, count), rest) = postcard::take_from_bytes(rest).map_err(|_| damaged("has a broken number"))?;
            let key = next_key.saturating_add(skipped);
            if key > NAN_KEY || count == 0 {
                return Err(damaged("has a bucket that is empty or out of range"));
            }
            self.count(key, count);
            next_key = key + 1;
        }
        Ok(())
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        out.push(LAYOUT);
        let mut next_key = 0;
        for (key, count) in self.sorted() {
            postcard::to_io(&(key - next_key, count), &mut *out).expect("a Vec takes any two integers");
            next_key = key + 1;
        }
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.counts.allocation_size()
    }
}

#[inline]
fn key_of(value: f64) -> u32 {
    let size = value.abs();
    let number = if size.is_normal() {
        SUBNORMAL_OCTAVES * PER_OCTAVE + number_of_normal(size)
    } else if size.is_nan() {
        return NAN_KEY;
    } else if size.is_infinite() {
        INFINITY
    } else if size.to_bits() < EXACT.into() {
        size.to_bits() as u32
    } else {
        number_of_normal(size * SUBNORMAL_SCALE)
    };
    if value < 0.0 { ZERO_KEY - number } else { ZERO_KEY + number }
}

/// The number of a positive normal float's bucket, if no subnormal octaves came before it.
#[inline]
fn number_of_normal(size: f64) -> u32 {
    let (exponent, mantissa) = (size.to_bits() >> MANTISSA_BITS, size.to_bits() & ((1 << MANTISSA_BITS) - 1));
    let first = CELLS[(mantissa >> (MANTISSA_BITS - CELL_BITS)) as usize];
    let beyond = f64::from_bits(1f64.to_bits() | mantissa) >= BOUNDS[usize::from(first) + 1];
    EXACT + (exponent as u32 - 1) * PER_OCTAVE + u32::from(first) + u32::from(beyond)
}

/// The value that stands for a bucket: the harmonic mean of its ends, which is as near to one as to the other.
fn value_of(key: u32) -> f64 {
    let size = match key.abs_diff(ZERO_KEY) {
        number @ ..EXACT => f64::from_bits(number.into()),
        number @ EXACT..INFINITY => {
            let (octave, bucket) = ((number - EXACT) / PER_OCTAVE, ((number - EXACT) % PER_OCTAVE) as usize);
            let mean = 2.0 / (1.0 / BOUNDS[bucket] + 1.0 / BOUNDS[bucket + 1]);
            let in_octave = |octave: u32| mean * f64::from_bits(u64::from(octave + 1) << MANTISSA_BITS);
            octave.checked_sub(SUBNORMAL_OCTAVES).map_or_else(|| in_octave(octave) / SUBNORMAL_SCALE, in_octave)
        }
        INFINITY => f64::INFINITY,
        _ => f64::NAN,
    };
    if key < ZERO_KEY { -size } else { size }
}
