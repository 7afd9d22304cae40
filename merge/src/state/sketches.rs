//! What the states that are sketches share.

use furldb_codecs::dictionary::Words;
use furldb_codecs::expression::Scalar;
use furldb_codecs::kernels::Kernels;
use furldb_codecs::sketch::Sketch;
use furldb_codecs::tuple::ColumnBuilder;
use furldb_codecs::{Column, Lane, Result, Strings};

use super::{Cells, Heap, StatePlan};
use crate::fold::grouper::Groups;

/// About the memory of an empty sketch.
pub(super) const EMPTY_BYTES: usize = 48;
/// The stored sketches whose items are added in one loop.
const SKETCHES_AT_ONCE: usize = 32;

/// What a sketch takes for each string of a dictionary, so that each is hashed or read once.
pub(super) enum Prepared {
    Nothing,
    Coupons(Vec<u32>),
    Hashes(Vec<u64>),
    Strings(Strings),
}

/// The `item` of each string, by its code.
pub(super) fn item_of_each<T>(words: &Words, item: impl Fn(&[u8]) -> T) -> Result<Vec<T>> {
    let mut items = Vec::with_capacity(words.count());
    words.for_each(|string| items.push(item(string)))?;
    Ok(items)
}

/// Finds a code's item among those of [`item_of_each`].
pub(super) fn looked_up<T: Copy + Default>(items: &[T]) -> impl Fn(i64) -> T {
    |code| items.get(code as usize).copied().unwrap_or_default()
}

/// The code that `read` makes of each stored sketch, or `missing`.
pub(super) fn read_each(
    column: &Column,
    missing: Option<i64>,
    mut read: impl FnMut(&[u8]) -> Result<Option<i64>>,
) -> Result<Column> {
    let heaps = Heap::of(column);
    let answer = |row| {
        let mut answer = missing;
        if let Some(code) = column.get(row) {
            Heap::read(&heaps, code, |stored| read(stored).map(|code| answer = code))?;
        }
        Ok(answer)
    };
    (0..column.rows()).map(answer).collect()
}

/// As [`read_each`], for values that may be texts.
pub(super) fn read_values(column: &Column, mut read: impl FnMut(&[u8]) -> Result<Scalar<'static>>) -> Result<Column> {
    let heaps = Heap::of(column);
    let mut values = ColumnBuilder::default();
    for row in 0..column.rows() {
        match column.get(row) {
            Some(code) => Heap::read(&heaps, code, |stored| read(stored).map(|value| values.push(&value)))?,
            None => values.push(&Scalar::Null),
        }
    }
    Ok(values.finish())
}

/// A column with a row for each of `blobs`.
pub(super) fn column_of_blobs(blobs: Strings) -> Column {
    Column::from(Vec::from_iter(0..blobs.len() as i64)).with_words(Some(blobs.into()))
}

/// Sketches to which each event adds the `item` of its code.
pub(super) fn of_items<'a, S: Sketch + 'a>(
    plan: &'a StatePlan,
    empty: S,
    item: impl Fn(i64) -> S::Item + 'a,
) -> Box<dyn Cells + 'a> {
    let (mut items, skips_repeats) = (Vec::new(), plan.state.ignores_repeats());
    of_runs(plan, empty, move |sketch, codes| {
        if let &[code] = codes {
            sketch.add(item(code));
            return Ok(());
        }
        items.clear();
        if skips_repeats && codes.len() > 32 {
            Kernels::best().run_ends(codes).for_each(|row| items.push(item(codes[row])));
        } else {
            items.extend(codes.iter().map(|&code| item(code)));
        }
        sketch.add_all(&items);
        Ok(())
    })
}

/// Sketches to which `add` adds runs of events.
pub(super) fn of_runs<'a, S: Sketch + 'a>(
    plan: &'a StatePlan,
    empty: S,
    add: impl FnMut(&mut S, &[i64]) -> Result<()> + 'a,
) -> Box<dyn Cells + 'a> {
    let heaps = plan.inputs().first().filter(|_| plan.stored).map(|input| &input.heaps[..]);
    Box::new(Sketches { empty, cells: Vec::new(), heap_bytes: 0, heaps, waiting: Vec::new(), add })
}

struct Sketches<'a, S: Sketch, F> {
    empty: S,
    cells: Vec<S>,
    heap_bytes: usize,
    /// Set if the input is stored sketches.
    heaps: Option<&'a [Heap]>,
    /// Items of stored sketches that have not been added yet.
    waiting: Vec<S::Item>,
    add: F,
}

impl<S: Sketch, F: FnMut(&mut S, &[i64]) -> Result<()>> Cells for Sketches<'_, S, F> {
    fn add(&mut self, lanes: &[&Lane], groups: Groups, slots: usize) -> Result<()> {
        self.cells.resize(slots, self.empty.clone());
        let mut outcome = Ok(());
        groups.for_each_run(|group, rows| {
            let (sketch, codes) = (&mut self.cells[group], &lanes[0].codes()[rows]);
            self.heap_bytes -= sketch.heap_bytes();
            let added = match self.heaps {
                Some(heaps) => codes.chunks(SKETCHES_AT_ONCE).try_for_each(|codes| {
                    self.waiting.clear();
                    for &code in codes {
                        Heap::read(heaps, code, |stored| sketch.fold_or_list(stored, &mut self.waiting))?;
                    }
                    sketch.add_all(&self.waiting);
                    Ok(())
                }),
                None => (self.add)(sketch, codes),
            };
            self.heap_bytes += sketch.heap_bytes();
            if added.is_err() {
                outcome = added;
            }
        });
        outcome
    }

    fn take(&mut self, groups: &[u32]) -> Result<Vec<Column>> {
        let (mut cells, mut blobs) = (std::mem::take(&mut self.cells), Strings::default());
        for &group in groups {
            blobs.push_with(|bytes| std::mem::replace(&mut cells[group as usize], self.empty.clone()).store(bytes));
        }
        self.heap_bytes = 0;
        Ok(vec![column_of_blobs(blobs)])
    }

    fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }
}
