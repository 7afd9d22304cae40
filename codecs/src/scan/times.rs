//! The kernel of functions of times that need the calendar: it is asked once for each stretch that keeps one value.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::ScanPlan;
use super::compute::{Made, Values};
use crate::calendar::{self, Buckets, Part};
use crate::expression::{Call, Function, Operation, Piece, ZoneFunction};
use crate::number::Failure;
use crate::{Result, vectorized};

/// The stretches that a thread remembers for one slot.
const REMEMBERED: usize = 2048;
/// The base-2 logarithm of a time for which a zone mostly keeps its offset: 50 days.
const OFFSET_LENGTH_BITS: u32 = 42;

pub(super) struct Stepwise {
    pub call: Arc<Call>,
    /// The slot of the times, and of the zones if the call takes any.
    pub inputs: Vec<usize>,
    /// For each code of a zone; for a part, the buckets in which that stays the same.
    functions: Vec<Result<ZoneFunction, Failure>>,
    part: Option<Part>,
    /// The base-2 logarithm of the usual length of a stretch.
    length_bits: u32,
    /// Tells it from every other, so that a scanner knows whose stretches it remembers.
    serial: u64,
}

/// The stretches that a slot has met lately, each with the code of its zone.
#[derive(Default)]
pub(super) struct Pieces {
    serial: u64,
    known: Vec<(i64, Piece)>,
}

impl Stepwise {
    /// `None` for a call that is of another kind.
    pub fn of(call: &Arc<Call>, inputs: &[usize], plan: &ScanPlan) -> Result<Option<Self>> {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        let Function::Public(operation) = call.function else { return Ok(None) };
        let mut functions = Vec::new();
        let (part, grain) = match operation {
            Operation::Part(Part::DayOfWeek | Part::IsoDayOfWeek | Part::Hour | Part::Minute) => return Ok(None),
            Operation::Part(part) if let Some(grain) = part.grain() => {
                functions.push(Ok(ZoneFunction::Bucket(Buckets::new(grain, None)?)));
                (Some(part), Some(grain))
            }
            Operation::Bucket(grain) => (None, Some(grain)),
            Operation::WallClock => (None, None),
            _ => return Ok(None),
        };
        match call.zone_function() {
            Some(function) => functions.push(Ok(function.clone())),
            None if operation.takes_zone()
                && let Some(zones) = plan.words(inputs[1])? =>
            {
                zones.for_each(|zone| functions.push(ZoneFunction::new(operation, zone)))?;
            }
            None => {}
        }
        let length = grain.map(|grain| Buckets::new(grain, None)).transpose()?.map(|buckets| buckets.typical_micros());
        Ok(Some(Self {
            call: call.clone(),
            inputs: inputs.into(),
            functions,
            part,
            length_bits: length.map_or(OFFSET_LENGTH_BITS, i64::ilog2),
            serial: SERIALS.fetch_add(1, Relaxed),
        }))
    }

    fn piece_at(&self, function: &ZoneFunction, time: i64) -> Piece {
        let piece = function.piece_at(time);
        Piece { value: self.part.map_or(piece.value, |part| part.of_reading(time)), ..piece }
    }

    pub fn compute(&self, inputs: &[Values], mut made: Made) {
        let times = inputs[0].lane;
        let zones = inputs.get(1).map(|zones| zones.lane);
        let valid = inputs.iter().fold(inputs[0].valid(), |valid, input| valid & input.valid());
        // A wall clock's piece has what is added to the time.
        let time_bits = if self.call.function == Operation::WallClock.into() { -1 } else { 0 };
        made.lane.copy_kept(times, None);
        let codes = made.lane.codes_mut();
        let only_zone = zones.map_or(Some(0), |zones| zones.constant());
        match only_zone.and_then(|zone| self.functions.get(zone as usize)) {
            Some(Ok(function))
                if let piece = self.piece_at(function, times.min)
                    && piece.times.contains(&times.max) =>
            {
                vectorized!(codes.iter_mut().for_each(|code| *code = (*code & time_bits) + piece.value));
            }
            Some(Ok(ZoneFunction::Bucket(buckets)))
                if self.part.is_none() && self.length_bits < calendar::DAY.ilog2() =>
            {
                buckets.floor_all(codes);
            }
            _ => {
                let pieces = &mut made.extra.pieces;
                if std::mem::replace(&mut pieces.serial, self.serial) != self.serial {
                    pieces.known = vec![Default::default(); REMEMBERED];
                }
                valid.for_each(|row| {
                    let (time, zone) = (codes[row], zones.map_or(0, |zones| zones.codes()[row]));
                    let place = (time >> self.length_bits).wrapping_add(zone.wrapping_mul(37));
                    let known = &mut pieces.known[place as usize % REMEMBERED];
                    if known.0 != zone || !known.1.times.contains(&time) {
                        match self.functions.get(zone as usize) {
                            Some(Ok(function)) => *known = (zone, self.piece_at(function, time)),
                            Some(Err(failure)) => return made.extra.failures.push(row, failure.clone()),
                            None => return,
                        }
                    }
                    codes[row] = (time & time_bits) + known.1.value;
                });
            }
        }
        made.inherit_failures(inputs);
        made.lane.seal(Some(made.extra.failures.without(valid)));
    }
}
