//! Questions about readings, and their answers by the definitions, a row at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use furldb::arrow::array::RecordBatch;
use furldb::{Fill, Grain, Metric, Query, Timestamp, Value, col};
use serde::Serialize;

use crate::dice::Dice;
use crate::values::order_rows;

pub const MINUTE: i64 = 60_000_000;
pub const HOUR: i64 = 60 * MINUTE;

#[derive(Clone, Debug, Serialize)]
pub struct Reading {
    pub ts: Timestamp,
    /// It tells the series apart.
    pub device: Option<i64>,
    /// It changes within a series, but is the same for rows of one time.
    pub mode: String,
    pub n: Option<i64>,
    pub x: Option<f64>,
    pub note: Option<String>,
}

#[derive(Default)]
pub struct Facts {
    pub readings: Vec<Reading>,
    pub sites: BTreeMap<i64, Option<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Device,
    Mode,
    Site,
}

impl Key {
    fn expr(self) -> furldb::Expr {
        match self {
            Self::Device => col("device"),
            Self::Mode => col("mode"),
            Self::Site => col("device").look_up("devices", "site"),
        }
    }

    fn of(self, row: &Reading, facts: &Facts) -> Value {
        match self {
            Self::Device => row.device.into(),
            Self::Mode => row.mode.clone().into(),
            Self::Site => row.device.and_then(|device| facts.sites.get(&device)?.clone()).into(),
        }
    }
}

#[derive(Clone, Debug)]
enum Kind {
    /// The increase of `n`, with buckets its rate, and the time-weighted mean of `x`.
    Series,
    Latest,
    /// The sum of `n` in each bucket.
    Filled {
        fill: Fill,
        looks_back: bool,
    },
    /// The same for the last three buckets.
    LastBuckets,
}

#[derive(Debug)]
pub struct Asked {
    kind: Kind,
    keys: Vec<Key>,
    /// In microseconds.
    bucket: Option<i64>,
    pub filter: Option<(Key, Value)>,
    pub times: Range<i64>,
}

/// The values of the keys, and the start of the bucket. It sorts as a result does.
#[derive(Clone, PartialEq)]
struct Group(Vec<Value>, Option<i64>);

impl Eq for Group {}

impl Ord for Group {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        order_rows(&self.0, &other.0).then(self.1.cmp(&other.1))
    }
}

impl PartialOrd for Group {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Group {
    fn line(&self, metrics: impl IntoIterator<Item = Value>) -> Vec<Value> {
        self.0.iter().cloned().chain(self.1.map(Value::Timestamp)).chain(metrics).collect()
    }
}

#[derive(Default)]
struct Totals {
    increase: Option<i64>,
    area: f64,
    covered: i64,
}

impl Asked {
    pub fn random(dice: &Dice, era: Range<i64>, devices: i64) -> Self {
        let fill = dice.pick(&[Fill::Null, Fill::Value(0.into()), Fill::Previous, Fill::Line]);
        let filled = Kind::Filled { fill, looks_back: dice.one_in(2) };
        let kind = dice.pick(&[
            Kind::Series,
            Kind::Series,
            Kind::Series,
            Kind::Latest,
            Kind::Latest,
            filled,
            Kind::LastBuckets,
        ]);
        let is_filled = matches!(kind, Kind::Filled { .. });
        let has_bucket = match kind {
            Kind::Series => !dice.one_in(4),
            Kind::Latest => false,
            _ => true,
        };
        let step = dice.pick(&[HOUR, HOUR, MINUTE, 7]);
        let mut ends = [(); 2].map(|()| dice.between(era.start, era.end) / step * step);
        ends.sort_unstable();
        let filters =
            [(Key::Device, dice.between(1, devices).into()), (Key::Site, "north".into()), (Key::Mode, "busy".into())];
        Self {
            keys: dice.some_of(&[Key::Device, Key::Site, Key::Mode], 2),
            bucket: has_bucket.then(|| dice.pick(&[HOUR, HOUR, 4 * HOUR, 20 * MINUTE])),
            filter: dice.maybe(3, || dice.pick(&filters)),
            times: if is_filled || dice.one_in(2) { ends[0]..ends[1] + step } else { i64::MIN..i64::MAX },
            kind,
        }
    }

    fn uses(&self, key: Key) -> bool {
        self.keys.contains(&key) || self.filter.as_ref().is_some_and(|(tested, _)| *tested == key)
    }

    pub fn looks_up(&self) -> bool {
        self.uses(Key::Site)
    }

    pub fn lists_rows(&self) -> bool {
        matches!(self.kind, Kind::Latest)
    }

    /// Whether a rollup has all that it groups by and tests.
    pub fn suits_rollups(&self) -> bool {
        !self.uses(Key::Mode) && (!self.lists_rows() || self.times == (i64::MIN..i64::MAX))
    }

