//! A column of any length, in memory.

use std::sync::Arc;

use crate::dictionary::{self, Entries, Words};
use crate::{BLOCK_ROWS, Lane, Mask, Result, Strings};

/// Codes with their nulls and, for strings, what they stand for.
#[derive(Clone, Default)]
pub struct Column {
    /// One code for each row. That of a null row means nothing.
    pub codes: Vec<i64>,
    /// The null rows of each block. Blocks past its end have none.
    nulls: Vec<Mask>,
    /// The strings that the codes are ordinals of.
    pub words: Option<Words>,
}

impl From<Vec<i64>> for Column {
    fn from(codes: Vec<i64>) -> Self {
        Self { codes, nulls: Vec::new(), words: None }
    }
}

impl FromIterator<Option<i64>> for Column {
    fn from_iter<I: IntoIterator<Item = Option<i64>>>(codes: I) -> Self {
        let codes = codes.into_iter();
        let mut column = Self::from(Vec::with_capacity(codes.size_hint().0));
        codes.for_each(|code| column.push(code));
        column
    }
}

impl Column {
    /// A column of `rows` nulls.
    pub fn of_nulls(rows: usize) -> Self {
        let mut column = Self::default();
        column.push_nulls(rows);
        column
    }

    /// The same column, with the strings that its codes stand for.
    pub fn with_words(self, words: Option<Words>) -> Self {
        Self { words, ..self }
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.codes.len()
    }

    /// Whether any row is null.
    #[inline]
    pub fn has_nulls(&self) -> bool {
        !self.nulls.is_empty()
    }

    /// The code of `row`, or `None` if it is null.
    #[inline]
    pub fn get(&self, row: usize) -> Option<i64> {
        let is_null = self.nulls.get(row / BLOCK_ROWS).is_some_and(|nulls| nulls.get(row % BLOCK_ROWS));
        (!is_null).then(|| self.codes[row])
    }

    /// Makes `row` null.
    #[inline]
    pub fn set_null(&mut self, row: usize) {
        if self.nulls.len() <= row / BLOCK_ROWS {
            self.nulls.resize(row / BLOCK_ROWS + 1, Mask::NONE);
        }
        self.nulls[row / BLOCK_ROWS].set(row % BLOCK_ROWS);
    }

    /// Calls `visit` with each null row, in order.
    #[inline]
    pub fn for_each_null(&self, mut visit: impl FnMut(usize)) {
        for (block, nulls) in self.nulls.iter().enumerate() {
            nulls.for_each(|row| visit(block * BLOCK_ROWS + row));
        }
    }

    /// Adds a row.
    #[inline]
    pub fn push(&mut self, code: Option<i64>) {
        if code.is_none() {
            self.set_null(self.rows());
        }
        self.codes.push(code.unwrap_or(0));
    }

    /// Adds `rows` nulls.
    pub fn push_nulls(&mut self, rows: usize) {
        (0..rows).for_each(|_| self.push(None));
    }

    /// Adds the rows of a block.
    pub fn push_block(&mut self, codes: &[i64], valid: Option<Mask>) {
        let start = self.rows();
        self.codes.extend_from_slice(codes);
        if let Some(valid) = valid {
            (Mask::first(codes.len()) - valid).for_each(|row| self.set_null(start + row));
        }
    }

    /// Adds the rows of a column whose codes mean the same.
    pub fn append(&mut self, other: &Self) {
        let start = self.rows();
        self.codes.extend_from_slice(&other.codes);
        other.for_each_null(|row| self.set_null(start + row));
        self.words = self.words.take().or_else(|| other.words.clone());
    }

    /// Removes all rows and keeps the memory.
    pub fn clear(&mut self) {
        self.codes.clear();
        self.nulls.clear();
    }

    /// The codes of each block, and its valid rows if it has a null.
    pub fn blocks(&self) -> impl Iterator<Item = (&[i64], Option<Mask>)> {
        (0..self.rows().div_ceil(BLOCK_ROWS)).map(|block| self.block(block))
    }

    /// The codes of one block, and its valid rows if it has a null.
    #[inline]
    pub fn block(&self, block: usize) -> (&[i64], Option<Mask>) {
        let codes = &self.codes[block * BLOCK_ROWS..self.rows().min((block + 1) * BLOCK_ROWS)];
        let nulls = self.nulls.get(block).filter(|nulls| !nulls.is_empty());
        (codes, nulls.map(|nulls| Mask::first(codes.len()) - *nulls))
    }

    /// Copies one block into `lane`.
    pub fn load(&self, block: usize, lane: &mut Lane) {
        let (codes, valid) = self.block(block);
        lane.load(codes, valid);
    }

    /// Calls `visit` with each row that is not null, and its code.
    #[inline]
    pub fn for_each_valid(&self, mut visit: impl FnMut(usize, i64)) {
        for (block, (codes, valid)) in self.blocks().enumerate() {
            match valid {
                None => codes.iter().enumerate().for_each(|(row, &code)| visit(block * BLOCK_ROWS + row, code)),
                Some(valid) => valid.for_each(|row| visit(block * BLOCK_ROWS + row, codes[row])),
            }
        }
    }

