//! Puts the fields of rows together again, as canonical text.

use super::{Documents, Entry, FieldReader};
use crate::json::{Field, Kind, Leaf, Path, write_string};
use crate::{BLOCK_ROWS, Column, Lane, Mask, Result, Strings};

/// A field that some of the wanted rows have.
struct Member {
    bytes: Vec<u8>,
    kind: Kind,
    /// The number of its keys after the wanted path.
    depth: usize,
    /// Its last key and a colon, unless it is at the wanted path.
    label: Vec<u8>,
}

/// A value of one of the wanted rows.
#[derive(Clone, Copy, Default)]
struct Item {
    /// Of its row among them.
    place: u32,
    member: u32,
    /// Its place in [`Parts::texts`].
    text: u32,
}

#[derive(Default)]
struct Parts {
    /// The number of keys of the wanted path.
    depth: usize,
    members: Vec<Member>,
    items: Vec<Item>,
    texts: Strings,
}

impl Documents {
    /// The text of what each of `rows`, which ascend, has at `path`. It is empty where that is nothing.
    pub(crate) fn assemble(&self, path: &Path, rows: &[u32]) -> Result<Strings> {
        let mut parts = Parts { depth: path.keys().count(), ..Parts::default() };
        let blocks = masks_of(rows);
        for (field, stats) in self.common().filter(|(field, _)| field.bytes.starts_with(&path.0)) {
            parts.add_common(field, &self.reader(field.kind, stats.id())?, &blocks)?;
        }
        let mut first = 0;
        while let Some(&row) = rows.get(first) {
            let end = self.visit_zone(row as usize / BLOCK_ROWS, &path.0, |entry| {
                if let Ok(place) = rows.binary_search(&entry.row) {
                    parts.add_rare(entry, place);
                }
            })?;
            first = rows.partition_point(|&row| (row as usize) < end * BLOCK_ROWS);
        }
        parts.join(rows.len()).ok_or_else(|| self.malformed())
    }
}

/// Each block that has some of `rows`, with those.
fn masks_of(rows: &[u32]) -> Vec<(usize, Mask)> {
    let block_of = |row: u32| row as usize / BLOCK_ROWS;
    let of_block = |rows: &[u32]| {
        let mut mask = Mask::NONE;
        rows.iter().for_each(|&row| mask.set(row as usize % BLOCK_ROWS));
        (block_of(rows[0]), mask)
    };
    rows.chunk_by(|&left, &right| block_of(left) == block_of(right)).map(of_block).collect()
}

impl Parts {
    /// The number of `field`, which is added unless it is the last one.
    fn member(&mut self, field: Field) -> u32 {
        if self.members.last().is_none_or(|last| last.bytes != field.bytes) {
            let mut label = Vec::new();
            if let Some(key) = field.keys().skip(self.depth).last() {
                write_string(key, &mut label);
                label.extend_from_slice(b": ");
            }
            let depth = field.keys().skip(self.depth).count();
            self.members.push(Member { bytes: field.bytes.into(), kind: field.kind, depth, label });
        }
        self.members.len() as u32 - 1
    }

    fn text(&mut self, kind: Kind, value: Leaf) -> u32 {
        self.texts.push_with(|bytes| kind.write(value, bytes));
        self.texts.len() as u32 - 1
    }

    fn add_rare(&mut self, entry: Entry, place: usize) {
        let (member, text) = (self.member(entry.field), self.text(entry.field.kind, entry.value));
        self.items.push(Item { place: place as u32, member, text });
    }

    fn add_common(&mut self, field: Field, reader: &FieldReader, blocks: &[(usize, Mask)]) -> Result<()> {
        let mut lane = Box::<Lane>::default();
        let mut values = Column::default().with_words(reader.words.clone());
        let mut places = Vec::new();
        let mut first = 0;
        for (block, wanted) in blocks {
            if !reader.lacks(*block) {
                reader.read(*block, Some(wanted), &mut lane)?;
                (lane.valid.unwrap_or(Mask::FULL) & Mask::first(lane.codes().len())).for_each(|row| {
                    places.push((first + row) as u32);
                    values.codes.push(lane.codes()[row]);
                });
            }
            first += wanted.count();
        }
        let member = self.member(field);
        let first_text = self.texts.len() as u32;
        for text in values.list_words()?.iter() {
            self.text(field.kind, Leaf::Text(text));
        }
        let mut last: Option<(i64, u32)> = None;
        for (place, code) in places.into_iter().zip(values.codes) {
            let text = match last {
                _ if reader.words.is_some() => first_text + code as u32,
                Some((same, text)) if same == code => text,
                _ => last.insert((code, self.text(field.kind, Leaf::Code(code)))).1,
            };
            self.items.push(Item { place, member, text });
        }
        Ok(())
    }

    /// The text of each of so many `rows`; `None` if the fields of one make no value.
    fn join(self, rows: usize) -> Option<Strings> {
        let mut order: Vec<_> = (0..self.members.len()).collect();
        order.sort_by_key(|&member| &self.members[member].bytes);
        let mut ranks = vec![0; order.len()];
        order.into_iter().enumerate().for_each(|(rank, member)| ranks[member] = rank);

        let mut ends = vec![0; rows + 1];
        self.items.iter().for_each(|item| ends[item.place as usize + 1] += 1);
        (1..=rows).for_each(|place| ends[place] += ends[place - 1]);
        let mut by_row = vec![Item::default(); self.items.len()];
        for item in &self.items {
            let end = &mut ends[item.place as usize];
            by_row[*end] = *item;
            *end += 1;
        }

        let mut texts = Strings::default();
        let mut is_sound = true;
        let mut start = 0;
        for &end in &ends[..rows] {
            let items = &mut by_row[std::mem::replace(&mut start, end)..end];
            items.sort_unstable_by_key(|item| ranks[item.member as usize]);
            texts.push_with(|bytes| is_sound &= self.write(items, bytes));
        }
        is_sound.then_some(texts)
    }

    /// Appends the value that has these items. Returns false if one of them lies in no object.
    fn write(&self, items: &[Item], out: &mut Vec<u8>) -> bool {
        let mut open = 0;
        for (at, item) in items.iter().enumerate() {
            let member = &self.members[item.member as usize];
            if member.depth > open || (member.depth == 0 && at > 0) {
                return false;
            }
            out.extend(std::iter::repeat_n(b'}', open - member.depth));
            if member.depth > 0 && out.last() != Some(&b'{') {
                out.extend_from_slice(b", ");
            }
            out.extend_from_slice(&member.label);
            out.extend_from_slice(self.texts.get(item.text as usize));
            open = member.depth + usize::from(member.kind == Kind::Object);
        }
        out.extend(std::iter::repeat_n(b'}', open));
        true
    }
}
