//! What a table has seen of the clock, and the time that its purges go by.
//!
//! Any step forward may be wrong. So purges go by a *settled* reading: one that the clock has run on from for the
//! table's *hold*. A step that is undone within the hold costs no row.
//!
//! A *leap* is a step forward of more than the table's shortest retention. It may be a long stop or a wrong clock, and
//! nothing tells which. So a source purges as if the leap had taken no time, until its own retention has passed on the
//! new clock. By then the rows from before have expired either way.
//!
//! A step as far back is a leap too. It is forgotten if the clock returns soon, as on a machine that boots in 1970.
//! Otherwise the clock was wrong before, and later leaps are measured from its new readings.

const DAY: i64 = 86_400_000_000;
/// Past this, leaps that no longer matter are forgotten, and then neighbours are joined.
const MOST_LEAPS: usize = 32;
/// A leap no longer than this may be the stop between two runs of a job, so it counts as time since an earlier leap.
const LONGEST_USUAL_STOP: i64 = 35 * DAY;
/// A longer one, up to this, may be the stop of a job that runs seldom, if the database was closed meanwhile.
const LONGEST_RARE_STOP: i64 = 400 * DAY;
/// It takes this many rare stops to make up a retention.
const RARE_STOPS: i64 = 4;
/// A leap back is believed once it has lasted for this part of the shortest retention.
const BACK_LEAP_PART: i64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leap {
    /// The last reading before it.
    pub from: i64,
    /// The first reading after it.
    pub to: i64,
    /// Whether the database was closed between the two.
    pub was_closed: bool,
}

impl Leap {
    pub fn is_forward(&self) -> bool {
        self.from < self.to
    }

    /// 0 for a leap back.
    fn length(&self) -> i64 {
        self.to.saturating_sub(self.from).max(0)
    }

    /// How much of it counts towards the `wait` after an earlier leap.
    fn credit(&self, wait: i64) -> i64 {
        match self.length() {
            length if length <= LONGEST_USUAL_STOP => length,
            length if length <= LONGEST_RARE_STOP && self.was_closed => length.min(wait / RARE_STOPS),
            _ => 0,
        }
    }

    /// Whether a clock that reads `now` has come back to where the leap began, which shows it to have been wrong.
    fn is_undone(&self, now: i64, retentions: Retentions) -> bool {
        now >= self.from.saturating_sub(retentions.shortest) && (now < self.to || !self.is_forward())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Clock {
    /// The latest reading since the last leap.
    pub latest: i64,
    /// In the order that they happened.
    pub leaps: Vec<Leap>,
    pub marks: Marks,
    /// Whether `latest` was read before the database was opened.
    pub was_closed: bool,
}

/// Two readings that follow the clock. The pending one settles once the clock is a hold past it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Marks {
    /// What purges go by.
    pub settled: i64,
    /// What settles next.
    pub pending: i64,
}

impl Marks {
    fn advanced(self, now: i64, hold: i64) -> Self {
        if now.saturating_sub(self.pending) >= hold.max(1) {
            Self { settled: self.pending, pending: now }
        } else {
            Self { settled: self.settled.min(now), pending: self.pending.min(now) }
        }
    }
}

/// The least and the greatest retention of a table's sources, in microseconds.
#[derive(Clone, Copy)]
pub(crate) struct Retentions {
    pub shortest: i64,
    pub longest: i64,
}

/// How long raw rows may outlast their retention, in microseconds.
pub(crate) fn slack(retention: i64) -> i64 {
    DAY.min(retention / 10)
}

impl Retentions {
    /// Purges lag by up to two of these, which leaves half the [`slack`] for rounding.
    pub fn hold(self) -> i64 {
        slack(self.shortest) / 4
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::trusted_at(i64::MIN)
    }
}

impl Clock {
    /// A clock that is taken to be right.
    pub fn trusted_at(now: i64) -> Self {
        Self { latest: now, leaps: Vec::new(), marks: Marks { settled: now, pending: now }, was_closed: false }
    }

