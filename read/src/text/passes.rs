//! Tells the two passes of a repeated hour apart by the order of a file's rows.
//!
//! When the clocks go back, a file in order of time reads 01:30, 02:00, 02:30, 02:00, 02:30, 03:00. The rows before the
//! step back are of the earlier pass, and the others of the later. Anything less clear stays in doubt.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::TimestampMicrosecondType;

use super::block::Block;
use super::plan::Plan;
use crate::assemble::{Assembler, Column, Feed};
use crate::error::Result;
use crate::{Input, RepeatedHour};

/// A file is in order if this many times as many steps go one way as the other. It may start over for each series.
const MAJORITY: u64 = 4;

/// The rows that are settled, by their offsets in the file.
pub struct Passes {
    /// In order.
    stretches: Vec<Stretch>,
    is_descending: bool,
}

struct Stretch {
    offsets: RangeInclusive<u64>,
    /// The first row after the clocks have changed, in the file's direction.
    turn: u64,
}

impl Passes {
    pub fn of(&self, offset: u64) -> Option<RepeatedHour> {
        let at = self.stretches.partition_point(|stretch| *stretch.offsets.end() < offset);
        let stretch = self.stretches.get(at).filter(|stretch| stretch.offsets.contains(&offset))?;
        let is_later = (offset >= stretch.turn) != self.is_descending;
        Some(if is_later { RepeatedHour::Later } else { RepeatedHour::Earlier })
    }
}

/// Reads the times of `feed` in the whole file, in order.
pub fn find(plan: &Plan, input: &Input, feed: &Feed) -> Result<Passes> {
    let assembler = Assembler { file: input.name.clone(), feeds: Vec::new(), options: plan.options };
    let times = |block: &Block, pass| -> Result<ArrayRef> {
        let column = |column: usize| Column::Cells(&block.columns[column]);
        assembler.array(feed, block.rows.len(), column, &|_| Some(pass), &mut BTreeMap::new())
    };
    let mut worker = [(plan.cutter(), Order::default())];
    plan.file.for_each_chunk(input, plan.options, &|_| (), &mut worker, |(cutter, order), chunk| {
        cutter.for_each_block(&chunk.text, &input.name, |block| {
            let earlier = times(block, RepeatedHour::Earlier)?;
            let later = times(block, RepeatedHour::Later)?;
            let [earlier, later] = [&earlier, &later].map(|times| times.as_primitive::<TimestampMicrosecondType>());
            for (row, readings) in block.rows.iter().zip(earlier.iter().zip(later)) {
                if let (Some(earlier), Some(later)) = readings {
                    order.observe(Time { offset: chunk.offset + row.start as u64, earlier, shift: later - earlier });
                }
            }
            Ok(())
        })
    })?;
    let [(_, order)] = worker;
    Ok(order.passes())
}

#[derive(Clone, Copy)]
struct Time {
    offset: u64,
    earlier: i64,
    /// How much later its other reading is; zero if it has none.
    shift: i64,
}

/// Rows of one repeated hour that follow one another.
struct Run {
    first: Time,
    last: Time,
    rows: u64,
    /// The times of the rows on either side, unless the file ends there.
    before: Option<i64>,
    after: Option<i64>,
    /// The rows that are half the shift or more from the row before. Smaller steps are a log's usual disorder.
    falls: Turns,
    rises: Turns,
}

#[derive(Default)]
struct Turns {
    count: u64,
    last: u64,
}

/// The steps between rows, outside runs.
#[derive(Default)]
struct Order {
    previous: Option<Time>,
    rises: u64,
    falls: u64,
    ties: u64,
    runs: Vec<Run>,
}

impl Order {
    fn observe(&mut self, time: Time) {
        let previous = self.previous.replace(time);
        if let (Some(previous), Some(run)) = (previous, self.runs.last_mut())
            && previous.shift != 0
        {
            let step = time.earlier - previous.earlier;
            if time.shift != 0 && step.abs() < time.shift {
                run.last = time;
                run.rows += 1;
                if step.abs() * 2 >= time.shift {
                    let turns = if step < 0 { &mut run.falls } else { &mut run.rises };
                    *turns = Turns { count: turns.count + 1, last: time.offset };
                }
                return;
            }
            run.after = Some(time.earlier);
        }
        let before = previous.map(|previous| previous.earlier);
        match before {
            Some(before) if before < time.earlier => self.rises += 1,
            Some(before) if before > time.earlier => self.falls += 1,
            Some(_) => self.ties += 1,
            None => {}
        }
        if time.shift != 0 {
            let run = Run {
                first: time,
                last: time,
                rows: 1,
                before,
                after: None,
                falls: Turns::default(),
                rises: Turns::default(),
            };
            self.runs.push(run);
        }
    }

    fn passes(self) -> Passes {
        let is_descending = self.falls > self.rises;
        let is_in_order = self.rises.max(self.falls) >= (self.rises.min(self.falls) * MAJORITY).max(1);
        let follows = |time: i64, next: i64| if is_descending { next < time } else { next > time };
        let stretch = |run: &Run| {
            let is_in_place = run.before.is_none_or(|before| follows(before, run.first.earlier))
                && run.after.is_none_or(|after| follows(run.last.earlier, after));
            let back = if is_descending { &run.rises } else { &run.falls };
            // Hourly rows have the one time twice.
            let is_hourly = run.rows == 2 && run.first.earlier == run.last.earlier && self.ties == 0;
            let turn = if is_hourly { run.last.offset } else { back.last };
            (is_in_order && is_in_place && (is_hourly || back.count == 1))
                .then_some(Stretch { offsets: run.first.offset..=run.last.offset, turn })
        };
        Passes { stretches: self.runs.iter().filter_map(stretch).collect(), is_descending }
    }
}
