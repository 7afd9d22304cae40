//! All the values of a group, for exact percentiles and modes. They pass between threads and workers, and are never on
//! disk, so their bytes may depend on the order in which they were added.

use std::collections::BTreeMap;

use super::Sketch;
use crate::wire::{Reader, put_signed, put_slice, put_unsigned};
use crate::{Error, Result, kernels};

/// Codes are counted in an array once this many are listed, and at each doubling, if they lie close enough together.
const FIRST_LOOK: usize = 256;
const MOST_COUNTED: u64 = 1 << 16;

/// Which of some values in ascending order is wanted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rank {
    /// The first that this share of them does not exceed, as for `percentile_disc`.
    Share(f64),
    /// The most frequent, and of several such the least.
    Mode,
}

impl Rank {
    /// Picks from different values in ascending order, each with its count.
    pub fn pick<T>(self, counted: impl Iterator<Item = (T, u64)> + Clone) -> Option<T> {
        let Self::Share(share) = self else {
            return counted.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(value, _)| value);
        };
        let total = counted.clone().fold(0u64, |total, (_, count)| total.saturating_add(count));
        at_place(counted, place_of_share(share, total))
    }
}

fn place_of_share(share: f64, total: u64) -> u64 {
    ((share * total as f64).ceil() as u64).min(total).saturating_sub(1)
}

fn at_place<T>(counted: impl Iterator<Item = (T, u64)>, mut place: u64) -> Option<T> {
    for (value, count) in counted {
        if place < count {
            return Some(value);
        }
        place -= count;
    }
    None
}

/// For `dedup_by` on values with their counts.
pub(super) fn sum_repeats<T: PartialEq>((value, count): &mut (T, u64), (kept, total): &mut (T, u64)) -> bool {
    if value == kept {
        *total = total.saturating_add(*count);
    }
    value == kept
}

/// Codes, with their repeats.
#[derive(Clone, Debug, Default)]
pub struct Distribution {
    /// How often each code from `first` on has come, beside those that are listed.
    counts: Vec<u64>,
    first: i64,
    listed: Vec<i64>,
    /// Codes and their counts, from the arrays of others that lie too far from this one's.
    repeated: Vec<(i64, u64)>,
    next_look: usize,
}

impl Distribution {
    /// Moves the listed codes into the array, if that need not grow much for it.
    fn count_listed(&mut self) {
        let (least, greatest) = kernels::bounds(&self.listed);
        if self.make_room(least, greatest, self.listed.len()) {
            for code in self.listed.drain(..) {
                self.counts[code.abs_diff(self.first) as usize] += 1;
            }
        }
        self.next_look = 2 * self.listed.len();
    }

    /// Widens the array to these codes, unless that takes more than `slots` further ones. Says whether it did.
    fn make_room(&mut self, mut least: i64, mut greatest: i64, slots: usize) -> bool {
        if self.counts.is_empty() {
            self.first = least;
        } else {
            least = least.min(self.first);
            greatest = greatest.max(self.first + (self.counts.len() - 1) as i64);
        }
        if greatest.abs_diff(least) >= MOST_COUNTED.min((self.counts.len() + slots) as u64) {
            return false;
        }
        self.counts.splice(..0, std::iter::repeat_n(0, self.first.abs_diff(least) as usize));
        self.counts.resize(greatest.abs_diff(least) as usize + 1, 0);
        self.first = least;
        true
    }

    fn counted(&self) -> impl Iterator<Item = (i64, u64)> {
        let codes = (0..).map(|offset| self.first.wrapping_add(offset));
        codes.zip(self.counts.iter().copied()).chain(self.repeated.iter().copied()).filter(|&(_, count)| count > 0)
    }

    /// The different codes in ascending order, each with its count.
    pub fn distinct(&mut self) -> Vec<(i64, u64)> {
        self.listed.sort_unstable();
        let mut all: Vec<_> = self.listed.chunk_by(i64::eq).map(|run| (run[0], run.len() as u64)).collect();
        all.extend(self.counted());
        all.sort_by_key(|&(code, _)| code);
        all.dedup_by(sum_repeats);
        all
    }

    fn total(&self) -> u64 {
        self.counted().fold(self.listed.len() as u64, |total, (_, count)| total.saturating_add(count))
    }

    /// The code at this place in ascending order, from 0, and the one after it.
    fn neighbours(&mut self, place: u64) -> Option<(i64, Option<i64>)> {
        if self.counted().next().is_none() && place < self.listed.len() as u64 {
            let (_, &mut code, later) = self.listed.select_nth_unstable(place as usize);
            return Some((code, later.iter().copied().min()));
        }
        let distinct = self.distinct();
        Some((at_place(distinct.iter().copied(), place)?, at_place(distinct.iter().copied(), place.saturating_add(1))))
    }

