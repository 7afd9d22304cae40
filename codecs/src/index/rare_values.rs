//! The postings that pay for their bytes: those of the rare values of a column with few values, such as the errors
//! among log levels. Such a column gets them unasked. The layout is that of [`super::inverted`].

use roaring::RoaringBitmap;

use super::{Format, IndexKind, inverted};
use crate::{Column, Result};

pub(super) const FORMAT: Format =
    Format { tag: 4, name: "rare_values", zone_blocks: 64, parameter: None, build, probe: inverted::probe };

const MOST_VALUES: usize = 64;
/// A value is rare if no more than one row in this many has it: most blocks then need not be read for it.
const RARITY: usize = 1024;

impl IndexKind {
    /// Whether this is the kind that columns get without asking.
    pub fn is_unasked(self) -> bool {
        self.tag == FORMAT.tag
    }

    /// The index that a column with this many strings gets when none was asked for.
    pub(crate) fn unasked(strings: usize) -> Option<Self> {
        (2..=MOST_VALUES).contains(&strings).then_some(Self { tag: FORMAT.tag, parameter: 0.0 })
    }
}

fn build(zone: &Column, _: f64, out: &mut Vec<u8>) -> Result<()> {
    let slot = |code: i64| code as usize % MOST_VALUES;
    // Alternate rows count apart, so that a run of one value does not wait on one counter.
    let mut counts = [[0u32; 4]; MOST_VALUES];
    zone.for_each_valid(|row, code| counts[slot(code)][row % 4] += 1);
    let counts = counts.map(|parts| parts.iter().sum::<u32>() as usize);
    let is_rare = counts.map(|count| count > 0 && count * RARITY <= zone.rows());
    let mut postings = vec![RoaringBitmap::new(); MOST_VALUES];
    if is_rare.contains(&true) {
        zone.for_each_valid(|row, code| _ = is_rare[slot(code)] && postings[slot(code)].insert(row as u32));
    }
    inverted::write((0..).zip(postings).filter(|&(code, _)| counts[slot(code)] > 0), out)
}