    /// Takes a stored reading. The first is trusted.
    pub fn set_latest(&mut self, latest: i64) {
        if self.latest == i64::MIN {
            *self = Self::trusted_at(latest);
        }
        self.latest = latest;
        self.was_closed = false;
    }

    /// What is known once the clock has read `now`.
    pub fn advanced(&self, now: i64, retentions: Retentions) -> Self {
        let mut next = Self { marks: self.marks.advanced(now, retentions.hold()), ..self.clone() };
        if let Some(at) = next.leaps.iter().position(|leap| leap.is_undone(now, retentions)) {
            next.latest = next.leaps[at].from;
            next.leaps.truncate(at);
        }
        if now.abs_diff(next.latest) > retentions.shortest.unsigned_abs() {
            let leap = Leap { from: next.latest, to: now, was_closed: self.was_closed };
            if leap.credit(retentions.shortest) == 0 {
                // Such a leap does not show that the clock has run on from the reading before it.
                next.marks = Marks { settled: self.marks.settled.min(now), pending: now };
            }
            next.leaps.push(leap);
            next.latest = now;
        }
        next.latest = next.latest.max(now);
        let has_lasted = |leap: &mut Leap| now.saturating_sub(leap.to) > retentions.shortest / BACK_LEAP_PART;
        if next.leaps.pop_if(|leap| !leap.is_forward() && has_lasted(leap)).is_some() {
            next.leaps.retain(|leap| leap.from.max(leap.to) <= now);
        }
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

    /// `reading`, less the leaps before it after which `wait` has not passed by `now`.
    pub fn without_leaps(&self, reading: i64, now: i64, wait: i64) -> i64 {
        let mut steady = reading;
        // How much of the later leaps does not count as time that has passed.
        let mut doubted: i64 = 0;
        for leap in self.leaps.iter().rev().filter(|leap| leap.to <= now) {
            if now.saturating_sub(leap.to).saturating_sub(doubted) >= wait {
                break;
            }
            if leap.to <= reading {
                steady = steady.saturating_sub(leap.length());
            }
            doubted = doubted.saturating_add(leap.length() - leap.credit(wait));
        }
        steady
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEPT: Retentions = Retentions { shortest: 10, longest: 1_000 };

    fn after(readings: impl IntoIterator<Item = i64>) -> Clock {
        readings.into_iter().fold(Clock::trusted_at(100), |clock, now| clock.advanced(now, KEPT))
    }

    impl Clock {
        fn steady(&self, now: i64, wait: i64) -> i64 {
            self.without_leaps(now, now, wait)
        }
    }

    #[test]
    fn a_reading_settles_once_the_clock_has_run_on_from_it_for_the_hold() {
        let settled = |readings: &[i64]| {
            readings.iter().fold(Clock::trusted_at(100).marks, |marks, &now| marks.advanced(now, 10)).settled
        };
        assert_eq!([settled(&[500, 509]), settled(&[500, 510]), settled(&[500, 105, 500])], [100, 500, 105]);
    }

    #[test]
    fn each_source_believes_a_leap_once_its_own_retention_has_passed() {
        let clock = after([5_000, 5_009, 5_012]);
        assert_eq!([clock.steady(5_009, 10), clock.steady(5_012, 10), clock.steady(5_012, 1_000)], [109, 5_012, 112]);
    }

    #[test]
    fn a_leap_that_is_taken_back_is_forgotten_and_one_to_the_distant_past_changes_nothing() {
        assert_eq!(after([5_000, 103]), after([103]));
        // Purges wait for a hold after the clock's return.
        assert_eq!(after([150, 0, 155, 156]), after([150, 155, 156]));
    }

    #[test]
    fn a_clock_that_only_ever_leaps_lags_by_little_more_than_the_retention() {
        let now = 100 + 500 * 20;
        let clock = after((120..=now).step_by(20));
        assert_eq!(clock.steady(now, 10), now - 20);
        assert!(clock.leaps.len() <= MOST_LEAPS && (now - 1_200..=now - 1_000).contains(&clock.steady(now, 1_000)));
    }
}
