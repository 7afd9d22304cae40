//! Which segments to merge: pure functions of what the manifest knows.

use std::ops::Range;

/// A size tier holds segments within this factor of each other, and is merged once it has this many.
const TIER_FACTOR: u64 = 8;
/// Smaller segments are all in the lowest tier.
const SMALLEST_ROWS: u64 = 32;
/// In the background, a row is rewritten only for a segment this many times as large.
const LEAST_GROWTH: u64 = 4;
/// The most outputs of a merge that is split by time.
const MOST_OUTPUTS: u64 = 4;

/// What a segment, or a merge of several, takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// Rows.
    pub rows: u64,
    /// Strings in dictionaries. A merge needs memory for each.
    pub strings: u64,
    /// Their total length.
    pub string_bytes: u64,
}

impl Size {
    /// Both together.
    pub fn plus(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            strings: self.strings + other.strings,
            string_bytes: self.string_bytes + other.string_bytes,
        }
    }

    fn fits(self, most: Self) -> bool {
        self.rows <= most.rows && self.strings <= most.strings && self.string_bytes <= most.string_bytes
    }
}

/// What the policy knows of a segment.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    /// Its size, without the rows that were deleted.
    pub size: Size,
    /// Its earliest and latest time.
    pub times: (i64, i64),
    /// A time near the middle of its rows', which one stray row does not move.
    pub middle: i64,
}

/// The greatest merge.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Of the output.
    pub size: Size,
    /// The most inputs.
    pub fan_in: usize,
}

impl Limits {
    /// Whether a segment of this size is small enough for the background to merge it again.
    pub fn leave_room_for(&self, size: Size) -> bool {
        (1..LEAST_GROWTH).fold(size, |total, _| total.plus(size)).fits(self.size)
    }
}

/// A merge to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pick {
    /// Positions among the candidates.
    pub inputs: Vec<usize>,
    /// The number of time ranges to split the output into.
    pub outputs: usize,
}

fn by_time(segments: &[Candidate], wanted: impl Fn(&Candidate) -> bool) -> Vec<usize> {
    let mut positions: Vec<_> = (0..segments.len()).filter(|&at| wanted(&segments[at])).collect();
    positions.sort_by_key(|&at| segments[at].middle);
    positions
}

/// The longest run of `positions` from `start` that one merge can take.
fn run_from(segments: &[Candidate], positions: &[usize], start: usize, limits: &Limits) -> Range<usize> {
    let mut total = Size::default();
    let fits = |&&at: &&usize| {
        total = total.plus(segments[at].size);
        total.fits(limits.size)
    };
    start..start + positions[start..].iter().take(limits.fan_in).take_while(fits).count().max(1)
}

/// The next merge for the background: neighbours in time from the lowest size tier that is full.
pub fn next_merge(segments: &[Candidate], limits: &Limits) -> Option<Pick> {
    let tier = |segment: &Candidate| (segment.size.rows / SMALLEST_ROWS).max(1).ilog(TIER_FACTOR);
    (0..=segments.iter().map(tier).max()?).find_map(|level| {
        let positions = by_time(segments, |segment| tier(segment) == level && limits.leave_room_for(segment.size));
        let runs = (0..positions.len()).map(|start| run_from(segments, &positions, start, limits));
        // A run is ripe if it is long, or if it ends only because nothing more fits.
        let ripe = runs.filter(|run| run.len() as u64 >= TIER_FACTOR || (run.len() > 1 && run.end < positions.len()));
        let spread = |run: &Range<usize>| {
            segments[positions[run.end - 1]].middle.abs_diff(segments[positions[run.start]].middle)
        };
        let best = ripe.min_by_key(|run| (std::cmp::Reverse(run.len()), spread(run)))?;
        Some(Pick { inputs: positions[best].to_vec(), outputs: 1 })
    })
}

