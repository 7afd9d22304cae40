//! Exact counts between given bounds. The stored form is each count in turn, as LEB128.

use std::sync::Arc;

use super::Sketch;
use crate::wire::{Reader, put_unsigned};
use crate::{Error, Result};

/// Counts the values below the first bound, those from each bound up to the next, and those from the last on. NaN is
/// above every bound.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    bounds: Arc<[f64]>,
    /// Empty until something is added.
    counts: Vec<u64>,
}

impl Histogram {
    /// The most bounds.
    pub const MOST_BOUNDS: usize = 10_000;

    /// An empty one. Fails unless the bounds ascend.
    pub fn new(bounds: &[f64]) -> Result<Self> {
        let ascend = bounds.is_sorted_by(|left, right| left < right) && !bounds.iter().any(|bound| bound.is_nan());
        if !ascend || !(1..=Self::MOST_BOUNDS).contains(&bounds.len()) {
            let most = Self::MOST_BOUNDS;
            return Err(Error::Invalid(format!("a histogram takes 1 to {most} bounds, each above the one before")));
        }
        Ok(Self { bounds: bounds.into(), counts: Vec::new() })
    }

    /// One count more than there are bounds, or none if nothing was added.
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }
}

impl Sketch for Histogram {
    type Item = f64;

    #[inline]
    fn add(&mut self, value: f64) {
        self.add_all(&[value]);
    }

    #[inline]
    fn add_all(&mut self, values: &[f64]) {
        self.counts.resize(self.counts.len().max(self.bounds.len() + 1), 0);
        for &value in values {
            let value = if value.is_nan() { f64::INFINITY } else { value };
            self.counts[self.bounds.partition_point(|&bound| bound <= value)] += 1;
        }
    }

    fn fold(&mut self, stored: &[u8]) -> Result<()> {
        let mut reader = Reader(stored);
        let mut place = 0;
        while !reader.0.is_empty() {
            if place == self.counts.len() {
                self.counts.push(0);
            }
            self.counts[place] = self.counts[place].saturating_add(reader.unsigned()?);
            place += 1;
        }
        Ok(())
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        self.counts.iter().for_each(|&count| put_unsigned(out, count));
    }

    fn heap_bytes(&self) -> usize {
        size_of_val(&self.counts[..])
    }
}
