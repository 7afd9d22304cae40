//! Which positions of the callers' sources have been committed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::{Error, Result};

/// The gaps that are remembered for one source. Older ones count as stored.
const MOST_GAPS: usize = 256;

/// Ranges, and not one high mark, so that commits which overtake each other are not taken for repeats.
#[derive(Clone, Default)]
pub(crate) struct Positions(Arc<BTreeMap<Arc<str>, Ranges>>);

type Ranges = Arc<[Range<u64>]>;

impl Positions {
    /// The ranges of a source: ascending, and with gaps between them.
    pub fn of(&self, source: &str) -> &[Range<u64>] {
        self.0.get(source).map_or(&[], |ranges| ranges)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Range<u64>)> {
        self.0.iter().flat_map(|(source, ranges)| ranges.iter().map(|range| (&**source, range.clone())))
    }

    pub fn add(&mut self, source: &str, range: &Range<u64>) {
        let (touching, mut ranges): (Vec<_>, Vec<_>) =
            self.of(source).iter().cloned().partition(|other| other.start <= range.end && range.start <= other.end);
        ranges
            .push(touching.iter().fold(range.clone(), |all, other| all.start.min(other.start)..all.end.max(other.end)));
        ranges.sort_by_key(|range| range.start);
        if ranges.len() > MOST_GAPS + 1 {
            ranges[0].start = ranges.remove(0).start;
        }
        Arc::make_mut(&mut self.0).insert(source.into(), ranges.into());
    }

    /// Whether a commit of these ranges repeats one that is stored. Fails if it does so in part.
    pub fn is_repeat(&self, commit: &[(String, Range<u64>)]) -> Result<bool> {
        let ranges = || commit.iter().map(|(source, range)| (source, range, self.of(source)));
        let Some((name, _, stored)) =
            ranges().find(|(_, range, stored)| stored.iter().any(|old| old.start < range.end && range.start < old.end))
        else {
            return Ok(false);
        };
        if ranges().all(|(_, range, stored)| stored.iter().any(|old| old.start <= range.start && range.end <= old.end))
        {
            return Ok(true);
        }
        Err(Error::Overlap { name: name.clone(), stored: stored.last().map_or(0, |last| last.end) })
    }
}
