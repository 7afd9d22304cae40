//! The steps in which the clock leaps.

use furldb::{Error, Timestamp, col};

use crate::calendar::DAY;
use crate::field::{TIME, time_of};
use crate::world::World;

const TEN_YEARS: i64 = 3650 * DAY;

impl World<'_> {
    /// The clock is briefly ahead, by a little and then by years, which must destroy nothing.
    pub fn leap(&mut self) {
        let little = self.dice.between(1, 25 * self.era.unit);
        for ahead in (0..=self.dice.between(0, 5)).map(|leaps| little + leaps * TEN_YEARS) {
            step!("compact with the clock {ahead} ahead");
            self.set_clock(self.era.now + ahead);
            self.database().compact().unwrap();
        }
        self.set_clock(self.era.now);
        self.database().wait_for_merges().unwrap();
        self.audit();
    }

    /// Lets this much time pass in steps that are no leaps.
    fn run_for(&mut self, time: i64) {
        let end = self.era.now + time;
        while self.era.now <= end {
            self.database().wait_for_merges().unwrap();
            self.era.now += 4 * self.era.unit;
            self.set_clock(self.era.now);
        }
        self.database().wait_for_merges().unwrap();
        self.model.let_expire(self.era.now);
    }

    /// After a stop that is longer than the retention, purging must go on with nobody's help.
    pub fn stop_for_long(&mut self) {
        let Some(retention) = self.model.retention else { return };
        step!("stop for longer than the retention, and run for another");
        self.discard_jobs();
        self.era.now += retention + 1;
        self.set_clock(self.era.now);
        let window = self.model.key.as_ref().map_or(0, |key| key.window);
        self.run_for(retention + window);
        // Purges go by the last step once the clock has run on from it.
        self.era.now += self.model.slack() / 4;
        self.set_clock(self.era.now);
        self.database().wait_for_merges().unwrap();
        let overdue = Timestamp::from_micros(self.era.now - retention - self.model.slack() - window);
        let stats = self.table().stats().unwrap();
        assert!(stats.raw.segments.iter().all(|segment| *segment.times.start() >= overdue), "{stats:?}");
        self.tally.count("long stops", true);
    }

    /// The clock is ten years ahead for long enough to purge rows of its own, and is then put right. The way out that
    /// the table names must let it store rows again. The model knows little of its horizons after that.
    pub fn recover_from_wrong_clock(&mut self) {
        let Some(retention) = self.model.retention.filter(|_| !self.has_threads) else { return };
        step!("run with the clock ten years ahead, and put it right");
        self.discard_jobs();
        self.draft = None;
        let right = self.era.now + 4 * self.era.unit;
        self.era.now += TEN_YEARS;
        self.set_clock(self.era.now);
        self.model.let_expire(self.era.now);
        self.commit(20);
        self.run_for(2 * retention);
        self.era.now = right;
        self.set_clock(right);
        self.commit(20);
        while let Err(error) = self.table().delete(col(TIME).ge(Timestamp::from_micros(right))) {
            let is_named = |name: &str| matches!(&error, Error::Expired(what) if what.contains(&format!("{name:?}")));
            let at = self.model.rollups.iter().position(|rollup| is_named(&rollup.name)).unwrap();
            self.table().drop_rollup(&self.model.rollups.remove(at).name).unwrap();
        }
        self.model.rows.retain(|row| time_of(row) < right);
        assert!(self.judge().raw_from <= right);
        self.commit(40);
        self.audit();
        self.tally.count("wrong clocks put right", true);
    }
}