    /// The least and greatest code that is not null.
    pub fn bounds(&self) -> Option<(i64, i64)> {
        if !self.has_nulls() {
            return (self.rows() > 0).then(|| crate::kernels::bounds(&self.codes));
        }
        let (mut min, mut max) = (i64::MAX, i64::MIN);
        self.for_each_valid(|_, code| (min, max) = (min.min(code), max.max(code)));
        (min <= max).then_some((min, max))
    }

    /// The given rows, in the given order.
    pub fn take(&self, rows: &[u32]) -> Self {
        let taken = match self.has_nulls() {
            true => rows.iter().map(|&row| self.get(row as usize)).collect(),
            false => Self::from(rows.iter().map(|&row| self.codes[row as usize]).collect::<Vec<_>>()),
        };
        taken.with_words(self.words.clone())
    }

    /// The memory in use, strings that it may share included.
    pub fn heap_bytes(&self) -> usize {
        let strings = if let Some(Words::Listed(strings)) = &self.words { strings.heap_bytes() } else { 0 };
        size_of_val(&self.codes[..]) + size_of_val(&self.nulls[..]) + strings
    }

    /// Replaces each code `c` by `map[c]`, and by 0 where there is no such entry.
    pub fn remap(&mut self, map: &[u32]) {
        dictionary::remap(&mut self.codes, map);
    }

    /// Brings the strings that the rows use into memory, and renumbers the codes so that no others remain.
    pub fn list_words(&mut self) -> Result<Arc<Strings>> {
        let Some(words) = self.words.clone() else { return Ok(Arc::default()) };
        let used = self.renumber(words.count()).ok_or_else(|| words.stray_ordinal())?;
        let strings = match words {
            Words::Listed(strings) if strings.len() == used.len() => strings,
            words => Arc::new(words.select(&used)?),
        };
        self.words = Some(Words::Listed(strings.clone()));
        Ok(strings)
    }

    /// Returns the codes that the rows use, ascending, and makes each code its place among them. `None`, with nothing
    /// changed, if a code is not an ordinal of `count` strings.
    pub fn renumber(&mut self, count: usize) -> Option<Vec<u32>> {
        let (min, max) = self.bounds().unwrap_or((0, -1));
        if min < 0 || max >= count as i64 {
            return None;
        }
        let (mut used, span): (Vec<u32>, _) = (Vec::new(), (max - min + 1) as usize);
        if self.rows() * 64 < span {
            self.for_each_valid(|_, code| used.push(code as u32));
            used.sort_unstable();
            used.dedup();
            self.codes.iter_mut().for_each(|code| *code = used.partition_point(|&old| i64::from(old) < *code) as i64);
        } else {
            let mut map = vec![0; span];
            self.codes.iter_mut().for_each(|code| *code = code.wrapping_sub(min));
            self.for_each_valid(|_, code| map[code as usize] = 1);
            for (old, slot) in (min..).zip(&mut map).filter(|(_, slot)| **slot == 1) {
                *slot = used.len() as u32;
                used.push(old as u32);
            }
            self.remap(&map);
        }
        Some(used)
    }

    /// Joins columns end to end. Where their sorted strings differ, these are merged and the codes renumbered.
    pub fn concat(mut parts: Vec<Self>) -> Result<Self> {
        // Parts that share their strings are one input of the merge.
        let mut distinct: Vec<(Words, Vec<usize>)> = Vec::new();
        for (at, words) in parts.iter().enumerate().filter_map(|(at, part)| Some((at, part.words.as_ref()?))) {
            match distinct.iter_mut().find(|(known, _)| known.same_as(words)) {
                Some((_, users)) => users.push(at),
                None => distinct.push((words.clone(), vec![at])),
            }
        }
        if distinct.len() > 1 {
            let mut joined = Vec::new();
            for (words, users) in &distinct {
                let mut column = Self::default().with_words(Some(words.clone()));
                users.iter().for_each(|&user| column.append(&parts[user]));
                joined.push((Words::Listed(column.list_words()?), column.codes));
            }
            let inputs: Vec<_> = joined.iter().map(|(words, _)| Entries { words, used: None }).collect();
            let mut merged = Strings::default();
            let maps = dictionary::merge(&inputs, |string| {
                merged.push(string);
                Ok(())
            })?;
            let merged = Words::from(merged);
            for (((_, users), (_, codes)), map) in distinct.iter().zip(&joined).zip(&maps) {
                let mut codes = codes.iter();
                for &user in users {
                    parts[user].codes.iter_mut().zip(&mut codes).for_each(|(code, listed)| *code = *listed);
                    parts[user].remap(map);
                    parts[user].words = Some(merged.clone());
                }
            }
        }
        let mut parts = parts.into_iter();
        let mut whole = parts.next().unwrap_or_default();
        whole.codes.reserve(parts.as_slice().iter().map(Self::rows).sum());
        parts.for_each(|part| whole.append(&part));
        Ok(whole)
    }
}
