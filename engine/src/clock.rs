//! What a table has seen of the clock, and the time that its purges go by.
//!
//! A *leap* is a step forward of more than the table's shortest retention. It may be a long stop or a wrong clock, and
//! nothing tells which. So a source purges as if the leap had taken no time, until its own retention has passed on the
//! new clock. By then the rows from before have expired either way.

/// Past this, leaps that no longer matter are forgotten, and then neighbours are joined.
const MOST_LEAPS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leap {
    /// The last reading before it.
    pub from: i64,
    /// The first reading after it.
    pub to: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Clock {
    pub latest: i64,
    /// Ascending.
    pub leaps: Vec<Leap>,
}

/// The least and the greatest retention of a table's sources, in microseconds.
#[derive(Clone, Copy)]
pub(crate) struct Retentions {
    pub shortest: i64,
    pub longest: i64,
}

impl Default for Clock {
    fn default() -> Self {
        Self { latest: i64::MIN, leaps: Vec::new() }
    }
}

impl Clock {
    /// What is known once the clock has read `now`.
    pub fn advanced(&self, now: i64, retentions: Retentions) -> Self {
        let mut next = self.clone();
        // A clock that comes back to where a leap began shows that leap to have been wrong. One that is earlier still,
        // as on a machine that boots in 1970, says nothing.
        let is_undone = |leap: &Leap| (leap.from.saturating_sub(retentions.shortest)..leap.to).contains(&now);
        if let Some(at) = next.leaps.iter().position(is_undone) {
            next.latest = next.leaps[at].from;
            next.leaps.truncate(at);
        }
        if now.saturating_sub(next.latest) > retentions.shortest {
            next.leaps.push(Leap { from: next.latest, to: now });
        }
        next.latest = next.latest.max(now);
        if next.leaps.len() > MOST_LEAPS {
            next.forget_a_leap(now.saturating_sub(retentions.longest));
        }
        next
    }

    fn forget_a_leap(&mut self, matters_from: i64) {
        let joined_length = |&at: &usize| self.leaps[at + 1].to.abs_diff(self.leaps[at].from);
        match (0..self.leaps.len() - 1).min_by_key(joined_length) {
            Some(at) if self.leaps[0].to > matters_from => {
                self.leaps[at + 1].from = self.leaps[at].from;
                self.leaps.remove(at);
            }
            _ => drop(self.leaps.remove(0)),
        }
    }

    /// `now`, less the leaps after which `retention` has not passed yet.
    pub fn steady(&self, now: i64, retention: i64) -> i64 {
        let recent = self.leaps.iter().filter(|leap| (0..retention).contains(&now.saturating_sub(leap.to)));
        recent.fold(now, |time, leap| time.saturating_sub(leap.to.saturating_sub(leap.from).max(0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEPT: Retentions = Retentions { shortest: 10, longest: 1_000 };

    fn after(readings: impl IntoIterator<Item = i64>) -> Clock {
        readings.into_iter().fold(Clock { latest: 100, leaps: Vec::new() }, |clock, now| clock.advanced(now, KEPT))
    }

    #[test]
    fn each_source_believes_a_leap_once_its_own_retention_has_passed() {
        let clock = after([5_000, 5_009, 5_012]);
        assert_eq!([clock.steady(5_009, 10), clock.steady(5_012, 10), clock.steady(5_012, 1_000)], [109, 5_012, 112]);
    }

    #[test]
    fn a_leap_that_is_taken_back_is_forgotten_and_one_to_the_distant_past_changes_nothing() {
        assert_eq!(after([5_000, 103]), after([103]));
        assert_eq!(after([150, 0, 155]), after([150, 155]));
    }

    #[test]
    fn a_clock_that_only_ever_leaps_lags_by_little_more_than_the_retention() {
        let now = 100 + 500 * 20;
        let clock = after((120..=now).step_by(20));
        assert_eq!(clock.steady(now, 10), now - 20);
        assert!(clock.leaps.len() <= MOST_LEAPS && (now - 1_200..=now - 1_000).contains(&clock.steady(now, 1_000)));
    }
}
