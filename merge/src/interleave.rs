//! Reads several sorted segments as one sorted stream of blocks, holding one block of each.

use std::cmp::Ordering;

use furldb_codecs::{BLOCK_ROWS, Lane, Layout, Mask, Result, ScanPlan, Scanner, Shape};

use crate::key::{KeyPacker, WordBlock};
use crate::state::Heap;

/// One input of a merge.
pub(crate) struct Stream {
    pub plan: ScanPlan,
    /// For each column of the shape, the new ordinal of each of this input's. Empty for other than strings.
    pub ordinals: Vec<Vec<u32>>,
}

struct Cursor {
    stream: Stream,
    /// Where each column of the shape is among the scanner's lanes.
    slots: Vec<usize>,
    blocks: std::vec::IntoIter<u32>,
    scanner: Scanner,
    keys: Vec<WordBlock>,
    row: usize,
    rows: usize,
}

impl Cursor {
    #[inline]
    fn compare(&self, row: usize, other: &Self) -> Ordering {
        let words = self.keys.iter().zip(&other.keys);
        words
            .map(|(ours, theirs)| (ours[row] as u64).cmp(&(theirs[other.row] as u64)))
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }
}

/// Some rows of a cursor's block.
struct Pick {
    cursor: u32,
    start: u16,
    len: u16,
}

pub(crate) struct Interleaver<'a> {
    shape: &'a Shape,
    packer: KeyPacker,
    cursors: Vec<Cursor>,
    /// The first word of the next key of each cursor that has one, with the cursor; the least key is last.
    queue: Vec<(u64, usize)>,
    picks: Vec<Pick>,
    lanes: Vec<Lane>,
    nulls: Vec<Mask>,
    /// The rows that `lanes` holds so far.
    copied: usize,
    last_key: Vec<i64>,
    /// The input of each row so far. It is kept only for a shape with JSON columns, whose fields follow afterwards.
    pub origins: Option<Vec<u16>>,
}

impl<'a> Interleaver<'a> {
    pub fn new(shape: &'a Shape, packer: KeyPacker, streams: Vec<Stream>) -> Result<Self> {
        let mut cursors = Vec::new();
        for mut stream in streams {
            let slots =
                shape.columns.iter().map(|column| stream.plan.output(&column.id.into())).collect::<Result<_>>()?;
            let blocks = stream.plan.blocks().into_iter();
            cursors.push(Cursor {
                stream,
                slots,
                blocks,
                scanner: Scanner::default(),
                keys: packer.blocks(),
                row: 0,
                rows: 0,
            });
        }
        let (lanes, nulls) = (vec![Lane::default(); shape.columns.len()], vec![Mask::NONE; shape.columns.len()]);
        let (queue, picks, last_key) = Default::default();
        let origins = shape.columns.iter().any(|column| column.layout == Layout::Json).then(Vec::new);
        let mut interleaver = Self { shape, packer, cursors, queue, picks, lanes, nulls, copied: 0, last_key, origins };
        (0..interleaver.cursors.len()).try_for_each(|cursor| interleaver.refill(cursor))?;
        Ok(interleaver)
    }

    /// The columns of the block that [`Self::advance`] made.
    pub fn lanes(&self) -> &[Lane] {
        &self.lanes
    }

