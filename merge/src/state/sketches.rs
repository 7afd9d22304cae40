//! States that are sketches.

use furldb_codecs::dictionary::Words;
use furldb_codecs::kernels::Kernels;
use furldb_codecs::sketch::{BloomFilter, BloomSet, Hll, Quantiles, Sketch};
use furldb_codecs::{Column, Error, Lane, Result, Strings};

use super::{Cells, Heap, State, StatePlan};
use crate::fold::grouper::Groups;

/// The stored sketches whose items are added in one loop.
const SKETCHES_AT_ONCE: usize = 32;

/// What a sketch takes for each string of a dictionary, so that each is hashed once.
pub(super) enum Hashes {
    None,
    Coupons(Vec<u32>),
    Bloom(Vec<u64>),
    Images(Strings),
}

impl Hashes {
    pub fn new(state: State, words: Option<&Words>) -> Result<Self> {
        fn each<T>(words: &Words, item: impl Fn(&[u8]) -> T) -> Result<Vec<T>> {
            let mut items = Vec::with_capacity(words.count());
            words.for_each(|string| items.push(item(string)))?;
            Ok(items)
        }
        Ok(match (state, words) {
            (State::Hll(..), Some(words)) => Self::Coupons(each(words, Hll::coupon)?),
            (State::Bloom(..), Some(words)) => Self::Bloom(each(words, BloomFilter::hash)?),
            (State::HllUnion(_), Some(words)) => {
                let mut images = Strings::default();
                words.for_each(|image| images.push(image))?;
                Self::Images(images)
            }
            _ => Self::None,
        })
    }
}

pub(super) fn cells(plan: &StatePlan) -> Result<Box<dyn Cells + '_>> {
    fn looked_up<T: Copy + Default>(items: &[T]) -> impl Fn(i64) -> T {
        |code| items.get(code as usize).copied().unwrap_or_default()
    }
    Ok(match (plan.state, &plan.hashes) {
        (State::Hll(_, precision), Hashes::Coupons(coupons)) => of_items(plan, Hll::new(precision), looked_up(coupons)),
        (State::Hll(of, precision), _) => {
            of_items(plan, Hll::new(precision), move |code| Hll::coupon(&of.canonical_bytes(code)))
        }
        (State::Bloom(_, capacity, rate), Hashes::Bloom(hashes)) => {
            of_items(plan, BloomSet::new(capacity, rate)?, looked_up(hashes))
        }
        (State::Bloom(of, capacity, rate), _) => {
            of_items(plan, BloomSet::new(capacity, rate)?, move |code| BloomFilter::hash(&of.canonical_bytes(code)))
        }
        (State::Quantiles(of), _) => of_items(plan, Quantiles::new(), move |code| of.to_float(code)),
        (State::HllUnion(precision), Hashes::Images(images)) => of_runs(plan, Hll::new(precision), |sketch, codes| {
            let known = codes.iter().map(|&code| code as usize).filter(|&code| code < images.len());
            known.into_iter().try_for_each(|code| sketch.union_image(images.get(code)))
        }),
        (State::HllUnion(precision), _) => of_runs(plan, Hll::new(precision), |_, _| Ok(())),
        (state, _) => return Err(Error::Invalid(format!("{state:?} is not a sketch"))),
    })
}

/// Sketches to which each event adds the `item` of its code.
fn of_items<'a, S: Sketch + 'a>(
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
fn of_runs<'a, S: Sketch + 'a>(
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

    fn take(&mut self, groups: &[u32]) -> Vec<Column> {
        let (mut cells, mut blobs) = (std::mem::take(&mut self.cells), Strings::default());
        for &group in groups {
            blobs.push_with(|bytes| std::mem::replace(&mut cells[group as usize], self.empty.clone()).store(bytes));
        }
        self.heap_bytes = 0;
        vec![Column::from((0..groups.len() as i64).collect::<Vec<_>>()).with_words(Some(blobs.into()))]
    }

    fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }
}
