//! A comparison of two lanes, straight to a mask.

use super::CodeTest;
use crate::kernels::Kernels;
use crate::{Lane, Mask};

/// Two slots whose codes compare as their values do, and which outcomes pass.
#[derive(Clone, Copy)]
pub(crate) struct Comparison {
    pub slots: [usize; 2],
    less: bool,
    equal: bool,
    greater: bool,
    nulls: bool,
}

impl Comparison {
    /// `test` is of -1, 0 and 1, for less, equal and greater.
    pub fn new(slots: [usize; 2], test: &CodeTest) -> Option<Self> {
        let passes = |sign: i64| test.covers(sign, sign);
        Some(Self { slots, less: passes(-1)?, equal: passes(0)?, greater: passes(1)?, nulls: test.nulls })
    }

    /// The rows that pass. Those past the end of the lanes may be reported either way.
    pub fn matching_rows(&self, left: &Lane, right: &Lane) -> Mask {
        let kernels = Kernels::best();
        let unlike_equal = match (self.less != self.equal, self.greater != self.equal) {
            (true, true) => kernels.differing(left.codes(), right.codes()),
            (true, false) => kernels.greater(right.codes(), left.codes()),
            (false, true) => kernels.greater(left.codes(), right.codes()),
            (false, false) => Mask::NONE,
        };
        let mut passing = if self.equal { Mask::FULL - unlike_equal } else { unlike_equal };
        for &valid in left.valid.iter().chain(&right.valid) {
            passing = if self.nulls { passing | (Mask::FULL - valid) } else { passing & valid };
        }
        passing
    }
}
