//! Sorts, and folds if need be, more rows than memory holds: sorted runs go to a file, and are then merged.

use std::cmp::Ordering;
use std::sync::Arc;

use furldb_codecs::Column;
use furldb_codecs::dictionary::Words;
use furldb_merge::fold::{combine, join_disjoint};
use furldb_merge::{Direction, Frame, State, sorted_rows};

use super::portions::compact;
use super::run::{Run, RunFile};
use super::{Portions, Texts};
use crate::control::{Control, Reservation, WORKING_BYTES};
use crate::error::Result;

/// The bounds of a sorter's buffer. A larger one would take too long to sort between two checks for a stop.
const LEAST_BUFFER: usize = 64 << 10;
const MOST_BUFFER: usize = 32 << 20;
/// A buffer holds a chunk of each of this many runs, which are merged at once.
const FAN_IN: usize = 64;

/// The memory of one query's sorters and of the scan that feeds them.
pub(crate) struct Room {
    control: Control,
    buffer: usize,
    _held: Reservation,
}

impl Room {
    /// Takes half of the memory that is left, at most, for this many `sorters`.
    pub fn new(control: &Control, sorters: usize) -> Arc<Self> {
        let buffers = WORKING_BYTES * (sorters + 1);
        let buffer = (control.memory.available() / 2 / buffers).clamp(LEAST_BUFFER, MOST_BUFFER);
        let mut held = control.memory.reserve();
        held.resize(buffer * buffers);
        Arc::new(Self { control: control.clone(), buffer, _held: held })
    }
}

/// What frames hold, and how their rows are to come out.
#[derive(Clone)]
pub(crate) struct Arrangement {
    /// The number of plain columns, which those of the `states` follow.
    pub keys: usize,
    pub states: Vec<State>,
    /// Whether rows with equal keys become one. No frame may have two such, and `order` must name every key.
    pub folds: bool,
    pub order: Vec<(usize, Direction)>,
    pub limit: usize,
}

impl Arrangement {
    fn arrange(&self, frames: Vec<Frame>) -> Result<Frame> {
        let join = if self.folds { combine } else { join_disjoint };
        let frame = join(frames, self.keys, &self.states)?;
        let order: Vec<_> = self.order.iter().map(|&(at, direction)| (&frame.columns[at], direction)).collect();
        Ok(frame.take(&sorted_rows(&order, frame.rows, self.limit)))
    }

    /// Compares rows of two frames, whose strings are in memory.
    fn compare(&self, left: &Frame, left_row: usize, right: &Frame, right_row: usize) -> Ordering {
        let by_column = |&(at, direction): &(usize, Direction)| match (
            value(&left.columns[at], left_row),
            value(&right.columns[at], right_row),
        ) {
            (Some(left), Some(right)) if direction.descending => right.cmp(&left),
            (Some(left), Some(right)) => left.cmp(&right),
            (left, right) if direction.nulls_last => right.cmp(&left),
            (left, right) => left.cmp(&right),
        };
        self.order.iter().map(by_column).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Value<'a> {
    Code(i64),
    Text(&'a [u8]),
}

fn value(column: &Column, row: usize) -> Option<Value<'_>> {
    let code = column.get(row)?;
    Some(match &column.words {
        Some(Words::Listed(strings)) => Value::Text(strings.get(code as usize)),
        _ => Value::Code(code),
    })
}

pub(crate) struct Sorter {
    arrangement: Arrangement,
    room: Arc<Room>,
    waiting: Vec<Frame>,
    waiting_bytes: usize,
    file: RunFile,
    runs: Vec<Run>,
}

impl Sorter {
    pub fn new(arrangement: Arrangement, room: &Arc<Room>) -> Self {
        let room = room.clone();
        Self { arrangement, room, waiting: Vec::new(), waiting_bytes: 0, file: RunFile::default(), runs: Vec::new() }
    }

    /// About how large a frame should be when it is pushed, at most.
    pub fn buffer_bytes(&self) -> usize {
        self.room.buffer
    }

    pub fn push(&mut self, frame: Frame) -> Result<()> {
        self.push_last(frame, None)
    }

    /// Takes a frame from a segment that has more to come. Its dictionaries are decoded once, into `texts`.
    pub fn push_early(&mut self, frame: Frame, texts: &mut Option<Arc<Texts>>) -> Result<()> {
        if texts.is_none() {
            *texts = Some(Texts::all_of(&frame, &self.room.control)?.into());
        }
        self.push_last(frame, texts.clone())
    }

    /// Takes the last frame of a segment, with the `texts` of any before it.
    pub fn push_last(&mut self, frame: Frame, texts: Option<Arc<Texts>>) -> Result<()> {
        if frame.rows == 0 {
            return Ok(());
        }
        let mut portions = match texts {
            Some(texts) => Portions::with_texts(frame, texts)?,
            None => Portions::of(frame, &self.room.control)?,
        };
        while let Some(portion) = portions.next(usize::MAX, self.room.buffer / 4) {
            self.room.control.check()?;
            let portion = compact(portion)?;
            if self.waiting_bytes + portion.heap_bytes() > self.room.buffer {
                self.make_room()?;
            }
            self.waiting_bytes += portion.heap_bytes();
            self.waiting.push(portion);
        }
        Ok(())
    }

