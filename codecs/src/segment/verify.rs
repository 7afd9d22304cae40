//! Checks all that readers and merges take on trust.

use std::sync::Arc;

use super::{ColumnId, Layout, Segment};
use crate::{BLOCK_ROWS, Error, Lane, Result};

impl Segment {
    /// Checks every checksum anew, decodes every block, and compares the directories, the footer and the indexes with
    /// what the rows give. It ends with [`Self::verify_order`].
    pub fn verify(self: &Arc<Self>) -> Result<()> {
        // A failure is reported last, because the readers can say which column and block it is in.
        let checksums = self.verify_checksums();
        for column in &self.columns {
            self.column(column.id)?.iter().try_for_each(|reader| reader.verify())?;
            if column.layout == Layout::Blobs {
                (0..self.blocks()).try_for_each(|block| self.verify_block(column.id, block))?;
            }
        }
        self.verify_order().and(checksums)
    }

    /// Checks that one block of a column can be read, with the blobs that it refers to and the columns of its fields.
    pub fn verify_block(self: &Arc<Self>, column: ColumnId, block: usize) -> Result<()> {
        let (Some(reader), mut lane) = (self.column(column)?, Lane::default()) else { return Ok(()) };
        if let Some(documents) = self.documents(column)? {
            for (field, stats) in documents.common() {
                documents.reader(field.kind, stats.id())?.read(block, None, &mut lane)?;
            }
        }
        reader.read(block, None, &mut lane)?;
        let mut rows = (0..lane.codes().len()).filter(|_| self.columns[reader.at].layout == Layout::Blobs);
        rows.try_for_each(|row| code_at(&lane, row).map_or(Ok(()), |code| self.blob(code).map(drop)))
    }

    /// Checks that the strings of each dictionary ascend.
    pub fn verify_dictionaries(self: &Arc<Self>) -> Result<()> {
        for at in (0..self.columns.len()).filter(|&at| matches!(self.columns[at].layout, Layout::Text | Layout::Json)) {
            let dictionary = self.dictionary_at(at)?;
            let (mut last, mut stray) = (Vec::new(), None);
            dictionary.walk(0..dictionary.count(), |ordinal, string| {
                stray = stray.or((ordinal > 0 && *string <= *last).then_some(ordinal));
                string.clone_into(&mut last);
            })?;
            if let Some(ordinal) = stray {
                return Err(self.blame(at, format_args!(", string {ordinal}"), Error::damaged("is out of order")));
            }
        }
        Ok(())
    }

    /// Checks that dictionaries and rows ascend, and that the fields of JSON columns fit together.
    pub fn verify_order(self: &Arc<Self>) -> Result<()> {
        self.verify_dictionaries()?;
        for column in self.columns.iter().filter(|column| column.layout == Layout::Json) {
            self.documents(column.id)?.iter().try_for_each(|documents| documents.verify())?;
        }
        let readers = self.order().iter().map(|&column| self.column(column)).collect::<Result<Vec<_>>>()?;
        let readers: Vec<_> = readers.into_iter().flatten().collect();
        let (mut lanes, mut last, mut key) = (vec![Lane::default(); readers.len()], Vec::new(), Vec::new());
        for block in 0..self.blocks() {
            readers.iter().zip(&mut lanes).try_for_each(|(reader, lane)| reader.read(block, None, lane))?;
            for row in 0..lanes.first().map_or(0, |lane| lane.codes().len()) {
                key.clear();
                key.extend(lanes.iter().map(|lane| code_at(lane, row)));
                if key < last {
                    let row = block * BLOCK_ROWS + row;
                    return Err(self.damage(Error::damaged(format!("row {row} is out of order"))));
                }
                std::mem::swap(&mut key, &mut last);
            }
        }
        Ok(())
    }
}

fn code_at(lane: &Lane, row: usize) -> Option<i64> {
    lane.valid.is_none_or(|valid| valid.get(row)).then(|| lane.codes()[row])
}
