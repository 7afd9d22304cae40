//! Bucketing many times at once, with the calendar consulted only once for each stretch of equal buckets.

use std::ops::Range;

use super::grain::Cuts;
use super::{Buckets, is_open};

/// The most stretches that one call remembers, which bounds the cost of keeping them in order.
const MOST_REMEMBERED: usize = 2_048;

/// Neighbouring buckets of one length.
#[derive(Clone, Copy, Default)]
struct Stretch {
    start: i64,
    length: u64,
    step: u64,
    /// `2^64 / step`, rounded down: multiplying is faster than dividing.
    reciprocal: u64,
}

impl Stretch {
    fn new(times: Range<i64>, step: i64) -> Self {
        let step = step.max(1) as u64;
        Self { start: times.start, length: times.end.abs_diff(times.start), step, reciprocal: u64::MAX / step }
    }

    #[inline]
    fn holds(&self, time: i64) -> bool {
        (time.wrapping_sub(self.start) as u64) < self.length
    }

    #[inline]
    fn floor(&self, time: i64) -> i64 {
        let elapsed = time.wrapping_sub(self.start) as u64;
        // The quotient may be one too small, which leaves one step too many in the remainder.
        let quotient = ((u128::from(elapsed) * u128::from(self.reciprocal)) >> 64) as u64;
        let remainder = elapsed - quotient * self.step;
        time - remainder.min(remainder.wrapping_sub(self.step)) as i64
    }
}

impl Buckets {
    /// Replaces each time by its [`floor`](Self::floor). The times may be in any order.
    pub fn floor_all(&self, times: &mut [i64]) {
        let mut known: Vec<Stretch> = Vec::new();
        let mut current = Stretch::default();
        for chunk in times.chunks_mut(32) {
            // After one time outside the current stretch, search for each: in random order a guess costs more.
            let mut times = chunk.iter_mut().filter(|time| !is_open(**time)).peekable();
            while let Some(time) = times.next_if(|time| current.holds(**time)) {
                *time = current.floor(*time);
            }
            for time in times {
                let after = known.partition_point(|stretch| stretch.start <= *time);
                current = match known[..after].last() {
                    Some(stretch) if stretch.holds(*time) => *stretch,
                    _ if current.holds(*time) => current,
                    _ => self.learn_stretch(*time, &mut known, after),
                };
                *time = current.floor(*time);
            }
        }
    }

    #[cold]
    fn learn_stretch(&self, time: i64, known: &mut Vec<Stretch>, place: usize) -> Stretch {
        let stretch = self.steady_stretch(time).unwrap_or_else(|| {
            let bucket = self.around(time);
            Stretch::new(bucket.clone(), bucket.end - bucket.start)
        });
        if known.len() < MOST_REMEMBERED {
            known.insert(place, stretch);
        }
        stretch
    }

    fn steady_stretch(&self, time: i64) -> Option<Stretch> {
        let Cuts::Grid(grid) = self.grain().cuts() else { return None };
        let steady = self.steady_near(time);
        let grid = grid.in_utc(steady.offset);
        let times = grid.around(steady.start - 1).end..grid.around(steady.end).start;
        times.contains(&time).then(|| Stretch::new(times, grid.step))
    }
}
