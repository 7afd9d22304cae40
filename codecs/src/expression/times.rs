//! Functions of times, which keep one value, or one distance from their argument, for long stretches.

use std::ops::Range;

use super::{Call, Expression, Function, Operation};
use crate::calendar::{Buckets, Grain};
use crate::number::Failure;
use crate::{ColumnId, Error};

/// A function of times in one zone.
#[derive(Clone)]
pub(crate) enum ZoneFunction {
    Bucket(Buckets),
    /// Only the zone of these buckets counts.
    WallClock(Buckets),
}

/// A stretch of times, and what a function gives there: `value`, or for a wall clock the time and `value` together.
#[derive(Clone, Default)]
pub(crate) struct Piece {
    pub times: Range<i64>,
    pub value: i64,
}

impl ZoneFunction {
    pub fn new(operation: Operation, zone: &[u8]) -> Result<Self, Failure> {
        let buckets = |grain| {
            let buckets = Buckets::new(grain, Some(&String::from_utf8_lossy(zone)));
            buckets.map_err(|error: Error| Failure::invalid(error.to_string()))
        };
        match operation {
            Operation::Bucket(grain) => buckets(grain).map(Self::Bucket),
            _ => buckets(Grain::HOUR).map(Self::WallClock),
        }
    }

    pub fn piece_at(&self, time: i64) -> Piece {
        match self {
            Self::Bucket(buckets) => {
                let times = buckets.around(time);
                Piece { value: times.start, times }
            }
            Self::WallClock(zone) => {
                let (value, times) = zone.offset_around(time);
                Piece { times, value }
            }
        }
    }

    pub fn at(&self, time: i64) -> i64 {
        let value = self.piece_at(time).value;
        if matches!(self, Self::WallClock(_)) { time + value } else { value }
    }
}

impl Expression {
    /// The time and the buckets of an expression that is the start of a bucket in a constant zone.
    pub fn as_bucket(&self) -> Option<(&Self, &Buckets)> {
        let Self::Call(call) = self else { return None };
        let ZoneFunction::Bucket(buckets) = call.zone_function()? else { return None };
        Some((&call.arguments[0].expression, buckets))
    }

    /// Adds to `steps` the buckets through which it reads the column `time`. It is the same for two rows that differ only
    /// in their times, if these share a bucket of each and none of its [leaps](Buckets::leaps) lies between them.
    /// Returns false if it tells single times apart.
    pub fn list_time_steps(&self, time: ColumnId, steps: &mut Vec<Buckets>) -> bool {
        if let Self::Call(call) = self
            && let Some(buckets) = call.step_of(time)
        {
            steps.extend(Some(buckets).filter(|buckets| !steps.contains(buckets)));
            return true;
        }
        let mut is_stepwise = *self != time;
        self.for_each_part(&mut |part| is_stepwise &= part.list_time_steps(time, steps));
        is_stepwise
    }
}

impl Call {
    /// The buckets of a part or a bucket of `time`, or of its wall clock.
    fn step_of(&self, time: ColumnId) -> Option<Buckets> {
        let argument = &self.arguments.first()?.expression;
        let grain = match (self.function, self.zone_function()) {
            (_, Some(ZoneFunction::Bucket(buckets))) if *argument == time => return Some(buckets.clone()),
            (_, Some(ZoneFunction::Bucket(buckets))) if buckets.zone().is_none() => buckets.grain(),
            (Function::Public(Operation::Part(part)), _) => part.grain()?,
            _ => return None,
        };
        let zone = match argument {
            Expression::Call(clock)
                if let Some(ZoneFunction::WallClock(zone)) = clock.zone_function()
                    && clock.arguments[0].expression == time =>
            {
                zone.zone()
            }
            _ if *argument == time => None,
            _ => return None,
        };
        Buckets::new(grain, zone).ok()
    }
}
