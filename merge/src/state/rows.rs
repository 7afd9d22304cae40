//! The latest or earliest row of a group, whole.
//!
//! The state is the row's time and a blob. That has one row or several, in ascending order: for each, its length in four
//! little-endian bytes and its fields as a [tuple].

use furldb_codecs::expression::Scalar;
use furldb_codecs::tuple::{self, ColumnBuilder};
use furldb_codecs::{Column, ColumnType, Error, Lane, Layout, Result, Strings};

use super::cells::column_of;
use super::sketches::column_of_blobs;
use super::{Cells, Finished, Heap, Kind, Reading, StatePlan};
use crate::fold::grouper::Groups;

/// One end of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Edge {
    /// The start.
    Earliest,
    /// The end.
    Latest,
}

impl Edge {
    /// A number that is greater for a time that is nearer to this edge. Applied twice, it gives the time.
    #[inline]
    pub fn nearness(self, time: i64) -> i64 {
        if self == Self::Latest { time } else { !time }
    }
}

pub(super) struct Rows {
    pub edge: Edge,
    pub keeps_ties: bool,
}

impl Kind for Rows {
    fn describe(&self, columns: &str) -> String {
        format!("{}_row({columns})", if self.edge == Edge::Latest { "latest" } else { "earliest" })
    }

    fn layouts(&self) -> Vec<Layout> {
        vec![Layout::Integers, Layout::Blobs]
    }

    fn group_bytes(&self) -> usize {
        size_of::<Nearest<u8>>()
    }

    fn is_sketch(&self) -> bool {
        true
    }

    fn required_inputs(&self) -> usize {
        1
    }

    fn cells<'a>(&self, plan: &'a StatePlan) -> Result<Box<dyn Cells + 'a>> {
        let Self { edge, keeps_ties } = *self;
        if !plan.stored {
            return Ok(Box::new(FromEvents { plan, groups: Contest::new(edge, keeps_ties) }));
        }
        let place = |bytes: &[u8; 2]| usize::from(u16::from_le_bytes(*bytes));
        let kept = plan.constant(2).map(|places| places.as_chunks().0.iter().map(place).collect());
        Ok(Box::new(FromStates { plan, kept, groups: Contest::new(edge, keeps_ties) }))
    }

    /// Gives the time. [`fields_of_rows`] gives the rest.
    fn read(&self, _: Reading, columns: &[&Column]) -> Result<Finished> {
        Ok(Finished::Plain(ColumnType::Timestamp, columns[0].clone()))
    }
}

/// Calls `visit` with each tuple of a blob.
fn for_each_tuple(mut blob: &[u8], mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    while let Some((length, rest)) = blob.split_first_chunk() {
        let split = rest.split_at_checked(u32::from_le_bytes(*length) as usize);
        let (tuple, rest) = split.ok_or_else(|| Error::damaged("holds a row that ends early"))?;
        visit(tuple)?;
        blob = rest;
    }
    Ok(())
}

fn push_tuple(blob: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = blob.len() + size_of::<u32>();
    blob.resize(start, 0);
    write(blob);
    let length = (blob.len() - start) as u32;
    blob[start - size_of::<u32>()..start].copy_from_slice(&length.to_le_bytes());
}

/// A column for each field of the rows that are the `blobs` of a [`State::Row`](super::State::Row).
pub fn fields_of_rows(blobs: &Column, types: &[ColumnType]) -> Result<Vec<Column>> {
    let heaps = Heap::of(blobs);
    let mut fields: Vec<_> = types.iter().map(|_| ColumnBuilder::default()).collect();
    for row in 0..blobs.rows() {
        let Some(code) = blobs.get(row) else {
            fields.iter_mut().for_each(|field| field.push(&Scalar::Null));
            continue;
        };
        Heap::read(&heaps, code, |blob| {
            let mut tuple = blob.get(size_of::<u32>()..).unwrap_or_default();
            for (field, of) in fields.iter_mut().zip(types) {
                let value = tuple::pop(&mut tuple)?;
                if value != Scalar::Null && matches!(value, Scalar::Text(_)) != of.is_text() {
                    return Err(Error::damaged("holds a row with a value of another type"));
                }
                field.push(&value);
            }
            Ok(())
        })?;
    }
    Ok(fields.into_iter().map(ColumnBuilder::finish).collect())
}

/// The rows of one group that are nearest to the edge so far. Each is a list of `T`s that sorts as it does.
#[derive(Clone)]
struct Nearest<T> {
    nearness: i64,
    greatest: Vec<T>,
    /// The others, in any order and perhaps with repeats.
    ties: Vec<Vec<T>>,
}

/// All groups.
struct Contest<T> {
    edge: Edge,
    keeps_ties: bool,
    cells: Vec<Nearest<T>>,
    heap_bytes: usize,
}

impl<T: Clone + Ord> Contest<T> {
    fn new(edge: Edge, keeps_ties: bool) -> Self {
        Self { edge, keeps_ties, cells: Vec::new(), heap_bytes: 0 }
    }

    /// Calls `offer` with the group and number of each row of a block that no other is nearer to the edge than, so far.
    #[inline]
    fn for_each_contender(
        &mut self,
        times: &Lane,
        groups: Groups,
        slots: usize,
        mut offer: impl FnMut(&mut Self, usize, usize),
    ) {
        self.cells.resize(slots, Nearest { nearness: i64::MIN, greatest: Vec::new(), ties: Vec::new() });
        let edge = self.edge;
        let times = times.codes();
        groups.for_each_run(|group, rows| {
            let nearest = times[rows.clone()].iter().map(|&time| edge.nearness(time)).max().unwrap_or(i64::MIN);
            if nearest >= self.cells[group].nearness {
                rows.filter(|&row| edge.nearness(times[row]) == nearest).for_each(|row| offer(self, group, row));
            }
        });
    }