/// One round of a full compaction: every segment is in one pick, with as many neighbours in time as fit. Repeating it
/// until each pick has one input leaves no two neighbours that could be one.
///
/// With `untangle`, large segments that hold the same stretch of time are merged even where they do not fit in one,
/// and split by time.
pub fn compaction_round(segments: &[Candidate], limits: &Limits, untangle: bool) -> Vec<Pick> {
    let positions = by_time(segments, |_| true);
    let wider = Limits { size: Size { rows: limits.size.rows * (MOST_OUTPUTS - 1), ..limits.size }, ..*limits };
    let (mut picks, mut start) = (Vec::new(), 0);
    while start < positions.len() {
        let first = &segments[positions[start]];
        let holds = |segment: &Candidate, time: i64| segment.times.0 < time && time < segment.times.1;
        let overlaps =
            |&&at: &&usize| untangle && holds(first, segments[at].middle) && holds(&segments[at], first.middle);
        let tangled = positions[run_from(segments, &positions, start, &wider)].iter().take_while(overlaps).count();
        let inputs = positions[start..run_from(segments, &positions, start, limits).end.max(start + tangled)].to_vec();
        let rows: u64 = inputs.iter().map(|&at| segments[at].size.rows).sum();
        // The cuts come from a sample, so a split output is given room to spare.
        let outputs =
            if rows > limits.size.rows && inputs.len() > 1 { (rows + rows / 8).div_ceil(limits.size.rows) } else { 1 };
        start += inputs.len();
        picks.push(Pick { inputs, outputs: outputs as usize });
    }
    picks
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits { size: Size { rows: 1 << 20, strings: 1 << 20, string_bytes: 1 << 30 }, fan_in: 16 };

    fn segment(rows: u64, start: i64, end: i64) -> Candidate {
        Candidate { size: Size { rows, ..Size::default() }, times: (start, end), middle: start.midpoint(end) }
    }

    fn apply(segments: &mut Vec<Candidate>, mut pick: Pick) -> u64 {
        pick.inputs.sort_unstable();
        let inputs: Vec<_> = pick.inputs.iter().rev().map(|&at| segments.remove(at)).collect();
        let rows = inputs.iter().map(|input| input.size.rows).sum();
        let times = inputs.iter().map(|input| input.times);
        segments.push(segment(rows, times.clone().map(|t| t.0).min().unwrap(), times.map(|t| t.1).max().unwrap()));
        rows
    }

    #[test]
    fn steady_commits_keep_few_segments_and_rewrite_each_row_a_few_times() {
        let (mut segments, mut rewritten) = (Vec::new(), 0);
        for commit in 0..5_000 {
            segments.push(segment(500, commit, commit));
            while let Some(pick) = next_merge(&segments, &LIMITS) {
                rewritten += apply(&mut segments, pick);
            }
            assert!(segments.len() < 40);
        }
        assert!(segments.iter().all(|segment| segment.size.rows <= LIMITS.size.rows));
        assert!(rewritten < 5 * 5_000 * 500, "{rewritten}");
    }

    #[test]
    fn neighbours_in_time_are_preferred() {
        let mut segments: Vec<_> = (0..16).map(|at| segment(100, at, at)).collect();
        segments.insert(3, segment(100, 1 << 50, 1 << 50));
        assert!(!next_merge(&segments, &LIMITS).unwrap().inputs.contains(&3));
    }

    #[test]
    fn compaction_respects_the_greatest_size_and_splits_what_overlaps() {
        let in_order: Vec<_> = (0..6).map(|at| segment(400_000, at * 10, at * 10 + 9)).collect();
        let inputs: Vec<_> = compaction_round(&in_order, &LIMITS, true).into_iter().map(|pick| pick.inputs).collect();
        assert_eq!(inputs, [[0, 1], [2, 3], [4, 5]]);

        let shuffled = vec![segment(400_000, 0, 59); 6];
        assert_eq!(compaction_round(&shuffled, &LIMITS, true), [Pick { inputs: (0..6).collect(), outputs: 3 }]);
        assert_eq!(compaction_round(&shuffled, &LIMITS, false).len(), 3);
    }
}
