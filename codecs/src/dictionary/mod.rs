//! Sorted dictionaries: building one in memory, its stored pages, and merging several.

mod interner;
mod merge;
pub(crate) mod page;
mod reader;

use std::sync::Arc;

pub use interner::Interner;
pub use merge::{Entries, merge};
pub use reader::Dictionary;

use crate::{Error, Result, Strings};

/// The longest string or bytes value.
pub const MAX_VALUE_BYTES: usize = 1 << 20;

/// Replaces each code `c` by `map[c]`, and by 0 where there is no such entry.
pub fn remap(codes: &mut [i64], map: &[u32]) {
    codes.iter_mut().for_each(|code| *code = map.get(*code as usize).map_or(0, |&new| new.into()));
}

/// What the codes of a column of strings stand for.
#[derive(Clone)]
pub enum Words {
    /// A segment's dictionary, left where it is until its strings are needed.
    Stored(Dictionary),
    /// Strings in memory.
    Listed(Arc<Strings>),
}

impl Words {
    /// The number of strings.
    pub fn count(&self) -> usize {
        match self {
            Self::Stored(dictionary) => dictionary.count(),
            Self::Listed(strings) => strings.len(),
        }
    }

    /// The strings at `ordinals`, which ascend.
    pub fn select(&self, ordinals: &[u32]) -> Result<Strings> {
        if ordinals.last().is_some_and(|&last| last as usize >= self.count()) {
            return Err(self.stray_ordinal());
        }
        match self {
            Self::Stored(dictionary) => dictionary.select(ordinals),
            Self::Listed(strings) => Ok(ordinals.iter().map(|&ordinal| strings.get(ordinal as usize)).collect()),
        }
    }

    /// Calls `visit` with each string, in order.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        match self {
            Self::Stored(dictionary) => return dictionary.walk(0..dictionary.count(), |_, string| visit(string)),
            Self::Listed(strings) => strings.iter().for_each(visit),
        }
        Ok(())
    }

    /// Whether both are one and the same list, so that their codes can be compared.
    pub fn same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Stored(left), Self::Stored(right)) => left.same_as(right),
            (Self::Listed(left), Self::Listed(right)) => Arc::ptr_eq(left, right),
            _ => false,
        }
    }

    /// The error for a code that stands for no string.
    #[cold]
    pub fn stray_ordinal(&self) -> Error {
        let error = Error::damaged("holds an ordinal past the end of its dictionary");
        match self {
            Self::Stored(dictionary) => dictionary.blame(error),
            Self::Listed(_) => error,
        }
    }
}

impl From<Strings> for Words {
    fn from(strings: Strings) -> Self {
        Self::Listed(Arc::new(strings))
    }
}
