//! Aggregates with very many groups in one pass: rows are dealt into partitions, and threads then fold whole partitions.

use std::collections::HashSet;
use std::sync::Arc;

use furldb_codecs::Layout;
use furldb_codecs::dictionary::Words;
use furldb_merge::fold::{Dealer, Dealt, FoldPlan, Folder};
use furldb_merge::{Frame, State};
use parking_lot::Mutex;

use super::aggregate::Pieces;
use super::parallel::{Operator, Thread};
use super::{Aggregate, Open, in_parallel, run};
use crate::control::{Control, Reads, Reservation};
use crate::error::Result;
use crate::plan::Task;

/// A thread deals its groups when it has this many, while they are still in its cache.
const DEALT_GROUPS: usize = 64 << 10;
/// One thread merges the dictionaries of the keys beforehand, which pays only with this many rows for each string.
const ROWS_PER_STRING: usize = 16;

struct Dealing {
    aggregate: Aggregate,
    shared: Arc<Shared>,
}

struct Shared {
    dealer: Dealer,
    threads: usize,
    pile: Mutex<Pile>,
}

struct Pile {
    dealt: Vec<Dealt>,
    bytes: usize,
    held: Reservation,
    /// Its bytes when it was last folded.
    folded_bytes: usize,
}

impl Shared {
    fn add(&self, partial: Frame, control: &Control) -> Result<()> {
        let dealt = self.dealer.deal(partial);
        let pile = &mut *self.pile.lock();
        pile.bytes += dealt.heap_bytes();
        pile.dealt.push(dealt);
        // Memory must follow the groups and not the rows.
        if pile.bytes > (control.memory.limit() / 4).max(2 * pile.folded_bytes) {
            pile.held.try_resize(2 * pile.bytes)?;
            pile.dealt = self.fold(&pile.dealt, control, |partial| Ok(self.dealer.deal(partial)))?;
            pile.bytes = pile.dealt.iter().map(Dealt::heap_bytes).sum();
            pile.folded_bytes = pile.bytes;
        }
        pile.held.try_resize(pile.bytes)
    }

    fn fold<T: Send>(
        &self,
        dealt: &[Dealt],
        control: &Control,
        then: impl Fn(Frame) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        in_parallel(self.threads, (0..self.dealer.partitions()).collect(), |partition| {
            control.check()?;
            then(self.dealer.fold(dealt, partition)?)
        })
    }
}

impl Operator for Dealing {
    type Prepared = FoldPlan;

    fn open(&self, task: &Task) -> Result<Option<Open<FoldPlan>>> {
        self.aggregate.open(task)
    }

    fn consume(&self, open: &Open<FoldPlan>, thread: &mut Thread<Self>) -> Result<()> {
        let mut folder = Folder::new(&open.prepared)?;
        while let Some(rows) = thread.reader.next(thread.work, open, |_| true)? {
            folder.add(thread.reader.lanes(), rows)?;
            if folder.listed_groups() >= DEALT_GROUPS {
                self.shared.add(folder.take()?, &thread.work.control)?;
            }
        }
        self.shared.add(folder.take()?, &thread.work.control)
    }

    fn reduce(&self, _: Vec<Frame>) -> Result<Frame> {
        Ok(Frame::default())
    }
}

impl Pieces<'_> {
    /// The different dictionaries that the key at this place has. `None` if some segment computes its texts.
    fn dictionaries(&self, key: usize) -> Result<Option<Vec<Words>>> {
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        let segments = Task::segments(&self.tasks.list)?;
        for (task, segment) in self.tasks.list.iter().zip(&segments) {
            match task.key_column(key)? {
                Some(column) if seen.insert(Arc::as_ptr(segment)) => {
                    found.extend(segment.dictionary(column)?.map(Words::Stored));
                }
                None if self.aggregate.keys[key].value.is_computed_text() => return Ok(None),
                _ => {}
            }
        }
        Ok(Some(found))
    }

    /// `None` if a state holds more than numbers, or the keys have too many strings, or computed ones.
    pub fn dealer(&self) -> Result<Option<Dealer>> {
        let Aggregate { keys, states, .. } = &self.aggregate;
        let holds_bytes =
            states.iter().flat_map(State::layouts).any(|layout| matches!(layout, Layout::Text | Layout::Blobs));
        if holds_bytes {
            return Ok(None);
        }
        let keys = (0..keys.len()).map(|key| self.dictionaries(key)).collect::<Result<Option<Vec<_>>>>()?;
        let Some(keys) = keys else { return Ok(None) };
        let to_merge: usize = keys.iter().filter(|sources| sources.len() > 1).flatten().map(Words::count).sum();
        let rows = self.tasks.rows();
        if to_merge > (rows / ROWS_PER_STRING).min(self.control.memory.limit() / 1024) {
            return Ok(None);
        }
        let mut bytes = 0;
        for words in keys.iter().filter(|sources| sources.len() > 1).flatten() {
            self.control.check()?;
            words.for_each(|string| bytes += string.len())?;
            if bytes > self.control.memory.available() / 16 {
                return Ok(None);
            }
        }
        Ok(Some(Dealer::new(keys, states.clone(), rows)?))
    }

    pub fn by_partitions(self, dealer: Dealer) -> Result<(Vec<Frame>, Vec<Reads>)> {
        let memory = &self.control.memory;
        let pile = Pile { dealt: Vec::new(), bytes: 0, held: memory.reserve(), folded_bytes: 0 };
        let shared = Arc::new(Shared { dealer, threads: self.pool.threads() + 1, pile: pile.into() });
        let dealing = Dealing { aggregate: self.aggregate.clone(), shared: shared.clone() };
        let (_, reads) = run(self.pool, dealing, self.tasks.clone(), self.control.clone())?;
        let dealt = std::mem::take(&mut shared.pile.lock().dealt);
        let held = Mutex::new(memory.reserve());
        // All partitions share their strings.
        let codes = |partial: &Frame| partial.rows * partial.columns.len() * size_of::<i64>();
        Ok((shared.fold(&dealt, self.control, |partial| self.keep(partial, &held, codes))?, reads))
    }
}