    pub fn has_whole_buckets(&self) -> bool {
        self.bucket.is_none_or(|length| length % HOUR == 0)
    }

    pub fn has_whole_hours(&self) -> bool {
        let is_whole = |time: i64| time % HOUR == 0 || time == i64::MIN || time == i64::MAX;
        is_whole(self.times.start) && is_whole(self.times.end) && self.has_whole_buckets()
    }

    pub fn kind(&self) -> &'static str {
        match self.kind {
            Kind::Series => "series",
            Kind::Latest => "latest rows",
            Kind::Filled { .. } => "filled gaps",
            Kind::LastBuckets => "last buckets",
        }
    }

    pub fn query(&self) -> Query {
        let mut query = Query::on("readings")
            .time_range(Timestamp::from_micros(self.times.start)..Timestamp::from_micros(self.times.end));
        if let Some((key, value)) = &self.filter {
            query = query.filter(key.expr().eq(value.clone()));
        }
        let keys = || self.keys.iter().map(|key| key.expr());
        if self.lists_rows() {
            return query.latest_by(keys()).select(keys().chain(["ts", "n", "x", "note"].map(col)));
        }
        query = keys().fold(query, Query::group_by);
        if let Some(length) = self.bucket {
            query = query.bucket(Grain::Every(std::time::Duration::from_micros(length as u64)));
        }
        match &self.kind {
            Kind::Filled { fill, looks_back: true } => query.metric(Metric::sum("n")).fill(fill.clone()).look_back(),
            Kind::Filled { fill, .. } => query.metric(Metric::sum("n")).fill(fill.clone()),
            Kind::LastBuckets => query.metric(Metric::sum("n")).order_by_desc("ts").limit(3),
            _ => query
                .metrics([Metric::increase("n"), Metric::time_weighted_avg("x")])
                .metrics(self.bucket.map(|_| Metric::rate("n"))),
        }
    }

    fn passes(&self, row: &Reading, facts: &Facts) -> bool {
        self.filter.as_ref().is_none_or(|(key, value)| key.of(row, facts) == *value)
    }

    fn group(&self, row: &Reading, time: i64, facts: &Facts) -> Group {
        Group(self.keys.iter().map(|key| key.of(row, facts)).collect(), self.bucket.map(|length| time - time % length))
    }

