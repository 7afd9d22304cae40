//! Merges sorted dictionaries into one, a few pages at a time.
//!
//! Inputs are merged in pairs, and then the results. Where they share most strings, as those of one column mostly do,
//! each round halves the work, which a heap would not.

use std::cmp::Ordering;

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

#[derive(Default)]
struct Cursor {
    /// The first ordinal that has not been loaded.
    unloaded: usize,
    ordinals: Vec<u32>,
    strings: Strings,
    /// How many of those have been merged.
    taken: usize,
}

/// A string of the current stretch.
#[derive(Clone, Copy)]
struct Item<'a> {
    /// Its first sixteen bytes, which settle most comparisons.
    prefix: u128,
    string: &'a [u8],
    /// Its place among the strings of all inputs in the stretch.
    number: u32,
}

impl Cursor {
    /// Loads more strings if all have been taken.
    fn refill(&mut self, entries: &Entries) -> Result<()> {
        let count = entries.words.count();
        while self.taken == self.ordinals.len() && self.unloaded < count {
            let end = count.min(self.unloaded + PAGE_STRINGS);
            let is_used = |ordinal: &usize| entries.used.is_none_or(|used| used[*ordinal]);
            self.ordinals = (self.unloaded..end).filter(is_used).map(|ordinal| ordinal as u32).collect();
            (self.strings, self.unloaded, self.taken) = (entries.words.select(&self.ordinals)?, end, 0);
        }
        Ok(())
    }

    fn last(&self) -> Option<&[u8]> {
        (self.taken < self.strings.len()).then(|| self.strings.get(self.strings.len() - 1))
    }

    /// One past the last loaded string that is at most `bound`.
    fn end_at(&self, bound: &[u8]) -> usize {
        // Damaged strings may be out of order, and the merge must still move on.
        if self.last() == Some(bound) {
            return self.strings.len();
        }
        let (mut low, mut high) = (self.taken, self.strings.len());
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if self.strings.get(middle) <= bound { (middle + 1, high) } else { (low, middle) };
        }
        low
    }
}

/// The distinct items of sorted `lists`. For each repeat, `firsts` gets the number of an earlier item that equals it.
fn unite<'a>(lists: &mut [Vec<Item<'a>>], firsts: &mut [u32]) -> Vec<Item<'a>> {
    let (left, right) = match lists {
        [] => return Vec::new(),
        [list] => return std::mem::take(list),
        _ => lists.split_at_mut(lists.len() / 2),
    };
    let (left, right) = (unite(left, firsts), unite(right, firsts));
    let (mut united, mut at_left, mut at_right) = (Vec::with_capacity(left.len() + right.len()), 0, 0);
    while let (Some(one), Some(other)) = (left.get(at_left), right.get(at_right)) {
        let mut is_right = other.prefix < one.prefix;
        if one.prefix == other.prefix {
            let order = other.string.cmp(one.string);
            if order == Ordering::Equal {
                (firsts[other.number as usize], at_right) = (one.number, at_right + 1);
            }
            is_right = order == Ordering::Less;
        }
        united.push(*std::hint::select_unpredictable(is_right, other, one));
        (at_left, at_right) = (at_left + usize::from(!is_right), at_right + usize::from(is_right));
    }
    united.extend_from_slice(&left[at_left..]);
    united.extend_from_slice(&right[at_right..]);
    united
}

/// Calls `emit` with each distinct string of `inputs`, in order. Returns, for each input, the new ordinal of each of
/// its old ones; 0 for those not used.
pub fn merge(inputs: &[Entries], mut emit: impl FnMut(&[u8]) -> Result<()>) -> Result<Vec<Vec<u32>>> {
    let mut maps: Vec<_> = inputs.iter().map(|entries| vec![0; entries.words.count()]).collect();
    let (mut cursors, mut emitted): (Vec<_>, _) = (inputs.iter().map(|_| Cursor::default()).collect(), 0);
    loop {
        cursors.iter_mut().zip(inputs).try_for_each(|(cursor, entries)| cursor.refill(entries))?;
        // Every string up to this one has been loaded.
        let Some(bound) = cursors.iter().filter_map(Cursor::last).min() else { return Ok(maps) };
        let ends: Vec<_> = cursors.iter().map(|cursor| cursor.end_at(bound)).collect();
        let (mut lists, mut count) = (Vec::new(), 0);
        for (cursor, &end) in cursors.iter().zip(&ends).filter(|(cursor, end)| cursor.taken < **end) {
            let item = |(at, number)| Item {
                prefix: u128::from(cursor.strings.prefix(at, 0)) << 64 | u128::from(cursor.strings.prefix(at, 8)),
                string: cursor.strings.get(at),
                number,
            };
            lists.push(Vec::from_iter((cursor.taken..end).zip(count..).map(item)));
            count += (end - cursor.taken) as u32;
        }
        let (mut firsts, mut ordinals) = (Vec::from_iter(0..count), vec![0; count as usize]);
        for item in unite(&mut lists, &mut firsts) {
            emit(item.string)?;
            (ordinals[item.number as usize], emitted) = (emitted, emitted + 1);
        }
        let mut number = 0;
        for ((cursor, end), map) in cursors.iter_mut().zip(ends).zip(&mut maps) {
            for &old in &cursor.ordinals[std::mem::replace(&mut cursor.taken, end)..end] {
                ordinals[number] = ordinals[firsts[number] as usize];
                (map[old as usize], number) = (ordinals[number], number + 1);
            }
        }
    }
}
