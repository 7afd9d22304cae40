//! Reads a segment's dictionary.

use std::ops::Range;
use std::sync::Arc;

use super::page::{self, PAGE_STRINGS};
use crate::segment::Extent;
use crate::{Error, Result, Segment, Strings};

/// The distinct strings of one column of a segment, in byte order. Cheap to clone.
#[derive(Clone)]
pub struct Dictionary {
    pub(crate) segment: Arc<Segment>,
    pub(crate) column: usize,
    pub(crate) pages: Arc<[Extent]>,
    pub(crate) count: usize,
}

impl Dictionary {
    /// The number of strings.
    pub fn count(&self) -> usize {
        self.count
    }

    pub(super) fn same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.segment, &other.segment) && self.column == other.column
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        self.segment.blame(self.column, "", error)
    }

    fn on_page<'a, T>(&'a self, page: usize, read: impl FnOnce(&'a [u8]) -> Result<T>) -> Result<T> {
        let place = |error| self.segment.blame(self.column, format_args!(", dictionary page {page}"), error);
        self.segment.bytes(self.pages[page]).and_then(read).map_err(place)
    }

    /// Visits the strings of `page` whose ordinal is below `end`.
    #[inline]
    fn walk_page(&self, page: usize, end: usize, mut visit: impl FnMut(usize, &[u8])) -> Result<()> {
        let first = page * PAGE_STRINGS;
        let count = (self.count - first).min(PAGE_STRINGS);
        self.on_page(page, |bytes| page::walk(bytes, count, end - first, |at, string| visit(first + at, string)))
    }

    /// Calls `visit` with the ordinal and bytes of each string in `ordinals`.
    #[inline]
    pub fn walk(&self, ordinals: Range<usize>, mut visit: impl FnMut(usize, &[u8])) -> Result<()> {
        let end = ordinals.end.min(self.count);
        for page in ordinals.start / PAGE_STRINGS..end.div_ceil(PAGE_STRINGS) {
            self.walk_page(page, end, |ordinal, string| {
                if ordinal >= ordinals.start {
                    visit(ordinal, string);
                }
            })?;
        }
        Ok(())
    }

    /// Calls `visit` with each string from `start` on, until it says no.
    pub(crate) fn walk_from(&self, start: &[u8], mut visit: impl FnMut(&[u8]) -> bool) -> Result<()> {
        let first = self.pages_before(start, 0)?.saturating_sub(1);
        let mut goes_on = true;
        for page in first..self.pages.len() {
            self.walk_page(page, self.count, |_, string| {
                if goes_on && (page > first || string >= start) {
                    goes_on = visit(string);
                }
            })?;
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    /// The number of pages whose first string is less than `string`. That is known of the first `known`.
    fn pages_before(&self, string: &[u8], known: usize) -> Result<usize> {
        let (mut low, mut high) = (known, self.pages.len());
        while low < high {
            let middle = (low + high) / 2;
            if self.on_page(middle, page::first_string)? < string { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    }

    /// The strings with these ordinals.
    pub fn read(&self, ordinals: Range<usize>) -> Result<Strings> {
        let mut strings = Strings::default();
        self.walk(ordinals, |_, string| strings.push(string))?;
        Ok(strings)
    }

    /// `ordinals` ascend and exist. Only their pages are read.
    pub(super) fn select(&self, ordinals: &[u32]) -> Result<Strings> {
        let mut strings = Strings::default();
        let push = |string: &[u8]| {
            strings.push(string);
            Ok::<_, Error>(())
        };
        self.visit(ordinals, push)?;
        Ok(strings)
    }

    /// Calls `visit` with the strings at `ordinals`, which ascend and exist, until it fails. Only their pages are read.
    #[inline]
    pub fn visit<E: From<Error>>(
        &self,
        ordinals: &[u32],
        mut visit: impl FnMut(&[u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let page_of = |ordinal: u32| ordinal as usize / PAGE_STRINGS;
        for mut wanted in ordinals.chunk_by(|&left, &right| page_of(left) == page_of(right)) {
            let mut failure = None;
            self.walk_page(page_of(wanted[0]), wanted[wanted.len() - 1] as usize + 1, |ordinal, string| {
                if wanted.first() == Some(&(ordinal as u32)) {
                    wanted = &wanted[1..];
                    if let Err(error) = visit(string) {
                        failure = Some(error);
                        wanted = &[];
                    }
                }
            })?;
            failure.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// For each of `strings`, which ascend, the number of the dictionary's strings that are less than it.
    pub(crate) fn ranks(&self, strings: &[Vec<u8>]) -> Result<Vec<usize>> {
        let mut ranks = Vec::with_capacity(strings.len());
        // `next` is the first page that starts at or after the string, and `open` holds the page before that.
        let (mut next, mut open) = (0, Strings::default());
        for string in strings {
            if next < self.pages.len() && self.on_page(next, page::first_string)? < &string[..] {
                next = self.pages_before(string, next + 1)?;
                open = self.read((next - 1) * PAGE_STRINGS..next * PAGE_STRINGS)?;
            }
            let rank = next.saturating_sub(1) * PAGE_STRINGS + page::rank(&open, string);
            ranks.push(rank.max(ranks.last().copied().unwrap_or(0)));
        }
        Ok(ranks)
    }
}
