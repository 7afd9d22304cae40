//! One bit for each row of a block.

use std::ops::{BitAnd, BitOr, Sub};

use crate::BLOCK_ROWS;
use crate::kernels::Kernels;

pub(crate) const WORDS: usize = BLOCK_ROWS / 64;

/// A set of rows of one block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mask(pub [u64; WORDS]);

impl Mask {
    /// No rows.
    pub const NONE: Self = Self([0; WORDS]);
    /// Every row of a full block.
    pub const FULL: Self = Self([u64::MAX; WORDS]);

    /// The first `len` rows.
    #[inline]
    pub fn first(len: usize) -> Self {
        if len >= BLOCK_ROWS {
            return Self::FULL;
        }
        let mut mask = Self::NONE;
        mask.0[..len / 64].fill(u64::MAX);
        mask.0[len / 64] = (1 << (len % 64)) - 1;
        mask
    }

    /// The rows whose value passes `test`.
    #[inline(always)]
    pub fn of<T: Copy>(values: &[T], mut test: impl FnMut(T) -> bool) -> Self {
        let mut mask = Self::NONE;
        for (word, chunk) in mask.0.iter_mut().zip(values.chunks(64)) {
            *word = chunk.iter().enumerate().fold(0, |word, (bit, &value)| word | u64::from(test(value)) << bit);
        }
        mask
    }

    /// Whether `row` is in the set.
    #[inline]
    pub fn get(&self, row: usize) -> bool {
        self.0[row / 64] >> (row % 64) & 1 != 0
    }

    /// Adds `row`.
    #[inline]
    pub fn set(&mut self, row: usize) {
        self.0[row / 64] |= 1 << (row % 64);
    }

    /// Removes `row`.
    #[inline]
    pub fn clear(&mut self, row: usize) {
        self.0[row / 64] &= !(1 << (row % 64));
    }

    /// Adds those of `rows` that `other` lacks, moved so that the range starts at `start`.
    #[inline]
    pub fn insert_absent(&mut self, mut start: usize, other: &Self, mut rows: std::ops::Range<usize>) {
        while !rows.is_empty() {
            let len = rows.len().min(64 - rows.start % 64).min(64 - start % 64);
            let bits = !other.0[rows.start / 64] >> (rows.start % 64) & u64::MAX >> (64 - len);
            self.0[start / 64] |= bits << (start % 64);
            (start, rows.start) = (start + len, rows.start + len);
        }
    }

    /// Whether the set has no rows.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |any, word| any | word) == 0
    }

    /// The number of rows.
    #[inline]
    pub fn count(&self) -> usize {
        crate::vectorized!(self.0.iter().map(|word| word.count_ones() as usize).sum())
    }

    /// One past the last row; 0 for no rows.
    #[inline]
    pub fn end(&self) -> usize {
        self.0.iter().rposition(|&word| word != 0).map_or(0, |at| at * 64 + 64 - self.0[at].leading_zeros() as usize)
    }

    /// Calls `visit` with each row, in order.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        for (at, &word) in self.0.iter().enumerate() {
            let mut rest = word;
            while rest != 0 {
                visit(at * 64 + rest.trailing_zeros() as usize);
                rest &= rest - 1;
            }
        }
    }

    /// This set as it is once the rows outside `kept` are removed and the others close up.
    pub fn among(&self, kept: &Self) -> Self {
        Kernels::best().among(self, kept)
    }

    /// [`Self::among`], given a way to close up the bits of one word.
    #[inline(always)]
    pub(crate) fn among_by(&self, kept: &Self, extract_bits: impl Fn(u64, u64) -> u64) -> Self {
        let (mut out, mut len, mut pending) = (Self::NONE, 0, 0u128);
        for (&word, &kept) in self.0.iter().zip(&kept.0) {
            let (at, before) = (len / 64, len % 64);
            pending |= u128::from(extract_bits(word, kept)) << before;
            out.0[at] = pending as u64;
            len += kept.count_ones() as usize;
            pending >>= (len / 64 - at) * 64;
        }
        if let Some(last) = out.0.get_mut(len / 64) {
            *last = pending as u64;
        }
        out
    }
}

impl BitAnd for Mask {
    type Output = Self;
    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & other.0[at]))
    }
}

impl BitOr for Mask {
    type Output = Self;
    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] | other.0[at]))
    }
}

impl Sub for Mask {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & !other.0[at]))
    }
}
