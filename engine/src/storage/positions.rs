//! Which positions of the callers' sources have been committed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::error::{Error, Result, invalid};
use crate::limits;

/// Ranges, and not one high mark, so that commits which overtake each other are not taken for repeats.
#[derive(Clone, Default)]
pub(crate) struct Positions(Arc<BTreeMap<Arc<str>, Ranges>>);

type Ranges = Arc<Vec<Range<u64>>>;

impl Positions {
    /// The ranges of a source: ascending, and with gaps between them.
    pub fn of(&self, source: &str) -> &[Range<u64>] {
        self.0.get(source).map_or(&[], |ranges| ranges)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Range<u64>)> {
        self.0.iter().flat_map(|(source, ranges)| ranges.iter().map(|range| (&**source, range.clone())))
    }

    /// The places of the ranges of `source` that overlap `range`, or that it would join.
    fn touching(&self, source: &str, range: &Range<u64>) -> Range<usize> {
        let stored = self.of(source);
        let first = stored.partition_point(|other| other.end < range.start);
        first..first + stored[first..].partition_point(|other| other.start <= range.end)
    }

    pub fn add(&mut self, source: &str, range: &Range<u64>) {
        let touching = self.touching(source, range);
        let ranges = Arc::make_mut(Arc::make_mut(&mut self.0).entry(source.into()).or_default());
        let join = |all: Range<u64>, other: &Range<u64>| all.start.min(other.start)..all.end.max(other.end);
        let joined = ranges[touching.clone()].iter().fold(range.clone(), join);
        ranges.splice(touching, [joined]);
    }

    /// The first position that is not stored, counting from the least that is.
    pub fn first_missing(&self, source: &str) -> Option<u64> {
        self.of(source).first().map(|first| first.end)
    }

    /// The parts of `range` that are not stored.
    pub fn missing(&self, source: &str, range: &Range<u64>) -> Vec<Range<u64>> {
        let mut missing = Vec::new();
        let mut start = range.start;
        for stored in &self.of(source)[self.touching(source, range)] {
            missing.push(start..stored.start);
            start = start.max(stored.end);
        }
        missing.push(start..range.end);
        missing.retain(|part| !part.is_empty());
        missing
    }

    /// Whether a commit of these ranges repeats one that is stored. Fails if it does so in part, or leaves too many gaps.
    pub fn is_repeat(&self, commit: &[(String, Range<u64>)]) -> Result<bool> {
        let is_new = |(source, range): &&(String, Range<u64>)| self.missing(source, range) == [range.clone()];
        let Some((name, range)) = commit.iter().find(|part| !is_new(part)) else {
            return self.check_gaps(commit).map(|()| false);
        };
        if commit.iter().all(|(source, range)| self.missing(source, range).is_empty()) {
            return Ok(true);
        }
        let own = self.missing(name, range).first().map(|missing| missing.start);
        let stored = own.into_iter().chain(self.first_missing(name)).min().unwrap_or(0);
        Err(Error::Overlap { name: name.clone(), stored })
    }

    fn check_gaps(&self, commit: &[(String, Range<u64>)]) -> Result<()> {
        for (source, range) in commit {
            if self.of(source).len() > limits::POSITION_GAPS && self.touching(source, range).is_empty() {
                invalid!(
                    "source {source:?} has {} gaps, which is the limit, and this commit would open another; start each \
                     range where the last ended, and commit the gaps that will never be filled with no rows, the first \
                     at {}",
                    limits::POSITION_GAPS,
                    self.first_missing(source).unwrap_or(0)
                );
            }
        }
        Ok(())
    }
}
