//! Cuts a frame into portions of bounded size, however long its strings are and however often they repeat.

use std::sync::Arc;

use furldb_codecs::Strings;
use furldb_codecs::dictionary::Words;
use furldb_merge::Frame;

use super::Texts;
use super::texts::{Place, Text};
use crate::control::Control;
use crate::error::Result;

/// The rows of a frame, in order. The strings of each portion are in memory, maybe in a list that it shares.
pub(crate) struct Portions {
    frame: Frame,
    /// For each column that has strings, its place and what its codes stand for.
    texts: Vec<(usize, Text)>,
    /// Has the memory of those.
    _decoded: Arc<Texts>,
    /// `None` once all rows have been given out.
    next_row: Option<usize>,
}

impl Portions {
    pub fn of(mut frame: Frame, control: &Control) -> Result<Self> {
        let texts = Texts::used_by(&mut frame, control)?;
        Self::with_texts(frame, texts.into())
    }

    /// `decoded` has the strings that `frame` has left in their segment.
    pub fn with_texts(mut frame: Frame, decoded: Arc<Texts>) -> Result<Self> {
        let mut texts = Vec::new();
        for (at, column) in frame.columns.iter_mut().enumerate() {
            let Some(words) = column.words.take() else { continue };
            let (min, max) = column.bounds().unwrap_or((0, -1));
            match decoded.of(at, &words) {
                Some(text) if min >= 0 && max < text.count() as i64 => texts.push((at, text)),
                _ => return Err(words.stray_ordinal().into()),
            }
        }
        Ok(Self { frame, texts, _decoded: decoded, next_row: Some(0) })
    }

    pub fn is_finished(&self) -> bool {
        self.next_row.is_none()
    }

    /// The next rows: at most `rows`, and as many as take `bytes` with each row's strings written out, but one at least.
    /// A frame with no rows has one portion.
    pub fn next(&mut self, rows: usize, bytes: usize) -> Option<Frame> {
        let start = self.next_row?;
        let end = self.end_of(start, rows, bytes);
        self.next_row = (end < self.frame.rows).then_some(end);
        let mut portion = if end - start == self.frame.rows {
            std::mem::take(&mut self.frame)
        } else {
            self.frame.take(&Vec::from_iter(start as u32..end as u32))
        };
        for (at, text) in &self.texts {
            let column = &mut portion.columns[*at];
            column.words = Some(match &text.place {
                Place::Memory(strings) => Words::Listed(strings.clone()),
                Place::Disk(_) => {
                    let used = column.renumber(text.count()).unwrap_or_default();
                    used.iter().map(|&ordinal| text.get(ordinal as usize)).collect::<Strings>().into()
                }
            });
        }
        Some(portion)
    }

    fn end_of(&self, start: usize, rows: usize, bytes: usize) -> usize {
        let most = self.frame.rows.min(start.saturating_add(rows));
        let codes = self.frame.columns.len() * size_of::<i64>();
        let widest = codes + self.texts.iter().map(|(_, text)| text.longest).sum::<usize>();
        if (most - start).saturating_mul(widest) <= bytes {
            return most;
        }
        let mut total = 0;
        let is_over = |&row: &usize| {
            let length = |(at, text): &(usize, Text)| Some(text.get(self.frame.columns[*at].get(row)? as usize).len());
            total += codes + self.texts.iter().filter_map(length).sum::<usize>();
            total > bytes && row > start
        };
        (start..most).find(is_over).unwrap_or(most)
    }
}

/// Gives each column of `frame` a list of only the strings that it uses.
pub(crate) fn compact(mut frame: Frame) -> Result<Frame> {
    for column in &mut frame.columns {
        column.list_words()?;
    }
    Ok(frame)
}
