//! The sum, the mean and the extremes of intervals.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::IntervalMonthDayNanoType;
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use furldb::sketch::{Error, Sketch};

use super::folder::{Folder, Folding, Targets};
use crate::value::interval::{Interval, stored};

fn add_intervals<S: Sketch<Item = Interval>>(values: &dyn Array, targets: Targets<S>) -> Result<()> {
    let values = values.as_primitive::<IntervalMonthDayNanoType>().values();
    targets.add(|row| values[row].into())
}

/// The months, days and microseconds of so many intervals. No number of them overflows it.
#[derive(Clone, Default)]
struct Total {
    months: i128,
    days: i128,
    micros: i128,
    count: i128,
}

impl Total {
    fn of(interval: Interval) -> Self {
        Self { months: interval.months.into(), days: interval.days.into(), micros: interval.micros.into(), count: 1 }
    }

    fn read(stored: &[u8]) -> std::result::Result<Self, Error> {
        let (&[months, days, micros, count], []) = stored.as_chunks() else {
            return Err(Error::Damaged("a partial aggregate is malformed".into()));
        };
        let [months, days, micros, count] = [months, days, micros, count].map(i128::from_le_bytes);
        Ok(Self { months, days, micros, count })
    }

    fn absorb(&mut self, other: Self) {
        self.months += other.months;
        self.days += other.days;
        self.micros += other.micros;
        self.count += other.count;
    }

    fn interval(&self) -> Option<Interval> {
        Some(Interval {
            months: self.months.try_into().ok()?,
            days: self.days.try_into().ok()?,
            micros: self.micros.try_into().ok()?,
        })
    }
}

impl Sketch for Total {
    type Item = Interval;

    fn add(&mut self, item: Interval) {
        self.absorb(Self::of(item));
    }

    fn fold(&mut self, stored: &[u8]) -> std::result::Result<(), Error> {
        Self::read(stored).map(|other| self.absorb(other))
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        out.extend([self.months, self.days, self.micros, self.count].into_iter().flat_map(i128::to_le_bytes));
    }
}

pub(super) fn total(mean: bool) -> Box<dyn Folding> {
    Folder::new(Total::default(), add_intervals, ScalarValue::IntervalMonthDayNano(None), move |total| {
        let count = total.count as f64;
        let result = total.interval().and_then(|sum| if mean { sum.scaled(|field| field / count) } else { Some(sum) });
        Ok(ScalarValue::IntervalMonthDayNano(Some(stored(result)?)))
    })
}

#[derive(Clone)]
struct Extreme {
    is_greatest: bool,
    best: Option<Interval>,
}

impl Sketch for Extreme {
    type Item = Interval;

    /// Of equal lengths it takes the same whatever their order.
    fn add(&mut self, item: Interval) {
        let rank = |interval: Interval| (interval.length(), interval.months, interval.days);
        if self.best.is_none_or(|best| (rank(item) > rank(best)) == self.is_greatest) {
            self.best = Some(item);
        }
    }

    fn fold(&mut self, stored: &[u8]) -> std::result::Result<(), Error> {
        if let Some(other) = Total::read(stored)?.interval() {
            self.add(other);
        }
        Ok(())
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        Total::of(self.best.unwrap_or_default()).store(out);
    }
}

pub(super) fn extreme(is_greatest: bool) -> Box<dyn Folding> {
    Folder::new(
        Extreme { is_greatest, best: None },
        add_intervals,
        ScalarValue::IntervalMonthDayNano(None),
        |extreme| Ok(ScalarValue::IntervalMonthDayNano(Some(stored(extreme.best)?))),
    )
}
