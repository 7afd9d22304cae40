//! The source of every choice in a case. What is drawn depends on the table's state, so a case is named by its seed.

use std::cell::Cell;

/// Steele, Lea and Flood's SplitMix64.
pub struct Dice(Cell<u64>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Cell::new(seed))
    }

    pub fn bits(&self) -> u64 {
        self.0.set(self.0.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
        let mixed = (self.0.get() ^ (self.0.get() >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&self, end: usize) -> usize {
        (self.bits() % end as u64) as usize
    }

    /// Both ends are included.
    pub fn between(&self, low: i64, high: i64) -> i64 {
        low + (self.bits() % (high - low + 1) as u64) as i64
    }

    pub fn one_in(&self, times: usize) -> bool {
        self.below(times) == 0
    }

    /// Once in so many `times`, what `make` gives.
    pub fn maybe<T>(&self, times: usize, make: impl FnOnce() -> T) -> Option<T> {
        self.one_in(times).then(make)
    }

    pub fn pick<T: Clone>(&self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    pub fn pick_if_any<T: Clone>(&self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| self.pick(items))
    }

    /// Up to `most` different items, in any order.
    pub fn some_of<T: Clone>(&self, items: &[T], most: usize) -> Vec<T> {
        let mut left = items.to_vec();
        (0..self.below(most + 1).min(items.len())).map(|_| left.swap_remove(self.below(left.len()))).collect()
    }

    pub fn list<T>(&self, least: i64, most: i64, mut make: impl FnMut() -> T) -> Vec<T> {
        (0..self.between(least, most)).map(|_| make()).collect()
    }
}
