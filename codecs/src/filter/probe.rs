//! Tests decoded codes, in the way that suits the set of those that pass.

use super::{Check, Spans};
use crate::kernels::Kernels;
use crate::{Lane, Mask};

/// Up to this many ranges are compared one by one, in vectors.
const FEW_RANGES: usize = 6;
/// Up to this many possible codes get a bit each.
const MOST_BITS: u64 = 1 << 26;

/// How a decoded code is tested.
enum Probe {
    Ranges,
    Bits {
        min: i64,
        bits: Vec<u64>,
    },
    /// One bit for each hash of a wanted code, so that most others need no search.
    Hashed {
        shift: u32,
        bits: Vec<u64>,
    },
    Search,
    Check(Check, bool),
}

/// A test of the codes of one segment.
pub(crate) struct CodeTest {
    pub nulls: bool,
    /// The codes that pass, or with [`Probe::Check`], that may.
    codes: Spans<i64>,
    probe: Probe,
}

#[inline(always)]
fn hash_bit(code: i64, shift: u32) -> u64 {
    (code as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> shift
}

fn bitset(len: u64, set: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut bits = vec![0; len.div_ceil(64) as usize];
    set.for_each(|bit| bits[bit as usize / 64] |= 1 << (bit % 64));
    bits
}

#[inline(always)]
fn has_bit(bits: &[u64], bit: u64) -> bool {
    bits.get(bit as usize / 64).is_some_and(|word| word >> (bit % 64) & 1 != 0)
}

impl Probe {
    fn choose(codes: &Spans<i64>, (min, max): (i64, i64), rows: usize) -> Self {
        let all = || codes.ranges_within(min, max).flat_map(|(first, last)| first..=last);
        let (span, wanted) = (max.abs_diff(min), codes.count_within(min, max));
        if codes.ranges_within(min, max).nth(FEW_RANGES).is_none() {
            Self::Ranges
        } else if span < MOST_BITS && span / 64 < rows as u64 && wanted < 4 * rows as u128 {
            Self::Bits { min, bits: bitset(span + 1, all().map(|code| code.abs_diff(min))) }
        } else if wanted < rows as u128 {
            let len = (wanted as u64 * 32).next_power_of_two();
            let shift = 64 - len.trailing_zeros();
            Self::Hashed { shift, bits: bitset(len, all().map(|code| hash_bit(code, shift))) }
        } else {
            Self::Search
        }
    }
}

impl CodeTest {
    /// For about so many `rows` with codes within `bounds`. With a `check`, codes pass for which it gives that result.
    pub fn new(nulls: bool, codes: Spans<i64>, check: Option<(Check, bool)>, bounds: (i64, i64), rows: usize) -> Self {
        let probe = match check {
            Some((check, result)) => Probe::Check(check, result),
            None => Probe::choose(&codes, bounds, rows),
        };
        Self { nulls, codes, probe }
    }

    /// `Some(true)` if all of `min..=max` pass and `Some(false)` if none does, as far as is known untested.
    #[inline]
    pub fn covers(&self, min: i64, max: i64) -> Option<bool> {
        self.codes.covers(min, max).filter(|_| !matches!(self.probe, Probe::Check(..)))
    }

    /// The rows of `lane` that pass. Those outside `candidates` may be reported either way.
    pub fn matching_rows(&self, lane: &Lane, candidates: &Mask) -> Mask {
        let codes = lane.codes();
        let valid = lane.valid.unwrap_or(Mask::FULL);
        let one_by_one = |rows: Mask, passes: &dyn Fn(i64) -> bool| {
            let mut mask = Mask::NONE;
            (rows & valid).for_each(|row| {
                if passes(codes[row]) {
                    mask.set(row);
                }
            });
            mask
        };
        let passing = match &self.probe {
            Probe::Ranges => {
                let ranges = self.codes.ranges_within(lane.min, lane.max);
                ranges.fold(Mask::NONE, |mask, (first, last)| mask | Kernels::best().between(codes, first, last))
            }
            Probe::Bits { min, bits } => {
                crate::vectorized!(Mask::of(codes, |code| has_bit(bits, code.wrapping_sub(*min) as u64)))
            }
            Probe::Hashed { shift, bits } => {
                let likely = crate::vectorized!(Mask::of(codes, |code| has_bit(bits, hash_bit(code, *shift))));
                one_by_one(likely & *candidates, &|code| self.codes.contains(&code))
            }
            Probe::Search => one_by_one(*candidates, &|code| self.codes.contains(&code)),
            Probe::Check(check, result) => {
                one_by_one(*candidates, &|code| (check.passes)(&code.to_le_bytes()) == *result)
            }
        };
        if self.nulls { passing | (Mask::FULL - valid) } else { passing & valid }
    }

    /// About what testing a row costs, in comparisons.
    pub fn cost(&self) -> f64 {
        match self.probe {
            Probe::Ranges => 1.0,
            Probe::Bits { .. } | Probe::Hashed { .. } => 3.0,
            Probe::Search | Probe::Check(..) => 30.0,
        }
    }
}
