//! Values that are found by their keys: the column of a lookup table, or a set of rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hashbrown::HashMap;

use super::{Function, Outcome, Prepared, Scalar, Typed};
use crate::{Column, ColumnType, Result, Strings, tuple};

/// Numbers go into an array if it has no more than this many slots for each.
const SLOTS_PER_KEY: u64 = 8;

/// A value for each of some keys. A key has one part or several, and a null part matches a null.
pub struct Mapping {
    /// No other has the same.
    id: u64,
    index: Index,
    /// The least and greatest code that it gives.
    pub(crate) ends: Option<(i64, i64)>,
    /// If the values are texts, what their codes stand for.
    texts: Arc<Strings>,
}

enum Index {
    /// The code of each key from `first` on.
    Array {
        first: i64,
        codes: Vec<Option<i64>>,
    },
    Numbers(HashMap<i64, i64>),
    Tuples(HashMap<Vec<u8>, i64>),
}

impl Index {
    fn of_numbers(keys: &Column, values: &Column) -> Self {
        let (first, last) = keys.bounds().unwrap_or_default();
        let pairs = (0..keys.rows()).filter_map(|row| Some((keys.codes[row], values.get(row)?)));
        if last.abs_diff(first) / SLOTS_PER_KEY > keys.rows() as u64 {
            return Self::Numbers(pairs.collect());
        }
        let mut codes = vec![None; last.abs_diff(first) as usize + 1];
        for (key, code) in pairs {
            codes[key.abs_diff(first) as usize] = Some(code);
        }
        Self::Array { first, codes }
    }
}

impl Mapping {
    /// From a column for each part of the key, and one of the values.
    pub fn new(keys: Vec<Column>, mut values: Column) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let texts = values.list_words()?;
        let index = match &keys[..] {
            [key] if key.words.is_none() && !key.has_nulls() => Index::of_numbers(key, &values),
            _ => {
                let rows = tuple::Rows::new(keys)?;
                let mut tuples = HashMap::with_capacity(values.rows());
                values.for_each_valid(|row, code| {
                    let mut key = Vec::with_capacity(32);
                    rows.push_row(row, &mut key);
                    tuples.insert(key, code);
                });
                Index::Tuples(tuples)
            }
        };
        Ok(Self { id: NEXT_ID.fetch_add(1, Relaxed), index, ends: values.bounds(), texts })
    }

    /// The set of the `rows` that these columns have. It gives 1 for each.
    pub fn of_rows(keys: Vec<Column>, rows: usize) -> Result<Self> {
        Self::new(keys, vec![1; rows].into())
    }

    /// Whether its keys are single numbers, which [`Self::find_number`] finds.
    pub(crate) fn has_numbers(&self) -> bool {
        !matches!(self.index, Index::Tuples(_))
    }

    #[inline]
    pub(crate) fn find_number(&self, key: i64) -> Option<i64> {
        match &self.index {
            Index::Array { first, codes } => *codes.get(key.wrapping_sub(*first) as usize)?,
            Index::Numbers(codes) => codes.get(&key).copied(),
            Index::Tuples(_) => None,
        }
    }

    /// The code for the key that has these parts.
    pub(super) fn find<'a>(&self, mut parts: impl Iterator<Item = Outcome<'a>>) -> Outcome<'a> {
        let found = if let Index::Tuples(codes) = &self.index {
            let mut key = Vec::with_capacity(32);
            for part in parts {
                tuple::push(&mut key, &part?);
            }
            codes.get(&key).copied()
        } else if let Some(Scalar::Code(key)) = parts.next().transpose()? {
            self.find_number(key as i64)
        } else {
            None
        };
        Ok(found.map_or(Scalar::Null, |code| Scalar::Code(code.into())))
    }

    pub(super) fn text(&self, code: i64) -> Scalar<'static> {
        Scalar::Text(self.texts.get(code as usize).to_vec().into())
    }
}

impl Typed {
    /// The value, of type `of`, that `mapping` has for `keys`, or NULL. Their codes fit 64 bits.
    ///
    /// A text is found in two steps, so that a scan works it out once for each different one and not for each key.
    pub fn look_up(keys: Vec<Self>, mapping: &Arc<Mapping>, of: ColumnType) -> Self {
        let call = |function, arguments, of| Self::made(function, arguments, of, Prepared::Mapping(mapping.clone()));
        if !of.is_text() {
            return call(Function::Find(mapping.id), keys, of);
        }
        call(Function::TextOf(mapping.id), vec![call(Function::Find(mapping.id), keys, ColumnType::Int64)], of)
    }
}
