//! Quantiles from counts in logarithmic buckets, the scheme of DDSketch (Masson, Rim and Lee, 2019).
//!
//! Each power of two is cut into 35 buckets, which start at `1.02^i` times that power. Magnitudes are numbered from 0
//! for zero. The first 8,192 floats are too far apart to share a bucket, so each has its own; then come the
//! logarithmic buckets, then infinity. A value's key is infinity's number plus or minus its own, so keys start at 0 and
//! sort as values do. NaN has the last key.
//!
//! The stored form is the byte 1 and then, for each used bucket in order, two LEB128 numbers: how many keys were
//! skipped since the last one, and the count.

use super::distribution::sum_repeats;
use super::{Rank, Sketch};
use crate::wire::{Reader, put_unsigned};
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

/// The loose keys at which a sketch gets a window.
const MOST_LOOSE: usize = 64;
/// The most keys of a window, and those that it has beyond the values so far on each side.
const MOST_WINDOW: u32 = 1024;
const WINDOW_MARGIN: u32 = 16;

/// Gives any quantile within 1% of its value. Zero and the infinities are exact; NaN is one value above infinity.
#[derive(Clone, Debug, Default)]
pub struct Quantiles {
    /// The counts of the keys from `first` on. A sketch gets it once it has had many values.
    window: Vec<u64>,
    first: u32,
    /// Other keys with their counts, in any order and with repeats.
    loose: Vec<(u32, u64)>,
    /// How many were loose after they were last tidied.
    tidied: usize,
}

/// The keys and counts of a stored sketch, in order. After an error they mean nothing.
fn buckets_of(stored: &[u8]) -> Result<impl Iterator<Item = Result<(u32, u64)>>> {
    let damaged = |how| Error::damaged(format!("a quantile sketch {how}"));
    let mut reader = Reader(stored.strip_prefix(&[LAYOUT]).ok_or_else(|| damaged("has a wrong first byte"))?);
    let mut next_key = 0u64;
    Ok(std::iter::from_fn(move || {
        if reader.0.is_empty() {
            return None;
        }
        let (Ok(skipped), Ok(count)) = (reader.unsigned(), reader.unsigned()) else {
            return Some(Err(damaged("has a broken number")));
        };
        let key = next_key.saturating_add(skipped);
        if key > NAN_KEY.into() || count == 0 {
            return Some(Err(damaged("has a bucket that is empty or out of range")));
        }
        next_key = key + 1;
        Some(Ok((key as u32, count)))
    }))
}

impl Quantiles {
    /// An empty sketch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Of `n` values in order, the `ceil(q * n)`th, or the first for 0: SQL's `percentile_disc`. `None` if there are
    /// none or `q` is not from 0 to 1.
    pub fn quantile(&mut self, q: f64) -> Option<f64> {
        self.sort_all();
        Rank::Share(q).pick(self.loose.iter().copied()).filter(|_| (0.0..=1.0).contains(&q)).map(value_of)
    }

    /// Empties it, and keeps its memory.
    pub fn clear(&mut self) {
        self.window.clear();
        self.loose.clear();
        self.tidied = 0;
    }

    /// Leaves every key loose, once and in order.
    fn sort_all(&mut self) {
        self.loose.extend((self.first..).zip(self.window.drain(..)).filter(|&(_, count)| count > 0));
        if !self.loose.is_sorted_by(|left, right| left.0 < right.0) {
            self.loose.sort_by_key(|&(key, _)| key);
            self.loose.dedup_by(sum_repeats);
        }
    }

    /// Puts the keys around the middle one into the window.
    #[cold]
    fn tidy(&mut self) {
        self.sort_all();
        let middle = self.loose[self.loose.len() / 2].0;
        let start = self.loose.partition_point(|&(key, _)| key + MOST_WINDOW / 2 < middle);
        let end = self.loose.partition_point(|&(key, _)| key < middle + MOST_WINDOW / 2);
        self.first = self.loose[start].0.saturating_sub(WINDOW_MARGIN);
        self.window.resize((self.loose[end - 1].0 + WINDOW_MARGIN - self.first) as usize + 1, 0);
        for (key, count) in self.loose.drain(start..end) {
            self.window[(key - self.first) as usize] = count;
        }
        self.tidied = self.loose.len();
    }

    #[inline]
    fn count(&mut self, key: u32, more: u64) {
        match self.window.get_mut(key.wrapping_sub(self.first) as usize) {
            Some(count) => *count = count.saturating_add(more),
            None => self.loose.push((key, more)),
        }
    }

    #[inline]
    fn tidy_if_due(&mut self) {
        if self.loose.len() >= 2 * self.tidied + MOST_LOOSE {
            self.tidy();
        }
    }
}

impl Sketch for Quantiles {
    type Item = f64;

    #[inline]
    fn add(&mut self, value: f64) {
        self.tidy_if_due();
        self.count(key_of(value), 1);
    }

    fn fold(&mut self, stored: &[u8]) -> Result<()> {
        self.tidy_if_due();
        if self.window.is_empty() {
            self.loose.reserve(stored.len() / 2);
        }
        for bucket in buckets_of(stored)? {
            let (key, count) = bucket?;
            self.count(key, count);
        }
        Ok(())
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        self.sort_all();
        out.push(LAYOUT);
        let mut next_key = 0;
        for &(key, count) in &self.loose {
            put_unsigned(out, (key - next_key).into());
            put_unsigned(out, count);
            next_key = key + 1;
        }
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.window.capacity() * size_of::<u64>() + self.loose.capacity() * size_of::<(u32, u64)>()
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
