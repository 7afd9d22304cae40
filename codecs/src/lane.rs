//! One column of one block, decoded.

use crate::kernels::{self, Kernels};
use crate::{BLOCK_ROWS, Mask};

/// Up to [`BLOCK_ROWS`] codes of one column.
///
/// Every code lies in `min..=max`, those of null rows too, so arithmetic need not look at `valid`. The bounds need
/// not be tight. Bytes that were forged with a matching checksum can break them: index with care.
#[derive(Clone)]
#[repr(C, align(64))]
pub struct Lane {
    codes: [i64; BLOCK_ROWS],
    len: usize,
    /// So many of the first codes are equal. A constant is then not written again for each block.
    uniform: usize,
    /// The rows that are not null; `None` when none is null.
    pub valid: Option<Mask>,
    /// A lower bound of the codes.
    pub min: i64,
    /// An upper bound of the codes.
    pub max: i64,
}

impl Default for Lane {
    fn default() -> Self {
        Self { codes: [0; BLOCK_ROWS], len: 0, uniform: 0, valid: None, min: 0, max: 0 }
    }
}

impl Lane {
    /// The codes, one for each row.
    #[inline]
    pub fn codes(&self) -> &[i64] {
        &self.codes[..self.len]
    }

    /// The codes, to be changed. The caller keeps the bounds true.
    #[inline]
    pub fn codes_mut(&mut self) -> &mut [i64] {
        self.uniform = 0;
        &mut self.codes[..self.len]
    }

    /// Sets the number of rows and gives their codes to be written. The caller sets the other fields.
    #[inline]
    pub fn resize(&mut self, len: usize) -> &mut [i64] {
        self.len = len;
        self.codes_mut()
    }

    /// The one code that every row has, if the bounds show that.
    #[inline]
    pub fn constant(&self) -> Option<i64> {
        (self.min == self.max && self.valid.is_none()).then_some(self.min)
    }

    /// Makes the lane `len` rows of `code`, or of null.
    #[inline]
    pub fn fill(&mut self, code: Option<i64>, len: usize) {
        let value = code.unwrap_or(0);
        if self.uniform < len || self.codes[0] != value {
            crate::vectorized!(self.resize(len).fill(value));
            self.uniform = len;
        }
        self.len = len;
        (self.min, self.max, self.valid) = (value, value, code.is_none().then_some(Mask::NONE));
    }

    /// Sets the nulls of freshly written codes, and tight bounds.
    pub fn seal(&mut self, valid: Option<Mask>) {
        let all = Mask::first(self.len);
        self.valid = valid.map(|valid| valid & all).filter(|valid| *valid != all);
        if let Some(valid) = self.valid {
            let filler = valid.end().checked_sub(1).map_or(0, |last| self.codes[last]);
            let (kernels, codes) = (Kernels::best(), self.codes_mut());
            kernels.compress(codes, &valid);
            kernels.expand(codes, &valid, filler);
        }
        (self.min, self.max) = kernels::bounds(self.codes());
    }

    /// Copies `codes` in and seals the lane.
    pub fn load(&mut self, codes: &[i64], valid: Option<Mask>) {
        self.resize(codes.len()).copy_from_slice(codes);
        self.seal(valid);
    }

    /// Removes the rows outside `kept`.
    #[inline]
    pub fn retain(&mut self, kept: &Mask) {
        self.len = Kernels::best().compress(self.codes_mut(), kept);
        self.valid = self.valid.map(|valid| valid.among(kept)).filter(|valid| *valid != Mask::first(self.len));
    }

    /// Becomes the rows of `other` that are in `kept`.
    #[inline]
    pub fn copy_kept(&mut self, other: &Self, kept: Option<&Mask>) {
        self.resize(other.len).copy_from_slice(other.codes());
        (self.min, self.max, self.valid) = (other.min, other.max, other.valid);
        if let Some(kept) = kept {
            self.retain(kept);
        }
    }
}