    /// Makes the next block and returns its rows; 0 at the end. It has `wanted` rows, and then as many more with the
    /// last one's key as fit.
    pub fn advance(&mut self, wanted: usize) -> Result<usize> {
        let mut rows = 0;
        self.copied = 0;
        self.nulls.fill(Mask::NONE);
        while let Some(&(_, at)) = self.queue.last().filter(|_| rows < BLOCK_ROWS) {
            let cursor = &self.cursors[at];
            if rows >= wanted && !cursor.keys.iter().map(|word| &word[cursor.row]).eq(&self.last_key) {
                break;
            }
            self.queue.pop();
            let (start, most) = (cursor.row, cursor.rows.min(cursor.row + wanted.saturating_sub(rows).max(1)));
            let end = match self.queue.last() {
                None => most,
                Some(&(word, rival)) => {
                    let is_past = |&row: &usize| {
                        let ours = cursor.keys[0][row] as u64;
                        ours > word || (ours == word && cursor.compare(row, &self.cursors[rival]).is_gt())
                    };
                    (start + 1..most).find(is_past).unwrap_or(most)
                }
            };
            self.picks.push(Pick { cursor: at as u32, start: start as u16, len: (end - start) as u16 });
            rows += end - start;
            if rows >= wanted {
                self.last_key = cursor.keys.iter().map(|word| word[end - 1]).collect();
            }
            if end < cursor.rows {
                self.cursors[at].row = end;
                self.enqueue(at);
            } else {
                self.copy_picks();
                self.refill(at)?;
            }
        }
        self.copy_picks();
        for (lane, nulls) in self.lanes.iter_mut().zip(&self.nulls) {
            lane.resize(rows);
            lane.seal(Some(Mask::FULL - *nulls));
        }
        Ok(rows)
    }

    #[inline]
    fn enqueue(&mut self, at: usize) {
        let cursor = &self.cursors[at];
        let word = cursor.keys[0][cursor.row] as u64;
        let mut place = self.queue.len();
        self.queue.push((word, at));
        while let Some(&(other, rival)) = place.checked_sub(1).map(|before| &self.queue[before]) {
            if other > word || (other == word && cursor.compare(cursor.row, &self.cursors[rival]).is_lt()) {
                break;
            }
            self.queue[place] = (other, rival);
            place -= 1;
        }
        self.queue[place] = (word, at);
    }

    /// Reads the cursor's next block that has a row, if there is one, and queues it.
    fn refill(&mut self, at: usize) -> Result<()> {
        let cursor = &mut self.cursors[at];
        (cursor.row, cursor.rows) = (0, 0);
        while cursor.rows == 0 {
            let Some(block) = cursor.blocks.next() else { return Ok(()) };
            cursor.rows = cursor.scanner.read(&cursor.stream.plan, block)?;
        }
        for ((column, &slot), ordinals) in self.shape.columns.iter().zip(&cursor.slots).zip(&cursor.stream.ordinals) {
            let codes = cursor.scanner.lanes_mut()[slot].codes_mut();
            match column.layout {
                Layout::Text => furldb_codecs::dictionary::remap(codes, ordinals),
                Layout::Blobs => Heap::mark(codes, at),
                Layout::Integers | Layout::Floats | Layout::Json => {}
            }
        }
        let key = |key: usize| &cursor.scanner.lanes()[cursor.slots[self.shape.order[key]]];
        self.packer.pack(cursor.rows, |at| (key(at).codes(), key(at).valid), &mut cursor.keys);
        self.enqueue(at);
        Ok(())
    }

    fn copy_picks(&mut self) {
        let (mut end, mut sources) = (self.copied, Vec::with_capacity(self.cursors.len()));
        for (column, (lane, nulls)) in self.lanes.iter_mut().zip(&mut self.nulls).enumerate() {
            sources.clear();
            sources.extend(self.cursors.iter().map(|cursor| cursor.scanner.lanes().get(cursor.slots[column])));
            let out = lane.resize(BLOCK_ROWS);
            end = self.copied;
            for pick in &self.picks {
                let Some(source) = sources[pick.cursor as usize] else { continue };
                let (start, len) = (usize::from(pick.start), usize::from(pick.len));
                match len {
                    1 => out[end] = source.codes()[start],
                    _ => out[end..end + len].copy_from_slice(&source.codes()[start..start + len]),
                }
                if let Some(valid) = &source.valid {
                    nulls.insert_absent(end, valid, start..start + len);
                }
                end += len;
            }
        }
        if let Some(origins) = &mut self.origins {
            self.picks.iter().for_each(|pick| origins.extend(std::iter::repeat_n(pick.cursor as u16, pick.len.into())));
        }
        self.copied = end;
        self.picks.clear();
    }
}