    fn grouped<'a>(&self, facts: &'a Facts, times: Range<i64>) -> BTreeMap<Group, Vec<&'a Reading>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for row in facts.readings.iter().filter(|row| times.contains(&row.ts.micros()) && self.passes(row, facts)) {
            groups.entry(self.group(row, row.ts.micros(), facts)).or_default().push(row);
        }
        groups
    }

    fn sums(&self, facts: &Facts, times: Range<i64>) -> BTreeMap<Group, Option<i64>> {
        let sum = |rows: Vec<&Reading>| rows.iter().filter_map(|row| row.n).reduce(|sum, n| sum + n);
        self.grouped(facts, times).into_iter().map(|(group, rows)| (group, sum(rows))).collect()
    }

    /// The answer. Latest rows, and the buckets that fills look back to, are found from `start` on.
    pub fn expected(&self, facts: &Facts, start: i64) -> Vec<Vec<Value>> {
        match &self.kind {
            Kind::Series => self.series(facts),
            Kind::Filled { fill, looks_back } => self.filled(facts, fill, looks_back.then_some(start)),
            Kind::Latest => {
                let latest = |(group, rows): (Group, Vec<&Reading>)| {
                    let order = |row: &&&Reading| (row.ts, row.n, row.x.map(|x| (4.0 * x) as i64), row.note.clone());
                    let row = rows.iter().max_by_key(order).unwrap();
                    group.line([row.ts.into(), row.n.into(), row.x.into(), row.note.clone().into()])
                };
                self.grouped(facts, self.times.start.max(start)..self.times.end).into_iter().map(latest).collect()
            }
            Kind::LastBuckets => {
                let mut sums = Vec::from_iter(self.sums(facts, self.times.clone()));
                sums.sort_by_key(|(group, _)| std::cmp::Reverse(group.1));
                sums.iter().take(3).map(|(group, sum)| group.line([(*sum).into()])).collect()
            }
        }
    }

    fn series(&self, facts: &Facts) -> Vec<Vec<Value>> {
        let mut totals: BTreeMap<_, _> =
            self.grouped(facts, self.times.clone()).into_keys().map(|group| (group, Totals::default())).collect();
        if self.keys.is_empty() && self.bucket.is_none() {
            totals.insert(Group(Vec::new(), None), Totals::default());
        }
        for (before, after) in neighbours(facts, |row| row.n) {
            if self.times.contains(&after.ts.micros()) && self.passes(after, facts) {
                let step = if after.n < before.n { after.n.unwrap() } else { after.n.unwrap() - before.n.unwrap() };
                *totals.get_mut(&self.group(after, after.ts.micros(), facts)).unwrap().increase.get_or_insert(0) +=
                    step;
            }
        }
        for (before, after) in neighbours(facts, |row| row.x.map(|x| (4.0 * x) as i64)) {
            let mut time = before.ts.micros().max(self.times.start);
            let until = after.ts.micros().min(self.times.end);
            while time < until && self.passes(before, facts) {
                let end = self.bucket.map_or(until, |length| until.min(time - time % length + length));
                if let Some(totals) = totals.get_mut(&self.group(before, time, facts)) {
                    totals.area += before.x.unwrap() * (end - time) as f64;
                    totals.covered += end - time;
                }
                time = end;
            }
        }
        let line = |(group, totals): (Group, Totals)| {
            let mean = (totals.covered > 0).then(|| totals.area / totals.covered as f64);
            let rate = self
                .bucket
                .map(|length| totals.increase.map(|increase| increase as f64 / (length as f64 / 1e6)).into());
            group.line([totals.increase.into(), mean.into()].into_iter().chain(rate))
        };
        totals.into_iter().map(line).collect()
    }

    fn filled(&self, facts: &Facts, fill: &Fill, looks_back_to: Option<i64>) -> Vec<Vec<Value>> {
        let length = self.bucket.unwrap();
        let first_bucket = self.times.start - self.times.start % length;
        let earliest = match looks_back_to {
            None => self.times.start,
            Some(i64::MIN) => i64::MIN,
            Some(time) => first_bucket.min((time + length - 1) / length * length),
        };
        let sums = self.sums(facts, earliest..self.times.end);
        let mut keys: Vec<_> = sums.keys().map(|group| group.0.clone()).collect();
        keys.extend(self.keys.is_empty().then(Vec::new));
        keys.dedup();
        let mut lines = Vec::new();
        for key in keys {
            let own = || sums.iter().filter(|(group, _)| group.0 == key).map(|(group, sum)| (group.1.unwrap(), *sum));
            for start in (first_bucket..self.times.end).step_by(length as usize) {
                let before = own().rfind(|&(time, _)| time <= start);
                let value = match (fill, before, own().find(|&(time, _)| time > start)) {
                    (_, Some((time, sum)), _) if time == start => sum.into(),
                    (Fill::Value(value), ..) => value.clone(),
                    (Fill::Previous, Some((_, sum)), _) => sum.into(),
                    (Fill::Line, Some((from, Some(first))), Some((to, Some(last)))) => {
                        let (since, span) = ((start - from) / length, (to - from) / length);
                        ((2 * (first * (span - since) + last * since) + span) / (2 * span)).into()
                    }
                    _ => Value::Null,
                };
                lines.push(Group(key.clone(), Some(start)).line([value]));
            }
        }
        lines
    }
}

/// Each two consecutive samples of a series.
fn neighbours(facts: &Facts, value: impl Fn(&Reading) -> Option<i64>) -> Vec<(&Reading, &Reading)> {
    let mut samples: Vec<_> = facts.readings.iter().filter(|row| value(row).is_some()).collect();
    samples.sort_by_key(|row| (row.device, row.ts, value(row)));
    samples.windows(2).map(|pair| (pair[0], pair[1])).filter(|(before, after)| before.device == after.device).collect()
}

pub fn values(batch: &RecordBatch) -> Vec<Vec<Value>> {
    use furldb::arrow::array::{Array, cast::AsArray, types::*};
    let value = |column: &dyn Array, row: usize| {
        let time = || column.as_primitive_opt::<TimestampMicrosecondType>().map(|it| Value::Timestamp(it.value(row)));
        let whole = || column.as_primitive_opt::<Int64Type>().map(|it| it.value(row).into());
        let float = || column.as_primitive_opt::<Float64Type>().map(|it| it.value(row).into());
        let text = || column.as_string::<i32>().value(row).into();
        if column.is_null(row) { Value::Null } else { time().or_else(whole).or_else(float).unwrap_or_else(text) }
    };
    (0..batch.num_rows()).map(|row| batch.columns().iter().map(|column| value(column, row)).collect()).collect()
}

#[track_caller]
pub fn compare(found: &[Vec<Value>], expected: &[Vec<Value>], context: &str) {
    let is_alike = |pair: (&Value, &Value)| match pair {
        (Value::Float64(found), Value::Float64(expected)) => (found - expected).abs() <= 1e-9 * (1.0 + expected.abs()),
        (found, expected) => found == expected,
    };
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            found.len() == expected.len() && found.iter().zip(expected).all(is_alike),
            "row {at} is {found:?}, not {expected:?}\n{context}"
        );
    }
    assert_eq!(found.len(), expected.len(), "{context}");
}
