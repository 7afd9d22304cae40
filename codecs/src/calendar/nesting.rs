//! Which buckets of a rollup can serve the buckets of a query.

use std::ops::Range;

use super::grain::{Cuts, Grid};
use super::{Buckets, MAX_TIME, MIN_TIME, is_open};

const MOST_RANGES: usize = 10_000;
/// The most boundaries that one search looks at: enough for two changes of offset in every year.
const MOST_STEPS: usize = 250_000;

/// Whether one grain's buckets lie inside another's while neither changes its offset.
#[derive(Clone, Copy, PartialEq)]
enum Nesting {
    Always,
    Sometimes,
    Never,
}

fn nesting(inner: Cuts, inner_offset: i64, outer: Cuts, outer_offset: i64) -> Nesting {
    let always = match (inner, outer) {
        (Cuts::Grid(inner), Cuts::Grid(outer)) => inner.in_utc(inner_offset).includes(outer.in_utc(outer_offset)),
        (Cuts::Grid(inner), Cuts::Months(outer)) => {
            inner.in_utc(inner_offset).includes(Grid::DAYS.in_utc(outer_offset - outer.offset))
        }
        (Cuts::Months(inner), Cuts::Months(outer)) => inner_offset == outer_offset && inner.includes(outer),
        (Cuts::Months(_), Cuts::Grid(_)) => false,
    };
    match (inner, outer) {
        _ if always => Nesting::Always,
        (Cuts::Grid(inner), Cuts::Grid(outer)) if inner.step >= outer.step => Nesting::Never,
        (Cuts::Months(inner), Cuts::Months(outer)) if inner.count >= outer.count => Nesting::Never,
        _ => Nesting::Sometimes,
    }
}

impl Buckets {
    /// The longest parts of `range`, in order, that are made of whole buckets each lying inside one bucket of
    /// `output`. With no `output`, any whole bucket will do.
    ///
    /// What is returned is always right, but the search is bounded. It stops after 10,000 parts or 250,000 irregular
    /// boundaries, and is not begun if `output` is at most half as long as these buckets.
    pub fn nested_in(&self, output: Option<&Buckets>, range: Range<i64>) -> Vec<Range<i64>> {
        let whole = self.ceil(range.start)..self.floor(range.end);
        match output {
            _ if whole.is_empty() => Vec::new(),
            Some(output) if 2 * output.typical_micros() <= self.typical_micros() => Vec::new(),
            Some(output) if !self.always_nested_in(output) => self.search_table_years(output, whole),
            _ => vec![whole],
        }
    }

    fn always_nested_in(&self, output: &Buckets) -> bool {
        let cut_alike = self.zone().is_none() || self.follows_clock() || self.grain() == output.grain();
        cut_alike
            && self.same_rules(output)
            && nesting(self.grain().cuts(), 0, output.grain().cuts(), 0) == Nesting::Always
    }

    /// Searches only the years that a table can hold. A part that reaches their limit keeps an open end.
    fn search_table_years(&self, output: &Buckets, whole: Range<i64>) -> Vec<Range<i64>> {
        let start = if is_open(whole.start) { self.floor(MIN_TIME) } else { whole.start };
        let end = if is_open(whole.end) { self.next(MAX_TIME) } else { whole.end };
        let mut parts = self.search(output, start..end);
        if let Some(first) = parts.first_mut().filter(|first| first.start == start) {
            first.start = whole.start;
        }
        if let Some(last) = parts.last_mut().filter(|last| last.end == end) {
            last.end = whole.end;
        }
        parts
    }

    fn search(&self, output: &Buckets, whole: Range<i64>) -> Vec<Range<i64>> {
        let mut parts: Vec<Range<i64>> = Vec::new();
        let mut at = whole.start;
        for _ in 0..MOST_STEPS {
            if at >= whole.end || parts.len() >= MOST_RANGES {
                break;
            }
            let (nested_to, resume) =
                self.leap(output, at, whole.end).unwrap_or_else(|| self.step(output, at, whole.end));
            match parts.last_mut() {
                Some(last) if last.end == at => last.end = nested_to,
                _ if nested_to > at => parts.push(at..nested_to),
                _ => {}
            }
            at = resume;
        }
        parts
    }

    /// From the boundary `at`, decides every bucket up to the next change of offset, if they all fare alike.
    /// Gives the end of the nested buckets, and the boundary at which to go on.
    fn leap(&self, output: &Buckets, at: i64, end: i64) -> Option<(i64, i64)> {
        let (inner, outer) = (self.steady_near(at), output.steady_near(at));
        let nesting = nesting(self.grain().cuts(), inner.offset, output.grain().cuts(), outer.offset);
        // A bucket that starts on the change itself may be cut short, and so fit where the others do not.
        if nesting == Nesting::Sometimes || at <= inner.start.max(outer.start) {
            return None;
        }
        let steady_end = inner.end.min(outer.end);
        let resume = if steady_end > end { end } else { self.floor(steady_end - 1) };
        (resume > at).then_some((if nesting == Nesting::Always { resume } else { at }, resume))
    }

    /// Like [`Self::leap`], but goes only past the output's next boundary.
    fn step(&self, output: &Buckets, at: i64, end: i64) -> (i64, i64) {
        let boundary = output.next(at).min(end);
        let bucket = self.around(boundary);
        (bucket.start, if bucket.start == boundary { boundary } else { bucket.end })
    }
}