    /// Writes the waiting rows as a run, unless folding or the limit leaves few of them.
    fn make_room(&mut self) -> Result<()> {
        let sorted = compact(self.arrangement.arrange(std::mem::take(&mut self.waiting))?)?;
        self.waiting_bytes = 0;
        if sorted.heap_bytes() <= self.room.buffer / 2 {
            self.waiting_bytes = sorted.heap_bytes();
            self.waiting.push(sorted);
        } else {
            self.runs.push(write(sorted, &mut self.file, &self.room)?);
        }
        Ok(())
    }

    /// All rows, in order.
    pub fn finish(mut self) -> Result<Merge> {
        let last = self.arrangement.arrange(std::mem::take(&mut self.waiting))?;
        let mut merge = Merge {
            rows_left: self.arrangement.limit,
            arrangement: self.arrangement,
            room: self.room,
            file: self.file,
            cursors: Vec::new(),
        };
        if self.runs.is_empty() {
            merge.cursors.push(Cursor { chunk: last, next_row: 0, rest: Run::new() });
            return Ok(merge);
        }
        self.runs.push(write(last, &mut merge.file, &merge.room)?);
        loop {
            let fan_in = (merge.room.buffer / merge.file.largest.max(1)).clamp(2, FAN_IN);
            if self.runs.len() <= fan_in {
                merge.start(self.runs);
                return Ok(merge);
            }
            // No more are merged early than it takes to leave few enough.
            let early = fan_in.min(self.runs.len() - fan_in + 1);
            merge.start(self.runs.drain(..early).collect());
            let mut run = Run::new();
            while let Some(frame) = merge.next_frame()? {
                run.extend(write(frame, &mut merge.file, &merge.room)?);
            }
            self.runs.push(run);
        }
    }
}

fn write(sorted: Frame, file: &mut RunFile, room: &Room) -> Result<Run> {
    let mut portions = Portions::of(sorted, &room.control)?;
    let mut run = Run::new();
    while let Some(chunk) = portions.next(usize::MAX, room.buffer / FAN_IN) {
        run.push_back(file.write(&compact(chunk)?)?);
    }
    Ok(run)
}

/// The rows of a sorter, as frames that follow each other in order. None is empty.
pub(crate) struct Merge {
    arrangement: Arrangement,
    room: Arc<Room>,
    file: RunFile,
    cursors: Vec<Cursor>,
    rows_left: usize,
}

struct Cursor {
    chunk: Frame,
    next_row: usize,
    rest: Run,
}

impl Merge {
    /// Ends after this many more rows, at most.
    pub fn limited(self, rows: usize) -> Self {
        Self { rows_left: self.rows_left.min(rows), ..self }
    }

    fn start(&mut self, runs: Vec<Run>) {
        self.cursors = runs.into_iter().map(|rest| Cursor { chunk: Frame::default(), next_row: 0, rest }).collect();
        self.rows_left = self.arrangement.limit;
    }

    fn next_frame(&mut self) -> Result<Option<Frame>> {
        self.room.control.check()?;
        for cursor in &mut self.cursors {
            while cursor.next_row == cursor.chunk.rows
                && let Some(place) = cursor.rest.pop_front()
            {
                cursor.chunk = self.file.read(place)?;
                cursor.next_row = 0;
            }
        }
        self.cursors.retain(|cursor| cursor.next_row < cursor.chunk.rows);
        if self.cursors.is_empty() || self.rows_left == 0 {
            return Ok(None);
        }
        let ends = self.ends();
        let mut frames = Vec::new();
        for (cursor, end) in self.cursors.iter_mut().zip(ends).filter(|(cursor, end)| cursor.next_row < *end) {
            frames.push(cursor.chunk.take(&Vec::from_iter(cursor.next_row as u32..end as u32)));
            cursor.next_row = end;
        }
        let mut frame = self.arrangement.arrange(frames)?;
        if frame.rows > self.rows_left {
            frame = frame.take(&Vec::from_iter(0..self.rows_left as u32));
        }
        self.rows_left -= frame.rows;
        Ok(Some(frame))
    }

    /// For each cursor, the end of the rows that no row still in the file comes before.
    fn ends(&self) -> Vec<usize> {
        let unfinished = self.cursors.iter().filter(|cursor| !cursor.rest.is_empty()).map(|cursor| &cursor.chunk);
        let bar = unfinished.min_by(|left, right| self.arrangement.compare(left, left.rows - 1, right, right.rows - 1));
        let end = |Cursor { chunk, next_row, .. }: &Cursor| {
            let Some(bar) = bar else { return chunk.rows };
            let (mut low, mut high) = (*next_row, chunk.rows);
            while low < high {
                let middle = low.midpoint(high);
                if self.arrangement.compare(chunk, middle, bar, bar.rows - 1).is_le() {
                    low = middle + 1;
                } else {
                    high = middle;
                }
            }
            low
        };
        self.cursors.iter().map(end).collect()
    }
}

impl Iterator for Merge {
    type Item = Result<Frame>;

    fn next(&mut self) -> Option<Result<Frame>> {
        self.next_frame().transpose()
    }
}
