//! Merges sorted dictionaries into one, a few pages at a time.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::Words;
use super::page::PAGE_STRINGS;
use crate::{Result, Strings};

/// One input of a [`merge`].
pub struct Entries<'a> {
    /// Its sorted strings.
    pub words: &'a Words,
    /// Which of them to take, by ordinal; `None` for all.
    pub used: Option<&'a [bool]>,
}

struct Cursor<'a> {
    input: usize,
    entries: &'a Entries<'a>,
    /// The first ordinal that has not been loaded.
    unloaded: usize,
    ordinals: Vec<u32>,
    strings: Strings,
    at: usize,
    /// The first sixteen bytes of the string, which settle most comparisons.
    prefix: u128,
}

impl Cursor<'_> {
    /// Settles on the string at `at`, loading more if there is none. Returns false at the end.
    #[inline]
    fn settle(&mut self) -> Result<bool> {
        let count = self.entries.words.count();
        while self.at == self.ordinals.len() {
            if self.unloaded == count {
                return Ok(false);
            }
            let end = count.min(self.unloaded + PAGE_STRINGS);
            let is_used = |ordinal: &usize| self.entries.used.is_none_or(|used| used[*ordinal]);
            self.ordinals = (self.unloaded..end).filter(is_used).map(|ordinal| ordinal as u32).collect();
            (self.strings, self.unloaded, self.at) = (self.entries.words.select(&self.ordinals)?, end, 0);
        }
        self.prefix = u128::from(self.strings.prefix(self.at, 0)) << 64 | u128::from(self.strings.prefix(self.at, 8));
        Ok(true)
    }

    #[inline]
    fn string(&self) -> &[u8] {
        self.strings.get(self.at)
    }
}

/// Reversed, so that the heap gives the least string.
impl Ord for Cursor<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.prefix.cmp(&self.prefix).then_with(|| other.string().cmp(self.string()))
    }
}

impl PartialOrd for Cursor<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor<'_> {}

/// Calls `emit` with each distinct string of `inputs`, in order. Returns, for each input, the new ordinal of each of
/// its old ones; 0 for those not used.
pub fn merge(inputs: &[Entries], mut emit: impl FnMut(&[u8]) -> Result<()>) -> Result<Vec<Vec<u32>>> {
    let mut maps: Vec<_> = inputs.iter().map(|entries| vec![0; entries.words.count()]).collect();
    let mut heap = BinaryHeap::new();
    for (input, entries) in inputs.iter().enumerate() {
        let (ordinals, strings) = Default::default();
        let mut cursor = Box::new(Cursor { input, entries, unloaded: 0, ordinals, strings, at: 0, prefix: 0 });
        if cursor.settle()? {
            heap.push(cursor);
        }
    }
    let (mut emitted, mut last, mut last_prefix) = (0, Vec::new(), 0);
    while let Some(mut least) = heap.peek_mut() {
        if emitted == 0 || least.prefix != last_prefix || least.string() != last {
            emit(least.string())?;
            least.string().clone_into(&mut last);
            (emitted, last_prefix) = (emitted + 1, least.prefix);
        }
        maps[least.input][least.ordinals[least.at] as usize] = emitted - 1;
        least.at += 1;
        if !least.settle()? {
            PeekMut::pop(least);
        }
    }
    Ok(maps)
}