    /// Takes a row that is at least as near to the edge as the group's.
    #[inline]
    fn enter(&mut self, group: usize, time: i64, row: &[T]) {
        let cell = &mut self.cells[group];
        let nearness = self.edge.nearness(time);
        let bytes = |row: &[T]| size_of_val(row) + size_of::<Vec<T>>();
        if nearness > cell.nearness {
            self.heap_bytes -= cell.ties.drain(..).map(|tie| bytes(&tie)).sum::<usize>();
            cell.nearness = nearness;
        } else if self.keeps_ties && *row != cell.greatest {
            let lesser = row.min(&cell.greatest).to_vec();
            self.heap_bytes += bytes(&lesser);
            cell.ties.push(lesser);
            if *row < *cell.greatest {
                return;
            }
        } else if *row <= *cell.greatest {
            return;
        }
        self.heap_bytes = self.heap_bytes - size_of_val(&cell.greatest[..]) + size_of_val(row);
        cell.greatest.clear();
        cell.greatest.extend_from_slice(row);
    }

    /// The times of these groups, and the different rows of each in ascending order. All groups are then forgotten.
    fn take(&mut self, groups: &[u32]) -> (Column, Vec<Vec<Vec<T>>>) {
        let mut cells = std::mem::take(&mut self.cells);
        self.heap_bytes = 0;
        let times = column_of(&cells, groups, |cell| self.edge.nearness(cell.nearness));
        let rows_of = |&group: &u32| {
            let cell = &mut cells[group as usize];
            let mut rows = std::mem::take(&mut cell.ties);
            rows.sort_unstable();
            rows.dedup();
            rows.extend((cell.nearness > i64::MIN).then(|| std::mem::take(&mut cell.greatest)));
            rows
        };
        (times, groups.iter().map(rows_of).collect())
    }
}

/// Holds codes, and decodes only the texts of the rows that are left in the end.
struct FromEvents<'a> {
    plan: &'a StatePlan,
    groups: Contest<Option<i64>>,
}

impl Cells for FromEvents<'_> {
    fn add(&mut self, lanes: &[&Lane], groups: Groups, slots: usize) -> Result<()> {
        let mut codes = Vec::with_capacity(lanes.len());
        self.groups.for_each_contender(lanes[0], groups, slots, |contest, group, row| {
            let code = |lane: &&Lane| lane.valid.is_none_or(|valid| valid.get(row)).then(|| lane.codes()[row]);
            codes.clear();
            codes.extend(lanes[1..].iter().map(code));
            contest.enter(group, lanes[0].codes()[row], &codes);
        });
        Ok(())
    }

    fn take(&mut self, groups: &[u32]) -> Result<Vec<Column>> {
        let (times, kept) = self.groups.take(groups);
        let fields = self.plan.inputs()[1..].iter().enumerate().map(|(at, input)| {
            kept.iter().flatten().map(|row| row[at]).collect::<Column>().with_words(input.words.clone())
        });
        let rows = tuple::Rows::new(fields)?;
        let mut blobs = Strings::default();
        let mut numbers = 0..;
        for of_group in &kept {
            blobs.push_with(|blob| {
                for number in numbers.by_ref().take(of_group.len()) {
                    push_tuple(blob, |blob| rows.push_row(number, blob));
                }
            });
        }
        Ok(vec![times, column_of_blobs(blobs)])
    }

    fn heap_bytes(&self) -> usize {
        self.groups.heap_bytes
    }
}

/// Holds tuples.
struct FromStates<'a> {
    plan: &'a StatePlan,
    /// The places of the fields to keep, unless that is all of them.
    kept: Option<Vec<usize>>,
    groups: Contest<u8>,
}

/// Makes `out` the tuple of the fields at these `places`.
fn project(mut tuple: &[u8], places: &[usize], out: &mut Vec<u8>) -> Result<()> {
    let count = places.iter().max().map_or(0, |last| last + 1);
    let fields = (0..count).map(|_| tuple::pop(&mut tuple)).collect::<Result<Vec<_>>>()?;
    out.clear();
    places.iter().for_each(|&place| tuple::push(out, &fields[place]));
    Ok(())
}

impl Cells for FromStates<'_> {
    fn add(&mut self, lanes: &[&Lane], groups: Groups, slots: usize) -> Result<()> {
        let mut outcome = Ok(());
        let mut projected = Vec::new();
        self.groups.for_each_contender(lanes[0], groups, slots, |contest, group, row| {
            let time = lanes[0].codes()[row];
            let enter = |tuple: &[u8]| {
                if let Some(places) = &self.kept {
                    project(tuple, places, &mut projected)?;
                }
                contest.enter(group, time, if self.kept.is_some() { &projected } else { tuple });
                Ok(())
            };
            let heaps = &self.plan.inputs()[1].heaps;
            if let Err(error) = Heap::read(heaps, lanes[1].codes()[row], |blob| for_each_tuple(blob, enter)) {
                outcome = Err(error);
            }
        });
        outcome
    }

    fn take(&mut self, groups: &[u32]) -> Result<Vec<Column>> {
        let (times, kept) = self.groups.take(groups);
        let mut blobs = Strings::default();
        for tuples in kept {
            blobs.push_with(|blob| {
                tuples.iter().for_each(|tuple| push_tuple(blob, |blob| blob.extend_from_slice(tuple)))
            });
        }
        Ok(vec![times, column_of_blobs(blobs)])
    }

    fn heap_bytes(&self) -> usize {
        self.groups.heap_bytes
    }
}