    /// The code of this rank; `None` if there are none.
    pub fn pick(&mut self, rank: Rank) -> Option<i64> {
        match rank {
            Rank::Share(share) => self.neighbours(place_of_share(share, self.total())).map(|(code, _)| code),
            Rank::Mode => rank.pick(self.distinct().into_iter()),
        }
    }

    /// The number at this `share` of the way from the first value to the last, as for `percentile_cont`.
    pub fn interpolate(&mut self, share: f64, number: impl Fn(i64) -> f64) -> Option<f64> {
        let place = share * self.total().checked_sub(1)? as f64;
        Some(match self.neighbours(place as u64)? {
            (before, Some(after)) if place.fract() > 0.0 => {
                number(before) + place.fract() * (number(after) - number(before))
            }
            (code, _) => number(code),
        })
    }
}

/// The stored form is the first code and the length of the array, its counts, the number of repeated codes, each of those
/// with its count, and then each listed code in eight bytes.
impl Sketch for Distribution {
    type Item = i64;

    #[inline]
    fn add(&mut self, code: i64) {
        self.add_all(&[code]);
    }

    #[inline]
    fn add_all(&mut self, codes: &[i64]) {
        if self.counts.is_empty() {
            self.listed.extend_from_slice(codes);
        } else {
            for &code in codes {
                match self.counts.get_mut(code.wrapping_sub(self.first) as usize) {
                    Some(count) => *count = count.wrapping_add(1),
                    None => self.listed.push(code),
                }
            }
        }
        if self.listed.len() >= self.next_look.max(FIRST_LOOK) {
            self.count_listed();
        }
    }

    fn fold(&mut self, stored: &[u8]) -> Result<()> {
        let mut reader = Reader(stored);
        let first = reader.signed()?;
        let slots = reader.count(reader.0.len())?;
        let last = first.checked_add(slots as i64 - 1).ok_or_else(|| Error::damaged("counts past the last code"))?;
        let has_room = slots > 0 && self.make_room(first, last, MOST_COUNTED as usize);
        for code in first..=last {
            let count = reader.unsigned()?;
            if has_room {
                let own = &mut self.counts[code.abs_diff(self.first) as usize];
                *own = own.saturating_add(count);
            } else if count > 0 {
                self.repeated.push((code, count));
            }
        }
        for _ in 0..reader.count(reader.0.len())? {
            self.repeated.push((reader.signed()?, reader.unsigned()?));
        }
        self.listed.extend(reader.0.as_chunks().0.iter().copied().map(i64::from_le_bytes));
        Ok(())
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        put_signed(out, self.first);
        put_unsigned(out, self.counts.len() as u64);
        self.counts.iter().for_each(|&count| put_unsigned(out, count));
        put_unsigned(out, self.repeated.len() as u64);
        for &(code, count) in &self.repeated {
            put_signed(out, code);
            put_unsigned(out, count);
        }
        out.extend(self.listed.iter().flat_map(|code| code.to_le_bytes()));
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        (self.listed.capacity() + self.counts.len() + 2 * self.repeated.len()) * size_of::<i64>()
    }
}

/// Texts, with their repeats. The stored form is each text and its count.
#[derive(Clone, Debug, Default)]
pub struct TextCounts {
    counts: BTreeMap<Vec<u8>, u64>,
    bytes: usize,
}

impl TextCounts {
    /// Appends to a stored form.
    pub fn store_one(text: &[u8], count: u64, out: &mut Vec<u8>) {
        put_slice(out, text);
        put_unsigned(out, count);
    }

    /// The text of this rank; `None` if there are none.
    pub fn pick(&self, rank: Rank) -> Option<&[u8]> {
        rank.pick(self.counts.iter().map(|(text, &count)| (&text[..], count)))
    }
}

/// It is only ever folded from stored forms.
impl Sketch for TextCounts {
    type Item = ();

    fn add(&mut self, (): ()) {}

    fn fold(&mut self, stored: &[u8]) -> Result<()> {
        let mut reader = Reader(stored);
        while !reader.0.is_empty() {
            let text = reader.slice()?;
            let count = reader.unsigned()?;
            if let Some(known) = self.counts.get_mut(text) {
                *known = known.saturating_add(count);
            } else {
                self.bytes += text.len() + 2 * size_of::<(Vec<u8>, u64)>();
                self.counts.insert(text.into(), count);
            }
        }
        Ok(())
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        self.counts.iter().for_each(|(text, &count)| Self::store_one(text, count, out));
    }

    fn heap_bytes(&self) -> usize {
        self.bytes
    }
}
